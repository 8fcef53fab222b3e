//! Spark's CAST.

mod bytes;
mod convert;
mod number;
mod text;
mod today;
pub mod variant;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::time::Zone;
use alluvium_syntax::{Facet, Unit};
use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Cast, Expr};

use self::convert::Conversion;
use crate::collation::Collation;
use crate::facets::has_collation;
use crate::{Env, Value, kernel};
pub(crate) use bytes::{length, readable, to_bytes};
pub(crate) use number::{longs, relabel};
pub use text::{show, to_strings};

/// What happens to a value that the new type cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    /// NULL, but an error for integer overflow and where Spark has one in any mode.
    Null,
    /// NULL in every case.
    AlwaysNull,
    Error,
}

#[derive(Debug, Clone, Copy)]
pub struct Caster {
    pub zone: Zone,
    pub on_failure: OnFailure,
    /// The units of the interval that is cast.
    pub units: Option<(Unit, Unit)>,
}

impl Caster {
    pub fn cast(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let facet = self.units.map_or(Facet::Plain, |(first, last)| Facet::Units(first, last));
        Conversion { zone: self.zone, on_failure: self.on_failure, now: None }.apply(array, &facet, to, &Facet::Plain)
    }
}

impl Env {
    pub fn cast(&self, value: Value, to: &DataType) -> Result<Value> {
        self.cast_with(value, to, self.on_failure())
    }

    fn on_failure(&self) -> OnFailure {
        if self.ansi { OnFailure::Error } else { OnFailure::Null }
    }

    pub fn cast_with(&self, value: Value, to: &DataType, on_failure: OnFailure) -> Result<Value> {
        if value.data_type == *to { Ok(value) } else { self.cast_as(value, to, &Facet::Plain, on_failure) }
    }

    /// A cast to a type that is or holds an interval with units, or a TIME with a precision.
    pub(crate) fn cast_to_units(&self, value: Value, to: &DataType, facet: &Facet, or_null: bool) -> Result<Value> {
        let on_failure = if or_null { OnFailure::AlwaysNull } else { self.on_failure() };
        Ok(Value { facet: facet.clone(), ..self.cast_as(value, to, facet, on_failure)? })
    }

    fn cast_as(&self, value: Value, to: &DataType, facet: &Facet, on_failure: OnFailure) -> Result<Value> {
        use DataType::*;
        let from = &value.data_type;
        if alluvium_formats::variant::is_in(from) || alluvium_formats::variant::is_in(to) {
            return variant::cast(self, value, to, on_failure);
        } else if *from == Null && matches!(value.expr, Expr::Literal(..)) {
            return Value::null(to);
        } else if *from == rows::TIME && matches!(to, Timestamp(..)) {
            return self.cast(self.timestamp_of(self.cast(self.clock(), &Date32)?, value), to);
        } else if !is_castable(from, to, on_failure != OnFailure::Null) {
            return Err(Error::invalid(format!("{} cannot be cast to {}", value.type_name(), rows::type_name(to))));
        } else if *from == Utf8
            && matches!(to, Date32 | Timestamp(..))
            && let Some(time) = self.special_time(&value, to)?
        {
            return Ok(time);
        }
        // DataFusion can see through its own cast, and so still skip files by a comparison's bounds.
        if from.is_integer() && (to.is_floating() || (to.is_integer() && from.primitive_width() < to.primitive_width()))
        {
            return Ok(Value::new(Expr::Cast(Cast::new(Box::new(value.expr), to.clone())), to.clone()));
        }
        // Where clocks are put back, a later instant can fall on an earlier day.
        let keeps_order = match (from, to) {
            (Date32, Timestamp(..)) => on_failure != OnFailure::AlwaysNull,
            (Timestamp(_, zone), Date32) => zone.is_none() || matches!(self.zone, Zone::Fixed(_)),
            _ => false,
        };
        let converted = self.conversion(value, to, facet, on_failure, self.now_for_rows())?;
        Ok(if keeps_order { converted.keeping_order() } else { converted })
    }

