//! Queries: WITH, SELECT, VALUES, set operations and their clauses.

use alluvium_core::Result;
use itertools::Itertools;

use crate::*;

/// CUBE doubles the sets with each key.
const MAX_GROUPING_SETS: usize = 4096;
/// How many levels a recursive CTE may have unless it says otherwise, as in Spark.
const RECURSION_LEVELS: usize = 100;

impl Parser {
    fn starts_query(&self, ahead: usize) -> bool {
        self.starts_description(ahead)
            || ["SELECT", "WITH", "VALUES", "FROM", "TABLE"].iter().any(|word| self.is_at(ahead, word))
                && ![")", ",", "."].iter().any(|symbol| self.is_at(ahead + 1, symbol))
    }

    /// Whether a query comes next, perhaps in parentheses.
    pub(super) fn is_query(&self) -> bool {
        let opened = (0..=MAX_NESTING).take_while(|at| self.is_at(*at, "(")).count();
        self.starts_query(opened)
    }

    /// Whether a query in parentheses comes next. In `((SELECT 1) + 2)` the outer pair holds an expression.
    pub(super) fn is_subquery(&self) -> bool {
        let opened = (0..=MAX_NESTING).take_while(|at| self.is_at(*at, "(")).count();
        if opened == 0 || !self.starts_query(opened) {
            return false;
        }
        let (mut depth, mut lowest, mut at) = (opened, opened, opened);
        while lowest > 1 && *self.peek(at) != lexer::Token::End {
            depth = depth + usize::from(self.is_at(at, "(")) - usize::from(self.is_at(at, ")"));
            at += 1;
            if depth < lowest {
                lowest = depth;
                let goes_on = [")", "UNION", "INTERSECT", "EXCEPT", "MINUS", "ORDER", "LIMIT", "OFFSET", "|>"];
                if !goes_on.iter().any(|word| self.is_at(at, word)) {
                    return false;
                }
            }
        }
        true
    }

    pub fn query(&mut self) -> Result<Query> {
        let start = self.here();
        let is_recursive = self.is("WITH RECURSIVE") && !self.is_at(2, "AS") && !self.is_at(2, "(");
        let with = if is_recursive { "WITH RECURSIVE" } else { "WITH" };
        let ctes = self.after(with, |p| p.list(|p| p.cte(is_recursive)))?.unwrap_or_default();
        let intersections =
            |p: &mut Self| p.query_term().and_then(|first| p.set_operations(first, &["INTERSECT"], Self::query_term));
        let (body, first) = (self.here(), intersections(self)?);
        let mut query = self.set_operations(first, &["UNION", "EXCEPT", "MINUS"], intersections)?;
        self.order_and_limit(&mut query)?;
        query.span = self.since(&body);
        let mut query = self.pipe(query)?;
        (query.ctes, query.span) = (ctes, self.since(&start));
        Ok(query)
    }

    pub(super) fn order_and_limit(&mut self, query: &mut Query) -> Result<()> {
        query.order_by = self.after("ORDER BY", |p| p.list(Self::sort_key))?.unwrap_or_default();
        // Spark sorts the rows of each task by SORT BY and CLUSTER BY. An order of all rows is one that it could give.
        while let Some(clause) = self.eat_any(&["SORT BY", "CLUSTER BY", "DISTRIBUTE BY"]) {
            let keys = self.list(Self::sort_key)?;
            if clause != "DISTRIBUTE BY" && query.order_by.is_empty() {
                query.order_by = keys;
            }
        }
        if let Body::Select(select) = &mut *query.body {
            select.windows.extend(self.window_clause()?);
        }
        if !self.eat("LIMIT ALL") {
            query.limit = self.after("LIMIT", Self::expr)?;
        }
        query.offset = self.after("OFFSET", Self::expr)?;
        Ok(())
    }

    pub(super) fn window_clause(&mut self) -> Result<Vec<(String, crate::Window)>> {
        let window = |p: &mut Self| Ok((p.identifier()?, p.expect("AS").and_then(|()| p.window())?));
        Ok(self.after("WINDOW", |p| p.list(window))?.unwrap_or_default())
    }

    fn cte(&mut self, is_recursive: bool) -> Result<Cte> {
        let name = vec![self.identifier()?];
        let columns = if self.is("(") && !self.is_subquery() { self.tuple(Self::identifier)? } else { Vec::new() };
        let levels =
            self.after("MAX RECURSION LEVEL", Self::integer)?.map_or(RECURSION_LEVELS, |levels| levels.max(0) as usize);
        self.eat("AS");
        let recursion = is_recursive.then(|| crate::Recursion { number: 0, columns: columns.clone(), levels });
        Ok(Cte { alias: Alias { name, columns }, query: Query { recursion, ..self.parenthesised(Self::query)? } })
    }

