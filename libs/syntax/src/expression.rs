//! Expressions, by Spark's order of precedence. Operators and special forms all become calls.

use alluvium_core::{Result, rows};
use arrow::datatypes::DataType;

use crate::lexer::Token;
use crate::*;

/// The operators between values, loosest first.
const LEVELS: &[&[&str]] =
    &[&["|"], &["^"], &["&"], &["<<", "> > >", "> >"], &["+", "-", "||"], &["*", "/", "%", "DIV"]];

const COMPARISONS: &[&str] = &["=", "==", "<=>", "<>", "!=", "<=", ">=", "<", ">"];

/// Functions whose first argument is a unit, written as a bare word, when they have three arguments.
const TAKE_A_UNIT: &[&str] =
    &["timestampadd", "timestampdiff", "dateadd", "date_add", "datediff", "date_diff", "timediff"];

impl Parser {
    pub fn expr(&mut self) -> Result<Expr> {
        self.nested(|p| p.chain("OR", |p| p.chain("AND", Self::negation)))
    }

    /// One call with all the terms, however many, so that long conditions are not deep.
    fn chain(&mut self, word: &'static str, term: impl Fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let start = self.here();
        let mut terms = vec![term(self)?];
        while self.eat(word) {
            terms.push(term(self)?);
        }
        if terms.len() == 1 { Ok(terms.remove(0)) } else { self.operator(&word.to_lowercase(), terms, &start) }
    }

    fn negation(&mut self) -> Result<Expr> {
        let start = self.here();
        if self.eat_any(&["NOT", "!"]).is_none() {
            return self.predicate();
        }
        let operand = self.nested(Self::negation)?;
        self.operator("not", vec![operand], &start)
    }

    fn predicate(&mut self) -> Result<Expr> {
        let start = self.here();
        let mut value = self.binary(0)?;
        loop {
            if let Some(operator) = self.eat_any(COMPARISONS) {
                let operator = match operator {
                    "==" => "=",
                    "<>" => "!=",
                    other => other,
                };
                let right = self.binary(0)?;
                value = self.operator(operator, vec![value, right], &start)?;
                continue;
            }
            let is = self.eat("IS");
            let word = usize::from(self.is_at(0, "NOT"));
            if !is && !["IN", "BETWEEN", "LIKE", "ILIKE", "RLIKE", "REGEXP"].iter().any(|test| self.is_at(word, test)) {
                return Ok(value);
            }
            let negated = self.eat("NOT");
            value = if is { self.is_test(value, &start)? } else { self.test(value, negated, &start)? };
            if negated {
                value = self.operator("not", vec![value], &start)?;
            }
        }
    }

    fn is_test(&mut self, value: Expr, start: &Span) -> Result<Expr> {
        if self.eat("DISTINCT FROM") {
            let other = self.binary(0)?;
            let same = self.operator("<=>", vec![value, other], start)?;
            return self.operator("not", vec![same], start);
        }
        match self.eat_any(&["NULL", "UNKNOWN", "TRUE", "FALSE"]) {
            Some("NULL" | "UNKNOWN") => self.operator("isnull", vec![value], start),
            Some(word) => {
                let truth = Expr::literal(Literal::Boolean(word == "TRUE"), self.since(start));
                self.operator("<=>", vec![value, truth], start)
            }
            None => self.expected("NULL, TRUE, FALSE or DISTINCT FROM"),
        }
    }

