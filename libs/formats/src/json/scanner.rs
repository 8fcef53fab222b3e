//! Checks JSON in one pass and lists its values, so that nothing is built from a text that turns out to be broken.

use super::{Dialect, Json, Kind};
use crate::scalars::count_digits;

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 200;

/// Each value and name of a text takes 16 bytes while the text is read.
const MAX_TOKENS: usize = 16_000_000;
pub const TOO_MANY_VALUES: &str = "it has more than 16 million values";

#[derive(Debug, Clone, Copy)]
pub(super) struct Token {
    pub kind: Kind,
    /// A string that has backslashes.
    pub escaped: bool,
    pub start: u32,
    pub end: u32,
    /// The number of tokens in the value, this one included.
    pub size: u32,
}

/// Why a text is not JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Malformed {
    /// The byte at which that became clear.
    pub at: usize,
    pub why: &'static str,
}

/// Keeps its memory from one text to the next.
#[derive(Debug, Default)]
pub struct Scanner {
    tokens: Vec<Token>,
    dialect: Dialect,
}

/// The position after what was scanned.
type Scanned = Result<usize, Malformed>;

impl Scanner {
    pub fn new(dialect: Dialect) -> Self {
        Self { tokens: Vec::new(), dialect }
    }

    /// The first value of a text, as Spark reads it: anything may follow that does not run into the value.
    pub fn scan_root<'a>(&'a mut self, text: &'a str) -> Result<Json<'a>, Malformed> {
        let (value, at) = self.scan_first(text)?;
        match (value.kind(), text[at..].chars().next()) {
            (Kind::Number, Some(next)) if !next.is_ascii_whitespace() => {}
            (Kind::Boolean | Kind::Null, Some(next)) if next.is_alphanumeric() || next == '_' => {}
            _ => return Ok(value),
        }
        Err(Malformed { at, why: "text follows the value" })
    }

    /// A text that holds one value and nothing else.
    pub fn scan<'a>(&'a mut self, text: &'a str) -> Result<Json<'a>, Malformed> {
        let (value, end) = self.scan_first(text)?;
        match skip_space(text.as_bytes(), end) {
            at if at < text.len() => Err(Malformed { at, why: "text follows the value" }),
            _ => Ok(value),
        }
    }

