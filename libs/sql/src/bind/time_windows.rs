//! `window()` and `session_window()`. Each adds a hidden column, before grouping, that its calls then stand for.

use alluvium_core::Result;
use alluvium_syntax::{ExprKind, GroupBy, Select, Walker};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::max_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits};

use super::clauses::Clauses;
use super::naming::{default_name, is_time_window};
use super::{Binder, filter};
use crate::scope::{Column, Scope, Visibility};
use crate::{Kernel, Value, functions};

impl Binder<'_> {
    pub(super) fn add_time_window(
        &self,
        select: &Select,
        plan: &mut LogicalPlan,
        columns: &mut Vec<Column>,
        outer: Option<&Scope>,
    ) -> Result<()> {
        let Some(call) = find_call(select)? else { return Ok(()) };
        let scope = Scope::new(columns, outer);
        let window = match call.name.as_str() {
            "window" => self.explode(plan, functions::time_windows(self, &call, &scope)?, false)?,
            _ => self.session(select, &call, plan, &scope)?,
        };
        let hidden = |name| Column { visibility: Visibility::Hidden, ..Column::bare(name, window.clone()) };
        columns.extend([functions::TIME_WINDOW, &call.name].map(hidden));
        Ok(())
    }

    /// Among rows with the same other keys, a session starts with each row that comes after all earlier ones have ended.
    fn session(
        &self,
        select: &Select,
        call: &alluvium_syntax::Call,
        plan: &mut LogicalPlan,
        scope: &Scope,
    ) -> Result<Value> {
        let Some(GroupBy::Keys { keys, sets: None }) = &select.group_by else {
            return Err(alluvium_core::Error::invalid("session_window must be one of the keys of a plain GROUP BY"));
        };
        let others =
            keys.iter().filter(|key| !matches!(&*key.kind, ExprKind::Call(call) if is_time_window(&call.name)));
        let key = |key: &alluvium_syntax::Expr| match *key.kind {
            ExprKind::Literal(_) => {
                Err(key.span.error("beside session_window, name the key instead of giving its number"))
            }
            _ => Ok(self.row_expression(key, scope)?.as_key()?.expr),
        };
        let mut partition = self.add_columns(plan, others.map(key).collect::<Result<Vec<_>>>()?)?;
        let [time, end] = functions::lone_session(self, call, scope)?;
        *plan = filter(std::mem::take(plan), end.expr.clone().gt(time.expr.clone()))?;
        let mut latest = |value: &Value, partition: &[Expr], up_to: WindowFrameBound| {
            let mut window = WindowFunction::new(max_udaf(), vec![value.expr.clone()]);
            let from = WindowFrameBound::Preceding(ScalarValue::UInt64(None));
            let units =
                if up_to == WindowFrameBound::CurrentRow { WindowFrameUnits::Range } else { WindowFrameUnits::Rows };
            window.params.partition_by = partition.to_vec();
            window.params.order_by = vec![time.expr.clone().sort(true, true)];
            window.params.window_frame = WindowFrame::new_bounds(units, from, up_to);
            let mut clauses = Clauses::of(vec![Column::bare("", value.with(window.into()))]);
            *plan = self.lift_windows(std::mem::take(plan), &mut clauses)?;
            Ok::<_, alluvium_core::Error>(clauses.items.remove(0).value)
        };
        let earlier_end = latest(&end, &partition, WindowFrameBound::Preceding(1_u64.into()))?;
        let own_start =
            Value::case(vec![(time.expr.clone().lt_eq(earlier_end.expr), Value::null(&time.data_type)?)], time.clone());
        let start = latest(&own_start, &partition, WindowFrameBound::CurrentRow)?;
        partition.push(start.expr.clone());
        let end = crate::kernel(Kernel::SESSION_END, (), vec![end], time.data_type.clone(), |args| args.array(0));
        let end = latest(&end, &partition, WindowFrameBound::Following(ScalarValue::UInt64(None)))?;
        let session = functions::structure(vec![("start".to_owned(), start), ("end".to_owned(), end)]);
        Ok(self.extend(plan, &[session])?.remove(0))
    }
}

/// The one call of `window()` or `session_window()`.
fn find_call(select: &Select) -> Result<Option<alluvium_syntax::Call>> {
    struct Search(Option<(alluvium_syntax::Call, String)>);
    impl Walker for Search {
        fn query(&mut self, _: &mut alluvium_syntax::Query) -> Result<()> {
            Ok(())
        }

        fn expr(&mut self, expr: &mut alluvium_syntax::Expr) -> Result<()> {
            let ExprKind::Call(call) = &*expr.kind else { return expr.descend(self) };
            if !is_time_window(&call.name) {
                return expr.descend(self);
            }
            let arguments = call.args.iter().map(default_name).collect::<Vec<_>>().join(",").to_lowercase();
            let (_, first) = self.0.get_or_insert((call.clone(), arguments.clone()));
            if *first == arguments {
                Ok(())
            } else {
                Err(expr.span.error("a SELECT can have only one kind of window()"))
            }
        }
    }
    let keys =
        if let Some(alluvium_syntax::GroupBy::Keys { keys, .. }) = &select.group_by { keys.as_slice() } else { &[] };
    let mut search = Search(None);
    keys.iter()
        .chain(select.items.iter().map(|item| &item.value))
        .try_for_each(|expr| search.expr(&mut expr.clone()))?;
    Ok(search.0.map(|(call, _)| call))
}
