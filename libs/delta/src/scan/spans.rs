//! What a Parquet file's footer says about the values in its row groups and pages.

use std::ops::Range;

use alluvium_core::{Result, rows};
use arrow::array::{ArrayRef, UInt64Array};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use crate::{ParquetFile, Shape};

/// Stretches of one column's rows, with bounds for each. A NULL is unknown.
pub(super) struct Spans {
    /// Counted from the file's first row.
    pub rows: Vec<Range<u64>>,
    pub low: ArrayRef,
    pub high: ArrayRef,
    pub nulls: UInt64Array,
}

pub(super) struct Statistics<'a> {
    footer: &'a ParquetMetaData,
    converter: StatisticsConverter<'a>,
    leaf: usize,
    pub groups: Spans,
}

/// The rows of each row group.
pub(super) fn groups(file: &ParquetFile) -> Vec<Range<u64>> {
    let mut end = 0;
    let rows = |group: &RowGroupMetaData| {
        end += group.num_rows() as u64;
        end - group.num_rows() as u64..end
    };
    file.metadata.metadata().row_groups().iter().map(rows).collect()
}

impl<'a> Statistics<'a> {
    /// `None` if the file has none for the column that can be trusted.
    pub fn of(file: &'a ParquetFile, shape: &Shape, column: &str) -> Result<Option<Self>> {
        let place = rows::position(shape.schema.fields(), column);
        let (name, stored) = (place.map_or(column, |place| shape.physical.field(place).name()), &file.metadata);
        let Ok(converter) = StatisticsConverter::try_new(name, stored.schema(), stored.parquet_schema()) else {
            return Ok(None);
        };
        let (converter, footer) = (converter.with_missing_null_counts_as_zero(false), &**stored.metadata());
        let Some(leaf) = converter.parquet_column_index() else { return Ok(None) };
        // Old writers compared bytes as signed, and INT96 has no order.
        let is_ordered =
            |group: &RowGroupMetaData| group.column(leaf).statistics().is_some_and(|own| !own.is_min_max_deprecated());
        if !footer.row_groups().iter().all(is_ordered)
            || stored.parquet_schema().column(leaf).physical_type() == parquet::basic::Type::INT96
        {
            return Ok(None);
        }
        let groups = Spans {
            rows: groups(file),
            low: converter.row_group_mins(footer.row_groups())?,
            high: converter.row_group_maxes(footer.row_groups())?,
            nulls: converter.row_group_null_counts(footer.row_groups())?,
        };
        Ok(Some(Self { footer, converter, leaf, groups }))
    }

    /// The pages of a row group, or the group as a whole if they have no bounds.
    pub fn pages(&self, group: usize) -> Result<Spans> {
        let Spans { rows, low, high, nulls } = &self.groups;
        if let Some((columns, offsets)) = self.footer.column_index().zip(self.footer.offset_index())
            && !matches!(columns[group][self.leaf], ColumnIndexMetaData::NONE)
        {
            let (pages, all) = (offsets[group][self.leaf].page_locations(), &rows[group]);
            let start = |page: usize| pages.get(page).map_or(all.end, |page| all.start + page.first_row_index as u64);
            let spans = Spans {
                rows: (0..pages.len()).map(|page| start(page)..start(page + 1)).collect(),
                low: self.converter.data_page_mins(columns, offsets, [&group])?,
                high: self.converter.data_page_maxes(columns, offsets, [&group])?,
                nulls: self.converter.data_page_null_counts(columns, offsets, [&group])?,
            };
            if [spans.low.len(), spans.high.len(), spans.nulls.len()] == [pages.len(); 3] {
                return Ok(spans);
            }
        }
        let (low, high, nulls) = (low.slice(group, 1), high.slice(group, 1), nulls.slice(group, 1));
        Ok(Spans { rows: vec![rows[group].clone()], low, high, nulls })
    }
}
