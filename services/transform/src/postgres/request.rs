//! What a client's text asks for. Only queries need a parser; the statements about a session are a few words each.

use alluvium_core::{Error, Result};
use itertools::Itertools;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

#[derive(Clone)]
pub(super) enum Request {
    Empty,
    /// With whether only its plan is wanted.
    Query(Vec<Token>, bool),
    /// A SHOW or a DESCRIBE, in Alluvium's own SQL.
    Own(String),
    Begin,
    End {
        keeps: bool,
    },
    /// ROLLBACK TO a savepoint. Nothing was written, so it only ends a failure.
    Recover,
    /// It changes nothing, and has this tag.
    Done(&'static str),
    /// Without a value, the setting gets its first one again.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    Use {
        catalog: Option<String>,
        schema: String,
    },
    Show(String),
    Declare {
        name: String,
        query: Vec<Token>,
        outlives: bool,
    },
    /// `None` is all rows.
    Fetch {
        name: String,
        count: Option<usize>,
    },
    /// Closes cursors, or with `is_statement` prepared statements. `all` is all of them.
    Close {
        name: String,
        is_statement: bool,
    },
    Discard,
}

/// Without blanks and comments. Names that have no quotes are in lower case, and the others have Spark's quotes.
fn tokens(text: &str) -> Result<Vec<Token>> {
    let all =
        Tokenizer::new(&PostgreSqlDialect {}, text).tokenize().map_err(|error| Error::invalid(error.to_string()))?;
    let plain = |token| match token {
        Token::Whitespace(_) => None,
        Token::Word(mut word) => {
            if word.quote_style.is_some() {
                word.quote_style = Some('`')
            } else {
                word.value = word.value.to_lowercase()
            }
            Some(Token::Word(word))
        }
        Token::EscapedStringLiteral(text) | Token::UnicodeStringLiteral(text) | Token::NationalStringLiteral(text) => {
            Some(Token::SingleQuotedString(text))
        }
        Token::DollarQuotedString(quoted) => Some(Token::SingleQuotedString(quoted.value)),
        other => Some(other),
    };
    Ok(all.into_iter().filter_map(plain).collect())
}

fn value_of(token: &Token) -> String {
    match token {
        Token::Word(word) => word.value.clone(),
        Token::SingleQuotedString(text) => text.clone(),
        other => other.to_string(),
    }
}

fn own_sql(tokens: &[Token]) -> String {
    let text = |token: &Token| match token {
        Token::SingleQuotedString(text) => crate::statement::literal(text),
        Token::Word(word) if word.quote_style.is_some() => crate::statement::quoted(&word.value),
        other => other.to_string(),
    };
    tokens.iter().map(text).join(" ")
}

impl Request {
    /// One for each statement, and at least one.
    pub fn all_in(text: &str) -> Result<Vec<Self>> {
        let tokens = tokens(text)?;
        let all = tokens
            .split(|token| *token == Token::SemiColon)
            .filter(|own| !own.is_empty())
            .map(Self::of)
            .collect::<Result<Vec<_>>>()?;
        Ok(if all.is_empty() { vec![Self::Empty] } else { all })
    }

    /// How many parameters it has.
    pub fn parameters(&self) -> usize {
        let (Self::Query(tokens, _) | Self::Declare { query: tokens, .. }) = self else { return 0 };
        tokens.iter().filter_map(parameter).max().unwrap_or(0)
    }

