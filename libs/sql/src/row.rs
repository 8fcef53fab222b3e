//! Expressions that are computed from one row, outside any query: expectations, generated columns, the clauses of MERGE.

use alluvium_core::{Result, rows};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;

use crate::compiled::Compiled;
use crate::scope::{Column, Scope};
use crate::{Binder, Env, Value};

/// The columns of a batch, by position, under the names that expressions know them by.
pub struct RowScope {
    pub env: Env,
    columns: Vec<Column>,
    schema: std::sync::OnceLock<Result<DFSchema>>,
}

impl RowScope {
    pub fn new(env: Env, schema: &SchemaRef) -> Self {
        Self::of_tables(env, &[(&[], schema)])
    }

    /// `tables` follow each other in the batch, each with its qualifier.
    pub fn of_tables(env: Env, tables: &[(&[String], &SchemaRef)]) -> Self {
        let empty = Self { env, columns: Vec::new(), schema: Default::default() };
        tables.iter().fold(empty, |scope, (qualifier, schema)| scope.with(qualifier, schema))
    }

    fn with(mut self, qualifier: &[String], schema: &SchemaRef) -> Self {
        for field in schema.fields() {
            let plain = Value::column(&format!("c{}", self.columns.len()), field.data_type().clone());
            // A table with a collation that is not known cannot be created.
            let value = Value::stored(plain.expr.clone(), field).unwrap_or(plain);
            self.columns.push(Column::new(qualifier.to_vec(), field.name(), value));
        }
        self
    }

    pub fn column(&self, index: usize) -> Value {
        self.columns[index].value.clone()
    }

    pub fn bind(&self, expr: &alluvium_syntax::Expr) -> Result<Value> {
        Binder::new(self.env, &[]).row_expression(expr, &Scope::new(&self.columns, None))
    }

    /// Notes how the value spells the columns, each under its qualified name.
    pub fn see_spellings(&self, value: &Value, spellings: &mut crate::spellings::Spellings) {
        spellings.see(&value.expr, &|wanted| {
            let found = self.columns.iter().filter(|column| column.value.expr.column_refs().contains(wanted));
            found.map(|column| [&column.qualifier[..], std::slice::from_ref(&column.name)].concat().join(".")).collect()
        });
    }

    pub fn compile(&self, value: &Value) -> Result<Compiled> {
        let fields = self
            .columns
            .iter()
            .enumerate()
            .map(|(index, column)| rows::field(format!("c{index}"), column.value.data_type.clone()));
        let schema = self.schema.get_or_init(|| DFSchema::try_from(rows::schema(fields)).map_err(Into::into));
        Compiled::new(&value.expr, schema.as_ref().map_err(Clone::clone)?)
    }

    pub fn condition(&self, expr: &alluvium_syntax::Expr) -> Result<Compiled> {
        self.compile(&self.env.condition(self.bind(expr)?).map_err(|error| expr.span.blame(error))?)
    }

    /// The terms that a condition joins by AND, with their constants computed and their columns called as in the batch.
    pub fn terms(&self, expr: &alluvium_syntax::Expr) -> Result<Vec<datafusion::logical_expr::Expr>> {
        use datafusion::common::tree_node::{Transformed, TreeNode};
        use datafusion::logical_expr::{Expr, ident, utils};
        let named = self.env.condition(self.bind(expr)?)?.expr.transform(|part| {
            let own = self.columns.iter().find(|column| column.value.expr == part && matches!(part, Expr::Column(_)));
            Ok(own.map_or(Transformed::no(part), |column| Transformed::yes(ident(&column.name))))
        })?;
        let fields = self.columns.iter().map(|column| rows::field(&column.name, column.value.data_type.clone()));
        Ok(utils::split_conjunction_owned(crate::optimise::folded(named.data, &rows::schema(fields).try_into()?)?))
    }

    /// The expression as a value for a column of type `to`. A value that does not fit is an error.
    pub fn assignment(&self, value: Value, to: &DataType) -> Result<Compiled> {
        self.compile(&self.env.cast_with(value, to, crate::cast::OnFailure::Error)?)
    }
}
