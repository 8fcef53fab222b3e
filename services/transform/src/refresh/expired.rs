//! A stream that is kept like a view does not see what a retention rule deletes from its source.
//!
//! The query may need those rows again: to find a new minimum, a partner in a join, or after an edit. So the columns that
//! it reads are copied into its state, and scanned together with the source.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_delta::{Commit, DataFile, Layout, ORDINAL, Part, Reader, Scan, Shape, Snapshot, Table, Version};
use alluvium_flow::Checkpoints;
use alluvium_flow::position::Position;
use alluvium_flow::state::{Expired, State};
use alluvium_sql::Binder;
use alluvium_worker::{FlowJob, Job};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Optimizer, OptimizerContext};

/// The expired rows of one source.
pub(super) struct Expiry {
    /// The source's place in the flow.
    pub index: usize,
    reader: Reader,
    kept: Expired,
    /// The source is a hidden copy, whose older rows lack these columns.
    blanked: BTreeSet<String>,
    /// Rows that are not copied yet, and are still in the source's files.
    new: Vec<(Version, Vec<Part>)>,
    /// The source has got expired rows back, so its changes no longer say what the query has gained.
    pub is_undone: bool,
}

impl Expiry {
    /// `None` if the source has never lost a row that way.
    pub async fn find(
        job: &FlowJob,
        index: usize,
        key: &str,
        table: &Table,
        snapshot: &Snapshot,
    ) -> Result<Option<Self>> {
        let Some(Position::Read(before) | Position::Stream(before)) = job.before.sources.get(key) else {
            return Ok(None);
        };
        let kept = job.checkpoint.state.memory.expired.get(key).cloned().unwrap_or_default();
        let checkpoint = table.checkpoint(Some(snapshot)).await?;
        let (mark, blanked) = (checkpoint.provenance.expired.as_ref(), checkpoint.state.memory.blanked.clone());
        if kept.is_empty() && blanked.is_empty() && mark.is_none_or(|mark| mark.version <= before.version) {
            return Ok(None);
        }
        let reader = Reader { root: table.root.clone(), shape: snapshot.shape.clone(), meter: job.read.clone() };
        let mut expiry = Self { index, reader, kept, blanked, new: Vec::new(), is_undone: false };
        if before.id != snapshot.id() {
            expiry.undo_after(-1);
            expiry.kept.forgotten.clear();
            return Ok(Some(expiry));
        }
        let copied = expiry.kept.files.iter().filter_map(|file| file.version_in(DataFile::EXPIRED_IN)).max();
        for commit in table.read_commits(before.version.max(copied.unwrap_or(0)) + 1..=snapshot.version).await? {
            match commit.operation() {
                Commit::RETENTION => {
                    let deleted = commit.diff(table, &job.read).await?.deleted;
                    expiry.new.push((commit.version, expiry.without_forgotten(deleted).await?));
                }
                Commit::RESTORE | Commit::FULL_REFRESH => expiry.undo_after(commit.restored_version().unwrap_or(-1)),
                _ => {}
            }
        }
        Ok(Some(expiry))
    }

    fn undo_after(&mut self, version: Version) {
        let count = self.kept.files.len() + self.new.len();
        self.kept.files.retain(|file| file.version_in(DataFile::EXPIRED_IN).is_some_and(|expired| expired <= version));
        self.new.retain(|(expired, _)| *expired <= version);
        self.is_undone |= self.kept.files.len() + self.new.len() < count;
    }

    /// Of some of the source's rows, those that still count.
    pub async fn without_forgotten(&self, parts: Vec<Part>) -> Result<Vec<Part>> {
        let forgotten = &self.kept.forgotten;
        let has_any = |first: i64, last: i64| {
            forgotten
                .get(forgotten.partition_point(|range| range.end <= first))
                .is_some_and(|range| range.start <= last)
        };
        let counts = |batch: &RecordBatch| {
            Ok(batch
                .column(0)
                .as_primitive::<Int64Type>()
                .iter()
                .map(|own| Some(!own.is_some_and(|own| has_any(own, own))))
                .collect())
        };
        let (wanted, mut left) = (rows::schema([rows::field(ORDINAL, DataType::Int64)]), Vec::new());
        for part in parts {
            match part.file.ordinals().is_some_and(|own| has_any(own.first, own.last)) {
                true => left.extend(self.reader.select(vec![part], &wanted, counts).await?),
                false => left.push(part),
            }
        }
        Ok(left)
    }

