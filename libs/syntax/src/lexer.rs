//! Text to tokens, one statement at a time, with `${name}` filled in.
//!
//! A parameter inside a string or a quoted name is filled in after the quotes are read, so its value stays text.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Error, Result, did_you_mean};

use crate::{Span, Text};

/// The largest file of SQL, and the most that its parameters may add to one statement.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_TOKENS: usize = 1_000_000;

/// Longer ones first.
const SYMBOLS: &[&str] = &[
    "<=>", "?::", "::", "<=", ">=", "<>", "!=", "==", "||", "|>", "=>", "->", "<<", "(", ")", "[", "]", ",", ".", "*",
    "+", "-", "/", "%", "=", "<", ">", "&", "|", "^", "~", "!", ":", "@", "?", ";",
];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Token {
    Word(String),
    Quoted(String),
    String(String),
    Number(String),
    Symbol(&'static str),
    End,
}

#[derive(Clone, Default, Debug)]
pub struct Parameters {
    pub values: BTreeMap<String, String>,
    /// Only syntax is being checked, so a parameter that has no value stands for itself.
    pub lenient: bool,
}

impl Parameters {
    pub(super) fn get(&self, name: &str) -> Result<String> {
        match self.values.get(name) {
            Some(value) => Ok(value.clone()),
            None if self.lenient => Ok(format!("{UNFILLED}{}", name.replace(|c| !is_word(c), "_"))),
            None => Err(Error::invalid(format!("the parameter `{name}` has no value"))
                .with_help(did_you_mean(name, self.values.keys()).unwrap_or(format!("pass --set {name}=VALUE")))),
        }
    }

    pub fn fill(&self, text: &str) -> Result<String> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let Some((name, after)) = after.split_once('}') else { break };
            filled += before;
            filled += &self.get(name.trim())?;
            rest = after;
            if filled.len() > MAX_TEXT_BYTES {
                return Err(Error::invalid("parameters make this text longer than 16 MB"));
            }
        }
        Ok(filled + rest)
    }

    /// Whether `text` holds the stand-in for a parameter without a value.
    pub fn is_unfilled(text: &str) -> bool {
        text.contains(UNFILLED)
    }
}

const UNFILLED: &str = "__parameter_";

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// A stretch of text that is read statement by statement, because `SET` changes how later ones are filled in.
pub struct Script {
    text: Arc<Text>,
    at: usize,
    end: usize,
    /// The parameters that were SET to a string in quotes, and so are a string wherever they stand alone.
    pub strings: BTreeSet<String>,
}

impl Script {
    pub fn new(text: Arc<Text>, range: Range<usize>) -> Result<Self> {
        if text.content.len() > MAX_TEXT_BYTES {
            let start = Span::new(&text, 0, 0);
            return Err(start.error("the text is larger than 16 MB").with_help("split it into several files"));
        }
        Ok(Self { text, at: range.start, end: range.end, strings: BTreeSet::new() })
    }

    pub fn whole(name: &str, content: &str) -> Result<Self> {
        Self::new(Text::new(name, content), 0..content.len())
    }

    /// If the next statement is `SET key = value`, takes it. Its value is free text, so it is not tokenized.
    /// `SET key` alone only shows a value in Spark, and has none here.
    pub fn assignment(&mut self, parameters: &Parameters) -> Result<Option<(String, Option<String>, Span)>> {
        self.skip_separators()?;
        let (start, rest) = (self.at, self.rest());
        let is_set = rest.get(..3).is_some_and(|word| word.eq_ignore_ascii_case("set"));
        if !is_set || !rest[3..].starts_with(char::is_whitespace) {
            return Ok(None);
        }
        self.at += 3;
        self.skip_blanks()?;
        let zone = self.rest().get(..9).is_some_and(|words| words.eq_ignore_ascii_case("time zone"));
        let key_length = if zone { 9 } else { self.rest().find(['=', ';', '\n']).unwrap_or(self.rest().len()) };
        let key = self.rest()[..key_length].trim().trim_matches('`').to_owned();
        self.at += key_length;
        if !zone {
            self.skip_blanks()?;
            let has_no_value = self.at == self.end || self.rest().starts_with(';');
            if key.is_empty() || key.contains(char::is_whitespace) || !(has_no_value || self.rest().starts_with('=')) {
                return Err(self.span(start).error("expected `SET key = value`"));
            } else if has_no_value {
                return Ok(Some((key, None, self.span(start))));
            }
            self.at += 1;
        }
        self.at = self.end - self.rest().trim_start_matches([' ', '\t']).len();
        if self.rest().starts_with(['\'', '"']) {
            self.strings.insert(key.clone());
        } else {
            self.strings.remove(&key);
        }
        let value = match self.rest().chars().next() {
            Some(quote @ ('\'' | '"' | '`')) => self.quoted(quote, quote != '`')?,
            _ => {
                let line = self.rest().split([';', '\n']).next().unwrap_or_default();
                let value = line.split(" --").next().unwrap_or_default().trim().to_owned();
                self.at += line.len();
                value
            }
        };
        let span = self.span(start);
        let key = if zone { "spark.sql.session.timeZone".to_owned() } else { key };
        Ok(Some((key, Some(parameters.fill(&value).map_err(|error| span.blame(error))?), span)))
    }