    fn conversion(
        &self,
        value: Value,
        to: &DataType,
        facet: &Facet,
        on_failure: OnFailure,
        now: Option<i64>,
    ) -> Result<Value> {
        let now = now.filter(|_| to.is_nested() || (value.data_type == DataType::Utf8 && *to == rows::timestamp()));
        let conversion = Conversion { zone: self.zone, on_failure, now };
        let (from, target, facet) = (value.facet.clone(), to.clone(), facet.clone());
        Ok(kernel("cast", (conversion, from.clone(), facet.clone()), vec![value], to.clone(), move |args| {
            conversion.apply(&args.array(0)?, &from, &target, &facet)
        }))
    }
}

/// An interval of either months or days.
pub(crate) fn has_units(data_type: &DataType) -> bool {
    *data_type == rows::DAY_TIME || *data_type == rows::YEAR_MONTH
}

/// The first and last unit of such an interval.
pub(crate) fn units(data_type: &DataType, facet: &Facet) -> (Unit, Unit) {
    match facet {
        Facet::Units(first, last) => (*first, *last),
        _ if *data_type == rows::YEAR_MONTH => (Unit::Year, Unit::Month),
        _ => (Unit::Day, Unit::Second),
    }
}

/// The digits after a TIME's seconds.
pub(crate) fn precision(facet: &Facet) -> u8 {
    if let Facet::Precision(digits) = facet { (*digits).min(6) } else { 6 }
}

fn is_castable(from: &DataType, to: &DataType, strict: bool) -> bool {
    use DataType::*;
    let is_number = |data_type: &DataType| data_type.is_numeric() || *data_type == Boolean;
    let is_exact = |data_type: &DataType| data_type.is_numeric() && !data_type.is_floating();
    match (from, to) {
        (Null, _) | (_, Utf8) => true,
        _ if from == to => true,
        (List(from), List(to)) => is_castable(from.data_type(), to.data_type(), strict),
        (Struct(from), Struct(to)) => {
            from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| is_castable(from.data_type(), to.data_type(), strict))
        }
        (Map(..), Map(..)) => rows::map_types(from)
            .zip(rows::map_types(to))
            .is_some_and(|(from, to)| is_castable(from.0, to.0, strict) && is_castable(from.1, to.1, strict)),
        (Utf8, _) => is_number(to) || *to == Binary || to.is_temporal(),
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) | (Timestamp(..), Time64(_)) => true,
        (Date32, _) => is_number(to) && !strict,
        (Timestamp(_, Some(_)), _) => is_number(to),
        (Time64(_), _) => is_exact(to),
        (Boolean, Timestamp(_, Some(_))) => !strict,
        (_, Binary) => from.is_integer() && !strict,
        _ if has_units(from) => to.is_numeric(),
        _ if has_units(to) => is_exact(from),
        _ => is_number(from) && (is_number(to) || matches!(to, Timestamp(_, Some(_)))),
    }
}

impl Env {
    /// A cast as the user writes it. One to CHAR or VARCHAR neither pads nor cuts.
    pub(crate) fn cast_to(&self, value: Value, to: &DataType, facet: &Facet, or_null: bool) -> Result<Value> {
        let facet = facet.try_map(&|facet| match facet {
            Facet::Collation { name, .. } => Ok(Collation::named(name)?.facet(false)),
            Facet::Char(_) => Ok(Facet::Plain),
            other => Ok::<_, Error>(other.clone()),
        })?;
        let is_recollated = has_collation(&value.facet) || has_collation(&facet);
        let cuts = |facet: &Facet| matches!(facet, Facet::Units(..) | Facet::Precision(_));
        let value = match () {
            _ if facet.holds(&cuts) => self.cast_to_units(value, to, &facet, or_null)?,
            _ if or_null => self.cast_with(value, to, OnFailure::AlwaysNull)?,
            _ => self.cast(value, to)?,
        };
        Ok(if is_recollated { value.collated(facet) } else { value.with_facet(facet) })
    }
}
