//! A flow's query, bound to its sources, together with what its table's expectations need from it.

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_pipeline::{Flow, Table};
use alluvium_sql::{Binder, Bound, Env, RowScope, Tally};
use alluvium_syntax::{ColumnDef, Expectation, Expr, ExprKind, Item, Query, Walker};
use arrow::datatypes::{Field, SchemaRef};
use datafusion::catalog::TableProvider;

use super::versions::inputs;

pub struct Prepared {
    /// Its columns have the names that the table gives them. Hidden ones follow, for the rules alone.
    pub bound: Bound,
    /// The table's expectations, in terms of the query's columns.
    pub rules: Vec<Expectation>,
}

impl Prepared {
    /// `providers` has the rows of each of the flow's sources. `tally` counts the rules of the views that it reads.
    pub fn new(
        table: &Table,
        flow: &Flow,
        providers: &[Arc<dyn TableProvider>],
        env: Env,
        tally: &Tally,
    ) -> Result<Self> {
        Self::at_version(table, flow, providers, env, tally, None)
    }

    /// The same for one snapshot of a flow WITH VERSION.
    pub(crate) fn at_version(
        table: &Table,
        flow: &Flow,
        providers: &[Arc<dyn TableProvider>],
        env: Env,
        tally: &Tally,
        version: Option<arrow::array::ArrayRef>,
    ) -> Result<Self> {
        let (inputs, is_direct) = (inputs(flow, providers), !flow.action.merges());
        let version = super::versions::current(flow, &inputs, env, version)?;
        let bind = |query: &Query| {
            let mut binder = Binder::new(env, &inputs);
            (binder.tally, binder.version) = (tally.clone(), version.clone());
            let bound = binder.bind(query)?;
            Ok::<_, Error>(if is_direct {
                Bound { schema: named_by_list(&bound.schema, &table.clauses.columns), ..bound }
            } else {
                bound
            })
        };
        let (mut bound, mut rules) = (bind(&flow.input.query)?, table.clauses.expectations.clone());
        let mut outside =
            FromInput { output: RowScope::new(env, &bound.schema), items: Vec::new(), parameters: Vec::new() };
        rules.iter_mut().filter(|_| is_direct).try_for_each(|rule| outside.expr(&mut rule.condition.expr))?;
        if !outside.items.is_empty() {
            let first = outside.items[0].value.clone();
            let unknown = || {
                outside.output.bind(&first).err().unwrap_or_else(|| first.span.error("this cannot be used in a rule"))
            };
            let mut query = flow.input.query.clone();
            query.select_list().ok_or_else(unknown)?.extend(outside.items.iter().cloned());
            bound = bind(&query)?;
        }
        Ok(Self { bound, rules })
    }

    /// The columns that go to the table.
    pub fn visible(&self) -> SchemaRef {
        visible(&self.bound.schema)
    }
}

fn is_for_rules(field: &Field) -> bool {
    rows::CARRIED.contains(&field.name().as_str())
        || field.name().strip_prefix(rows::HIDDEN_PREFIX).is_some_and(|rest| rest.starts_with("input_"))
}

fn visible(schema: &SchemaRef) -> SchemaRef {
    rows::schema(schema.fields().iter().filter(|field| !is_for_rules(field)).map(|field| field.as_ref().clone()))
}

/// A column list names the query's columns by position if it has no types, or shares no name with them.
pub fn named_by_list(schema: &SchemaRef, declared: &[ColumnDef]) -> SchemaRef {
    let given: Vec<_> =
        declared.iter().filter(|column| column.generated.is_none() && column.identity.is_none()).collect();
    let found = given.iter().filter(|column| rows::position(schema.fields(), &column.name).is_some()).count();
    let is_untyped = given.iter().all(|column| column.data_type.is_none());
    if given.len() != visible(schema).fields().len() || found == given.len() || (found > 0 && !is_untyped) {
        return schema.clone();
    }
    let rename = |(index, field): (usize, &Arc<Field>)| {
        field.as_ref().clone().with_name(given.get(index).map_or(field.name(), |column| &column.name))
    };
    rows::schema(schema.fields().iter().enumerate().map(rename))
}

/// Finds the names that the query's output lacks, and turns each into a hidden column to be selected from its input.
struct FromInput {
    output: RowScope,
    items: Vec<Item>,
    parameters: Vec<String>,
}

impl Walker for FromInput {
    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        let outer = self.parameters.len();
        let is_unknown = matches!(&*expr.kind, ExprKind::Column(_)) && self.output.bind(expr).is_err();
        match &mut *expr.kind {
            ExprKind::Inlined { arguments, .. } => {
                return arguments.iter_mut().try_for_each(|argument| self.expr(&mut argument.value));
            }
            ExprKind::Lambda(names, _) => self.parameters.extend(names.iter().cloned()),
            ExprKind::Column(parts) if self.parameters.iter().any(|name| rows::same_name(name, &parts[0])) => {}
            ExprKind::Column(_) if is_unknown => {
                let name = format!("{}input_{}", rows::HIDDEN_PREFIX, self.items.len());
                self.items.push(Item { value: expr.clone(), aliases: vec![name.clone()] });
                *expr.kind = ExprKind::Column(vec![name]);
            }
            _ => {}
        }
        expr.descend(self)?;
        self.parameters.truncate(outer);
        Ok(())
    }
}
