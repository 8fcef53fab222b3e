//! Statements that edit where a flow stands: RESET CHECKPOINT, MOVE CHECKPOINT and RELOAD FILE.

use alluvium_api::v1;
use alluvium_core::{Error, Kind, ProgressId, Result};
use alluvium_delta::{Commit, Effect};
use alluvium_flow::checkpoint::PUSH_FLOW;
use alluvium_flow::position::{FileState, FlowState, LedgerEntry, Position, TablePosition};
use alluvium_flow::{Change, Checkpoints, Isolation, Ledger};
use alluvium_pipeline::{TableName, TableRef};
use alluvium_syntax::{Name, Standpoint};
use alluvium_worker::{Job, Outcome};
use itertools::Itertools;
use serde_json::json;

use super::ATTEMPTS;
use crate::answer::Answer;
use crate::context::Statement;
use crate::system::full_path;

/// A file that a flow has in its ledger.
struct Found {
    table: TableName,
    flow: String,
    source: String,
    entry: LedgerEntry,
}

fn moving(operation: &str, key: &str, state: FlowState) -> Change {
    let flow = Some((key.to_owned(), FlowState { id: ProgressId::random(), ..state }));
    Change { flow, ..Change::new(operation, Isolation::Files) }
}

impl Statement {
    pub(super) async fn move_checkpoint(&self, job: &Job, flow: Option<&Name>, to: &Standpoint) -> Result<Outcome> {
        let name = job.name().ok_or_else(super::needs_a_name)?;
        self.worker.lake.check_not_rebuilding(&name).await?;
        let (key, before) = chosen_flow(job, flow)?;
        let reads_a_journal = before.sources.values().any(|position| matches!(position, Position::Journal(_)));
        let has_hidden_input = job.checkpoint.inputs_made_for(&name).iter().any(TableName::is_hidden);
        if job.checkpoint.is_view || name.is_hidden() || reads_a_journal || has_hidden_input {
            let error = Error::failed(format!(
                "`{name}` keeps state or follows a database, and that rests on where its flow stands"
            ));
            return Err(error.with_help(format!("rebuild it with --full-refresh {name}")));
        }
        let (sources, snapshots) = match to {
            Standpoint::Start => Default::default(),
            Standpoint::Earlier(reference) => {
                let earlier = job.table.checkpoint(Some(&*self.snapshot(reference).await?.1)).await?;
                earlier.flows.get(key).map(|state| (state.sources.clone(), state.snapshots.clone())).unwrap_or_default()
            }
            Standpoint::Source(version) => (self.at_source_version(before, *version).await?, before.snapshots.clone()),
        };
        // The guard of a full refresh goes by the files in the ledger.
        let has_lost_input =
            before.has_lost_input || before.sources.values().any(|position| matches!(position, Position::Files(_)));
        let after = FlowState {
            sources,
            snapshots,
            has_lost_input,
            finished: false,
            replays: Vec::new(),
            fingerprint: 0,
            ..before.clone()
        };
        Ok(job.outcome(Some(moving(Commit::MOVE_CHECKPOINT, key, after)), Default::default()))
    }

    /// The flow's sources, with its one stream of a table before this version, or behind the latest.
    async fn at_source_version(
        &self,
        flow: &FlowState,
        first: Option<i64>,
    ) -> Result<std::collections::BTreeMap<String, Position>> {
        let mut sources = flow.sources.clone();
        let streams = sources
            .values_mut()
            .filter_map(|position| if let Position::Stream(at) = position { Some(at) } else { None });
        let Ok(at) = streams.exactly_one() else {
            let error = Error::failed("this takes a flow that streams exactly one table");
            return Err(error.with_help(
                "use RESET CHECKPOINT, and say where to start with an option such as startingOffsets or modifiedAfter",
            ));
        };
        for input in flow.inputs.keys() {
            let name = match input.strip_prefix("delta.`").and_then(|path| path.strip_suffix('`')) {
                Some(path) => TableRef::of(
                    &Name { parts: vec!["delta".to_owned(), path.to_owned()], span: self.span() },
                    &self.context,
                )?,
                None => TableRef::Named(TableName::parse(input)?),
            };
            let table = self.worker.lake.resolve(&name).await?;
            let Some(latest) = table.latest().await?.filter(|latest| latest.id() == at.id || flow.inputs.len() == 1)
            else {
                continue;
            };
            let version = first.map_or(latest.version, |first| first - 1);
            if !(-1..=latest.version).contains(&version) {
                return Err(Error::failed(format!(
                    "`{name}` has no version {}; its latest is {}",
                    version + 1,
                    latest.version
                )));
            }
            let passed = table.read_commits(at.version + 1..=version).await.unwrap_or_default();
            if let Some(append) =
                passed.iter().find(|commit| commit.effect() == Effect::Appends).filter(|_| latest.id() == at.id)
            {
                self.notes.warn(format!(
                    "the flow has not read the rows of version {} of `{name}`, and now never will",
                    append.version
                ));
            }
            let (began, began_empty) =
                if latest.id() == at.id { (at.began.min(version), at.began_empty) } else { (version, true) };
            *at =
                TablePosition { id: latest.id().to_owned(), version, files: None, initial: false, began, began_empty };
            return Ok(sources);
        }
        Err(Error::failed("the table that the flow streams is gone").with_help("use RESET CHECKPOINT"))
    }