    /// Those of the next statement, or `None` at the end.
    pub(crate) fn tokens(&mut self, parameters: &Parameters) -> Result<Option<Vec<(Token, Span)>>> {
        self.skip_separators()?;
        let (mut tokens, mut bytes) = (Vec::new(), 0);
        let mut last_end = self.at;
        while self.at < self.end && !self.rest().starts_with(';') {
            let (start, before) = (self.at, tokens.len());
            let read = self.token(parameters, &mut tokens);
            read.map_err(|error| self.span(start).blame(error))?;
            bytes += tokens[before..].iter().map(|(token, _)| token.length()).sum::<usize>();
            if tokens.len() > MAX_TOKENS || bytes > MAX_TEXT_BYTES {
                return Err(self.span(start).error("the statement has more than a million tokens or 16 MB"));
            }
            last_end = self.at;
            self.skip_blanks()?;
        }
        if tokens.is_empty() {
            return if self.at < self.end { self.tokens(parameters) } else { Ok(None) };
        }
        tokens.push((Token::End, Span::new(&self.text, last_end, last_end)));
        Ok(Some(tokens))
    }

    fn rest(&self) -> &str {
        &self.text.content[self.at..self.end]
    }

    fn span(&self, start: usize) -> Span {
        Span::new(&self.text, start, self.at)
    }

    fn skip_separators(&mut self) -> Result<()> {
        self.skip_blanks()?;
        while self.rest().starts_with(';') {
            self.at += 1;
            self.skip_blanks()?;
        }
        Ok(())
    }

    fn skip_blanks(&mut self) -> Result<()> {
        loop {
            self.at = self.end - self.rest().trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').len();
            if self.rest().starts_with("--") {
                self.at += self.rest().find(['\n', '\r']).unwrap_or(self.rest().len());
            } else if self.rest().starts_with("/*") {
                self.skip_comment()?;
            } else {
                return Ok(());
            }
        }
    }

    fn skip_comment(&mut self) -> Result<()> {
        let (bytes, mut depth, mut at) = (self.rest().as_bytes(), 0, 0);
        while let Some(pair) = bytes.get(at..at + 2) {
            let step = i32::from(pair == b"/*") - i32::from(pair == b"*/");
            depth += step;
            at += if step == 0 { 1 } else { 2 };
            if depth == 0 {
                self.at += at;
                return Ok(());
            }
        }
        Err(Span::new(&self.text, self.at, self.at + 2).error("this comment never ends").with_help("close it with */"))
    }

    fn token(&mut self, parameters: &Parameters, tokens: &mut Vec<(Token, Span)>) -> Result<()> {
        let start = self.at;
        let word_length = self.rest().find(|c| !is_word(c)).unwrap_or(self.rest().len());
        if self.rest()[word_length..].starts_with("${") {
            return self.bare_parameter(parameters, tokens);
        }
        let follows_value = self.text.content[..start].ends_with(|c| is_word(c) || matches!(c, '`' | ')' | ']' | '}'));
        let token = match *self.rest().as_bytes() {
            [quote @ (b'\'' | b'"'), ..] => Token::String(parameters.fill(&self.quoted(quote as char, true)?)?),
            [b'`', ..] => Token::Quoted(parameters.fill(&self.quoted('`', false)?)?),
            [b'r' | b'R', quote @ (b'\'' | b'"'), ..] => {
                self.at += 1;
                Token::String(parameters.fill(&self.quoted(quote as char, false)?)?)
            }
            _ => self.unquoted(word_length, follows_value)?,
        };
        tokens.push((token, self.span(start)));
        Ok(())
    }

    fn unquoted(&mut self, word_length: usize, follows_value: bool) -> Result<Token> {
        let rest = self.rest();
        let number = number_length(rest).filter(|_| !(follows_value && rest.starts_with('.')));
        let (token, length) = if let Some(length) = number {
            (Token::Number(rest[..length].to_uppercase()), length)
        } else if word_length > 0 {
            (Token::Word(rest[..word_length].to_owned()), word_length)
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            let found = rest.chars().next().unwrap_or_default();
            self.at += found.len_utf8();
            return Err(Error::invalid(format!("unexpected character `{}`", found.escape_debug())));
        };
        self.at += length;
        Ok(token)
    }

