//! Splits CSV text into records and fields, by RFC 4180. A stray quote costs at most the line that it is on.

use std::borrow::Cow;
use std::ops::ControlFlow;

use crate::formats::blocks::whole_lines;

/// The bytes that are searched at once for the ends of fields.
const WINDOW: usize = 32;

const MAX_CELLS: usize = 2_000_000;
pub const TOO_MANY_CELLS: &str = "it has more than 2 million fields";

#[derive(Debug, Clone)]
pub struct Dialect {
    separator: Vec<u8>,
    quote: Option<u8>,
    escape: Option<u8>,
    comment: Option<u8>,
    /// Takes the place of the usual line ends.
    terminator: Option<u8>,
    /// The bytes at which an unquoted field may end.
    stops: [bool; 256],
    pub rules: Rules,
}

/// What becomes of quotes that RFC 4180 cannot make sense of.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rules {
    /// A quote that its line does not close is text.
    pub is_single_line: bool,
    /// A field that is invalid as it stands is read with backslashes as escapes, as Spark writes it.
    pub tries_backslash: bool,
    /// The header's number of fields. Between tabs, lines that each have so many are rows, whatever their quotes.
    pub width: usize,
}

/// Where a field's content is.
#[derive(Debug, Clone, Copy)]
pub struct Cell {
    start: usize,
    end: usize,
    pub quoted: bool,
    /// The character that escapes others in it. 0 if none does.
    escape: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Whole,
    /// No later byte closes its quote. The record is taken to end with the line.
    Unclosed,
    Broken(&'static str),
}

impl Cell {
    pub fn is_blank(&self) -> bool {
        self.start == self.end && !self.quoted
    }

    pub fn range(&self) -> std::ops::Range<usize> {
        self.start..self.end
    }
}

impl Dialect {
    pub fn new(quote: Option<u8>, escape: Option<u8>, comment: Option<u8>, terminator: Option<u8>) -> Self {
        let escape = escape.filter(|escape| Some(*escape) != quote);
        Self { separator: Vec::new(), quote, escape, comment, terminator, stops: [false; 256], rules: Rules::default() }
            .with_separator(",")
    }

    pub fn with_separator(&self, separator: &str) -> Self {
        let stops = std::array::from_fn(|byte| {
            self.ends_line(byte as u8) || separator.as_bytes().first() == Some(&(byte as u8))
        });
        Self { separator: separator.into(), stops, ..self.clone() }
    }

