//! Reading chosen rows and columns of a table's files, with deletion vectors, partition values and schema changes applied.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Batches, Messages, Result, rows};
use alluvium_store::{Location, Meter};
use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::decoder::{Decoder, Group, ORDINAL, POSITION, Scout, Supply, length};
use super::prune::{self, partition_value};
use super::spans;
use crate::dealer::Piece;
use crate::file::part::{Part, Rows};
use crate::{Bound, DataFile, ParquetFile, Shape, exec};

/// So few rows are read at once, whatever the bounds.
const FEW_ROWS: u64 = 16 << 10;

/// Fetching this much of a file takes about as long as fetching one page.
const SMALL_KEYS_BYTES: i64 = 256 << 10;

/// A column for parts to supply: the place of the row's file among its snapshot's files.
pub const FILE: &str = "__alluvium_file";

/// Of one row group.
type Fetch = BoxFuture<'static, Result<Piece>>;

#[derive(Debug, Clone)]
pub struct Reader {
    pub root: Location,
    pub shape: Arc<Shape>,
    /// Counts the bytes fetched.
    pub meter: Meter,
}

impl Reader {
    /// The rows of the parts in order, decoded on all cores. A wanted column that a file lacks is NULL.
    pub fn read(&self, parts: Vec<Part>, wanted: SchemaRef, bounds: Vec<Bound>) -> Batches {
        let (groups, width) = self.groups(parts, wanted, bounds);
        let rows = |group: Fetch| group.map_ok(futures::stream::iter).try_flatten_stream().boxed();
        exec::concat_ahead_by(groups.map_ok(rows), 16, width)
    }

    /// The same rows, fetched ahead but not yet decoded.
    pub(crate) fn pieces(&self, parts: Vec<Part>, wanted: SchemaRef, bounds: Vec<Bound>) -> Messages<Piece> {
        let (groups, width) = self.groups(parts, wanted, bounds);
        groups.map_ok(async |group| SpawnedTask::spawn(group).await?).try_buffered(width).boxed()
    }

    /// The row groups that have rows to give, and how many of them to read at once.
    fn groups(&self, parts: Vec<Part>, wanted: SchemaRef, bounds: Vec<Bound>) -> (Messages<Fetch>, usize) {
        let picks_rows =
            bounds.iter().any(Bound::picks_values) || parts.iter().all(|part| matches!(part.rows, Rows::Only(_)));
        let (reader, bounds, (opening, decoding)) = (self.clone(), Arc::new(bounds), self.widths(picks_rows));
        let open = move |part| {
            let opening = reader.clone().open(part, wanted.clone(), bounds.clone());
            async { SpawnedTask::spawn(opening).await? }
        };
        let groups = futures::stream::iter(parts)
            .map(open)
            .buffered(opening)
            .map_ok(|groups| futures::stream::iter(groups).map(Ok));
        (groups.try_flatten().boxed(), decoding)
    }

    /// How many files are opened at once, and how many row groups are read. Those in the cloud are mostly waited for, and
    /// take little memory if only a few of their rows are wanted.
    pub fn widths(&self, picks_rows: bool) -> (usize, usize) {
        let waiting = if picks_rows { 24 } else { 3 };
        if self.root.is_remote() { (32, exec::cores() + waiting) } else { (8, exec::cores() + 1) }
    }

    /// The rows of the parts for which `test` holds. It is given the `wanted` columns.
    pub async fn select(
        &self,
        parts: Vec<Part>,
        wanted: &SchemaRef,
        mut test: impl FnMut(&RecordBatch) -> Result<BooleanArray> + Send,
    ) -> Result<Vec<Part>> {
        let own = wanted.fields().iter().map(|field| field.as_ref().clone());
        let placed = rows::schema(own.chain([rows::field(POSITION, DataType::Int64)]));
        let mut selected = Vec::new();
        for part in parts {
            let (mut batches, mut positions) =
                (self.read(vec![part.clone()], placed.clone(), Vec::new()), RoaringTreemap::new());
            while let Some(mut batch) = batches.try_next().await? {
                let all = batch.remove_column(wanted.fields().len());
                let passing = arrow::compute::filter(&all, &test(&batch)?)?;
                positions.extend(passing.as_primitive::<Int64Type>().values().iter().map(|position| *position as u64));
            }
            selected.extend((!positions.is_empty()).then(|| Part { rows: Rows::Only(Arc::new(positions)), ..part }));
        }
        Ok(selected)
    }

