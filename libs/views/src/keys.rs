//! The keys that a change has touched, and filters for the rows that have them.

use std::sync::Arc;

use alluvium_core::rows::digests;
use alluvium_core::{Result, rows};
use alluvium_delta::{Bound, Sieve};
use alluvium_sql::{Compiled, Kernel, Value};
use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::datatypes::{DataType, Field};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};

use datafusion::logical_expr::{Expr, Volatility, lit};

use foldhash::HashSet;
use futures::TryStreamExt;

use crate::Host;
use crate::graph::Node;
use crate::plans::{self, Table};

/// The memory of a key, beyond its values.
const ENTRY_BYTES: usize = 64;

/// A set of keys. NULL is a value like any other.
#[derive(Clone)]
pub(crate) enum Keys {
    /// Stands for a key without columns, and for more keys than memory holds.
    All,
    Listed {
        columns: Vec<ArrayRef>,
        digests: Arc<HashSet<u128>>,
    },
}

/// Which keys with a NULL in them are of interest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    Kept,
    Dropped,
}

impl Keys {
    /// The values that the expressions have in their tables.
    pub async fn of(host: &dyn Host, tables: &[(&Table, &[Expr])], nulls: Nulls) -> Result<Self> {
        let width = tables.first().map_or(0, |(_, exprs)| exprs.len());
        if width == 0 {
            return Ok(Self::All);
        }
        let (mut seen, mut chunks, mut bytes) = (HashSet::default(), vec![Vec::new(); width], 0);
        for (table, exprs) in tables {
            let (computed, mut batches) = (Computed::new(exprs, &table.columns)?, table.rows.read());
            let empty = arrow::array::RecordBatch::new_empty(table.rows.schema());
            let mut next = Some(empty);
            while let Some(batch) = next {
                let values = computed.evaluate(batch.columns(), batch.num_rows())?;
                let is_wanted = |row| nulls == Nulls::Kept || values.iter().all(|column| column.is_valid(row));
                let digests = digests(&values, batch.num_rows())?.into_iter().enumerate();
                let is_new = BooleanArray::from(
                    digests.map(|(row, digest)| is_wanted(row) && seen.insert(digest)).collect::<Vec<_>>(),
                );
                for (column, chunks) in values.iter().zip(&mut chunks) {
                    let new = arrow::compute::filter(column, &is_new)?;
                    bytes += new.to_data().get_slice_memory_size()?;
                    chunks.push(new);
                }
                if bytes + seen.len() * ENTRY_BYTES > host.memory() {
                    return Ok(Self::All);
                }
                next = batches.try_next().await?;
            }
        }
        let join =
            |chunks: &Vec<ArrayRef>| Ok(arrow::compute::concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?);
        Ok(Self::Listed { columns: chunks.iter().map(join).collect::<Result<_>>()?, digests: Arc::new(seen) })
    }

    fn contains(&self, values: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        let Self::Listed { columns, digests: known } = self else { return Ok(vec![true; rows].into()) };
        let conform =
            |(value, column): (_, &ArrayRef)| rows::conform(value, column.data_type(), rows::Pairing::ByPosition);
        let values = values.iter().zip(columns).map(conform).collect::<Result<Vec<_>>>()?;
        Ok(digests(&values, rows)?.iter().map(|digest| known.contains(digest)).collect::<Vec<_>>().into())
    }

    /// A condition that holds exactly where `exprs` make one of the keys.
    pub fn test(&self, exprs: Vec<Expr>) -> Expr {
        let Self::Listed { digests, .. } = self else { return lit(true) };
        let keys = self.clone();
        condition(Arc::as_ptr(digests), exprs, move |values, rows| keys.contains(values, rows))
    }

    pub fn wanted(&self, exprs: &[Expr]) -> Wanted {
        match self {
            Self::All => Wanted::default(),
            Self::Listed { columns, .. } => Wanted(exprs.iter().cloned().zip(columns.iter().cloned()).collect()),
        }
    }
}

/// The rows in which some expressions have, together, the values at one place of their arrays. Whoever is asked for
/// these rows may give others as well, so any of the expressions can be forgotten on the way down a plan.
#[derive(Clone, Default)]
pub(crate) struct Wanted(pub Vec<(Expr, ArrayRef)>);

