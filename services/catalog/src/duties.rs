//! What a catalog does unasked: it stands for election, and while it leads it resumes updates, keeps schedules and tidies up.

use std::time::Duration;

use alluvium_core::{Result, world};
use alluvium_telemetry::metrics::{Label, METRICS};

use crate::staleness::Staleness;
use crate::{Catalog, Mode};

const SECOND: Duration = Duration::from_secs(1);

impl Catalog {
    pub(crate) async fn take_up_duties(&self) {
        if matches!(self.config.mode, Mode::Guest | Mode::Trial) {
            return;
        }
        METRICS.leader.record(self.office.leads().into(), &[]);
        if self.database.is_shared() {
            self.stand().await;
            self.until_closed(async |catalog| {
                loop {
                    tokio::time::sleep((catalog.config.lease / 5).min(SECOND / 2)).await;
                    catalog.stand().await;
                }
            });
        }
        self.until_closed(async |catalog| {
            loop {
                catalog.serve_a_term().await;
            }
        });
    }

    fn until_closed<F: Future<Output = ()> + Send + 'static>(&self, work: impl FnOnce(Self) -> F) {
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(work(self.clone())));
    }

    async fn stand(&self) {
        self.office.stand(&self.database, &self.address, self.config.lease).await;
    }

    async fn serve_a_term(&self) {
        self.office.term_begun().await;
        tokio::select! {
            () = self.office.term_ended() => {}
            _ = async { tokio::join!(self.tidy_history(), self.report_health(), self.watch_retained_logs(), self.look_after_pipelines()) } => {}
        }
        // Another catalog may change anything from here on.
        let _control = self.control.lock().await;
        self.interrupt_updates().await;
        self.updates.lock().clear();
        self.pipelines.lock().clear();
    }

    async fn look_after_pipelines(&self) {
        if self.config.mode != Mode::Server {
            return;
        }
        let schedules = async {
            while complain("resume the updates", self.resume_updates().await) {
                tokio::time::sleep(SECOND).await;
            }
            loop {
                complain("keep the schedules", self.keep_schedules().await);
                tokio::time::sleep(SECOND - Duration::from_millis(world::now_millis().unsigned_abs() % 1000)).await;
            }
        };
        let staleness = async {
            let mut staleness = Staleness::default();
            loop {
                tokio::time::sleep(5 * SECOND).await;
                complain("look for stale tables", staleness.look(self).await);
            }
        };
        tokio::join!(schedules, staleness);
    }

    async fn tidy_history(&self) {
        loop {
            let retention = self.config.retention;
            let oldest = world::now_millis().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
            complain("remove old history", self.database.forget_before(oldest).await);
            tokio::time::sleep(retention.clamp(SECOND, 60 * SECOND)).await;
        }
    }

    async fn report_health(&self) {
        let mut known = std::collections::BTreeSet::new();
        loop {
            tokio::time::sleep(SECOND).await;
            let has_ingest =
                self.board.staff().any(|(role, count)| role == alluvium_api::v1::Role::Ingest && count > 0);
            let now = self.updates.lock().values().flat_map(|update| update.report(has_ingest)).collect();
            // A gauge keeps its last value, which would raise an alert for ever about a table that has left.
            for (pipeline, table) in
                std::mem::replace(&mut known, now).into_iter().filter(|table| !known.contains(table))
            {
                let labels = [Label::new("pipeline", pipeline), Label::new("table", table)];
                METRICS.lag.record(0.0, &labels);
                [&METRICS.failed, &METRICS.backlog].iter().for_each(|gauge| gauge.record(0, &labels));
            }
            for (role, count) in self.board.staff() {
                METRICS.workers.record(count as u64, &[Label::new("service", role.name())]);
            }
        }
    }
}

/// Returns whether it failed.
fn complain(duty: &str, result: Result<()>) -> bool {
    result.inspect_err(|error| tracing::warn!("cannot {duty}, and will try again: {error}")).is_err()
}
