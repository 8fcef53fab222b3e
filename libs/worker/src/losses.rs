//! Values that did not fit their column, followed through a flow's query to the columns that lack them.
//!
//! APPLY CHANGES must not take such a NULL for a value, even if a query on the way has dropped the rescued data. So the rows
//! get the hidden column [`LOST`], and a table on the way to APPLY CHANGES stores it, with names and no values.

use std::sync::Arc;

use alluvium_api::Result;
use alluvium_api::rows::{self, CORRUPT_RECORD, LOST, RESCUED_DATA};
use alluvium_pipeline::{Action, Origin, Pipeline, Table};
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
    columns: Arc<[(String, Vec<Ingredient>)]>,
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

fn feeds_changes(pipeline: &Pipeline, table: &Table) -> bool {
    let mut readers = pipeline.tables.iter().filter(|reader| reader.name != table.name && reader.streams(&table.name));
    readers.any(|reader| {
        reader.flows.iter().any(|flow| matches!(flow.action, Action::ApplyChanges(_)))
            || feeds_changes(pipeline, reader)
    })
}

fn keeps_each_row(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::TableScan(_))
        && plan.inputs().into_iter().all(keeps_each_row)
}

impl Losses {
    /// Adds the hidden column to the query, if anything needs it.
    pub fn follow(job: &FlowJob, providers: &[Arc<dyn TableProvider>], bound: &mut Bound) -> Result<Option<Self>> {
        let (flow, has) = (job.flow(), |schema: &SchemaRef, name| {
            schema.field_with_name(name).is_ok_and(|field| *field.data_type() == DataType::Utf8)
        });
        let sources: Arc<[_]> = providers.iter().map(|provider| provider.schema()).collect();
        let inputs = || flow.input.sources.iter().zip(sources.iter());
        let bad_records =
            |origin: &Origin| matches!(origin, Origin::Files(files) if files.options.text("badRecordsPath").is_some());
        let appends = matches!(flow.action, Action::Append);
        let are_quarantined = appends
            && job.dataset().quarantine().is_some()
            && inputs().any(|(source, schema)| source.quarantines_misfits() && has(schema, LOST));
        let is_needed =
            matches!(flow.action, Action::ApplyChanges(_)) || (appends && feeds_changes(&job.pipeline, job.dataset()));
        // APPLY CHANGES finds what it needs in rescued data that still has the source's names.
        let keeps_names = is_needed
            && has(&bound.schema, RESCUED_DATA)
            && bound.schema.fields().iter().enumerate().all(|(index, field)| {
                lineage::of(&bound.plan, index)
                    .iter()
                    .all(|from| from.column == *field.name() || from.column == "_metadata")
            });
        let is_needed = is_needed && (!keeps_names || inputs().any(|(_, schema)| has(schema, LOST)));
        let carried = inputs().map(|(source, schema)| {
            let mut names = [LOST].into_iter().chain(is_needed.then_some(RESCUED_DATA));
            names.find(|name| {
                source.stream && has(schema, name) && (is_needed || (are_quarantined && source.is_outside()))
            })
        });
        let Some(plan) = ordered::with_losses(&bound.plan, &carried.collect::<Vec<_>>())? else { return Ok(None) };

        let fields = bound.schema.fields().iter().map(|field| field.as_ref().clone());
        let columns = fields
            .clone()
            .enumerate()
            .map(|(index, field)| (field.name().clone(), lineage::of(&bound.plan, index)))
            .collect();
        let rereads = inputs().zip(providers).filter(|((source, schema), _)| {
            are_quarantined && !keeps_each_row(&bound.plan) && source.quarantines_misfits() && has(schema, LOST)
        });
        let rereads = rereads.map(|(_, provider)| provider.clone()).collect();
        let cost_the_row = flow.input.sources.iter().any(|source| bad_records(&source.origin));
        (bound.schema, bound.plan) = (rows::schema(fields.chain([rows::field(LOST, DataType::Utf8)])), plan);
        Ok(Some(Self {
            columns,
            sources,
            are_stored: appends && is_needed && !cost_the_row,
            are_quarantined,
            rereads,
            cost_the_row,
        }))
    }

    /// Puts the last column in terms of the result's columns, and leaves the values out.
    pub fn translate(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        let Some(lost) = columns.pop().filter(|lost| lost.null_count() < lost.len()) else { return Ok(batch) };
        let translated: StringArray = lost.as_string::<i32>().iter().map(|text| self.of_result(text?)).collect();
        columns.push(Arc::new(translated));
        rows::batch(batch.schema_ref(), columns, batch.num_rows())
    }

    fn of_result(&self, rescued: &str) -> Option<String> {
        let (rescued, mut lost): (Map<String, Value>, _) = (serde_json::from_str(rescued).ok()?, Map::new());
        lost.extend(rescued.contains_key(CORRUPT_RECORD).then(|| (CORRUPT_RECORD.to_owned(), Value::Bool(true))));
        for (name, ingredients) in self.columns.iter() {
            for from in ingredients {
                let field = self.sources[from.source].field_with_name(&from.column).ok();
                let Some(misfits) =
                    rescued.get(&from.column).zip(field).and_then(|(value, field)| misfits(value, field.data_type()))
                else {
                    continue;
                };
                lost.insert(name.clone(), if from.is_unchanged { misfits } else { Value::Bool(true) });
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