    fn span(&self) -> alluvium_syntax::Span {
        alluvium_syntax::Span::new(&alluvium_syntax::Text::new("statement", self.sql.clone()), 0, 0)
    }

    /// Marks the file in the ledger, and has the flow run. Its batch replaces the rows in one commit.
    pub(super) async fn reload(&self, name: &TableName, path: &str) -> Result<Answer> {
        let mut lines = Vec::new();
        for found in self.read_as(name, path).await? {
            let before = self.mark(&found).await?;
            let request = v1::RunErrandRequest { tables: vec![found.table.to_string()], flow: found.flow.clone() };
            match self.scheduler_once()?.run_errand(request).await.map_err(Error::from) {
                Err(error) if error.kind == Kind::NotFound => {}
                answer => {
                    if let Some(problem) = answer?.into_inner().problems.into_values().next() {
                        return Err(problem
                            .into_error()
                            .context("the old rows stay until the file can be read, which each run tries"));
                    }
                }
            }
            let job = Job::on_latest(&self.worker, &found.table).await?;
            let (path, latest) = (full_path(&found.source, &found.entry.path), job.table.existing().await?);
            if entry_of(&job, &found).await?.is_some_and(|entry| entry.is_to_reload) {
                self.notes.warn(format!(
                    "{path} was not read just now; its rows are replaced by the first run that finds it"
                ));
            }
            let commits = job.table.read_commits(before + 1..=latest.version).await?;
            let Some(commit) = commits.iter().find(|commit| commit.operation() == "RELOAD FILE") else { continue };
            let files = |files: &[std::sync::Arc<alluvium_delta::DataFile>]| {
                files.iter().map(|file| file.as_ref().clone()).collect()
            };
            let change =
                Change { removed: files(&commit.removed), added: files(&commit.new_files()), ..Change::default() };
            self.warn_of_breaks(&job, &change, commit.version, self.readers_at_risk(&job, &change).await).await;
            let removed = change.rows_added() as i64 - commit.growth().unwrap_or(0);
            lines.push(json!({"path": path, "rows_removed": removed, "rows_added": change.rows_added(), "version": commit.version}));
        }
        Answer::of("path STRING, rows_removed BIGINT, rows_added BIGINT, version BIGINT", lines)
    }

