//! MERGE, with its full grammar.
//!
//! The source is taken a chunk at a time. For each, the target is scanned for the columns of the ON condition alone, and
//! of the rows that match, the columns that the clauses need are then read. Every chunk sees the table as it was before the statement.

mod actions;
mod evolution;
mod join;

use alluvium_api::v1;
use alluvium_core::{Batches, Error, Result, rows};
use alluvium_delta::{Editor, FILE, Lookup, POSITION, Part, Place};
use alluvium_flow::position::FlowState;
use alluvium_flow::{Change, Isolation};
use alluvium_sql::Env;
use alluvium_sql::spellings::Spellings;
use alluvium_syntax::{Matching, Merge, MergeAction};
use alluvium_worker::read::spellings;
use alluvium_worker::{Declared, FlowJob, Job, Mode, Outcome, Rules};
use arrow::array::{AsArray, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use self::actions::Actions;
pub use self::evolution::new_columns;
use self::join::{Join, Pair};
use crate::chunks::Chunks;

/// A MERGE with the columns of its source.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub env: Env,
    /// A flow cuts no fraction off, where a statement does so as in Spark.
    pub is_flow: bool,
    pub merge: &'a Merge,
    /// The name by which the clauses know the source.
    pub qualifier: &'a [String],
    pub source: &'a SchemaRef,
}

/// Binds the clauses, and returns the table that they would make.
pub(crate) fn check_flow(job: &FlowJob, merge: &Merge, source: &SchemaRef) -> Result<Declared> {
    let statement = Statement { env: job.env, is_flow: true, merge, qualifier: crate::source_qualifier(job), source };
    let declared = Declared::new(job, &*evolution::incoming(job, statement)?, Mode::Append)?;
    let layout = declared.layout(job)?;
    Join::new(statement, &declared.shape.schema)?;
    Actions::new(statement, &declared, layout.schema(), Editor::new(job.reader(&declared.shape), layout), None)?;
    Ok(declared)
}

/// How the clauses spell columns. What cannot be bound is reported when they are compiled.
fn spellings_of(job: &FlowJob, statement: Statement<'_>, target: &SchemaRef) -> Spellings {
    let Statement { env, merge, .. } = statement;
    let mut found = Spellings::default();
    let mut see = |when, expr, column: Option<&String>| {
        let scope = actions::scope(statement, when, target);
        let Ok(value) = scope.bind(expr) else { return };
        let is_text = column.is_some_and(|column| spellings::is_text(job, column));
        let stored = if is_text { env.cast(value, &DataType::Utf8) } else { Ok(value) };
        stored.iter().for_each(|value| scope.see_spellings(value, &mut found));
    };
    see(Matching::Both, &merge.on, None);
    for clause in &merge.clauses {
        clause.condition.iter().for_each(|condition| see(clause.when, condition, None));
        if let MergeAction::Assign(pairs) = &clause.action {
            pairs.iter().for_each(|(name, value)| see(clause.when, value, name.parts.last()));
        }
    }
    found
}

pub(crate) async fn run_flow(
    job: &FlowJob,
    merge: &Merge,
    mut after: FlowState,
    source: SchemaRef,
    rows: Batches,
) -> Result<Outcome> {
    let statement =
        Statement { env: job.env, is_flow: true, merge, qualifier: crate::source_qualifier(job), source: &source };
    let declared = Declared::new(job, &*evolution::incoming(job, statement)?, Mode::Append)?;
    spellings::keep(&mut after, spellings_of(job, statement, &declared.shape.schema))?;
    if declared.widened {
        return declared.widen(job).await;
    }
    let mut rules = Rules::new(job, &job.dataset().clauses.expectations, &declared.shape.schema, Mode::Append)?;
    let rows = alluvium_worker::write::digests::without_erased(job, rows)?;
    let (mut change, Counts { input_rows, .. }) = run(job, statement, declared, rows, Some(&mut rules)).await?;
    change.isolation = Isolation::Table;
    change.flow = job.moving_to(after);
    let report =
        v1::Report { strategy: "merge".to_owned(), input_rows, dropped_rows: rules.dropped, ..Default::default() };
    rules.finish(&mut change).await?;
    Ok(job.outcome(Some(change), report))
}

