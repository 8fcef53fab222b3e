//! The cells of one line of CSV. Stray quotes are read as Spark reads them, which no library does.

use std::borrow::Cow;

use alluvium_core::{Error, Result};

use crate::functions::options::Options;

#[derive(Clone)]
pub(super) struct Marks {
    pub separator: String,
    quote: Option<char>,
    escape: Option<char>,
    /// White space is taken off the start and off the end of a cell.
    trims: (bool, bool),
    /// What stands for the empty string.
    empty: String,
    pub null: String,
    quotes_all: bool,
    /// A quote inside a cell is reason to quote the cell.
    escapes_quotes: bool,
    comment: Option<char>,
}

fn is_space(c: char) -> bool {
    c <= ' '
}

impl Marks {
    pub fn new(options: &Options, is_writing: bool) -> Result<Self> {
        let mark = |name, default| {
            let mut chars = options.get(name).unwrap_or(default).chars();
            let first = chars.next().filter(|first| *first != '\0');
            chars
                .next()
                .map_or(Ok(first), |_| Err(Error::invalid(format!("the option `{name}` must be one character"))))
        };
        let separator = options.get("sep").or(options.get("delimiter")).unwrap_or(",");
        let escapes = [
            (r"\t", "\t"),
            (r"\r", "\r"),
            (r"\b", "\u{8}"),
            (r"\f", "\u{c}"),
            (r"\u0000", "\0"),
            (r"\'", "'"),
            ("\\\"", "\""),
        ];
        let plain = |part: &str| escapes.iter().fold(part.to_owned(), |part, (from, to)| part.replace(from, to));
        let separator = separator.split(r"\\").map(plain).collect::<Vec<_>>().join("\\");
        if separator.is_empty() {
            return Err(Error::invalid("the separator cannot be empty"));
        }
        let trims = |name| options.flag(name, is_writing);
        Ok(Self {
            separator,
            quote: mark("quote", "\"")?,
            escape: mark("escape", "\\")?,
            trims: (trims("ignoreLeadingWhiteSpace")?, trims("ignoreTrailingWhiteSpace")?),
            empty: options.get("emptyValue").unwrap_or(if is_writing { "\"\"" } else { "" }).to_owned(),
            null: options.get("nullValue").unwrap_or_default().to_owned(),
            quotes_all: options.flag("quoteAll", false)?,
            escapes_quotes: options.flag("escapeQuotes", true)?,
            comment: mark("comment", if is_writing { "#" } else { "" })?,
        })
    }

    /// An empty line, or a comment, has no cells.
    pub fn split<'a>(&'a self, line: &'a str) -> Vec<Option<Cow<'a, str>>> {
        let is_comment = self.comment.is_some_and(|mark| line.starts_with(mark));
        let (mut rest, mut cells) = (Some(line).filter(|line| !line.is_empty() && !is_comment), Vec::new());
        while let Some(text) = rest {
            let text = if self.trims.0 { self.after_spaces(text) } else { text };
            let cell;
            (cell, rest) = match self.quote.filter(|quote| text.starts_with(*quote) && text.len() > quote.len_utf8()) {
                Some(quote) => {
                    let (cell, rest) = self.quoted(&text[quote.len_utf8()..], quote);
                    (Some(if cell.is_empty() { Cow::from(&self.empty) } else { cell.into() }), rest)
                }
                None => {
                    let (cell, rest) = self.bare(text);
                    ((!cell.is_empty()).then_some(cell.into()), rest)
                }
            };
            cells.push(cell.filter(|cell| *cell != self.null));
        }
        cells
    }

    fn after_spaces<'a>(&self, mut text: &'a str) -> &'a str {
        while text.starts_with(is_space) && !text.starts_with(&self.separator) {
            text = &text[1..];
        }
        text
    }

    /// The text up to the next separator, and what follows that.
    fn bare<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        let (cell, rest) = text.split_once(&self.separator).map_or((text, None), |(cell, rest)| (cell, Some(rest)));
        (if self.trims.1 { cell.trim_end_matches(is_space) } else { cell }, rest)
    }

    /// `text` follows the opening quote. If more than space follows the closing one, the cell keeps both.
    fn quoted<'a>(&self, text: &'a str, quote: char) -> (String, Option<&'a str>) {
        let (mut cell, mut pending) = (String::new(), None);
        for (at, next) in text.char_indices() {
            let is_mark = next == quote || Some(next) == self.escape;
            match pending.take() {
                Some(mark) if Some(mark) == self.escape && is_mark => cell.push(next),
                Some(mark) if mark == quote && next == quote => {
                    cell.push(quote);
                    pending = Some(quote);
                }
                Some(mark) if mark == quote => {
                    let after = self.after_spaces(&text[at..]);
                    if after.is_empty() || after.starts_with(&self.separator) {
                        return (cell, after.strip_prefix(&self.separator));
                    }
                    let (more, rest) = self.bare(&text[at..]);
                    return (format!("{quote}{cell}{quote}{more}"), rest);
                }
                None if is_mark => pending = Some(next),
                escape => cell.extend(escape.into_iter().chain([next])),
            }
        }
        (cell, None)
    }

    pub fn write(&self, cell: Option<&str>, is_first: bool, out: &mut String) {
        let text = cell.map(|text| if self.trims.0 { text.trim_start_matches(is_space) } else { text });
        let text = match text.map(|text| if self.trims.1 { text.trim_end_matches(is_space) } else { text }) {
            None => &self.null,
            Some("") if self.empty == "\"\"" && self.quote == Some('"') => return out.push_str(&self.empty),
            Some("") => &self.empty,
            Some(text) => text,
        };
        let needs_quotes = |quote: &char| {
            self.quotes_all
                || text.contains(&self.separator)
                || text.contains(['\n', '\r'])
                || if self.escapes_quotes { text.contains(*quote) } else { text.starts_with(*quote) }
                || (is_first && self.comment.is_some_and(|mark| text.starts_with(mark)))
        };
        let Some(quote) = self.quote.filter(needs_quotes) else { return out.push_str(text) };
        out.push(quote);
        for next in text.chars() {
            out.extend(self.escape.filter(|escape| next == quote || next == *escape).into_iter().chain([next]));
        }
        out.push(quote);
    }
}