    fn test(&mut self, value: Expr, negated: bool, start: &Span) -> Result<Expr> {
        let word = self.identifier()?.to_lowercase();
        let mut args = vec![value];
        match word.as_str() {
            "in" if self.is_subquery() => {
                let query = self.parenthesised(Self::query)?;
                return self.node(ExprKind::InQuery(args.remove(0), query), start);
            }
            "in" => args.extend(self.parenthesised(|p| p.list(Self::expr))?),
            "between" => {
                args.push(self.binary(0)?);
                self.expect("AND")?;
                args.push(self.binary(0)?);
            }
            _ if ["ANY", "SOME", "ALL"].iter().any(|word| self.is_at(0, word)) && self.is_at(1, "(") => {
                // `NOT LIKE ALL` is the negation of `LIKE ANY`, and the caller negates.
                let all = self.identifier()?.eq_ignore_ascii_case("ALL") != negated;
                args.extend(self.parenthesised(|p| p.list(Self::expr))?);
                return self.operator(&format!("{word} {}", if all { "all" } else { "any" }), args, start);
            }
            _ => {
                args.push(self.binary(0)?);
                args.extend(self.after("ESCAPE", Self::primary)?);
            }
        }
        self.operator(&word, args, start)
    }

    /// Operators of `level` and tighter ones.
    fn binary(&mut self, level: usize) -> Result<Expr> {
        let start = self.here();
        let mut left = self.unary()?;
        while let Some((found, operator)) = (level..LEVELS.len())
            .find_map(|at| Some((at, if self.is_pipe() { None } else { self.eat_any(LEVELS[at]) }?)))
        {
            let mut args = vec![left, self.binary(found + 1)?];
            while operator == "||" && self.eat("||") {
                args.push(self.binary(found + 1)?);
            }
            let name = if operator == "||" { "concat".to_owned() } else { operator.to_lowercase().replace(' ', "") };
            left = self.operator(&name, args, &start)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        let start = self.here();
        let is_number = self.is_at(0, "-") && matches!(self.peek(1), Token::Number(_));
        let name = match if is_number { None } else { self.eat_any(&["-", "+", "~"]) } {
            Some("-") => "negative",
            Some("+") => "positive",
            Some(_) => "~",
            None => return self.postfix(),
        };
        let operand = self.nested(Self::unary)?;
        self.operator(name, vec![operand], &start)
    }

    fn postfix(&mut self) -> Result<Expr> {
        let start = self.here();
        let mut value = self.primary()?;
        loop {
            value = match self.eat_any(&["[", ".", "::", "?::", ":", "COLLATE"]) {
                Some("COLLATE") => {
                    let name = self.name()?;
                    self.operator("collate", vec![value, Expr::string(name.to_string(), name.span)], &start)?
                }
                Some("[") => {
                    let index = self.expr()?;
                    self.expect("]")?;
                    self.operator("[]", vec![value, index], &start)?
                }
                Some(".") => {
                    let field = self.identifier()?;
                    self.node(ExprKind::Field(value, field), &start)?
                }
                Some(":") => {
                    let path = Expr::string(self.json_path()?, self.since(&start));
                    self.operator(":", vec![value, path], &start)?
                }
                Some(operator) => {
                    let cast = self.cast(value, operator == "?::")?;
                    self.node(cast, &start)?
                }
                None => return Ok(value),
            };
        }
    }

    /// The path after `column:`, in the notation of `get_json_object`.
    fn json_path(&mut self) -> Result<String> {
        let mut path = "$".to_owned();
        loop {
            if self.eat("[") {
                let step = match self.advance() {
                    Token::String(name) => format!("['{name}']"),
                    token @ (Token::Number(_) | Token::Symbol("*")) => format!("[{}]", token.sql()),
                    _ => return self.expected("an index or a name in quotes"),
                };
                self.expect("]")?;
                path += &step;
            } else if path == "$" || self.eat(".") {
                let name = self.identifier()?;
                path += &if name.contains(['.', '[']) { format!("['{name}']") } else { format!(".{name}") };
            } else {
                return Ok(path);
            }
        }
    }

    pub(super) fn primary(&mut self) -> Result<Expr> {
        let start = self.here();
        if let Some(literal) = self.literal()? {
            return self.node(ExprKind::Literal(literal), &start);
        }
        let kind = if self.is_subquery() {
            ExprKind::Subquery(self.parenthesised(Self::query)?)
        } else if self.eat("(") {
            let mut values = self.list(Self::argument)?;
            self.expect(")")?;
            return if values.len() == 1 { Ok(values.remove(0)) } else { self.operator("struct", values, &start) };
        } else if self.eat("*") {
            self.star(Vec::new())?
        } else if self.eat("CASE") {
            self.case()?
        } else if let Some(word) = self.eat_any(&["CAST (", "TRY_CAST ("]) {
            let value = self.expr()?;
            self.expect("AS")?;
            let cast = self.cast(value, word != "CAST (")?;
            self.expect(")").map(|()| cast)?
        } else {
            self.column_or_call()?
        };
        self.node(kind, &start)
    }

    fn cast(&mut self, value: Expr, or_null: bool) -> Result<ExprKind> {
        let (to, facet) = self.full_type()?;
        Ok(ExprKind::Cast { value, to, facet, or_null })
    }

    fn column_or_call(&mut self) -> Result<ExprKind> {
        let ends_clause = ["FROM", "WHERE", "SELECT", "AS", "AND", "OR", "THEN", "WHEN", "ELSE", "UNION", "ON"];
        let is_name = matches!(self.peek(0), Token::Word(_) | Token::Quoted(_));
        if !is_name || (ends_clause.iter().any(|word| self.is_at(0, word)) && !self.is_at(1, ".")) {
            let after_comma = self.is_at(0, "FROM").then(|| "is there a comma too many before it?".to_owned());
            return self.expected("an expression").map_err(|error| error.or_help(after_comma));
        }
        let name = self.name()?;
        if self.eat(". *") {
            self.star(name.parts)
        } else if name.to_string().eq_ignore_ascii_case("exists") && self.is_subquery() {
            Ok(ExprKind::Exists(self.parenthesised(Self::query)?))
        } else if self.is("(") {
            Ok(ExprKind::Call(self.call(&name)?))
        } else {
            Ok(ExprKind::Column(name.parts))
        }
    }

    fn literal(&mut self) -> Result<Option<Literal>> {
        let start = self.here();
        let word = match (self.peek(0).clone(), self.peek(1).clone()) {
            (Token::String(_), _) => return Ok(Some(Literal::String(self.string()?))),
            (Token::Number(_), _) | (Token::Symbol("-"), Token::Number(_)) => {
                let sign = if self.eat("-") { "-" } else { "" };
                return Ok(Some(Literal::Number(format!("{sign}{}", self.advance().sql()))));
            }
            (Token::Symbol(":"), Token::Word(_)) => {
                self.advance();
                let name = self.name()?.to_string();
                return Ok(Some(Literal::String(self.parameters.get(&name).map_err(|error| start.blame(error))?)));
            }
            (Token::Word(word), _) => word.to_uppercase(),
            _ => return Ok(None),
        };
        let (mark, before_string) = (self.mark(), matches!(self.peek(1), Token::String(_)));
        self.advance();
        Ok(Some(match word.as_str() {
            "NULL" => Literal::Null,
            "TRUE" | "FALSE" => Literal::Boolean(word == "TRUE"),
            "INTERVAL" if self.is_amount(0) => Literal::Interval(self.interval()?),
            "DATE" if before_string => Literal::Typed(DataType::Date32, self.string()?),
            "TIMESTAMP" | "TIMESTAMP_LTZ" if before_string => Literal::Typed(rows::timestamp(), self.string()?),
            "TIMESTAMP_NTZ" if before_string => Literal::Typed(rows::TIMESTAMP_NTZ, self.string()?),
            "TIME" if before_string => Literal::Typed(rows::TIME, self.string()?),
            "X" if before_string && self.is_adjacent() => {
                let bytes = unhex(&self.string()?);
                Literal::Binary(bytes.ok_or_else(|| self.since(&start).error("this is not hexadecimal"))?)
            }
            _ => {
                self.rewind(mark);
                return Ok(None);
            }
        }))
    }

    fn star(&mut self, qualifier: Vec<String>) -> Result<ExprKind> {
        let lists_columns = self.is("EXCEPT (") && !["SELECT", "WITH", "("].iter().any(|word| self.is_at(2, word));
        let except = if lists_columns && self.eat("EXCEPT") { self.tuple(Self::name)? } else { Vec::new() };
        Ok(ExprKind::Star { qualifier, except })
    }

    fn case(&mut self) -> Result<ExprKind> {
        let subject = if self.is("WHEN") { None } else { Some(self.expr()?) };
        let mut branches = Vec::new();
        while self.is("WHEN") || branches.is_empty() {
            self.expect("WHEN")?;
            let when = self.expr()?;
            self.expect("THEN")?;
            branches.push((when, self.expr()?));
        }
        let otherwise = self.after("ELSE", Self::expr)?;
        self.expect("END")?;
        Ok(ExprKind::Case { subject, branches, otherwise })
    }

    /// The parentheses after a function's name, and the clauses that may follow them.
    pub(super) fn call(&mut self, name: &Name) -> Result<Call> {
        let mut call = Call { name: name.to_string().to_lowercase(), ..Call::default() };
        self.expect("(")?;
        if !self.is(")") && !self.keyword_arguments(&mut call)? {
            self.arguments(&mut call)?;
        }
        self.expect(")")?;
        loop {
            match self.eat_any(&["WITHIN GROUP (", "FILTER (", "IGNORE NULLS", "RESPECT NULLS", "OVER"]) {
                Some("WITHIN GROUP (") => {
                    self.expect("ORDER BY")?;
                    call.within_group = self.list(Self::sort_key)?;
                    self.expect(")")?;
                }
                Some("FILTER (") => {
                    self.expect("WHERE")?;
                    call.filter = Some(self.expr()?);
                    self.expect(")")?;
                }
                Some("OVER") => call.over = Some(self.window()?),
                Some(word) => {
                    (call.ignore_nulls, call.respect_nulls) = (word == "IGNORE NULLS", word == "RESPECT NULLS")
                }
                None => return Ok(call),
            }
        }
    }

    fn arguments(&mut self, call: &mut Call) -> Result<()> {
        call.distinct = self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        self.list(|p| {
            let mark = p.mark();
            let key = if p.may_be_named() { p.option_name().ok() } else { None };
            match key.filter(|_| p.eat("=>")) {
                Some(key) => call.named.push((key, p.expr()?)),
                None => {
                    p.rewind(mark);
                    call.args.push(p.argument()?);
                }
            }
            Ok(())
        })?;
        (call.ignore_nulls, call.respect_nulls) = (self.eat("IGNORE NULLS"), self.eat("RESPECT NULLS"));
        if let [unit, _, _] = &mut call.args[..]
            && TAKE_A_UNIT.contains(&call.name.as_str())
            && let ExprKind::Column(parts) = &*unit.kind
        {
            *unit = Expr::string(parts.join("."), unit.span.clone());
        }
        Ok(())
    }

    fn may_be_named(&self) -> bool {
        let last = (0..MAX_NESTING).step_by(2).find(|at| !self.is_at(at + 1, "."));
        last.is_some_and(|at| self.is_at(at + 1, "=>"))
    }

    /// The forms with keywords among the arguments. Returns whether the arguments were taken.
    fn keyword_arguments(&mut self, call: &mut Call) -> Result<bool> {
        let start = self.here();
        let separators: &[&str] = match call.name.as_str() {
            "extract" if !self.is_at(1, ",") => {
                call.args.push(Expr::string(self.identifier().or_else(|_| self.string())?, start));
                self.expect("FROM")?;
                &[]
            }
            "trim" => {
                let is_column = self.is_at(1, ")") || self.is_at(1, ",");
                match if is_column { None } else { self.eat_any(&["BOTH", "LEADING", "TRAILING"]) } {
                    Some("LEADING") => call.name = "ltrim".to_owned(),
                    Some("TRAILING") => call.name = "rtrim".to_owned(),
                    _ => {}
                }
                self.eat("FROM");
                &["FROM", ","]
            }
            "position" => {
                call.args.push(self.nested(|p| p.binary(0))?);
                self.eat_any(&["IN", ","]);
                &[","]
            }
            "substring" | "substr" | "overlay" => &["PLACING", "FROM", "FOR", ","],
            _ => return Ok(false),
        };
        call.args.push(self.expr()?);
        while self.eat_any(separators).is_some() {
            call.args.push(self.expr()?);
        }
        Ok(true)
    }

    /// An expression, a lambda, or `value AS name`.
    fn argument(&mut self) -> Result<Expr> {
        let start = self.here();
        let last_name = (1..8).step_by(2).find(|at| !self.is_at(at + 1, ","));
        let has_parameters =
            self.is_at(0, "(") && last_name.is_some_and(|at| self.is_at(at + 1, ")") && self.is_at(at + 2, "->"));
        if has_parameters || self.is_at(1, "->") {
            let parameters = if has_parameters { self.tuple(Self::identifier)? } else { vec![self.identifier()?] };
            self.expect("->")?;
            let body = self.expr()?;
            return self.node(ExprKind::Lambda(parameters, body), &start);
        }
        let value = self.expr()?;
        if self.eat("AS") || (self.is_bare_alias() && (self.is_at(1, ",") || self.is_at(1, ")"))) {
            let name = self.identifier()?;
            return self.node(ExprKind::Named(value, name), &start);
        }
        Ok(value)
    }

    pub(super) fn sort_key(&mut self) -> Result<SortKey> {
        let value = self.expr()?;
        let ascending = self.eat_any(&["ASC", "DESC"]) != Some("DESC");
        let nulls_first = self.eat_any(&["NULLS FIRST", "NULLS LAST"]).map_or(ascending, |word| word == "NULLS FIRST");
        Ok(SortKey { value, ascending, nulls_first })
    }

    pub(super) fn window(&mut self) -> Result<Window> {
        if !self.is("(") {
            return Ok(Window { base: Some(self.name()?), ..Window::default() });
        }
        self.parenthesised(|p| {
            let is_clause =
                ["PARTITION", "DISTRIBUTE", "ORDER", "SORT", "ROWS", "RANGE", ")"].iter().any(|word| p.is(word));
            let mut window = Window { base: if is_clause { None } else { Some(p.name()?) }, ..Window::default() };
            if p.eat_any(&["PARTITION BY", "DISTRIBUTE BY"]).is_some() {
                window.partition_by = p.list(Self::expr)?;
            }
            if p.eat_any(&["ORDER BY", "SORT BY"]).is_some() {
                window.order_by = p.list(Self::sort_key)?;
            }
            if let Some(unit) = p.eat_any(&["ROWS", "RANGE"]) {
                let between = p.eat("BETWEEN");
                let start = p.bound()?;
                let end = if between { p.expect("AND").and_then(|()| p.bound())? } else { Bound::Current };
                window.frame = Some(Frame { rows: unit == "ROWS", start, end });
            }
            Ok(window)
        })
    }

    fn bound(&mut self) -> Result<Bound> {
        if self.eat("CURRENT ROW") {
            return Ok(Bound::Current);
        }
        let distance = if self.eat("UNBOUNDED") { None } else { Some(self.binary(0)?) };
        match self.eat_any(&["PRECEDING", "FOLLOWING"]) {
            Some("PRECEDING") => Ok(Bound::Preceding(distance)),
            Some(_) => Ok(Bound::Following(distance)),
            None => self.expected("PRECEDING or FOLLOWING"),
        }
    }
}

fn unhex(digits: &str) -> Option<Vec<u8>> {
    let mut nibbles = digits.chars().map(|c| c.to_digit(16).map(|digit| digit as u8)).collect::<Option<Vec<_>>>()?;
    if nibbles.len() % 2 == 1 {
        nibbles.insert(0, 0);
    }
    Some(nibbles.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect())
}
