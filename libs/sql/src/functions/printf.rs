//! `format_string`, by the rules of Java's `Formatter`.

use alluvium_core::{Error, Result};
use alluvium_formats::decimal::{self, Rounding};
use alluvium_formats::limits::check_size;
use arrow::array::make_array;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::i256;
use chrono::{DateTime, Datelike};
use itertools::Itertools;

use super::formats::with_point;
use super::{Call, Function, MANY, function};
use crate::Value;
use crate::lift::{In, Out, Text};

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
    /// What `%t` writes of a time.
    field: Option<char>,
}

/// Spark hands Java its own forms of values: dates, times and intervals are counts.
fn as_given(call: &Call, index: usize) -> Result<Value> {
    let count = match call.type_of(index) {
        _ if index == 0 => return call.typed(0, &Utf8),
        Date32 | Interval(arrow::datatypes::IntervalUnit::YearMonth) => Int32,
        Timestamp(..) | Duration(_) => Int64,
        other if other.is_nested() || other.is_temporal() || *other == Binary => {
            return Err(call.mismatch(index, "a number or a string").with_help("CAST it to STRING"));
        }
        _ => return Ok(call.arg(index)),
    };
    Ok(crate::kernel("count_of", (), vec![call.arg(index)], count.clone(), move |args| {
        Ok(make_array(args.array(0)?.to_data().into_builder().data_type(count.clone()).build()?))
    }))
}

