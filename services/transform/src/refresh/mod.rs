//! Keeping a table equal to its query: from the change of its sources where that is possible and cheaper, otherwise in full.
//!
//! Either way the view's rows, its state and its sources' versions are one commit.

mod arrival;
mod costs;
mod delivery;
pub(crate) mod expired;
mod held;
mod history;
mod host;
mod indexes;
mod sources;
mod state;
mod upkeep;
mod watermark;
mod windows;

use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_api::v1;
use alluvium_core::{Error, Kind, Result};
use alluvium_delta::{DataFile, Scan};
use alluvium_flow::Checkpoints;
use alluvium_flow::position::{Cost, FlowState, ViewProgress};
use alluvium_flow::state::State;
use alluvium_flow::wire;
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::{Action, Flow, Pipeline, Source, Table, editions};
use alluvium_syntax::RefreshPolicy;
use alluvium_views::{Moment, SIGN};
use alluvium_worker::{Declared, FlowJob, Inputs, Marks, Mode, Order, Outcome, Prepared};
use alluvium_worker::{Job, Worker};
use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use futures::future::try_join_all;

use self::delivery::Delivery;
use self::history::History;
use self::host::Host;
use self::sources::Sources;
pub(crate) use self::sources::keyed;
use self::upkeep::Upkeep;
use crate::distributed;

/// A view that depends on the clock rests this many times as long as its last refresh took, within these bounds.
const REST: (u64, u64, u64) = (50, 1000, 600_000);

/// A view's rows are found by at most this many columns.
const MOST_KEYS: usize = 3;

/// Runs one task of a flow whose action is `Refresh` or `CloseWindows`.
pub(crate) async fn run(job: &FlowJob) -> Result<Outcome> {
    alluvium_worker::around_batch(job, Box::pin(refresh(job))).await
}

async fn refresh(job: &FlowJob) -> Result<Outcome> {
    let (flow, started) = (job.flow(), Instant::now());
    let Action::Refresh(policy) = flow.action else { return windows::close(job).await };
    let is_edited = job.before.fingerprint != flow.fingerprint;
    // Properties and comments are no part of the query.
    let restated = if is_edited { job.nothing() } else { Declared::restate(job, None)? };
    if restated.change.is_some() {
        return Ok(Outcome { more: true, ..restated });
    }
    if !is_edited
        && !is_mended(job)
        && !job.checkpoint.state.memory.is_stale
        && job.before.view.clock.is_none()
        && sources::are_unchanged(job).await?
    {
        return Ok(job.nothing());
    }
    let Some(sources) = Sources::open(job).await? else { return Ok(job.nothing()) };
    let refresh = Refresh::new(job, policy, &sources)?;
    let mut outcome = match refresh.cheapest().await {
        Err(error) if error.kind == Kind::NotFound && job.snapshot.is_some() => {
            let (job, why) = (job.afresh(), format!("what it needs to go on is gone: {}", error.message));
            job.notes.warn(format!("`{}` is recomputed, because {why}", job.table.name));
            Refresh::new(&job, policy, &sources)?.full(why, None).await?
        }
        outcome => outcome?,
    };
    if let Some(change) = outcome.change.as_mut().filter(|change| change.flow.is_some()) {
        sources.settle(job, &refresh.prepared.bound.plan, change, |_, rows| Ok(rows)).await?;
        for file in change.added.iter_mut().filter(|_| refresh.upkeep.only_appends) {
            if !refresh.keeps_order && flow.lookups.is_some() {
                Order::Unknown.tag(file);
            }
            // The rows that stay were left where they are, so these have just arrived.
            if !is_edited && !change.removed.is_empty() && change.metadata.is_none() {
                file.tag(DataFile::ARRIVED);
            }
        }
    }
    if refresh.upkeep.view.is_timed {
        outcome.report.again_in_ms = (started.elapsed().as_millis() as u64 * REST.0).clamp(REST.1, REST.2);
    }
    Ok(outcome)
}

/// For a replica that runs stages of another's full refresh.
pub(crate) async fn bind_again(worker: Worker, build: v1::SharedBuild, clock: i64) -> Result<distributed::Bound> {
    let mut job = Job::open(worker, build.task.unwrap_or_default()).await?.into_flow().await?;
    job.env.now = clock;
    let (Action::Refresh(policy), Some(sources)) = (&job.flow().action, Sources::open(&job).await?) else {
        return Err(Error::internal("only a view's refresh has stages"));
    };
    let (refresh, state) =
        (Refresh::new(&job, *policy, &sources)?, Vec::from_iter(build.state.into_iter().map(wire::file_from_message)));
    let host = Host::with_state(&job, &refresh.upkeep.view, &sources, None, &state)?;
    let now = Moment { clock, watermark: build.watermark };
    Ok(host.bound(refresh.whole(&host, build.step.map(|number| number as usize), now).await?))
}

