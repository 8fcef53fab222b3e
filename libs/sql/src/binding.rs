//! What a function may ask of the binder, which is what calls it.

use alluvium_core::Result;
use alluvium_syntax::Name;
use arrow::array::{ArrayRef, UInt64Array};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, WindowFrame};

use crate::scope::{Column, Scope};
use crate::value::Formula;
use crate::{Env, Value, lists};

#[derive(Clone)]
pub(crate) struct Lambda {
    /// It reads the parameters, then the captured values.
    pub body: Formula,
    /// A NULL of the result's type.
    pub returns: Value,
    /// The values of the row that the body uses. They must be passed to the kernel.
    pub captured: Vec<Value>,
}

impl Lambda {
    /// `rows` says which row of `captured` each set of parameters belongs to.
    pub fn apply(&self, parameters: &[ArrayRef], captured: &[ArrayRef], rows: &UInt64Array) -> Result<ArrayRef> {
        let captured = captured.iter().take(self.captured.len()).map(|values| lists::take(values, rows));
        let columns = parameters.iter().cloned().map(Ok).chain(captured).collect::<Result<_>>()?;
        self.body.compute(columns, rows.len())
    }
}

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

/// Casts a lambda's result.
pub(crate) type Finish<'a> = Box<dyn FnOnce(Value) -> Result<Value> + 'a>;

pub(crate) trait Binding {
    fn env(&self) -> Env;

    /// A number that no other call in the query has.
    fn serial(&self) -> usize;

    fn expr(&self, expr: &alluvium_syntax::Expr, scope: &Scope) -> Result<Value>;

    /// The name of a column that has no alias.
    fn name_of(&self, expr: &alluvium_syntax::Expr) -> String;

    fn star(&self, qualifier: &[String], except: &[Name], scope: &Scope) -> Result<Vec<Column>>;

    fn lambda(&self, expr: &alluvium_syntax::Expr, types: &[Value], scope: &Scope, finish: Finish) -> Result<Lambda>;

    fn over(&self, window: &alluvium_syntax::Window, scope: &Scope) -> Result<Over>;
}
