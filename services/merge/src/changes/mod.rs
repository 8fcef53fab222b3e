//! One batch of APPLY CHANGES.
//!
//! The source's rows become events, which are sorted by key, on disk if need be. Then, a chunk of keys at a time, their
//! stored rows are looked up and the rules of `alluvium_cdc` say what to remove and to add. So memory is bounded, only the
//! pages that hold the batch's keys are read, and the new files come out sorted by key, ready for the next lookup.

mod admission;
mod barriers;
pub(crate) mod erasure;
mod lookup;
mod mending;
mod receipts;
mod rescued;
mod shares;
mod snapshots;
mod spelling;
mod store;
pub(crate) mod target;
mod warnings;

use alluvium_api::v1;
use alluvium_cdc::{Events, Model, SEQUENCE, Truncate};
use alluvium_core::{Batches, Error, Result, rows};
use alluvium_delta::exec;
use alluvium_flow::position::FlowState;
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_sql::describe_row;
use alluvium_syntax::ApplyChanges;
use alluvium_worker::{Declared, FlowJob, Order, Outcome};
use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow_flight::IpcMessage;
use futures::{StreamExt, TryStreamExt};

use self::admission::Admission;
use self::barriers::Barriers;
use self::mending::Conversion;
use self::receipts::Receipts;
use self::store::Store;
use self::target::Target;
use self::warnings::Warnings;
use crate::chunks::Chunks;
use crate::sorter::Sorter;

/// Binds the clauses, and returns the table that they would make.
pub(crate) fn check(job: &FlowJob, clauses: &ApplyChanges, source: &SchemaRef) -> Result<Declared> {
    target::check_table(job)?;
    if let Some(conversion) = Conversion::of(job, clauses)? {
        return Ok(conversion.declared);
    }
    let target = Target::new(job, clauses, source)?;
    Admission::new(job, clauses, &target, source, Order::Arrival, false)?;
    Ok(target.declared)
}

/// That of the stored events. `None` for a table that APPLY CHANGES has not written.
fn sequence_type(state: &State) -> Result<Option<DataType>> {
    state.hidden.iter().find(|column| column.name == SEQUENCE).map(|column| column.data_type()).transpose()
}

/// What is known of a batch's rows, beyond what the clauses say.
#[derive(Default)]
pub(crate) struct Batch {
    pub order: Order,
    /// They are a snapshot that could not be read whole.
    pub keeps_keys: bool,
    /// They are a mirror's, and all that its table had at this sequence.
    pub whole_at: Option<arrow::array::ArrayRef>,
    /// They are a mirror's copy.
    pub has_keys_once: bool,
}

