//! Typed values to JSON text, and how single values are written in any format.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::columns::with_strings;
use alluvium_formats::json::{Json, Kind, Scanner, write_name, write_string};
use alluvium_formats::limits::check_size;
use alluvium_formats::time::{DAY, Pattern, Zone};
use alluvium_formats::variant;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::options::{JSON_OPTIONS, Options, is_interval};
use super::{Call, Function, function};
use crate::cast::{Caster, OnFailure, relabel, to_strings};
use crate::lift::{Bytes, Date, In, Instant, Out, Text, Wall, map_array};
use crate::lists::Lists;
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[function("to_json", 1..=2, to_json)];

/// Appends one row's value.
pub(super) type Writer = Box<dyn Fn(usize, &mut String)>;

pub(super) struct Style {
    pub zone: Zone,
    date: Pattern,
    instant: Pattern,
    wall: Pattern,
    time: Option<Pattern>,
    skips_nulls: bool,
    /// Bytes are in Base64, and not in hexadecimal.
    is_json: bool,
}

impl Style {
    pub fn new(call: &Call, options: &Options) -> Result<Self> {
        let pattern = |name, default| Pattern::new(options.get(name).unwrap_or(default));
        Ok(Self {
            zone: options.get("timeZone").map_or(Ok(call.env.zone), Zone::parse)?,
            date: pattern("dateFormat", "yyyy-MM-dd")?,
            instant: pattern("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?,
            wall: pattern("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSS")?,
            time: options.get("timeFormat").map(Pattern::new).transpose()?,
            skips_nulls: options.flag("ignoreNullFields", true)?,
            is_json: call.name == "to_json",
        })
    }

    /// JSON that loses no digit of a timestamp.
    pub fn exact(call: &Call) -> Result<Self> {
        let instant = Pattern::new("yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX")?;
        Ok(Self { zone: Zone::UTC, instant, is_json: true, ..Self::new(call, &Options::default())? })
    }

    pub fn texts(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match values.data_type() {
            Date32 => {
                map_array::<Date, _>(values, |date| self.date.format(i64::from(date.0).checked_mul(DAY)?, Zone::UTC))
            }
            Timestamp(_, Some(_)) => map_array::<Instant, _>(values, |time| self.instant.format(time.0, self.zone)),
            Timestamp(_, None) => map_array::<Wall, _>(values, |time| self.wall.format(time.0, Zone::UTC)),
            Time64(_) => map_array::<i64, _>(&relabel(values, &Int64)?, |micros| match &self.time {
                Some(pattern) => pattern.format(micros, Zone::UTC),
                None => alluvium_formats::time::clock(micros).map(|clock| variant::time_text(clock.time())),
            }),
            Binary if self.is_json => map_array::<Bytes, _>(values, |bytes| BASE64_STANDARD.encode(bytes)),
            Binary => map_array::<Bytes, _>(values, |bytes| format!("[{:02X}]", bytes.iter().format(" "))),
            _ => Caster { zone: self.zone, on_failure: OnFailure::Null, units: None }.cast(values, &Utf8),
        }
    }

    pub fn json(&self, values: &ArrayRef) -> Result<Writer> {
        let write: Writer = match values.data_type() {
            data_type if rows::is_variant(data_type) => {
                let texts = crate::cast::variant::as_text(values, self.zone)?;
                Box::new(move |row, out| out.push_str(texts.as_string::<i32>().value(row)))
            }
            Struct(_) => self.object(values)?,
            List(_) => sequence(Lists::new(values), ['[', ']'], self.json(values.as_list::<i32>().values())?),
            Map(..) => {
                let (keys, item) =
                    (key_texts(values.as_map().keys(), self.zone)?, self.json(values.as_map().values())?);
                let member = move |index, out: &mut String| {
                    write_string(out, keys.as_string::<i32>().value(index));
                    out.push(':');
                    item(index, out);
                };
                sequence(Lists::new(values), ['{', '}'], Box::new(member))
            }
            other => {
                let (texts, is_number, is_boolean) = (self.texts(values)?, other.is_numeric(), *other == Boolean);
                Box::new(move |row, out| match texts.as_string::<i32>().value(row) {
                    text if is_boolean || (is_number && text.ends_with(|c: char| c.is_ascii_digit())) => {
                        out.push_str(text)
                    }
                    text => write_string(out, text),
                })
            }
        };
        let Some(nulls) = values.logical_nulls() else { return Ok(write) };
        Ok(Box::new(move |row, out| if nulls.is_null(row) { out.push_str("null") } else { write(row, out) }))
    }

    fn object(&self, values: &ArrayRef) -> Result<Writer> {
        let member = |(name, column): (&str, &ArrayRef)| {
            Ok((name.to_owned(), column.logical_nulls().filter(|_| self.skips_nulls), self.json(column)?))
        };
        let fields = values.as_struct();
        let members =
            fields.column_names().into_iter().zip(fields.columns()).map(member).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |row, out| {
            out.push('{');
            for (name, _, write) in
                members.iter().filter(|(_, nulls, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
            {
                write_name(out, name);
                write(row, out);
            }
            out.push('}');
        }))
    }
}

fn sequence(lists: Lists, [open, close]: [char; 2], item: Writer) -> Writer {
    Box::new(move |row, out| {
        out.push(open);
        for (position, index) in lists.get(row).unwrap_or_default().enumerate() {
            out.push_str(if position > 0 { "," } else { "" });
            item(index, out);
        }
        out.push(close);
    })
}

/// A map's key as Java writes Spark's inner form of it, in which a date is a count of days.
fn key_texts(keys: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let joined = |parts: &mut dyn Iterator<Item = Option<&str>>| {
        format!("[{}]", parts.map(|part| part.unwrap_or("null")).join(","))
    };
    match keys.data_type() {
        Struct(_) => {
            let fields = keys.as_struct().columns().iter().map(|field| key_texts(field, zone));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            String::collect(keys.len(), |row| {
                Ok(keys.is_valid(row).then(|| joined(&mut fields.iter().map(|field| Text::getter(field)(row)))))
            })
        }
        List(_) => {
            let (lists, items) = (Lists::new(keys), key_texts(keys.as_list::<i32>().values(), zone)?);
            String::collect(keys.len(), |row| Ok(lists.get(row).map(|all| joined(&mut all.map(Text::getter(&items))))))
        }
        Time64(_) => map_array::<i64, _>(&relabel(keys, &Int64)?, |micros| (micros * 1000).to_string()),
        Date32 | Timestamp(..) => to_strings(&arrow::compute::cast(keys, &Int64)?, zone),
        _ => to_strings(keys, zone),
    }
}

/// The first argument with its intervals as text, since only its own type knows their units.
pub(super) fn without_intervals(call: &Call) -> Result<Value> {
    call.env.cast(call.arg(0), &with_strings(call.type_of(0), &is_interval))
}

fn to_json(call: Call) -> Result<Value> {
    let has_interval_keys =
        |part: &DataType| rows::map_types(part).is_some_and(|(key, _)| rows::holds(key, &is_interval));
    if call.type_of(0).is_null() {
        return Value::null(&Utf8);
    } else if !call.type_of(0).is_nested() {
        return Err(call.mismatch(0, "a struct, an array, a map or a variant"));
    } else if rows::holds(call.type_of(0), &has_interval_keys) {
        return Err(call.error("cannot write a map whose keys are intervals"));
    }
    let options = Options::of_format(&call, 1, JSON_OPTIONS)?;
    let style = Style::new(&call, &options)?;
    let layout = Layout { is_pretty: options.flag("pretty", false)?, is_sorted: options.flag("sortKeys", false)? };
    let is_ascii = options.flag("writeNonAsciiCharacterAsCodePoint", false)?;
    Ok(kernel(call.name, (options, style.zone), vec![without_intervals(&call)?], Utf8, move |args| {
        let (values, mut scanner) = (args.array(0)?, Scanner::default());
        let write = style.json(&values)?;
        String::collect(args.rows, |row| {
            let mut text = String::new();
            write(row, &mut text);
            if layout.is_pretty || layout.is_sorted {
                let plain = std::mem::take(&mut text);
                layout.write(scanner.scan(&plain).map_err(|malformed| Error::failed(malformed.why))?, 0, &mut text);
            }
            if is_ascii {
                text = with_escapes(&text);
            }
            check_size(text.len()).map(|()| values.is_valid(row).then_some(text))
        })
    }))
}

fn with_escapes(json: &str) -> String {
    json.encode_utf16().fold(String::new(), |mut out, unit| {
        match u8::try_from(unit) {
            Ok(byte @ ..0x80) => out.push(byte.into()),
            _ => out.push_str(&format!("\\u{unit:04X}")),
        }
        out
    })
}

#[derive(Clone, Copy)]
struct Layout {
    is_pretty: bool,
    is_sorted: bool,
}

impl Layout {
    fn write(self, json: Json, depth: usize, out: &mut String) {
        let space = if self.is_pretty { " " } else { "" };
        let line = |depth: usize| if self.is_pretty { format!("\n{}", "  ".repeat(depth)) } else { String::new() };
        match json.kind() {
            Kind::Array => {
                out.push('[');
                for (index, item) in json.items().enumerate() {
                    out.extend([if index > 0 { "," } else { "" }, space]);
                    self.write(item, depth, out);
                }
                out.extend([space, "]"]);
            }
            Kind::Object => {
                let mut members = json.members().collect_vec();
                if self.is_sorted {
                    members.sort_by(|a, b| a.0.encode_utf16().cmp(b.0.encode_utf16()));
                }
                out.push('{');
                for (index, (name, value)) in members.iter().enumerate() {
                    out.extend([if index > 0 { "," } else { "" }, &line(depth + 1)]);
                    write_string(out, name);
                    out.extend([space, ":", space]);
                    self.write(*value, depth + 1, out);
                }
                out.push_str(&if members.is_empty() { space.to_owned() } else { line(depth) });
                out.push('}');
            }
            _ => out.push_str(json.raw()),
        }
    }
}
