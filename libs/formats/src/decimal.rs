//! Decimals with Spark's result types and rounding. A value is its digits as an integer; its type says where the point is.

use arrow::datatypes::{DataType, i256};

pub const MAX_DIGITS: i32 = 38;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
    Down,
}

/// The precision and scale that hold every value of an integer or decimal type.
pub fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        DataType::Decimal128(precision, scale) => (i32::from(*precision), i32::from(*scale)),
        _ => return None,
    })
}

pub fn bounded(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(precision.clamp(1, MAX_DIGITS) as u8, scale.clamp(0, MAX_DIGITS) as i8)
}

/// The type of an arithmetic result. Beyond 38 digits it gives up digits after the point, but keeps six.
pub fn adjusted(precision: i32, scale: i32) -> DataType {
    if precision <= MAX_DIGITS {
        bounded(precision, scale)
    } else {
        bounded(MAX_DIGITS, (MAX_DIGITS - precision + scale).max(scale.min(6)))
    }
}

/// Ten to the power of each place.
pub const POWERS: [i128; MAX_DIGITS as usize + 1] = {
    let (mut powers, mut exponent) = ([1; MAX_DIGITS as usize + 1], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

pub fn power(exponent: i32) -> Option<i256> {
    match POWERS.get(usize::try_from(exponent).ok()?) {
        Some(small) => Some(i256::from_i128(*small)),
        None => i256::from_i128(10).checked_pow(exponent as u32),
    }
}

pub fn divide(value: i256, by: i256, rounding: Rounding) -> Option<i256> {
    let (quotient, rest) = match value.to_i128().zip(by.to_i128()) {
        Some((value, by)) => (i256::from_i128(value.checked_div(by)?), i256::from_i128(value % by)),
        None => (value.checked_div(by)?, value.checked_rem(by)?),
    };
    let negative = value.is_negative() != by.is_negative();
    let to_half = rest.wrapping_abs().cmp(&(by.wrapping_abs() - rest.wrapping_abs()));
    let away = match rounding {
        _ if rest == i256::ZERO => false,
        Rounding::HalfUp => to_half.is_ge(),
        Rounding::HalfEven => to_half.is_gt() || (to_half.is_eq() && quotient & i256::ONE == i256::ONE),
        Rounding::Floor => negative,
        Rounding::Ceiling => !negative,
        Rounding::Down => false,
    };
    Some(if away { quotient + if negative { i256::MINUS_ONE } else { i256::ONE } } else { quotient })
}

/// Moves the point. `None` on overflow.
pub fn rescale(value: i256, from: i32, to: i32, rounding: Rounding) -> Option<i256> {
    match to - from {
        0 => Some(value),
        _ if value == i256::ZERO => Some(value),
        more @ 1.. => value.checked_mul(power(more)?),
        // Nothing but the sign is left of a value that loses more digits than it can have.
        ..-76 => divide(value.signum(), power(2)?, rounding),
        fewer => divide(value, power(-fewer)?, rounding),
    }
}

/// The value, if it has no more than `precision` digits.
pub fn fit(value: i256, precision: i32) -> Option<i128> {
    value.to_i128().filter(|value| value.unsigned_abs() < POWERS[precision as usize] as u128)
}

/// Reads a number such as `-1.50e3` as its digits and their scale. Digits beyond the 70th only count for their place.
pub fn parse(text: &str) -> Option<(i256, i32)> {
    parse_plain(text.as_bytes()).or_else(|| parse_any(text))
}

/// Up to 18 digits and a point, as nearly all are.
fn parse_plain(text: &[u8]) -> Option<(i256, i32)> {
    let (mut value, mut point) = (0_i64, None);
    for (place, byte) in Some(text).filter(|text| text.len() <= 18 && !matches!(text, [] | [b'.']))?.iter().enumerate()
    {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(place + 1),
            _ => return None,
        }
    }
    Some((value.into(), point.map_or(0, |point| text.len() - point) as i32))
}

fn parse_any(text: &str) -> Option<(i256, i32)> {
    let (number, exponent) = text.split_once(['e', 'E']).map_or(Some((text, 0)), |(number, exponent)| {
        Some((number, exponent.parse::<i32>().ok()?.clamp(-30_000, 30_000)))
    })?;
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || text.len() > 1000 || !all.clone().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = all.skip_while(|byte| *byte == b'0');
    let count = significant.clone().count();
    let value = match count {
        ..=38 => i256::from_i128(significant.fold(0, |value, digit| value * 10 + i128::from(digit - b'0'))),
        _ => significant
            .take(70)
            .fold(i256::ZERO, |value, digit| value * i256::from(10) + i256::from(i32::from(digit - b'0'))),
    };
    let scale = fraction.len() as i32 - exponent - count.saturating_sub(70) as i32;
    Some((if number.starts_with('-') { -value } else { value }, scale))
}

/// Like Java, this starts from the shortest text that reads back as the same double, so 2.675 rounds up.
pub fn from_float(value: f64, scale: i32, rounding: Rounding) -> Option<i256> {
    let (digits, from) = parse(&format!("{value:e}"))?;
    rescale(digits, from, scale, rounding)
}

pub fn to_float(value: i256, scale: i32) -> f64 {
    match value.to_i128() {
        Some(small) if small.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) => small as f64 / 10_f64.powi(scale),
        _ => format!("{value}e{}", -scale).parse().unwrap_or(f64::NAN),
    }
}

/// As Java writes it, with an exponent if the number is below a millionth.
pub fn to_java_text(value: i128, scale: i32) -> String {
    let exponent = value.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 - scale;
    if exponent < -6 { format!("{}E{exponent}", to_text(value, scale + exponent)) } else { to_text(value, scale) }
}

pub fn to_text(value: i128, scale: i32) -> String {
    let digits = format!("{:0width$}", value.unsigned_abs(), width = scale as usize + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
    format!("{}{whole}{}{fraction}", if value < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}
