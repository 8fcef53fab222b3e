//! Typed values to JSON and CSV text.

use alluvium_api::Result;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, *};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::documents::Options;
use super::{Call, Function, function};
use crate::cast::{Caster, OnFailure, to_strings};
use crate::json::{write_name, write_string};
use crate::lift::{Bytes, Date, In, Instant, Out, Text, Wall, check_size, map_array};
use crate::lists::Lists;
use crate::time::{DAY, Pattern, Zone};
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[function("to_json", 1..=2, to_json), function("to_csv", 1..=2, to_csv)];

const FORMATS: &str = "dateFormat timestampFormat timestampNTZFormat timeZone";

/// Appends one row's value.
type Writer = Box<dyn Fn(usize, &mut String)>;

struct Style {
    zone: Zone,
    date: Pattern,
    instant: Pattern,
    wall: Pattern,
    skips_nulls: bool,
}

impl Style {
    fn new(call: &Call, options: &Options) -> Result<Self> {
        let pattern = |name, default| Pattern::new(options.get(name).unwrap_or(default));
        Ok(Self {
            zone: options.get("timeZone").map_or(Ok(call.env.zone), Zone::parse)?,
            date: pattern("dateFormat", "yyyy-MM-dd")?,
            instant: pattern("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?,
            wall: pattern("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSS")?,
            skips_nulls: options.flag("ignoreNullFields", true)?,
        })
    }

    fn texts(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match values.data_type() {
            Date32 => {
                map_array::<Date, _>(values, |date| self.date.format(i64::from(date.0).checked_mul(DAY)?, Zone::UTC))
            }
            Timestamp(_, Some(_)) => map_array::<Instant, _>(values, |time| self.instant.format(time.0, self.zone)),
            Timestamp(_, None) => map_array::<Wall, _>(values, |time| self.wall.format(time.0, Zone::UTC)),
            Binary => map_array::<Bytes, _>(values, |bytes| BASE64_STANDARD.encode(bytes)),
            _ => Caster { zone: self.zone, on_failure: OnFailure::Null, units: None }.cast(values, &Utf8),
        }
    }

    fn json(&self, values: &ArrayRef) -> Result<Writer> {
        let write: Writer = match values.data_type() {
            Struct(_) => self.object(values)?,
            List(_) => sequence(Lists::new(values), ['[', ']'], self.json(values.as_list::<i32>().values())?),
            Map(..) => {
                let (keys, item) =
                    (to_strings(values.as_map().keys(), self.zone)?, self.json(values.as_map().values())?);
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

fn to_json(call: Call) -> Result<Value> {
    if !call.type_of(0).is_nested() {
        return Err(call.mismatch(0, "a struct, an array or a map"));
    }
    let options = Options::of(&call, 1, &format!("{FORMATS} ignoreNullFields"))?;
    let style = Style::new(&call, &options)?;
    Ok(kernel(call.name, (options, style.zone), vec![call.arg(0)], Utf8, move |args| {
        let values = args.array(0)?;
        let write = style.json(&values)?;
        String::collect(args.rows, |row| {
            let mut text = String::new();
            write(row, &mut text);
            check_size(text.len()).map(|()| values.is_valid(row).then_some(text))
        })
    }))
}

fn to_csv(call: Call) -> Result<Value> {
    if !matches!(call.type_of(0), DataType::Struct(_)) {
        return Err(call.mismatch(0, "a struct"));
    }
    let options = Options::of(&call, 1, &format!("{FORMATS} sep delimiter quote escape nullValue"))?;
    let (style, [separator, quote, escape]) = (Style::new(&call, &options)?, options.marks()?.map(char::from));
    let null = options.get("nullValue").unwrap_or("").to_owned();
    let cell = move |text: Option<&str>| match text.map(str::trim) {
        None => null.clone(),
        Some(text) if text.is_empty() || text.contains([separator, quote, '\n', '\r']) => {
            let escaped: String = text
                .chars()
                .flat_map(|c| (c == quote || c == escape).then_some(escape).into_iter().chain([c]))
                .collect();
            format!("{quote}{escaped}{quote}")
        }
        Some(text) => text.to_owned(),
    };
    Ok(kernel(call.name, (options, style.zone), vec![call.arg(0)], Utf8, move |args| {
        let values = args.array(0)?;
        let columns =
            values.as_struct().columns().iter().map(|column| style.texts(column)).collect::<Result<Vec<_>>>()?;
        let line = |row| columns.iter().map(|column| cell(Text::getter(column)(row))).join(&separator.to_string());
        String::collect(args.rows, |row| Ok(values.is_valid(row).then(|| line(row))))
    }))
}
