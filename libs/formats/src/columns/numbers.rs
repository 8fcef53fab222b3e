//! Numbers as people write them, and what it takes to hold one without loss.

use std::borrow::Cow;

use crate::scalars::count_digits;

/// The size of a number that is written like `-12.5e3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digits {
    /// Before and after the point, as written.
    pub whole: usize,
    pub fraction: usize,
    pub has_exponent: bool,
}

impl Digits {
    #[inline]
    pub fn of(number: &str) -> Option<Self> {
        let bytes = number.strip_prefix(['-', '+']).unwrap_or(number).as_bytes();
        let whole = count_digits(bytes);
        let rest = bytes[whole..].strip_prefix(b".").unwrap_or(&bytes[whole..]);
        let fraction = count_digits(rest);
        let has_exponent = match &rest[fraction..] {
            [] => false,
            [b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..]
                if !power.is_empty() && count_digits(power) == power.len() =>
            {
                true
            }
            _ => return None,
        };
        (whole + fraction > 0).then_some(Self { whole, fraction, has_exponent })
    }

    /// Whether it starts as a postcode or a telephone number does, with something that a number would not keep.
    #[inline]
    pub fn is_a_code(number: &str) -> bool {
        match number.as_bytes() {
            [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..] => true,
            [b'+', rest @ ..] => rest.iter().all(u8::is_ascii_digit),
            _ => false,
        }
    }

    /// Whether a double gives back every digit.
    pub fn fit_a_double(number: &str) -> bool {
        let Some(size) = Self::of(number) else { return false };
        // Programs print doubles with up to 17 digits. Only in a large number would the last of them be missed.
        let zeros = number
            .bytes()
            .take_while(|byte| matches!(byte, b'-' | b'+' | b'0' | b'.'))
            .filter(|byte| *byte == b'0')
            .count();
        let count = size.whole + size.fraction - zeros;
        if !size.has_exponent && zeros < 100 && (count <= 15 || (size.whole <= 9 && count <= 17)) {
            return true;
        }
        let significant = |text: &str| {
            let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
            mantissa.replace(['-', '+', '.'], "").trim_matches('0').to_owned()
        };
        let (digits, value) = (significant(number), number.parse::<f64>().unwrap_or(f64::NAN));
        let is_count = size.fraction == 0 && !size.has_exponent;
        match digits.len() {
            0 => true,
            _ if !value.is_finite() || (is_count && value.abs() > 2_f64.powi(53)) => false,
            length @ ..=20 => {
                significant(&format!("{value:e}")) == digits
                    || significant(&format!("{value:.*e}", length - 1)) == digits
            }
            _ => false,
        }
    }
}

/// Digits alone, with no zero in front and too few to overflow. Every spelling reads those alike.
#[inline(always)]
pub(super) fn usual_integer(text: &str) -> Option<i64> {
    let bytes = text.as_bytes();
    if !matches!(bytes, [b'1'..=b'9', ..] | [b'0']) || bytes.len() > 18 {
        return None;
    }
    bytes.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))
}

/// A number without its group marks and with a decimal point, if it can be read in only one way.
/// `1,234` can be only where the comma is known to be the decimal mark, and `1.234` only where it is not.
pub fn plain_number(text: &str, decimal_comma: bool) -> Option<Cow<'_, str>> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if Digits::of(text).is_some() {
        return (!decimal_comma || !is_grouped(unsigned, '.')).then_some(text.into());
    }
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) || text.len() > 100 {
        return None;
    }
    let rewrite = |group: char, mark: char| {
        let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
        let has_groups = whole.contains(group);
        // A lone comma before three digits could be either mark.
        let is_clear =
            !is_grouped(unsigned, ',') || unsigned.matches(',').count() > 1 || (decimal_comma && mark == ',');
        let fits = is_clear && (!has_groups || is_grouped(whole, group)) && !fraction.contains(group);
        let number = fits.then(|| text.replace(group, "").replace(mark, "."))?;
        Digits::of(&number).map(|_| Cow::Owned(number))
    };
    [(',', '.'), ('.', ','), ('\u{a0}', ','), ('\u{202f}', ','), ('\'', '.')]
        .into_iter()
        .find_map(|(group, mark)| rewrite(group, mark))
}

/// Like `12,345,678`.
fn is_grouped(whole: &str, group: char) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    whole.split_once(group).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len())
            && is_digits(first)
            && !first.starts_with('0')
            && rest.split(group).all(|part| part.len() == 3 && is_digits(part))
    })
}
