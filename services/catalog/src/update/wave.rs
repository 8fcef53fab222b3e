//! A wave: some tables brought up to date in the order of the graph, with independent ones in parallel.
//!
//! Each input is pinned once in a wave, so all its readers see one version and the branches of a diamond agree.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use alluvium_api::v1::State;
use alluvium_core::{Result, world};
use alluvium_delta::Version;
use alluvium_pipeline::{Action, Flow, TableRef};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::Run;
use super::flows::{Manner, Pins};
use super::rebuild::Rebuilds;

/// A table's index, and the index of one of its flows.
pub(super) type FlowId = (usize, usize);

/// What became of a flow in a wave.
pub(super) struct Ran {
    pub pins: Pins,
    /// It has more input waiting.
    pub more: bool,
}

pub(super) struct Wave<'a> {
    run: &'a Run,
    rebuilds: &'a Rebuilds,
    pinned: Mutex<HashMap<TableRef, Arc<OnceCell<Option<Version>>>>>,
    ran: Mutex<BTreeMap<FlowId, Ran>>,
    /// Tables that take all the input that had landed by a time, in microseconds.
    cutoff: (BTreeSet<usize>, i64),
    began: Instant,
    /// Other processes' commits to the pipeline's own tables may go unseen if they were made after this.
    looked: Instant,
}

impl<'a> Wave<'a> {
    pub fn new(run: &'a Run, rebuilds: &'a Rebuilds) -> Self {
        let ((pinned, ran, cutoff), began) = (Default::default(), Instant::now());
        Self { run, rebuilds, pinned, ran, cutoff, began, looked: began }
    }

    /// It goes by what the update saw when it began.
    pub fn first(run: &'a Run, rebuilds: &'a Rebuilds) -> Self {
        Self { began: run.update.began, looked: run.update.began, ..Self::new(run, rebuilds) }
    }

    /// Asks the store about the pipeline's own tables only if it has not been asked since `looked`.
    pub fn trusting(self, looked: Instant) -> Self {
        Self { looked, ..self }
    }

    /// In a continuous update, has these tables take what has landed by now, as a triggered one would.
    pub fn cutting_off(self, tables: BTreeSet<usize>) -> Self {
        Self { cutoff: (tables, world::now_micros()), ..self }
    }

    /// The version that all the wave's readers of the table will see.
    pub async fn pin(&self, name: &TableRef) -> Result<Option<Version>> {
        let cell = self.pinned.lock().entry(name.clone()).or_default().clone();
        let is_own = matches!(name, TableRef::Named(own) if self.run.update.deployed.pipeline.writes(own));
        let latest = || async {
            let table = self.run.catalog.lake.resolve(name).await?;
            Ok(table
                .latest_as_of(if is_own { self.looked } else { self.began })
                .await?
                .map(|snapshot| snapshot.version))
        };
        cell.get_or_try_init(latest).await.copied()
    }

    /// Runs the flows of `tables` for which `is_due`, given their inputs' versions.
    pub async fn run(
        self,
        tables: &BTreeSet<usize>,
        is_due: impl Fn(FlowId, &Pins) -> bool + Sync,
    ) -> BTreeMap<FlowId, Ran> {
        let done: BTreeMap<_, _> = tables.iter().map(|index| (*index, CancellationToken::new())).collect();
        futures::future::join_all(tables.iter().map(|index| self.visit(*index, &done, &is_due))).await;
        self.ran.into_inner()
    }