    pub fn with_rules(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    pub fn with_backslashes(&self) -> Self {
        Self { escape: Some(b'\\'), ..self.clone() }
    }

    pub fn separator(&self) -> &[u8] {
        &self.separator
    }

    #[inline]
    fn ends_line(&self, byte: u8) -> bool {
        self.terminator.map_or(matches!(byte, b'\n' | b'\r'), |terminator| byte == terminator)
    }

    #[inline]
    fn is_separator(&self, bytes: &[u8], at: usize) -> bool {
        bytes[at] == self.separator[0] && (self.separator.len() == 1 || bytes[at..].starts_with(&self.separator))
    }

    /// Where the next line starts.
    pub fn next_line(&self, bytes: &[u8], from: usize) -> usize {
        let end = bytes[from..].iter().position(|byte| self.ends_line(*byte)).map_or(bytes.len(), |at| from + at + 1);
        end + usize::from(end > from && bytes[end - 1] == b'\r' && bytes.get(end) == Some(&b'\n'))
    }

    /// Where the last whole record ends.
    pub fn cut(&self, bytes: &[u8]) -> Option<usize> {
        let end =
            self.terminator.map_or_else(|| whole_lines(bytes), |byte| memchr::memrchr(byte, bytes).map(|at| at + 1))?;
        let (bytes, mut at, mut cells) = (&bytes[..end], 0, Vec::new());
        // Only records that hold a quote have to be split to find their end.
        while let Some(quote) = self.quote.and_then(|quote| memchr::memchr(quote, &bytes[at..])) {
            at += bytes[at..at + quote].iter().rposition(|byte| self.ends_line(*byte)).map_or(0, |line| line + 1);
            match self.record(bytes, at, &mut cells) {
                (Verdict::Unclosed, _) => return Some(at),
                (_, next) => at = next,
            }
        }
        Some(end)
    }

    /// Splits the record that starts at `start`, and returns where the next one does. A comment has no cells.
    #[inline]
    pub fn record(&self, bytes: &[u8], start: usize, cells: &mut Vec<Cell>) -> (Verdict, usize) {
        cells.clear();
        if self.comment.is_some() && bytes.get(start) == self.comment.as_ref() {
            return (Verdict::Whole, self.next_line(bytes, start));
        }
        let mut at = match self.unquoted(bytes, start, cells) {
            ControlFlow::Break(end) => return (Verdict::Whole, self.next_line(bytes, end)),
            ControlFlow::Continue(at) => at,
        };
        loop {
            if cells.len() >= MAX_CELLS {
                return (Verdict::Broken(TOO_MANY_CELLS), self.next_line(bytes, at));
            }
            let opening =
                at + bytes[at..].iter().take_while(|byte| **byte == b' ' && !self.stops[usize::from(b' ')]).count();
            let (cell, end) = match self.quote.filter(|quote| bytes.get(opening) == Some(quote)) {
                None => self.plain(bytes, at, at),
                Some(quote) => match self.quoted(bytes, opening, quote) {
                    found if self.is_stray(bytes, start, opening, found.as_ref().ok()) => {
                        self.plain(bytes, at, opening)
                    }
                    Ok(found) => found,
                    Err(verdict) => return (verdict, self.next_line(bytes, opening)),
                },
            };
            cells.push(cell);
            if end == bytes.len() || !self.is_separator(bytes, end) {
                return (Verdict::Whole, self.next_line(bytes, end));
            }
            at = end + self.separator.len();
        }
    }

    /// Splits off the fields before the record's first quote. Breaks with the end of its line, or goes on with the next field.
    #[inline]
    fn unquoted(&self, bytes: &[u8], start: usize, cells: &mut Vec<Cell>) -> ControlFlow<usize, usize> {
        let [separator] = self.separator[..] else { return ControlFlow::Continue(start) };
        let [one, other] = self.terminator.map_or([b'\n', b'\r'], |terminator| [terminator; 2]);
        let sought = [separator, self.quote.unwrap_or(separator), one, other];
        let (mut at, mut base) = (start, start);
        while let Some(window) = bytes[base..].first_chunk().filter(|_| cells.len() < MAX_CELLS) {
            let mut found = places(window, sought);
            while found != 0 {
                let end = base + found.trailing_zeros() as usize;
                if Some(bytes[end]) == self.quote {
                    return ControlFlow::Continue(at);
                }
                cells.push(Cell { start: at, end, quoted: false, escape: 0 });
                if bytes[end] != separator {
                    return ControlFlow::Break(end);
                }
                (at, found) = (end + 1, found & (found - 1));
            }
            base += WINDOW;
        }
        ControlFlow::Continue(at)
    }

    /// A field that starts at `start`, and ends at the first separator from `at` on.
    #[inline]
    fn plain(&self, bytes: &[u8], start: usize, mut at: usize) -> (Cell, usize) {
        loop {
            at += bytes[at..].iter().position(|byte| self.stops[usize::from(*byte)]).unwrap_or(bytes.len() - at);
            if at == bytes.len() || self.is_separator(bytes, at) || self.ends_line(bytes[at]) {
                return (Cell { start, end: at, quoted: false, escape: 0 }, at);
            }
            at += 1;
        }
    }

    /// Whether the quote at `opening` is text, in a record that begins at `start`. `found` is the field that it would open.
    #[inline]
    fn is_stray(&self, bytes: &[u8], start: usize, opening: usize, found: Option<&(Cell, usize)>) -> bool {
        if !self.rules.is_single_line && self.separator != b"\t" {
            return false;
        }
        let second = self.next_line(bytes, opening);
        let is_row = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == self.rules.width;
        let are_rows = || is_row(&bytes[start..second]) && is_row(&bytes[second..self.next_line(bytes, second)]);
        found.is_none_or(|(cell, _)| cell.end >= second) && (self.rules.is_single_line || are_rows())
    }

    fn quoted(&self, bytes: &[u8], opening: usize, quote: u8) -> Result<(Cell, usize), Verdict> {
        let found = self.quoted_with(bytes, opening, quote, self.escape);
        if found.is_ok_and(|(cell, _)| cell.quoted) || !self.rules.tries_backslash {
            return found;
        }
        let line = &bytes[opening..self.next_line(bytes, opening)];
        let escaped =
            memchr::memmem::find(line, &[b'\\', quote]).map(|_| self.quoted_with(bytes, opening, quote, Some(b'\\')));
        escaped.filter(|escaped| escaped.is_ok_and(|(cell, _)| cell.quoted)).unwrap_or(found)
    }

    fn quoted_with(
        &self,
        bytes: &[u8],
        opening: usize,
        quote: u8,
        escape: Option<u8>,
    ) -> Result<(Cell, usize), Verdict> {
        let (mut at, mut used, escape) = (opening + 1, 0, escape.unwrap_or(quote));
        let closing = loop {
            let rest = bytes.get(at..).unwrap_or_default();
            at += memchr::memchr2(quote, escape, rest).ok_or(Verdict::Unclosed)?;
            if bytes[at] == quote && bytes.get(at + 1) != Some(&quote) {
                break at;
            }
            (at, used) = (at + 2, escape);
        };
        let (rest, end) = self.plain(bytes, closing + 1, closing + 1);
        if bytes[rest.range()].iter().all(|byte| *byte == b' ') {
            Ok((Cell { start: opening + 1, end: closing, quoted: true, escape: used }, end))
        } else if bytes[opening..closing].iter().any(|byte| self.ends_line(*byte)) {
            Err(Verdict::Broken("a quote is not closed"))
        } else if bytes[closing - 1] == b'\\' {
            Err(Verdict::Broken("a backslash stands before a quote, which needs escape => '\\\\'"))
        } else {
            // As in `"Weird" Al`, the quotes are part of the text.
            Ok((Cell { start: opening, ..rest }, end))
        }
    }

    /// A field's value, given its content.
    #[inline]
    pub fn value<'a>(&self, cell: &Cell, content: &'a str) -> Cow<'a, str> {
        if cell.escape == 0 {
            return content.into();
        }
        let is_special = |c: &char| [self.quote, Some(cell.escape)].contains(&u8::try_from(*c).ok().or(Some(0)));
        let (mut value, mut chars) = (String::with_capacity(content.len()), content.chars().peekable());
        while let Some(c) = chars.next() {
            value.push(if is_special(&c) { chars.next_if(is_special).unwrap_or(c) } else { c });
        }
        value.into()
    }
}

/// A bit for each byte that is one of those sought. It has no branches, so that it compiles to vector instructions.
#[inline]
fn places(window: &[u8; WINDOW], [a, b, c, d]: [u8; 4]) -> u32 {
    let mut hits = [0; WINDOW];
    for (hit, byte) in hits.iter_mut().zip(*window) {
        *hit = u8::from((byte == a) | (byte == b) | (byte == c) | (byte == d));
    }
    // The product has the lowest bit of each of the eight bytes in its highest byte.
    let gather = |word: &[u8; 8]| (u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32;
    hits.as_chunks().0.iter().rev().fold(0, |bits, word| bits << 8 | gather(word))
}