/// A stream that only appends keeps the rows that it has written.
fn is_mended(job: &FlowJob) -> bool {
    job.flow().lookups.is_none() && editions::is_mended(&job.flow().input.query, job.before.view.edition)
}

/// Says in plain words how the flow's table is refreshed. It is an error if the table's policy cannot be kept.
pub(crate) fn explain(pipeline: &Pipeline, table: &Table, flow: &Flow, prepared: &Prepared) -> Result<String> {
    match flow.action {
        Action::Refresh(policy) => Ok(Upkeep::of(pipeline, table, flow, policy, prepared)?.describe()),
        _ => windows::check(flow, prepared).map(|()| "appends each window when the watermark has passed it".to_owned()),
    }
}

/// The result's columns that tell one of the table's rows from another.
pub(crate) fn compared(pipeline: &Pipeline, table: &Table, flow: &Flow, prepared: &Prepared) -> Result<Vec<String>> {
    Ok(delivery::compared(prepared, &Upkeep::of(pipeline, table, flow, RefreshPolicy::Incremental, prepared)?.view))
}

struct Refresh<'a> {
    job: &'a FlowJob,
    policy: RefreshPolicy,
    sources: &'a Sources,
    prepared: Prepared,
    upkeep: Upkeep,
    keeps_order: bool,
}

impl<'a> Refresh<'a> {
    fn new(job: &'a FlowJob, policy: RefreshPolicy, sources: &'a Sources) -> Result<Self> {
        let prepared = Prepared::new(job.dataset(), job.flow(), &sources.providers(), job.env, &job.tally)?;
        sources.expiries().try_for_each(|expiry| expiry.check(&prepared.bound.plan))?;
        let upkeep = Upkeep::of(&job.pipeline, job.dataset(), job.flow(), policy, &prepared)?;
        Ok(Self { job, policy, sources, keeps_order: arrival::is_kept(job, &upkeep.view), upkeep, prepared })
    }

    async fn cheapest(&self) -> Result<Outcome> {
        let job = self.job;
        if let Some(why) = self.why_anew() {
            return self.full(why.to_owned(), None).await;
        }
        let history = match History::read(job, self.sources, self.upkeep.unrevised.as_deref()).await? {
            Ok(history) => history,
            Err(why) => return self.full(self.upkeep.obstacle.clone().unwrap_or(why), None).await,
        };
        let outcome = match &self.upkeep.obstacle {
            _ if history.is_empty() && !self.upkeep.view.is_timed && !self.has_outdated_indexes(&history) => {
                let flow = job.moving_to(self.after(job.before.view.clone()));
                let (strategy, reason) = ("incremental".to_owned(), "its sources have the same rows".to_owned());
                let report = v1::Report { strategy, reason, ..Default::default() };
                Outcome { change: Some(Change { flow, ..Change::new("MERGE", Isolation::Files) }), report, more: false }
            }
            Some(obstacle) => self.full(obstacle.clone(), None).await?,
            None if !self.has_its_state() => {
                return self.full("its stored state does not fit the query's plan".to_owned(), None).await;
            }
            None => self.follow(&history).await?,
        };
        let does_something =
            |change: &Change| change.changes_rows() || change.metadata.is_some() || change.state.is_some();
        let is_idle = !history.is_worth_recording() && !outcome.change.as_ref().is_some_and(does_something);
        Ok(if is_idle { Outcome::default() } else { outcome })
    }

