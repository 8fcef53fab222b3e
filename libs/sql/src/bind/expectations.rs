//! The expectations of a view that is not stored, and so is judged wherever it is read.

use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_syntax::{Expectation, ExprKind, Item, Relation, RelationKind, Walker};
use arrow::datatypes::DataType;
use datafusion::logical_expr::Volatility;

use super::{Binder, Rows, filter};
use crate::compiled::is_true;
use crate::scope::{Scope, Visibility};
use crate::{Kernel, Value};

const JUDGE: &str = "expectations";

pub(super) fn is_judge(expr: &datafusion::logical_expr::Expr) -> bool {
    matches!(expr, datafusion::logical_expr::Expr::ScalarFunction(call) if call.name() == JUDGE)
}

impl Binder<'_> {
    /// A rule may name the view's output or, failing that, its input.
    pub(super) fn checked(&self, body: &Relation, view: &str, rules: &[Expectation]) -> Result<Rows> {
        let output = self.relation(body, None, &[])?;
        let (mut wider, mut renamed) = (body.clone(), rules.to_vec());
        let mut search = FromInput { binder: self, output: &output, items: Vec::new() };
        renamed.iter_mut().try_for_each(|rule| search.expr(&mut rule.condition.expr))?;
        let added = search.items;
        let list = match &mut *wider.kind {
            RelationKind::Query { query, .. } if !added.is_empty() => query.select_list(),
            _ => None,
        };
        let Some(list) = list else { return self.judged(output, view, rules) };
        list.extend(added.iter().cloned());
        if let Some(alias) = wider.alias.as_mut().filter(|alias| !alias.columns.is_empty()) {
            alias.columns.extend(added.into_iter().flat_map(|item| item.aliases));
        }
        let mut wider = self.relation(&wider, None, &[])?;
        for column in wider.columns.iter_mut().filter(|column| column.name.starts_with(rows::HIDDEN_PREFIX)) {
            column.visibility = Visibility::Hidden;
        }
        self.judged(wider, view, &renamed)
    }

    /// A filter that counts. It is volatile, so the optimiser neither moves nor repeats it.
    fn judged(&self, input: Rows, view: &str, rules: &[Expectation]) -> Result<Rows> {
        let scope = Scope::new(&input.columns, None);
        let mut args = rules
            .iter()
            .map(|rule| self.condition(&rule.condition.expr, &scope).map(Value::boolean))
            .collect::<Result<Vec<_>>>()?;
        let shown: Vec<_> = input
            .shown()
            .filter(|_| rules.iter().any(|rule| rule.action == alluvium_syntax::Violation::Fail))
            .collect();
        args.extend(shown.iter().map(|column| column.value.clone()));
        let schema = rows::schema(shown.iter().map(|column| rows::field(&column.name, column.value.data_type.clone())));
        rules.iter().for_each(|rule| self.tally.count(view, &rule.name, 0, 0));

        let (tally, name, rules) = (self.tally.clone(), view.to_owned(), rules.to_vec());
        let judge = Kernel::new(JUDGE, view, DataType::Boolean, Volatility::Volatile, move |args| {
            let mut conditions = args.arrays()?;
            let row = rows::batch(&schema, conditions.split_off(rules.len()), args.rows)?;
            Ok(Arc::new(tally.judge(&name, &rules, &conditions.iter().map(is_true).collect::<Vec<_>>(), &row)?))
        });
        let mut plan = input.plan;
        let stays = self.extend(&mut plan, &[judge.call(args)])?.remove(0);
        Ok(Rows { plan: filter(plan, stays.expr)?, columns: input.columns })
    }
}

/// Finds the names that the view's output lacks, and turns each into a column to be selected from its input.
struct FromInput<'a, 'b> {
    binder: &'a Binder<'b>,
    output: &'a Rows,
    items: Vec<Item>,
}

impl Walker for FromInput<'_, '_> {
    fn expr(&mut self, expr: &mut alluvium_syntax::Expr) -> Result<()> {
        match &*expr.kind {
            ExprKind::Lambda(..) | ExprKind::Inlined { .. } => Ok(()),
            ExprKind::Column(_) if self.binder.expr(expr, &Scope::new(&self.output.columns, None)).is_err() => {
                let name = format!("{}view_{}", rows::HIDDEN_PREFIX, self.binder.serial());
                self.items.push(Item { value: expr.clone(), aliases: vec![name.clone()] });
                *expr.kind = ExprKind::Column(vec![name]);
                Ok(())
            }
            _ => expr.descend(self),
        }
    }
}
