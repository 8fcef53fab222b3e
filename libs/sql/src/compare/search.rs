//! Finding one string in another under a collation. Positions count bytes.

use std::ops::Range;
use std::sync::LazyLock;

use icu_collator::CollatorBorrowed;

use crate::collation::{Collation, Order, folded};

/// It has no weight, and keeps the characters around it from being read as one letter.
const DIVIDER: char = '\u{34F}';

/// The most characters that one letter is taken to have, with its accents.
const LONGEST_LETTER: usize = 4;

static MARK: LazyLock<Option<regex::Regex>> = LazyLock::new(|| regex::Regex::new(r"^\p{M}").ok());

/// Most values are too short for a search of several bytes at a time to pay.
#[inline]
pub(crate) fn find_byte(text: &[u8], wanted: u8) -> Option<usize> {
    text.iter().position(|byte| *byte == wanted)
}

impl Collation {
    /// The end of a match that starts exactly at `start`.
    pub fn match_at(&self, text: &str, wanted: &str, start: usize) -> Option<usize> {
        let rest = text.get(start..)?;
        match &self.order {
            _ if wanted.is_empty() => Some(start),
            Order::Bytes => rest.starts_with(wanted).then_some(start + wanted.len()),
            Order::LowerCase => {
                let mut wanted = wanted.chars().flat_map(folded).peekable();
                for (offset, c) in rest.char_indices() {
                    if !folded(c).all(|c| wanted.next() == Some(c)) {
                        return None;
                    } else if wanted.peek().is_none() {
                        return Some(start + offset + c.len_utf8());
                    }
                }
                None
            }
            Order::Unicode(collator) => letters_at(collator, text, wanted, start),
        }
    }

    /// The first match at or after `from`.
    pub fn find(&self, text: &str, wanted: &str, from: usize) -> Option<Range<usize>> {
        if self.is_bytes() {
            // A search for a string has tables to set up first.
            let at = if let [byte] = wanted.as_bytes() {
                find_byte(text.as_bytes().get(from..)?, *byte)
            } else {
                text.get(from..)?.find(wanted)
            };
            return at.map(|at| from + at..from + at + wanted.len());
        }
        (from..=text.len()).find_map(|start| Some(start..self.match_at(text, wanted, start)?))
    }

    /// All matches, also those that overlap.
    pub fn overlapping(&self, text: &str, wanted: &str) -> impl DoubleEndedIterator<Item = Range<usize>> {
        (0..=text.len()).filter_map(move |start| Some(start..self.match_at(text, wanted, start)?))
    }

    /// The text between the matches. An empty separator matches nowhere.
    pub fn split<'t>(&self, text: &'t str, separator: &str) -> impl Iterator<Item = &'t str> {
        let mut from = Some(0);
        std::iter::from_fn(move || {
            let start = from?;
            let found = if separator.is_empty() { None } else { self.find(text, separator, start) };
            from = found.as_ref().map(|found| found.end);
            Some(&text[start..found.map_or(text.len(), |found| found.start)])
        })
    }

    /// The start of a match at the very end.
    pub fn suffix(&self, text: &str, wanted: &str) -> Option<usize> {
        if self.is_bytes() {
            return text.strip_suffix(wanted).map(str::len);
        }
        let starts = std::iter::once(text.len()).chain(text.char_indices().rev().map(|(start, _)| start));
        starts.take(reach(wanted) + 1).find(|start| self.match_at(text, wanted, *start) == Some(text.len()))
    }
}

/// The most characters that a match may have.
fn reach(wanted: &str) -> usize {
    (wanted.len() + 1) * LONGEST_LETTER
}

/// A match starts and ends between letters, so it parts neither a letter from its accents nor a pair like the Czech `ch`.
fn letters_at(collator: &CollatorBorrowed, text: &str, wanted: &str, start: usize) -> Option<usize> {
    let is_same = |a: &str, b: &str| collator.compare(a, b).is_eq();
    let is_between = |at: usize| {
        let (Some(before), Some(after)) = (text[..at].chars().next_back(), text[at..].chars().next()) else {
            return true;
        };
        let is_mark = !after.is_ascii() && MARK.as_ref().is_some_and(|mark| mark.is_match(&text[at..]));
        !is_mark && is_same(&String::from_iter([before, after]), &String::from_iter([before, DIVIDER, after]))
    };
    let mut ends = text[start..].char_indices().map(|(offset, c)| start + offset + c.len_utf8()).peekable();
    if is_same(&text[start..*ends.peek()?], "") {
        return None;
    }
    let end = ends.take(reach(wanted)).find(|end| is_same(&text[start..*end], wanted) && is_between(*end))?;
    is_between(start).then_some(end)
}