    pub(super) fn set_operations(
        &mut self,
        mut left: Query,
        words: &[&'static str],
        term: impl Fn(&mut Self) -> Result<Query>,
    ) -> Result<Query> {
        let (start, mut depth) = (left.span.clone(), 0);
        while let Some(word) = self.eat_any(words) {
            let operator = match word {
                "UNION" => SetOperator::Union,
                "INTERSECT" => SetOperator::Intersect,
                _ => SetOperator::Except,
            };
            let all = self.eat_any(&["ALL", "DISTINCT"]) == Some("ALL");
            let right = term(self)?;
            match &mut *left.body {
                Body::Set { operator: SetOperator::Union, all: before, inputs }
                    if operator == SetOperator::Union && *before == all =>
                {
                    inputs.push(right);
                }
                _ if depth == MAX_NESTING => return Err(self.too_deep(MAX_NESTING)),
                _ => {
                    depth += 1;
                    left = Query::new(Body::Set { operator, all, inputs: vec![left, right] }, self.since(&start));
                }
            }
        }
        Ok(left)
    }

    pub(super) fn query_term(&mut self) -> Result<Query> {
        let start = self.here();
        let body = if self.is("(") {
            Body::Nested(self.parenthesised(Self::query)?)
        } else if self.starts_description(0) {
            return self.description();
        } else if self.eat("TABLE") {
            return Ok(Query::all_of(Relation::named(self.name()?)));
        } else if self.is("VALUES") {
            return Ok(Query::all_of(self.relation()?));
        } else {
            let from = self.after("FROM", Self::from)?;
            match from {
                Some(from) if !self.is("SELECT") => return Ok(Query::all_of(from)),
                from => Body::Select(Box::new(self.select(from)?)),
            }
        };
        Ok(Query::new(body, self.since(&start)))
    }

    pub(super) fn select(&mut self, from: Option<Relation>) -> Result<Select> {
        self.expect("SELECT")?;
        let distinct = self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        let items = self.list(Self::item)?;
        let from = if from.is_some() { from } else { self.after("FROM", Self::from)? };
        let mut select = Select { distinct, items, from, ..Select::default() };
        select.filter = self.after("WHERE", Self::expr)?;
        select.group_by = self.after("GROUP BY", Self::group_by)?;
        select.having = self.after("HAVING", Self::expr)?;
        select.qualify = self.after("QUALIFY", Self::expr)?;
        select.windows = self.window_clause()?;
        if select.qualify.is_none() {
            select.qualify = self.after("QUALIFY", Self::expr)?;
        }
        Ok(select)
    }

    pub(super) fn item(&mut self) -> Result<Item> {
        let value = self.expr()?;
        // A word such as `end` or `offset` is an alias where nothing else could be meant.
        let is_last_word =
            matches!(self.peek(0), lexer::Token::Word(_)) && (self.is_at(1, ",") || self.is_at(1, "FROM"));
        let aliases = if self.eat("AS") || self.is_bare_alias() || (is_last_word && !self.is_at(0, "FROM")) {
            if self.is("(") { self.tuple(Self::identifier)? } else { vec![self.identifier()?] }
        } else {
            Vec::new()
        };
        Ok(Item { value, aliases })
    }

    fn group_by(&mut self) -> Result<GroupBy> {
        if !self.is_at(1, ",") && self.eat("ALL") {
            return Ok(GroupBy::All);
        }
        let start = self.here();
        let (mut keys, mut has_sets) = (Vec::new(), false);
        let mut factors = self.list(|p| {
            has_sets |= p.is("ROLLUP (") || p.is("CUBE (") || p.is("GROUPING SETS");
            p.grouping(&mut keys, false)
        })?;
        if let Some(word) = self.eat_any(&["WITH ROLLUP", "WITH CUBE"]) {
            factors = vec![expand(word == "WITH CUBE", &factors.concat(), &start)?];
            has_sets = true;
        } else if self.is("GROUPING SETS") {
            factors = vec![self.grouping(&mut keys, false)?];
            has_sets = true;
        }
        let sets = factors.iter().multi_cartesian_product().map(|sets| sets.into_iter().flatten().copied().collect());
        let sets: Vec<_> = sets.take(MAX_GROUPING_SETS + 1).collect();
        if sets.len() > MAX_GROUPING_SETS {
            return Err(too_many_sets(&start));
        }
        Ok(GroupBy::Keys { keys, sets: has_sets.then_some(sets) })
    }

    /// One element of GROUP BY, as the sets that it stands for. `inner` is set inside ROLLUP, CUBE or GROUPING SETS.
    fn grouping(&mut self, keys: &mut Vec<Expr>, inner: bool) -> Result<Vec<Vec<usize>>> {
        let start = self.here();
        let is_call = self.is_at(1, "(") || self.is_at(1, "SETS");
        if let Some(word) = if is_call { self.eat_any(&["ROLLUP", "CUBE", "GROUPING SETS"]) } else { None } {
            let elements = self.tuple(|p| p.grouping(keys, true))?.concat();
            return if word == "GROUPING SETS" { Ok(elements) } else { expand(word == "CUBE", &elements, &start) };
        }
        let values = if self.eat("( )") {
            Vec::new()
        } else {
            let is_list = self.is("(");
            let value = self.expr()?;
            match *value.kind {
                ExprKind::Call(call) if call.name == "struct" && is_list && (inner || keys.is_empty()) => call.args,
                _ => vec![value],
            }
        };
        let first = keys.len();
        keys.extend(values);
        Ok(vec![(first..keys.len()).collect()])
    }
}

fn expand(cube: bool, elements: &[Vec<usize>], span: &Span) -> Result<Vec<Vec<usize>>> {
    if elements.len() > if cube { 12 } else { 64 } {
        return Err(too_many_sets(span));
    }
    Ok(if cube {
        elements.iter().powerset().map(|chosen| chosen.into_iter().flatten().copied().collect()).collect()
    } else {
        (0..=elements.len()).rev().map(|count| elements[..count].concat()).collect()
    })
}

fn too_many_sets(span: &Span) -> alluvium_core::Error {
    span.error(format!("GROUP BY may have {MAX_GROUPING_SETS} grouping sets and 64 keys in them at the most"))
}
