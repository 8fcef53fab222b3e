//! The FROM clause, apart from joins and pivots.

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::{Alias, Relation, RelationKind};
use arrow::datatypes::DataType;
use datafusion::common::{NullHandling, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};

use super::{Binder, Rows};
use crate::scope::{Column, Scope};
use crate::{Value, functions};

impl Binder<'_> {
    /// `beside` are the columns to the left of it, which a lateral relation may use.
    pub(super) fn relation(&self, relation: &Relation, outer: Option<&Scope>, beside: &[Column]) -> Result<Rows> {
        let bind = || {
            let mut rows = self.unaliased(relation, outer, beside)?;
            relation.alias.iter().try_for_each(|alias| apply_alias(&mut rows.columns, alias))?;
            Ok(rows)
        };
        bind().map_err(|error| relation.span.blame(error))
    }

    fn unaliased(&self, relation: &Relation, outer: Option<&Scope>, beside: &[Column]) -> Result<Rows> {
        match &*relation.kind {
            RelationKind::Source(index) => {
                let input = self.inputs.get(*index).ok_or_else(|| Error::internal("a source has no input"))?;
                self.scan(&format!("source{index}"), input.provider.clone(), input.has_metadata)
            }
            RelationKind::Query { query, lateral: false, .. } => self.query(query, outer),
            RelationKind::Query { query, arguments, .. } => {
                let left = Scope::new(beside, outer);
                let arguments = self.arguments(arguments, &left)?;
                self.query(query, Some(&left.behind(&arguments)))
            }
            RelationKind::Generator(call) if call.name == "range" => self.range(call),
            RelationKind::Generator(call) if alluvium_syntax::VERSION_FUNCTIONS.contains(&call.name.as_str()) => {
                self.snapshot_version(call)
            }
            RelationKind::Generator(call) => {
                let mut plan = LogicalPlanBuilder::empty(true).build()?;
                let columns =
                    self.generate(&mut plan, call, false, &Scope::new(&[], Some(&Scope::new(beside, outer))))?;
                self.project(plan, columns)
            }
            RelationKind::LateralView { input, call, outer: keeps_rows, alias } => {
                let input = self.relation(input, outer, beside)?;
                self.lateral_view(input, call, *keeps_rows, Some(alias), outer)
            }
            RelationKind::Checked { input, view, expectations } => self.checked(input, view, expectations),
            RelationKind::Join { left, right, kind, on } => {
                self.join(self.relation(left, outer, beside)?, right, *kind, on, outer)
            }
            RelationKind::Pivot { input, aggregates, key, values } => {
                self.pivot(self.relation(input, outer, beside)?, aggregates, key, values)
            }
            RelationKind::Unpivot { input, values, name, sets, keep_nulls } => {
                self.unpivot(self.relation(input, outer, beside)?, values, name, sets, *keep_nulls)
            }
            RelationKind::LastLevel(number) => self.last_level(*number),
            RelationKind::Named(reference) => Err(Error::internal(format!("`{}` was not resolved", reference.name))),
        }
    }

    fn snapshot_version(&self, call: &alluvium_syntax::Call) -> Result<Rows> {
        let is_last = call.name.starts_with("last");
        let Some(version) = self.version.as_ref().filter(|version| version.is_last == is_last && call.args.is_empty())
        else {
            let place = if is_last { "WITH VERSION" } else { "a FROM SNAPSHOT that has WITH VERSION" };
            return Err(Error::invalid(format!(
                "`{}()` takes no arguments, and can be used only in {place}",
                call.name
            )));
        };
        let schema = rows::schema([rows::field(&version.name, version.values.data_type().clone())]);
        let batch = rows::batch(&schema, vec![version.values.clone()], version.values.len())?;
        self.scan("version", Arc::new(datafusion::datasource::MemTable::try_new(schema, vec![vec![batch]])?), false)
    }

    fn range(&self, call: &alluvium_syntax::Call) -> Result<Rows> {
        let numbers = call.args.iter().map(|arg| self.whole_number(arg)).collect::<Result<Vec<_>>>()?;
        let bounds = match numbers[..] {
            [end] => [0, end, 1],
            [start, end] => [start, end, 1],
            [start, end, step] | [start, end, step, _] if step != 0 => [start, end, step],
            _ => return Err(Error::invalid("range takes an end, or a start, an end and perhaps a step that is not 0")),
        };
        let provider = functions::range_table(bounds)?;
        let mut rows = self.scan("range", provider, false)?;
        rename(&mut rows.columns, &["id".to_owned()]).map(|()| rows)
    }

    pub(super) fn lateral_view(
        &self,
        mut input: Rows,
        call: &alluvium_syntax::Call,
        keeps_rows: bool,
        alias: Option<&Alias>,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let mut columns = self.generate(&mut input.plan, call, keeps_rows, &Scope::new(&input.columns, outer))?;
        alias.iter().try_for_each(|alias| apply_alias(&mut columns, alias))?;
        let computed =
            self.extend(&mut input.plan, &columns.iter().map(|column| column.value.clone()).collect::<Vec<_>>())?;
        input.columns.extend(columns.into_iter().zip(computed).map(|(column, value)| Column { value, ..column }));
        Ok(input)
    }

    fn generate(
        &self,
        plan: &mut LogicalPlan,
        call: &alluvium_syntax::Call,
        keeps_rows: bool,
        scope: &Scope,
    ) -> Result<Vec<Column>> {
        let generator = functions::generator(self, call, scope)?;
        generator.columns(&self.explode(plan, generator.list.clone(), keeps_rows || generator.outer)?)
    }

    /// Repeats each row for every element of `list`, and returns the element. With `outer`, no row is lost.
    pub(super) fn explode(&self, plan: &mut LogicalPlan, list: Value, outer: bool) -> Result<Value> {
        let element = self.element_of(&list)?;
        self.explode_as(plan, list, outer, &element).map(|()| element)
    }

    pub(super) fn element_of(&self, list: &Value) -> Result<Value> {
        let DataType::List(item) = &list.data_type else { return Err(list.mismatch("an array")) };
        Ok(self.name(&Value { facet: list.facet.part(0), ..Value::null(item.data_type())? }).0)
    }

    pub(super) fn explode_as(&self, plan: &mut LogicalPlan, list: Value, outer: bool, element: &Value) -> Result<()> {
        let name = element.expr.schema_name().to_string();
        let exprs = plan.schema().columns().into_iter().map(Expr::Column).chain([list.expr.alias(&name)]).collect();
        let with_list = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(std::mem::take(plan)))?);
        let null_handling = if outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        *plan = LogicalPlanBuilder::from(with_list)
            .unnest_column_with_options(name.as_str(), UnnestOptions { null_handling, recursions: Vec::new() })?
            .build()?;
        Ok(())
    }
}

fn apply_alias(columns: &mut Vec<Column>, alias: &Alias) -> Result<()> {
    columns.retain(|column| column.visibility != crate::scope::Visibility::Qualified);
    columns.iter_mut().for_each(|column| column.qualifier.clone_from(&alias.name));
    if alias.columns.is_empty() { Ok(()) } else { rename(columns, &alias.columns) }
}

pub(super) fn rename(columns: &mut [Column], names: &[String]) -> Result<()> {
    let shown = columns.iter().filter(|column| column.is_shown()).count();
    if shown != names.len() {
        return Err(Error::invalid(format!("{} names are given to {shown} columns", names.len())));
    }
    columns
        .iter_mut()
        .filter(|column| column.is_shown())
        .zip(names)
        .for_each(|(column, name)| column.name.clone_from(name));
    Ok(())
}