fn format_string(call: Call) -> Result<Value> {
    let values = (0..call.args.len()).map(|index| as_given(&call, index)).collect::<Result<Vec<_>>>()?;
    let (formats, types) = (call.prepared(0, parse)?, values.iter().map(|arg| arg.data_type.clone()).collect_vec());
    let texts = values.into_iter().map(|value| call.env.cast(value, &Utf8)).collect::<Result<_>>()?;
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
    let shape = regex::Regex::new(
        r"%(?:(?:([0-9]{1,4})\$)?([-+ 0,(#<]*)([0-9]{1,4})?(?:\.([0-9]{1,4}))?([tT][a-zA-Z]|[sSdfeEgGaAxXobBcChHn%]))?",
    )?;
    let (mut parts, mut copied, mut unnumbered, mut argument) = (Vec::new(), 0, 1.., 0);
    for found in shape.captures_iter(format) {
        let (whole, number) = (found.get_match(), |group| found.get(group)?.as_str().parse::<usize>().ok());
        let text = format[std::mem::replace(&mut copied, whole.end())..whole.start()].to_owned();
        let mut letters = found.get(5).map_or("", |letters| letters.as_str()).chars();
        let Some(conversion) = letters.next() else {
            return Err(Error::invalid(format!("the format `{format}` is not supported")).with_help(
                "use Java's conversions, such as %s, %d or %.2f, with a width and precision of up to 9999",
            ));
        };
        let (flags, width) = (found[2].to_owned(), number(3).unwrap_or(0));
        let place = Place { argument, flags, width, precision: number(4), conversion, field: letters.next() };
        parts.push(match conversion {
            '%' => Part { text: text + &place.justified("%"), place: None },
            'n' => Part { text: text + "\n", place: None },
            _ if place.flags.contains('<') => Part { text, place: Some(place) },
            _ => {
                argument = number(1).or_else(|| unnumbered.next()).unwrap_or_default();
                Part { text, place: Some(Place { argument, ..place }) }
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
            ('h', Some(value)) => hash_code(value, data_type).map(|code| cut(&format!("{code:x}"))),
            ('t', Some(value)) => {
                self.field.filter(|_| *data_type == Int64).and_then(|field| time(value.parse().ok()?, field))
            }
            (conversion, Some(value)) if data_type.is_integer() => self.integer(conversion, value, data_type),
            (conversion, Some(value)) if *data_type == Float32 => value
                .parse::<f32>()
                .ok()
                .and_then(|float| self.fraction(conversion, &format!("{:e}", f64::from(float)))),
            (conversion, Some(value)) => self.fraction(conversion, value).filter(|_| data_type.is_numeric()),
        };
        let name = || alluvium_core::rows::type_name(data_type);
        let text =
            text.ok_or_else(|| Error::failed(format!("%{} cannot write a value of type {}", self.conversion, name())))?;
        Ok(self.justified(&if self.conversion.is_uppercase() { text.to_uppercase() } else { text }))
    }

    /// Java measures the width in UTF-16 units.
    fn justified(&self, text: &str) -> String {
        let spaces = " ".repeat(self.width.saturating_sub(text.encode_utf16().count()));
        if self.flags.contains('-') { [text, &spaces] } else { [&spaces, text] }.concat()
    }

    fn integer(&self, conversion: char, value: &str, data_type: &DataType) -> Option<String> {
        let bits = value.parse::<i64>().ok()? as u64 & (u64::MAX >> (64 - 8 * data_type.primitive_width()?));
        let radix = |mark| if self.flags.contains('#') { mark } else { "" };
        match conversion {
            'c' => char::from_u32(value.parse().ok()?).map(String::from),
            'x' => Some(self.signed(radix("0x"), format!("{bits:x}"), false)),
            'o' => Some(self.signed(radix("0"), format!("{bits:o}"), false)),
            'd' => Some(self.signed("", value.trim_start_matches('-').to_owned(), value.starts_with('-'))),
            _ => None,
        }
    }

    fn fraction(&self, conversion: char, value: &str) -> Option<String> {
        let (unsigned, is_negative, places) =
            (value.trim_start_matches('-'), value.starts_with('-'), self.precision.unwrap_or(6));
        let text = match (conversion, decimal::parse(unsigned)) {
            ('f' | 'e' | 'g' | 'a', None) if unsigned == "NaN" => return Some(unsigned.to_owned()),
            ('f' | 'e' | 'g' | 'a', None) => return Some(self.signs(is_negative).join("Infinity")),
            ('f', Some((digits, scale))) if places == 0 && self.flags.contains('#') => fixed(digits, scale, 0)? + ".",
            ('f', Some((digits, scale))) => fixed(digits, scale, places)?,
            ('e', Some((digits, scale))) => scientific(digits, scale, places)?,
            ('g', Some((digits, scale))) => general(digits, scale, places.max(1))?,
            ('a', _) => {
                return Some(self.signed("0x", hexadecimal(unsigned.parse().ok()?, self.precision), is_negative));
            }
            _ => return None,
        };
        Some(self.signed("", text, is_negative))
    }

    /// What stands before and after a number.
    fn signs(&self, is_negative: bool) -> [&'static str; 2] {
        match is_negative {
            true if self.flags.contains('(') => ["(", ")"],
            true => ["-", ""],
            false => [["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or(""), ""],
        }
    }

    fn signed(&self, radix: &str, mut digits: String, is_negative: bool) -> String {
        if self.flags.contains(',') {
            let whole = digits.find(['.', 'e']).unwrap_or(digits.len());
            (1..whole).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
        }
        let [before, after] = self.signs(is_negative);
        let taken = before.len() + radix.len() + after.len();
        let width = if self.flags.contains('0') { self.width.saturating_sub(taken) } else { 0 };
        format!("{before}{radix}{digits:0>width$}{after}")
    }
}

/// Java's `hashCode` of the value as Spark holds it.
fn hash_code(value: &str, data_type: &DataType) -> Option<u32> {
    let fold = |bits: u64| (bits ^ (bits >> 32)) as u32;
    Some(match data_type {
        Utf8 => super::hashes::murmur3(value.as_bytes(), 42) as u32,
        Boolean => [1237, 1231][usize::from(value == "true")],
        Int8 | Int16 | Int32 => value.parse::<i32>().ok()? as u32,
        Int64 => fold(value.parse::<i64>().ok()? as u64),
        Float32 => value.parse::<f32>().ok()?.to_bits(),
        Float64 => fold(value.parse::<f64>().ok()?.to_bits()),
        _ => return None,
    })
}

/// One field of `%t`, of milliseconds since 1970 in UTC.
fn time(millis: i64, field: char) -> Option<String> {
    let time = DateTime::from_timestamp_millis(millis).filter(|time| time.year() > 1582)?;
    let pattern = match field {
        'H' | 'I' | 'M' | 'S' | 'z' | 's' | 'B' | 'b' | 'h' | 'A' | 'a' | 'y' | 'j' | 'm' | 'd' | 'R' | 'T' | 'D' => {
            format!("%{field}")
        }
        'k' | 'l' | 'e' => format!("%-{field}"),
        'L' => "%3f".to_owned(),
        'N' => "%9f".to_owned(),
        'p' => "%P".to_owned(),
        'r' => "%I:%M:%S %p".to_owned(),
        'Z' => "UTC".to_owned(),
        'Q' => millis.to_string(),
        'Y' => time.year().to_string(),
        'C' => (time.year() / 100).to_string(),
        'F' => format!("{}-%m-%d", time.year()),
        'c' => format!("%a %b %d %T UTC {}", time.year()),
        _ => return None,
    };
    Some(time.format(&pattern).to_string())
}

/// `%a`, without the sign and `0x`.
fn hexadecimal(value: f64, precision: Option<usize>) -> String {
    let (fraction, biased) = (value.to_bits() & ((1 << 52) - 1), (value.to_bits() >> 52) as i32);
    let (mut bits, mut exponent) = match biased {
        0 => (fraction, if fraction == 0 { 0 } else { -1022 }),
        _ => (fraction | (1 << 52), biased - 1023),
    };
    if let Some(places @ ..13) = precision.filter(|_| bits != 0) {
        let (spare, unit) = (bits.leading_zeros() - 11, 1 << (52 - 4 * places.max(1)));
        (bits, exponent) = (bits << spare, exponent - spare as i32);
        bits = (bits + unit / 2 - 1 + (bits / unit) % 2) / unit * unit;
        if bits >> 53 == 1 {
            (bits, exponent) = (bits >> 1, exponent + 1);
        }
    }
    let digits = format!("{bits:014x}");
    format!("{}.{:0<2$}p{exponent}", &digits[..1], digits[1..].trim_end_matches('0'), precision.unwrap_or(1).max(1))
}

/// `%g`, with this many significant digits.
fn general(digits: i256, scale: i32, significant: usize) -> Option<String> {
    let text = scientific(digits, scale, significant - 1)?;
    match text.split_once('e')?.1.parse::<i32>().ok()? {
        exponent if (-4..significant as i32).contains(&exponent) => {
            fixed(digits, scale, (significant as i32 - 1 - exponent) as usize)
        }
        _ => Some(text),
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