/// Merges `rows` into the job's table, which is to have the shape that is `declared`. Rows that have the columns
/// [`FILE`] and [`POSITION`] match the row at that place, whatever the ON condition says.
/// `rules` judge the rows that would be written, and an update that they drop leaves the old row.
pub async fn run(
    job: &Job,
    statement: Statement<'_>,
    mut declared: Declared,
    rows: Batches,
    rules: Option<&mut Rules>,
) -> Result<(Change, Counts)> {
    let join = Join::new(statement, &declared.shape.schema)?;
    if statement.is_flow && declared.state.order.is_empty() {
        declared.state.order = join.keys();
    }
    let (reader, layout) = (job.reader(&declared.shape), declared.layout(job)?);
    let files = job.snapshot.as_ref().map(|snapshot| snapshot.files()).unwrap_or_default();
    let stored = layout.schema().fields().iter().map(|field| field.as_ref().clone()).collect::<Vec<_>>();
    let mut merger = Merger {
        statement,
        join,
        actions: Actions::new(statement, &declared, layout.schema(), Editor::new(reader.clone(), layout), rules)?,
        stored: rows::schema(stored.into_iter().chain([rows::field(POSITION, DataType::Int64)])),
        matched: vec![RoaringTreemap::new(); files.len()],
        target: Lookup { reader, files },
    };
    let (mut chunks, mut input_rows) = (Chunks::new(job, statement.source.clone(), rows), 0);
    while let Some(chunk) = chunks.next().await? {
        input_rows += chunk.num_rows() as u64;
        match chunk.column_by_name(FILE).zip(chunk.column_by_name(POSITION)) {
            Some((files, positions)) => {
                merger.take_by_place(&chunk, files.as_primitive(), positions.as_primitive()).await?
            }
            None => merger.take(&chunk).await?,
        }
    }
    merger.sweep().await?;

    declared.state.identities = std::mem::take(&mut merger.actions.identities);
    let mut change = declared.change(job, "MERGE", Isolation::Rows);
    let (updated, gone) = (merger.actions.updated, merger.actions.editor.deleted());
    change.take_in(merger.actions.editor.finish().await?);
    let affected = change.rows_added() + change.rows_removed() - updated;
    Ok((change, Counts { input_rows, affected, gone }))
}

pub struct Counts {
    pub input_rows: u64,
    /// Inserted, updated or deleted.
    pub affected: u64,
    /// The rows that were updated or deleted.
    pub gone: Vec<Part>,
}

struct Merger<'a> {
    statement: Statement<'a>,
    join: Join,
    actions: Actions<'a>,
    target: Lookup,
    /// The table's columns, the hidden ones and the position.
    stored: SchemaRef,

    /// For each file, the rows that a source row has matched.
    matched: Vec<RoaringTreemap>,
}

