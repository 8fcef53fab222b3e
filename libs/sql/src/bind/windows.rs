//! OVER clauses, and the steps of the plan that compute window functions.

use std::sync::Arc;

use alluvium_api::{Error, Result, rows};
use alluvium_pipeline::syntax::{self, Bound, Frame};
use arrow::array::AsArray;
use arrow::datatypes::{DataType, DurationMicrosecondType, IntervalYearMonthType};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, LogicalPlan, Window, WindowFrame, WindowFrameBound, WindowFrameUnits};
use itertools::Itertools;

use super::select::Clauses;
use super::{Binder, Scope, expression};
use crate::Value;

#[derive(Clone)]
pub(crate) struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<Sort>,
    pub frame: WindowFrame,
}

impl Default for Over {
    fn default() -> Self {
        Self { partition_by: Vec::new(), order_by: Vec::new(), frame: WindowFrame::new(None) }
    }
}

impl Binder<'_> {
    pub(crate) fn over(&self, window: &syntax::Window, scope: &Scope) -> Result<Over> {
        let mut window = window.clone();
        for _ in 0..=scope.windows.len() {
            let Some(name) = window.base.take() else { break };
            let base = scope.windows.iter().find(|(known, _)| rows::same_name(known, &name.to_string()));
            let (_, base) = base.ok_or_else(|| name.span.error(format!("the WINDOW clause has no `{name}`")))?;
            window.partition_by.extend(base.partition_by.clone());
            window.order_by.splice(0..0, base.order_by.clone());
            (window.base, window.frame) = (base.base.clone(), window.frame.or(base.frame.clone()));
        }
        let key = |expr| Ok(self.expr(expr, scope)?.as_key()?.expr);
        let partition_by = window.partition_by.iter().map(key).collect::<Result<_>>()?;
        let order_by: Vec<_> = window
            .order_by
            .iter()
            .map(|by| Ok(self.expr(&by.value, scope)?.as_order()?.expr.sort(by.ascending, by.nulls_first)))
            .collect::<Result<_>>()?;
        let frame = match &window.frame {
            Some(frame) => self.frame(frame, order_by.len())?,
            None => WindowFrame::new((!order_by.is_empty()).then_some(false)),
        };
        Ok(Over { partition_by, order_by, frame })
    }

    fn frame(&self, frame: &Frame, sort_keys: usize) -> Result<WindowFrame> {
        let distance = |expr: &Option<syntax::Expr>| match expr {
            None => Ok(ScalarValue::UInt64(None)),
            Some(expr) if frame.rows => Ok(ScalarValue::from(self.count(expr)? as u64)),
            Some(expr) if sort_keys != 1 => {
                Err(expr.span.error("a RANGE with a distance needs exactly one ORDER BY key"))
            }
            Some(expr) => {
                // DataFusion reads the distance from text, as the type that the sort key needs.
                let value = self.expr(expr, &Scope::default())?.compute_once()?;
                Ok(ScalarValue::from(match value.data_type() {
                    DataType::Duration(_) => {
                        format!("{} microseconds", value.as_primitive::<DurationMicrosecondType>().value(0))
                    }
                    DataType::Interval(_) if *value.data_type() == rows::YEAR_MONTH => {
                        format!("{} months", value.as_primitive::<IntervalYearMonthType>().value(0))
                    }
                    _ => crate::cast::show(&value, 0, self.env.zone),
                }))
            }
        };
        let bound = |bound: &Bound| match bound {
            Bound::Preceding(expr) => distance(expr).map(WindowFrameBound::Preceding),
            Bound::Current => Ok(WindowFrameBound::CurrentRow),
            Bound::Following(expr) => distance(expr).map(WindowFrameBound::Following),
        };
        if matches!((&frame.start, &frame.end), (Bound::Following(None), _) | (_, Bound::Preceding(None)))
            || (!frame.rows
                && sort_keys == 0
                && !matches!((&frame.start, &frame.end), (Bound::Preceding(None), Bound::Following(None))))
        {
            return Err(Error::invalid("this window frame is not valid")
                .with_help("it must run forwards, and a RANGE needs ORDER BY"));
        }
        let units = if frame.rows || sort_keys == 0 { WindowFrameUnits::Rows } else { WindowFrameUnits::Range };
        Ok(WindowFrame::new_bounds(units, bound(&frame.start)?, bound(&frame.end)?))
    }

    /// Computes the window functions of the clauses, innermost first, and rewrites the clauses to use their columns.
    pub(super) fn lift_windows(&self, mut plan: LogicalPlan, clauses: &mut Clauses) -> Result<LogicalPlan> {
        let is_window = |expr: &Expr| matches!(expr, Expr::WindowFunction(_));
        while clauses.exprs().any(|expr| expression::contains(expr, is_window)) {
            let mut found = Vec::<(Expr, Value, Expr)>::new();
            for expr in clauses.exprs() {
                let rewritten = std::mem::take(expr).transform_down(|expr| {
                    if !is_window(&expr) || expression::contains(&expr, |inner| is_window(inner) && *inner != expr) {
                        return Ok(Transformed::no(expr));
                    }
                    let index = found.iter().position(|(known, ..)| *known == expr).unwrap_or_else(|| {
                        let (column, named) = self.name(&Value::new(expr.clone(), DataType::Null));
                        found.push((expr, column, named));
                        found.len() - 1
                    });
                    Ok(Transformed::yes(found[index].1.expr.clone()))
                })?;
                *expr = rewritten.data;
            }
            let layout = |expr: &Expr| {
                if let Expr::WindowFunction(call) = expr {
                    Some((call.params.partition_by.clone(), call.params.order_by.clone()))
                } else {
                    None
                }
            };
            for wanted in found.iter().map(|(expr, ..)| layout(expr)).unique() {
                let step = found.iter().filter(|(expr, ..)| layout(expr) == wanted).map(|(.., named)| named.clone());
                plan = LogicalPlan::Window(Window::try_new(step.collect(), Arc::new(plan))?);
            }
        }
        Ok(plan)
    }
}
