//! Intervals, and arithmetic on dates and times. Months and whole days move the wall clock; the rest is elapsed time.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::decimal::{self, Rounding};
use alluvium_formats::time::{self, DAY, HOUR, MINUTE, Zone};
use alluvium_syntax::Unit;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Decimal128Type, i256};

use super::{Call, Function, function};
use crate::arithmetic::Arithmetic;
use crate::arithmetic::Arithmetic::*;
use crate::arithmetic::overflow;
use crate::cast::{has_units, longs, relabel, units};
use crate::lift::{Calendar, Date, In, Inputs, Instant, Micros, Months, Out, Seconds, Time, Wall};
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("make_interval", 0..=7, make_interval),
    function("try_make_interval", 0..=7, |c| make_interval(c.lenient())),
    function("make_dt_interval", 0..=4, |c| {
        zeros(c, 4).map::<(i32, i32, i32, Seconds), _>(|(days, hours, minutes, seconds)| {
            in_range(clock_time(hours, minutes, seconds).and_then(|time| time::wall_at(days, time)).map(Micros))
        })
    }),
    function("make_ym_interval", 0..=2, |c| {
        let total = |years: i32, months| years.checked_mul(12)?.checked_add(months).map(Months);
        zeros(c, 2).map::<(i32, i32), _>(move |(years, months)| in_range(total(years, months)))
    }),
];

const OUT_OF_RANGE: &str = "a date, time or interval is out of range";

fn zeros(call: Call, count: usize) -> Call {
    (0..count).fold(call, |call, index| call.or(index, 0))
}

fn make_interval(call: Call) -> Result<Value> {
    let env = call.env;
    zeros(call, 7).map::<(i32, i32, i32, i32, i32, i32, Seconds), _>(
        move |(years, months, weeks, days, hours, minutes, seconds)| {
            let length = || {
                let months = years.checked_mul(12)?.checked_add(months)?;
                Calendar::new(months, weeks.checked_mul(7)?.checked_add(days)?, clock_time(hours, minutes, seconds)?)
            };
            length().map_or_else(|| env.invalid(|| OUT_OF_RANGE.to_owned()), |length| Ok(Some(length)))
        },
    )
}

pub(super) fn clock_time(hours: i32, minutes: i32, seconds: Seconds) -> Option<i64> {
    (i64::from(hours) * HOUR + i64::from(minutes) * MINUTE).checked_add(seconds.0)
}

fn rounded(value: f64) -> Option<i64> {
    (value.abs() < i64::MAX as f64).then(|| value.round() as i64)
}

pub(super) fn in_range<T>(value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::failed(OUT_OF_RANGE))
}

/// What becomes of a result that is out of range: NULL in the `try_` form of an operator, and otherwise an error.
#[derive(Clone, Copy)]
pub(super) struct Range {
    or_null: bool,
}

impl Range {
    pub fn of(call: &Call) -> Self {
        Self { or_null: call.name.starts_with("try_") }
    }

    pub fn check<T>(self, value: Option<T>) -> Result<Option<T>> {
        if self.or_null { Ok(value) } else { in_range(value).map(Some) }
    }
}

pub(super) fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, Duration(_) | Interval(_))
}

