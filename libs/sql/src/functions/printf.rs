//! `format_string`, by the rules of Java's `Formatter`.

use alluvium_api::{Error, Result};
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use arrow::datatypes::i256;
use itertools::Itertools;

use super::formats::with_point;
use super::{Call, Function, MANY, function};
use crate::Value;
use crate::decimal::{self, Rounding};
use crate::lift::{In, Out, Text, check_size};

pub(super) const FUNCTIONS: &[Function] = &[function("format_string, printf", 1..=MANY, format_string)];

/// Text, and the place for a value that follows it.
struct Part {
    text: String,
    place: Option<Place>,
}

struct Place {
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn format_string(call: Call) -> Result<Value> {
    let (formats, types) = (call.prepared(0, parse)?, call.args.iter().map(|arg| arg.data_type.clone()).collect_vec());
    let texts = call.args.iter().map(|arg| call.env.cast(arg.clone(), &Utf8)).collect::<Result<_>>()?;
    Ok(crate::kernel(call.name, types.clone(), texts, Utf8, move |args| {
        let columns = args.arrays()?;
        let write = |parts: &Vec<Part>, row: usize| {
            let mut result = String::new();
            for Part { text, place } in parts {
                result.push_str(text);
                let Some(place) = place else { continue };
                let column = columns.get(place.argument).filter(|_| place.argument > 0);
                let column = column.ok_or_else(|| Error::failed("a format has more places than there are values"))?;
                result += &place.write(Text::getter(column)(row), &types[place.argument])?;
                check_size(result.len())?;
            }
            Ok(result)
        };
        let format = Text::getter(&columns[0]);
        String::collect(args.rows, |row| {
            format(row).map(|format| formats.with(format, |parts| write(parts, row))?).transpose()
        })
    }))
}

fn parse(format: &str) -> Result<Vec<Part>> {
    let shape =
        regex::Regex::new(r"%(?:(?:([0-9]{1,4})\$)?([-+ 0,(]*)([0-9]{1,4})?(?:\.([0-9]{1,4}))?([sSdfeExXobBcn%]))?")?;
    let (mut parts, mut copied, mut unnumbered) = (Vec::new(), 0, 1..);
    for found in shape.captures_iter(format) {
        let (whole, number) = (found.get_match(), |group| found.get(group)?.as_str().parse::<usize>().ok());
        let text = format[std::mem::replace(&mut copied, whole.end())..whole.start()].to_owned();
        parts.push(match found.get(5).and_then(|conversion| conversion.as_str().parse().ok()) {
            Some('%') => Part { text: text + "%", place: None },
            Some('n') => Part { text: text + "\n", place: None },
            Some(conversion) => {
                let argument = number(1).or_else(|| unnumbered.next()).unwrap_or_default();
                let (flags, width) = (found[2].to_owned(), number(3).unwrap_or(0));
                Part { text, place: Some(Place { argument, flags, width, precision: number(4), conversion }) }
            }
            None => {
                return Err(Error::invalid(format!("the format `{format}` is not supported"))
                    .with_help("use %s, %d, %f, %e, %x, %o, %b, %c or %%, with a width and precision of up to 9999"));
            }
        });
    }
    parts.push(Part { text: format[copied..].to_owned(), place: None });
    Ok(parts)
}

impl Place {
    /// `value` is as CAST writes it.
    fn write(&self, value: Option<&str>, data_type: &DataType) -> Result<String> {
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>();
        let text = match (self.conversion.to_ascii_lowercase(), value) {
            ('b', _) => Some(cut(value.map_or("false", |value| if *data_type == Boolean { value } else { "true" }))),
            ('s', _) | (_, None) => Some(cut(value.unwrap_or("null"))),
            (conversion, Some(value)) => self.number(conversion, value, data_type),
        };
        let name = || alluvium_api::rows::type_name(data_type);
        let text =
            text.ok_or_else(|| Error::failed(format!("%{} cannot write a value of type {}", self.conversion, name())))?;
        let (text, width) = (if self.conversion.is_uppercase() { text.to_uppercase() } else { text }, self.width);
        Ok(if self.flags.contains('-') { format!("{text:<width$}") } else { format!("{text:>width$}") })
    }

    fn number(&self, conversion: char, value: &str, data_type: &DataType) -> Option<String> {
        let unsigned = value.trim_start_matches('-');
        let bits = || Some(value.parse::<i64>().ok()? as u64 & (u64::MAX >> (64 - 8 * data_type.primitive_width()?)));
        let (places, is_integer) = (self.precision.unwrap_or(6), data_type.is_integer());
        let digits = match conversion {
            'c' if is_integer => return char::from_u32(value.parse().ok()?).map(String::from),
            'x' if is_integer => return Some(self.signed(format!("{:x}", bits()?), false)),
            'o' if is_integer => return Some(self.signed(format!("{:o}", bits()?), false)),
            'd' if is_integer => unsigned.to_owned(),
            'f' | 'e' if data_type.is_numeric() && !is_integer => match decimal::parse(unsigned) {
                None => return Some(value.to_owned()),
                Some((digits, scale)) if conversion == 'f' => fixed(digits, scale, places)?,
                Some((digits, scale)) => scientific(digits, scale, places)?,
            },
            _ => return None,
        };
        Some(self.signed(digits, value.starts_with('-')))
    }

    fn signed(&self, mut digits: String, is_negative: bool) -> String {
        if self.flags.contains(',') {
            let whole = digits.find('.').unwrap_or(digits.len());
            (1..whole).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
        }
        let (before, after) = match is_negative {
            true if self.flags.contains('(') => ("(", ")"),
            true => ("-", ""),
            false => (["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or(""), ""),
        };
        let width = if self.flags.contains('0') { self.width.saturating_sub(before.len() + after.len()) } else { 0 };
        format!("{before}{digits:0>width$}{after}")
    }
}

fn fixed(digits: i256, scale: i32, places: usize) -> Option<String> {
    let kept = scale.min(places as i32);
    let text = with_point(decimal::rescale(digits, scale, kept, Rounding::HalfUp)?, kept);
    let (whole, fraction) = text.split_once('.')?;
    Some(if places == 0 { format!("{whole:0>1}") } else { format!("{whole:0>1}.{fraction:0<places$}") })
}

fn scientific(digits: i256, scale: i32, places: usize) -> Option<String> {
    let mut exponent = if digits == i256::ZERO { 0 } else { digits.to_string().len() as i32 - 1 - scale };
    if fixed(digits, scale + exponent, places)?.starts_with("10") {
        exponent += 1;
    }
    Some(format!("{}e{exponent:+03}", fixed(digits, scale + exponent, places)?))
}
