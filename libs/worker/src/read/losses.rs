//! Values that did not fit their column, followed through a flow's query to the columns that lack them.
//!
//! APPLY CHANGES must not take such a NULL for a value, even if a query on the way has dropped the rescued data. So the rows
//! get the hidden column [`LOST`], and a streaming table stores it, with names and no values. APPLY CHANGES may come to read
//! the table later, or from another pipeline.

use std::sync::Arc;

use alluvium_core::rows::{self, CORRUPT_RECORD, LOST, RESCUED_DATA};
use alluvium_core::{Kind, Result};
use alluvium_delta::schema::Column;
use alluvium_delta::{Scan, Snapshot, Table};
use alluvium_flow::Checkpoints;
use alluvium_flow::state::State;
use alluvium_pipeline::Action;
use alluvium_sql::lineage::{self, Ingredient};
use alluvium_sql::{Bound, ordered};
use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;
use serde_json::{Map, Value};

use crate::FlowJob;

#[derive(Clone)]
pub(crate) struct Losses {
    /// The result's columns, each with what it is made of.
    pub columns: Arc<[(String, Vec<Ingredient>)]>,
    sources: Arc<[SchemaRef]>,
    /// The table stores the hidden column.
    pub are_stored: bool,
    /// The values are those of a source's records, and no column of the table keeps them.
    pub are_quarantined: bool,
    /// If the query may drop or repeat rows, those sources. Their faulty records are then found by reading them again.
    pub rereads: Vec<Arc<dyn TableProvider>>,
    /// `badRecordsPath` keeps such rows out of the table.
    pub cost_the_row: bool,
}

pub(crate) fn has_column(state: &State) -> bool {
    state.hidden.iter().any(|column| column.name == LOST)
}

/// A target of APPLY CHANGES has hidden columns of its own, and stores no row that has lost a value.
pub(crate) fn add_column(state: &mut State) -> Result<()> {
    if state.hidden.iter().all(|column| column.name == rows::ORIGIN) {
        state.hidden.push(Column::new(LOST, &DataType::Utf8)?);
    }
    Ok(())
}

/// The scan with the hidden column, if the table stores it.
pub(crate) async fn shown(table: &Table, snapshot: &Snapshot, mut scan: Scan) -> Result<Scan> {
    // After a RESTORE a stream is pinned to an old version, whose checkpoint may have been vacuumed.
    let checkpoint = match table.checkpoint(Some(snapshot)).await {
        Err(error) if error.kind == Kind::NotFound => table.checkpoint(table.latest().await?.as_deref()).await?,
        found => found?,
    };
    if has_column(&checkpoint.state) {
        let own = scan.schema.fields().iter().map(|field| field.as_ref().clone());
        scan.schema = rows::schema(own.chain([rows::field(LOST, DataType::Utf8)]));
    }
    Ok(scan)
}

fn has(schema: &SchemaRef, name: &str) -> bool {
    schema.field_with_name(name).is_ok_and(|field| *field.data_type() == DataType::Utf8)
}

/// The column by which a source tells of its losses.
pub(crate) fn told_by(schema: &SchemaRef) -> Option<&'static str> {
    [LOST, RESCUED_DATA].into_iter().find(|name| has(schema, name))
}

fn keeps_each_row(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::TableScan(_))
        && plan.inputs().into_iter().all(keeps_each_row)
}

