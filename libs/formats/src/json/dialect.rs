//! What a reader takes beyond standard JSON.

use std::borrow::Cow;

/// What the scanner takes as it stands.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub single_quotes: bool,
    /// A bit for each control character that a string may have without an escape.
    pub controls: u32,
    /// Numbers that have no digits.
    pub words: &'static [&'static str],
}

impl Dialect {
    pub const STANDARD: Self = Self { single_quotes: false, controls: 0, words: &[] };
    /// That of `get_json_object` and its like.
    pub const OF_PATHS: Self = Self { single_quotes: true, controls: u32::MAX, words: &[] };
}

impl Default for Dialect {
    fn default() -> Self {
        Self { single_quotes: true, controls: 1 << b'\t', words: &["NaN", "Infinity", "-Infinity"] }
    }
}

/// What has to be rewritten before the scanner takes it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Repairs {
    pub comments: bool,
    pub bare_names: bool,
    pub leading_zeros: bool,
    pub any_escape: bool,
}

impl Repairs {
    pub fn apply(self, mut text: &str) -> Cow<'_, str> {
        if self == Self::default() {
            return text.into();
        }
        let is_in_name = |c: char| c.is_alphanumeric() || "_$@#*+-".contains(c);
        let (mut out, mut open, mut expects_name) = (String::with_capacity(text.len()), Vec::new(), false);
        while let Some(first) = text.chars().next() {
            if let Some(rest) = after_comment(text).filter(|_| self.comments) {
                out.push(' ');
                text = rest;
                continue;
            } else if first == '"' || first == '\'' {
                text = self.string(text, first, &mut out);
            } else if is_in_name(first) {
                let word;
                (word, text) = text.split_at(text.find(|c| !is_in_name(c) && c != '.').unwrap_or(text.len()));
                match expects_name && self.bare_names && !word.contains('.') {
                    true => out.extend(["\"", word, "\""]),
                    false => self.number(word, &mut out),
                }
            } else {
                out.push(first);
                text = &text[first.len_utf8()..];
            }
            match first {
                '{' | '[' => open.push(first),
                '}' | ']' => drop(open.pop()),
                _ if first.is_ascii_whitespace() => continue,
                _ => {}
            }
            expects_name = matches!(first, '{' | ',') && open.last() == Some(&'{');
        }
        out.into()
    }

    fn number(self, word: &str, out: &mut String) {
        let mut digits = word.strip_prefix('-').inspect(|_| out.push('-')).unwrap_or(word);
        while self.leading_zeros && matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]) {
            digits = &digits[1..];
        }
        out.push_str(digits);
    }

    /// Copies the string that the text starts with, and returns the rest.
    fn string<'a>(self, text: &'a str, quote: char, out: &mut String) -> &'a str {
        let mut chars = text[1..].chars();
        out.push(quote);
        while let Some(next) = chars.next() {
            match (next == '\\').then(|| chars.next()).flatten() {
                Some(other) if self.any_escape && !"\"\\/bfnrtu".contains(other) => match other {
                    ..='\'' => out.push_str(&format!("\\u{:04x}", u32::from(other))),
                    _ => out.push(other),
                },
                escaped => out.extend([next].into_iter().chain(escaped)),
            }
            if next == quote {
                break;
            }
        }
        chars.as_str()
    }
}

/// A comment that is never closed takes all that is left.
fn after_comment(text: &str) -> Option<&str> {
    let rest = match text.get(..2)? {
        "//" => text.split_once(['\n', '\r']),
        "/*" => text[2..].split_once("*/"),
        _ => return None,
    };
    Some(rest.map_or("", |(_, rest)| rest))
}