pub(crate) async fn apply(
    job: &FlowJob,
    clauses: &ApplyChanges,
    mut after: FlowState,
    Batch { order, keeps_keys, whole_at, has_keys_once }: Batch,
    source: SchemaRef,
    rows: Batches,
) -> Result<Outcome> {
    target::check_table(job)?;
    let mended = match (mending::undo_foreign_compaction(job).await?, Conversion::of(job, clauses)?) {
        (None, Some(conversion)) => Some(conversion.apply(job).await?),
        (change, _) => change,
    };
    if mended.is_some() {
        return Ok(Outcome { more: true, ..job.outcome(mended, v1::Report::default()) });
    }
    let mut target = Target::new(job, clauses, &source)?;
    if target.declared.widened {
        return target.declared.widen_for(job, None).await;
    }
    let mut admission = Admission::new(job, clauses, &target, &source, order, keeps_keys)?;
    let mut store = Store::new(job, &target)?;
    let (sorted, bytes) =
        sort_events(job, &target, &mut admission, &mut store, whole_at.is_some(), has_keys_once, rows).await?;

    let mut model = target.model.clone();
    if let Some(truncate) = admission.new_truncate() {
        model.truncated = Some(truncate.sequence.clone());
        target.declared.state.truncated = Some(truncate.encode()?);
    }
    model.snapshots = admission.snapshots.take().map(|seen| seen.finish(job, &mut after, !keeps_keys)).transpose()?;
    if let Some(versions) = whole_at {
        model.snapshots = Some(alluvium_cdc::Snapshots { versions, shared: false, are_whole: true });
    }
    let chunks = Chunks::new(job, target.events.clone(), without_truncated(sorted, admission.truncate.clone()));
    let stays_here =
        model.is_exact || admission.has_floats || order == Order::Unknown || !store.completer.identities.is_empty();
    let replicas = if stays_here { Vec::new() } else { shares::replicas(job, &target, &model, bytes).await? };
    let mut written = Change::default();
    if replicas.is_empty() {
        let mut receipts = Receipts::open(job, admission.memory.clone(), admission.envelope.is_some())?;
        apply_sorted(job, clauses, &model, chunks, &mut store, &mut receipts, &mut admission.warnings).await?;
        receipts.finish(&mut target.declared.state.memory).await?;
        if order == Order::Unknown && admission.warnings.conflicts > 0 {
            let error = Error::failed(
                "different events of one key have the same sequence, and their order of arrival is lost, as after another engine's OPTIMIZE of the source",
            );
            return Err(error.with_help("add a column that breaks the tie, as in SEQUENCE BY struct(a, b), or rebuild the source with --full-refresh"));
        }
    } else {
        for part in shares::hand_out(job, &replicas, &target, &source, chunks).await? {
            store.take_in(part, &mut written).await?;
        }
    }

    target.declared.state.identities.clone_from(&store.completer.identities);
    target.declared.state.files = store.finish(&mut written).await?;
    let mut change = target.declared.change(job, "MERGE", Isolation::Table);
    (change.added, change.kept, change.removed, change.feed) =
        (written.added, written.kept, written.removed, written.feed);
    change.flow = job.moving_to(after);
    let (input_rows, dropped_rows) = admission.finish(job, &mut change).await?;
    let reason =
        if replicas.is_empty() { String::new() } else { alluvium_worker::write::sharing::reason(replicas.len()) };
    let report = v1::Report { strategy: "merge".to_owned(), reason, input_rows, dropped_rows, ..Default::default() };
    Ok(job.outcome(Some(change), report))
}

/// Applies some keys' events for the replica that has the batch. The change always has the state's files.
pub(crate) async fn apply_share(
    job: &FlowJob,
    clauses: &ApplyChanges,
    source: Vec<u8>,
    events: Batches,
) -> Result<Outcome> {
    let target = Target::new(job, clauses, &Schema::try_from(IpcMessage(source.into()))?.into())?;
    let (mut store, mut warnings, mut change) =
        (Store::new(job, &target)?.for_a_share(), Warnings::default(), Change::default());
    apply_sorted(
        job,
        clauses,
        &target.model,
        Chunks::new(job, target.events.clone(), events),
        &mut store,
        &mut Receipts::open(job, Default::default(), false)?,
        &mut warnings,
    )
    .await?;
    change.state = Some(State { files: store.finish(&mut change).await?, ..State::default() });
    warnings.report(job);
    Ok(job.outcome(Some(change), v1::Report::default()))
}

async fn apply_sorted(
    job: &FlowJob,
    clauses: &ApplyChanges,
    model: &Model,
    mut chunks: Chunks,
    store: &mut Store,
    receipts: &mut Receipts,
    warnings: &mut Warnings,
) -> Result<()> {
    let sequence = store.index.sequence.data_type().clone();
    let barriers = Barriers::open(job, &sequence)?;
    while let Some(rows) = whole_keys(job, model, &mut chunks).await? {
        // Keys with long histories can have far more stored rows than events, and are then taken fewer at a time.
        let mut pending = vec![rows];
        while let Some(rows) = pending.pop() {
            let mut events = Events::new(model, rows.clone())?;
            let halves = events.halves();
            let limit = if halves.is_some() { 2 * chunks.max_rows.max(rows.num_rows()) } else { usize::MAX };
            let found = store.find(model, &events, limit).await?;
            let Some(found) = found.filter(|found| !events.has_floats() || found.len() <= limit) else {
                pending.extend(halves.into_iter().flatten().rev());
                continue;
            };
            let keys: Vec<_> = found.iter().map(|(_, key)| *key).collect();
            if clauses.sequence.is_some() && spelling::has_text(&sequence) {
                spelling::check(clauses, &events, &store.sequences(&found).await?, &keys)?;
            }
            let mut may_repeat =
                vec![!barriers.is_empty() || job.checkpoint.state.truncated.is_some(); events.key_count()];
            keys.iter().for_each(|key| may_repeat[*key] = true);
            let suspects = match events.has_floats() && !receipts.are_proof {
                true => Some(receipts::beside_old_events(&rows, &events, &store.sequences(&found).await?, &keys)?),
                false => None,
            };
            receipts.sift(&rows, &mut events, suspects, |key| may_repeat[key]).await?;
            barriers.hold_back(model, &mut events).await?;

            let found = store.needed(model, &events, found).await?;
            if found.len() > limit {
                pending.extend(halves.into_iter().flatten().rev());
                continue;
            }
            if let Some(row) = store.apply(model, &events, &found, warnings).await? {
                return Err(snapshots::duplicate(&describe_key(model, &rows, row)?, &rows, row, clauses));
            }
        }
    }
    Ok(())
}

