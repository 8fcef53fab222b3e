//! PostgreSQL's operators, casts and calls.

use alluvium_core::{Error, Result};
use itertools::Itertools;
use sqlparser::ast::{BinaryOperator as Op, *};

use super::patterns;
use super::templates::Facts;
use super::types::{self, Type};
use super::values::array_items;

/// A string that is not taken for a reference to a secret either.
fn literal(text: &str) -> String {
    match text.contains("{{secrets/") {
        true => format!("CAST(X'{:02x}' AS STRING)", text.bytes().format("")),
        false => crate::statement::literal(text),
    }
}

fn regular(pattern: &str) -> String {
    string_in(pattern).map_or(pattern.to_owned(), |text| literal(&patterns::regular(&text)))
}

/// A leaf that is printed as this text.
pub(super) fn raw(text: impl Into<String>) -> Expr {
    Expr::Identifier(Ident::new(text))
}

pub(super) fn last_part(name: &ObjectName) -> &str {
    name.0.last().and_then(ObjectNamePart::as_ident).map_or("", |part| &part.value)
}

pub(super) fn texts(args: &[FunctionArg]) -> Vec<String> {
    args.iter().map(ToString::to_string).collect()
}

/// PostgreSQL sorts NULL after all values.
pub(super) fn sort_nulls(keys: &mut [OrderByExpr]) {
    for OrderByExpr { options, .. } in keys {
        options.nulls_first.get_or_insert(options.asc == Some(false));
    }
}

/// The value of a string that has been translated.
fn string_in(text: &str) -> Option<String> {
    use alluvium_syntax::{ExprKind, Literal, Parser};
    let bytes = text
        .strip_prefix("CAST(")
        .and_then(|rest| rest.strip_suffix(" AS STRING)"))
        .filter(|rest| rest.starts_with("X'"));
    match *Parser::fragment("string", bytes.or(text.starts_with('\'').then_some(text))?, Parser::expr).ok()?.kind {
        ExprKind::Literal(Literal::String(value)) => Some(value),
        ExprKind::Literal(Literal::Binary(bytes)) => String::from_utf8(bytes).ok(),
        _ => None,
    }
}

/// A type as it was written.
pub(super) struct Written {
    name: String,
    /// What stands in parentheses.
    size: Option<String>,
    is_array: bool,
}

pub(super) fn type_of(data_type: &DataType) -> Written {
    let text = data_type.to_string().to_lowercase().replace('`', "").replace("pg_catalog.", "");
    let plain = text.trim_end_matches("[]");
    let parts = plain.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)));
    let (name, size) = parts.map_or((plain.to_owned(), None), |(before, (size, after))| {
        (format!("{before}{after}"), Some(size.to_owned()))
    });
    Written { name, size, is_array: plain.len() < text.len() }
}

impl Written {
    pub fn short_name(&self) -> String {
        types::named(&self.name).map_or(&*self.name, |known| known.names[0]).to_owned()
    }
}

fn without_parentheses(expr: &mut Expr) {
    while let Expr::Nested(inner) = expr {
        *expr = std::mem::replace(inner, raw(""));
    }
}

/// `= ANY` of a subquery or of a list is IN, which the engine can join or skip files by.
pub(super) fn before(expr: &mut Expr) {
    let (negated, left, right) = match expr {
        Expr::AnyOp { left, compare_op: Op::Eq, right, .. } => (false, left, right),
        Expr::AllOp { left, compare_op: Op::NotEq, right } => (true, left, right),
        Expr::Cast { expr, .. } => return without_parentheses(expr),
        // The parser takes `-2 ^ 2` for `-(2 ^ 2)`.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => {
            if let Expr::BinaryOp { left, op: Op::PGExp, .. } = &mut **inner {
                **left = Expr::UnaryOp { op: UnaryOperator::Minus, expr: left.clone() };
                *expr = std::mem::replace(inner, raw(""));
            }
            return;
        }
        _ => return,
    };
    without_parentheses(right);
    match &mut **right {
        Expr::Subquery(query) => *expr = Expr::InSubquery { expr: left.clone(), subquery: query.clone(), negated },
        Expr::Array(Array { elem, .. }) if !elem.is_empty() => {
            *expr = Expr::InList { expr: left.clone(), list: std::mem::take(elem), negated }
        }
        _ => {}
    }
}

