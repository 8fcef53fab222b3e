//! `sequence`, of integers, dates or times.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::{DAY, Zone};
use arrow::datatypes::DataType::{Date32, Timestamp};

use super::intervals::{Step, as_calendar};
use super::{Call, Function, call, function};
use crate::Value;
use crate::lift::{Calendar, Instant, Items};
use crate::lists::check_length;

pub(super) const FUNCTIONS: &[Function] = &[function("sequence", 2..=3, |c| {
    if c.args[..2].iter().any(|bound| bound.data_type.is_temporal()) { of_times(c) } else { of_integers(c) }
})];

/// The number of elements, if the step leads from the start to the end.
fn count(start: i64, stop: i64, step: i128) -> Result<usize> {
    let distance = i128::from(stop) - i128::from(start);
    if distance != 0 && distance.signum() != step.signum() {
        return Err(Error::failed("a sequence's step does not lead from its start to its end"));
    }
    let count = usize::try_from(distance.checked_div(step).unwrap_or(0) + 1).unwrap_or(usize::MAX);
    check_length(count).map(|()| count)
}

fn of_integers(mut call: Call) -> Result<Value> {
    if call.env.ansi {
        call.args = call.env.unify(call.args)?;
    }
    let args = (0..call.args.len()).map(|index| call::integer(&call, index)).collect::<Result<Vec<_>>>()?;
    let returns = rows::list(call.env.widest(args.iter().map(|arg| &arg.data_type))?);
    let numbers = |start: i64, stop: i64, step: i64| {
        let numbers =
            (0..count(start, stop, step.into())? as i64).map(|index| start.wrapping_add(index.wrapping_mul(step)));
        Ok(Items::from_iter(numbers))
    };
    let longs = match args.len() {
        2 => call.map::<(i64, i64), _>(move |(start, stop)| numbers(start, stop, if stop < start { -1 } else { 1 })),
        _ => call.map::<(i64, i64, i64), _>(move |(start, stop, step)| numbers(start, stop, step)),
    };
    call.env.cast(longs?, &returns)
}

fn of_times(mut call: Call) -> Result<Value> {
    let item = call.env.widest([call.type_of(0), call.type_of(1)])?;
    match item {
        Date32 | Timestamp(_, None) => call.env.zone = Zone::UTC,
        Timestamp(..) => {}
        _ => return Err(call.error("needs two integers, dates or times")),
    }
    let zone = call.env.zone;
    let instants = if call.args.len() == 2 {
        call.map::<(Instant, Instant), _>(move |(start, stop)| {
            times(start.0, stop.0, Step { days: if stop.0 < start.0 { -1 } else { 1 }, ..Step::default() }, zone)
        })
    } else {
        call.args[2] = as_calendar(&call, 2)?;
        call.map::<(Instant, Instant, Calendar), _>(move |(start, stop, step)| {
            times(start.0, stop.0, step.into(), zone)
        })
    };
    call.env.cast(instants?, &rows::list(item))
}

fn times(start: i64, stop: i64, step: Step, zone: Zone) -> Result<Items<Instant>> {
    let shortest = i128::from(step.months * 28 + step.days) * i128::from(DAY) + i128::from(step.micros);
    // One more, since a change of the clocks makes a day shorter.
    let most = count(start, stop, shortest)? as i64 + i64::from(start != stop);
    let times = (0..most).map_while(|index| step.times(index)?.after(start, zone));
    Ok(times.take_while(|time| if shortest < 0 { *time >= stop } else { *time <= stop }).map(Instant).collect())
}
