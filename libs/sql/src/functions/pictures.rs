//! `to_number` and `to_char`: numbers read and written by a picture of their digits.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_formats::decimal;
use arrow::array::{AsArray, Decimal128Array};
use arrow::datatypes::DataType::{Binary, Date32, Time64, Timestamp, Utf8};

use super::{Call, Function, encodings, function, rounding, timestamps};
use crate::Value;
use crate::lift::Text;

pub(super) const FUNCTIONS: &[Function] = &[
    function("to_number, try_to_number", 2..=2, to_number),
    function("to_char, to_varchar", 2..=2, |c| match c.type_of(0) {
        Date32 | Timestamp(..) | Time64(_) => timestamps::format(c),
        Binary => encodings::binary_to_text(c),
        _ => to_char(c),
    }),
];

/// A format of `to_number` and `to_char`, such as `S$9,990.99`.
struct Picture {
    /// `S`, `MI`, `PR` or nothing, and whether it comes first.
    sign: String,
    sign_leads: bool,
    /// Whether there is a dollar sign, and whether it comes first.
    dollar: Option<bool>,
    whole: String,
    fraction: Option<String>,
}

impl Picture {
    fn of(call: &Call) -> Result<Self> {
        let written = call.constant_text(1)?;
        let format = written.to_uppercase().replace('G', ",").replace('D', ".");
        let shape = regex::Regex::new(r"^(S|MI)?(\$)?([09]+(?:,[09]+)*)?(?:\.([09]*))?(\$)?(S|MI|PR)?$")?;
        let digits = format.matches(['0', '9']).count();
        let is_valid = |parts: &regex::Captures| {
            (1..=38).contains(&digits)
                && parts.get(1).and(parts.get(6)).is_none()
                && parts.get(2).and(parts.get(5)).is_none()
        };
        let invalid =
            || call.error(format!("cannot use the format `{written}`")).with_help("write it like `S$9,990.99`");
        let parts = shape.captures(&format).filter(is_valid).ok_or_else(invalid)?;
        let text = |index: usize| parts.get(index).map(|part| part.as_str().to_owned());
        Ok(Self {
            sign: text(1).or(text(6)).unwrap_or_default(),
            sign_leads: text(1).is_some(),
            dollar: text(2).map(|_| true).or(text(5).map(|_| false)),
            whole: text(3).unwrap_or_default(),
            fraction: text(4),
        })
    }

    fn digits(&self) -> (usize, usize) {
        (self.whole.matches(['0', '9']).count(), self.fraction.as_ref().map_or(0, String::len))
    }

    fn read(&self, text: &str) -> Option<i128> {
        let text = text.replace(char::is_whitespace, "");
        let strip = |text, mark: char, leads: bool| {
            if leads { str::strip_prefix(text, mark) } else { str::strip_suffix(text, mark) }
        };
        let negative = match self.sign.as_str() {
            "" => None,
            "PR" => text.strip_prefix('<').and_then(|text| text.strip_suffix('>')),
            _ => strip(&text, '-', self.sign_leads),
        };
        let unsigned = negative.or(strip(&text, '+', self.sign_leads).filter(|_| self.sign == "S")).unwrap_or(&text);
        let number = self.dollar.map_or(Some(unsigned), |leads| strip(unsigned, '$', leads))?;
        let (whole, fraction) = number.split_once('.').filter(|_| self.fraction.is_some()).unwrap_or((number, ""));
        let mut groups = whole.rsplit(',');
        let groups_fit = self.whole.rsplit(',').all(|wanted| match groups.next().unwrap_or_default().len() {
            length if wanted.starts_with('0') => length == wanted.len(),
            length => length <= wanted.len(),
        });
        let (digits, scale) = (whole.replace(',', "") + fraction, self.digits().1);
        let is_valid = groups_fit && groups.next().is_none() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let size =
            digits.parse::<i128>().ok().filter(|_| is_valid)? * 10_i128.pow(scale.checked_sub(fraction.len())? as u32);
        Some(if negative.is_some() { -size } else { size })
    }

