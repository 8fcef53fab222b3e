//! Plans whose rows come out in their order of arrival.
//!
//! Joins, unions, window functions and DISTINCT all move rows. So each stream gets its ordinal as one more column, the
//! column is carried up through the plan, and the result is sorted by it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use alluvium_core::Result;
use alluvium_core::rows::{LOST, ORIGIN};
use arrow::array::Int64Array;
use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::functions_aggregate::string_agg::string_agg;
use datafusion::logical_expr::{
    Aggregate, Case, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Union, Volatility, binary_expr, cast,
    lit,
};

use crate::{Binder, Kernel};

/// Whether running the plan in one partition could change the order of its rows.
pub fn moves_rows(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Join(_) | LogicalPlan::Union(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_))
        || plan.inputs().into_iter().any(moves_rows)
}

/// The same rows in order. `streams` has, for each source that orders them, its rows with their ordinal as a last column.
/// `None` if the rows have no order of arrival, as after an aggregate or the query's own ORDER BY.
pub fn by_arrival(plan: &LogicalPlan, streams: &[Option<Arc<dyn TableProvider>>]) -> Result<Option<LogicalPlan>> {
    let Some(Carried { plan: carried, ordinals }) =
        (Carrier { cargo: Cargo::Ordinals(streams), names: 0 }).carry(plan)?
    else {
        return Ok(None);
    };
    let sorted = LogicalPlanBuilder::from(carried)
        .sort(ordinals.into_iter().map(|ordinal| ordinal.sort(true, true)))?
        .build()?;
    project(sorted, columns(plan)).map(Some)
}

/// Whether `sorted`, which [`by_arrival`] has made of `plan`, gives the same rows in any number of partitions.
pub fn may_be_partitioned(sorted: &LogicalPlan, plan: &LogicalPlan) -> bool {
    // These go by the order in which they meet the rows.
    let minds_order = |step: &LogicalPlan| match step {
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) => Ok(true),
        LogicalPlan::Aggregate(groups) if !groups.aggr_expr.is_empty() => Ok(true),
        other => Ok(other.expressions().iter().any(Expr::is_volatile)),
    };
    sorted != plan && !plan.exists(minds_order).unwrap_or(true)
}

/// The same rows with one more column, [`LOST`]. It joins the texts of the column that `sources` names for each row behind it.
/// `None` if they cannot be followed to the result.
pub fn with_losses(plan: &LogicalPlan, sources: &[Option<&str>]) -> Result<Option<LogicalPlan>> {
    let Some(carried) = (Carrier { cargo: Cargo::Losses(sources), names: 0 }).carry(plan)? else { return Ok(None) };
    let both = |a: Expr, b: Expr| {
        let alone = [(&a, &b), (&b, &a)].map(|(one, other)| (Box::new(one.clone().is_null()), Box::new(other.clone())));
        Expr::Case(Case::new(None, alone.into(), Some(Box::new(binary_expr(a, Operator::StringConcat, b)))))
    };
    let lost =
        carried.ordinals.into_iter().map(|text| cast(text, DataType::Utf8)).reduce(both).map(|lost| lost.alias(LOST));
    project(carried.plan, columns(plan).into_iter().chain(lost).collect()).map(Some)
}

/// The same rows with one more column, [`ORIGIN`], from the sources for which `sources` names it.
/// `None` if it cannot be followed to the result.
pub fn with_origins(plan: &LogicalPlan, sources: &[Option<&str>]) -> Result<Option<LogicalPlan>> {
    let Some(carried) = (Carrier { cargo: Cargo::Origins(sources), names: 0 }).carry(plan)? else { return Ok(None) };
    let origin = carried.ordinals.into_iter().next().map(|origin| origin.alias(ORIGIN));
    project(carried.plan, columns(plan).into_iter().chain(origin).collect()).map(Some)
}

/// What is carried, for each source.
#[derive(Clone, Copy)]
enum Cargo<'a> {
    Ordinals(&'a [Option<Arc<dyn TableProvider>>]),
    Losses(&'a [Option<&'a str>]),
    Origins(&'a [Option<&'a str>]),
}

/// A plan with further columns, by which its rows are to be sorted.
struct Carried {
    plan: LogicalPlan,
    ordinals: Vec<Expr>,
}

struct Carrier<'a> {
    cargo: Cargo<'a>,
    names: usize,
}

