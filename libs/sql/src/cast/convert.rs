//! Casting arrays.

use std::sync::Arc;

use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Result};
use alluvium_formats::time::{self, DAY, Zone, day_of, wall_at};
use alluvium_syntax::{Facet, Interval, Unit};
use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::{OnFailure, bytes, has_units, number, precision, show, text, today, units};
use crate::lift::{Calendar, Date, In, Instant, Micros, Months, Text, Time, Wall, map_array};

#[derive(Debug, Clone, Copy)]
pub(super) struct Conversion {
    pub zone: Zone,
    pub on_failure: OnFailure,
    /// A time of day alone falls on the day of this instant. Without one it is an error.
    pub now: Option<i64>,
}

impl Conversion {
    /// `from` is the array's facet, and `facet` that of the new type.
    pub fn apply(&self, array: &ArrayRef, from: &Facet, to: &DataType, facet: &Facet) -> Result<ArrayRef> {
        let has_parts = matches!(from, Facet::Parts(_)) || matches!(facet, Facet::Parts(_));
        let part =
            |index, array: &ArrayRef, to: &DataType| self.apply(array, &from.part(index), to, &facet.part(index));
        let nulls = array.nulls().cloned();
        Ok(match (array.data_type(), to) {
            (Struct(_), Struct(fields)) if has_parts => {
                let pairs = array.as_struct().columns().iter().zip(fields).enumerate();
                let columns = pairs.map(|(index, (column, field))| part(index, column, field.data_type()));
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    columns.collect::<Result<_>>()?,
                    nulls,
                    array.len(),
                )?)
            }
            (List(_), List(item)) if has_parts => {
                let list = array.as_list::<i32>();
                let values = part(0, list.values(), item.data_type())?;
                Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), values, nulls)?)
            }
            (Map(..), Map(entries, _)) if has_parts => {
                let pairs =
                    self.apply(&(Arc::new(array.as_map().entries().clone()) as _), from, entries.data_type(), facet)?;
                let offsets = array.as_map().offsets().clone();
                Arc::new(MapArray::try_new(entries.clone(), offsets, pairs.as_struct().clone(), nulls, false)?)
            }
            _ => {
                let result =
                    rows::reshape(array, to, Pairing::ByPosition, &|array, to| self.checked(array, from, to, facet))?;
                // A number keeps the part of a unit that it has.
                if array.data_type().is_numeric() { result } else { cut(result, facet)? }
            }
        })
    }

    fn checked(&self, array: &ArrayRef, from: &Facet, to: &DataType, facet: &Facet) -> Result<ArrayRef> {
        let (result, source) = (self.convert(array, from, to, facet)?, array.data_type());
        let is_overflow = to.is_integer() && (source.is_numeric() || has_units(source));
        let is_strict = is_overflow
            || has_units(source)
            || matches!((source, to, facet), (_, _, Facet::Units(..)) | (Date32 | Decimal128(..), Timestamp(..), _));
        let must_fit = match self.on_failure {
            OnFailure::Error => *to != rows::CALENDAR_INTERVAL,
            OnFailure::Null => is_strict,
            OnFailure::AlwaysNull => false,
        };
        if !must_fit || result.logical_null_count() == array.logical_null_count() {
            return Ok(result);
        }
        // NaN and the infinities are NULL as decimals in any mode.
        let doubles =
            (source.is_floating() && matches!(to, Decimal128(..))).then(|| cast(array, &Float64)).transpose()?;
        let is_number =
            |row| doubles.as_ref().is_none_or(|doubles| f64::getter(doubles)(row).is_some_and(f64::is_finite));
        let Some(row) = (0..array.len()).find(|row| array.is_valid(*row) && result.is_null(*row) && is_number(*row))
        else {
            return Ok(result);
        };
        let (value, name) = (show(array, row, self.zone), rows::type_name(to));
        let message = if is_overflow {
            format!("integer overflow: {value} does not fit in {name}")
        } else {
            format!("`{value}` cannot be cast to {name}")
        };
        Err(Error::failed(message).with_help("use a wider type, or try_cast to get NULL"))
    }

    /// NULL for every value that fails.
    fn convert(&self, array: &ArrayRef, from: &Facet, to: &DataType, facet: &Facet) -> Result<ArrayRef> {
        let (zone, is_lenient) = (self.zone, self.on_failure == OnFailure::Null);
        match (array.data_type(), to) {
            (_, Utf8) => text::strings(array, zone, from, is_lenient),
            (Utf8, _) => self.read(array, to, facet),
            (_, Binary) => bytes::of_integers(array),
            (Date32, Timestamp(_, Some(_))) => {
                map_array::<Date, _>(array, |date| wall_at(date.0, 0).map(|wall| Instant(zone.to_instant(wall))))
            }
            (Date32, Timestamp(_, None)) => map_array::<Date, _>(array, |date| wall_at(date.0, 0).map(Wall)),
            (Date32, _) => Ok(arrow::array::new_null_array(to, array.len())),
            (Timestamp(_, Some(_)), Date32) => {
                map_array::<Instant, _>(array, |time| Date(day_of(zone.to_wall(time.0))))
            }
            (Timestamp(_, None), Date32) => map_array::<Wall, _>(array, |time| Date(day_of(time.0))),
            (Timestamp(_, Some(_)), Time64(_)) => {
                map_array::<Instant, _>(array, |time| Time(zone.to_wall(time.0).rem_euclid(DAY)))
            }
            (Timestamp(_, None), Time64(_)) => map_array::<Wall, _>(array, |time| Time(time.0.rem_euclid(DAY))),
            (Timestamp(_, Some(_)), Timestamp(_, None)) => {
                map_array::<Instant, _>(array, |time| Wall(zone.to_wall(time.0)))
            }
            (Timestamp(_, None), Timestamp(_, Some(_))) => {
                map_array::<Wall, _>(array, |time| Instant(zone.to_instant(time.0)))
            }
            (source, _) if has_units(source) => number::from_interval(array, units(source, from).1, to),
            _ if has_units(to) => number::to_interval(array, units(to, facet).1, to),
            _ => number::convert(array, to, is_lenient),
        }
    }

    fn read(&self, array: &ArrayRef, to: &DataType, facet: &Facet) -> Result<ArrayRef> {
        let (first, last) = units(to, facet);
        let interval = |text: &str| Interval::of_units(text, first, last);
        match to {
            Binary => bytes::to_bytes(array),
            Date32 => map_array::<Text, _>(array, |text| time::parse_date(text).map(Date)),
            Timestamp(_, Some(_)) => map_array::<Text, _>(array, |text| self.instant(text)),
            Timestamp(_, None) => {
                map_array::<Text, _>(array, |text| time::parse_timestamp(text).map(|time| Wall(time.wall)))
            }
            Time64(_) => map_array::<Text, _>(array, |text| time::parse_time(text).map(Time)),
            // Without units, this is the length of a window, such as `5 minutes`.
            Duration(_) if *facet == Facet::Plain => map_array::<Text, _>(array, |text| {
                Interval::parse(text).ok().or_else(|| interval(text))?.micros().map(Micros)
            }),
            Duration(_) => map_array::<Text, _>(array, |text| interval(text).map(|length| Micros(length.micros))),
            _ if *to == rows::YEAR_MONTH => {
                map_array::<Text, _>(array, |text| interval(text).map(|length| Months(length.months)))
            }
            _ if *to == rows::CALENDAR_INTERVAL => map_array::<Text, _>(array, |text| {
                Interval::parse_parts(text).and_then(|(months, days, micros)| Calendar::new(months, days, micros))
            }),
            _ => number::from_text(array, to, self.on_failure == OnFailure::Null),
        }
    }

    fn instant(&self, text: &str) -> Result<Option<Instant>> {
        if let Some(time) = time::parse_timestamp(text) {
            return Ok(Some(Instant(time.instant(self.zone))));
        }
        let Some(time) = time::parse_time_alone(text) else { return Ok(None) };
        Ok(today::today_at(time, self.now.ok_or_else(|| today::needs_a_date(text))?, self.zone))
    }
}

/// Drops what is finer than the facet's last unit or digit.
fn cut(array: ArrayRef, facet: &Facet) -> Result<ArrayRef> {
    match (array.data_type(), facet) {
        (Duration(_), Facet::Units(_, last @ (Unit::Day | Unit::Hour | Unit::Minute))) => {
            map_array::<Micros, _>(&array, |length| Micros(length.0 - length.0 % last.length()))
        }
        (months, Facet::Units(_, Unit::Year)) if *months == rows::YEAR_MONTH => {
            map_array::<Months, _>(&array, |length| Months(length.0 - length.0 % 12))
        }
        (Time64(_), Facet::Precision(_)) => {
            let unit = 10_i64.pow((6 - precision(facet)).into());
            map_array::<Time, _>(&array, |time| Time(time.0 - time.0 % unit))
        }
        _ => Ok(array),
    }
}
