//! A query's functions by name, which is all that an encoded plan says of them.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_sql::Kernel;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{AggregateUDF, Expr, LogicalPlan, ScalarUDF, WindowFunctionDefinition, WindowUDF};

#[derive(Default)]
pub(super) struct Functions {
    scalars: HashMap<String, Arc<ScalarUDF>>,
    aggregates: HashMap<String, Arc<AggregateUDF>>,
    windows: HashMap<String, Arc<WindowUDF>>,
}

/// Many kernels share a name, such as the casts to different types.
pub(super) fn named_uniquely(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rename = |mut expr: Expr| {
        if let Expr::ScalarFunction(call) = &mut expr
            && let Some(kernel) = call.func.inner().downcast_ref::<Kernel>()
        {
            call.func = kernel.uniquely_named().into();
        }
        Ok(Transformed::yes(expr))
    };
    Ok(plan.transform_up_with_subqueries(|node| node.map_expressions(|expr| expr.transform_up(rename)))?.data)
}

impl Functions {
    /// `None` if two that differ have the same name.
    pub fn of(plans: &[&LogicalPlan]) -> Result<Option<Self>> {
        let (mut found, mut is_clear) = (Self::default(), true);
        let mut visit = |expr: &Expr| {
            is_clear &= found.add(expr);
            Ok(TreeNodeRecursion::Continue)
        };
        for plan in plans {
            plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut visit)))?;
        }
        Ok(is_clear.then_some(found))
    }

    fn add(&mut self, expr: &Expr) -> bool {
        fn add<F: PartialEq>(known: &mut HashMap<String, Arc<F>>, name: &str, function: &Arc<F>) -> bool {
            known.entry(name.to_owned()).or_insert_with(|| function.clone()) == function
        }
        match expr {
            Expr::ScalarFunction(call) => add(&mut self.scalars, call.name(), &call.func),
            Expr::AggregateFunction(call) => add(&mut self.aggregates, call.func.name(), &call.func),
            Expr::WindowFunction(call) => match &call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => {
                    add(&mut self.aggregates, function.name(), function)
                }
                WindowFunctionDefinition::WindowUDF(function) => add(&mut self.windows, function.name(), function),
            },
            _ => true,
        }
    }

    /// In place of DataFusion's own.
    pub fn register(&self, builder: SessionStateBuilder) -> SessionStateBuilder {
        builder
            .with_scalar_functions(self.scalars.values().cloned().collect())
            .with_aggregate_functions(self.aggregates.values().cloned().collect())
            .with_window_functions(self.windows.values().cloned().collect())
    }
}
