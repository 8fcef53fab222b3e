//! Erasure in the tables that Alluvium makes for a dataset's input, and in the state of a stream that is kept like a view.
//!
//! The dataset's query says which of its columns can be computed from one input row. An input row goes if the values that it
//! gives are no longer in the dataset, or if they meet the condition of the DELETE. The inputs are committed first, so
//! after a kill the statement finds its rows again.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::{Error, Kind, Result, rows};
use alluvium_delta::{Commit, DataFile, Editor, Layout, ORDINAL, Part, Reader, Snapshot};
use alluvium_flow::state::{Expired, State};
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::{Action, Flow, Pipeline, Table, TableName, TableRef};
use alluvium_sql::origins::{self, Origin};
use alluvium_sql::{Compiled, RowScope};
use alluvium_syntax::{DatasetKind, Expr, ExprKind, Merge};
use alluvium_worker::write::digests::{self, Digest, Digests};
use alluvium_worker::{Job, Prepared};
use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use futures::TryStreamExt;

use super::is_a_view;
use crate::context::Statement;
use crate::refresh;

/// How many runs of a source's rows a query can be made to pass over. They are in every checkpoint.
const MOST_FORGOTTEN: usize = 100_000;

/// What a statement has done to a table.
#[derive(Clone, Copy, Default)]
pub(super) struct Deed<'a> {
    /// The condition of a DELETE, and the name by which it knows the table.
    pub condition: Option<(&'a Expr, &'a [String])>,
    /// The columns that an UPDATE has set. For a MERGE the list is empty.
    pub assigned: Option<&'a [String]>,
    /// The column of a retention rule.
    pub expired_by: Option<&'a str>,
    /// The table is one that Alluvium has made.
    pub is_hidden: bool,
}

/// Tells which rows of one input are to go.
struct Sieve {
    /// The dataset's columns that `values` compute.
    schema: SchemaRef,
    values: Vec<Compiled>,
    /// The places among those that are compared, and the digests that have left the dataset.
    compared: Vec<usize>,
    gone: HashSet<Digest>,
    condition: Option<Compiled>,
}

impl Sieve {
    fn test(&self, salt: &str, input: &RecordBatch) -> Result<BooleanArray> {
        let value = |(value, field): (&Compiled, &Arc<arrow::datatypes::Field>)| {
            rows::conform(&value.evaluate(input)?, field.data_type(), rows::Pairing::ByPosition)
        };
        let values = self.values.iter().zip(self.schema.fields()).map(value).collect::<Result<_>>()?;
        let values = rows::batch(&self.schema, values, input.num_rows())?;
        let own = digests::of(salt, values.project(&self.compared)?.columns(), input.num_rows())?;
        let is_gone: BooleanArray = own.iter().map(|digest| Some(self.gone.contains(digest))).collect();
        self.condition
            .as_ref()
            .map_or(Ok(is_gone.clone()), |condition| Ok(arrow::compute::or(&is_gone, &condition.test(&values)?)?))
    }
}

/// A table, and the change that is about to be committed to it.
struct Follow<'a> {
    statement: &'a Statement,
    job: &'a Job,
    snapshot: &'a Snapshot,
    change: &'a Change,
    deed: Deed<'a>,
    salt: String,
}

impl Statement {
    /// Commits what `change` means for the table's inputs, and adds to it what it means for the table's own state.
    pub(super) async fn follow(
        &self,
        job: &Job,
        snapshot: &Snapshot,
        deed: Deed<'_>,
        change: &mut Change,
    ) -> Result<()> {
        let Some(name) = job.name() else { return Ok(()) };
        let has_inputs =
            !job.checkpoint.inputs_made_for(&name).is_empty() || !job.checkpoint.state.memory.expired.is_empty();
        if !job.checkpoint.is_view && !has_inputs && !deed.is_hidden {
            return Ok(());
        }
        let pipeline = match self.worker.owner_of(name.as_str()).await {
            Err(error) if error.is_passing() || error.kind == Kind::Internal => return Err(error),
            Err(error) => {
                return Err(error
                    .context(format!("the query of `{name}` is needed to change its rows"))
                    .with_help("run or deploy its pipeline with this catalog first"));
            }
            Ok(pipeline) => pipeline,
        };
        let table = &pipeline.tables[pipeline.find(name.as_str())?];
        if table.kind == DatasetKind::MaterializedView {
            return Err(is_a_view(&name));
        }
        let mut state = change.state.clone().unwrap_or_else(|| job.checkpoint.state.clone());
        let salt = Some(state.memory.salt.clone()).filter(|salt| !salt.is_empty()).unwrap_or(job.salted_memory().salt);
        let follow = Follow { statement: self, job, snapshot, change, deed, salt };
        for flow in table.flows.iter().filter(|flow| !flow.action.is_built_in()) {
            follow.flow(&pipeline, table, flow, &mut state).await?;
        }
        change.state = (state != job.checkpoint.state).then_some(state);
        Ok(())
    }
}