    async fn visit(
        &self,
        index: usize,
        done: &BTreeMap<usize, CancellationToken>,
        is_due: &(impl Fn(FlowId, &Pins) -> bool + Sync),
    ) {
        let (progress, upstream) = (&self.run.update.progress, self.run.upstream(index));
        let finished = done[&index].clone().drop_guard();
        for input in &upstream {
            if let Some(input) = done.get(input) {
                input.cancelled().await;
            }
        }
        if progress.is_out(index) || self.run.update.stopping.is_cancelled() {
            return;
        } else if upstream.iter().any(|input| progress.is_out(*input)) {
            return progress.set(index, State::Skipped);
        }
        match self.table(index, is_due).await {
            Err(_) if self.run.update.stopping.is_cancelled() => {}
            Err(error) => self.run.fail(index, error),
            Ok(None) => {}
            Ok(Some(state)) => {
                self.run.succeed(index, state);
                // Dependants need not wait for upkeep.
                drop(finished);
                self.run.upkeep(index, None).await;
            }
        }
    }

    /// `None` if the table is at rest: no flow was due, and it has been looked after lately.
    async fn table(&self, index: usize, is_due: &(impl Fn(FlowId, &Pins) -> bool + Sync)) -> Result<Option<State>> {
        let marker = self.rebuilds.marker(index);
        let ordinary = Manner { cutoff: self.cutoff.0.contains(&index).then_some(self.cutoff.1), ..Manner::default() };
        if let Some(marker) = marker {
            self.flows(
                index,
                Manner { rebuild: Some(marker.generation), keeps_pace: marker.keeps_pace, ..ordinary },
                is_due,
            )
            .await?;
            self.run.retrying(index, || self.rebuilds.finish(self.run, index)).await?;
        }
        // A refresh that keeps pace has left the new input for ordinary batches.
        if marker.is_none_or(|marker| marker.keeps_pace) {
            self.flows(index, ordinary, is_due).await?;
        }
        if !self.run.is_time_to_look(index) && self.run.update.progress.state_of(index) == State::Done {
            return Ok(None);
        }
        let exists =
            self.run.retrying(index, || self.run.standing_as_of(index, None, self.looked)).await?.snapshot.is_some();
        self.run.expire(index).await?;
        Ok(Some(if exists { State::Done } else { State::Waiting }))
    }

    async fn flows(
        &self,
        index: usize,
        manner: Manner,
        is_due: &(impl Fn(FlowId, &Pins) -> bool + Sync),
    ) -> Result<()> {
        'flows: for (number, flow) in self.run.table(index).flows.iter().enumerate() {
            let pipeline = &self.run.update.deployed.pipeline;
            for (table, name) in &flow.follows {
                let table = pipeline.find(table.as_str())?;
                let Some((place, first)) =
                    pipeline.tables[table].flows.iter().enumerate().find(|(_, first)| first.name == *name)
                else {
                    continue;
                };
                let has_more = self.ran.lock().get(&(table, place)).is_some_and(|ran| ran.more);
                if has_more || self.run.retrying(index, || self.pins(first)).await?.is_none() {
                    continue 'flows;
                }
            }
            let Some(pins) = self.run.retrying(index, || self.pins(flow)).await? else { continue };
            // A sink delivers whatever its other flows have just appended.
            let has_rows = matches!(flow.action, Action::Deliver(_))
                && self.ran.lock().range((index, 0)..(index, number)).next().is_some();
            if (has_rows && !self.run.update.is_errand) || is_due((index, number), &pins) {
                self.run.update.progress.set(index, State::Running);
                let more = self.run.flow(index, flow, &pins, manner).await?;
                self.ran.lock().insert((index, number), Ran { pins, more });
            }
        }
        Ok(())
    }

    /// `None` while one of the pipeline's own tables that the flow reads has had no batch.
    async fn pins(&self, flow: &Flow) -> Result<Option<Pins>> {
        let (lake, mut pins) = (&self.run.catalog.lake, Pins::new());
        for source in &flow.input.sources {
            let Some(name) = source.table() else { continue };
            match (self.pin(name).await?, name) {
                (Some(version), _) => pins.insert(name.to_string(), version),
                (None, TableRef::Named(own)) if self.run.update.deployed.pipeline.writes(own) => return Ok(None),
                (None, _) => return Err(source.span.blame(lake.no_such_table(name, []).await)),
            };
        }
        Ok(Some(pins))
    }
}
