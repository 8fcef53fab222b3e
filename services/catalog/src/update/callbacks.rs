//! Calling a pipeline's Python back during an update: with the batches of its sinks, and with its events.

use std::time::Duration;

use alluvium_api::v1;
use alluvium_core::Result;
use futures::TryStreamExt;

use super::Run;

/// Each call starts an interpreter, so a continuous update gathers what there is to say for this long.
const PAUSE: Duration = Duration::from_secs(2);

impl Run {
    fn program(&self) -> Option<&v1::PythonProgram> {
        self.update.deployed.definition.program.as_ref()
    }

    async fn call_back(&self, request: v1::RunProgram) -> Result<()> {
        let definition = Some(self.update.deployed.definition.clone());
        let result = self.catalog.run_program(v1::RunProgram { definition, ..request }).await?;
        result.warnings.iter().for_each(|warning| self.warn(None, warning));
        Ok(())
    }

    /// Calls back until `work` has ended, and then once more for the sinks. Returns the position of the last event that was told.
    pub(super) async fn with_callbacks<T>(&self, work: impl Future<Output = T>) -> (T, i64) {
        if !self.program().is_some_and(|program| program.has_hooks || !program.sinks.is_empty()) {
            return (work.await, 0);
        }
        let ended = tokio_util::sync::CancellationToken::new();
        let work = async {
            let _guard = ended.drop_guard_ref();
            work.await
        };
        let calls = async {
            let mut told = 0;
            while ended.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_some() {
                self.update.stopping.run_until_cancelled(self.empty_sinks()).await;
                told = self.tell_hooks(told, None).await;
            }
            self.update.stopping.run_until_cancelled(self.empty_sinks()).await;
            told
        };
        tokio::join!(work, calls)
    }

    async fn empty_sinks(&self) {
        for sink in self.program().iter().flat_map(|program| &program.sinks) {
            let Ok(index) = self.update.deployed.pipeline.find(sink) else { continue };
            let deliver = async || {
                if self.standing(index, None).await?.snapshot.is_none_or(|snapshot| snapshot.files().is_empty()) {
                    return Ok(());
                }
                self.call_back(v1::RunProgram { sink: sink.clone(), ..Default::default() }).await
            };
            if self.update.selection.tables.contains(&index)
                && !self.update.progress.is_out(index)
                && let Err(error) = self.retrying(index, deliver).await
            {
                self.fail(index, error.with_kind(alluvium_core::Kind::Failed));
            }
        }
    }

    /// Returns the position of the last event. A hook that fails gets a warning, and the update goes on.
    pub(super) async fn tell_hooks(&self, after: i64, outcome: Option<v1::WatchUpdateResponse>) -> i64 {
        if !self.program().is_some_and(|program| program.has_hooks) {
            return after;
        }
        let mut last = after;
        let tell = async {
            let request = v1::WatchEventsRequest {
                pipeline: self.pipeline_name().to_owned(),
                after,
                last: 10_000,
                follow: false,
            };
            let pages: Vec<_> = self.catalog.events(request).await?.try_collect().await?;
            let mut events: Vec<_> = pages.into_iter().flat_map(|page| page.events).collect();
            last = events.last().map_or(after, |event| event.position);
            events.retain(|event| event.update_id == self.update.id);
            if events.is_empty() {
                Ok(())
            } else {
                self.call_back(v1::RunProgram { events, outcome, ..Default::default() }).await
            }
        };
        if let Err(error) = tell.await {
            self.warn(None, &format!("the event hooks could not be called: {error}"));
        }
        last
    }
}