pub(super) fn after(expr: &mut Expr, facts: &Facts) -> Result<()> {
    let call = |name: &str, args: &[&dyn ToString]| {
        let args = args.iter().map(|arg| arg.to_string()).collect_vec();
        Ok::<_, Error>(facts.call(name, &args)?.unwrap_or_else(|| format!("{name}({})", args.join(", "))))
    };
    let text = match expr {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => literal(text),
        Expr::Identifier(Ident { value, quote_style: None, .. })
            if ["current_schema", "current_role"].contains(&value.as_str()) =>
        {
            call(value, &[])?
        }
        Expr::CompoundIdentifier(parts)
            if parts.len() > 2 && ["pg_catalog", "information_schema"].contains(&parts[0].value.as_str()) =>
        {
            parts[1..].iter().join(".")
        }
        Expr::Nested(inner) if inner.to_string().starts_with('\'') && string_in(&inner.to_string()).is_some() => {
            inner.to_string()
        }
        Expr::Collate { expr, collation } if ["default", "C", "POSIX"].contains(&last_part(collation)) => {
            expr.to_string()
        }
        Expr::BinaryOp { left, op, right } => match binary(&left.to_string(), op, &right.to_string())? {
            Some(text) => text,
            None => expr.to_string(),
        },
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => format!("(- {expr})"),
        Expr::UnaryOp { op: UnaryOperator::PGAbs, expr } => format!("abs({expr})"),
        Expr::AnyOp { left, compare_op, right, .. } => quantified("exists", left, compare_op, right)?,
        Expr::AllOp { left, compare_op, right } => quantified("forall", left, compare_op, right)?,
        Expr::Like { escape_char: Some(escape), .. } | Expr::ILike { escape_char: Some(escape), .. } => {
            if let Value::SingleQuotedString(text) = &escape.value {
                escape.value = Value::Placeholder(literal(text));
            }
            return Ok(());
        }
        Expr::Cast { expr, data_type, .. } => cast(expr.to_string(), &type_of(data_type), facts)?,
        Expr::TypedString(TypedString { data_type, value, .. }) => {
            cast(literal(&value.value.clone().into_string().unwrap_or_default()), &type_of(data_type), facts)?
        }
        Expr::Interval(Interval { value, leading_field: None, .. }) => interval(&value.to_string()),
        Expr::AtTimeZone { timestamp, time_zone } => {
            let zone = string_in(&time_zone.to_string())
                .map_or(time_zone.to_string(), |name| literal(&super::settings::zone(&name)));
            call("timezone", &[&zone, timestamp])?
        }
        Expr::Extract { field, expr, .. } => {
            let field = field.to_string().trim_matches(['\'', '`']).to_lowercase();
            let value = part(&field, expr.to_string(), facts)?;
            if field.contains("second") || field == "epoch" { value } else { format!("CAST({value} AS DECIMAL(19))") }
        }
        Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => call("ceil", &[expr])?,
        Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => call("floor", &[expr])?,
        Expr::Substring { expr, substring_from, substring_for, .. } => {
            let from = regular(&substring_from.as_ref().map_or("1".to_owned(), ToString::to_string));
            match (substring_for, string_in(&from)) {
                (Some(length), _) => call("substr", &[expr, &from, length])?,
                (None, Some(pattern)) if pattern.contains('(') => {
                    format!("if(({expr}) RLIKE {from}, regexp_extract({expr}, {from}, 1), NULL)")
                }
                (None, _) => call("substr", &[expr, &from])?,
            }
        }
        Expr::Trim { expr, trim_where, trim_what: None, trim_characters: Some(characters) } => {
            format!("trim({} {} FROM {expr})", trim_where.unwrap_or(TrimWhereField::Both), characters.iter().join(", "))
        }
        Expr::Array(Array { elem, .. }) => format!("array({})", elem.iter().join(", ")),
        Expr::CompoundFieldAccess { root, access_chain } => {
            access_chain.iter().try_fold(root.to_string(), |value, step| match step {
                AccessExpr::Dot(field) => Ok(format!("{value}.{field}")),
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    Ok(format!("`by type`({value}, 'array', get({value}, ({index}) - 1), {value}[{index}])"))
                }
                AccessExpr::Subscript(_) => Err(Error::invalid("a part of an array cannot be taken with `:`")
                    .with_help("use slice(array, start, length)")),
            })?
        }
        Expr::Function(function) => match called(function, facts)? {
            Some(text) => text,
            None => return Ok(()),
        },
        _ => return Ok(()),
    };
    *expr = raw(text);
    Ok(())
}

