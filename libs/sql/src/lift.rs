//! Turns a function of plain values into one typed loop over Arrow arrays. A NULL argument gives a NULL result.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_formats::limits::{check_batch_size, check_size};
use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::*;

use crate::kernel::Args;

/// Days since 1970.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Date(pub i32);
/// Microseconds since 1970, in UTC.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Instant(pub i64);
/// Microseconds since 1970 on a wall clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Wall(pub i64);
#[derive(Debug, Clone, Copy)]
pub(crate) struct Micros(pub i64);
#[derive(Debug, Clone, Copy)]
pub(crate) struct Months(pub i32);
/// Microseconds since midnight.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Time(pub i64);
/// A decimal number of seconds, in microseconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seconds(pub i64);
pub(crate) struct Text;
pub(crate) struct Bytes;

/// An interval of months, days and a time, none of which is turned into another.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Calendar {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Calendar {
    /// The microseconds that Arrow's nanoseconds can count, which is 292 years. The last three digits, for which Spark has
    /// no use, hold how many times a longer time exceeds it.
    const LAP: i64 = i64::MAX / 1000;

    pub fn new(months: i32, days: i32, micros: i64) -> Option<Self> {
        ((micros / Self::LAP).abs() < 1000).then_some(Self { months, days, micros })
    }

    fn unpack(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> Self {
        Self { months, days, micros: nanoseconds / 1000 + nanoseconds % 1000 * Self::LAP }
    }

    fn pack(self) -> IntervalMonthDayNano {
        IntervalMonthDayNano::new(self.months, self.days, self.micros % Self::LAP * 1000 + self.micros / Self::LAP)
    }
}

/// A type of argument.
pub(crate) trait In: 'static {
    type Item<'a>;
    fn data_type() -> DataType;
    fn getter<'a>(array: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Item<'a>>;
}

/// A type of result.
pub(crate) trait Out: Sized {
    fn data_type() -> DataType;
    fn collect(rows: usize, value: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef>;
}

macro_rules! primitives {
    ($($native:ty: $arrow:ty = $data_type:expr, $wrap:expr, $unwrap:expr;)*) => {$(
        impl In for $native {
            type Item<'a> = Self;
            fn data_type() -> DataType {
                $data_type
            }
            fn getter<'a>(array: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Item<'a>> {
                let array = array.as_primitive::<$arrow>();
                move |row| array.is_valid(row).then(|| $wrap(array.value(row)))
            }
        }

        impl Out for $native {
            fn data_type() -> DataType {
                $data_type
            }
            fn collect(rows: usize, mut value: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
                let mut builder = PrimitiveBuilder::<$arrow>::with_capacity(rows).with_data_type($data_type);
                (0..rows).try_for_each(|row| value(row).map(|value| builder.append_option(value.map($unwrap))))?;
                Ok(Arc::new(builder.finish()))
            }
        }
    )*};
}

primitives! {
    i32: Int32Type = DataType::Int32, i32::from, i32::from;
    i64: Int64Type = DataType::Int64, i64::from, i64::from;
    f32: Float32Type = DataType::Float32, f32::from, f32::from;
    f64: Float64Type = DataType::Float64, f64::from, f64::from;
    Date: Date32Type = DataType::Date32, Date, |value| value.0;
    Instant: TimestampMicrosecondType = rows::timestamp(), Instant, |value| value.0;
    Wall: TimestampMicrosecondType = rows::TIMESTAMP_NTZ, Wall, |value| value.0;
    Micros: DurationMicrosecondType = rows::DAY_TIME, Micros, |value| value.0;
    Months: IntervalYearMonthType = rows::YEAR_MONTH, Months, |value| value.0;
    Calendar: IntervalMonthDayNanoType = rows::CALENDAR_INTERVAL, Calendar::unpack, Calendar::pack;
    Time: Time64MicrosecondType = rows::TIME, Time, |value| value.0;
    Seconds: Decimal128Type = DataType::Decimal128(18, 6), |digits: i128| Seconds(digits as i64), |value| value.0.into();
}

impl In for bool {
    type Item<'a> = bool;
    fn data_type() -> DataType {
        DataType::Boolean
    }
    fn getter<'a>(array: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Item<'a>> {
        let array = array.as_boolean();
        move |row| array.is_valid(row).then(|| array.value(row))
    }
}

impl In for Text {
    type Item<'a> = &'a str;
    fn data_type() -> DataType {
        DataType::Utf8
    }
    fn getter<'a>(array: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Item<'a>> {
        let array = array.as_string::<i32>();
        move |row| array.is_valid(row).then(|| array.value(row))
    }
}

impl In for Bytes {
    type Item<'a> = &'a [u8];
    fn data_type() -> DataType {
        DataType::Binary
    }
    fn getter<'a>(array: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Item<'a>> {
        let array = array.as_binary::<i32>();
        move |row| array.is_valid(row).then(|| array.value(row))
    }
}

/// An argument whose NULLs the function deals with itself.
impl<T: In> In for Option<T> {
    type Item<'a> = Option<T::Item<'a>>;
    fn data_type() -> DataType {
        T::data_type()
    }
    fn getter<'a>(array: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Item<'a>> {
        let get = T::getter(array);
        move |row| Some(get(row))
    }
}

impl Out for bool {
    fn data_type() -> DataType {
        DataType::Boolean
    }
    fn collect(rows: usize, value: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        Ok(Arc::new((0..rows).map(value).collect::<Result<BooleanArray>>()?))
    }
}

fn collect_bytes<T: ByteArrayType, V: AsRef<T::Native> + AsRef<[u8]>>(
    rows: usize,
    mut value: impl FnMut(usize) -> Result<Option<V>>,
) -> Result<ArrayRef> {
    let mut builder = GenericByteBuilder::<T>::with_capacity(rows, rows * 16);
    for row in 0..rows {
        let value = value(row)?;
        if let Some(value) = &value {
            check_batch_size(AsRef::<[u8]>::as_ref(value).len() + builder.values_slice().len())?;
        }
        builder.append_option(value);
    }
    Ok(Arc::new(builder.finish()))
}

/// For [`Inputs::write`].
#[inline]
pub(crate) fn add(result: &mut String, text: &str) -> Result<()> {
    result.push_str(text);
    Ok(())
}

pub(crate) fn joined(parts: &[&str], separator: &str) -> Result<String> {
    check_size(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(separator))
}

impl Out for String {
    fn data_type() -> DataType {
        DataType::Utf8
    }
    fn collect(rows: usize, value: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        collect_bytes::<Utf8Type, _>(rows, value)
    }
}

impl Out for Vec<u8> {
    fn data_type() -> DataType {
        DataType::Binary
    }
    fn collect(rows: usize, value: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        collect_bytes::<BinaryType, _>(rows, value)
    }
}

/// An array.
pub(crate) struct Items<T>(pub Vec<Option<T>>);

impl<T> FromIterator<T> for Items<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().map(Some).collect())
    }
}

