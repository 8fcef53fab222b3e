//! Taking digits and signs off the start of a text.

pub(super) fn eat(text: &mut &str, c: char) -> bool {
    text.strip_prefix(c).map(|rest| *text = rest).is_some()
}

/// Takes between `least` and `most` digits from the front of `text`.
#[inline]
pub(super) fn number(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let digits = text.bytes().take(most).take_while(u8::is_ascii_digit);
    let (length, value) =
        digits.fold((0, 0), |(length, value), digit| (length + 1, value * 10 + i64::from(digit - b'0')));
    (length >= least).then(|| {
        *text = &text[length..];
        value
    })
}