/// `None` if Spark has the same operator, and it binds as tightly.
fn binary(left: &str, op: &Op, right: &str) -> Result<Option<String>> {
    let symbol = match op {
        Op::PGCustomBinaryOperator(name) => name.last().cloned().unwrap_or_default(),
        other => other.to_string(),
    };
    let (is_negated, plain) =
        symbol.strip_prefix('!').filter(|rest| rest.starts_with('~')).map_or((false, &*symbol), |rest| (true, rest));
    let infix =
        |word: &str, right: &str| format!("(({left}) {}{word} ({right}))", if is_negated { "NOT " } else { "" });
    Ok(Some(match plain {
        "/" | "-" => format!("`postgres {plain}`({left}, {right})"),
        "+" if left.contains("INTERVAL") || right.contains("INTERVAL") => format!("`postgres +`({left}, {right})"),
        "||" => format!("{left} || ({right})"),
        "^" => format!("power({left}, {right})"),
        "#" => infix("^", right),
        "&" | "|" | "<<" | ">>" => infix(plain, right),
        "~" => infix("RLIKE", &format!("'(?s)' || ({})", regular(right))),
        "~*" => infix("RLIKE", &format!("'(?siu)' || ({})", regular(right))),
        "~~" => infix("LIKE", right),
        "~~*" => infix("ILIKE", right),
        "^@" => format!("startswith({left}, {right})"),
        "&&" => format!("arrays_overlap({left}, {right})"),
        "->" | "->>" => {
            let step = string_in(right)
                .map_or_else(|| format!("'$[' || ({right}) || ']'"), |key| literal(&format!("$['{key}']")));
            format!("get_json_object(`by type`({left}, 'struct|map|array|variant', to_json({left}), {left}), {step})")
        }
        _ if matches!(op, Op::PGCustomBinaryOperator(_)) => infix(plain, right),
        "+" | "*" | "%" | "=" | "<>" | "<" | "<=" | ">" | ">=" | "AND" | "OR" => return Ok(None),
        _ => return Err(Error::invalid(format!("the operator `{symbol}` is not supported"))),
    }))
}

fn array_of(text: &str, item: impl Fn(String) -> Result<String>) -> Result<String> {
    let items = array_items(text)?.into_iter().map(|text| item(text.map_or("NULL".to_owned(), |text| literal(&text))));
    Ok(format!("array({})", items.collect::<Result<Vec<_>>>()?.join(", ")))
}

fn quantified(function: &str, left: &Expr, op: &Op, right: &Expr) -> Result<String> {
    if matches!(right, Expr::Subquery(_)) {
        return Err(Error::invalid("a subquery takes `= ANY` and `<> ALL`, and no other comparison")
            .with_help("compare with its min or max"));
    }
    let (left, right) = (format!("({left})"), right.to_string());
    let test = binary(&left, op, "__item")?.unwrap_or_else(|| format!("{left} {op} __item"));
    Ok(format!(
        "{function}({}, __item -> {test})",
        string_in(&right).map_or(Ok(right.clone()), |text| array_of(&text, Ok))?
    ))
}

