//! What kind of event a row is. The bits are stored in files, so their values never change.

use std::ops::BitOr;

use alluvium_core::{Result, rows};
use arrow::array::{AsArray, Int8Array, RecordBatch};
use arrow::datatypes::Int8Type;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Kind(pub i8);

impl Kind {
    pub const UPSERT: Self = Self(0);
    pub const DELETE: Self = Self(1);
    /// Its flow has IGNORE NULL UPDATES.
    pub const IGNORES_NULLS: Self = Self(2);
    /// It comes before the events that it ties with, whenever they arrived.
    pub const LOSES_TIES: Self = Self(4);
    /// It tied with a delete and won, so it inherits nothing.
    pub(crate) const FRESH: Self = Self(8);
    /// A visible row that stands for no event: it has inherited values, and its event is remembered as it came.
    pub(crate) const DERIVED: Self = Self(16);
    /// Never stored, and not an event: it only asks for its key to be looked at again.
    /// At a snapshot's version, it also says that the key is not missing there.
    pub const TOUCH: Self = Self(32);
    /// It has no position of its own: it follows the events that arrived before it, and precedes those that arrive later.
    pub const FLOATS: Self = Self(64);

    pub fn is(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// These bits if `condition` holds, and otherwise none.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::UPSERT }
    }

    pub fn column(rows: &RecordBatch) -> Result<Int8Array> {
        Ok(rows::column(rows, crate::KIND)?.as_primitive::<Int8Type>().clone())
    }
}

impl BitOr for Kind {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
