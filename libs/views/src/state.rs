//! The tables in which a view keeps its state.

use alluvium_core::{Batches, rows};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use futures::StreamExt;

use crate::graph::{Node, Stored};
use crate::keys::Keys;
use crate::plans::{self, Table};

/// The rows that one operator keeps between refreshes.
pub struct StateTable {
    pub schema: SchemaRef,
    /// The columns that its rows are looked up by, and come sorted by.
    pub keys: Vec<String>,
}

impl StateTable {
    pub(crate) fn of(node: &Node, stored: &Stored) -> Self {
        let field = |(index, field): (usize, &Field)| rows::field(plans::place(index), storable(field.data_type()));
        let place = |key: &String| node.place(key).map(plans::place);
        Self {
            schema: rows::schema(node.columns.iter().enumerate().map(field)),
            keys: stored.order().iter().filter_map(place).collect(),
        }
    }
}

/// Stored rows, and those that take their place.
#[derive(Clone)]
pub(crate) struct Rewrite {
    /// The old rows are all that have these keys in these columns.
    pub by: Vec<String>,
    pub keys: Keys,
    /// With their places.
    pub old: Table,
    pub new: Table,
}

/// What a refresh does to one state table.
#[derive(Clone)]
pub struct Replacement {
    pub number: usize,
    /// The new rows, with the table's columns and in its order.
    pub rows: LogicalPlan,
    pub(crate) rewrite: Rewrite,
}

impl Replacement {
    pub fn count(&self) -> usize {
        self.rewrite.new.rows.count()
    }

    pub fn covers_all(&self) -> bool {
        matches!(self.rewrite.keys, Keys::All)
    }

    /// The rows that give way. Their [places](alluvium_delta::Place::of) are among the columns.
    pub fn old(&self) -> Batches {
        let schema = rows::schema(self.rewrite.old.columns.clone());
        let named =
            move |batch: arrow::array::RecordBatch| rows::batch(&schema, batch.columns().to_vec(), batch.num_rows());
        self.rewrite.old.rows.read().map(move |batch| named(batch?)).boxed()
    }
}

pub(crate) fn storable(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Null => DataType::Boolean,
        DataType::UInt64 | DataType::Duration(_) => DataType::Int64,
        other => rows::canonical(other),
    }
}