    /// The flows that have read the file, into the dataset or into a table that was made for it.
    async fn read_as(&self, name: &TableName, given: &str) -> Result<Vec<Found>> {
        let (lake, given, mut all) =
            (&self.worker.lake, given.trim_start_matches("file://").trim_start_matches("./"), Vec::new());
        if !lake.has_table(name).await? {
            return Err(lake.no_such_table(&TableRef::Named(name.clone()), []).await);
        }
        lake.check_not_rebuilding(name).await?;
        let ends = |long: &str, short: &str| {
            long.strip_suffix(short).is_some_and(|start| start.is_empty() || start.ends_with('/'))
        };
        for table in lake.made_for(name).await?.into_iter().chain([name.clone()]) {
            for (flow, state) in &lake.checkpoint_of(&table).await?.flows {
                for (source, position) in state.sources.iter().filter(|_| !state.has_left && !state.finished) {
                    let Position::Files(position) = position else { continue };
                    let ledger = Ledger::open(&*lake.table(&table)?, position.clone()).await?;
                    for entry in ledger.entries().filter(|entry| entry.state != FileState::Moved) {
                        let full = full_path(source, &entry.path);
                        if ends(&full, given) || (given.starts_with('/') && ends(given, full.trim_start_matches("./")))
                        {
                            check_traced(name, &full, state, entry)?;
                            all.push(Found {
                                table: table.clone(),
                                flow: flow.clone(),
                                source: source.clone(),
                                entry: entry.clone(),
                            });
                        }
                    }
                }
            }
        }
        let is_exact = |found: &Found| found.entry.path == given;
        if all.iter().any(is_exact) {
            all.retain(is_exact);
        }
        match &all
            .iter()
            .map(|found| full_path(&found.source, &found.entry.path))
            .unique()
            .sorted()
            .take(3)
            .collect_vec()[..]
        {
            [_] => Ok(all),
            [] => Err(Error::failed(format!("`{name}` has not read a file `{given}`"))
                .with_help("system.files lists those that it has")),
            several => Err(Error::failed(format!("`{given}` could be {}", several.join(" or ")))
                .with_help("give more of its path")),
        }
    }

    /// Returns the version that has the mark.
    async fn mark(&self, found: &Found) -> Result<i64> {
        for attempt in 0.. {
            let job = Job::on_latest(&self.worker, &found.table).await?;
            let (mut state, entry) =
                (job.checkpoint.flows.get(&found.flow).cloned().unwrap_or_default(), entry_of(&job, found).await?);
            let (Some(Position::Files(ledger)), Some(entry)) = (state.sources.get_mut(&found.source), entry) else {
                break;
            };
            ledger.recent.retain(|other| other.path != entry.path);
            ledger.recent.push(LedgerEntry { is_to_reload: true, ..entry });
            let mut kept = job.checkpoint.state.clone();
            kept.skipped.retain(|skipped| !skipped.ends_with(&found.entry.path));
            let change = Change {
                state: (kept != job.checkpoint.state).then_some(kept),
                ..moving("MARK FILE", &found.flow, state)
            };
            match self.propose(&job, &change).await {
                Err(error) if error.kind == Kind::Conflict && attempt < ATTEMPTS => {}
                proposed => return proposed,
            }
        }
        Err(Error::conflict(format!("`{}` was rebuilt meanwhile", found.table)))
    }
}

fn check_traced(table: &TableName, path: &str, flow: &FlowState, entry: &LedgerEntry) -> Result<()> {
    if entry.state == FileState::Skipped || (entry.origin.is_some() && !flow.has_untraced_rows) {
        return Ok(());
    }
    let error = Error::failed(format!("`{table}` does not know which of its rows came from {path}"));
    Err(error.with_help("only a flow that appends notes that, and earlier releases did not; use INSERT .. REPLACE WHERE or --full-refresh"))
}

async fn entry_of(job: &Job, found: &Found) -> Result<Option<LedgerEntry>> {
    let position = job.checkpoint.flows.get(&found.flow).and_then(|state| state.sources.get(&found.source));
    let Some(Position::Files(position)) = position else { return Ok(None) };
    Ok(Ledger::open(&job.table, position.clone()).await?.get(&found.entry.path).cloned())
}

/// With its key. A table that has one flow need not name it.
fn chosen_flow<'a>(job: &'a Job, wanted: Option<&Name>) -> Result<(&'a String, &'a FlowState)> {
    let flows = || job.checkpoint.flows.iter().filter(|(key, state)| *key != PUSH_FLOW && !state.has_left);
    let is_meant = |(key, state): &(&String, &FlowState)| {
        wanted.is_none_or(|name| state.name_or(key) == name.to_string().to_lowercase())
    };
    flows().filter(is_meant).exactly_one().ok().ok_or_else(|| {
        let (table, names) =
            (&job.table.name, flows().map(|(key, state)| format!("`{}`", state.name_or(key))).join(", "));
        match wanted {
            _ if names.is_empty() => Error::failed(format!("no flow has written `{table}`, so it has no checkpoint")),
            Some(name) => Error::failed(format!("`{table}` has no flow `{name}`")).with_help(format!("it has {names}")),
            None => Error::failed(format!("`{table}` has several flows"))
                .with_help(format!("write OF FLOW with one of {names}")),
        }
    })
}
