//! The name that a column gets when the query gives it none. It follows Spark for the common forms.

use alluvium_core::rows;
use alluvium_syntax::{Call, Expr, ExprKind, Literal};
use itertools::Itertools;

const INFIX: &[&str] = &["+", "-", "*", "/", "%", "div", "=", "<=>", "<", "<=", ">", ">=", "&", "|", "^", "and", "or"];

/// Spark names the subject of a CASE in every branch, which doubles the name with each level of nesting.
const LONGEST_REPEATED: usize = 4096;

pub(crate) fn default_name(expr: &Expr) -> String {
    match &*expr.kind {
        ExprKind::Column(parts)
            if ["current_date", "current_timestamp"].contains(&parts.join(".").to_lowercase().as_str()) =>
        {
            format!("{}()", parts[0].to_lowercase())
        }
        ExprKind::Column(parts) => parts.last().cloned().unwrap_or_default(),
        ExprKind::Field(_, name) | ExprKind::Named(_, name) => name.clone(),
        ExprKind::Cast { value, .. } if is_column(value) => default_name(value),
        ExprKind::Call(call)
            if call.args.len() == 1 && crate::functions::is_cast(&call.name) && is_column(&call.args[0]) =>
        {
            default_name(&call.args[0])
        }
        ExprKind::Call(call) if is_time_window(&call.name) => call.name.clone(),
        ExprKind::Call(call) if call.name == ":" => {
            let path = text(&call.args[1]);
            path.rsplit(['.', '\''])
                .find(|step| !step.starts_with(']'))
                .unwrap_or_default()
                .split('[')
                .next()
                .unwrap_or_default()
                .to_owned()
        }
        _ => text(expr),
    }
}

fn is_column(expr: &Expr) -> bool {
    match &*expr.kind {
        ExprKind::Cast { value, .. } => is_column(value),
        kind => {
            matches!(kind, ExprKind::Column(_) | ExprKind::Field(..))
                || matches!(kind, ExprKind::Call(call) if call.name == ":")
        }
    }
}

fn text(expr: &Expr) -> String {
    match &*expr.kind {
        ExprKind::Literal(Literal::Null) => "NULL".to_owned(),
        ExprKind::Literal(Literal::Boolean(value)) => value.to_string(),
        ExprKind::Literal(Literal::String(text)) => text.clone(),
        ExprKind::Literal(Literal::Number(digits)) => digits.trim_end_matches(char::is_alphabetic).to_owned(),
        ExprKind::Literal(Literal::Typed(data_type, text)) => {
            format!("{} '{text}'", rows::type_name(data_type).to_uppercase())
        }
        ExprKind::Column(_) => default_name(expr),
        ExprKind::Star { .. } => "1".to_owned(),
        ExprKind::Call(call) => call_text(call),
        ExprKind::Cast { value, to, or_null, .. } => format!(
            "{}CAST({} AS {})",
            if *or_null { "TRY_" } else { "" },
            text(value),
            rows::type_name(to).to_uppercase()
        ),
        ExprKind::Case { subject, branches, otherwise } => {
            let (repeated, once) = match subject.as_ref().map(text) {
                Some(long) if long.len() > LONGEST_REPEATED => (None, format!(" {long}")),
                short => (short, String::new()),
            };
            let when = |value: &Expr| {
                repeated.as_ref().map_or_else(|| text(value), |subject| format!("({subject} = {})", text(value)))
            };
            let branches: String =
                branches.iter().map(|(value, then)| format!(" WHEN {} THEN {}", when(value), text(then))).collect();
            format!(
                "CASE{once}{branches}{} END",
                otherwise.iter().map(|value| format!(" ELSE {}", text(value))).join("")
            )
        }
        ExprKind::Field(value, name) => format!("{}.{name}", text(value)),
        ExprKind::Subquery(_) => "scalarsubquery()".to_owned(),
        _ => expr.span.source().split_whitespace().join(" "),
    }
}

fn call_text(call: &Call) -> String {
    let args: Vec<_> = call.args.iter().map(text).collect();
    match (call.name.as_str(), &args[..]) {
        _ if let Some(function) = &call.python => format!("{}({})", function.label, args.join(", ")),
        ("and" | "or", _) => args
            .into_iter()
            .reduce(|left, right| format!("({left} {} {right})", call.name.to_uppercase()))
            .unwrap_or_default(),
        (name, [left, right]) if INFIX.contains(&name) => format!("({left} {name} {right})"),
        ("!=", [left, right]) => format!("(NOT ({left} = {right}))"),
        ("[]", [value, index]) => format!("{value}[{index}]"),
        ("negative", [value]) => format!("(- {value})"),
        ("not", [value]) if value.ends_with(" IS NULL)") => {
            format!("{} IS NOT NULL)", value.trim_end_matches(" IS NULL)"))
        }
        ("like", [value, pattern]) => format!("{value} LIKE {pattern}"),
        ("if", _) => format!("(IF({}))", args.join(", ")),
        ("substr" | "substring", [value, start]) => format!("{}({value}, {start}, {})", call.name, i32::MAX),
        ("split", [value, pattern]) => format!("split({value}, {pattern}, -1)"),
        ("not", [value]) => format!("(NOT {value})"),
        ("isnull", [value]) => format!("({value} IS NULL)"),
        ("in", [value, list @ ..]) => format!("({value} IN ({}))", list.join(", ")),
        ("round", [value]) => format!("round({value}, 0)"),
        (name, _) => format!("{name}({}{})", if call.distinct { "DISTINCT " } else { "" }, args.join(", ")),
    }
}

pub(crate) fn is_time_window(function: &str) -> bool {
    matches!(function, "window" | "session_window")
}
