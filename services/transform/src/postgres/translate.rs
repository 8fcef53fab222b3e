//! A query in PostgreSQL's SQL, as one in Spark's.
//!
//! The tree is rewritten from its leaves up. Each expression that the dialects spell or compute differently becomes a leaf
//! that holds its text in Spark's SQL, and all else is printed as it is.

use std::ops::ControlFlow;

use alluvium_core::{Error, Result};
use sqlparser::ast::{Expr, Query, Select, TableFactor, VisitMut, VisitorMut};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Word};

use super::templates::Facts;
use super::{expressions, relations, request, types};

/// Apart from values and commas. A chain of operators is a tree as deep as it is long.
const MAX_TOKENS: usize = 50_000;

/// A parameter, with the number of its type. That is 0 if the client leaves the type open.
pub(super) enum Parameter {
    Unbound(u32),
    Bound(u32, Option<String>),
}

pub(super) fn translate(tokens: &[Token], parameters: &[Parameter], facts: &Facts) -> Result<String> {
    let tokens = with_parameters(tokens, parameters)?;
    if tokens
        .iter()
        .filter(|token| !matches!(token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)))
        .count()
        > MAX_TOKENS
    {
        return Err(Error::invalid(format!("a query may have {MAX_TOKENS} names and operators")));
    }
    let wrong = |error: sqlparser::parser::ParserError| {
        Error::invalid(error.to_string().trim_start_matches("sql parser error: "))
    };
    let mut parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(200).with_tokens(tokens);
    let mut query = parser.parse_query().map_err(wrong)?;
    parser.expect_token(&Token::EOF).map_err(wrong)?;
    match query.visit(&mut Translator(facts)) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(query.to_string()),
    }
}

/// A value is one token, so no text of it can be taken for SQL.
fn with_parameters(tokens: &[Token], parameters: &[Parameter]) -> Result<Vec<Token>> {
    let mut all = Vec::with_capacity(tokens.len());
    for token in tokens {
        let Some(number) = request::parameter(token) else {
            // The printer leaves such a quote as it is if it seems to be escaped already.
            if let Token::Word(Word { value, .. }) = token
                && value.contains(['`', '\\'])
            {
                return Err(Error::invalid("a name cannot hold a backtick or a backslash here"));
            }
            all.push(token.clone());
            continue;
        };
        let (oid, value) = match parameters
            .get(number - 1)
            .ok_or_else(|| Error::invalid(format!("there is no parameter ${number}")))?
        {
            Parameter::Unbound(oid) => (
                oid,
                vec![
                    Token::make_word(alluvium_sql::markers::MARKER, Some('`')),
                    Token::LParen,
                    Token::Number(number.to_string(), false),
                    Token::RParen,
                ],
            ),
            Parameter::Bound(oid, value) => {
                (oid, vec![value.clone().map_or(Token::make_keyword("NULL"), Token::SingleQuotedString)])
            }
        };
        let Some((known, is_array)) = types::numbered(*oid) else {
            all.extend(value);
            continue;
        };
        all.extend(
            [Token::LParen]
                .into_iter()
                .chain(value)
                .chain([Token::DoubleColon, Token::make_word(known.names[0], Some('`'))]),
        );
        all.extend([Token::LBracket, Token::RBracket].into_iter().filter(|_| is_array).chain([Token::RParen]));
    }
    Ok(all)
}

struct Translator<'a>(&'a Facts<'a>);

fn step(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Translator<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        relations::before_query(query);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        step(relations::after_query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        relations::before_select(select);
        step(if select.into.is_some() { Err(request::only_reads("SELECT INTO")) } else { Ok(()) })
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        step(relations::after_select(select))
    }

    fn pre_visit_statement(&mut self, _: &mut sqlparser::ast::Statement) -> ControlFlow<Error> {
        ControlFlow::Break(request::only_reads("a change inside WITH"))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        step(relations::after_table(factor, self.0))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        expressions::before(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        step(expressions::after(expr, self.0))
    }
}
