//! One call that is being bound, and the steps that most functions share.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::{ExprKind, Facet};
use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, Int32};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ScalarUDF;
use parking_lot::Mutex;

use crate::binding::Binding;
use crate::coerce::as_computed;
use crate::collation::Collation;
use crate::kernel::{Args, borrowed};
use crate::lift::{In, Inputs, Out, Returned, Text};
use crate::scope::Scope;
use crate::{Env, Value, kernel};

/// How many patterns of a column are kept compiled.
const MAX_PREPARED: usize = 256;

#[derive(Clone)]
pub(super) struct Call<'a> {
    pub name: &'a str,
    pub env: Env,
    /// With `*` expanded. A lambda's place is held by a NULL.
    pub args: Vec<Value>,
    /// The name that each argument has as a field of a struct, if it has one.
    pub labels: Vec<Option<String>>,
    /// The collation of the strings, for a function of strings that follows it.
    pub collation: Collation,
    pub binder: &'a dyn Binding,
    pub written: &'a alluvium_syntax::Call,
    pub scope: &'a Scope<'a>,
}

impl<'a> Call<'a> {
    pub fn new(
        binder: &'a dyn Binding,
        written: &'a alluvium_syntax::Call,
        scope: &'a Scope<'a>,
        takes_lambda: bool,
    ) -> Result<Self> {
        let name = written.name.as_str();
        let (env, collation) = (binder.env(), Collation::default());
        let mut call = Self { name, env, args: Vec::new(), labels: Vec::new(), collation, binder, written, scope };
        for arg in &written.args {
            let (label, value) = match &*arg.kind {
                ExprKind::Star { qualifier, except }
                    if name == "count" && !written.distinct && qualifier.is_empty() && except.is_empty() =>
                {
                    (None, Value::literal(1))
                }
                ExprKind::Star { qualifier, except } => {
                    for column in binder.star(qualifier, except, scope)? {
                        call.labels.push(Some(column.name));
                        call.args.push(column.value);
                    }
                    continue;
                }
                ExprKind::Lambda(..) if takes_lambda => (None, Value::literal(ScalarValue::Null)),
                ExprKind::Named(value, label) if name == "struct" => (Some(label.clone()), binder.expr(value, scope)?),
                ExprKind::Column(_) | ExprKind::Field(..) => (Some(binder.name_of(arg)), binder.expr(arg, scope)?),
                ExprKind::Call(inner) if let Some(key) = written_key(inner) => (Some(key), binder.expr(arg, scope)?),
                _ => (None, binder.expr(arg, scope)?),
            };
            call.labels.push(label);
            call.args.push(value);
        }
        if call.args.iter().any(|arg| matches!(arg.data_type, DataType::Decimal128(..))) {
            for (value, written) in call.args.iter_mut().zip(&written.args) {
                if !matches!(*written.kind, ExprKind::Literal(_)) {
                    *value = as_computed(value.clone());
                }
            }
        }
        Ok(call)
    }

    pub fn arg(&self, index: usize) -> Value {
        self.args[index].clone()
    }

    pub fn type_of(&self, index: usize) -> &DataType {
        &self.args[index].data_type
    }

    /// Gives the argument at `index` a default. Those before it must be there.
    pub fn or(mut self, index: usize, default: impl Into<ScalarValue>) -> Self {
        if self.args.len() == index {
            self.args.push(Value::literal(default));
        }
        self
    }

    /// The same call with other arguments.
    pub fn with(self, args: Vec<Value>) -> Self {
        Self { args, ..self }
    }

    pub fn reversed(mut self) -> Self {
        self.args.reverse();
        self
    }

    /// For the `try_` form of a function, in which ANSI mode does not turn NULLs into errors.
    pub fn lenient(self) -> Self {
        Self { env: Env { ansi: false, ..self.env }, ..self }
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(format!("`{}` {message}", self.name))
    }

    pub fn mismatch(&self, index: usize, wanted: &str) -> Error {
        self.blame(index, self.args[index].mismatch(wanted))
    }

    fn blame(&self, index: usize, error: Error) -> Error {
        error.context(format!("argument {} of `{}`", index + 1, self.name))
    }

    /// An argument, cast to `to` if Spark would.
    pub fn typed(&self, index: usize, to: &DataType) -> Result<Value> {
        self.env.implicit(self.arg(index), to).map_err(|error| self.blame(index, error))
    }

    pub fn all_typed(&self, types: &[DataType]) -> Result<Vec<Value>> {
        types.iter().enumerate().map(|(index, to)| self.typed(index, to)).collect()
    }

    pub fn number(&self, index: usize) -> Result<Value> {
        self.env.number(self.arg(index)).map_err(|_| self.mismatch(index, "a number"))
    }

