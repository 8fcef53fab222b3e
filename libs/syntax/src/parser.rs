//! The cursor over a statement's tokens, and the small steps that all parts of the grammar use.

use std::hash::Hasher;

use alluvium_core::{Error, Result, did_you_mean};
use twox_hash::XxHash3_64;

use crate::lexer::Token;
use crate::{Expr, ExprKind, Name, Parameters, Script, Span};

/// How deep parentheses, calls, subqueries and types may nest.
pub const MAX_NESTING: usize = 100;

/// How long a chain such as `a + b + c` or a list of joins may be. AND, OR, `||` and UNION do not count.
pub const MAX_DEPTH: usize = 256;

/// Words that end an expression or a relation, and so cannot be an alias without AS.
const RESERVED: &[&str] = &[
    "AND",
    "ANTI",
    "AS",
    "CLUSTER",
    "CREATE",
    "CROSS",
    "DISTRIBUTE",
    "ELSE",
    "END",
    "EXCEPT",
    "FROM",
    "FULL",
    "GROUP",
    "HAVING",
    "INNER",
    "INTERSECT",
    "JOIN",
    "LATERAL",
    "LEFT",
    "LIMIT",
    "MINUS",
    "NATURAL",
    "OFFSET",
    "ON",
    "OR",
    "ORDER",
    "PIVOT",
    "QUALIFY",
    "RIGHT",
    "SELECT",
    "SEMI",
    "SET",
    "SORT",
    "TABLESAMPLE",
    "THEN",
    "UNION",
    "UNPIVOT",
    "USING",
    "WHEN",
    "WHERE",
    "WINDOW",
    "WITH",
    "FOR",
    "WATERMARK",
];

pub struct Parser {
    tokens: Vec<(Token, Span)>,
    at: usize,
    nesting: usize,
    /// The keywords that were tried at `tried_at`, for suggestions.
    tried: Vec<&'static str>,
    tried_at: usize,
    pub(super) parameters: Parameters,
}

impl Script {
    /// A parser over the next statement, or `None` at the end.
    pub fn statement(&mut self, parameters: &Parameters) -> Result<Option<Parser>> {
        Ok(self.tokens(parameters)?.map(|tokens| Parser::new(tokens, parameters.clone())))
    }
}

impl Parser {
    pub(super) fn new(tokens: Vec<(Token, Span)>, parameters: Parameters) -> Self {
        Self { tokens, at: 0, nesting: 0, tried: Vec::new(), tried_at: 0, parameters }
    }

    /// Parses all of `text`, which is a part of a statement such as an expression or a type.
    pub fn fragment<T>(name: &str, text: &str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parser = Script::whole(name, text)?.statement(&Parameters::default())?;
        let mut parser = parser.ok_or_else(|| Error::invalid(format!("the {name} is empty")))?;
        let parsed = parse(&mut parser)?;
        parser.finish().map(|()| parsed)
    }

