//! AND and OR. In ANSI mode a term that can fail is computed only for the rows that the terms before it leave open.

use std::collections::{BTreeSet, HashSet};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit};

use crate::Env;
use crate::exprs::contains;
use crate::scope::Scope;
use crate::value::varies_by_row;

const RISK: &str = "may_fail";

/// Kernels that give an answer for every value.
const SAFE: &[&str] = &[
    "normalise",
    "sort_key",
    "collate",
    "pad",
    "operands",
    "field",
    "struct",
    "coalesce",
    "lower",
    "upper",
    "trim",
    "ltrim",
    "rtrim",
    "length",
    "substring",
    "substr",
    "concat",
    "contains",
    "startswith",
    "endswith",
    "like",
    "ilike",
    "year",
    "month",
    "day",
];

/// Joins one or more terms, in order, as a shallow tree.
pub(crate) fn balanced(mut terms: Vec<Expr>, join: fn(Expr, Expr) -> Expr) -> Expr {
    if terms.len() <= 1 {
        return terms.pop().unwrap_or_default();
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    join(balanced(terms, join), balanced(right, join))
}

/// The AND of one or more terms. Those that cannot fail, and the keys of joins, stay where the optimiser sees them.
pub(crate) fn all_of(env: &Env, terms: Vec<Expr>, scope: &Scope) -> Expr {
    if !env.guards_terms {
        return balanced(terms, Expr::and);
    }
    let (mut open, mut earlier, mut risky) = (Vec::new(), Vec::<Expr>::new(), Vec::new());
    let mut guards = 0;
    for term in terms {
        let mut kept = term.clone();
        if earlier.is_empty() || !can_fail(&term) || has_subquery(&term) {
            open.push(term);
        } else if let Some(key) = guarded_key(&term, &earlier, scope) {
            kept = key.clone();
            open.push(key);
        } else {
            guards = earlier.len();
            risky.push(term);
        }
        if !has_subquery(&kept) && !kept.is_volatile() {
            earlier.push(kept);
        }
    }
    if !risky.is_empty() {
        open.push(unless(false, &earlier[..guards], balanced(risky, Expr::and)));
    }
    balanced(open, Expr::and)
}

/// Marks the terms of a WHERE that can fail, so that the filters below still guard them once the optimiser has joined them.
pub(crate) fn mark_risks(condition: Expr, input: &LogicalPlan) -> Expr {
    let risky = risky_columns(input);
    let mark = |term: Expr| {
        let is_key = matches!(&term, Expr::BinaryExpr(pair) if pair.op == Operator::Eq && varies_by_row(&pair.left) && varies_by_row(&pair.right));
        if is_key || !is_risky(&term, &risky) || contains(&term, crate::exprs::is_subquery) {
            return term;
        }
        crate::kernel(RISK, (), vec![crate::Value::boolean(term)], arrow::datatypes::DataType::Boolean, |args| {
            args.array(0)
        })
        .expr
    };
    balanced(split_conjunction_owned(condition).into_iter().map(mark).collect(), Expr::and)
}

fn is_risky(expr: &Expr, columns: &HashSet<String>) -> bool {
    can_fail(expr) || expr.column_refs().iter().any(|column| columns.contains(&column.name))
}

/// The columns whose computation can fail. A condition takes that along when it is moved below them.
fn risky_columns(plan: &LogicalPlan) -> HashSet<String> {
    let mut risky: HashSet<_> = plan.inputs().into_iter().flat_map(risky_columns).collect();
    if let LogicalPlan::Projection(step) = plan {
        let computed = step.expr.iter().zip(step.schema.fields());
        let own = computed.filter(|(expr, _)| is_risky(&(*expr).clone().unalias(), &risky));
        risky.extend(own.map(|(_, field)| field.name().clone()).collect::<Vec<_>>());
    }
    risky
}

/// The condition with its marked terms behind all the others. `None` if it has none, or nothing else.
pub(crate) fn guard_risks(condition: &Expr) -> Option<Expr> {
    let is_risk = |term: &Expr| matches!(term, Expr::ScalarFunction(call) if call.name() == RISK);
    let (risks, mut terms): (Vec<_>, Vec<_>) =
        split_conjunction_owned(condition.clone()).into_iter().partition(is_risk);
    let changes = !risks.is_empty() && risks.len() + terms.len() > 1;
    for risk in risks {
        let guards: Vec<_> = terms.iter().filter(|term| !term.is_volatile()).cloned().collect();
        terms.push(
            unless(true, &guards.into_iter().map(Expr::is_not_true).collect::<Vec<_>>(), risk.is_not_true())
                .eq(lit(false)),
        );
    }
    changes.then(|| balanced(terms, Expr::and))
}

/// The OR of one or more terms.
pub(super) fn any_of(env: &Env, terms: Vec<Expr>) -> Expr {
    let last_risk = if env.guards_terms { terms.iter().rposition(can_fail).unwrap_or(0) } else { 0 };
    let guards: Vec<_> = terms[..last_risk].iter().filter(|term| !term.is_volatile()).cloned().collect();
    unless(true, &guards, balanced(terms, Expr::or))
}

/// The `deciding` value where one of the guards has it, and else `value`.
fn unless(deciding: bool, guards: &[Expr], value: Expr) -> Expr {
    if guards.is_empty() {
        return value;
    }
    // DataFusion turns a CASE of conditions back into AND and OR, unless it has a subject.
    let branches = guards.iter().map(|guard| (Box::new(guard.clone()), Box::new(lit(deciding)))).collect();
    Expr::Case(Case::new(Some(Box::new(lit(deciding))), branches, Some(Box::new(value))))
}

/// For an equality between different tables: the same, with each side guarded by the terms about its own tables.
fn guarded_key(term: &Expr, earlier: &[Expr], scope: &Scope) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::IsNotDistinctFrom), right }) = term
    else {
        return None;
    };
    let (a, b) = (tables(left, scope), tables(right, scope));
    let side = |side: &Expr, own: &BTreeSet<_>| {
        let is_guard = |guard: &&Expr| can_fail(side) && tables(guard, scope).is_subset(own);
        let guards: Vec<_> = earlier.iter().filter(is_guard).cloned().collect();
        let branch = (Box::new(unless(false, &guards, lit(true))), Box::new(side.clone()));
        if guards.is_empty() {
            branch.1
        } else {
            Box::new(Expr::Case(Case::new(Some(Box::new(lit(true))), vec![branch], None)))
        }
    };
    (!a.is_empty() && !b.is_empty() && a.is_disjoint(&b))
        .then(|| Expr::BinaryExpr(BinaryExpr::new(side(left, &a), *op, side(right, &b))))
}

/// The names of the tables whose columns it reads. The query around counts as one, which has no name.
fn tables<'a>(expr: &Expr, scope: &Scope<'a>) -> BTreeSet<Option<&'a [String]>> {
    let mut found = BTreeSet::new();
    let _ = expr.apply(|expr| {
        if matches!(expr, Expr::Column(_) | Expr::OuterReferenceColumn(..)) {
            let column = scope.columns.iter().find(|column| column.value.expr == *expr);
            found.insert(column.map(|column| &column.qualifier[..]));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

pub(crate) fn can_fail(term: &Expr) -> bool {
    contains(
        term,
        |expr| matches!(expr, Expr::ScalarFunction(call) if !SAFE.contains(&call.name()) && varies_by_row(expr)),
    )
}

fn has_subquery(term: &Expr) -> bool {
    contains(term, |expr| matches!(expr, Expr::Exists(_) | Expr::InSubquery(_)))
}
