//! Parts of a table's files as a table that DataFusion can query.

use std::sync::Arc;

use alluvium_core::{Batches, Messages, Result, rows};
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};

use crate::dealer::Piece;
use crate::exec::{self, RowsExec};
use crate::file::stats;
use crate::{Bound, ORDINAL, Part, Reader, Snapshot};

const SAMPLED_FILES: usize = 32;

#[derive(Debug, Clone)]
pub struct Scan {
    pub reader: Reader,
    pub parts: Vec<Part>,
    /// The table's columns, and any that the parts supply.
    pub schema: SchemaRef,
    /// Rows outside these may be left out.
    pub bounds: Vec<Bound>,
    /// Rows come in the order in which they arrived, even from files whose rows are interleaved.
    pub by_arrival: bool,
    /// Counts the rows that its plans have read.
    pub rows_read: alluvium_store::Meter,
}

impl Scan {
    pub fn new(reader: Reader, parts: Vec<Part>) -> Self {
        let (bounds, by_arrival, rows_read) = Default::default();
        Self { schema: reader.shape.schema.clone(), reader, parts, bounds, by_arrival, rows_read }
    }

    pub fn of(root: &alluvium_store::Location, snapshot: &Snapshot, meter: &alluvium_store::Meter) -> Self {
        let reader = Reader { root: root.clone(), shape: snapshot.shape.clone(), meter: meter.clone() };
        Self::new(reader, snapshot.files().into_iter().map(Part::live).collect())
    }

    /// Splits parts, which are in order of their first ordinal, into runs that no other part's rows lie between.
    pub fn runs(parts: &[Part]) -> impl Iterator<Item = &[Part]> {
        let mut reach = i64::MIN;
        parts.chunk_by(move |before, next| match (before.file.ordinals(), next.file.ordinals()) {
            (Some(before), Some(next)) if before.first <= next.first => {
                reach = reach.max(before.last);
                next.first <= reach
            }
            _ => false,
        })
    }

    pub fn rows(&self, wanted: SchemaRef, context: Arc<TaskContext>) -> Batches {
        let is_shuffled = |run: &[Part]| run.len() > 1 || run[0].file.has(crate::DataFile::SHUFFLED);
        if !self.by_arrival || !Self::runs(&self.parts).any(is_shuffled) {
            return self.reader.read(self.parts.clone(), wanted, self.bounds.clone());
        }
        let own = wanted.fields().iter().map(|field| field.as_ref().clone()).filter(|field| field.name() != ORDINAL);
        let with_ordinal = rows::schema(own.chain([rows::field(ORDINAL, DataType::Int64)]));
        let (reader, bounds) = (self.reader.clone(), self.bounds.clone());
        let runs: Vec<_> = Self::runs(&self.parts).map(<[Part]>::to_vec).collect();
        let sorted = futures::stream::iter(runs).map(move |run| {
            let read = reader.read(run, with_ordinal.clone(), bounds.clone());
            exec::sort(with_ordinal.clone(), read, &[ORDINAL.to_owned()], context.clone())
        });
        sorted.try_flatten().map(move |batch| rows::conform_batch(&batch?, &wanted)).boxed()
    }
}

#[async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// An estimate from some of the files. There is none for a lookup, which reads an unknown part of them.
    fn statistics(&self) -> Option<Statistics> {
        let mut known = self.bounds.is_empty().then(|| self.statistics_of(&self.schema))?;
        let sample = self.parts.iter().step_by(self.parts.len().div_ceil(SAMPLED_FILES).max(1));
        let files: Vec<_> = sample.chain(self.parts.last()).map(|part| stats::of(&part.file)).collect();
        let shape = &self.reader.shape;
        for (field, column) in self.schema.fields().iter().zip(&mut known.column_statistics) {
            let is_counted = field.data_type().is_integer() || field.data_type().is_temporal();
            let Some(place) = is_counted.then(|| rows::position(shape.schema.fields(), field.name())).flatten() else {
                continue;
            };
            let ends = files.iter().filter_map(|file| stats::bounds(file, shape.physical.field(place)));
            let ends = ends.flat_map(|(low, high)| [low, high]).flat_map(|end| ScalarValue::try_from_array(&end, 0));
            let ends = ends.filter(|end| !end.is_null()).map(Precision::Inexact).map(|end| (end.clone(), end));
            (column.min_value, column.max_value) =
                ends.reduce(|(low, high), (end, _)| (low.min(&end), high.max(&end))).unwrap_or_default();
        }
        Some(known)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let wanted =
            projection.map_or(Ok(self.schema.clone()), |columns| self.schema.project(columns).map(Arc::new))?;
        self.narrowed(filters).map(|scan| scan.plan(wanted)).map_err(exec::to_datafusion)
    }
}

impl Scan {
    /// Without the files in which no row can pass the filters.
    pub fn narrowed(&self, filters: &[Expr]) -> Result<Self> {
        let mut scan = self.clone();
        scan.bounds.extend(filters.iter().filter_map(Bound::from_filter));
        let passing = |part: &Part| {
            self.reader.may_pass(&part.file, &scan.bounds).map(|passes| passes.then(|| part.clone())).transpose()
        };
        scan.parts = self.parts.iter().filter_map(passing).collect::<Result<_>>()?;
        Ok(scan)
    }

    pub fn plan(self, wanted: SchemaRef) -> Arc<dyn ExecutionPlan> {
        RowsExec::of_table(wanted.clone(), Some(self.size(&wanted)), Arc::new(self), Arc::new(Vec::new))
    }

    pub fn statistics_of(&self, wanted: &SchemaRef) -> Statistics {
        exec::statistics(wanted, Some(self.size(wanted)))
    }

    fn counter(&self) -> impl Fn(&Result<RecordBatch>) + Clone + use<> {
        let count = self.rows_read.clone();
        move |rows| count.add(rows.as_ref().map_or(0, |rows| rows.num_rows() as u64))
    }

    /// About how many rows there are, and how many bytes they take in memory.
    fn size(&self, wanted: &SchemaRef) -> (u64, u64) {
        let count: u64 = self.parts.iter().map(Part::row_count).sum();
        let width = wanted.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(32) as u64);
        (count, count * width.sum::<u64>())
    }
}

impl exec::Table for Scan {
    fn in_order(&self, wanted: SchemaRef, bounds: Vec<Bound>, context: Arc<TaskContext>) -> Batches {
        let scan = Self { bounds: [bounds, self.bounds.clone()].concat(), ..self.clone() };
        scan.rows(wanted, context).inspect(self.counter()).boxed()
    }

    fn in_pieces(&self, wanted: SchemaRef, bounds: Vec<Bound>) -> Messages<Piece> {
        let (bounds, count) = ([bounds, self.bounds.clone()].concat(), self.counter());
        let pieces = self.reader.pieces(self.parts.clone(), wanted, bounds);
        pieces.map_ok(move |piece| Box::new(piece.inspect(count.clone())) as Piece).boxed()
    }
}