    /// The source with its expired rows, which come first.
    pub async fn with(&self, job: &Job, snapshot: &Snapshot) -> Result<Scan> {
        let copy = |file: &DataFile| Part { root: Some(job.table.root.clone()), ..Part::live(Arc::new(file.clone())) };
        let mut own = self.without_forgotten(snapshot.files().into_iter().map(Part::live).collect()).await?;
        own.extend(self.new.iter().flat_map(|(_, parts)| parts.clone()));
        own.sort_by_key(|part| part.file.ordinals().map(|ordinals| ordinals.first));
        Ok(Scan::new(self.reader.clone(), self.kept.files.iter().map(copy).chain(own).collect()))
    }

    pub fn has_news(&self) -> bool {
        !self.new.is_empty() || self.is_undone
    }

    /// Fails if the query now reads a column that the copies lack.
    pub fn check(&self, plan: &LogicalPlan) -> Result<()> {
        let needed = columns_read(plan, self.index)?;
        if let Some(lost) = self.blanked.intersection(&needed).next() {
            let error = Error::failed(format!(
                "the query now reads `{lost}`, which a purge has blanked in the rows that the stream has had"
            ));
            return Err(error.with_help("undo the edit, or rebuild the table with --full-refresh"));
        }
        let Some(lost) = self.kept.omitted.iter().find(|name| needed.contains(*name) && !self.kept.files.is_empty())
        else {
            return Ok(());
        };
        let error = Error::failed(format!(
            "the query now reads `{lost}`, which was not kept of the rows that the source's retention rule has deleted"
        ));
        Err(error.with_help("undo the edit, or rebuild the table from the rows that are left, with --full-refresh and --allow-data-loss"))
    }

    /// Copies what `keep` leaves of the newly expired rows, and returns all the copies.
    pub async fn store(
        &self,
        job: &Job,
        plan: &LogicalPlan,
        keep: impl Fn(RecordBatch) -> Result<RecordBatch>,
    ) -> Result<Expired> {
        let (mut kept, needed) = (self.kept.clone(), columns_read(plan, self.index)?);
        let layout = layout(job, &self.reader.shape)?;
        let (read, omitted): (Vec<_>, Vec<_>) =
            self.reader.shape.schema.fields().iter().partition(|field| needed.contains(field.name()));
        if kept.files.is_empty() {
            kept.omitted.clear();
        }
        for (version, parts) in &self.new {
            let wanted = rows::schema(read.iter().map(|field| field.as_ref().clone()));
            for mut file in layout.write(self.reader.read(parts.clone(), wanted, Vec::new()), &keep).await? {
                file.forget_ordinals();
                file.tag_version(DataFile::EXPIRED_IN, *version);
                kept.files.push(file);
                kept.omitted.extend(omitted.iter().map(|field| field.name().clone()));
            }
        }
        Ok(kept)
    }
}

/// Of the copies of rows that have this shape.
pub(crate) fn layout(job: &Job, source: &Shape) -> Result<Layout> {
    let mut columns = source.columns.clone();
    columns.iter_mut().for_each(|column| column.nullable = true);
    let shape = Arc::new(Shape::with_columns(source.metadata.clone(), columns, Some(source))?);
    Ok(job.layout(&shape, &State::default())?.of_state())
}

/// The columns that a query reads of its source at this place.
pub(crate) fn columns_read(plan: &LogicalPlan, index: usize) -> Result<BTreeSet<String>> {
    let optimizer = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
    let (mut names, mut inside) = (BTreeSet::new(), Vec::new());
    optimizer.optimize(plan.clone(), &OptimizerContext::new(), |_, _| {})?.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            inside.extend(Binder::plans_inside(scan));
        }
        if let LogicalPlan::TableScan(scan) = node
            && Binder::source_of(scan) == Some(index)
        {
            let schema = scan.source.schema();
            let places = scan.projection.clone().unwrap_or_else(|| (0..schema.fields().len()).collect());
            names.extend(places.into_iter().map(|place| schema.field(place).name().clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    for plan in inside {
        names.extend(columns_read(&plan, index)?);
    }
    Ok(names)
}