/// An operator of which one side or both are dates, times or intervals.
pub(super) fn arithmetic(call: Call, operator: Arithmetic) -> Result<Value> {
    let (left, right) = (call.arg(0), call.arg(1));
    let range = Range::of(&call);
    let can_shift = |start: &DataType, by: &DataType| match start {
        Time64(_) => *by == rows::DAY_TIME,
        _ => matches!(start, Date32 | Timestamp(..) | Utf8) && is_interval(by),
    };
    match (&left.data_type, operator, &right.data_type) {
        (a, Add | Subtract, b) if is_interval(a) && (a == b || b.is_null()) => add_intervals(call, operator),
        (Null, Add | Subtract, b) if is_interval(b) => add_intervals(call, operator),
        (a, Add, b) if can_shift(a, b) => shift(call),
        (a, Add, b) if can_shift(b, a) => shift(call.reversed()),
        (a, Subtract, b) if can_shift(a, b) => {
            shift(Call { name: if range.or_null { "try_add" } else { "+" }, ..call.with(vec![left, negative(right)]) })
        }
        (_, Add, Null) => shift(call.with(vec![left, Value::null(&rows::DAY_TIME)?])),
        (Null, Add, _) => arithmetic(call.reversed(), Add),
        (Date32, Add, b) if b.is_integer() || *b == Utf8 => add_days(&call, 1),
        (a, Add, Date32) if a.is_integer() => add_days(&call.reversed(), 1),
        (Date32, Subtract, b) if b.is_integer() => add_days(&call, -1),
        (Date32, Subtract, Date32 | Utf8 | Null) | (Utf8 | Null, Subtract, Date32) => {
            let days = call.map::<(Date, Date), _>(move |(a, b)| {
                range.check((i64::from(a.0) - i64::from(b.0)).checked_mul(DAY).map(Micros))
            })?;
            Ok(days.with_units(Some((Unit::Day, Unit::Day))))
        }
        (Date32 | Timestamp(..) | Utf8 | Null, Subtract, Date32 | Timestamp(..) | Utf8 | Null) => {
            call.map::<(Wall, Wall), _>(move |(a, b)| range.check(a.0.checked_sub(b.0).map(Micros)))
        }
        (Time64(_) | Null, Subtract, Time64(_) | Null) => subtract(&call),
        (a, Divide | Quotient, b) if has_units(a) && a == b => {
            call.env.arithmetic(length(left), operator, length(right), range.or_null)
        }
        (a, Multiply | Divide, b) if is_interval(a) && !b.is_temporal() => scale(call, operator),
        (a, Multiply, b) if is_interval(b) && !a.is_temporal() => scale(call.reversed(), operator),
        _ => Err(call
            .error(format!("cannot be applied to {} and {}", left.type_name(), right.type_name()))
            .with_help("add an INTERVAL, or use date_add, datediff or timestampdiff")),
    }
}

/// An interval's months or microseconds. A date gives its days, and a time its microseconds.
pub(super) fn length(value: Value) -> Value {
    kernel("length_of", (), vec![value], Int64, |args| Ok(std::sync::Arc::new(longs(&args.array(0)?)?)))
}

/// The reverse of [`length`], for numbers that are known to fit.
pub(super) fn of_lengths(lengths: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let integer = if to.primitive_width() == Some(4) { Int32 } else { Int64 };
    relabel(&rows::conform(lengths, &integer, rows::Pairing::ByPosition)?, to)
}

/// Whether an interval of this type can be so long.
pub(super) fn holds(data_type: &DataType, length: i64) -> bool {
    *data_type != rows::YEAR_MONTH || i32::try_from(length).is_ok()
}

pub(super) fn add_days(call: &Call, sign: i32) -> Result<Value> {
    if call.type_of(1).is_numeric() && !call.type_of(1).is_integer() {
        return Err(call.mismatch(1, "a whole number of days"));
    }
    let range = Range::of(call);
    call.map::<(Date, i32), _>(move |(date, days)| {
        range.check(days.checked_mul(sign).and_then(|days| date.0.checked_add(days)).map(Date))
    })
}

fn add_intervals(call: Call, operator: Arithmetic) -> Result<Value> {
    let (range, is_sum) = (Range::of(&call), operator == Add);
    let long = if is_sum { i64::checked_add } else { i64::checked_sub };
    let int = if is_sum { i32::checked_add } else { i32::checked_sub };
    let typed = || call.args.iter().filter(|arg| !arg.data_type.is_null());
    let spans = typed().map(|arg| units(&arg.data_type, &arg.facet));
    let sum = match typed().next().map(|arg| &arg.data_type) {
        Some(Duration(_)) => call.map::<(Micros, Micros), _>(move |(a, b)| range.check(long(a.0, b.0).map(Micros))),
        Some(months) if has_units(months) => {
            call.map::<(Months, Months), _>(move |(a, b)| range.check(int(a.0, b.0).map(Months)))
        }
        _ => {
            let sum = move |a: Calendar, b: Calendar| {
                Calendar::new(int(a.months, b.months)?, int(a.days, b.days)?, long(a.micros, b.micros)?)
            };
            return call.map::<(Calendar, Calendar), _>(move |(a, b)| range.check(sum(a, b)));
        }
    };
    Ok(sum?.with_units(spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))))
}