    /// `number` is a decimal as CAST writes it. A part that does not fit is written as `#`s.
    fn write(&self, number: &str) -> String {
        let unsigned = number.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let (whole, fraction, (before, after)) =
            (whole.trim_start_matches('0'), fraction.trim_end_matches('0'), self.digits());
        let fits = whole.len() <= before && fraction.len() <= after;

        let mut digits = if fits { format!("{whole:>before$}") } else { "#".repeat(before) }.into_bytes().into_iter();
        let (mut text, mut pads_with_zeros) = (String::new(), false);
        for (index, group) in self.whole.split(',').enumerate() {
            if index > 0 {
                text.push(if text.ends_with(|c: char| c.is_ascii_digit()) { ',' } else { ' ' });
            }
            pads_with_zeros |= group.starts_with('0');
            let digit = |byte| if byte == b' ' && pads_with_zeros { '0' } else { char::from(byte) };
            text.extend(digits.by_ref().take(group.len()).map(digit));
        }
        if self.fraction.is_some() {
            let follows_sign = if number.starts_with('-') {
                self.sign_leads || self.sign == "PR"
            } else {
                self.sign_leads && self.sign == "S"
            };
            if text.ends_with(' ') && !follows_sign {
                text.replace_range(text.len() - 1.., "0");
            }
            text += &if after == 0 {
                " ".to_owned()
            } else if fits {
                format!(".{fraction:0<after$}")
            } else {
                format!(".{}", "#".repeat(after))
            };
        }
        self.decorate(text, number.starts_with('-'))
    }

    fn decorate(&self, digits: String, is_negative: bool) -> String {
        let text = match self.dollar {
            Some(true) => format!("${digits}"),
            Some(false) => format!("{digits}$"),
            None => digits,
        };
        let sign = if is_negative {
            "-"
        } else if self.sign == "S" {
            "+"
        } else {
            " "
        };
        let (before, after) = match self.sign.as_str() {
            "" => ("", ""),
            "PR" if is_negative => ("<", ">"),
            "PR" => ("", "  "),
            _ if self.sign_leads => (sign, ""),
            _ => ("", sign),
        };
        let (padding, rest) = text.split_at(text.len() - text.trim_start().len());
        format!("{padding}{before}{rest}{after}")
    }
}

fn to_number(call: Call) -> Result<Value> {
    if call.is_null(1) {
        return Value::null(&decimal::bounded(10, 0));
    }
    let (picture, or_null) = (Picture::of(&call)?, call.name.starts_with("try_"));
    let (before, after) = picture.digits();
    let returns = decimal::bounded((before + after) as i32, after as i32);
    Ok(call.kernel(call.all_typed(&[Utf8, Utf8])?, returns.clone(), move |args| {
        let read = |text: &str| match picture.read(text) {
            None if !or_null => Err(Error::failed(format!("`{text}` does not match the number format"))
                .with_help("try_to_number gives NULL")),
            digits => Ok(digits),
        };
        let texts = args.array(0)?;
        let numbers = texts.as_string::<i32>().iter().map(|text| text.map_or(Ok(None), read));
        Ok(Arc::new(numbers.collect::<Result<Decimal128Array>>()?.with_data_type(returns.clone())))
    }))
}

fn to_char(mut call: Call) -> Result<Value> {
    if call.is_null(1) {
        return Value::null(&Utf8);
    }
    let (picture, number) = (Picture::of(&call)?, call.number(0)?);
    let exact = call.env.cast(number.clone(), &rounding::as_decimal(&number.data_type))?;
    call.args[0] = call.env.cast_with(exact, &Utf8, crate::cast::OnFailure::Error)?;
    call.map::<(Text, Text), _>(move |(number, _)| picture.write(number))
}
