//! New events and stored rows side by side, so that the rules can work on row numbers and never copy a value.
//!
//! A *cell* is a column, or a field of a struct. An [`Image`] says for each cell which row its value is taken from.

use std::cmp::Ordering;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::{Array, ArrayRef, DynComparator, RecordBatch, StructArray, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;

use crate::keys::comparator;
use crate::values::{leaves, placeholders};
use crate::{END_AT, Events, Kind, Model, SEQUENCE, START_AT};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Image {
    row: u32,
    /// Where the rows of its open cells are listed, if any differs from `row`.
    patch: Option<u32>,
}

impl Image {
    pub fn of(row: usize) -> Self {
        Self { row: row as u32, patch: None }
    }
}

/// A place among the sheet's sequences. A row's own sequence has the row's number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Moment(pub usize);

struct Cell {
    values: ArrayRef,
    order: DynComparator,
    is_key: bool,
    is_tracked: bool,
    /// Its place among the open cells.
    slot: Option<usize>,
}

/// A cell that some row leaves to be inherited.
struct Open {
    placeholders: Option<BooleanBuffer>,
    /// The NULLs, if they are ignored in this column.
    nulls: Option<BooleanBuffer>,
}

/// The rows are the events, then the stored rows, then one of NULLs.
pub(crate) struct Sheet {
    cells: Vec<Cell>,
    open: Vec<Open>,
    patches: Vec<u32>,
    /// Those of the rows, then the versions of the snapshots, then the stored rows' starts, and then their ends.
    /// Where events float in type 2, the successor of each of these follows.
    sequences: ArrayRef,
    order: DynComparator,
    events: usize,
    stored: usize,
    versions: usize,
    /// How many of the sequences are not successors.
    given: usize,
}

impl Sheet {
    pub fn new(model: &Model, events: &Events, stored: &RecordBatch) -> Result<Self> {
        let ignores = |kinds: &[i8]| kinds.iter().any(|kind| Kind(*kind).is(Kind::IGNORES_NULLS));
        let ignores_nulls = ignores(events.kinds.values()) || ignores(Kind::column(stored)?.values());
        let (mut cells, mut open) = (Vec::new(), Vec::new());
        for (index, field) in model.payload.fields().iter().enumerate() {
            let blank = new_null_array(field.data_type(), 1);
            let column = concat(&[events.rows.column(index), rows::column(stored, field.name())?, &blank])?;
            let (is_key, is_tracked) = (model.keys.contains(&index), model.tracked.contains(&index));
            for values in leaves(&column)? {
                let ignored = values.logical_nulls().filter(|_| ignores_nulls && model.ignorable.contains(&index));
                let placeholders =
                    if model.is_exact { events.gaps_in(field.name(), values.len()) } else { placeholders(&values) };
                let gaps = Open { placeholders, nulls: ignored.map(|valid| !valid.inner()) };
                let slot = (!is_key && (gaps.placeholders.is_some() || gaps.nulls.is_some())).then_some(open.len());
                open.extend(slot.map(|_| gaps));
                cells.push(Cell { order: comparator(&values, &values)?, values, is_key, is_tracked, slot });
            }
        }

        let blank = new_null_array(events.sequences.data_type(), 1);
        let versions = model.snapshots.as_ref().map_or(blank.slice(0, 0), |snapshots| snapshots.versions.clone());
        let mut parts: Vec<&dyn Array> = vec![&events.sequences, rows::column(stored, SEQUENCE)?, &blank, &versions];
        if model.history {
            parts.extend([rows::column(stored, START_AT)?.as_ref(), rows::column(stored, END_AT)?.as_ref()]);
        }
        let mut sequences = concat(&parts)?;
        let given = sequences.len();
        if model.history && events.has_floats() {
            sequences = concat(&[&sequences, &crate::values::successors(&sequences)?])?;
        }
        let (events, stored, versions) = (events.rows.num_rows(), stored.num_rows(), versions.len());
        let order = comparator(&sequences, &sequences)?;
        Ok(Self { cells, open, patches: Vec::new(), sequences, order, events, stored, versions, given })
    }

    /// The row of the stored row with this number.
    pub fn stored_row(&self, stored: usize) -> usize {
        self.events + stored
    }

    pub fn blank(&self) -> Image {
        Image::of(self.events + self.stored)
    }

    /// NULL, which is also the end of a version that has not ended.
    pub fn never(&self) -> Moment {
        Moment(self.events + self.stored)
    }

    pub fn versions(&self) -> impl Iterator<Item = Moment> + use<> {
        let first = self.never().0 + 1;
        (first..first + self.versions).map(Moment)
    }

    pub fn start_of(&self, stored: usize) -> Moment {
        Moment(self.never().0 + 1 + self.versions + stored)
    }

    pub fn end_of(&self, stored: usize) -> Moment {
        Moment(self.start_of(stored).0 + self.stored)
    }

    pub fn just_after(&self, moment: Moment) -> Moment {
        if moment.0 < self.given { Moment(moment.0 + self.given) } else { moment }
    }

    pub fn is_null(&self, moment: Moment) -> bool {
        self.sequences.is_null(moment.0)
    }

    pub fn order(&self, a: Moment, b: Moment) -> Ordering {
        (self.order)(a.0, b.0)
    }

    pub fn sequences(&self) -> &ArrayRef {
        &self.sequences
    }

    /// The places of the cells that can be inherited.
    pub fn slots(&self) -> std::ops::Range<usize> {
        0..self.open.len()
    }

    fn source(&self, image: Image, slot: Option<usize>) -> u32 {
        image.patch.zip(slot).map_or(image.row, |(patch, slot)| self.patches[patch as usize + slot])
    }

    /// Whether an event of this kind leaves the cell to be inherited.
    pub fn is_gap(&self, image: Image, kind: Kind, slot: usize) -> bool {
        let (open, row) = (&self.open[slot], self.source(image, Some(slot)) as usize);
        let marks = |rows: &Option<BooleanBuffer>| rows.as_ref().is_some_and(|rows| rows.value(row));
        marks(&open.placeholders) || (kind.is(Kind::IGNORES_NULLS) && marks(&open.nulls))
    }

    /// `image`, with the cells that `takes` picks taken from `other`.
    pub fn fill(&mut self, image: Image, other: Image, takes: impl Fn(&Self, usize) -> bool) -> Image {
        if !self.slots().any(|slot| takes(self, slot)) {
            return image;
        }
        let patch = self.patches.len() as u32;
        for slot in self.slots() {
            self.patches.push(self.source(if takes(self, slot) { other } else { image }, Some(slot)));
        }
        Image { patch: Some(patch), ..image }
    }

    pub fn same(&self, a: Image, b: Image) -> bool {
        a == b || self.cells.iter().all(|cell| self.agree(cell, a, b))
    }

    pub fn same_tracked(&self, a: Image, b: Image) -> bool {
        self.cells.iter().all(|cell| !cell.is_tracked || self.agree(cell, a, b))
    }

    fn agree(&self, cell: &Cell, a: Image, b: Image) -> bool {
        let (a, b) = (self.source(a, cell.slot), self.source(b, cell.slot));
        a == b || cell.is_key || (cell.order)(a as usize, b as usize).is_eq()
    }

    /// The payload's columns for some images, each with the row that has its key.
    pub fn columns(&self, model: &Model, images: &[(u32, Image)]) -> Result<Vec<ArrayRef>> {
        let sources = |slot| UInt32Array::from_iter_values(images.iter().map(|(_, image)| self.source(*image, slot)));
        let (keys, plain) = (UInt32Array::from_iter_values(images.iter().map(|(key, _)| *key)), sources(None));
        let values = |cell: &Cell| match cell.slot {
            Some(_) => take(&cell.values, &sources(cell.slot), None),
            None => take(&cell.values, if cell.is_key { &keys } else { &plain }, None),
        };
        let mut cells = self.cells.iter().map(values).collect::<Result<Vec<_>, _>>()?.into_iter();
        model.payload.fields().iter().map(|field| assemble(field.data_type(), &mut cells)).collect()
    }

    pub fn moments(&self, moments: impl Iterator<Item = Moment>) -> Result<ArrayRef> {
        Ok(take(&self.sequences, &UInt32Array::from_iter_values(moments.map(|moment| moment.0 as u32)), None)?)
    }
}

/// The reverse of [`leaves`].
fn assemble(data_type: &DataType, cells: &mut impl Iterator<Item = ArrayRef>) -> Result<ArrayRef> {
    let first = cells.next().ok_or_else(|| alluvium_core::Error::internal("a column has too few cells"))?;
    let DataType::Struct(fields) = data_type else { return Ok(first) };
    let children = fields.iter().map(|field| assemble(field.data_type(), cells)).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), children, first.nulls().cloned(), first.len())?))
}