    /// Fetches into the cache what a lookup starts with: the footer, the deletion vector and, if they are small, the keys.
    pub async fn fetch_ahead(&self, file: Arc<DataFile>, keys: SchemaRef) -> Result<()> {
        let opening = ParquetFile::open(file.location(&self.root)?, file.size, true, self.meter.clone());
        let (opened, _) = tokio::try_join!(opening, file.deleted(&self.root, &self.meter))?;
        let decoder = Arc::new(self.decoder(&Part::live(file), opened, keys, Arc::default())?);
        if (1..=SMALL_KEYS_BYTES).contains(&decoder.stored_bytes()) {
            let whole = |(number, all): (usize, Range<u64>)| Group { number, ranges: vec![all.clone()], all };
            let groups = spans::groups(&decoder.file).into_iter().enumerate().map(whole);
            // Rows are decoded only if they are asked for.
            drop(futures::future::try_join_all(groups.map(|group| decoder.clone().read(group))).await?);
        }
        Ok(())
    }

    pub fn may_pass(&self, file: &DataFile, bounds: &[Bound]) -> Result<bool> {
        prune::file_may_pass(file, &self.shape, bounds)
    }

    /// The rows in the Parquet file, deleted ones included.
    pub async fn physical_rows(&self, file: &DataFile) -> Result<u64> {
        match file.physical_rows() {
            Some(rows) => Ok(rows),
            None => {
                Ok(ParquetFile::open(file.location(&self.root)?, file.size, false, self.meter.clone()).await?.rows())
            }
        }
    }

    async fn open(self, part: Part, wanted: SchemaRef, bounds: Arc<Vec<Bound>>) -> Result<Vec<Fetch>> {
        if !self.may_pass(&part.file, &bounds)? {
            return Ok(Vec::new());
        }
        let root = part.root.as_ref().unwrap_or(&self.root);
        let needs_pages = matches!(part.rows, Rows::Only(_)) || bounds.iter().any(Bound::picks_values);
        let deleted = async {
            match part.rows {
                Rows::Live => part.file.deleted(root, &self.meter).await,
                Rows::All | Rows::Only(_) => Ok(RoaringTreemap::new()),
            }
        };
        let file = ParquetFile::open(part.file.location(root)?, part.file.size, needs_pages, self.meter.clone());
        let (file, deleted) = tokio::try_join!(file, deleted)?;
        let decoder = Arc::new(self.decoder(&part, file, wanted, Arc::new(deleted))?);
        // The footer's bounds go by the file's own names and calendar.
        let bounds = if decoder.renamed.is_some() || decoder.calendar.is_legacy() { Arc::default() } else { bounds };
        let mut passing =
            prune::rows_that_may_pass((&part.file, &decoder.file), &self.shape, &bounds, &decoder.deleted)?;
        if let Rows::Only(positions) = &part.rows {
            passing = prune::intersect(&passing, positions.iter().map(|at| at..at + 1));
        }
        let (scout, mut fetches) = (self.scout(&part, &decoder, &bounds, length(&passing))?.map(Arc::new), Vec::new());
        for (number, all) in spans::groups(&decoder.file).into_iter().enumerate() {
            let inside = |range: &Range<u64>| range.start.max(all.start)..range.end.min(all.end);
            let ranges: Vec<_> = prune::overlapping(&passing, &all).iter().map(inside).collect();
            if length(&ranges) == 0 {
                continue;
            }
            let (decoder, scout, path) = (decoder.clone(), scout.clone(), part.file.path.clone());
            let read = async move {
                let group = Group { number, all, ranges };
                let group = if let Some(scout) = scout { scout.narrow(group).await? } else { group };
                decoder.read(group).await
            };
            let blamed = move |piece: Result<Piece>| {
                let piece = piece.map_err(|error| error.context(&path))?;
                Ok(Box::new(piece.map(move |rows| rows.map_err(|error| error.context(&path)))) as Piece)
            };
            fetches.push(read.map(blamed).boxed());
        }
        Ok(fetches)
    }

