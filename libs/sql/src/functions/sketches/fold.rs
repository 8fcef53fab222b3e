//! Aggregates that fold a group's values into a state of bounded size, and pass that state on as bytes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{self, DataFusionError, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};

use crate::Value;
use crate::functions::{Call, coalesce};

/// The `Debug` form of an empty state must tell it from that of any call which folds in another way.
pub(in crate::functions) trait Fold: fmt::Debug + Clone + Send + Sync + 'static {
    fn add(&mut self, values: &ArrayRef) -> Result<()>;
    /// Takes in what [`Self::save`] gave for other rows of the group.
    fn merge(&mut self, saved: &[u8]) -> Result<()>;
    fn save(&self) -> Vec<u8>;
    fn finish(&self) -> ScalarValue;
    /// The memory that it holds.
    fn size(&self) -> usize;
}

/// DISTINCT is ignored, so a value that comes again must not change the state.
pub(in crate::functions) fn fold(call: &Call, value: Value, empty: impl Fold) -> Result<Value> {
    let (mut group, of_no_rows) = (call.group()?, empty.finish());
    let (name, returns) = (format!("{}[{empty:?}]", call.name), of_no_rows.data_type());
    let function = Function { name, signature: Signature::user_defined(Volatility::Immutable), empty };
    group.distinct = false;
    let result = group.apply(Arc::new(AggregateUDF::new_from_impl(function)), vec![value], returns);
    // An empty frame has no accumulator, and so comes out as NULL.
    if group.over.is_some() { coalesce(&call.env, vec![result, Value::literal(of_no_rows)]) } else { Ok(result) }
}

#[derive(Debug)]
struct Function<F> {
    name: String,
    signature: Signature,
    empty: F,
}

impl<F: Fold> AggregateUDFImpl for Function<F> {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> common::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> common::Result<DataType> {
        Ok(self.empty.finish().data_type())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> common::Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(alluvium_core::rows::field(format!("{}[state]", args.name), DataType::Binary))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> common::Result<Box<dyn Accumulator>> {
        Ok(Box::new(State(self.empty.clone())))
    }
}

impl<F> PartialEq for Function<F> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl<F> Eq for Function<F> {}

impl<F> Hash for Function<F> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

#[derive(Debug)]
struct State<F>(F);

fn external(error: Error) -> DataFusionError {
    DataFusionError::External(error.boxed())
}

impl<F: Fold> Accumulator for State<F> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> common::Result<()> {
        self.0.add(&values[0]).map_err(external)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> common::Result<()> {
        states[0].as_binary::<i32>().iter().flatten().try_for_each(|saved| self.0.merge(saved)).map_err(external)
    }

    fn state(&mut self) -> common::Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(self.0.save()))])
    }

    fn evaluate(&mut self) -> common::Result<ScalarValue> {
        Ok(self.0.finish())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