    fn why_anew(&self) -> Option<&'static str> {
        let job = self.job;
        if job.snapshot.is_none() || job.before.batches == 0 {
            let is_rebuild = job.task.target.as_ref().is_some_and(|target| target.rebuild.is_some());
            Some(if is_rebuild { "a full refresh was asked for" } else { "this is its first build" })
        } else if job.before.fingerprint != job.flow().fingerprint {
            Some("its definition was edited")
        } else if is_mended(job) {
            Some("this release may give its query another answer")
        } else if job.checkpoint.state.memory.is_stale {
            Some("rows were deleted from it, or a column was widened")
        } else if self.sources.expiries().any(|expiry| expiry.is_undone) {
            Some("its source has got expired rows back")
        } else {
            (job.before.view.plan != self.upkeep.digest).then_some("its columns or its plan have changed")
        }
    }

    fn has_its_state(&self) -> bool {
        self.job.checkpoint.state.files.iter().all(state::is_an_operators)
    }

    fn has_outdated_indexes(&self, history: &History) -> bool {
        history.outdates_indexes && self.job.checkpoint.state.files.iter().any(|file| file.has(DataFile::INDEX))
    }

    /// Refreshes the view from its sources' changes, unless it is free to recompute and that is cheaper.
    async fn follow(&self, history: &History) -> Result<Outcome> {
        let (job, is_free, rows) = (self.job, self.policy == RefreshPolicy::Auto, self.sources.rows());
        let slower = || costs::why_slower(&job.before.view, history.changed(), rows);
        if let Some(why) = history.why_dearer(&self.upkeep.view).or_else(slower).filter(|_| is_free) {
            return self.full(why, None).await;
        }
        let (host, started) = (Host::new(job, &self.upkeep.view, self.sources, Some(history))?, Instant::now());
        let mut progress = self.progress(Some(history)).await?;
        let patience = costs::patience(&job.before.view, rows).filter(|_| is_free).unwrap_or(Duration::MAX);
        let done = tokio::time::timeout(patience, self.incremental(&host, history, progress.watermark)).await;
        let cost = Cost { millis: started.elapsed().as_millis() as u64, rows: history.changed() };
        let Ok(outcome) = done else {
            drop(host);
            let (job, why) = (job.afresh(), "following the change took over twice as long as a recompute".to_owned());
            let longer = Cost { millis: 2 * cost.millis, ..cost };
            return Refresh::new(&job, self.policy, self.sources)?.full(why, Some(longer)).await;
        };
        progress.incremental_cost = Some(cost);
        self.finish(outcome?, host, progress, &job.checkpoint.state.order, ("incremental", history.describe())).await
    }

    /// The flow's progress with its watermark moved by the new rows, or without a history by all.
    async fn progress(&self, history: Option<&History>) -> Result<ViewProgress> {
        let mut progress = self.job.before.view.clone();
        let new = |(index, source)| {
            let scan = self.sources.scan(index)?;
            let parts = history.map_or(&scan.parts, |history| &history.diffs[index].inserted).clone();
            Some((source, Arc::new(Scan { parts, ..scan.clone() }) as _))
        };
        if self.upkeep.waits {
            let new = self.job.flow().input.sources.iter().enumerate().filter_map(new).collect();
            watermark::advance(self.job, &mut progress, new, i64::MIN).await?;
        }
        Ok(progress)
    }

    async fn incremental(&self, host: &Host<'_>, history: &History, watermark: Option<i64>) -> Result<Outcome> {
        let (job, view, before) = (self.job, &self.upkeep.view, &self.job.before.view);
        let then = Moment {
            clock: before.clock.filter(|_| view.is_timed).unwrap_or(job.env.now),
            watermark: before.watermark,
        };
        let changes = view.changes(host, then, Moment { clock: job.env.now, watermark }).await?;
        watermark::warn_of_late_rows(job, changes.late as u64, "their sessions or their partners had been written");
        let edit = async {
            let Some(plan) = &changes.rows else {
                return Ok(Outcome { change: Some(Change::new("MERGE", Isolation::Files)), ..Outcome::default() });
            };
            let own = self.prepared.bound.schema.fields().iter().map(|field| field.as_ref().clone());
            let schema = alluvium_core::rows::schema(own.chain([alluvium_core::rows::field(SIGN, DataType::Int64)]));
            let mut rows = host.rows(plan, schema.clone()).await?;
            if self.keeps_order {
                rows = arrival::sort(job, self.sources, history, view, schema, rows).await?;
            }
            self.delivery(Some(history), &job.checkpoint.state.order).await?.edit(rows).await
        };
        let replace = try_join_all(changes.state.iter().map(|replacement| host.replace(replacement)));
        let (mut outcome, _) = tokio::try_join!(edit, replace)?;
        outcome.report.dropped_rows += changes.late as u64;
        Ok(outcome)
    }

    /// `given_up` is the cost of an incremental refresh that was.
    async fn full(&self, reason: String, given_up: Option<Cost>) -> Result<Outcome> {
        let (job, view, bound) = (self.job, &self.upkeep.view, &self.prepared.bound);
        let (mut declared, mode) = self.declared()?;
        if declared.widened {
            (declared.state.files, declared.state.memory.is_stale) = (Vec::new(), true);
            return declared.widen(job).await;
        }
        // New columns come first, in a commit of their own, so that the rows which are there can stay.
        if mode == Mode::Append {
            let change = declared.change(job, "ADD COLUMNS", Isolation::Files);
            if change.metadata.is_some() {
                return Ok(Outcome { more: true, ..job.outcome(Some(change), v1::Report::default()) });
            }
        }
        let (mut host, started) = (Host::new(job, view, self.sources, None)?, Instant::now());
        let (mut progress, order) = tokio::try_join!(self.progress(None), self.order())?;
        let (now, is_kept) =
            (Moment { clock: job.env.now, watermark: progress.watermark }, self.upkeep.obstacle.is_none());
        if is_kept {
            host.build(view, now).await?;
        }
        let rows = match self.keeps_order {
            true => arrival::rows(job, self.sources, None).await?,
            false => host.shared_rows(&self.whole(&host, None, now).await?, bound.schema.clone(), None, now).await?,
        };
        let outcome = self.delivery(None, &order).await?.replace(declared, rows).await?;
        for index in view.indexes().iter().filter(|_| is_kept) {
            let Some(source) = self.sources.scan(index.source) else { continue };
            host.indexes.prepare(job, index, source).await?;
        }
        progress.full_cost = Some(Cost { millis: started.elapsed().as_millis() as u64, rows: self.sources.rows() });
        let is_same_plan = progress.plan == self.upkeep.digest;
        progress.incremental_cost = given_up.or(progress.incremental_cost.filter(|_| is_same_plan).map(costs::faded));
        let reason = if host.was_shared() { format!("{reason}; shared among the replicas") } else { reason };
        self.finish(outcome, host, progress, &order, ("full", reason)).await
    }

    /// The plan of one step of a full refresh.
    async fn whole(&self, host: &Host<'_>, step: Option<usize>, now: Moment) -> Result<LogicalPlan> {
        match self.upkeep.obstacle {
            None => self.upkeep.view.whole(host, step, now).await,
            Some(_) => Ok(self.prepared.bound.plan.clone()),
        }
    }

    /// The columns that the rows come sorted by. A stream that only appends stays in the order of arrival.
    async fn order(&self) -> Result<Vec<String>> {
        if self.upkeep.only_appends || self.upkeep.obstacle.is_some() {
            return Ok(Vec::new());
        }
        let of_source = async |source: &Source| {
            let Some(name) = source.table() else { return Ok::<_, Error>(Vec::new()) };
            let (table, snapshot) = Inputs::of(self.job).pinned(name).await?;
            // Another writer's table may have a checkpoint that is of no use.
            Ok(table.checkpoint(Some(&snapshot)).await.map_or(Vec::new(), |own| own.state.found_by().to_vec()))
        };
        let orders = try_join_all(self.job.flow().input.sources.iter().map(of_source)).await?;
        let visible = self.prepared.visible();
        let fields = self.upkeep.view.order(&orders).into_iter().filter_map(|place| visible.fields().get(place));
        Ok(fields
            .filter(|field| !field.data_type().is_nested())
            .map(|field| field.name().clone())
            .take(MOST_KEYS)
            .collect())
    }

    /// A stream that only appends keeps its columns like any other, unless it needs types that they cannot widen to.
    fn declared(&self) -> Result<(Declared, Mode)> {
        let (job, columns) = (self.job, self.prepared.visible());
        if self.upkeep.only_appends
            && job.snapshot.is_some()
            && let Ok(declared) = Declared::new(job, &columns, Mode::Append)
        {
            return Ok((declared, Mode::Append));
        }
        Ok((Declared::new(job, &columns, Mode::Replace)?, Mode::Replace))
    }

    async fn delivery<'s>(&'s self, history: Option<&History>, order: &'s [String]) -> Result<Delivery<'s>> {
        let new = history.map(|history| history.diffs.iter().map(|diff| diff.inserted.clone()).collect());
        let marks = Marks::find(self.job, self.sources.providers(), new).await?;
        Ok(Delivery::new(self.job, &self.prepared, &self.upkeep, order, marks))
    }

    /// Adds the state's files to the change of the view's rows.
    async fn finish(
        &self,
        outcome: Outcome,
        host: Host<'_>,
        mut progress: ViewProgress,
        order: &[String],
        (strategy, reason): (&str, String),
    ) -> Result<Outcome> {
        let (mut change, known, mut files) =
            (outcome.change.unwrap_or_default(), &self.job.checkpoint.state, host.files());
        files.extend(host.indexes.finish(self.job, &self.sources.scans(), &mut progress.scanned).await?);
        let rest = change.state.take().unwrap_or_else(|| known.clone());
        let state = State { files, keys: Vec::new(), order: order.to_vec(), ..rest };
        change.state = (state != *known).then_some(state);
        change.flow = self.job.moving_to(self.after(progress));
        Ok(self.job.outcome(Some(change), v1::Report { strategy: strategy.to_owned(), reason, ..outcome.report }))
    }

    fn after(&self, progress: ViewProgress) -> FlowState {
        FlowState {
            sources: self.sources.positions(),
            columns: self.sources.columns(),
            finished: self.job.flow().once,
            view: ViewProgress {
                plan: self.upkeep.digest,
                edition: editions::EDITION,
                clock: self.upkeep.view.is_timed.then_some(self.job.env.now),
                ..progress
            },
            ..self.job.next_state()
        }
    }
}
