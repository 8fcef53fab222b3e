//! JSON, read without allocating. A [`Scanner`] checks a text and notes where its values are; a [`Json`] is one of them.
//!
//! Numbers keep their spelling, so no digit is lost. Like Spark, it takes 'single quotes', `NaN` and `Infinity`.

mod dialect;
mod scanner;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt::Write;

use self::scanner::Token;

pub use dialect::{Dialect, Repairs};
pub use scanner::{MAX_DEPTH, Malformed, Scanner, TOO_MANY_VALUES};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// A value in a text that has been scanned.
#[derive(Debug, Clone, Copy)]
pub struct Json<'a> {
    source: &'a str,
    /// Its own token, and then those of all that it holds.
    tokens: &'a [Token],
}

impl<'a> Json<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        self.tokens[0].kind
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.kind() == Kind::Null
    }

    /// The value exactly as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        &self.source[self.tokens[0].start as usize..self.tokens[0].end as usize]
    }

    /// A string's content, a number's spelling, or an array or object without its white space.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        let token = self.tokens[0];
        match token.kind {
            Kind::String => {
                let content = &self.source[token.start as usize + 1..token.end as usize - 1];
                if token.escaped { unescape(content).into() } else { content.into() }
            }
            Kind::Array | Kind::Object => self.compact().into(),
            _ => self.raw().into(),
        }
    }

    /// An array's items. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        self.children(Kind::Array)
    }

    /// An object's names and values, in order, repeated names included. Any other value has none.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Json<'a>)> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || Some((children.next()?.text(), children.next()?)))
    }

    /// The first member with exactly this name.
    pub fn get(self, name: &str) -> Option<Json<'a>> {
        self.members().find(|(found, _)| found == name).map(|(_, value)| value)
    }

    #[inline]
    fn children(self, of: Kind) -> impl Iterator<Item = Json<'a>> {
        let mut rest = if self.kind() == of { &self.tokens[1..] } else { &[] };
        std::iter::from_fn(move || {
            let (tokens, after) = rest.split_at(rest.first()?.size as usize);
            rest = after;
            Some(Json { source: self.source, tokens })
        })
    }

    /// The value as standard JSON, without white space.
    pub fn compact(self) -> String {
        let mut out = String::with_capacity(self.raw().len());
        self.write(&mut out);
        out
    }

    /// Appends [`Self::compact`] to `out`.
    pub fn write(self, out: &mut String) {
        self.write_with(out, |number| number.into());
    }

    /// As [`Self::text`], but with fractions written as Spark's functions write them: `1.50` is `1.5`.
    pub fn java_text(self) -> Cow<'a, str> {
        if self.kind() == Kind::String {
            return self.text();
        }
        let mut out = String::new();
        self.write_with(&mut out, |number| match number.parse::<f64>() {
            Ok(double) if double.is_finite() && number.contains(['.', 'e', 'E']) => {
                crate::scalars::float_text(double).into()
            }
            Ok(double) if number.contains(['e', 'E']) => format!("\"{}\"", crate::scalars::float_text(double)).into(),
            _ if number == "-0" => "0".into(),
            _ => number.into(),
        });
        out.into()
    }

    fn write_with(self, out: &mut String, spell: fn(&str) -> Cow<str>) {
        match self.kind() {
            Kind::String => write_string(out, &self.text()),
            Kind::Array => {
                out.push('[');
                for (index, item) in self.items().enumerate() {
                    out.push_str(if index > 0 { "," } else { "" });
                    item.write_with(out, spell);
                }
                out.push(']');
            }
            Kind::Object => {
                out.push('{');
                for (name, value) in self.members() {
                    write_name(out, &name);
                    value.write_with(out, spell);
                }
                out.push('}');
            }
            Kind::Number if !self.raw().ends_with(|c: char| c.is_ascii_digit()) => write_string(out, self.raw()),
            Kind::Number => out.push_str(&spell(self.raw())),
            _ => out.push_str(self.raw()),
        }
    }
}

/// The start of a text, for a message.
pub fn excerpt(text: &str) -> String {
    text[..text.floor_char_boundary(200)].replace(char::is_control, " ")
}

/// Appends `text` as a JSON string.
pub fn write_string(out: &mut String, mut text: &str) {
    out.push('"');
    while let Some(at) = text.bytes().position(|byte| byte < 0x20 || byte == b'"' || byte == b'\\') {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            0x08 => out.push_str("\\b"),
            0x0c => out.push_str("\\f"),
            other => drop(write!(out, "\\u{other:04X}")),
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.push('"');
}

/// Starts a member of the object that `out` is in the middle of: a comma unless it is the first, the name, and a colon.
pub fn write_name(out: &mut String, name: &str) {
    if !out.is_empty() && !out.ends_with('{') {
        out.push(',');
    }
    write_string(out, name);
    out.push(':');
}

/// The scanner has checked the escapes. Half of a surrogate pair becomes U+FFFD.
fn unescape(mut text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    while let Some(at) = text.find('\\') {
        out.push_str(&text[..at]);
        text = &text[at..];
        if text.starts_with("\\u") {
            let units = std::iter::from_fn(|| {
                let (digits, rest) = text.strip_prefix("\\u")?.split_at(4);
                text = rest;
                u16::from_str_radix(digits, 16).ok()
            });
            out.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        out.push(match text.as_bytes()[1] {
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            other => other.into(),
        });
        text = &text[2..];
    }
    out + text
}