/// The batch's events by key, sequence and arrival, and their size. All the rows have been admitted when this returns.
///
/// A first copy needs no sort as far as it comes in order of key, so those of its rows are stored at once.
async fn sort_events(
    job: &FlowJob,
    target: &Target,
    admission: &mut Admission,
    store: &mut Store,
    is_whole: bool,
    has_keys_once: bool,
    rows: Batches,
) -> Result<(Batches, u64)> {
    let order = target.model.keys.iter().copied().chain([target.events.index_of(SEQUENCE)?]).collect();
    let mut sorter = Sorter::new(target.events.clone(), order, job.worker.resources.buffer_bytes)?;
    let (mut rows, mut bytes) = (exec::run_ahead(rows, 2), 0);
    let (model, mut last) = (&target.model, None);
    let is_first_copy = has_keys_once && store.index.stored.files.is_empty();
    while let Some(batch) = rows.try_next().await? {
        bytes += rows::size_of(&batch) as u64;
        let events = admission.admit(batch).await?;
        if is_first_copy && alluvium_cdc::rise(&mut last, model.key_columns(&events))? {
            store.apply(model, &Events::new(model, events)?, &[], &mut admission.warnings).await?;
        } else {
            sorter.push(events).await?;
        }
    }
    store.start_again().await?;
    // A truncate or a snapshot also affects keys that the batch does not name.
    let mut touched = match (admission.new_truncate(), &admission.snapshots) {
        (Some(truncate), _) => store.index.discarded_by(truncate.clone()),
        (_, Some(seen)) if seen.has_news() => store.index.current(),
        _ if is_whole => store.index.current(),
        _ => futures::stream::empty().boxed(),
    };
    while let Some(keys) = touched.try_next().await? {
        sorter.push(admission.touch(&keys)?).await?;
    }
    Ok((sorter.finish().await?, bytes))
}

fn without_truncated(events: Batches, truncate: Option<Truncate>) -> Batches {
    let Some(truncate) = truncate else { return events };
    events
        .map(move |events| events.and_then(|events| Ok(filter_record_batch(&events, &truncate.spares(&events)?)?)))
        .boxed()
}

/// The next chunk, cut so that no key has events both in it and after it.
async fn whole_keys(job: &FlowJob, model: &Model, chunks: &mut Chunks) -> Result<Option<RecordBatch>> {
    while let Some(rows) = chunks.next().await? {
        if chunks.is_done {
            return Ok(Some(rows));
        }
        let cut = alluvium_cdc::last_key_start(&model.key_columns(&rows))?;
        if cut > 0 {
            chunks.put_back(rows.slice(cut, rows.num_rows() - cut));
            return Ok(Some(rows.slice(0, cut)));
        }
        let rows = Events::new(model, rows)?.trimmed(model);
        if rows::size_of(&rows) > job.worker.resources.buffer_bytes {
            let key = describe_key(model, &rows, 0)?;
            let error = Error::failed(format!("the key {key} has more events in one batch than fit in memory"));
            return Err(error
                .with_help("raise --memory, or make batches smaller with maxFilesPerTrigger or maxBytesPerTrigger"));
        }
        chunks.put_back(rows);
    }
    Ok(None)
}

fn describe_key(model: &Model, events: &RecordBatch, row: usize) -> Result<String> {
    Ok(describe_row(&events.project(&model.keys)?, row))
}
