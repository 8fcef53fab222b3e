//! Z-order: rows that are close in all of several columns end up close in the files.
//!
//! Each value is replaced by its rank in a sample of its column, and the ranks' bits are interleaved.

use std::sync::Arc;

use alluvium_core::{Batches, Result, rows};
use alluvium_delta::{Part, Reader};
use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::SchemaRef;
use arrow::row::{OwnedRow, RowConverter, SortField};
use futures::{StreamExt, TryStreamExt};

pub(crate) const Z_VALUE: &str = "__alluvium_z";
const SAMPLE_BITS: u32 = 12;

pub(crate) struct Curve(Vec<Axis>);

struct Axis {
    name: String,
    converter: RowConverter,
    sample: Vec<OwnedRow>,
}

impl Curve {
    pub async fn sample(reader: &Reader, parts: Vec<Part>, columns: SchemaRef) -> Result<Self> {
        let stride = (parts.iter().map(Part::row_count).sum::<u64>() >> SAMPLE_BITS) + 1;
        let axis = |field: &arrow::datatypes::FieldRef| {
            Ok(Axis {
                name: field.name().clone(),
                converter: RowConverter::new(vec![SortField::new(field.data_type().clone())])?,
                sample: Vec::new(),
            })
        };
        let mut axes = columns.fields().iter().map(axis).collect::<Result<Vec<_>>>()?;
        let (mut batches, mut passed) = (reader.read(parts, columns, Vec::new()), 0);
        while let Some(batch) = batches.try_next().await? {
            let picked =
                UInt64Array::from_iter_values((0..batch.num_rows() as u64).filter(|row| (passed + row) % stride == 0));
            passed += batch.num_rows() as u64;
            for (axis, values) in axes.iter_mut().zip(arrow::compute::take_arrays(batch.columns(), &picked, None)?) {
                axis.sample.extend(axis.converter.convert_columns(&[values])?.iter().map(|value| value.owned()));
            }
        }
        axes.iter_mut().for_each(|axis| axis.sample.sort());
        Ok(Self(axes))
    }

    /// Adds the column [`Z_VALUE`].
    pub fn place(self, batches: Batches) -> Batches {
        batches
            .map(move |batch| {
                batch.and_then(|batch| rows::with_column(&batch, Z_VALUE, Arc::new(self.values(&batch)?)))
            })
            .boxed()
    }

    fn values(&self, batch: &RecordBatch) -> Result<UInt64Array> {
        let width = self.0.len().min(64);
        let bits = SAMPLE_BITS.min(64 / width as u32) as usize;
        let mut values = vec![0; batch.num_rows()];
        for (place, axis) in self.0.iter().take(width).enumerate() {
            for (z, value) in
                values.iter_mut().zip(&axis.converter.convert_columns(&[rows::column(batch, &axis.name)?.clone()])?)
            {
                let rank =
                    (axis.sample.partition_point(|sampled| sampled.row() < value) << bits) / (axis.sample.len() + 1);
                *z |= (0..bits)
                    .fold(0, |spread, bit| spread | ((rank as u64 >> bit & 1) << (bit * width + width - 1 - place)));
            }
        }
        Ok(values.into())
    }
}
