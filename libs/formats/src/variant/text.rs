//! Variants as JSON text.

use std::fmt::Write;

use alluvium_core::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, FixedOffset, NaiveDateTime, NaiveTime, Timelike, Utc};
use parquet_variant::Variant;

use super::node::{Node, View, digits};
use crate::json::{write_name, write_string};
use crate::limits::check_size;
use crate::scalars::float_text;
use crate::time::Zone;

impl Node<'_> {
    pub fn to_json(self, zone: Zone) -> Result<String> {
        let mut out = String::new();
        self.write(&mut out, zone).map(|()| out)
    }

    fn write(self, out: &mut String, zone: Zone) -> Result<()> {
        match self.view()? {
            View::Scalar(scalar) => write_scalar(out, &scalar, zone),
            View::Array(items) => {
                out.push('[');
                for (index, item) in items.into_iter().enumerate() {
                    out.push_str(if index > 0 { "," } else { "" });
                    item.write(out, zone)?;
                }
                out.push(']');
            }
            View::Object(members) => {
                out.push('{');
                for (name, value) in members {
                    write_name(out, name);
                    value.write(out, zone)?;
                }
                out.push('}');
            }
        }
        check_size(out.len())
    }
}

fn write_scalar(out: &mut String, scalar: &Variant, zone: Zone) {
    use Variant::*;
    let _ = match scalar {
        Null | Object(_) | List(_) => write!(out, "null"),
        BooleanTrue => write!(out, "true"),
        BooleanFalse => write!(out, "false"),
        Int8(_) | Int16(_) | Int32(_) | Int64(_) => write!(out, "{}", scalar.as_int64().unwrap_or_default()),
        Decimal4(_) | Decimal8(_) | Decimal16(_) => {
            let (digits, scale) = digits(scalar).unwrap_or_default();
            out.write_str(&crate::decimal::to_text(digits, scale.into()))
        }
        Float(value) if value.is_finite() => out.write_str(&float_text(*value)),
        Double(value) if value.is_finite() => out.write_str(&float_text(*value)),
        Float(value) => write!(out, "\"{}\"", float_text(*value)),
        Double(value) => write!(out, "\"{}\"", float_text(*value)),
        String(text) => return write_string(out, text),
        ShortString(text) => return write_string(out, text),
        Binary(bytes) => write!(out, "\"{}\"", BASE64_STANDARD.encode(bytes)),
        Uuid(id) => write!(out, "\"{id}\""),
        Date(day) => write!(out, "\"{day}\""),
        Time(time) => write!(out, "\"{}\"", time_text(*time)),
        TimestampNtzMicros(time) | TimestampNtzNanos(time) => write!(out, "\"{}\"", wall_text(*time)),
        TimestampMicros(time) | TimestampNanos(time) => write!(out, "\"{}\"", instant_text(*time, zone)),
    };
}

pub fn time_text(time: NaiveTime) -> String {
    let fraction = format!(".{:09}", time.nanosecond());
    format!("{}{}", time.format("%H:%M:%S"), fraction.trim_end_matches('0').trim_end_matches('.'))
}

fn wall_text(time: NaiveDateTime) -> String {
    format!("{} {}", time.date(), time_text(time.time()))
}

fn instant_text(time: DateTime<Utc>, zone: Zone) -> String {
    let local = FixedOffset::east_opt(zone.offset(time.timestamp_micros())).and_then(|offset| {
        let wall = time.naive_utc().checked_add_offset(offset)?;
        Some(format!("{}{}", wall_text(wall), &offset.to_string()[..6]))
    });
    local.unwrap_or_else(|| format!("{}+00:00", wall_text(time.naive_utc())))
}