fn cast(value: String, to: &Written, facts: &Facts) -> Result<String> {
    let text = string_in(&value);
    if let Some(kind) = to.name.strip_prefix("reg") {
        // The number of a named thing, or the name of a numbered one.
        let function = match &text {
            Some(number) if number.parse::<u32>().is_ok() => return Ok(number.clone()),
            Some(name) if name.ends_with("pg_class") => return Ok("1259".to_owned()),
            Some(_) => format!("to_reg{kind}"),
            None => format!("reg{kind}_name"),
        };
        let (named, by_name) = (
            facts.call(&function, std::slice::from_ref(&value))?,
            facts.call(&format!("to_reg{kind}"), std::slice::from_ref(&value))?,
        );
        return Ok(match (named, by_name.filter(|_| text.is_none())) {
            (Some(name), Some(number)) => format!("`by type`({value}, 'string', {number}, {name})"),
            (Some(found), None) => found,
            (None, _) => text.map_or(value, |name| literal(name.trim_start_matches("pg_catalog."))),
        });
    }
    let Some(Type { oid, ours, category, .. }) = types::named(&to.name) else {
        // Spark's own types can be named too.
        return Ok(format!("CAST({value} AS {})", to.name));
    };
    let ours = to
        .size
        .as_ref()
        .filter(|_| *oid == types::NUMERIC)
        .map_or((*ours).to_owned(), |size| format!("DECIMAL({size})"));
    if to.is_array {
        let item = Written { name: to.name.clone(), size: to.size.clone(), is_array: false };
        return match text.filter(|text| text != "{}") {
            Some(text) => array_of(&text, |value| cast(value, &item, facts)),
            None => Ok(format!("CAST({} AS ARRAY<{ours}>)", if value == "'{}'" { "array()" } else { &value })),
        };
    }
    let is_number = |text: &str| {
        text.parse::<f64>().is_ok() && text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
    };
    let is_plain =
        text.is_some() || value == "NULL" || value.starts_with(&format!("`{}`", alluvium_sql::markers::MARKER));
    Ok(match (*oid, text.as_deref()) {
        (types::INTERVAL, Some(_)) => interval(&value),
        (types::BYTEA, Some(text)) if let Some(digits) = text.strip_prefix("\\x") => format!("X{}", literal(digits)),
        (types::NUMERIC, Some(text)) if to.size.is_none() && is_number(text) => format!("({text}BD)"),
        (types::UUID, Some(text)) => {
            let digits = text.to_lowercase().replace(['-', '{', '}'], "");
            let groups =
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| digits.get(range).filter(|_| digits.len() == 32));
            literal(
                &groups
                    .into_iter()
                    .collect::<Option<Vec<_>>>()
                    .ok_or_else(|| Error::failed("a uuid has 32 hexadecimal digits"))?
                    .join("-"),
            )
        }
        (types::BOOL, Some(text)) if ["on", "off"].contains(&text) => (text == "on").to_string(),
        (types::INT2 | types::INT4 | types::INT8, Some(text)) if text.trim().parse::<i64>().is_err() => {
            return Err(Error::failed(format!("`{}` is not a whole number", alluvium_core::private::value(text))));
        }
        (types::NUMERIC, _) if to.size.is_none() && !is_plain => {
            format!(
                "`by type`({value}, 'decimal', {value}, `by type`({value}, 'tinyint|smallint|int;|bigint', CAST({value} AS DECIMAL(19)), CAST({value} AS {ours})))"
            )
        }
        (types::INT2 | types::INT4 | types::INT8, _) if !is_plain => {
            format!(
                "CAST(`by type`({value}, 'double|float', bround({value}), `by type`({value}, 'decimal', round({value}), {value})) AS {ours})"
            )
        }
        _ => match to.size.as_ref().filter(|_| *category == 'S' || to.name == "char") {
            Some(size) => format!(
                "left({}, {size})",
                cast(value, &Written { name: "text".to_owned(), size: None, is_array: false }, facts)?
            ),
            None if *category == 'S'
                && !is_plain
                && let Some(text) = facts.call("text", std::slice::from_ref(&value))? =>
            {
                text
            }
            None => format!("CAST({value} AS {ours})"),
        },
    })
}

fn interval(value: &str) -> String {
    let Some(text) = string_in(value) else { return format!("CAST({value} AS INTERVAL)") };
    let word =
        |word: &str| match (word.trim_end_matches('s'), &word.trim_start_matches('-').split(':').collect_vec()[..]) {
            ("mon", _) => "months".to_owned(),
            ("min", _) => "minutes".to_owned(),
            ("sec", _) => "seconds".to_owned(),
            ("hr", _) => "hours".to_owned(),
            (_, parts @ [_, _, ..]) => parts
                .iter()
                .zip(["hours", "minutes", "seconds"])
                .map(|(count, unit)| format!("{}{count} {unit}", if word.starts_with('-') { "-" } else { "" }))
                .join(" "),
            _ => word.to_owned(),
        };
    format!("INTERVAL {}", literal(&text.to_lowercase().split_whitespace().map(word).join(" ")))
}