impl Follow<'_> {
    async fn flow(&self, pipeline: &Pipeline, table: &Table, flow: &Flow, state: &mut State) -> Result<()> {
        let (job, is_view) = (self.job, matches!(flow.action, Action::Refresh(_)));
        let is_hidden = |name: &TableRef| matches!(name, TableRef::Named(name) if name.is_input_of(&table.name) && pipeline.writes(name));
        if let (Action::Merge(merge), true) = (&flow.action, self.deed.is_hidden) {
            self.remember(state, self.matched_by(merge)).await?;
        }
        if !is_view && !flow.inputs().any(is_hidden) && state.memory.expired.is_empty() {
            return Ok(());
        }
        let Some(prepared) = crate::plan::bind(&job.worker, pipeline, table, flow).await? else { return Ok(()) };
        let mut origins = origins::of(&prepared.bound.plan)?;
        let mut inputs = Vec::new();
        for (index, (key, source)) in refresh::keyed(flow).into_iter().enumerate() {
            let Some(name) = source.table().filter(|name| is_hidden(name) || source.accumulates) else {
                continue;
            };
            let Some(latest) = job.worker.lake.resolve(name).await?.latest().await? else { continue };
            let reached = self.reached(flow, name);
            let mut sieves = Vec::new();
            for origin in origins.extract_if(.., |origin| origin.source == index).collect::<Vec<_>>() {
                sieves.extend(self.sieve(flow, &prepared, origin, reached == Some(latest.version)).await?);
            }

            inputs.push((key, name, latest, sieves));
        }

        // A deleted total would come back with the next row of its group, unless the rows behind it go too.
        let mut is_remembered = flow.lookups.is_some();
        if is_view && !is_remembered && self.change.changes_rows() {
            let mut why = inputs
                .iter()
                .all(|(.., sieves)| sieves.is_empty())
                .then(|| "its columns do not tell which rows are behind these".to_owned());
            for (key, name, _, sieves) in inputs.iter().filter(|(_, name, ..)| !is_hidden(name)) {
                if !self.forget(flow, name, sieves, state.memory.expired.entry(key.clone()).or_default()).await? {
                    why = Some(format!("`{name}` still has the rows behind these"));
                }
            }
            state.memory.expired.retain(|_, expired| !expired.is_empty());
            is_remembered = why.is_some();
            if let Some(why) = why.filter(|_| !self.deed.is_hidden && self.deed.expired_by.is_none()) {
                let error = Error::failed(format!("`{}` would compute the deleted rows again: {why}", table.name));
                return Err(error.with_help("delete the rows of its source, and the next run takes them out of it"));
            }
        }

        let mut has_input_changed = false;
        for (key, name, latest, sieves) in inputs {
            if let Some(expired) = state.memory.expired.get_mut(&key) {
                let (layout, files) = (
                    refresh::expired::layout(job, &latest.shape)?,
                    expired.files.iter().cloned().map(Arc::new).collect(),
                );
                let columns = layout.shape.schema.clone();
                let edited = self.sift(job.reader(&layout.shape), layout, files, &sieves, &columns).await?;
                has_input_changed |= edited.changes_rows();
                expired.files.retain(|file| edited.removed.iter().all(|removed| removed.path != file.path));
                expired.files.extend(edited.kept);
            }
            if let (TableRef::Named(name), true) = (name, is_hidden(name)) {
                has_input_changed |= self.input(name, &sieves).await?;
            }
        }
        if is_view && (self.change.changes_rows() || has_input_changed) {
            if is_remembered {
                self.remember(state, refresh::compared(pipeline, table, flow, &prepared)?).await?;
            }
            (state.files, state.memory.is_stale) = (Vec::new(), true);
        }
        Ok(())
    }

    /// The version of a source that the flow's last batch was given.
    fn reached(&self, flow: &Flow, source: &TableRef) -> Option<i64> {
        self.job.checkpoint.flows.get(&flow.key)?.as_seen_by(flow).inputs.get(&source.to_string()).copied()
    }

    /// Has the query pass over rows that it has had from a source which keeps them. Returns whether it can tell them again.
    async fn forget(&self, flow: &Flow, source: &TableRef, sieves: &[Sieve], kept: &mut Expired) -> Result<bool> {
        let table = self.job.worker.lake.resolve(source).await?;
        let snapshot = table.at(self.reached(flow, source).unwrap_or(0)).await?;
        let reader = Reader { root: table.root.clone(), ..self.job.reader(&snapshot.shape) };
        let found = self.find(&reader, snapshot.files(), sieves, &reader.shape.schema).await?;
        let (mut batches, mut ranges) = (
            reader.read(found, rows::schema([rows::field(ORDINAL, DataType::Int64)]), Vec::new()),
            kept.forgotten.clone(),
        );
        while let Some(batch) = batches.try_next().await? {
            // Another engine's rows have no ordinals.
            if batch.column(0).null_count() > 0 {
                return Ok(false);
            }
            ranges.extend(
                batch.column(0).as_primitive::<Int64Type>().values().iter().map(|ordinal| *ordinal..ordinal + 1),
            );
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, range| {
            let touches = next.start <= range.end;
            range.end = if touches { range.end.max(next.end) } else { range.end };
            touches
        });
        let fits = ranges.len() <= MOST_FORGOTTEN;
        if fits {
            kept.forgotten = ranges;
        }
        Ok(fits)
    }

    /// Returns whether the input had such rows.
    async fn input(&self, name: &TableName, sieves: &[Sieve]) -> Result<bool> {
        let job = Job::on_latest(&self.job.worker, name).await?;
        let Some(snapshot) = &job.snapshot else { return Ok(false) };
        // The dataset's own change comes last, and must not be refused after its input has changed.
        job.worker.lake.check_not_rebuilding(&TableName::parse(&self.job.table.name)?).await?;
        if let Some(name) = job.worker.lake.quarantine_of(name).await? {
            let misfits = Job::on_latest(&job.worker, &name).await?;
            let change = self.sift_table(&misfits, sieves, &snapshot.shape.schema).await?;
            if change.does_something() {
                self.statement.propose(&misfits, &change).await?;
            }
        }
        let mut change = self.sift_table(&job, sieves, &snapshot.shape.schema).await?;
        // Only the output of a staged query has the dataset's own columns.
        let condition = self.deed.condition.filter(|_| name.is_staging());
        let deed = Deed { condition, is_hidden: true, ..self.deed };
        Box::pin(self.statement.follow(&job, snapshot, deed, &mut change)).await?;
        if change.does_something() {
            self.statement.propose(&job, &change).await?;
        }
        Ok(change.changes_rows())
    }

    async fn sift_table(&self, job: &Job, sieves: &[Sieve], columns: &SchemaRef) -> Result<Change> {
        let snapshot = job.snapshot.as_ref().ok_or_else(|| job.table.absent())?;
        let layout = job.layout(&snapshot.shape, &job.checkpoint.state)?;
        self.sift(job.reader(&snapshot.shape), layout, snapshot.files(), sieves, columns).await
    }

    /// `columns` are those that the sieves read.
    async fn sift(
        &self,
        reader: Reader,
        layout: Layout,
        files: Vec<Arc<DataFile>>,
        sieves: &[Sieve],
        columns: &SchemaRef,
    ) -> Result<Change> {
        let mut change = Change::new(Commit::FOLLOW_DELETE, Isolation::BlindAppends);
        let (parts, mut editor) = (self.find(&reader, files, sieves, columns).await?, Editor::new(reader, layout));
        parts.iter().for_each(|part| editor.delete(&part.file, part.positions()));
        change.take_in(editor.finish().await?);
        Ok(change)
    }

    async fn find(
        &self,
        reader: &Reader,
        files: Vec<Arc<DataFile>>,
        sieves: &[Sieve],
        columns: &SchemaRef,
    ) -> Result<Vec<Part>> {
        let test = |input: &RecordBatch| {
            let none = BooleanArray::from(vec![false; input.num_rows()]);
            sieves
                .iter()
                .try_fold(none, |found, sieve| Ok(arrow::compute::or(&found, &sieve.test(&self.salt, input)?)?))
        };
        reader.select(files.into_iter().filter(|_| !sieves.is_empty()).map(Part::live).collect(), columns, test).await
    }

    /// `None` if the input loses nothing through this read of it.
    async fn sieve(
        &self,
        flow: &Flow,
        prepared: &Prepared,
        origin: Origin,
        is_caught_up: bool,
    ) -> Result<Option<Sieve>> {
        let own = &self.snapshot.shape.schema;
        let stored = |place: usize| {
            Some(own.field(rows::position(own.fields(), prepared.bound.schema.field(place).name())?).clone())
        };
        let (fields, values): (Vec<_>, Vec<_>) = origin
            .columns
            .into_iter()
            .filter_map(|(place, value)| Some((stored(place)?.with_nullable(true), value)))
            .unzip();
        let schema = rows::schema(fields);
        let place = |name: &str| rows::position(schema.fields(), name);

        let (keys, assigned) = (&self.job.checkpoint.state.keys, self.deed.assigned.unwrap_or_default());
        let is_keyed = matches!(flow.action, Action::ApplyChanges(_));
        let compared = match is_keyed {
            true => keys.iter().chain(assigned).map(|name| place(name)).collect::<Option<Vec<_>>>(),
            false => Some((0..values.len()).collect()).filter(|_| !values.is_empty() || origin.is_one_group),
        };
        // The rows behind an aggregate are still needed after an update, and so is the partner of an expired row.
        let is_spared = (self.deed.assigned.is_some()
            && self.job.checkpoint.is_view
            && values.len() < prepared.visible().fields().len())
            || (origin.is_joined && self.deed.expired_by.is_some_and(|column| place(column).is_none()));
        let Some(compared) = compared.filter(|_| !is_spared) else { return Ok(None) };

        let gone = self.vanished(Arc::new(schema.project(&compared)?)).await?;
        // A retention rule spares what the table has yet to take in.
        let condition = self.deed.condition.filter(|_| is_caught_up || self.deed.expired_by.is_none());
        let condition = condition.and_then(|(condition, name)| {
            RowScope::of_tables(self.statement.env, &[(name, &schema)]).condition(condition).ok()
        });
        Ok((!gone.is_empty() || condition.is_some()).then_some(Sieve { schema, values, compared, gone, condition }))
    }

    /// The digests of the values in these columns that the table has before the change, and no longer after it.
    async fn vanished(&self, columns: SchemaRef) -> Result<HashSet<Digest>> {
        let (change, reader) = (self.change, self.job.reader(&self.snapshot.shape));
        let (before, mut after): (Vec<_>, Vec<_>) = self
            .snapshot
            .files()
            .into_iter()
            .partition(|file| change.removed.iter().any(|removed| removed.is_same(file)));
        after.splice(..0, change.kept.iter().chain(&change.added).cloned().map(Arc::new));
        let read =
            |files: Vec<_>| reader.read(files.into_iter().map(Part::live).collect(), columns.clone(), Vec::new());

        let (mut gone, mut batches) = (HashSet::new(), read(before));
        while let Some(batch) = batches.try_next().await? {
            gone.extend(digests::of(&self.salt, batch.columns(), batch.num_rows())?);
        }
        let mut batches = read(after);
        while let Some(batch) = batches.try_next().await?.filter(|_| !gone.is_empty()) {
            for digest in digests::of(&self.salt, batch.columns(), batch.num_rows())? {
                gone.remove(&digest);
            }
        }
        Ok(gone)
    }

    /// Keeps the rows that have gone from being written again. They are known by these columns, unless others were chosen before.
    async fn remember(&self, state: &mut State, columns: Vec<String>) -> Result<()> {
        let (memory, own) = (&mut state.memory, &self.snapshot.shape.schema);
        let names = if memory.erased_by.is_empty() { columns } else { memory.erased_by.clone() };
        let field = |name: &String| {
            rows::field(
                name,
                rows::position(own.fields(), name).map_or(DataType::Utf8, |place| own.field(place).data_type().clone()),
            )
        };
        let gone = Vec::from_iter(self.vanished(rows::schema(names.iter().map(field))).await?);
        if !gone.is_empty() && !names.is_empty() {
            let mut erased = Digests::open(self.job, &memory.erased, &[])?;
            erased.add(&gone, Vec::new()).await?;
            (memory.erased, memory.erased_by, memory.salt) = (erased.finish().await?, names, self.salt.clone());
        }
        Ok(())
    }

    /// The table's columns that the ON condition names.
    fn matched_by(&self, merge: &Merge) -> Vec<String> {
        let (mut pending, mut names) = (vec![merge.on.clone()], Vec::new());
        while let Some(mut expr) = pending.pop() {
            if let ExprKind::Column(parts) = &*expr.kind {
                names.extend(parts.last().cloned());
            }
            pending.extend(expr.children().into_iter().map(|child| child.clone()));
        }
        let own = self.snapshot.shape.columns.iter().map(|column| column.name.clone());
        own.filter(|column| names.iter().any(|name| rows::same_name(name, column))).collect()
    }
}
