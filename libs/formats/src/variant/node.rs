//! Finding values in encoded variants.
//!
//! Only the bytes that are visited are checked. The library's reader either checks a whole value or panics on a bad one.

use alluvium_core::{Error, Result, rows};
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::datatypes::DataType;
use parquet_variant::{EMPTY_VARIANT_METADATA, Variant};

use super::Step;
use crate::json::MAX_DEPTH;

const OBJECT: u8 = 2;
const ARRAY: u8 = 3;
const DATE: u8 = 11 << 2;
/// An object with more members is searched by halves.
const FEW_MEMBERS: usize = 32;

/// The rows of a VARIANT column.
pub struct Nodes<'a> {
    array: &'a dyn Array,
    metadata: &'a BinaryArray,
    values: &'a BinaryArray,
}

impl<'a> Nodes<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let part = |index| array.as_struct().column(index).as_binary();
        Self { array: array.as_ref(), metadata: part(0), values: part(1) }
    }

    pub fn get(&self, row: usize) -> Option<Node<'a>> {
        let is_valid = self.array.is_valid(row) && self.values.is_valid(row);
        is_valid.then(|| Node { metadata: self.metadata.value(row), bytes: self.values.value(row), depth: 0 })
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<Node<'a>>> {
        (0..self.array.len()).map(|row| self.get(row))
    }
}

/// A variant, or a value inside one.
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    pub(super) metadata: &'a [u8],
    pub(super) bytes: &'a [u8],
    depth: usize,
}

pub enum View<'a> {
    Scalar(Variant<'a, 'a>),
    Array(Vec<Node<'a>>),
    Object(Vec<(&'a str, Node<'a>)>),
}

/// Where the parts of an array or an object are.
struct Layout {
    count: usize,
    ids: usize,
    id_width: usize,
    offsets: usize,
    offset_width: usize,
    data: usize,
}

fn damaged() -> Error {
    Error::failed("a VARIANT value is damaged").with_help("is_valid_variant finds such values")
}

pub(super) fn too_deep() -> Error {
    Error::failed(format!("a VARIANT nests more than {MAX_DEPTH} levels deep"))
}

fn unsigned(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    Some(bytes.get(at..at + width)?.iter().rev().fold(0, |value, byte| value << 8 | usize::from(*byte)))
}

impl Layout {
    fn of(bytes: &[u8]) -> Option<Self> {
        let (kind, flags) = (bytes.first()? & 3, usize::from(bytes[0] >> 2));
        let (is_large, id_width) = if kind == OBJECT { (flags & 16, (flags >> 2 & 3) + 1) } else { (flags & 4, 0) };
        let (ids, offset_width) = (if is_large == 0 { 2 } else { 5 }, (flags & 3) + 1);
        let count = unsigned(bytes, 1, ids - 1)?;
        let offsets = ids + count * id_width;
        let data = offsets + (count + 1) * offset_width;
        (data <= bytes.len()).then_some(Self { count, ids, id_width, offsets, offset_width, data })
    }

    fn offset(&self, bytes: &[u8], index: usize) -> Option<usize> {
        Some(self.data + unsigned(bytes, self.offsets + index * self.offset_width, self.offset_width)?)
    }
}

/// The value that these bytes start with.
fn first_value(bytes: &[u8]) -> Option<&[u8]> {
    let size = match (bytes.first()? & 3, bytes[0] >> 2) {
        (0, 0..=2) => 1,
        (0, 3) => 2,
        (0, 4) => 3,
        (0, 5 | 11 | 14) => 5,
        (0, 6 | 7 | 12 | 13 | 17..=19) => 9,
        (0, 8) => 6,
        (0, 9) => 10,
        (0, 10) => 18,
        (0, 15 | 16) => 5 + unsigned(bytes, 1, 4)?,
        (0, 20) => 17,
        (0, _) => return None,
        (1, length) => 1 + usize::from(length),
        _ => Layout::of(bytes).and_then(|layout| layout.offset(bytes, layout.count))?,
    };
    bytes.get(..size)
}

impl<'a> Node<'a> {
    pub fn is_null(self) -> bool {
        self.bytes.first() == Some(&0)
    }

    fn kind(self) -> u8 {
        self.bytes.first().map_or(0, |header| header & 3)
    }

    pub fn is_scalar(self) -> bool {
        self.kind() < OBJECT
    }

