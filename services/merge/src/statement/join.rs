//! The ON condition: which source rows match which target rows.
//!
//! Its equalities between the two sides pick candidates by hash and rule out files and pages. The whole condition then
//! judges each candidate, so any condition works, at the cost of trying every pair if it has no equality.

use std::collections::HashMap;

use alluvium_core::{Error, Result, rows};
use alluvium_delta::{Bound, POSITION, Sieve};
use alluvium_sql::{Compiled, RowScope, Value, describe_row};
use alluvium_syntax::{Expr, ExprKind};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{self, Operator};
use foldhash::fast::RandomState;

use super::Statement;

pub(super) const BATCH_PAIRS: usize = 8192;

#[derive(Debug, Clone, Copy)]
pub(super) struct Pair {
    pub position: u64,
    pub source: u32,
}

struct Equality {
    target: Compiled,
    source: Compiled,
    /// The target's side, over the table's own names.
    key: logical_expr::Expr,
    matches_nulls: bool,
}

pub(super) struct Join {
    /// The target's columns that the condition names.
    pub scanned: SchemaRef,
    /// The source's columns that it names.
    source_columns: Vec<usize>,
    /// Those of the target, followed by those of the source.
    paired: SchemaRef,
    condition: Compiled,
    equalities: Vec<Equality>,
}

/// A chunk of the source, by the hash of its side of the equalities.
pub(super) struct Hashed {
    /// The last row with each hash, and for each row the one before it.
    last: HashMap<u64, u32, RandomState>,
    before: Vec<Option<u32>>,
    sieve: Sieve,
    pub bounds: Vec<Bound>,
}

impl Join {
    pub fn new(statement: Statement<'_>, target: &SchemaRef) -> Result<Self> {
        let Statement { env, merge, qualifier, source, .. } = statement;
        let scope = |target: &SchemaRef, source: &SchemaRef| {
            RowScope::of_tables(env, &[(&merge.target_alias, target), (qualifier, source)])
        };
        let whole = scope(target, source);
        let (condition, width) = (whole.bind(&merge.on)?, target.fields().len());
        let named = |index: &usize| {
            whole.column(*index).expr.try_as_col().is_some_and(|column| condition.expr.column_refs().contains(column))
        };
        let target = SchemaRef::new(target.project(&(0..width).filter(named).collect::<Vec<_>>())?);
        let source_columns: Vec<_> = (0..source.fields().len()).filter(|index| named(&(width + index))).collect();
        let source = SchemaRef::new(source.project(&source_columns)?);

        let sides = (
            RowScope::of_tables(env, &[(&merge.target_alias, &target)]),
            RowScope::of_tables(env, &[(qualifier, &source)]),
        );
        let mut equalities = Vec::new();
        for conjunct in conjuncts(&merge.on) {
            equalities.extend(equality(conjunct, &sides, &target)?);
        }
        let fields =
            |schema: &SchemaRef| schema.fields().iter().map(|field| field.as_ref().clone()).collect::<Vec<_>>();

        Ok(Self {
            scanned: target.clone(),
            source_columns,
            paired: rows::schema([fields(&target), fields(&source)].concat()),
            condition: scope(&target, &source).condition(&merge.on)?,
            equalities,
        })
    }

    /// The target's columns whose bounds can rule rows out.
    pub fn keys(&self) -> Vec<String> {
        self.equalities
            .iter()
            .filter_map(|equality| Some(alluvium_delta::rises_with(&equality.key)?.name.clone()))
            .collect()
    }

    pub fn index(&self, source: &RecordBatch) -> Result<Hashed> {
        let source = source.project(&self.source_columns)?;
        let keys =
            self.equalities.iter().map(|equality| equality.source.evaluate(&source)).collect::<Result<Vec<_>>>()?;
        let mut last = HashMap::with_capacity_and_hasher(source.num_rows(), RandomState::default());
        let hashes = self.hashes(&keys, source.num_rows())?.into_iter().enumerate();
        let before = hashes.map(|(row, hash)| last.insert(hash?, row as u32)).collect();
        let bound = |(equality, values): (&Equality, &ArrayRef)| alluvium_sql::key_bound(&equality.key, values);
        Ok(Hashed {
            last,
            before,
            sieve: Sieve::of(&keys)?,
            bounds: self.equalities.iter().zip(&keys).filter_map(bound).collect(),
        })
    }

