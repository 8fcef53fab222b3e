//! Regular expressions as Java reads and applies them.

use alluvium_api::{Error, Result};
use fancy_regex::{Captures, RegexBuilder};

const MAX_PATTERN_BYTES: usize = 100_000;
const SPACE: &str = r" \t\n\x0B\f\r";
const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

/// Java's `\p{...}` classes, which hold only ASCII.
const POSIX_CLASSES: &[&str] = &[
    "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct", "Space", "Upper",
    "XDigit",
];

pub(super) struct Regex {
    plain: fancy_regex::Regex,
    /// Java's `$` also matches before a final line break. That needs the slow engine, so only such texts get it.
    before_break: Option<fancy_regex::Regex>,
}

impl Regex {
    pub fn new(pattern: &str) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Error::invalid("a regular expression may have 100 kB"));
        }
        let compile = |translated: &str| {
            let invalid = |why| Error::invalid(format!("`{pattern}` is not a regular expression: {why}"));
            RegexBuilder::new(translated).build().map_err(invalid)
        };
        let (plain, with_break) = (translate(pattern, "$"), translate(pattern, r"(?=\r?\n\z|\r\z|$)"));
        Ok(Self {
            plain: compile(&plain)?,
            before_break: (plain != with_break).then(|| compile(&with_break)).transpose()?,
        })
    }

    fn for_text(&self, text: &str) -> &fancy_regex::Regex {
        self.before_break.as_ref().filter(|_| text.ends_with(['\n', '\r'])).unwrap_or(&self.plain)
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
    pub fn ranges(&self, text: &str) -> Result<Vec<std::ops::Range<usize>>> {
        let (mut found, mut from) = (Vec::new(), 0);
        while from <= text.len()
            && let Some(next) = self.for_text(text).find_from_pos(text, from).map_err(gave_up)?
        {
            from = resume(text, next.range());
            found.push(next.range());
        }
        Ok(found)
    }

    /// The first `limit` matches, with their groups.
    pub fn captures<'t>(&self, text: &'t str, limit: usize) -> Result<Vec<Captures<'t>>> {
        let (mut found, mut from) = (Vec::new(), 0);
        while from <= text.len()
            && found.len() < limit
            && let Some(next) = self.for_text(text).captures_from_pos(text, from).map_err(gave_up)?
        {
            from = resume(text, next.get(0).map_or(text.len()..text.len(), |whole| whole.range()));
            found.push(next);
        }
        Ok(found)
    }

    /// In `replacement`, `$1` and `${name}` are groups, and a backslash makes the next character plain.
    pub fn replace(&self, text: &str, replacement: &str, result: &mut String) -> Result<()> {
        let mut copied = 0;
        let mut copy_up_to = |found: std::ops::Range<usize>, result: &mut String| {
            result.push_str(&text[std::mem::replace(&mut copied, found.end)..found.start]);
            crate::lift::check_size(result.len())
        };
        if replacement.contains(['$', '\\']) {
            for groups in self.captures(text, usize::MAX)? {
                copy_up_to(groups.get(0).map(|whole| whole.range()).unwrap_or_default(), result)?;
                self.expand(&groups, replacement, result).ok_or_else(|| {
                    Error::failed(format!("the replacement `{replacement}` names a group that the pattern lacks"))
                        .with_help(r"write a dollar sign as `\\$` and a backslash as `\\\\`")
                })?;
            }
        } else {
            for found in self.ranges(text)? {
                copy_up_to(found, result)?;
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
                self.plain.capture_names().position(|known| known == Some(&name))?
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

fn resume(text: &str, found: std::ops::Range<usize>) -> usize {
    found.end + if found.is_empty() { text[found.end..].chars().next().map_or(1, char::len_utf8) } else { 0 }
}

fn gave_up(why: fancy_regex::Error) -> Error {
    Error::failed(format!("a regular expression takes too long on a value: {why}")).with_help("simplify the pattern")
}

/// Rewrites a pattern for the Rust engine, with `end` in place of `$`.
fn translate(pattern: &str, end: &str) -> String {
    let has_flag = |flag: char| {
        pattern.split("(?").skip(1).any(|rest| rest.chars().take_while(char::is_ascii_alphabetic).any(|c| c == flag))
    };
    let (dot_is_all, is_unicode) = (has_flag('s'), has_flag('U'));
    let (mut result, mut rest, mut classes) = (String::new(), pattern, 0_usize);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => result += &escape(&mut rest, is_unicode),
            '[' => {
                classes += 1;
                result.push(c);
                // A bracket that comes first stands for itself.
                for (java, rust) in [("^", "^"), ("]", r"\]")] {
                    if let Some(after) = rest.strip_prefix(java) {
                        (rest, result) = (after, result + rust);
                    }
                }
            }
            ']' if classes > 0 => {
                classes -= 1;
                result.push(c);
            }
            // Doubled, these are operations on sets in Rust.
            '~' if classes > 0 => result += r"\x7E",
            '-' if classes > 0 && (rest.starts_with('-') || result.ends_with(['-', ']'])) => result += r"\x2D",
            '.' if classes == 0 && !dot_is_all => result += &format!("[^{LINE_ENDS}]"),
            '$' if classes == 0 => result += end,
            '(' if classes == 0 && rest.starts_with("?U)") => rest = &rest[3..],
            _ => result.push(c),
        }
    }
    result
}

/// Takes what follows a backslash.
fn escape(rest: &mut &str, is_unicode: bool) -> String {
    let Some(c) = rest.chars().next() else { return "\\".to_owned() };
    *rest = &rest[c.len_utf8()..];
    let class = |members: &str| format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" });
    let plain = |c: char| format!(r"\x{{{:X}}}", c as u32);
    match c {
        'd' | 'D' if !is_unicode => class("0-9"),
        'w' | 'W' if !is_unicode => class("0-9A-Za-z_"),
        's' | 'S' if !is_unicode => class(SPACE),
        'h' | 'H' => class(r"\t\p{Zs}"),
        'v' | 'V' => class(&format!(r"\x0B\f{LINE_ENDS}")),
        'R' => format!(r"(?:\r\n|[\x0B\f{LINE_ENDS}])"),
        'Z' => r"(?=\r?\n?\z)".to_owned(),
        'Q' => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *rest = after;
            quoted.chars().map(plain).collect()
        }
        'p' | 'P' if let Some((name, after)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) => {
            *rest = after;
            match POSIX_CLASSES.contains(&name) {
                true => class(&format!("[:{}:]", name.to_lowercase())),
                false => format!(r"\{c}{{{}}}", name.strip_prefix("Is").unwrap_or(name)),
            }
        }
        _ if c.is_ascii_alphanumeric() => format!(r"\{c}"),
        _ => plain(c),
    }
}
