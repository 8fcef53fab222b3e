//! PostgreSQL's patterns for dates and for replacements.

use alluvium_core::{Error, Result};
use itertools::Itertools;

use crate::statement::literal;

/// Each with Java's letters for it, or else the number that it stands for and its digits. Longer ones come first.
const FIELDS: &[(&str, &str, usize)] = &[
    ("HH24", "HH", 2),
    ("HH12", "hh", 2),
    ("HH", "hh", 2),
    ("MI", "mm", 2),
    ("SS", "ss", 2),
    ("MS", "SSS", 0),
    ("US", "SSSSSS", 0),
    ("AM", "a", 0),
    ("PM", "a", 0),
    ("YYYY", "yyyy", 4),
    ("YY", "yy", 2),
    ("IYYY", "extract(YEAROFWEEK FROM @)", 4),
    ("MONTH", "MMMM", 9),
    ("MON", "MMM", 0),
    ("MM", "MM", 2),
    ("DAY", "EEEE", 9),
    ("DY", "EEE", 0),
    ("DDD", "DDD", 3),
    ("DD", "dd", 2),
    ("D", "dayofweek(@)", 1),
    ("ID", "weekday(@) + 1", 1),
    ("IW", "weekofyear(@)", 2),
    ("WW", "(dayofyear(@) + 6) div 7", 2),
    ("Q", "quarter(@)", 1),
    ("TZH:TZM", "xxx", 0),
    ("TZ", "z", 0),
    ("OF", "x", 0),
];

enum Piece<'a> {
    Text(&'a str),
    /// As it was written, what it stands for, and the width that it is filled to.
    Field(&'a str, &'static str, usize),
}

fn pieces(mut rest: &str) -> Vec<Piece<'_>> {
    let (mut all, starts) = (Vec::new(), |text: &str, name: &str| {
        text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
    });
    while let Some(first) = rest.chars().next() {
        let (is_bare, own) = if starts(rest, "FM") { (true, &rest[2..]) } else { (false, rest) };
        let piece;
        (piece, rest) = match (
            FIELDS.iter().find(|(name, ..)| starts(own, name)),
            rest.strip_prefix('"').and_then(|inner| inner.split_once('"')),
        ) {
            (Some((name, ours, width)), _) => (
                Piece::Field(&own[..name.len()], ours, if is_bare && *width > 0 { 1 } else { *width }),
                &own[name.len()..],
            ),
            (_, Some((text, after))) => (Piece::Text(text), after),
            _ => (Piece::Text(&rest[..first.len_utf8()]), &rest[first.len_utf8()..]),
        };
        all.push(piece);
    }
    all
}

pub(super) fn to_char(value: &str, pattern: &str) -> String {
    let text = |piece: Piece| {
        let (written, ours, width) = match piece {
            Piece::Text(text) => return literal(text),
            Piece::Field(written, ours, width) => (written, ours, width),
        };
        let plain = if ours.contains('@') {
            ours.replace('@', &format!("({value})"))
        } else {
            format!("date_format({value}, '{ours}')")
        };
        if !["MMMM", "MMM", "EEEE", "EEE", "a"].contains(&ours) {
            return if width == 0 { plain } else { format!("format_string('%0{width}d', CAST({plain} AS INT))") };
        }
        let case = [("upper", written.to_uppercase()), ("lower", written.to_lowercase())]
            .into_iter()
            .find(|(_, same)| same == written)
            .map_or("", |(name, _)| name);
        if width > 1 { format!("rpad({case}({plain}), {width})") } else { format!("{case}({plain})") }
    };
    format!(
        "if(({value}) IS NULL, NULL, concat('', {}))",
        pieces(pattern).into_iter().map(text).chain(["''".to_owned()]).join(", ")
    )
}

/// As Java has it.
pub(super) fn for_reading(pattern: &str) -> Result<String> {
    let text = |piece: Piece| match piece {
        Piece::Text(text) if text.contains(|c: char| c.is_alphabetic() || "[]{}#'".contains(c)) => {
            Ok(format!("'{}'", text.replace('\'', "''")))
        }
        Piece::Text(text) => Ok(text.to_owned()),
        Piece::Field(written, ours, _) if ours.contains('@') => {
            Err(Error::invalid(format!("a date cannot be read by `{written}`")))
        }
        Piece::Field(_, ours, _) => Ok(ours.to_owned()),
    };
    pieces(pattern).into_iter().map(text).collect()
}

/// `regexp_replace`, which without the flag `g` replaces only the first match.
pub(super) fn replace(value: &str, pattern: &str, with: &str, flags: &str) -> String {
    let (is_first, mut chars, mut ours) = (!flags.contains('g'), with.chars(), String::new());
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some(digit)) if let Some(group) = digit.to_digit(10) => {
                ours += &format!("${}", group + 2 * u32::from(is_first))
            }
            (_, Some('&')) => ours += if is_first { "$2" } else { "$0" },
            (plain, None) | (_, Some(plain)) => ours
                .extend((plain.is_ascii_digit() || "$\\".contains(plain)).then_some('\\').into_iter().chain([plain])),
        }
    }
    let start = if flags.contains('i') { "(?siu)" } else { "(?s)" };
    let (before, after, kept) = if is_first { ("\\A(.*?)(", ")", "$1") } else { ("", "", "") };
    format!(
        "regexp_replace({value}, {} || ({pattern}) || '{after}', {})",
        literal(&format!("{start}{before}")),
        literal(&format!("{kept}{ours}"))
    )
}

/// A regular expression with POSIX's classes and PostgreSQL's ends of words, as Java writes them.
pub(super) fn regular(pattern: &str) -> String {
    let classes = [
        ("alpha", "\\p{L}"),
        ("alnum", "\\p{L}\\d"),
        ("upper", "\\p{Lu}"),
        ("lower", "\\p{Ll}"),
        ("digit", "\\d"),
        ("space", "\\s"),
        ("word", "\\w"),
    ];
    let ascii = ["Blank", "Cntrl", "Graph", "Print", "Punct", "XDigit"]
        .map(|name| (format!("[:{}:]", name.to_lowercase()), format!("\\p{{{name}}}")));
    let ends = [("\\y", "\\b"), ("\\Y", "\\B"), ("\\m", "\\b(?=\\w)"), ("\\M", "\\b(?<=\\w)")]
        .map(|(theirs, ours)| (theirs.to_owned(), ours.to_owned()));
    let all = classes
        .map(|(name, ours)| (format!("[:{name}:]"), ours.to_owned()))
        .into_iter()
        .chain(ascii)
        .chain(ends)
        .collect_vec();
    let rewritten = |part: &str| all.iter().fold(part.to_owned(), |part, (theirs, ours)| part.replace(theirs, ours));
    pattern.split("\\\\").map(rewritten).join("\\\\")
}