    pub(super) fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.at + ahead).min(self.tokens.len() - 1)].0
    }

    pub fn here(&self) -> Span {
        self.tokens[self.at].1.clone()
    }

    /// From `start` to the last token that was taken.
    pub(super) fn since(&self, start: &Span) -> Span {
        start.to(&self.tokens[self.at.saturating_sub(1)].1)
    }

    /// Whether the next token follows the last with no space between them.
    pub(super) fn is_adjacent(&self) -> bool {
        self.at > 0 && self.tokens[self.at - 1].1.touches(&self.tokens[self.at].1)
    }

    pub(super) fn advance(&mut self) -> Token {
        let token = self.peek(0).clone();
        self.at = (self.at + 1).min(self.tokens.len() - 1);
        token
    }

    /// From the statement's first token to the last one taken.
    pub(super) fn so_far(&self) -> Span {
        self.since(&self.tokens[0].1)
    }

    pub(super) fn mark(&self) -> usize {
        self.at
    }

    pub(super) fn rewind(&mut self, mark: usize) {
        self.at = mark;
    }

    /// A hash of the tokens since `mark`, which comments and layout do not change. Checkpoints store it.
    pub(super) fn fingerprint(&self, mark: usize) -> u64 {
        let mut hasher = XxHash3_64::new();
        for (token, _) in &self.tokens[mark..self.at] {
            hasher.write(token.sql().as_bytes());
            hasher.write(b" ");
        }
        hasher.finish()
    }

    /// The SQL since `mark`, with its parameters filled in.
    pub(super) fn text_since(&self, mark: usize) -> String {
        let mut text = String::new();
        for index in mark..self.at {
            if index > mark && !self.tokens[index - 1].1.touches(&self.tokens[index].1) {
                text.push(' ');
            }
            text += &self.tokens[index].0.sql();
        }
        text
    }

    pub(super) fn is_at(&self, ahead: usize, expected: &str) -> bool {
        match self.peek(ahead) {
            Token::Word(word) => word.eq_ignore_ascii_case(expected),
            Token::Symbol(symbol) => *symbol == expected,
            _ => false,
        }
    }

    /// Whether these keywords or symbols, separated by spaces, come next.
    pub(super) fn is(&mut self, phrase: &'static str) -> bool {
        let Some((index, word)) = phrase.split(' ').enumerate().find(|(index, word)| !self.is_at(*index, word)) else {
            return true;
        };
        if self.at + index > self.tried_at {
            self.tried.clear();
            self.tried_at = self.at + index;
        }
        if self.at + index == self.tried_at {
            self.tried.push(word);
        }
        false
    }

    pub(super) fn eat(&mut self, phrase: &'static str) -> bool {
        let found = self.is(phrase);
        self.at += if found { phrase.split(' ').count() } else { 0 };
        found
    }

    /// Takes the first of `phrases` that comes next.
    pub(super) fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    /// Parses a clause if its keywords come next.
    pub(super) fn after<T>(
        &mut self,
        phrase: &'static str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.eat(phrase) { parse(self).map(Some) } else { Ok(None) }
    }

    pub(super) fn expect(&mut self, phrase: &'static str) -> Result<()> {
        phrase.split(' ').try_for_each(|word| if self.eat(word) { Ok(()) } else { self.expected(&format!("`{word}`")) })
    }

    pub(super) fn is_done(&self) -> bool {
        *self.peek(0) == Token::End
    }

    pub fn finish(&mut self) -> Result<()> {
        if self.is_done() { Ok(()) } else { self.expected("the end of the statement") }
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        let (token, span) = &self.tokens[self.at];
        let found = match token {
            Token::End => "the end of the statement".to_owned(),
            other => format!("`{}`", other.sql().chars().take(40).collect::<String>()),
        };
        let keywords = self.tried.iter().filter(|word| word.len() > 2 && self.tried_at >= self.at);
        let help = match (token, self.tokens.get(self.tried_at)) {
            _ if self.is_at(0, "CREATE") || self.is_at(0, "APPLY") => Some("is a `;` missing before it?".to_owned()),
            (_, Some((Token::Word(word), _))) => did_you_mean(word, keywords),
            _ => None,
        };
        Err(span.error(format!("expected {what}, found {found}")).or_help(help.or_else(|| self.misspelt_keyword())))
    }

    /// A misspelt keyword is often taken for an alias, and the error comes one token later.
    fn misspelt_keyword(&self) -> Option<String> {
        let (Token::Word(word), _) = &self.tokens[self.at.checked_sub(1)?] else { return None };
        let near = |known: &&&str| known.len() > 3 && known.len().abs_diff(word.len()) <= 1;
        let unknown = word.len() > 3 && !RESERVED.iter().any(|known| known.eq_ignore_ascii_case(word));
        did_you_mean(word, RESERVED.iter().filter(near)).filter(|_| unknown).map(|help| format!("for `{word}`, {help}"))
    }

    pub(super) fn unsupported<T>(&self, span: &Span, what: &str) -> Result<T> {
        Err(self.since(span).error(format!("{what} is not supported")))
    }

    /// Runs a step that may recurse.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.too_deep(MAX_NESTING));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    pub(super) fn too_deep(&self, limit: usize) -> Error {
        let error = self.here().error(format!("the SQL is nested more than {limit} levels deep"));
        error.with_help("split it into views or steps")
    }

    pub(super) fn node(&self, kind: ExprKind, start: &Span) -> Result<Expr> {
        self.checked(Expr::new(kind, self.since(start)))
    }

    pub(super) fn operator(&self, name: &str, args: Vec<Expr>, start: &Span) -> Result<Expr> {
        self.checked(Expr::call(name, args, self.since(start)))
    }

    fn checked(&self, expr: Expr) -> Result<Expr> {
        if expr.height > MAX_DEPTH { Err(self.too_deep(MAX_DEPTH)) } else { Ok(expr) }
    }

    pub(super) fn list<T>(&mut self, mut parse: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse(self)?];
        while self.eat(",") {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    pub(super) fn parenthesised<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = self.nested(parse)?;
        self.expect(")").map(|()| parsed)
    }

    /// `(a, b)`, or `()`.
    pub(super) fn tuple<T>(&mut self, parse: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesised(|p| if p.is(")") { Ok(Vec::new()) } else { p.list(parse) })
    }

    /// `(a, b)` or `a, b`.
    pub(super) fn loose_list<T>(&mut self, parse: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is("(") { self.parenthesised(|p| p.list(parse)) } else { self.list(parse) }
    }

    pub(super) fn identifier(&mut self) -> Result<String> {
        let start = self.here();
        if let Some(mut parts) = self.quoted_name()? {
            return parts
                .pop()
                .filter(|_| parts.is_empty())
                .ok_or_else(|| self.since(&start).error("this name cannot have parts"));
        }
        match self.peek(0).clone() {
            Token::Word(name) | Token::Quoted(name) if !name.is_empty() => {
                self.advance();
                Ok(name)
            }
            _ => self.expected("a name"),
        }
    }

    /// Whether the next token can be an alias that has no AS.
    pub(super) fn is_bare_alias(&self) -> bool {
        self.is_bare_alias_at(0)
    }

    pub(super) fn is_bare_alias_at(&self, ahead: usize) -> bool {
        match self.peek(ahead) {
            Token::Word(_) => !RESERVED.iter().any(|word| self.is_at(ahead, word)),
            token => matches!(token, Token::Quoted(_)),
        }
    }

    /// The parts of the name in `IDENTIFIER('a.b')`, if that comes next.
    fn quoted_name(&mut self) -> Result<Option<Vec<String>>> {
        let start = self.here();
        if !(self.is_at(0, "IDENTIFIER") && self.eat("IDENTIFIER (")) {
            return Ok(None);
        }
        let text = crate::constant::text(&self.expr()?)?;
        self.expect(")")?;
        let name = Self::fragment("name", &text, Self::name);
        Ok(Some(name.map_err(|_| self.since(&start).error(format!("`{text}` is not a name")))?.parts))
    }

    pub fn name(&mut self) -> Result<Name> {
        let start = self.here();
        let mut parts = self.quoted_name()?.map_or_else(|| self.identifier().map(|only| vec![only]), Ok)?;
        while self.is_at(0, ".") && !self.is_at(1, "*") {
            self.advance();
            // `t.1d` and `sales.2024` lex as numbers.
            let digits = matches!(self.peek(0), Token::Number(text) if !text.contains('.'));
            match self.quoted_name()? {
                Some(more) => parts.extend(more),
                None => parts.push(if digits { self.advance().sql() } else { self.identifier()? }),
            }
        }
        if parts.len() > MAX_NESTING {
            return Err(self.too_deep(MAX_NESTING));
        }
        Ok(Name { parts, span: self.since(&start) })
    }

    /// Strings that follow each other are one.
    pub(super) fn string(&mut self) -> Result<String> {
        let mut text = None::<String>;
        while let Token::String(part) = self.peek(0) {
            text.get_or_insert_default().push_str(part);
            self.advance();
        }
        text.map_or_else(|| self.expected("a string in quotes"), Ok)
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let number = match self.peek(0) {
            Token::Number(digits) => digits.parse::<i64>().ok(),
            Token::Word(word) if Parameters::is_unfilled(word) => Some(1),
            _ => None,
        };
        let Some(number) = number else { return self.expected("a whole number") };
        self.advance();
        Ok(sign * number)
    }
}

impl Token {
    pub(super) fn sql(&self) -> String {
        match self {
            Self::Word(text) | Self::Number(text) => text.clone(),
            Self::Quoted(name) => format!("`{}`", name.replace('`', "``")),
            Self::String(text) => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
            Self::Symbol(symbol) => (*symbol).to_owned(),
            Self::End => String::new(),
        }
    }
}
