//! Booleans and floats as Java reads and writes them.

use std::fmt::{Display, LowerExp};

use crate::time::trimmed;

pub fn parse_boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| trimmed(text).eq_ignore_ascii_case(word));
    if is_any(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        is_any(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// As Java trims a number.
pub fn bare(text: &str) -> &str {
    text.trim_matches(|c: char| c <= ' ')
}

/// Takes Java's forms too, such as `1.5d` and `0x1.8p1`.
pub fn parse_float<T: std::str::FromStr>(text: &str) -> Option<T> {
    let text = bare(text);
    if let Some(word) = text.strip_prefix(['+', '-']).filter(|word| word.starts_with(['n', 'N'])) {
        return word.parse().ok().filter(|_| word == "NaN");
    }
    text.parse().ok().or_else(|| {
        let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
        number.ends_with(|c: char| c.is_ascii_digit() || c == '.').then_some(())?;
        number.parse().ok().or_else(|| hexadecimal_float(number)?.to_string().parse().ok())
    })
}

fn hexadecimal_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, power) = unsigned.strip_prefix('0')?.strip_prefix(['x', 'X'])?.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let size = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok().filter(|_| !digits.contains('+'))?;
    let size =
        libm::scalbn(size as f64, power.parse::<i32>().ok()?.saturating_sub(4 * fraction.len().min(1000) as i32));
    Some(if text.starts_with('-') { -size } else { size })
}

/// As Java writes it: `1.0`, `1.0E7`, `NaN`, `Infinity`.
pub fn float_text<T: Display + LowerExp + Into<f64> + Copy>(value: T) -> String {
    let size = value.into().abs();
    if size.is_infinite() {
        return if value.into() < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    let text = if size == 0.0 || (1e-3..1e7).contains(&size) { value.to_string() } else { format!("{value:e}") };
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, ""));
    let point = if digits.contains('.') || size.is_nan() { "" } else { ".0" };
    format!("{digits}{point}{}{exponent}", if exponent.is_empty() { "" } else { "E" })
}

/// The digits that `bytes` start with, counted eight at a time.
#[inline(always)]
pub(crate) fn count_digits(bytes: &[u8]) -> usize {
    const EACH: u64 = u64::MAX / 255;
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        // A digit is now under 10. Adding 118 takes any other byte to 128, and a carry can only come from such a byte.
        let values = u64::from_le_bytes(*word) ^ (EACH * u64::from(b'0'));
        let others = (values | values.wrapping_add(EACH * 118)) & (EACH << 7);
        if others != 0 {
            return index * 8 + others.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
}
