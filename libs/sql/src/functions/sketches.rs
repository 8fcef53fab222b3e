//! HyperLogLog sketches, in the format of Apache DataSketches, and bitmaps.

pub(super) mod fold;

use alluvium_core::{Error, Result};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::{Binary, Int32, Int64, Null, Utf8};
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};

use self::fold::{Fold, fold};
use super::{Call, Function, function};
use crate::Value;
use crate::lift::Bytes;

pub(super) const FUNCTIONS: &[Function] = &[
    function("hll_sketch_estimate", 1..=1, |c| {
        c.map::<(Bytes,), _>(|(bytes,)| read(bytes).map(|sketch| sketch.estimate().round() as i64))
    }),
    function("hll_union", 2..=3, |c| {
        c.or(2, false).map::<(Bytes, Bytes, bool), _>(|(first, second, mixes_sizes)| {
            let (first, second) = (read(first)?, read(second)?);
            let mut union =
                Sketch::of_size(first.lg_config_k().min(second.lg_config_k()), Input::Sketches { mixes_sizes })?;
            [first, second].iter().try_for_each(|sketch| union.include(sketch))?;
            Ok::<_, Error>(union.save())
        })
    }),
    function("bitmap_bit_position", 1..=1, |c| {
        c.map::<(i64,), _>(|(number,)| if number > 0 { (number - 1) % BITS } else { -(number % BITS) })
    }),
    function("bitmap_bucket_number", 1..=1, |c| {
        c.map::<(i64,), _>(|(number,)| if number > 0 { 1 + (number - 1) / BITS } else { number / BITS })
    }),
    function("bitmap_count", 1..=1, |c| {
        bitmap(&c)?;
        c.map::<(Bytes,), _>(|(bytes,)| bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>())
    }),
];

pub(super) const AGGREGATES: &[Function] = &[
    function("hll_sketch_agg", 1..=2, |c| sketch_of_values(c.or(1, i32::from(DEFAULT_SIZE)))),
    function("hll_union_agg", 1..=2, |c| {
        let c = c.or(1, false);
        let mixes_sizes = c.constant::<Option<bool>, _>(1, |mixes| mixes.unwrap_or_default())?;
        fold(&c, c.typed(0, &Binary)?, Sketch { union: None, input: Input::Sketches { mixes_sizes } })
    }),
    function("bitmap_construct_agg", 1..=1, |c| fold(&c, c.typed(0, &Int64)?, Bitmap::new(false))),
    function("bitmap_or_agg", 1..=1, |c| fold(&c, bitmap(&c)?, Bitmap::new(false))),
    function("bitmap_and_agg", 1..=1, |c| fold(&c, bitmap(&c)?, Bitmap::new(true))),
];

/// A sketch's size is the logarithm of its number of buckets.
const DEFAULT_SIZE: u8 = 12;
const BITS: i64 = 32_768;

fn sketch_of_values(call: Call) -> Result<Value> {
    let size = call.constant::<i32, _>(1, |size| u8::try_from(size).ok().filter(|size| (4..=21).contains(size)))?;
    let empty = Sketch::of_size(size.ok_or_else(|| call.error("takes an lgConfigK from 4 to 21"))?, Input::Values)?;
    let value = match call.type_of(0) {
        Int32 | Int64 | Null => call.env.cast(call.arg(0), &Int64)?,
        Utf8 | Binary => call.env.cast(call.args[0].as_key()?, &Binary)?,
        _ => return Err(call.mismatch(0, "an int, a bigint, a string or a binary")),
    };
    fold(&call, value, empty)
}

