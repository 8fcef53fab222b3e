//! `format_number`, by the rules of Java's `DecimalFormat`.

use alluvium_core::{Error, Result};
use alluvium_formats::decimal::{self, Rounding};
use arrow::datatypes::DataType::Utf8;
use arrow::datatypes::i256;
use itertools::Itertools;

use super::{Call, Function, function};
use crate::Value;
use crate::lift::Text;

/// Java writes no more places of a double than this.
const MAX_PLACES: usize = 340;

pub(super) const FUNCTIONS: &[Function] = &[function("format_number", 2..=2, format_number)];

/// A pattern such as `$#,##0.00;($#,##0.00)`.
#[derive(Default)]
struct Layout {
    /// The text before and after the digits.
    around: [String; 2],
    /// The same for a negative number, if that is not written with a minus sign.
    around_negative: Option<[String; 2]>,
    /// How many places a percent or a per mille sign moves the point.
    shift: i32,
    /// The number of digits between commas, or 0.
    group: usize,
    least_whole: usize,
    most_whole: usize,
    least_places: usize,
    most_places: usize,
    always_has_point: bool,
    /// The least digits of the exponent, if there is one.
    exponent: Option<usize>,
}

impl Layout {
    fn with_places(places: usize) -> Self {
        let places = places.min(MAX_PLACES);
        Self { group: 3, least_whole: 1, least_places: places, most_places: places, ..Self::default() }
    }

    fn parse(pattern: &str) -> Result<Self> {
        if pattern.is_empty() {
            return Ok(Self::with_places(0));
        }
        let text = "((?:[^#0,.;']|'[^']*')*)";
        let shape = format!(r"^{text}([#,]*[0,]*)(?:\.(0*#*))?(?:E(0+))?{text}(?:;{text}[#0,.]*(?:E0+)?{text})?$");
        let parts = regex::Regex::new(&shape)?.captures(pattern);
        let parts = parts.filter(|parts| !parts[2].ends_with(',') && !parts[5].starts_with('E')).ok_or_else(|| {
            Error::invalid(format!("the number pattern `{pattern}` is not supported"))
                .with_help("write it like `#,##0.00`")
        })?;
        let (whole, places) = (&parts[2], parts.get(3).map(|places| places.as_str()));
        let (has_point, places) = (places.is_some(), places.unwrap_or_default());
        // Without any zero, the `#` beside the point counts as one.
        let implies_zero = has_point && !whole.contains('0') && !places.contains('0');
        let around = [plain_text(&parts[1]), plain_text(&parts[5])];
        let negative =
            parts.get(6).filter(|_| !pattern.ends_with(';')).map(|_| [plain_text(&parts[6]), plain_text(&parts[7])]);
        let unquoted = |sign: char| {
            [&parts[1], &parts[5]].iter().any(|text| text.split('\'').step_by(2).any(|part| part.contains(sign)))
        };
        Ok(Self {
            around_negative: negative.filter(|negative| *negative != around),
            around,
            shift: if unquoted('%') { 2 } else { 3 * i32::from(unquoted('‰')) },
            group: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
            least_whole: (whole.matches('0').count() + usize::from(implies_zero && !whole.is_empty())).min(MAX_PLACES),
            most_whole: whole.matches(['0', '#']).count().min(MAX_PLACES),
            least_places: (places.matches('0').count() + usize::from(implies_zero && whole.is_empty())).min(MAX_PLACES),
            most_places: places.len().min(MAX_PLACES),
            always_has_point: has_point && (places.is_empty() || whole.is_empty()),
            exponent: parts.get(4).map(|zeros| zeros.len().min(MAX_PLACES)),
        })
    }

    /// `number` is a number as CAST writes it.
    fn write(&self, number: &str, is_float: bool) -> Option<String> {
        let unsigned = number.trim_start_matches('-');
        let digits = match decimal::parse(unsigned) {
            None if number == "NaN" => return Some(number.to_owned()),
            None => "∞".to_owned(),
            Some((digits, scale)) => {
                let float =
                    unsigned.parse::<f64>().ok().filter(|_| is_float).map(|float| float * 10_f64.powi(self.shift));
                let (digits, scale) = float
                    .and_then(|float| decimal::parse(&format!("{float:e}")))
                    .unwrap_or((digits, scale - self.shift));
                match self.exponent {
                    Some(width) => self.with_exponent(digits, scale, float, width)?,
                    None => self.without_exponent(digits, scale, float)?,
                }
            }
        };
        let (sign, [before, after]) = match &self.around_negative {
            _ if unsigned == number => ("", &self.around),
            Some(around) => ("", around),
            None => ("-", &self.around),
        };
        Some(format!("{sign}{before}{digits}{after}"))
    }

