//! Building arrays, maps and structs by choosing elements, whatever their type.

use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};

/// The most elements that the arrays of one batch may have.
pub(crate) const MAX_ELEMENTS: usize = 100_000_000;

/// Where each row's elements end, and which rows are NULL.
#[derive(Clone)]
pub(crate) struct Shape {
    pub offsets: Vec<i32>,
    pub valid: Vec<bool>,
}

impl Default for Shape {
    fn default() -> Self {
        Self { offsets: vec![0], valid: Vec::new() }
    }
}

impl Shape {
    pub fn end_row(&mut self, elements: usize, is_valid: bool) -> Result<()> {
        check_length(elements)?;
        self.offsets.push(elements as i32);
        self.valid.push(is_valid);
        Ok(())
    }

    /// The row of each element.
    pub fn parents(&self) -> UInt64Array {
        let lengths = self.offsets.windows(2).map(|bounds| (bounds[1] - bounds[0]) as usize);
        lengths.enumerate().flat_map(|(row, length)| std::iter::repeat_n(row as u64, length)).collect()
    }

    fn parts(self) -> (OffsetBuffer<i32>, Option<NullBuffer>) {
        (OffsetBuffer::new(self.offsets.into()), self.valid.contains(&false).then(|| self.valid.into()))
    }

    pub fn list(self, values: ArrayRef) -> Result<ArrayRef> {
        let (offsets, nulls) = self.parts();
        Ok(Arc::new(ListArray::try_new(rows::element(values.data_type().clone()), offsets, values, nulls)?))
    }

    /// The keys must already be known to be distinct and not NULL.
    pub fn map(self, keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
        let (offsets, nulls) = self.parts();
        let DataType::Map(entries, _) = rows::map(keys.data_type().clone(), values.data_type().clone()) else {
            return Err(Error::internal("not a map"));
        };
        let DataType::Struct(pair) = entries.data_type().clone() else { return Err(Error::internal("not a struct")) };
        Ok(Arc::new(MapArray::try_new(
            entries,
            offsets,
            StructArray::try_new(pair, vec![keys, values], None)?,
            nulls,
            false,
        )?))
    }
}

pub(crate) fn check_length(elements: usize) -> Result<()> {
    if elements > MAX_ELEMENTS {
        Err(Error::failed("the arrays of one batch have more than 100 million elements"))
    } else {
        alluvium_formats::limits::check_batch_size(elements * size_of::<i64>())
    }
}

/// The rows of an array or a map column. A map's elements are structs of key and value.
#[derive(Clone)]
pub(crate) struct Lists {
    pub values: ArrayRef,
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    /// Added to every offset.
    shift: usize,
}

impl Lists {
    pub fn new(array: &ArrayRef) -> Self {
        let (values, offsets) = match array.as_map_opt() {
            Some(map) => (Arc::new(map.entries().clone()) as ArrayRef, map.offsets().clone()),
            None => (array.as_list::<i32>().values().clone(), array.as_list::<i32>().offsets().clone()),
        };
        Self { values, offsets, nulls: array.nulls().cloned(), shift: 0 }
    }

    /// Several columns over one array of values, so that elements can be chosen from any of them.
    pub fn joined(arrays: &[ArrayRef]) -> Result<Vec<Self>> {
        let mut all: Vec<_> = arrays.iter().map(Self::new).collect();
        let values = arrow::compute::concat(&all.iter().map(|lists| lists.values.as_ref()).collect::<Vec<_>>())?;
        let mut shift = 0;
        for lists in &mut all {
            (lists.shift, shift) = (shift, shift + lists.values.len());
            lists.values = values.clone();
        }
        Ok(all)
    }

    /// Puts one more value for each row behind the elements, and returns the index of the first.
    pub fn extend(&mut self, extra: &ArrayRef) -> Result<usize> {
        let first = self.values.len();
        self.values = arrow::compute::concat(&[&self.values, extra])?;
        Ok(first)
    }

    /// The same rows over other elements.
    pub fn with_values(self, values: ArrayRef) -> Self {
        Self { values, ..self }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn get(&self, row: usize) -> Option<Range<usize>> {
        let is_valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| self.shift + self.offsets[row] as usize..self.shift + self.offsets[row + 1] as usize)
    }

