//! From some rows of one row group to the columns that are wanted.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_core::Result;
use alluvium_core::rows::{self, Pairing};
use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Int64Type, SchemaRef};
use datafusion::common::ScalarValue;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::RowSelection;
use roaring::RoaringTreemap;

use crate::bound::ROWS_FOR_A_KEY;
use crate::dealer::Piece;
use crate::{Bound, ParquetFile};

/// A column that can be asked of any file: the row's position in it.
pub const POSITION: &str = "__alluvium_position";
/// A column that can be asked of any file: the row's place in the order of arrival. NULL in other writers' files.
pub const ORDINAL: &str = "__alluvium_ordinal";

/// Where the values of a wanted column come from.
pub(super) enum Supply {
    /// The column of this name in the file, and the type it should have there.
    File(String, DataType),
    Constant(ScalarValue),
    Position,
    /// The position or the hidden column, plus a base.
    Ordinal {
        stored: bool,
        base: i64,
    },
}

pub(super) fn length(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

fn within(positions: &RoaringTreemap, range: Range<u64>) -> impl Iterator<Item = u64> {
    let mut iterator = positions.iter();
    iterator.advance_to(range.start);
    iterator.take_while(move |position| *position < range.end)
}

/// A file may be from before its column had a type, and hold blank text there.
fn in_later_type(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let Some(texts) = values.as_string_opt::<i32>().filter(|_| *to != DataType::Binary) else {
        return rows::conform(values, to, Pairing::ByName);
    };
    let is_blank = BooleanArray::from_unary(texts, |text| text.trim().is_empty());
    rows::conform(&arrow::compute::nullif(values, &is_blank)?, to, Pairing::ByName)
}

/// The positions of the rows that a row group has yet to give.
struct Positions {
    ranges: VecDeque<Range<u64>>,
}

impl Positions {
    fn take(&mut self, count: usize) -> Int64Array {
        let mut taken = Vec::with_capacity(count);
        while let Some(range) = self.ranges.front_mut().filter(|_| taken.len() < count) {
            let end = range.end.min(range.start + (count - taken.len()) as u64);
            taken.extend(range.start as i64..end as i64);
            range.start = end;
            self.ranges.pop_front_if(|range| range.is_empty());
        }
        taken.into()
    }
}

/// Some rows of one row group, by their positions in the file.
pub(super) struct Group {
    pub number: usize,
    pub all: Range<u64>,
    pub ranges: Vec<Range<u64>>,
}

/// Finds the rows that pass a bound, by reading only the columns that it judges.
pub(super) struct Scout {
    /// Gives those columns and the position.
    pub decoder: Arc<Decoder>,
    pub bound: Bound,
    /// Too many rows have passed in some row group.
    pub is_in_vain: AtomicBool,
}

impl Scout {
    pub async fn narrow(&self, group: Group) -> Result<Group> {
        if self.is_in_vain.load(Ordering::Relaxed) {
            return Ok(group);
        }
        let again = Group { all: group.all.clone(), ranges: group.ranges.clone(), ..group };
        let (mut batches, mut ranges) = (self.decoder.clone().read(again).await?, Vec::<Range<u64>>::new());
        while let Some(mut batch) = batches.next().transpose()? {
            let positions = batch.remove_column(batch.num_columns() - 1);
            let positions = positions.as_primitive::<Int64Type>().values();
            for (first, end) in self.bound.test(batch.columns())?.set_slices() {
                ranges.push(positions[first] as u64..positions[end - 1] as u64 + 1);
            }
        }
        let is_in_vain = ranges.len() as u64 * ROWS_FOR_A_KEY > length(&group.ranges);
        self.is_in_vain.fetch_or(is_in_vain, Ordering::Relaxed);
        Ok(if is_in_vain { group } else { Group { ranges, ..group } })
    }
}

pub(super) struct Decoder {
    pub file: ParquetFile,
    /// The places of the file's columns that are read.
    pub stored: BTreeSet<usize>,
    pub wanted: SchemaRef,
    pub supplies: Vec<Supply>,
    pub deleted: Arc<RoaringTreemap>,
    /// The stored columns under their physical names, if the file has others.
    pub renamed: Option<SchemaRef>,
    pub calendar: crate::Calendar,
}

impl Decoder {
    /// The size in the file of the columns that are read.
    pub fn stored_bytes(&self) -> i64 {
        let (schema, groups) = (self.file.metadata.parquet_schema(), self.file.metadata.metadata().row_groups());
        let chunks = groups.iter().flat_map(|group| group.columns().iter().enumerate());
        let own = chunks.filter(|(leaf, _)| self.stored.contains(&schema.get_column_root_idx(*leaf)));
        own.map(|(_, chunk)| chunk.compressed_size()).sum()
    }
    pub async fn read(self: Arc<Self>, Group { number, all, ranges }: Group) -> Result<Piece> {
        if ranges.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let own = ranges.iter().map(|range| (range.start - all.start) as usize..(range.end - all.start) as usize);
        let selection = RowSelection::from_consecutive_ranges(own, (all.end - all.start) as usize);
        let columns = ProjectionMask::roots(self.file.metadata.parquet_schema(), self.stored.iter().copied());
        let (batches, mut positions) =
            (self.file.select(number, columns, selection).await?, Positions { ranges: ranges.into() });
        Ok(Box::new(batches.map(move |batch| self.decode(&batch?, &mut positions))))
    }

    fn decode(&self, stored: &RecordBatch, positions: &mut Positions) -> Result<RecordBatch> {
        let (count, mut stored) = (stored.num_rows(), self.calendar.rebase(stored.clone())?);
        if let Some(renamed) = &self.renamed {
            let pairs = stored.columns().iter().zip(renamed.fields());
            let columns = pairs.map(|(values, field)| rows::conform(values, field.data_type(), Pairing::ByPosition));
            stored = rows::batch(renamed, columns.collect::<Result<_>>()?, count)?;
        }
        let stored = &stored;
        let by_position = |supply: &Supply| matches!(supply, Supply::Position | Supply::Ordinal { .. });
        let needed = if !self.deleted.is_empty() || self.supplies.iter().any(by_position) { count } else { 0 };
        let positions = positions.take(needed);

        let column = |(likely, (supply, field)): (usize, (&Supply, &Arc<Field>))| -> Result<ArrayRef> {
            Ok(match supply {
                Supply::File(name, physical) => match rows::position_near(stored.schema_ref().fields(), name, likely) {
                    Some(index) => rows::conform(
                        &rows::reshape(
                            &crate::file::variant::unshredded(stored.column(index), physical)?,
                            physical,
                            Pairing::ByName,
                            &in_later_type,
                        )?,
                        field.data_type(),
                        Pairing::ByPosition,
                    )?,
                    None => new_null_array(field.data_type(), count),
                },
                Supply::Constant(value) => value.to_array_of_size(count)?,
                Supply::Position => Arc::new(positions.clone()),
                Supply::Ordinal { stored: has_column, base } => {
                    let own = if *has_column {
                        rows::column(stored, ORDINAL)?.as_primitive::<Int64Type>()
                    } else {
                        &positions
                    };
                    Arc::new(own.unary::<_, Int64Type>(|ordinal| ordinal + base))
                }
            })
        };
        let batch = rows::batch(
            &self.wanted,
            self.supplies.iter().zip(self.wanted.fields()).enumerate().map(column).collect::<Result<_>>()?,
            count,
        )?;
        match self.live(positions.values()) {
            Some(live) => Ok(filter_record_batch(&batch, &live)?),
            None => Ok(batch),
        }
    }

    /// `None` if none of the rows is deleted.
    fn live(&self, positions: &[i64]) -> Option<BooleanArray> {
        let span = *positions.first()? as u64..*positions.last()? as u64 + 1;
        let mut deleted = within(&self.deleted, span.clone()).peekable();
        deleted.peek()?;
        let mut live = BooleanBufferBuilder::new(positions.len());
        live.append_n(positions.len(), true);
        let is_dense = span.end - span.start == positions.len() as u64;
        let index = |position: u64| {
            if is_dense {
                Some((position - span.start) as usize)
            } else {
                positions.binary_search(&(position as i64)).ok()
            }
        };
        deleted.filter_map(index).for_each(|index| live.set_bit(index, false));
        Some(BooleanArray::new(live.finish(), None))
    }
}
