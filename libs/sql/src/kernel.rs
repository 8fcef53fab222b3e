//! Our functions as DataFusion sees them: a name, a type, and a closure over Arrow arrays.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use alluvium_core::rows::{self, Pairing};
use alluvium_core::{Error, Result};
use arrow::array::{ArrayRef, Datum, Scalar};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::*;

use crate::Value;

type Body = dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync;

/// The arguments of one call. A constant is kept as one row.
pub struct Args {
    values: Vec<ColumnarValue>,
    pub rows: usize,
}

impl Args {
    /// With a value for every row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        for_each_row(&self.values[index], self.rows)
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.values.len()).map(|index| self.array(index)).collect()
    }

    /// The values, and 0 if there is one for all rows or 1 if there is one for each.
    pub(crate) fn strided(&self, index: usize) -> Result<(ArrayRef, usize)> {
        Ok(match &self.values[index] {
            ColumnarValue::Array(array) => (array.clone(), 1),
            ColumnarValue::Scalar(value) => (value.to_array()?, 0),
        })
    }

    pub(crate) fn datum(&self, index: usize) -> Result<Box<dyn Datum>> {
        Ok(match self.strided(index)? {
            (value, 0) => Box::new(Scalar::new(value)),
            (array, _) => Box::new(array),
        })
    }
}

pub(crate) fn for_each_row(value: &ColumnarValue, rows: usize) -> Result<ArrayRef> {
    if let ColumnarValue::Scalar(constant) = value {
        alluvium_formats::limits::check_batch_size(constant.size().saturating_mul(rows))?;
    }
    Ok(value.to_array(rows)?)
}

/// Two kernels are equal if their names, details and types are, so the detail must state all that the closure captures.
#[derive(Clone)]
pub struct Kernel {
    name: String,
    /// What DataFusion is told that the name is, if that has to tell this kernel from all others.
    alias: Option<String>,
    detail: String,
    takes: Vec<DataType>,
    returns: DataType,
    signature: Signature,
    keeps_order: bool,
    body: Arc<Body>,
}

pub fn kernel(
    name: &str,
    detail: impl fmt::Debug,
    args: Vec<Value>,
    returns: DataType,
    body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    Kernel::new(name, detail, returns, Volatility::Immutable, body).call(args)
}

impl Kernel {
    /// The name of the one kernel that reads the clock.
    pub const CLOCK: &str = crate::value::CLOCK;
    /// The name of one that changes nothing. It marks the window function that gives a `session_window` its end.
    pub const SESSION_END: &str = "session_end";

    pub fn new(
        name: &str,
        detail: impl fmt::Debug,
        returns: DataType,
        volatility: Volatility,
        body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            detail: format!("{detail:?}"),
            returns,
            signature: Signature::user_defined(volatility),
            body: Arc::new(body),
            alias: None,
            keeps_order: false,
            takes: Vec::new(),
        }
    }

    /// The same kernel under a name of its own, by which another process can find it.
    pub fn uniquely_named(&self) -> ScalarUDF {
        ScalarUDF::new_from_impl(Self { alias: Some(self.unique_name()), ..self.clone() })
    }

    pub(crate) fn takes(&self) -> &[DataType] {
        &self.takes
    }

    pub(crate) fn returns(&self) -> &DataType {
        &self.returns
    }

    fn unique_name(&self) -> String {
        let mut hasher = std::hash::DefaultHasher::new();
        self.hash(&mut hasher);
        format!("{}#{:x}", self.name, hasher.finish())
    }

    pub fn call(mut self, args: Vec<Value>) -> Value {
        self.takes = args.iter().map(|arg| arg.data_type.clone()).collect();
        let returns = self.returns.clone();
        Value::new(ScalarUDF::new_from_impl(self).call(args.into_iter().map(|arg| arg.expr).collect()), returns)
    }

    fn run(&self, mut values: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        // The optimiser tries conditions out on NULLs that have no type.
        for (value, to) in values.iter_mut().zip(&self.takes).filter(|(value, _)| value.data_type().is_null()) {
            *value = ScalarValue::try_from(to)?.into();
        }
        let is_constant = self.signature.volatility != Volatility::Volatile
            && rows > 0
            && values.iter().all(|value| matches!(value, ColumnarValue::Scalar(_)));
        let result = (self.body)(&Args { values, rows: if is_constant { 1 } else { rows } })?;
        let result = rows::conform(&result, &self.returns, Pairing::ByPosition)?;
        Ok(if is_constant { ScalarValue::try_from_array(&result, 0)?.into() } else { result.into() })
    }
}

impl Value {
    /// For a kernel whose result never falls as its first argument rises, and is NULL only if an argument is.
    /// Files can then be skipped by a condition on it.
    pub(crate) fn keeping_order(mut self) -> Self {
        if let Expr::ScalarFunction(call) = &mut self.expr
            && let Some(kernel) = call.func.inner().downcast_ref::<Kernel>()
        {
            call.func = ScalarUDF::new_from_impl(Kernel { keeps_order: true, ..kernel.clone() }).into();
        }
        self
    }
}

/// Runs a function of DataFusion's or of `datafusion-spark`'s on arguments that already have the types it takes.
pub(crate) fn borrowed(function: Arc<ScalarUDF>, args: Vec<Value>, returns: DataType) -> Result<Value> {
    let arg_fields: Vec<FieldRef> = args.iter().map(|arg| Arc::new(rows::field("", arg.data_type.clone()))).collect();
    let scalar_arguments: Vec<_> = args.iter().map(|arg| arg.expr.as_literal()).collect();
    let return_field = function
        .return_field_from_args(ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments: &scalar_arguments })?;
    let (name, config_options) = (function.name().to_owned(), Arc::default());
    Ok(kernel(&name, (), args, returns, move |args| {
        let (arg_fields, return_field, config_options) =
            (arg_fields.clone(), return_field.clone(), Arc::clone(&config_options));
        let call = ScalarFunctionArgs {
            args: args.values.clone(),
            arg_fields,
            number_rows: args.rows,
            return_field,
            config_options,
        };
        Ok(function.invoke_with_args(call)?.into_array(args.rows)?)
    }))
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.alias.as_ref().unwrap_or(&self.name)
    }

    /// DataFusion names columns after expressions, so different kernels must not look alike.
    fn schema_name(&self, args: &[Expr]) -> datafusion::common::Result<String> {
        let args: Vec<_> = args.iter().map(|arg| arg.schema_name().to_string()).collect();
        Ok(format!("{}({})", self.unique_name(), args.join(",")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion::common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.returns.clone())
    }

    fn output_ordering(&self, args: &[ExprProperties]) -> datafusion::common::Result<SortProperties> {
        let is_constant = |arg: &ExprProperties| arg.sort_properties == SortProperties::Singleton;
        Ok(match args {
            [first, others @ ..] if self.keeps_order && others.iter().all(is_constant) => first.sort_properties,
            _ => SortProperties::Unordered,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        // A function's own message is likely to quote the value that it failed on.
        let discreet =
            |error: Error| error.without_secrets().or_stored_as(Some(format!("`{}` failed on a value", self.name)));
        self.run(call.args, call.number_rows).map_err(|error| DataFusionError::External(discreet(error).boxed()))
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.detail, &self.returns) == (&other.name, &other.detail, &other.returns)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.detail, &self.returns).hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}] -> {}", self.name, self.detail, self.returns)
    }
}
