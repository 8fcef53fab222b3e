//! When a continuous update tries a failed table again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use alluvium_api::v1::State;
use alluvium_delta::Version;
use alluvium_pipeline::TableRef;
use tokio::time::Instant;

use super::Run;
use super::wave::Wave;

pub(super) const LOOK_EVERY: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

struct Attempts {
    /// It doubles with each.
    pause: Duration,
    not_before: Instant,
    /// Those of the table and its inputs before the last attempt. Nobody noted them before the first failure.
    versions: Option<Vec<Option<Version>>>,
}

#[derive(Default)]
pub(super) struct Healing {
    /// The tables that have failed, or wait for one that has.
    pub out: BTreeSet<usize>,
    attempts: BTreeMap<usize, Attempts>,
}

impl Healing {
    /// Takes those out of `out` that are worth another attempt.
    pub async fn due(&mut self, run: &Run, wave: &Wave<'_>) -> Vec<usize> {
        let (progress, mut due) = (&run.update.progress, Vec::new());
        self.attempts.retain(|index, _| progress.problem_of(*index).is_some());
        for index in self.out.clone() {
            let is_unwell = |input: &usize| progress.is_out(*input) || progress.problem_of(*input).is_some();
            if !run.upstream(index).iter().any(is_unwell)
                && (progress.state_of(index) == State::Skipped || self.has_news(run, wave, index).await)
            {
                progress.set(index, State::Queued);
                self.out.remove(&index);
                due.push(index);
            }
        }
        due
    }

    async fn has_news(&mut self, run: &Run, wave: &Wave<'_>, index: usize) -> bool {
        let (now, table) = (Instant::now(), run.table(index));
        let new = || Attempts { pause: FIRST_PAUSE, not_before: now + FIRST_PAUSE, versions: None };
        let attempts = self.attempts.entry(index).or_insert_with(new);
        if now < attempts.not_before {
            return false;
        }
        let mut names: Vec<_> = table.inputs().into_iter().cloned().collect();
        names.push(TableRef::Named(table.name.clone()));
        let mut versions = Vec::new();
        for name in &names {
            versions.push(wave.pin(name).await.unwrap_or_default());
        }
        // Only an attempt shows whether a file, a broker or a sink's other side has been mended.
        let is_hidden = table.destination().is_some() || table.flows.iter().any(|flow| flow.reads_outside());
        if !is_hidden && attempts.versions.as_ref() == Some(&versions) {
            return false;
        }
        let pause = LONGEST_PAUSE.min(2 * attempts.pause);
        *attempts = Attempts { pause, not_before: now + pause, versions: Some(versions) };
        true
    }
}