    /// A run such as `${env}_orders`. Its value is SQL, but cannot reach beyond the run or end the statement.
    fn bare_parameter(&mut self, parameters: &Parameters, tokens: &mut Vec<(Token, Span)>) -> Result<()> {
        let start = self.at;
        loop {
            self.at = self.end - self.rest().trim_start_matches(is_word).len();
            if !self.rest().starts_with("${") {
                break;
            }
            let name_end = self.rest().find(['}', '\n']).filter(|at| self.rest()[*at..].starts_with('}'));
            self.at += 1 + name_end.ok_or_else(|| Error::invalid("this parameter has no closing `}`"))?;
        }
        let span = self.span(start);
        let filled = parameters.fill(span.source())?;
        let name = span.source().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let is_in_a_name = self.text.content[..start].ends_with('.') || self.rest().starts_with('.');
        if !is_in_a_name && name.is_some_and(|name| self.strings.contains(name.trim())) {
            tokens.push((Token::String(filled), span));
            return Ok(());
        }
        let unusable = || {
            Error::invalid(format!("the value of `{}` is not a piece of SQL", span.source()))
                .with_help("put the parameter in quotes if it is text")
        };
        if filled.contains("${") {
            return Err(unusable());
        }
        let mut inner = Script::whole("", &filled)?;
        let mut found = Vec::new();
        inner.skip_blanks().map_err(|_| unusable())?;
        while inner.at < inner.end {
            inner.token(parameters, &mut found).and_then(|()| inner.skip_blanks()).map_err(|_| unusable())?;
        }
        tokens.extend(found.into_iter().map(|(token, _)| (token, span.clone())));
        Ok(())
    }

    fn quoted(&mut self, quote: char, escapes: bool) -> Result<String> {
        let body = &self.rest()[1..];
        let (mut value, mut chars) = (String::new(), body.chars());
        while let Some(c) = chars.next() {
            if c == quote && !chars.as_str().starts_with(quote) {
                self.at = self.end - chars.as_str().len();
                return Ok(value);
            } else if c == quote {
                value.extend(chars.next());
            } else if c == '\\' && escapes {
                unescape(&mut chars, &mut value);
            } else {
                value.push(c);
            }
        }
        Err(Span::new(&self.text, self.at, self.at + 1).error(format!("this {quote} is never closed")))
    }
}

impl Token {
    fn length(&self) -> usize {
        match self {
            Self::Word(text) | Self::Quoted(text) | Self::String(text) | Self::Number(text) => text.len(),
            Self::Symbol(_) | Self::End => 1,
        }
    }
}

/// Reads what follows a backslash, as Spark does: an unknown escape is the character itself.
fn unescape(chars: &mut std::str::Chars, value: &mut String) {
    let rest = chars.as_str();
    let code = |range: Range<usize>, radix| {
        let digits = rest.get(range).filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
        u32::from_str_radix(digits, radix).ok()
    };
    let pair = || {
        let (high, low) = (code(1..5, 16)?, code(7..11, 16).filter(|_| rest.get(5..7) == Some("\\u"))?);
        char::decode_utf16([high as u16, low as u16]).next()?.ok().filter(|c| c.len_utf16() == 2)
    };
    let numeric = match rest.as_bytes().first() {
        Some(b'u') => pair().zip(Some(11)).or_else(|| code(1..5, 16).and_then(char::from_u32).zip(Some(5))),
        Some(b'U') => code(1..9, 16).and_then(char::from_u32).zip(Some(9)),
        Some(b'0' | b'1') => code(0..3, 8).and_then(char::from_u32).zip(Some(3)),
        _ => None,
    };
    if let Some((c, length)) = numeric {
        value.push(c);
        *chars = rest[length..].chars();
        return;
    }
    match chars.next() {
        Some('0') => value.push('\0'),
        Some('b') => value.push('\u{8}'),
        Some('n') => value.push('\n'),
        Some('r') => value.push('\r'),
        Some('t') => value.push('\t'),
        Some('Z') => value.push('\u{1a}'),
        Some(wildcard @ ('%' | '_')) => value.extend(['\\', wildcard]),
        other => value.extend(other),
    }
}

/// The length of the number at the start of `text`. A name such as `01_bronze` is not one.
fn number_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let digits = |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = digits(0);
    let mut end = if bytes.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
    if !bytes[..end].iter().any(u8::is_ascii_digit) {
        return None;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let first = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end = if digits(first) > first { digits(first) } else { end };
    }
    let suffix = text[end..].split(|c| !is_word(c)).next().unwrap_or_default();
    if ["", "L", "S", "Y", "D", "F", "BD"].iter().any(|known| suffix.eq_ignore_ascii_case(known)) {
        return Some(end + suffix.len());
    }
    (whole > 0 && bytes.get(whole) == Some(&b'.')).then_some(whole)
}
