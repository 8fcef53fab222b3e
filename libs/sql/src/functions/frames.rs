//! Aggregates over a window's frame that are computed afresh from the frame's rows, as Spark computes them.
//!
//! DataFusion takes a row that leaves the frame out of the running result. For floats that loses digits, and a NaN
//! never goes away again; and many aggregates cannot do it at all.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use alluvium_core::rows;
use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility, WindowFrame};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Column;

use crate::Value;

type Compute = Arc<dyn Fn(&[ArrayRef]) -> alluvium_core::Result<ScalarValue> + Send + Sync>;

/// `function`, or a stand-in that is right for a frame whose start moves.
pub(super) fn for_frame(function: Arc<AggregateUDF>, args: &[Value], frame: &WindowFrame) -> Arc<AggregateUDF> {
    let is_exact = match function.name() {
        "count" | "min" | "max" => true,
        "sum" => !args[0].data_type.is_floating(),
        _ => false,
    };
    let types: Vec<_> = args.iter().map(|arg| arg.data_type.clone()).collect();
    match function.return_type(&types) {
        Ok(returns) if !is_exact && !frame.start_bound.is_unbounded() => {
            of_frame(function.name().to_owned(), returns, move |columns| run(&function, columns))
        }
        _ => function,
    }
}

/// Computes an aggregate of whole columns.
pub(crate) fn run(function: &Arc<AggregateUDF>, columns: &[ArrayRef]) -> alluvium_core::Result<ScalarValue> {
    let fields =
        columns.iter().enumerate().map(|(index, values)| rows::field(index.to_string(), values.data_type().clone()));
    let args = (0..columns.len()).map(|index| Arc::new(Column::new(&index.to_string(), index)) as _).collect();
    let aggregate =
        AggregateExprBuilder::new(function.clone(), args).schema(rows::schema(fields)).alias("frame").build()?;
    let mut accumulator = aggregate.create_accumulator()?;
    accumulator.update_batch(columns)?;
    Ok(accumulator.evaluate()?)
}

/// An aggregate for windows only. `detail` must state all that `compute` captures.
pub(super) fn of_frame(
    detail: String,
    returns: DataType,
    compute: impl Fn(&[ArrayRef]) -> alluvium_core::Result<ScalarValue> + Send + Sync + 'static,
) -> Arc<AggregateUDF> {
    let (name, signature) = (format!("frame[{detail}]"), Signature::user_defined(Volatility::Immutable));
    Arc::new(AggregateUDF::new_from_impl(OfFrame { name, returns, signature, compute: Arc::new(compute) }))
}

struct OfFrame {
    name: String,
    returns: DataType,
    signature: Signature,
    compute: Compute,
}

impl AggregateUDFImpl for OfFrame {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let columns = args.expr_fields.iter().map(|field| new_empty_array(field.data_type())).collect();
        Ok(Box::new(Frame { columns, compute: self.compute.clone() }))
    }
}

struct Frame {
    columns: Vec<ArrayRef>,
    compute: Compute,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, entering: &[ArrayRef]) -> Result<()> {
        for (column, entering) in self.columns.iter_mut().zip(entering) {
            *column = arrow::compute::concat(&[column.as_ref(), entering])?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, leaving: &[ArrayRef]) -> Result<()> {
        for (column, leaving) in self.columns.iter_mut().zip(leaving) {
            let gone = leaving.len().min(column.len());
            *column = column.slice(gone, column.len() - gone);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        (self.compute)(&self.columns).map_err(|error| DataFusionError::External(error.boxed()))
    }

    fn size(&self) -> usize {
        self.columns.iter().map(|column| column.get_array_memory_size()).sum()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a frame is not computed in parts")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a frame is not computed in parts")
    }
}

impl PartialEq for OfFrame {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.returns) == (&other.name, &other.returns)
    }
}

impl Eq for OfFrame {}

impl Hash for OfFrame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for OfFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").finish_non_exhaustive()
    }
}