    /// Calls `found` for each match, in the order of the target's rows.
    pub fn probe(
        &self,
        table: &Hashed,
        source: &RecordBatch,
        target: &RecordBatch,
        mut found: impl FnMut(Pair) -> Result<()>,
    ) -> Result<()> {
        let positions = rows::column(target, POSITION)?.as_primitive::<Int64Type>();
        let (own, source) = (&target.columns()[..target.num_columns() - 2], source.project(&self.source_columns)?);
        let keys =
            self.equalities.iter().map(|equality| equality.target.evaluate(target)).collect::<Result<Vec<_>>>()?;
        let likely =
            if keys.is_empty() { BooleanBuffer::new_set(target.num_rows()) } else { table.sieve.test(&keys)? };
        let likely = UInt32Array::from_iter_values(likely.set_indices_u32());
        let hashes = self.hashes(&take_arrays(&keys, &likely, None)?, likely.len())?;
        let partners = |(row, hash): (u32, Option<u64>)| {
            let last = hash.and_then(|hash| table.last.get(&hash).copied());
            std::iter::successors(last, |partner| table.before[*partner as usize]).map(move |partner| (row, partner))
        };
        let mut candidates = likely.values().iter().copied().zip(hashes).flat_map(partners).peekable();
        while candidates.peek().is_some() {
            let (left, right): (Vec<_>, Vec<_>) = candidates.by_ref().take(BATCH_PAIRS).unzip();
            let (left, right) = (UInt32Array::from(left), UInt32Array::from(right));
            let columns = [take_arrays(own, &left, None)?, take_arrays(source.columns(), &right, None)?].concat();
            for pair in self.condition.test(&rows::batch(&self.paired, columns, left.len())?)?.values().set_indices() {
                found(Pair { position: positions.value(left.value(pair) as usize) as u64, source: right.value(pair) })?;
            }
        }
        Ok(())
    }

    pub fn second_match(&self, source: &RecordBatch, pair: Pair) -> Error {
        let key = describe_row(
            &source.project(&self.source_columns).unwrap_or_else(|_| source.clone()),
            pair.source as usize,
        );
        Error::failed(format!("more than one source row matches the same row of the target, with the key {key}"))
            .with_help("nothing was committed; keep one source row for each key, for example with QUALIFY row_number() OVER (...) = 1")
    }

    /// `None` for a row that can match nothing.
    fn hashes(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<Option<u64>>> {
        if keys.is_empty() {
            return Ok(vec![Some(0); count]);
        }
        let strict = keys.iter().zip(&self.equalities).filter(|(_, equality)| !equality.matches_nulls);
        let valid =
            strict.fold(None, |valid, (key, _)| NullBuffer::union(valid.as_ref(), key.logical_nulls().as_ref()));
        let hashes = Sieve::hashes(keys)?;
        let hash = |(row, hash): (usize, u64)| valid.as_ref().is_none_or(|valid| valid.is_valid(row)).then_some(hash);
        Ok(hashes.into_iter().enumerate().map(hash).collect())
    }
}

fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match &*condition.kind {
        ExprKind::Call(call) if call.name == "and" => call.args.iter().flat_map(conjuncts).collect(),
        _ => vec![condition],
    }
}

/// The conjunct as an equality, if it is one between a value of the target and one of the source.
fn equality(conjunct: &Expr, (target, source): &(RowScope, RowScope), columns: &SchemaRef) -> Result<Option<Equality>> {
    let ExprKind::Call(call) = &*conjunct.kind else { return Ok(None) };
    let ([a, b], "=" | "<=>") = (&call.args[..], call.name.as_str()) else { return Ok(None) };
    let sides = |a, b| target.bind(a).ok().zip(source.bind(b).ok());
    let Some((left, right)) = sides(a, b).or_else(|| sides(b, a)) else { return Ok(None) };
    // The comparison gives both sides the type in which they are compared.
    let Ok(compared) = target.env.compare(left, Operator::Eq, right) else { return Ok(None) };
    let logical_expr::Expr::BinaryExpr(both) = compared.expr else { return Ok(None) };
    if both.left.is_volatile() || both.right.is_volatile() {
        return Ok(None);
    }
    let key = both.left.clone().transform_up(|part| {
        let place = (0..columns.fields().len()).find(|index| target.column(*index).expr == part);
        Ok(Transformed::yes(
            place.map_or(part, |index| Value::column(columns.field(index).name(), DataType::Null).expr),
        ))
    });
    Ok(Some(Equality {
        target: target.compile(&Value::new(*both.left, DataType::Null))?,
        source: source.compile(&Value::new(*both.right, DataType::Null))?,
        key: key?.data,
        matches_nulls: call.name == "<=>",
    }))
}