impl Losses {
    /// Adds the hidden column to the query, if anything needs it.
    pub fn follow(job: &FlowJob, providers: &[Arc<dyn TableProvider>], bound: &mut Bound) -> Result<Option<Self>> {
        let flow = job.flow();
        let sources: Arc<[_]> = providers.iter().map(|provider| provider.schema()).collect();
        let inputs = || flow.input.sources.iter().zip(sources.iter());
        let carried: Vec<_> =
            inputs().map(|(source, schema)| told_by(schema).filter(|_| source.is_streamed())).collect();
        if matches!(flow.action, Action::Merge(_) | Action::Replace(_)) || carried.iter().all(Option::is_none) {
            return Ok(None);
        }
        let fields = bound.schema.fields().iter().map(|field| field.as_ref().clone());
        let names = fields.clone().map(|field| field.name().clone());
        let columns: Arc<[_]> =
            names.enumerate().map(|(index, name)| (name, lineage::of(&bound.plan, index))).collect();
        // APPLY CHANGES finds what it needs in rescued data that still has the source's names.
        let keeps_name = |(name, made_of): &(String, Vec<Ingredient>)| {
            made_of.iter().all(|from| from.column == *name || from.column == "_metadata")
        };
        if has(&bound.schema, RESCUED_DATA) && columns.iter().all(keeps_name) && !carried.contains(&Some(LOST)) {
            return Ok(None);
        }
        let Some(plan) = ordered::with_losses(&bound.plan, &carried)? else { return Ok(None) };
        let appends = matches!(flow.action, Action::Append);
        let faulty =
            inputs().zip(providers).filter(|((source, schema), _)| source.quarantines_misfits() && has(schema, LOST));
        let are_quarantined = appends && job.dataset().quarantine().is_some() && faulty.clone().next().is_some();
        let rereads = faulty.filter(|_| are_quarantined && !keeps_each_row(&bound.plan));
        let rereads = rereads.map(|(_, provider)| provider.clone()).collect();
        let cost_the_row = super::intake::has_option(flow, "badRecordsPath");
        (bound.schema, bound.plan) = (rows::schema(fields.chain([rows::field(LOST, DataType::Utf8)])), plan);
        Ok(Some(Self {
            columns,
            sources,
            are_stored: appends && !cost_the_row,
            are_quarantined,
            rereads,
            cost_the_row,
        }))
    }

    /// Puts the last column in terms of the result's columns, and leaves the values out.
    pub fn translate(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        let Some(lost) = columns.pop().filter(|lost| lost.null_count() < lost.len()) else { return Ok(batch) };
        let translated: StringArray =
            lost.as_string::<i32>().iter().map(|text| self.of_result(text?, |_| true)).collect();
        columns.push(Arc::new(translated));
        rows::batch(batch.schema_ref(), columns, batch.num_rows())
    }

    /// `rescued` has an object for each row that the result's row is made of. `counts` is given a column's place.
    pub fn of_result(&self, rescued: &str, counts: impl Fn(usize) -> bool) -> Option<String> {
        let mut lost = Map::new();
        for rescued in
            serde_json::Deserializer::from_str(rescued).into_iter::<Map<String, Value>>().map_while(Result::ok)
        {
            lost.extend(rescued.contains_key(CORRUPT_RECORD).then(|| (CORRUPT_RECORD.to_owned(), Value::Bool(true))));
            for (place, (name, made_of)) in self.columns.iter().enumerate() {
                // A query that reads the rescued data has recovered the value itself.
                if !counts(place) || made_of.iter().any(|from| from.column == RESCUED_DATA) {
                    continue;
                }
                for from in made_of {
                    let Some(value) = rescued.get(&from.column) else { continue };
                    let field = self.sources[from.source].field_with_name(&from.column).ok();
                    let Some(misfits) = field.and_then(|field| misfits(value, field.data_type())) else { continue };
                    lost.insert(name.clone(), if from.is_unchanged { misfits } else { Value::Bool(true) });
                }
            }
        }
        (!lost.is_empty()).then(|| Value::Object(lost).to_string())
    }
}

/// Where in a column of this type a rescued value belongs, with `true` for each value. Fields that the type lacks do not count.
pub fn misfits(rescued: &Value, data_type: &DataType) -> Option<Value> {
    let (Value::Object(members), DataType::Struct(fields)) = (rescued, data_type) else {
        return Some(Value::Bool(true));
    };
    let member = |(name, value): (&String, _)| Some((name.clone(), misfits(value, fields.find(name)?.1.data_type())?));
    Some(members.iter().filter_map(member).collect::<Map<_, _>>()).filter(|found| !found.is_empty()).map(Value::Object)
}
