//! The pipe syntax, as in `FROM t |> WHERE a > 0 |> SELECT a`. Each step becomes a query over the one before.

use alluvium_core::Result;

use crate::lexer::Token;
use crate::{
    Alias, Body, Expr, ExprKind, GroupBy, Item, Literal, MAX_NESTING, NTH_COLUMN, Parser, PipeStep, Query, Relation,
    Select, Span,
};

/// After a single bar these start a step. No operand of the operator `|` could start so.
const STEPS: &[&str] = &[
    "SELECT",
    "WHERE",
    "SET",
    "AS",
    "LIMIT",
    "OFFSET",
    "JOIN",
    "INNER JOIN",
    "CROSS JOIN",
    "NATURAL",
    "LEFT JOIN",
    "LEFT OUTER",
    "LEFT SEMI",
    "LEFT ANTI",
    "RIGHT JOIN",
    "RIGHT OUTER",
    "FULL",
    "SEMI",
    "ANTI",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "MINUS",
    "ORDER BY",
    "SORT BY",
    "CLUSTER BY",
    "DISTRIBUTE BY",
    "PIVOT",
    "UNPIVOT",
    "TABLESAMPLE",
    "AGGREGATE GROUP",
];

fn star(except: Vec<crate::Name>, span: &Span) -> Item {
    Item { value: Expr::new(ExprKind::Star { qualifier: Vec::new(), except }, span.clone()), aliases: Vec::new() }
}

/// All the columns of a relation, which can still be named by their tables.
pub(super) fn passing_on(from: Relation) -> Select {
    Select {
        items: vec![star(Vec::new(), &from.span)],
        from: Some(from),
        step: Some(PipeStep::Keeps),
        ..Select::default()
    }
}

pub(super) fn query_of(select: Select, span: Span) -> Query {
    Query::new(Body::Select(Box::new(select)), span)
}

impl Parser {
    pub(super) fn is_pipe(&self) -> bool {
        let starts = |phrase: &&str| phrase.split(' ').enumerate().all(|(ahead, word)| self.is_at(1 + ahead, word));
        let has_operand =
            matches!(self.peek(2), Token::Quoted(_) | Token::Number(_) | Token::String(_)) || self.is_bare_alias_at(2);
        let is_step =
            || STEPS.iter().any(starts) || (["EXTEND", "DROP", "AGGREGATE"].iter().any(starts) && has_operand);
        self.is_at(0, "|>") || (self.is_at(0, "|") && is_step())
    }

    pub(super) fn pipe(&mut self, mut query: Query) -> Result<Query> {
        // `FROM t` and `TABLE t` leave the name of the table in force.
        let is_bare = ["FROM", "TABLE", "VALUES"]
            .iter()
            .any(|word| query.span.source().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word)));
        if let Body::Select(select) = &mut *query.body
            && is_bare
            && self.is_pipe()
            && matches!(&select.items[..], [only] if matches!(*only.value.kind, ExprKind::Star { .. }))
            && !select.distinct
        {
            select.step = Some(PipeStep::Keeps);
        }
        for _ in 0..MAX_NESTING {
            if !self.is_pipe() {
                return Ok(query);
            }
            self.advance();
            query = self.step(query)?;
        }
        Err(self.too_deep(MAX_NESTING))
    }

    fn step(&mut self, input: Query) -> Result<Query> {
        let start = self.here();
        if ["UNION", "INTERSECT", "EXCEPT", "MINUS"].iter().any(|word| self.is_at(0, word)) {
            let input = Query::new(Body::Nested(input), start);
            return self.set_operations(input, &["UNION", "INTERSECT", "EXCEPT", "MINUS"], Self::query_term);
        }
        let mut from = Relation::of_query(input);
        if self.is("SELECT") {
            return Ok(query_of(self.select(Some(from))?, self.since(&start)));
        }
        let mut select = passing_on(from.clone());
        match self.eat_any(&["WHERE", "EXTEND", "SET", "DROP", "AS", "AGGREGATE", "TABLESAMPLE"]) {
            Some("WHERE") => select.filter = Some(self.expr()?),
            Some("EXTEND") => select.items.extend(self.list(Self::item)?),
            Some("DROP") => select.items = vec![star(self.list(Self::name)?, &start)],
            Some("AS") => {
                from.alias = Some(Alias { name: vec![self.identifier()?], columns: Vec::new() });
                select = passing_on(from);
            }
            Some("SET") => {
                let assignment = |p: &mut Self| {
                    Ok(Item { aliases: vec![p.identifier()?], value: p.expect("=").and_then(|()| p.expr())? })
                };
                // Each sees the columns as those before it have left them.
                for (index, item) in self.list(assignment)?.into_iter().enumerate() {
                    if index == MAX_NESTING {
                        return Err(self.too_deep(MAX_NESTING));
                    } else if index > 0 {
                        select = passing_on(Relation::of_query(query_of(select, self.since(&start))));
                    }
                    select.items.push(item);
                    select.step = Some(PipeStep::Replaces);
                }
            }
            Some("AGGREGATE") => self.aggregate(&mut select)?,
            Some(_) => select = passing_on(self.sample(from)?),
            None => {
                let mark = self.mark();
                let mut query = query_of(passing_on(self.joins(from, &start)?), self.since(&start));
                self.order_and_limit(&mut query)?;
                return if self.mark() == mark {
                    self.expected("a step such as WHERE, SELECT or JOIN")
                } else {
                    Ok(query)
                };
            }
        }
        select.windows = self.window_clause()?;
        Ok(query_of(select, self.since(&start)))
    }

    /// The result has the keys, and then the aggregates. A number in GROUP BY stands for a column of the input.
    fn aggregate(&mut self, select: &mut Select) -> Result<()> {
        let start = self.here();
        let aggregates = if self.is("GROUP BY") { Vec::new() } else { self.list(Self::item)? };
        let mut items = self.after("GROUP BY", |p| p.list(Self::item))?.unwrap_or_default();
        for Item { value, .. } in &mut items {
            if matches!(&*value.kind, ExprKind::Literal(Literal::Number(digits)) if digits.parse::<i32>().is_ok()) {
                *value = Expr::call(NTH_COLUMN, vec![value.clone()], value.span.clone());
            }
        }
        let keys =
            (1..=items.len()).map(|number| Expr::literal(Literal::Number(number.to_string()), start.clone())).collect();
        items.extend(aggregates);
        (select.items, select.group_by, select.step) = (items, Some(GroupBy::Keys { keys, sets: None }), None);
        Ok(())
    }
}