    fn of(tokens: &[Token]) -> Result<Self> {
        let texts = tokens.iter().take(40).map(value_of).collect_vec();
        let words = texts.iter().map(String::as_str).collect_vec();
        let has = |word: &str| words.contains(&word);
        let starts_transaction = matches!(
            words[..],
            ["begin" | "start", ..] | ["set", "transaction", ..] | ["set", "session", "characteristics", ..]
        );
        if starts_transaction && (has("serializable") || has("repeatable")) {
            return Err(Error::invalid(
                "each statement sees the latest commits, so the only isolation level is READ COMMITTED",
            ));
        }
        let last = texts.last().cloned().unwrap_or_default();
        Ok(match words[..] {
            ["table", ..] => Self::Query([&self::tokens("SELECT * FROM")?, &tokens[1..]].concat(), false),
            ["select" | "with" | "values" | "(", ..] => Self::Query(tokens.to_vec(), false),
            ["explain", ..] => Self::Query(tokens[1..].to_vec(), true),
            ["begin", ..] | ["start", "transaction", ..] => Self::Begin,
            ["rollback", ..] if has("to") => Self::Recover,
            [word @ ("commit" | "end" | "rollback" | "abort"), ..] => {
                Self::End { keeps: matches!(word, "commit" | "end") }
            }
            ["savepoint", _] => Self::Done("SAVEPOINT"),
            ["release", ..] => Self::Done("RELEASE"),
            ["unlisten", _] => Self::Done("UNLISTEN"),
            ["set", ..] if starts_transaction => Self::Done("SET"),
            ["set", scope @ ("session" | "local"), ..] => Self::setting(&words[2..], scope == "local")?,
            ["set", ..] => Self::setting(&words[1..], false)?,
            ["reset", ref name @ ..] => Self::Set { name: name.concat(), value: None, is_local: false },
            ["use", "catalog", catalog] => Self::Use { catalog: Some(catalog.to_owned()), schema: String::new() },
            ["use", "schema" | "database", catalog, ".", _] | ["use", catalog, ".", _] => {
                Self::Use { catalog: Some(catalog.to_owned()), schema: last }
            }
            ["use", "schema" | "database", _] | ["use", _] => Self::Use { catalog: None, schema: last },
            ["show", "transaction", "isolation", "level"] => Self::Show("transaction_isolation".to_owned()),
            [
                "show",
                "catalogs" | "schemas" | "databases" | "tables" | "views" | "columns" | "functions" | "user" | "grants"
                | "create" | "tblproperties",
                ..,
            ]
            | ["describe" | "desc", ..] => Self::Own(own_sql(tokens)),
            ["show", ref name @ ..] => Self::Show(name.concat()),
            ["declare", name, ..]
                if !has("binary")
                    && let Some(start) = words.iter().position(|word| *word == "for") =>
            {
                Self::Declare {
                    name: name.to_owned(),
                    query: tokens[start + 1..].to_vec(),
                    outlives: words[..start].ends_with(&["with", "hold"]),
                }
            }
            ["fetch", ref how @ .., _] => {
                match how.iter().copied().filter(|word| !["forward", "next", "from", "in"].contains(word)).collect_vec()
                    [..]
                {
                    [] => Self::Fetch { name: last, count: Some(1) },
                    ["all"] => Self::Fetch { name: last, count: None },
                    [count] if let Ok(count) = count.parse() => Self::Fetch { name: last, count: Some(count) },
                    _ => return Err(Error::invalid("a cursor only moves forward, by a number of rows or by all")),
                }
            }
            [word @ ("close" | "deallocate"), .., _] => Self::Close { name: last, is_statement: word == "deallocate" },
            ["discard", "all"] => Self::Discard,
            _ => return Err(only_reads(&words[0].chars().take(20).collect::<String>().to_uppercase())),
        })
    }

    fn setting(words: &[&str], is_local: bool) -> Result<Self> {
        let (name, value) = match words {
            ["time", "zone", value @ ..] => ("timezone".to_owned(), value),
            ["names", value @ ..] => ("client_encoding".to_owned(), value),
            ["schema", value @ ..] => ("search_path".to_owned(), value),
            _ => {
                let at = words
                    .iter()
                    .position(|word| ["=", "to"].contains(word))
                    .ok_or_else(|| Error::invalid("expected `SET name = value`"))?;
                (words[..at].concat(), &words[at + 1..])
            }
        };
        // `default` is also the name of a schema, which is the one that a connection mostly starts with.
        let value = Some(value.concat())
            .filter(|value| name == "search_path" || !["default", "local"].contains(&value.as_str()));
        Ok(Self::Set { name, value, is_local })
    }
}

pub(super) fn only_reads(what: &str) -> Error {
    Error::forbidden(format!("this port only reads, and does not take {what}"))
        .with_help("change tables through `alluvium sql` or Flight SQL")
}

/// The number of the parameter that a token is.
pub(super) fn parameter(token: &Token) -> Option<usize> {
    let Token::Placeholder(name) = token else { return None };
    name.strip_prefix('$')?.parse::<u16>().ok().filter(|number| *number > 0).map(usize::from)
}