impl<T: Out> Out for Items<T> {
    fn data_type() -> DataType {
        rows::list(T::data_type())
    }
    fn collect(rows: usize, mut value: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef> {
        let (mut items, mut shape) = (Vec::new(), crate::lists::Shape::default());
        for row in 0..rows {
            let is_valid = value(row)?.map(|found| items.extend(found.0)).is_some();
            shape.end_row(items.len(), is_valid)?;
        }
        shape.list(T::collect(items.len(), |index| Ok(items[index].take()))?)
    }
}

/// What a function may return: a value, perhaps NULL, perhaps an error.
pub(crate) trait Returned {
    type Value: Out;
    fn into_result(self) -> Result<Option<Self::Value>>;
}

impl<T: Out> Returned for T {
    type Value = T;
    fn into_result(self) -> Result<Option<T>> {
        Ok(Some(self))
    }
}

impl<T: Out> Returned for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<Option<T>> {
        Ok(self)
    }
}

impl<R: Returned> Returned for Result<R> {
    type Value = R::Value;
    fn into_result(self) -> Result<Option<R::Value>> {
        self?.into_result()
    }
}

/// A tuple of argument types.
pub(crate) trait Inputs: 'static {
    type Items<'a>;
    fn data_types() -> Vec<DataType>;
    fn apply<R: Returned>(args: &Args, function: &impl Fn(Self::Items<'_>) -> R) -> Result<ArrayRef>;
    /// For a function that adds its result to the text of the rows before, so that no string is made for each.
    fn write(args: &Args, function: &impl Fn(Self::Items<'_>, &mut String) -> Result<()>) -> Result<ArrayRef>;
}

/// `write` says whether the row has a value.
fn collect_text(rows: usize, mut write: impl FnMut(usize, &mut String) -> Result<bool>) -> Result<ArrayRef> {
    let (mut text, mut ends) = (String::with_capacity(rows * 16), Vec::with_capacity(rows + 1));
    let mut nulls = NullBufferBuilder::new(rows);
    ends.push(0);
    for row in 0..rows {
        nulls.append(write(row, &mut text)?);
        check_batch_size(text.len())?;
        ends.push(text.len() as i32);
    }
    Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(ends.into()), text.into_bytes().into(), nulls.finish())?))
}

/// The same texts with their bytes changed in place, if they are all ASCII.
pub(crate) fn map_ascii(texts: &ArrayRef, change: fn(&mut [u8])) -> Option<ArrayRef> {
    let texts = texts.as_string::<i32>();
    let (first, last) = (texts.value_offsets()[0], texts.value_offsets()[texts.len()]);
    let mut bytes = Some(&texts.value_data()[first as usize..last as usize]).filter(|all| all.is_ascii())?.to_vec();
    change(&mut bytes);
    let ends = OffsetBuffer::new(texts.value_offsets().iter().map(|end| end - first).collect());
    Some(Arc::new(StringArray::try_new(ends, bytes.into(), texts.nulls().cloned()).ok()?))
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),*))*) => {$(
        impl<$($name: In),*> Inputs for ($($name,)*) {
            type Items<'a> = ($($name::Item<'a>,)*);
            fn data_types() -> Vec<DataType> {
                vec![$($name::data_type()),*]
            }
            fn apply<R: Returned>(args: &Args, function: &impl Fn(Self::Items<'_>) -> R) -> Result<ArrayRef> {
                let columns = [$(args.strided($index)?),*];
                let getters = ($($name::getter(&columns[$index].0),)*);
                let items = |row: usize| Some(($(getters.$index(row * columns[$index].1)?,)*));
                R::Value::collect(args.rows, |row| items(row).map_or(Ok(None), |items| function(items).into_result()))
            }
            fn write(args: &Args, function: &impl Fn(Self::Items<'_>, &mut String) -> Result<()>) -> Result<ArrayRef> {
                let columns = [$(args.strided($index)?),*];
                let getters = ($($name::getter(&columns[$index].0),)*);
                let items = |row: usize| Some(($(getters.$index(row * columns[$index].1)?,)*));
                collect_text(args.rows, |row, text| items(row).map_or(Ok(false), |own| function(own, text).map(|()| true)))
            }
        }
    )*};
}

tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
}

/// Applies a function to each value of one array.
pub(crate) fn map_array<I: In, R: Returned>(array: &ArrayRef, function: impl Fn(I::Item<'_>) -> R) -> Result<ArrayRef> {
    let get = I::getter(array);
    R::Value::collect(array.len(), |row| get(row).map_or(Ok(None), |item| function(item).into_result()))
}