impl Carrier<'_> {
    /// `None` for a plan whose rows have no ordinals.
    fn carry(&mut self, plan: &LogicalPlan) -> Result<Option<Carried>> {
        if let LogicalPlan::TableScan(scan) = plan {
            let streams = match self.cargo {
                Cargo::Ordinals(streams) => streams,
                Cargo::Losses(sources) | Cargo::Origins(sources) => {
                    let name = Binder::source_of(scan).and_then(|index| *sources.get(index)?);
                    let lost = name.map(|name| Expr::Column(Column::new(Some(scan.table_name.clone()), name)));
                    return lost.map(|lost| self.with(plan.clone(), columns(plan), [lost])).transpose();
                }
            };
            let Some(rows) = Binder::source_of(scan).and_then(|index| streams.get(index)?.clone()) else {
                return Ok(None);
            };
            let numbered =
                LogicalPlanBuilder::scan(scan.table_name.clone(), provider_as_source(rows), None)?.build()?;
            let ordinal = columns(&numbered).pop();
            return self.with(numbered, columns(plan), ordinal).map(Some);
        }
        let carried = plan.inputs().into_iter().map(|input| self.carry(input)).collect::<Result<Vec<_>>>()?;
        if carried.iter().all(Option::is_none) {
            return Ok(None);
        } else if let LogicalPlan::Union(_) = plan {
            return self.unite(plan, carried).map(Some);
        }
        let mut ordinals: Vec<_> = carried.iter().flatten().flat_map(|input| input.ordinals.clone()).collect();
        let inputs = carried.into_iter().zip(plan.inputs());
        let mut inputs: Vec<_> =
            inputs.map(|(carried, input)| carried.map_or_else(|| input.clone(), |it| it.plan)).collect();
        let plan = match plan {
            LogicalPlan::Projection(projection) => {
                project(inputs.remove(0), [&projection.expr[..], &ordinals].concat())?
            }
            LogicalPlan::Aggregate(_) if matches!(self.cargo, Cargo::Origins(_)) => return Ok(None),
            // A row of DISTINCT arrived with the first of its copies. Any group has the losses of all its rows.
            LogicalPlan::Aggregate(groups) if groups.aggr_expr.is_empty() || !self.orders() => {
                let orders = self.orders();
                let of_group = |cargo| if orders { min(cargo) } else { string_agg(cargo, lit(" ")) };
                let (added, names): (Vec<_>, _) = ordinals.into_iter().map(|cargo| self.named(of_group(cargo))).unzip();
                ordinals = names;
                let (keys, all) = (groups.group_expr.clone(), [groups.aggr_expr.clone(), added].concat());
                LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(inputs.remove(0)), keys, all)?)
            }
            LogicalPlan::Sort(_) if !self.orders() => plan.with_new_exprs(plan.expressions(), inputs)?,
            // The rows that one array gives share its ordinal, and keep their own order.
            LogicalPlan::Unnest(unnest) => {
                let exploded = LogicalPlanBuilder::from(inputs.remove(0))
                    .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?
                    .build()?;
                ordinals.extend(self.orders().then(|| self.counter()));
                return self.with(exploded, columns(plan), ordinals).map(Some);
            }
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::Window(_) | LogicalPlan::Limit(_) => {
                plan.with_new_exprs(plan.expressions(), inputs)?
            }
            _ => return Ok(None),
        };
        // A semi join gives the columns of one side only.
        ordinals.retain(|ordinal| ordinal.try_as_col().is_some_and(|column| plan.schema().has_column(column)));
        Ok((!ordinals.is_empty()).then_some(Carried { plan, ordinals }))
    }

    /// Rows that two branches make of one row follow each other in the order of the branches.
    fn unite(&mut self, union: &LogicalPlan, carried: Vec<Option<Carried>>) -> Result<Carried> {
        let width = carried.iter().flatten().map(|input| input.ordinals.len()).max().unwrap_or(0);
        let names: Vec<_> = (0..width + usize::from(self.orders())).map(|_| self.name()).collect();
        let mut branches = Vec::new();
        for (number, (carried, input)) in carried.into_iter().zip(union.inputs()).enumerate() {
            let Carried { plan, mut ordinals } =
                carried.unwrap_or(Carried { plan: input.clone(), ordinals: Vec::new() });
            let is_text = matches!(self.cargo, Cargo::Losses(_));
            ordinals.resize(width, lit(if is_text { ScalarValue::Utf8(None) } else { ScalarValue::Int64(None) }));
            if self.orders() {
                ordinals.insert(1, lit(number as i64));
            }
            let own = columns(input)
                .into_iter()
                .zip(union.schema().fields())
                .map(|(column, field)| column.alias(field.name()));
            let ordinals = ordinals.into_iter().zip(&names).map(|(ordinal, name)| ordinal.alias(name));
            branches.push(Arc::new(project(plan, own.chain(ordinals).collect())?));
        }
        let ordinals = names.iter().map(|name| Column::new_unqualified(name).into()).collect();
        Ok(Carried { plan: LogicalPlan::Union(Union::try_new_with_loose_types(branches)?), ordinals })
    }

    fn with(&mut self, plan: LogicalPlan, own: Vec<Expr>, ordinals: impl IntoIterator<Item = Expr>) -> Result<Carried> {
        let (values, ordinals): (Vec<_>, _) = ordinals.into_iter().map(|ordinal| self.named(ordinal)).unzip();
        Ok(Carried { plan: project(plan, [own, values].concat())?, ordinals })
    }

    fn orders(&self) -> bool {
        matches!(self.cargo, Cargo::Ordinals(_))
    }

    fn name(&mut self) -> String {
        self.names += 1;
        match self.cargo {
            Cargo::Ordinals(_) => format!("o{}", self.names),
            Cargo::Losses(_) => format!("lost{}", self.names),
            Cargo::Origins(_) => format!("origin{}", self.names),
        }
    }

    /// The value under a new name, and the column that it then is.
    fn named(&mut self, value: Expr) -> (Expr, Expr) {
        let name = self.name();
        (value.alias(&name), Column::new_unqualified(name).into())
    }

    fn counter(&mut self) -> Expr {
        let next = AtomicI64::new(0);
        let count = Kernel::new("ordinal", self.name(), DataType::Int64, Volatility::Volatile, move |args| {
            let first = next.fetch_add(args.rows as i64, Ordering::Relaxed);
            Ok(Arc::new(Int64Array::from_iter_values(first..first + args.rows as i64)))
        });
        count.call(Vec::new()).expr
    }
}

fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn project(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(plan))?))
}