    fn name(self, layout: &Layout, index: usize) -> Option<&'a [u8]> {
        let id = unsigned(self.bytes, layout.ids + index * layout.id_width, layout.id_width)?;
        let width = usize::from(self.metadata.first().filter(|header| *header & 15 == 1)? >> 6) + 1;
        let word = |place: usize| unsigned(self.metadata, 1 + place * width, width);
        let names = 1 + (word(0).filter(|count| id < *count)? + 2) * width;
        self.metadata.get(names + word(id + 1)?..names + word(id + 2)?)
    }

    fn child(self, layout: &Layout, index: usize) -> Result<Self> {
        if self.depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        let bytes = layout.offset(self.bytes, index).and_then(|start| first_value(self.bytes.get(start..)?));
        Ok(Self { bytes: bytes.ok_or_else(damaged)?, depth: self.depth + 1, ..self })
    }

    pub fn view(self) -> Result<View<'a>> {
        if self.is_scalar() {
            return self.scalar().map(View::Scalar).ok_or_else(damaged);
        }
        let layout = Layout::of(self.bytes).ok_or_else(damaged)?;
        let children = (0..layout.count).map(|index| self.child(&layout, index)).collect::<Result<Vec<_>>>()?;
        // Children that share their bytes could stand for a value of any size.
        if children.iter().map(|child| child.bytes.len()).sum::<usize>() > self.bytes.len() {
            return Err(damaged());
        } else if self.kind() == ARRAY {
            return Ok(View::Array(children));
        }
        let member = |(index, child)| Some((std::str::from_utf8(self.name(&layout, index)?).ok()?, child));
        children.into_iter().enumerate().map(member).collect::<Option<_>>().map(View::Object).ok_or_else(damaged)
    }

    fn scalar(self) -> Option<Variant<'a, 'a>> {
        match *first_value(self.bytes)? {
            // The library panics on a day that its calendar lacks.
            [DATE, a, b, c, d] => crate::time::date(i32::from_le_bytes([a, b, c, d])).map(Variant::Date),
            _ => Variant::try_new_with_metadata(EMPTY_VARIANT_METADATA, self.bytes).ok(),
        }
    }

    fn member(self, layout: &Layout, name: &str) -> Result<Option<usize>> {
        let (mut low, mut high) = (0, layout.count);
        let name_at = |index| self.name(layout, index).ok_or_else(damaged);
        // Writers disagree on the order of names beyond ASCII.
        while high - low > FEW_MEMBERS && name.is_ascii() {
            let middle = low.midpoint(high);
            if name_at(middle)? <= name.as_bytes() { low = middle } else { high = middle }
        }
        for index in low..high {
            if name_at(index)? == name.as_bytes() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    pub fn follow(mut self, steps: &[Step]) -> Result<Option<Self>> {
        for step in steps {
            if self.kind() != if matches!(step, Step::Member(_)) { OBJECT } else { ARRAY } {
                return Ok(None);
            }
            let layout = Layout::of(self.bytes).ok_or_else(damaged)?;
            let index = match step {
                Step::Member(name) => self.member(&layout, name)?,
                Step::Item(index) => Some(*index).filter(|index| *index < layout.count),
            };
            let Some(index) = index else { return Ok(None) };
            self = self.child(&layout, index)?;
        }
        Ok(Some(self))
    }

    pub fn is_valid(self) -> bool {
        match self.view() {
            Ok(View::Scalar(_)) => self.metadata.first().is_some_and(|header| header & 15 == 1),
            Ok(View::Array(items)) => items.into_iter().all(Self::is_valid),
            Ok(View::Object(members)) => members.into_iter().all(|(_, value)| value.is_valid()),
            Err(_) => false,
        }
    }
}

/// A decimal's digits and scale, without the zeros that its fraction ends in.
pub fn digits(scalar: &Variant) -> Option<(i128, u8)> {
    let (mut digits, mut scale) = match scalar {
        Variant::Decimal4(value) => (value.integer().into(), value.scale()),
        Variant::Decimal8(value) => (value.integer().into(), value.scale()),
        Variant::Decimal16(value) => (value.integer(), value.scale()),
        _ => return None,
    };
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    Some((digits, scale))
}

/// A UUID, which has no type of its own, is 16 bytes.
pub fn scalar_type(scalar: &Variant) -> DataType {
    use Variant::*;
    match scalar {
        Null | Object(_) | List(_) => DataType::Null,
        Int8(_) | Int16(_) | Int32(_) | Int64(_) => DataType::Int64,
        Decimal4(_) | Decimal8(_) | Decimal16(_) => {
            let (digits, scale) = digits(scalar).unwrap_or_default();
            let precision = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            DataType::Decimal128(precision.max(scale), scale as i8)
        }
        Float(_) => DataType::Float32,
        Double(_) => DataType::Float64,
        BooleanTrue | BooleanFalse => DataType::Boolean,
        Date(_) => DataType::Date32,
        TimestampMicros(_) | TimestampNanos(_) => rows::timestamp(),
        TimestampNtzMicros(_) | TimestampNtzNanos(_) => rows::TIMESTAMP_NTZ,
        Time(_) => rows::TIME,
        Binary(_) => DataType::Binary,
        String(_) | ShortString(_) => DataType::Utf8,
        Uuid(_) => DataType::FixedSizeBinary(16),
    }
}