    /// Whether an element is NULL.
    pub fn null_test(&self) -> impl Fn(usize) -> bool + use<> {
        let nulls = self.values.logical_nulls();
        move |index| nulls.as_ref().is_some_and(|nulls| nulls.is_null(index))
    }

    /// For each row that is not NULL, `choose` gives the indices of the new row's elements, or `None` for a NULL row.
    pub fn select<I: IntoIterator<Item: Into<Option<usize>>>>(
        &self,
        mut choose: impl FnMut(usize, Range<usize>) -> Result<Option<I>>,
    ) -> Result<(Shape, ArrayRef)> {
        let (mut shape, mut indices) = (Shape::default(), UInt64Builder::new());
        for row in 0..self.len() {
            let chosen = self.get(row).map(|range| choose(row, range)).transpose()?.flatten();
            let is_valid = chosen.is_some();
            indices.extend(chosen.into_iter().flatten().map(|index| index.into().map(|index| index as u64)));
            shape.end_row(indices.len(), is_valid)?;
        }
        Ok((shape, take(&self.values, &indices.finish())?))
    }

    /// As [`Self::select`], giving an array column.
    pub fn rebuild<I: IntoIterator<Item: Into<Option<usize>>>>(
        &self,
        choose: impl FnMut(usize, Range<usize>) -> Result<Option<I>>,
    ) -> Result<ArrayRef> {
        let (shape, values) = self.select(choose)?;
        shape.list(values)
    }

    /// One element of each row, or NULL.
    pub fn pick(&self, mut choose: impl FnMut(usize, Range<usize>) -> Result<Option<usize>>) -> Result<ArrayRef> {
        let index =
            |row| Ok(self.get(row).map(|range| choose(row, range)).transpose()?.flatten().map(|index| index as u64));
        take(&self.values, &(0..self.len()).map(index).collect::<Result<UInt64Array>>()?)
    }

    /// Only the elements that belong to a row, with the row and the position of each.
    pub fn flatten(&self) -> Result<Flat> {
        let (mut parents, mut positions) = (Vec::new(), Vec::new());
        let (shape, values) = self.select(|row, range| {
            parents.extend(std::iter::repeat_n(row as u64, range.len()));
            positions.extend(0..range.len() as i32);
            Ok(Some(range))
        })?;
        Ok(Flat { shape, values, parents: parents.into(), positions: Arc::new(Int32Array::from(positions)) })
    }
}

pub(crate) struct Flat {
    pub shape: Shape,
    pub values: ArrayRef,
    pub parents: UInt64Array,
    pub positions: ArrayRef,
}

pub(crate) fn take(values: &ArrayRef, indices: &UInt64Array) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_null_array(values.data_type(), indices.len()));
    }
    Ok(arrow::compute::take(values, indices, None)?)
}

pub(crate) fn structure(
    fields: Fields,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, rows)?))
}

/// A struct's field, which is NULL wherever the struct is.
pub fn child(parent: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let column = parent.as_struct().column(index);
    if parent.null_count() == 0 || *column.data_type() == DataType::Null {
        return Ok(column.clone());
    }
    Ok(arrow::compute::nullif(column, &arrow::compute::is_null(parent)?)?)
}

/// Changes the elements of arrays, the keys and values of maps, or the fields of structs. `change` is told which part it has.
pub(crate) fn map_parts(array: &ArrayRef, change: impl Fn(usize, &ArrayRef) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let changed = |parent: &ArrayRef, index| change(index, &child(parent, index)?);
    let elements = || Lists::new(array).select(|_, all| Ok(Some(all)));
    match array.data_type() {
        DataType::Struct(fields) => {
            let columns = (0..fields.len()).map(|index| changed(array, index)).collect::<Result<Vec<_>>>()?;
            let fields =
                fields.iter().zip(&columns).map(|(field, to)| rows::field(field.name(), to.data_type().clone()));
            structure(fields.collect(), columns, array.nulls().cloned(), array.len())
        }
        DataType::List(_) => elements().and_then(|(shape, values)| shape.list(change(0, &values)?)),
        DataType::Map(..) => elements().and_then(|(shape, pairs)| shape.map(changed(&pairs, 0)?, changed(&pairs, 1)?)),
        _ => Ok(array.clone()),
    }
}