/// An interval times a number, or divided by one. Halves are rounded away from zero.
fn scale(call: Call, operator: Arithmetic) -> Result<Value> {
    let (range, returns, factor) = (Range::of(&call), call.type_of(0).clone(), call.number(1)?);
    if !has_units(&returns) {
        return scale_calendar(call, operator);
    }
    let (lengths, to) = (length(call.arg(0)), returns.clone());
    let fit = move |length: Option<i64>, to: &DataType| range.check(length.filter(|length| holds(to, *length)));
    let Some((precision, scale)) = decimal::digits(&factor.data_type) else {
        return Ok(call.kernel(vec![lengths, call.env.cast(factor, &Float64)?], returns, move |args| {
            let scaled = |length: f64, by: f64| if operator == Divide { length / by } else { length * by };
            of_lengths(&<(i64, f64)>::apply(args, &|(length, by)| fit(rounded(scaled(length as f64, by)), &to))?, &to)
        }));
    };
    let scaled = move |length: i256, by: i256| {
        let one = decimal::power(scale)?;
        let (times, over) = if operator == Divide { (one, by) } else { (by, one) };
        decimal::divide(length * times, over, Rounding::HalfUp)?.to_i128()?.try_into().ok()
    };
    Ok(call.kernel(vec![lengths, call.env.cast(factor, &decimal::bounded(precision, scale))?], returns, move |args| {
        let (lengths, factors) = (longs(&args.array(0)?)?, args.array(1)?);
        let factors = factors.as_primitive::<Decimal128Type>();
        let row = |row| match lengths.is_valid(row) && factors.is_valid(row) {
            true => fit(scaled(lengths.value(row).into(), i256::from_i128(factors.value(row))), &to),
            false => Ok(None),
        };
        of_lengths(&i64::collect(args.rows, row)?, &to)
    }))
}

/// The fraction of a month is lost, and that of a day becomes time.
fn scale_calendar(call: Call, operator: Arithmetic) -> Result<Value> {
    let (range, env) = (Range::of(&call), call.env);
    call.map::<(Calendar, f64), _>(move |(length, by)| {
        if operator == Divide && by == 0.0 && !range.or_null {
            return env.invalid(|| "division by zero".to_owned());
        }
        let parts = [length.months.into(), length.days.into(), length.micros as f64];
        let [months, days, micros] = parts.map(|part| if operator == Divide { part / by } else { part * by });
        let whole = |part: f64| i32::try_from(rounded(part.trunc())?).ok();
        let scaled = || {
            Calendar::new(whole(months)?, whole(days)?, rounded((micros + DAY as f64 * days.fract() + 0.5).floor())?)
        };
        range.check(scaled())
    })
}

/// Any interval as months, days and microseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub months: i64,
    pub days: i64,
    pub micros: i64,
}

impl Step {
    pub fn after(self, instant: i64, zone: Zone) -> Option<i64> {
        if self.months == 0 && self.days == 0 {
            return instant.checked_add(self.micros);
        }
        let wall = zone.to_wall(instant);
        let wall = if self.months == 0 { wall } else { time::add_months_to_time(wall, self.months)? };
        zone.to_instant_near(time::wall_at(self.days, wall)?, instant).checked_add(self.micros)
    }

    pub fn times(self, count: i64) -> Option<Self> {
        let Self { months, days, micros } = self;
        Some(Self {
            months: months.checked_mul(count)?,
            days: days.checked_mul(count)?,
            micros: micros.checked_mul(count)?,
        })
    }
}

impl From<Calendar> for Step {
    fn from(length: Calendar) -> Self {
        Self { months: length.months.into(), days: length.days.into(), micros: length.micros }
    }
}