impl Merger<'_> {
    async fn take(&mut self, source: &RecordBatch) -> Result<()> {
        let mut is_unmatched = vec![true; source.num_rows()];
        let table = self.join.index(source)?;
        let mut batches = self.target.scan(&self.join.scanned, table.bounds.clone());
        let (mut pending, mut file, allows_repeats) = (Vec::new(), 0, self.allows_repeats());
        while let Some(batch) = batches.try_next().await? {
            let Some(own) = Place::of(&batch)?.next().map(|place| place.file as usize) else { continue };
            if own != file || pending.len() >= join::BATCH_PAIRS {
                self.change_matched(file, std::mem::take(&mut pending), source).await?;
                file = own;
            }
            self.join.probe(&table, source, &batch, |pair| {
                is_unmatched[pair.source as usize] = false;
                let is_first = self.matched[file].insert(pair.position);
                pending.extend(is_first.then_some(pair));
                if is_first || allows_repeats { Ok(()) } else { Err(self.join.second_match(source, pair)) }
            })?;
        }
        self.change_matched(file, pending, source).await?;
        self.actions.insert(filter_record_batch(source, &BooleanArray::from(is_unmatched))?).await
    }

    async fn take_by_place(&mut self, source: &RecordBatch, files: &Int64Array, positions: &Int64Array) -> Result<()> {
        let pair = |row: usize| {
            (files.value(row) as usize, Pair { position: positions.value(row) as u64, source: row as u32 })
        };
        let mut pairs: Vec<_> = (0..source.num_rows()).map(pair).collect();
        pairs.sort_unstable_by_key(|(file, pair)| (*file, pair.position));
        let deletes = self.statement.merge.clauses.iter().all(|clause| matches!(clause.action, MergeAction::Delete));
        for run in pairs.chunk_by(|a, b| a.0 == b.0) {
            let file = self
                .target
                .files
                .get(run[0].0)
                .ok_or_else(|| Error::internal("a row names a file that the table lacks"))?;
            if deletes && !self.actions.editor.has_feed() {
                self.actions.editor.delete(file, run.iter().map(|(_, pair)| pair.position));
            } else {
                self.change_matched(run[0].0, run.iter().map(|(_, pair)| *pair).collect(), source).await?;
            }
        }
        Ok(())
    }

    /// Whether the result is the same whichever of several source rows is taken for a target row.
    fn allows_repeats(&self) -> bool {
        let mut clauses = self.statement.merge.clauses.iter().filter(|clause| clause.when == Matching::Both);
        clauses.all(|clause| clause.condition.is_none() && matches!(clause.action, MergeAction::Delete))
    }

    /// `pairs` are in order of position, and have each once.
    async fn change_matched(&mut self, file: usize, pairs: Vec<Pair>, source: &RecordBatch) -> Result<()> {
        if pairs.is_empty() || !self.actions.has(Matching::Both) {
            return Ok(());
        }
        let (file, mut partners) = (&self.target.files[file], pairs.iter().map(|pair| pair.source));
        let part = Part::only(file.clone(), pairs.iter().map(|pair| pair.position).collect());
        let read: Vec<_> = (0..self.stored.fields().len()).filter(|column| self.actions.reads(*column)).collect();
        let mut batches = self.target.reader.read(vec![part], self.stored.project(&read)?.into(), Vec::new());
        let all = rows::schema(self.stored.fields().iter().map(|field| field.as_ref().clone().with_nullable(true)));
        while let Some(target) = batches.try_next().await? {
            let target = rows::conform_batch(&target, &all)?;
            let partners = UInt32Array::from_iter_values(partners.by_ref().take(target.num_rows()));
            self.actions.change(file, target, Some(take_record_batch(source, &partners)?)).await?;
        }
        match partners.next() {
            Some(_) => Err(Error::internal(format!("{} lacks a row that was found in it", file.path))),
            None => Ok(()),
        }
    }

    /// If one clause acts on the rows without a partner, only the pages in which its condition may hold are read.
    fn bounds_of_sweep(&self) -> Result<Vec<alluvium_delta::Bound>> {
        let mut clauses = self.statement.merge.clauses.iter().filter(|clause| clause.when == Matching::TargetOnly);
        let (Some(condition), None) = (clauses.next().and_then(|clause| clause.condition.as_ref()), clauses.next())
        else {
            return Ok(Vec::new());
        };
        let scope = actions::scope(self.statement, Matching::TargetOnly, &self.target.reader.shape.schema);
        Ok(scope.terms(condition)?.iter().filter_map(alluvium_delta::Bound::from_filter).collect())
    }

    /// WHEN NOT MATCHED BY SOURCE.
    async fn sweep(&mut self) -> Result<()> {
        let has_clauses = self.actions.has(Matching::TargetOnly);
        let bounds = self.bounds_of_sweep()?;
        for (file, matched) in self.target.files.iter().zip(&self.matched) {
            if !has_clauses || file.live_rows() == Some(matched.len()) {
                continue;
            }
            let mut batches =
                self.target.reader.read(vec![Part::live(file.clone())], self.stored.clone(), bounds.clone());
            while let Some(target) = batches.try_next().await? {
                let positions = rows::column(&target, POSITION)?.as_primitive::<Int64Type>();
                let is_alone = BooleanArray::from_unary(positions, |position| !matched.contains(position as u64));
                self.actions.change(file, filter_record_batch(&target, &is_alone)?, None).await?;
            }
        }
        Ok(())
    }
}