    fn decoder(
        &self,
        part: &Part,
        file: ParquetFile,
        wanted: SchemaRef,
        deleted: Arc<RoaringTreemap>,
    ) -> Result<Decoder> {
        let supplies = wanted.fields().iter().map(|field| self.supply(part, field)).collect::<Result<Vec<_>>>()?;
        let (renamed, calendar) = (self.shape.names_by_id(file.metadata.schema().fields()), file.calendar());
        let fields = renamed.as_ref().unwrap_or(file.metadata.schema().fields());
        let stored = supplies.iter().enumerate().filter_map(|(likely, supply)| match supply {
            Supply::File(name, _) => rows::position_near(fields, name, likely),
            Supply::Ordinal { stored: true, .. } => rows::position(fields, ORDINAL),
            _ => None,
        });
        let stored: BTreeSet<_> = stored.collect();
        let renamed = renamed.map(|fields| rows::schema(stored.iter().map(|index| fields[*index].as_ref().clone())));
        Ok(Decoder { file, stored, wanted, supplies, deleted, renamed, calendar })
    }

    /// Set if it is worth reading some columns first, to find the rows for which the others are needed.
    fn scout(&self, part: &Part, decoder: &Decoder, bounds: &[Bound], passing: u64) -> Result<Option<Scout>> {
        let rows = decoder.file.rows();
        // Where pages have been ruled out, the others all have a row that passes.
        let is_worth_it = |bound: &&Bound| match bound {
            Bound::Values(_) => passing > FEW_ROWS.max(rows / 2),
            Bound::Runs(_) => part.file.is_sorted() && passing > FEW_ROWS,
        };
        for bound in bounds.iter().rev().filter(is_worth_it) {
            let field = |(name, data_type): (&str, &DataType)| {
                self.shape.schema.field_with_name(name).ok().filter(|field| field.data_type() == data_type).cloned()
            };
            let fields =
                bound.telling_columns(rows).and_then(|all| all.into_iter().map(field).collect::<Option<Vec<_>>>());
            if let Some(fields) = fields.filter(|fields| fields.len() < decoder.stored.len()) {
                let wanted = rows::schema(fields.into_iter().chain([rows::field(POSITION, DataType::Int64)]));
                let decoder = Arc::new(self.decoder(part, decoder.file.clone(), wanted, decoder.deleted.clone())?);
                return Ok(Some(Scout { decoder, bound: bound.clone(), is_in_vain: false.into() }));
            }
        }
        Ok(None)
    }

    fn supply(&self, part: &Part, wanted: &Field) -> Result<Supply> {
        if let Some((_, value)) = part.constants.iter().find(|(name, _)| name == wanted.name()) {
            return Ok(Supply::Constant(value.clone()));
        }
        let column =
            rows::position(self.shape.schema.fields(), wanted.name()).map(|index| self.shape.physical.field(index));
        Ok(match (wanted.name().as_str(), column, part.file.ordinals()) {
            (_, Some(column), _) => match part.file.partition_values.get(column.name()) {
                Some(text) => Supply::Constant(partition_value(text.as_deref(), column)?),
                None => Supply::File(column.name().clone(), column.data_type().clone()),
            },
            (POSITION, ..) => Supply::Position,
            (ORDINAL, _, Some(ordinals)) => {
                Supply::Ordinal { stored: ordinals.base.is_some(), base: ordinals.base.unwrap_or(ordinals.first) }
            }
            (name, ..) => Supply::File(name.to_owned(), wanted.data_type().clone()),
        })
    }
}

impl Shape {
    /// Delta asks for a value of every partition column, which a NULL that was read from a checkpoint has lost.
    pub fn with_all_partitions(&self, mut file: DataFile) -> DataFile {
        for index in &self.partition_columns {
            file.partition_values.entry(self.physical.field(*index).name().clone()).or_default();
        }
        file
    }

    /// The file's value for each partition column.
    pub fn partition_of(&self, file: &DataFile) -> Result<Vec<ArrayRef>> {
        let value = |index: &usize| {
            let column = self.physical.field(*index);
            Ok(partition_value(file.partition_values.get(column.name()).and_then(Option::as_deref), column)?
                .to_array()?)
        };
        self.partition_columns.iter().map(value).collect()
    }
}