/// An interval of any kind, as one that has months, days and a time.
pub(super) fn as_calendar(call: &Call, index: usize) -> Result<Value> {
    let (value, returns) = (call.arg(index), rows::CALENDAR_INTERVAL);
    Ok(match call.type_of(index) {
        Duration(_) => kernel("calendar_interval", (), vec![value], returns, |args| {
            <(Micros,)>::apply(args, &|(length,)| Calendar::new(0, (length.0 / DAY) as i32, length.0 % DAY))
        }),
        months if *months == rows::YEAR_MONTH => kernel("calendar_interval", (), vec![value], returns, |args| {
            <(Months,)>::apply(args, &|(length,)| Calendar::new(length.0, 0, 0))
        }),
        _ => call.typed(index, &returns)?,
    })
}

/// A date, a time or a string, plus an interval.
fn shift(call: Call) -> Result<Value> {
    let (start, env, range) = (call.arg(0), call.env, Range::of(&call));
    if start.data_type == rows::TIME {
        return shift_time(&call);
    }
    let has_time = matches!(call.type_of(1), Duration(_)) && call.args[1].units() != Some((Unit::Day, Unit::Day));
    let args = vec![start.clone(), as_calendar(&call, 1)?];
    let call = call.with(args);
    // The ends of months, and days on which clocks change, can bring a later time before an earlier one.
    let has_even_days = start.data_type == rows::TIMESTAMP_NTZ || matches!(env.zone, Zone::Fixed(_));
    let by = call.args[1].constant().ok().flatten().and_then(|by| Calendar::getter(&by)(0));
    let is_even = !range.or_null && by.is_some_and(|by| by.months == 0 && (by.days == 0 || has_even_days));
    let marked = |shifted: Value| if is_even { shifted.keeping_order() } else { shifted };
    let on_instant = || {
        call.map::<(Instant, Calendar), _>(move |(time, by)| {
            range.check(Step::from(by).after(time.0, env.zone).map(Instant))
        })
    };
    match start.data_type {
        Timestamp(_, None) => call
            .map::<(Wall, Calendar), _>(move |(time, by)| {
                range.check(Step::from(by).after(time.0, Zone::UTC).map(Wall))
            })
            .map(marked),
        Date32 if !has_time => call.map::<(Date, Calendar), _>(move |(date, by)| {
            if by.micros != 0 && env.ansi && !range.or_null {
                return Err(Error::failed("a time cannot be added to a date").with_help("cast the date to TIMESTAMP"));
            }
            range.check(shift_date(date.0, by, env.zone).map(Date))
        }),
        Utf8 => env.cast(on_instant()?, &Utf8),
        _ => on_instant().map(marked),
    }
}

fn shift_date(day: i32, by: Calendar, zone: Zone) -> Option<i32> {
    if by.micros != 0 {
        return Some(time::day_of(zone.to_wall(Step::from(by).after(zone.to_instant(time::wall_at(day, 0)?), zone)?)));
    }
    if by.months == 0 { day } else { time::add_months(day, by.months.into())? }.checked_add(by.days)
}

pub(crate) fn negative(value: Value) -> Value {
    let data_type = value.data_type.clone();
    let negated = crate::kernel("negative", (), vec![value.clone()], data_type.clone(), move |args| {
        numeric::neg(&args.array(0)?).map_err(|_| overflow("the negative of the smallest value", &data_type))
    });
    value.with(negated.expr)
}

pub(crate) fn of_day(micros: Option<i64>) -> Option<Time> {
    micros.filter(|micros| (0..DAY).contains(micros)).map(Time)
}

pub(super) fn subtract(call: &Call) -> Result<Value> {
    Ok(call.map::<(Time, Time), _>(|(a, b)| Micros(a.0 - b.0))?.with_units(Some((Unit::Hour, Unit::Second))))
}

/// A TIME plus an interval. It does not wrap around midnight.
pub(super) fn shift_time(call: &Call) -> Result<Value> {
    let range = Range::of(call);
    let moved = call.map::<(Time, Micros), _>(move |(time, by)| range.check(of_day(time.0.checked_add(by.0))))?;
    let has_seconds = units(call.type_of(1), &call.args[1].facet).1 == Unit::Second;
    Ok(if has_seconds { moved } else { call.args[0].with(moved.expr) })
}
