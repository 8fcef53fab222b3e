//! Taking digits and signs off the start of a text.

pub(super) fn eat(text: &mut &str, c: char) -> bool {
    text.strip_prefix(c).map(|rest| *text = rest).is_some()
}

/// Takes between `least` and `most` digits from the front of `text`.
pub(super) fn number(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let length = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    (length >= least).then(|| {
        *text = rest;
        digits.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
    })
}