fn read(bytes: &[u8]) -> Result<HllSketch> {
    HllSketch::deserialize(bytes)
        .map_err(|_| Error::failed("a value is not an HLL sketch").with_help("make one with hll_sketch_agg"))
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Input {
    Values,
    Sketches { mixes_sizes: bool },
}

#[derive(Debug, Clone)]
struct Sketch {
    /// `None` until the first sketch gives it a size.
    union: Option<HllUnion>,
    input: Input,
}

impl Sketch {
    fn of_size(size: u8, input: Input) -> Result<Self> {
        Ok(Self { union: Some(HllUnion::new(size)?), input })
    }

    fn include(&mut self, sketch: &HllSketch) -> Result<()> {
        let union = match &mut self.union {
            Some(union) => union,
            none => none.insert(HllUnion::new(sketch.lg_config_k())?),
        };
        let (own, other) = (union.lg_config_k(), sketch.lg_config_k());
        if own != other && self.input == (Input::Sketches { mixes_sizes: false }) {
            return Err(Error::failed(format!("sketches with an lgConfigK of {own} and of {other} cannot be joined"))
                .with_help("pass TRUE as the last argument to allow it"));
        }
        union.update(sketch);
        Ok(())
    }
}

/// The library writes only the compact form. For a short list, Spark has a place for each of eight values.
fn as_spark_writes(union: &HllUnion) -> Vec<u8> {
    const COMPACT: u8 = 8;
    let mut bytes = union.serialize(HllType::Hll8);
    if let [2, _, _, _, _, flags, ..] = &mut bytes[..] {
        *flags &= !COMPACT;
        bytes.resize(40, 0);
    }
    bytes
}

impl Fold for Sketch {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        match (&mut self.union, self.input, values.as_primitive_opt::<Int64Type>()) {
            (Some(union), Input::Values, Some(numbers)) => {
                numbers.iter().flatten().for_each(|number| union.update_value(number))
            }
            (Some(union), Input::Values, None) => {
                let values = values.as_binary::<i32>().iter().flatten().filter(|bytes| !bytes.is_empty());
                values.for_each(|bytes| union.update_value(raw_bytes::from_slice(bytes)));
            }
            _ => values.as_binary::<i32>().iter().flatten().try_for_each(|bytes| self.include(&read(bytes)?))?,
        }
        Ok(())
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        if saved.is_empty() { Ok(()) } else { self.include(&read(saved)?) }
    }

    fn save(&self) -> Vec<u8> {
        self.union.as_ref().map(as_spark_writes).unwrap_or_default()
    }

    fn finish(&self) -> ScalarValue {
        let empty = || HllUnion::new(DEFAULT_SIZE).ok().as_ref().map(as_spark_writes);
        ScalarValue::Binary(self.union.as_ref().map(as_spark_writes).or_else(empty))
    }

    fn size(&self) -> usize {
        self.union.as_ref().map_or(0, HllUnion::estimated_size)
    }
}

fn bitmap(call: &Call) -> Result<Value> {
    if *call.type_of(0) == Binary { Ok(call.arg(0)) } else { Err(call.mismatch(0, "a binary")) }
}

#[derive(Debug, Clone)]
struct Bitmap {
    /// Empty until a value comes.
    bytes: Vec<u8>,
    intersects: bool,
}

impl Bitmap {
    fn new(intersects: bool) -> Self {
        Self { bytes: Vec::new(), intersects }
    }

    fn bytes(&mut self) -> &mut [u8] {
        self.bytes.resize(BITS as usize / 8, if self.intersects { u8::MAX } else { 0 });
        &mut self.bytes
    }
}

impl Fold for Bitmap {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let Some(positions) = values.as_primitive_opt::<Int64Type>() else {
            return values.as_binary::<i32>().iter().flatten().try_for_each(|other| self.merge(other));
        };
        let bytes = self.bytes();
        for position in positions.iter().flatten() {
            if !(0..BITS).contains(&position) {
                return Err(
                    Error::failed(format!("a bitmap has no position {position}")).with_help("use bitmap_bit_position")
                );
            }
            bytes[position as usize / 8] |= 1 << (position % 8);
        }
        Ok(())
    }

    fn merge(&mut self, other: &[u8]) -> Result<()> {
        let intersects = self.intersects;
        for (own, other) in self.bytes().iter_mut().zip(other.iter().chain(std::iter::repeat(&0))) {
            *own = if intersects { *own & other } else { *own | other };
        }
        Ok(())
    }

    fn save(&self) -> Vec<u8> {
        self.clone().bytes().to_vec()
    }

    fn finish(&self) -> ScalarValue {
        ScalarValue::Binary(Some(self.save()))
    }

    fn size(&self) -> usize {
        self.bytes.capacity()
    }
}
