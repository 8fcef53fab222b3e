//! Regular expressions as Java reads and applies them.

mod classes;
mod reader;
mod tree;

use std::ops::Range;

use alluvium_core::{Error, Result};
use fancy_regex::{Captures, RegexBuilder};

use crate::compare::find_byte;

const MAX_PATTERN_BYTES: usize = 100_000;

/// What ends a line besides `\n`.
const RARE_LINE_ENDS: [char; 4] = ['\r', '\u{85}', '\u{2028}', '\u{2029}'];

pub(super) struct Regex {
    plain: fancy_regex::Regex,
    /// With Java's rules for `^` and `$` at line breaks. They need the slow engine, so only texts with such breaks get it.
    exact: Option<fancy_regex::Regex>,
    names: Vec<Option<String>>,
    has_lines: bool,
    /// For each group from the first, the characters of a match before it and after it, where those never vary.
    margins: Vec<Option<(usize, usize)>>,
    /// Set if it matches just this one character of ASCII, as most separators do.
    character: Option<u8>,
}

impl Regex {
    pub fn new(pattern: &str) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Error::invalid("a regular expression may have 100 kB"));
        }
        let invalid = |why: &str| Error::invalid(format!("`{pattern}` is not a regular expression: {why}"));
        let compile = |translated: &str| RegexBuilder::new(translated).build().map_err(|why| invalid(&why.to_string()));
        let [plain, exact] = [false, true].map(|is_exact| reader::translate(pattern, is_exact).map_err(invalid));
        let (plain, exact) = (plain?, exact?.pattern);
        Ok(Self {
            plain: compile(&plain.pattern)?,
            exact: (plain.pattern != exact).then(|| compile(&exact)).transpose()?,
            names: plain.names,
            has_lines: plain.has_lines,
            margins: plain.margins,
            character: match pattern.as_bytes() {
                [own] if !br"\^$.|?*+()[]{}".contains(own) => Some(*own),
                [b'\\', own] if own.is_ascii_punctuation() => Some(*own),
                _ => None,
            },
        })
    }

    fn for_text(&self, text: &str) -> &fancy_regex::Regex {
        let needs_exact = || {
            text.ends_with('\n')
                || text.ends_with(RARE_LINE_ENDS)
                || (self.has_lines && (text.is_empty() || text.contains(RARE_LINE_ENDS)))
        };
        self.exact.as_ref().filter(|_| needs_exact()).unwrap_or(&self.plain)
    }

    pub fn is_empty(&self) -> bool {
        self.plain.as_str().is_empty()
    }

    pub fn groups(&self) -> usize {
        self.plain.captures_len() - 1
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.for_text(text).is_match(text).map_err(gave_up)
    }

    /// Where each match is. Unlike Rust, Java finds an empty match right behind another match.
    pub fn ranges(&self, text: &str) -> impl Iterator<Item = Result<Range<usize>>> {
        let mut from = Some(0);
        std::iter::from_fn(move || {
            let start = from.take().filter(|start| *start <= text.len())?;
            let found = match self.character {
                Some(byte) => find_byte(&text.as_bytes()[start..], byte).map(|at| start + at..start + at + 1)?,
                None => match self.for_text(text).find_from_pos(text, start) {
                    Ok(found) => found?.range(),
                    Err(why) => return Some(Err(gave_up(why))),
                },
            };
            from = Some(resume(text, found.clone()));
            Some(Ok(found))
        })
    }

    /// A group of the first match, if there is one.
    pub fn first<'t>(&self, text: &'t str, group: i32) -> Result<Option<&'t str>> {
        let margins = match (group as usize).checked_sub(1) {
            Some(place) => self.margins.get(place).copied().flatten(),
            None => Some((0, 0)),
        };
        // With margins, the engine need find only the match's ends.
        let Some((before, after)) = margins else {
            let found = self.for_text(text).captures(text).map_err(gave_up)?;
            return found.map(|found| self.group(&found, group)).transpose();
        };
        let inside = |found: fancy_regex::Match<'t>| {
            let mut chars = found.as_str().chars();
            (0..before).for_each(|_| _ = chars.next());
            (0..after).for_each(|_| _ = chars.next_back());
            chars.as_str()
        };
        Ok(self.for_text(text).find(text).map_err(gave_up)?.map(inside))
    }

    pub fn group<'t>(&self, found: &Captures<'t>, group: i32) -> Result<&'t str> {
        if group as usize > self.groups() {
            return Err(Error::failed(format!(
                "the pattern has {} groups, so there is no group {group}",
                self.groups()
            ))
            .with_help("group 0 is the whole match"));
        }
        Ok(found.get(group as usize).map_or("", |group| group.as_str()))
    }

    /// Every match, with its groups.
    pub fn captures<'t>(&self, text: &'t str) -> Result<Vec<Captures<'t>>> {
        let (mut found, mut from) = (Vec::new(), 0);
        while from <= text.len()
            && let Some(next) = self.for_text(text).captures_from_pos(text, from).map_err(gave_up)?
        {
            from = resume(text, next.get(0).map_or(text.len()..text.len(), |whole| whole.range()));
            found.push(next);
        }
        Ok(found)
    }

    /// In `replacement`, `$1` and `${name}` are groups, and a backslash makes the next character plain.
    pub fn replace(&self, text: &str, replacement: &str, result: &mut String) -> Result<()> {
        let (mut copied, start) = (0, result.len());
        let mut copy_up_to = |found: Range<usize>, result: &mut String| {
            result.push_str(&text[std::mem::replace(&mut copied, found.end)..found.start]);
            alluvium_formats::limits::check_size(result.len() - start)
        };
        if replacement.contains(['$', '\\']) {
            for groups in self.captures(text)? {
                copy_up_to(groups.get(0).map(|whole| whole.range()).unwrap_or_default(), result)?;
                self.expand(&groups, replacement, result).ok_or_else(|| {
                    Error::failed(format!("the replacement `{replacement}` names a group that the pattern lacks"))
                        .with_help(r"write a dollar sign as `\\$` and a backslash as `\\\\`")
                })?;
            }
        } else {
            for found in self.ranges(text) {
                copy_up_to(found?, result)?;
                result.push_str(replacement);
            }
        }
        copy_up_to(text.len()..text.len(), result)
    }

    fn expand(&self, groups: &Captures, replacement: &str, result: &mut String) -> Option<()> {
        let mut chars = replacement.chars().peekable();
        while let Some(c) = chars.next() {
            if c != '$' {
                result.push(if c == '\\' { chars.next()? } else { c });
                continue;
            }
            let index = if chars.next_if_eq(&'{').is_some() {
                let name: String = chars.by_ref().take_while(|c| *c != '}').collect();
                self.names.iter().position(|known| known.as_ref() == Some(&name))? + 1
            } else {
                let longer = |index: usize, c: &char| {
                    Some(index * 10 + c.to_digit(10)? as usize).filter(|index| *index <= self.groups())
                };
                let mut index = longer(0, &chars.next()?)?;
                while let Some(more) = chars.peek().and_then(|c| longer(index, c)) {
                    (index, _) = (more, chars.next());
                }
                index
            };
            result.push_str(groups.get(index).map_or("", |group| group.as_str()));
        }
        Some(())
    }
}

fn resume(text: &str, found: Range<usize>) -> usize {
    found.end + if found.is_empty() { text[found.end..].chars().next().map_or(1, char::len_utf8) } else { 0 }
}

fn gave_up(why: fancy_regex::Error) -> Error {
    Error::failed(format!("a regular expression takes too long on a value: {why}")).with_help("simplify the pattern")
}
