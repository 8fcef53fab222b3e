//! One batch of a mirror. With a key it is APPLY CHANGES, and without one the change of a view.

use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::rows::SIGN;
use alluvium_core::{Batches, Result, rows};
use alluvium_flow::Isolation;
use alluvium_flow::position::FlowState;
use alluvium_pipeline::Action;
use alluvium_syntax::{ApplyChanges, Columns, Expr, Name, Parser};
use alluvium_worker::write::merging::COMMIT_TIME;
use alluvium_worker::{Declared, FlowJob, Mode, Outcome};
use arrow::array::TimestampMicrosecondArray;
use arrow::datatypes::SchemaRef;

use crate::{changes, deltas};

pub(crate) async fn apply(
    job: &FlowJob,
    batch: v1::MirrorBatch,
    source: SchemaRef,
    events: Batches,
) -> Result<Outcome> {
    let after: FlowState = serde_json::from_slice(&batch.after)?;
    if batch.keys.is_empty() {
        return without_key(job, after, batch.whole_at.is_some(), &source, events).await;
    }
    let name = |name: &str| Name { parts: vec![name.to_owned()], span: job.flow().span.clone() };
    let clauses = ApplyChanges {
        keys: batch.keys.iter().map(|key| name(key)).collect(),
        sequence: Some(Expr::column(&name(COMMIT_TIME))),
        delete_when: Some(Parser::fragment("mirror", &format!("{SIGN} < 0"), Parser::expr)?),
        columns: Some(Columns::Except([SIGN, COMMIT_TIME, alluvium_cdc::GAPS].map(name).into())),
        history: matches!(job.flow().action, Action::Mirror { history: true }),
        are_exact: true,
        ..ApplyChanges::default()
    };
    let whole_at =
        batch.whole_at.map(|time| Arc::new(TimestampMicrosecondArray::from(vec![time]).with_timezone("UTC")) as _);
    changes::apply(
        job,
        &clauses,
        after,
        changes::Batch { whole_at, has_keys_once: batch.is_copy, ..Default::default() },
        source,
        events,
    )
    .await
}

async fn without_key(
    job: &FlowJob,
    after: FlowState,
    is_whole: bool,
    source: &SchemaRef,
    events: Batches,
) -> Result<Outcome> {
    let own = source.fields().iter().filter(|field| !field.name().starts_with(rows::HIDDEN_PREFIX));
    let own = rows::schema(own.map(|field| field.as_ref().clone()));
    let mut change = if job.snapshot.is_some() {
        // A row that was deleted here by hand may be deleted there later.
        let kind = if is_whole { v1::DeltaKind::Contents } else { v1::DeltaKind::Leftovers };
        let compared = own.fields().iter().map(|field| field.name().clone()).collect();
        let delta = v1::ViewDelta { kind: kind.into(), compared, indexed: Vec::new() };
        deltas::apply(job, delta, source, events).await?.change.unwrap_or_default()
    } else {
        let declared = Declared::new(job, &own, Mode::Append)?;
        let added = declared.layout(job)?.write(events, Ok).await?;
        alluvium_flow::Change { added, ..declared.change(job, "MERGE", Isolation::Table) }
    };
    (change.flow, change.isolation) = (job.moving_to(after), Isolation::Table);
    let input_rows = change.rows_added() + change.rows_removed();
    Ok(job.outcome(Some(change), v1::Report { strategy: "merge".to_owned(), input_rows, ..Default::default() }))
}