    /// An argument that is an array, and the type of its elements.
    pub fn list(&self, index: usize) -> Result<(Value, DataType)> {
        match self.type_of(index) {
            DataType::List(item) => Ok((self.arg(index), item.data_type().clone())),
            DataType::Null => Ok((Value::null(&rows::list(DataType::Null))?, DataType::Null)),
            _ => Err(self.mismatch(index, "an array")),
        }
    }

    /// Reads an argument that must be the same for all rows, and not NULL.
    pub fn constant<I: In, T>(&self, index: usize, read: impl FnOnce(I::Item<'_>) -> T) -> Result<T> {
        let missing = || self.error(format!("needs a constant that is not NULL as argument {}", index + 1));
        let value = self.typed(index, &I::data_type())?.constant()?.ok_or_else(missing)?;
        I::getter(&value)(0).map(read).ok_or_else(missing)
    }

    /// Whether the argument is NULL in all rows.
    pub fn is_null(&self, index: usize) -> bool {
        matches!(self.args[index].constant(), Ok(Some(value)) if value.logical_null_count() > 0)
    }

    pub fn constant_text(&self, index: usize) -> Result<String> {
        self.constant::<Text, _>(index, str::to_owned)
    }

    /// A function of whole arrays. It may capture only what follows from the call's name, arguments and settings.
    pub fn kernel(
        &self,
        args: Vec<Value>,
        returns: DataType,
        body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Value {
        let facets: Vec<_> = self.args.iter().chain(&args).map(|arg| arg.facet.clone()).collect();
        let settings = (self.env.ansi, self.env.zone);
        match facets.iter().all(|facet| *facet == Facet::Plain) {
            true => kernel(self.name, settings, args, returns, body),
            false => kernel(self.name, (settings, facets), args, returns, body),
        }
    }

    /// A function of plain values, which is NULL if one of them is.
    pub fn map<I: Inputs, R: Returned>(
        &self,
        function: impl Fn(I::Items<'_>) -> R + Send + Sync + 'static,
    ) -> Result<Value> {
        let args = self.all_typed(&I::data_types())?;
        Ok(self.kernel(args, <R::Value as Out>::data_type(), move |args| I::apply(args, &function)))
    }

    /// The same for a function that gives text, which it adds to that of the rows before.
    pub fn write<I: Inputs>(
        &self,
        function: impl Fn(I::Items<'_>, &mut String) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Value> {
        Ok(self.kernel(self.all_typed(&I::data_types())?, DataType::Utf8, move |args| I::write(args, &function)))
    }

    /// Uses another library's function where that gives Spark's answers.
    pub fn borrow(&self, function: Arc<ScalarUDF>, types: &[DataType], returns: DataType) -> Result<Value> {
        borrowed(function, self.all_typed(&types[..self.args.len().min(types.len())])?, returns)
    }

    /// For an argument that has to be compiled, such as a pattern. A constant is compiled, and so checked, at once.
    pub fn prepared<T>(&self, index: usize, compile: fn(&str) -> Result<T>) -> Result<Prepared<T>> {
        let constant = self.typed(index, &DataType::Utf8)?.constant()?;
        let constant = constant.and_then(|text| Text::getter(&text)(0).map(compile)).transpose()?;
        Ok(Prepared { constant, seen: Mutex::default(), compile })
    }
}

/// The key in `value['key']`.
fn written_key(call: &alluvium_syntax::Call) -> Option<String> {
    match &*call.args.get(1).filter(|_| call.name == "[]")?.kind {
        ExprKind::Literal(alluvium_syntax::Literal::String(key)) => Some(key.clone()),
        _ => None,
    }
}

pub(super) struct Prepared<T> {
    constant: Option<T>,
    seen: Mutex<HashMap<String, Arc<T>>>,
    compile: fn(&str) -> Result<T>,
}

impl<T> Prepared<T> {
    pub fn with<R>(&self, text: &str, apply: impl FnOnce(&T) -> R) -> Result<R> {
        if let Some(constant) = &self.constant {
            return Ok(apply(constant));
        }
        let known = self.seen.lock().get(text).cloned();
        if let Some(known) = known {
            return Ok(apply(&known));
        }
        let compiled = Arc::new((self.compile)(text)?);
        let result = apply(&compiled);
        let mut seen = self.seen.lock();
        if seen.len() == MAX_PREPARED {
            seen.clear();
        }
        seen.insert(text.to_owned(), compiled);
        Ok(result)
    }
}

pub(crate) fn integer(call: &Call, index: usize) -> Result<Value> {
    match call.type_of(index) {
        DataType::Null => call.typed(index, &Int32),
        other if other.is_integer() => Ok(call.arg(index)),
        _ => Err(call.mismatch(index, "an integer")),
    }
}
