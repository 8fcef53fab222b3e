//! Snapshots WITH VERSION: a query of the user's says which one is next, until it gives no row.

use std::sync::Arc;

use alluvium_core::{Error, Result, private, rows};
use alluvium_flow::position::FlowState;
use alluvium_pipeline::Flow;
use alluvium_sql::{Binder, Bound, Env, Input, SnapshotVersion, cast};
use alluvium_syntax::Query;
use arrow::array::{Array, ArrayRef, make_comparator, new_empty_array};
use arrow::datatypes::DataType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::catalog::TableProvider;
use futures::TryStreamExt;

use crate::FlowJob;

/// The version that a flow's state names, as one value.
pub fn of(state: &FlowState) -> Result<Option<ArrayRef>> {
    let Some(text) = &state.snapshots.version else { return Ok(None) };
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| Error::internal("a snapshot's version is damaged"))?;
    Ok(StreamReader::try_new(&bytes[..], None)?.next().transpose()?.map(|batch| batch.column(0).clone()))
}

fn encode(version: &ArrayRef) -> Result<String> {
    let schema = rows::schema([rows::field("version", version.data_type().clone())]);
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    writer.write(&rows::batch(&schema, vec![version.clone()], 1)?)?;
    Ok(BASE64_STANDARD.encode(writer.into_inner()?))
}

fn bind(query: &Query, inputs: &[Input], env: Env, last: Option<ArrayRef>) -> Result<Bound> {
    let (mut binder, values) = (Binder::new(env, inputs), last.unwrap_or_else(|| new_empty_array(&DataType::Null)));
    binder.version = Some(SnapshotVersion { is_last: true, name: Binder::first_name(query), values });
    let bound = binder.bind(query)?;
    let has_no_order = |data_type: &DataType| rows::is_variant(data_type) || rows::map_types(data_type).is_some();
    match &bound.schema.fields()[..] {
        [only] if !rows::holds(only.data_type(), &has_no_order) => Ok(bound),
        _ => Err(query.span.error("WITH VERSION must give one column, of a type that has an order")),
    }
}

/// What `current_snapshot_version()` stands for. Without a `version` it has only the type.
pub(crate) fn current(
    flow: &Flow,
    inputs: &[Input],
    env: Env,
    version: Option<ArrayRef>,
) -> Result<Option<SnapshotVersion>> {
    let Some(query) = flow.next_version() else { return Ok(None) };
    let values = match version {
        Some(version) => version,
        None => new_empty_array(bind(query, inputs, env, None)?.schema.field(0).data_type()),
    };
    Ok(Some(SnapshotVersion { is_last: false, name: Binder::first_name(query), values }))
}

/// Asks for the next version, and notes the answer in `after`.
pub(crate) async fn next(
    job: &FlowJob,
    query: &Query,
    providers: &[Arc<dyn TableProvider>],
    after: &mut FlowState,
) -> Result<Option<ArrayRef>> {
    let last = of(&job.before)?;
    let bound = bind(query, &inputs(job.flow(), providers), job.env, last.clone())?;
    let (mut batches, mut found) =
        (job.worker.resources.engine.session(1, 0).run(&bound.plan, bound.schema).await?, None);
    let refuse =
        |why: String, help: &str| Err(query.span.blame(Error::failed(format!("WITH VERSION {why}")).with_help(help)));
    while let Some(batch) = batches.try_next().await? {
        for row in 0..batch.num_rows() {
            if found.replace(batch.column(0).slice(row, 1)).is_some() {
                return refuse("gave more than one row".to_owned(), "end it in ORDER BY and LIMIT 1");
            }
        }
    }
    after.snapshots.may_have_versions = found.is_some();
    let Some(next) = found else { return Ok(None) };
    if next.logical_null_count() > 0 {
        return refuse(
            "gave NULL".to_owned(),
            "give no row when there is no version, as with HAVING min(..) IS NOT NULL",
        );
    }
    if let Some(last) = last {
        let shown = |version: &ArrayRef| private::value(cast::show(version, 0, job.env.zone));
        let Ok(before) = rows::conform(&last, next.data_type(), rows::Pairing::ByPosition) else {
            return refuse(
                format!("now gives {}", rows::type_name(next.data_type())),
                "undo the edit, or rebuild the table with --full-refresh",
            );
        };
        if make_comparator(&next, &before, Default::default())?(0, 0).is_le() {
            let why = format!("gave {}, which is not after {}", shown(&next), shown(&last));
            return refuse(why, "take only the versions above that of last_snapshot_version()");
        }
    }
    (after.snapshots.version, after.finished) = (Some(encode(&next)?), false);
    Ok(Some(next))
}

pub(crate) fn inputs(flow: &Flow, providers: &[Arc<dyn TableProvider>]) -> Vec<Input> {
    let sources = flow.input.sources.iter().zip(providers);
    sources
        .map(|(source, provider)| Input { provider: provider.clone(), has_metadata: source.has_metadata() })
        .collect()
}