impl Wanted {
    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn only(&self, keep: impl Fn(&Expr, &ArrayRef) -> bool) -> Self {
        Self(self.0.iter().filter(|(expr, values)| keep(expr, values)).cloned().collect())
    }

    /// The expressions that read a column, with the `names` of a table whose columns are read as the node's.
    pub fn over(&self, names: &[String], node: &Node) -> Result<(Vec<Expr>, Vec<ArrayRef>)> {
        let rename = |part: Expr| {
            let place = part.try_as_col().and_then(|column| node.place(&column.name));
            Ok(Transformed::yes(place.map_or(part, |place| plans::column(&names[place]))))
        };
        let own = self.0.iter().filter(|(expr, _)| expr.any_column_refs());
        own.map(|(expr, values)| Ok((expr.clone().transform_up(rename)?.data, values.clone()))).collect()
    }

    /// For pruning the node's state, which is sorted by `keys`.
    pub fn bounds(&self, node: &Node, keys: &[String]) -> Vec<Bound> {
        let names: Vec<_> = (0..node.columns.len()).map(plans::place).collect();
        let Ok((exprs, values)) = self.over(&names, node) else { return Vec::new() };
        let mut all: Vec<_> = exprs.into_iter().zip(values).collect();
        let leading = keys.iter().map_while(|key| {
            let name = &names[node.place(key)?];
            Some((name.clone(), all.remove(all.iter().position(|(expr, _)| *expr == plans::column(name))?).1))
        });
        let (leading, values): (Vec<_>, Vec<_>) = leading.unzip();
        let others = all.iter().filter_map(|(expr, values)| alluvium_sql::key_bound(expr, values));
        Bound::any_of_rows(&leading, &values).into_iter().chain(others).collect()
    }

    /// A quick condition on rows with these columns. It lets a batch pass whole if an expression fails for it, since the
    /// query itself may never compute that expression for the row at fault.
    pub fn sieve(&self, fields: &[Field]) -> Result<Expr> {
        let (exprs, values): (Vec<_>, Vec<_>) = self.0.iter().cloned().unzip();
        let is_used =
            |field: &&Field| exprs.iter().flat_map(Expr::column_refs).any(|column| column.name == *field.name());
        let used: Vec<_> = fields.iter().filter(is_used).cloned().collect();
        let computed = Computed::new(&exprs, &used)?;
        let known = Arc::new(Sieve::of(&values)?);
        Ok(condition(Arc::as_ptr(&known), plans::columns(&used), move |columns, rows| {
            let Ok(values) = computed.evaluate(columns, rows) else { return Ok(vec![true; rows].into()) };
            Ok(known.test(&values)?.into())
        }))
    }
}

/// It is volatile, so that the optimiser leaves it where it is put.
fn condition(
    identity: impl std::fmt::Debug,
    args: Vec<Expr>,
    test: impl Fn(&[ArrayRef], usize) -> Result<BooleanArray> + Send + Sync + 'static,
) -> Expr {
    let kernel = Kernel::new("has_key", identity, DataType::Boolean, Volatility::Volatile, move |args| {
        Ok(Arc::new(test(&args.arrays()?, args.rows)?))
    });
    kernel.call(args.into_iter().map(|arg| Value::new(arg, DataType::Null)).collect()).expr
}

/// Expressions, ready to be computed outside a plan.
pub(crate) struct Computed {
    schema: arrow::datatypes::SchemaRef,
    exprs: Vec<Compiled>,
}

impl Computed {
    pub fn new(exprs: &[Expr], fields: &[Field]) -> Result<Self> {
        let schema = rows::schema(fields.iter().cloned());
        let known = DFSchema::try_from(schema.clone())?;
        let compile = |expr| Compiled::new(expr, &known);
        Ok(Self { exprs: exprs.iter().map(compile).collect::<Result<_>>()?, schema })
    }

    pub fn evaluate(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<ArrayRef>> {
        let batch = rows::batch(&self.schema, columns.to_vec(), rows)?;
        self.exprs.iter().map(|expr| expr.evaluate(&batch)).collect()
    }
}