fn part(field: &str, value: String, facts: &Facts) -> Result<String> {
    let field = field.to_lowercase();
    let own = facts.call(&format!("part {}", field.trim_end_matches('s')), std::slice::from_ref(&value))?;
    Ok(own.unwrap_or_else(|| format!("date_part({}, {value})", literal(&field))))
}

fn unless_empty(array: &str) -> String {
    format!("if(size({array}) = 0, NULL, {array})")
}

/// `None` if it is printed as it is.
fn called(function: &mut Function, facts: &Facts) -> Result<Option<String>> {
    if function.name.0.len() == 2 && function.name.to_string().starts_with("pg_catalog.") {
        function.name.0.remove(0);
    }
    if let Some(WindowType::WindowSpec(window)) = &mut function.over {
        sort_nulls(&mut window.order_by);
    }
    let name = if function.name.0.len() == 1 { last_part(&function.name).to_owned() } else { return Ok(None) };
    let list = match &mut function.args {
        FunctionArguments::None => return facts.call(&name, &[]),
        FunctionArguments::Subquery(query) if name == "array" => {
            return Ok(Some(format!("(SELECT collect_list(__item) FROM ({query}) AS __items(__item))")));
        }
        FunctionArguments::Subquery(_) => return Ok(None),
        FunctionArguments::List(list) => list,
    };
    let (args, mut order) = (texts(&list.args), Vec::new());
    list.clauses.retain_mut(|clause| {
        if let FunctionArgumentClause::OrderBy(keys) = clause {
            order.append(keys);
            false
        } else {
            true
        }
    });
    sort_nulls(&mut order);
    let constant = |index: usize| {
        string_in(&args[index]).ok_or_else(|| {
            Error::invalid(format!("argument {} of `{name}` must be a string in quotes here", index + 1))
        })
    };
    Ok(Some(match (name.as_str(), args.len()) {
        ("array_agg", 1) if order.is_empty() => {
            function.null_treatment = Some(NullTreatment::RespectNulls);
            unless_empty(&function.to_string())
        }
        ("sum", 1) if order.is_empty() => {
            format!("`by type`({}, 'bigint', CAST({function} AS DECIMAL(19)), {function})", args[0])
        }
        ("avg", 1) if order.is_empty() => {
            let [sum, count] =
                ["sum", "count"].map(|name| Function { name: Ident::new(name).into(), ..function.clone() });
            format!("`by type`({}, 'decimal', `postgres /`({sum}, nullif({count}, 0)), {function})", args[0])
        }
        ("array_agg", 1)
            if order.iter().map(|key| key.options).all_equal()
                && order[0].options.nulls_first == Some(order[0].options.asc == Some(false)) =>
        {
            let fields = order.iter().map(|key| format!("isnull({0}), {0}", key.expr)).join(", ");
            list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(raw(format!(
                "struct({fields}, {} AS __item)",
                args[0]
            ))))];
            unless_empty(&format!(
                "transform(sort_array({function}, {}), __row -> __row.__item)",
                order[0].options.asc != Some(false)
            ))
        }
        _ if !order.is_empty() => {
            function.within_group = order;
            return Ok(None);
        }
        ("date_part", 2) => format!("CAST({} AS DOUBLE)", part(&constant(0)?, args[1].clone(), facts)?),
        ("timezone", 2) if let Ok(name) = constant(0) => {
            return facts.call("timezone", &[literal(&super::settings::zone(&name)), args[1].clone()]);
        }
        ("to_char", 2) if !constant(1)?.contains(['9', '0']) => patterns::to_char(&args[0], &constant(1)?),
        ("to_char", 2) => {
            return Err(Error::invalid("`to_char` takes dates and times here, and no numbers")
                .with_help("use round, or format_number"));
        }
        ("to_date" | "to_timestamp", 2) => {
            format!("{name}({}, {})", args[0], literal(&patterns::for_reading(&constant(1)?)?))
        }
        ("regexp_replace", 3 | 4) => patterns::replace(
            &args[0],
            &regular(&args[1]),
            &constant(2)?,
            &if args.len() == 4 { constant(3)? } else { String::new() },
        ),
        _ => return facts.call(&name, &args),
    }))
}