    fn without_exponent(&self, digits: i256, scale: i32, float: Option<f64>) -> Option<String> {
        let places = self.most_places;
        let plain = match float {
            _ if scale <= places as i32 => with_point(digits, scale),
            // Whether it is a tie depends on the exact binary value.
            Some(float) => format!("{float:.places$}"),
            None => with_point(decimal::rescale(digits, scale, places as i32, Rounding::HalfEven)?, places as i32),
        };
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let fraction = format!("{:0<1$}", fraction.trim_end_matches('0'), self.least_places);
        let whole = format!("{:0>1$}", whole.trim_start_matches('0'), self.least_whole.max(fraction.is_empty().into()));
        let groups = whole.as_bytes().rchunks(if self.group == 0 { usize::MAX } else { self.group }).rev();
        Some(self.pointed(&groups.map(String::from_utf8_lossy).join(","), &fraction))
    }

    /// With more `#`s than zeros before the point, the exponent is a multiple of their number.
    fn with_exponent(&self, digits: i256, scale: i32, float: Option<f64>, width: usize) -> Option<String> {
        let (length, most) = (digits.to_string().len() as i32, (self.most_whole + self.most_places).max(1));
        let (digits, scale) = match float {
            _ if length <= most as i32 => (digits, scale),
            Some(float) => decimal::parse(&format!("{float:.*e}", most - 1))?,
            None => {
                (decimal::rescale(digits, length - most as i32, 0, Rounding::HalfEven)?, scale - length + most as i32)
            }
        };
        let (text, step) = (digits.to_string(), self.most_whole as i32);
        let magnitude = text.len() as i32 - scale;
        let is_stepped = self.most_whole > self.least_whole.max(1);
        let (exponent, whole) = match is_stepped {
            _ if digits == i256::ZERO => (0, if is_stepped { 1 } else { self.least_whole }),
            true => ((magnitude - 1).div_euclid(step) * step, (magnitude - 1).rem_euclid(step) as usize + 1),
            false => (magnitude - self.least_whole as i32, self.least_whole),
        };
        let text = format!("{:0<1$}", text.trim_end_matches('0'), whole.max(self.least_whole + self.least_places));
        let sign = if exponent < 0 { "-" } else { "" };
        Some(format!("{}E{sign}{:0width$}", self.pointed(&text[..whole], &text[whole..]), exponent.abs()))
    }

    fn pointed(&self, whole: &str, fraction: &str) -> String {
        [whole, if fraction.is_empty() && !self.always_has_point { "" } else { "." }, fraction].concat()
    }
}

/// The text around the digits, in which quotes make a sign plain and two quotes are one.
fn plain_text(written: &str) -> String {
    let part = |(index, text): (usize, &str)| {
        if index % 2 == 0 { text.replace("¤¤", "USD").replace('¤', "$") } else { text.to_owned() }
    };
    written.replace("''", "\0").split('\'').enumerate().map(part).join("").replace('\0', "'")
}

pub(super) fn with_point(digits: i256, scale: i32) -> String {
    let places = scale.max(0) as usize;
    let digits = format!("{:0>places$}{}", digits.to_string(), "0".repeat((-scale).max(0) as usize));
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{whole}.{fraction}")
}

fn format_number(mut call: Call) -> Result<Value> {
    let number = call.number(0)?;
    let is_float = number.data_type.is_floating();
    call.args[0] = if is_float { call.env.cast(number, &arrow::datatypes::DataType::Float64)? } else { number };
    if *call.type_of(1) == Utf8 {
        let layouts = call.prepared(1, Layout::parse)?;
        return call.map::<(Text, Text), _>(move |(number, pattern)| {
            layouts.with(pattern, |layout| layout.write(number, is_float))
        });
    }
    call.map::<(Text, i32), _>(move |(number, places)| {
        Layout::with_places(places.try_into().ok()?).write(number, is_float)
    })
}
