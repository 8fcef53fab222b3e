//! Places in SQL text, and errors that point at them.

use std::fmt;
use std::sync::Arc;

use alluvium_core::{Error, Place};

/// How much of a long line is shown on each side of a mistake, in bytes.
const CONTEXT: usize = 120;

pub struct Text {
    pub name: String,
    pub content: String,
}

impl Text {
    pub fn new(name: impl Into<String>, content: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), content: content.into() })
    }
}

#[derive(Clone)]
pub struct Span {
    text: Arc<Text>,
    start: u32,
    end: u32,
}

impl Span {
    /// Texts are far below 4 GB, which the lexer checks.
    pub fn new(text: &Arc<Text>, start: usize, end: usize) -> Self {
        Self { text: text.clone(), start: start as u32, end: end as u32 }
    }

    /// From the start of this span to the end of `last`.
    pub fn to(&self, last: &Span) -> Span {
        let end = if Arc::ptr_eq(&self.text, &last.text) { last.end.max(self.end) } else { self.end };
        Self { end, ..self.clone() }
    }

    pub(crate) fn touches(&self, next: &Span) -> bool {
        self.end == next.start
    }

    pub fn source(&self) -> &str {
        &self.text.content[self.start as usize..self.end as usize]
    }

    pub(crate) fn offset(&self) -> usize {
        self.start as usize
    }

    /// The text, behind blanks that keep it at its line and column.
    pub(crate) fn in_place(&self) -> String {
        let at = self.location();
        format!("{}{}{}", "\n".repeat(at.line as usize - 1), " ".repeat(at.column as usize - 1), self.source())
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        self.blame(Error::invalid(message))
    }

    /// Points `error` at this span, unless it points somewhere already.
    pub fn blame(&self, error: Error) -> Error {
        error.at(|| self.location())
    }

    fn location(&self) -> Place {
        let (content, start) = (&self.text.content, self.start as usize);
        let line_start = content[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = content[start..].find(['\r', '\n']).map_or(content.len(), |at| start + at);
        let from = content.ceil_char_boundary(line_start.max(start.saturating_sub(CONTEXT)));
        let to = content.floor_char_boundary(line_end.min(start + 2 * CONTEXT));
        Place {
            file: self.text.name.clone(),
            line: content[..start].matches('\n').count() as u32 + 1,
            column: content[line_start..start].chars().count() as u32 + 1,
            text: content[from..to].to_owned(),
            start: (start - from) as u32,
            length: (to.min(self.end as usize) - start) as u32,
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.text.name, self.location().line)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, self.end)
    }
}