    /// The first value of a text, and where it ends.
    pub fn scan_first<'a>(&'a mut self, text: &'a str) -> Result<(Json<'a>, usize), Malformed> {
        let bytes = &text.as_bytes()[..text.len().min(u32::MAX as usize)];
        self.tokens.clear();
        let end = self.value(bytes, skip_space(bytes, 0), 0)?;
        Ok((Json { source: text, tokens: &self.tokens }, end))
    }

    #[inline(always)]
    fn value(&mut self, bytes: &[u8], start: usize, depth: usize) -> Scanned {
        let word = |word: &str| bytes[start..].starts_with(word.as_bytes()).then_some(start + word.len());
        let (kind, end) = match bytes.get(start) {
            Some(b'"') => return self.string(bytes, start),
            Some(b'\'') if self.dialect.single_quotes => return self.string(bytes, start),
            Some(b'{') => return self.container(bytes, start, depth, Kind::Object),
            Some(b'[') => return self.container(bytes, start, depth, Kind::Array),
            Some(b't') => (Kind::Boolean, word("true")),
            Some(b'f') => (Kind::Boolean, word("false")),
            Some(b'n') => (Kind::Null, word("null")),
            Some(_) => {
                (Kind::Number, number(bytes, start).or_else(|| self.dialect.words.iter().copied().find_map(word)))
            }
            None => (Kind::Null, None),
        };
        let end = end.ok_or_else(|| malformed(bytes, start, "a value is expected"))?;
        self.tokens.push(Token { kind, escaped: false, start: start as u32, end: end as u32, size: 1 });
        Ok(end)
    }

    fn container(&mut self, bytes: &[u8], start: usize, depth: usize, kind: Kind) -> Scanned {
        if depth >= MAX_DEPTH {
            return Err(Malformed { at: start, why: "it nests more than 200 levels deep" });
        }
        let (index, close) = (self.tokens.len(), if kind == Kind::Object { b'}' } else { b']' });
        self.tokens.push(Token { kind, escaped: false, start: start as u32, end: 0, size: 0 });
        let mut at = skip_space(bytes, start + 1);
        let mut more = bytes.get(at) != Some(&close);
        while more {
            if kind == Kind::Object {
                at = self.name(bytes, at)?;
            }
            at = skip_space(bytes, self.value(bytes, at, depth + 1)?);
            match bytes.get(at) {
                Some(b',') if self.tokens.len() > MAX_TOKENS => return Err(Malformed { at, why: TOO_MANY_VALUES }),
                Some(b',') => at = skip_space(bytes, at + 1),
                Some(byte) if *byte == close => more = false,
                _ => return Err(malformed(bytes, at, "a comma is expected")),
            }
        }
        let size = (self.tokens.len() - index) as u32;
        self.tokens[index] = Token { end: at as u32 + 1, size, ..self.tokens[index] };
        Ok(at + 1)
    }

    /// A member's name and its colon.
    #[inline(always)]
    fn name(&mut self, bytes: &[u8], start: usize) -> Scanned {
        if !bytes.get(start).is_some_and(|byte| *byte == b'"' || (*byte == b'\'' && self.dialect.single_quotes)) {
            return Err(malformed(bytes, start, "a name in quotes is expected"));
        }
        let at = skip_space(bytes, self.string(bytes, start)?);
        match bytes.get(at) {
            Some(b':') => Ok(skip_space(bytes, at + 1)),
            _ => Err(malformed(bytes, at, "a colon is expected")),
        }
    }

    #[inline(always)]
    fn string(&mut self, bytes: &[u8], start: usize) -> Scanned {
        let (quote, mut at, mut escaped) = (bytes[start], start + 1, false);
        loop {
            at = skip_plain(bytes, at, quote);
            match bytes.get(at) {
                Some(byte) if *byte == quote => break,
                Some(b'\\') => (at, escaped) = (escape(bytes, at, self.dialect.single_quotes)?, true),
                Some(byte) if *byte >= 0x20 || self.dialect.controls >> byte & 1 == 1 => at += 1,
                _ => return Err(malformed(bytes, at, "a string is not closed")),
            }
        }
        self.tokens.push(Token { kind: Kind::String, escaped, start: start as u32, end: at as u32 + 1, size: 1 });
        Ok(at + 1)
    }
}

#[cold]
fn malformed(bytes: &[u8], at: usize, why: &'static str) -> Malformed {
    Malformed { at, why: if at < bytes.len() { why } else { "it ends too early" } }
}

#[inline(always)]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

/// Passes over a string's ordinary bytes, eight at a time. It may stop early, near the end of the text.
#[inline(always)]
fn skip_plain(bytes: &[u8], mut at: usize, quote: u8) -> usize {
    const EACH: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(EACH * limit) & !word & (EACH << 7);
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let found =
            below(word ^ (EACH * u64::from(quote)), 1) | below(word ^ (EACH * u64::from(b'\\')), 1) | below(word, 0x20);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at
}

fn escape(bytes: &[u8], at: usize, single_quotes: bool) -> Scanned {
    match bytes[at + 1..] {
        [b'\'', ..] if single_quotes => Ok(at + 2),
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Ok(at + 2),
        [b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => Ok(at + 6),
        _ => Err(malformed(bytes, at + 1, "a backslash starts no known escape")),
    }
}

#[inline(always)]
fn number(bytes: &[u8], start: usize) -> Option<usize> {
    let digits = |from: usize| {
        let count = count_digits(bytes.get(from..)?);
        (count > 0).then_some(from + count)
    };
    let first = start + usize::from(bytes[start] == b'-');
    let mut at = digits(first).filter(|end| bytes[first] != b'0' || *end == first + 1)?;
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}
