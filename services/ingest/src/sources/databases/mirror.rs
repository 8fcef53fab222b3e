//! One batch of a mirror: new names and types first, as a commit of their own, and then a copy or whole transactions.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::rows::SIGN;
use alluvium_core::{Batches, Error, Result, rows};
use alluvium_databases::{Decoder, Table};
use alluvium_delta::schema::{Column, Fit};
use alluvium_delta::{Commit, Shape, Snapshot};
use alluvium_flow::Isolation;
use alluvium_flow::position::{FlowState, JournalPosition, Position};
use alluvium_pipeline::{Source, properties};
use alluvium_worker::write::merging::{self, COMMIT_TIME, Instruction};
use alluvium_worker::{Declared, FlowJob, Outcome, around_batch};
use arrow::array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use super::files::{self, Recorded, op};
use super::moves::Moves;
use super::reading::{self, Reading, Step};
use crate::netting;

pub(super) fn check(table: &Table, history: bool) -> Result<()> {
    let names = || table.columns.iter().map(|column| column.name.as_str());
    let why = match names()
        .find(|name| [alluvium_cdc::START_AT, alluvium_cdc::END_AT].iter().any(|own| rows::same_name(own, name)))
    {
        Some(name) if history => format!("it has a column `{name}` of its own"),
        _ if history && table.keys.is_empty() => "it has no key".to_owned(),
        _ => return Ok(()),
    };
    Err(Error::failed(format!("`{}` cannot be stored as SCD type 2, since {why}", table.name))
        .with_help("store it as type 1"))
}

pub async fn batch(job: &FlowJob, history: bool) -> Result<Outcome> {
    let source = &job.flow().input.sources[0];
    around_batch(job, Box::pin(take(job, source, history))).await.map_err(|error| source.span.blame(error))
}

async fn take(job: &FlowJob, source: &Source, history: bool) -> Result<Outcome> {
    let Some(reading) = Reading::open(job, source, !history).await? else { return Ok(job.nothing()) };
    check(&reading.structure.table, history)?;
    if job.snapshot.as_ref().is_some_and(|snapshot| snapshot.file_count() > 0) && job.checkpoint.flows.is_empty() {
        let error = Error::failed(format!(
            "there is already a table `{}`, whose rows the mirror would replace",
            job.table.name
        ));
        return Err(error.with_help("give the mirror another name, or drop the table"));
    }
    let standing_at = |position| {
        let mut after = job.next_state();
        after.sources.insert(source.key(), Position::Journal(position));
        after
    };
    if let (Some(snapshot), Some(Position::Journal(before)), false) =
        (&job.snapshot, job.before.sources.get(&source.key()), reading.waits)
    {
        // Its slots are another entry's if the table has left the pipeline and come back.
        let known = if before.table == reading.position.table { &before.columns[..] } else { &[] };
        let columns = if known.is_empty() { before.columns.clone() } else { reading.position.columns.clone() };
        let after = standing_at(JournalPosition { columns, ..before.clone() });
        if let Some(outcome) = reshape(job, snapshot, &reading, known, after).await? {
            return Ok(outcome);
        }
    }
    let Some(step) = &reading.step else { return Declared::restate(job, None) };
    job.make_room_for(reading.bytes(step)).await?;
    let cut = Cut::of(&reading, step.clone()).await?;
    let keys = reading.key_decoder().schema().fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
    let rows = if keys.is_empty() { netted(&reading, &cut).await? } else { keyed(job, &reading, &cut).await? };
    let after = serde_json::to_vec(&standing_at(reading.after(&cut.step)))?;
    let is_copy = matches!(step, Step::Copy(_));
    let instruction = Instruction::Mirror(v1::MirrorBatch { after, keys, whole_at: cut.whole_at, is_copy });
    let mut outcome = merging::send(job, &instruction, columns(reading.decoder().schema()), rows).await?;
    outcome.more |= reading.more || cut.is_short;
    if is_copy {
        "copy".clone_into(&mut outcome.report.strategy);
    }
    Ok(outcome)
}

/// A step that ends before the next transaction with a truncate, or is that one alone.
struct Cut {
    step: Step,
    /// Set if its rows are all that the table has at this time.
    whole_at: Option<i64>,
    /// Earlier events are undone by a truncate.
    after_sequence: i64,
    is_short: bool,
}

impl Cut {
    async fn of(reading: &Reading, step: Step) -> Result<Self> {
        let mut cut = Self { step, whole_at: None, after_sequence: 0, is_short: false };
        let mut events = match &cut.step {
            Step::Copy(copy) => return Ok(Self { whole_at: Some(copy.time), ..cut }),
            Step::Events(until) if !reading.may_have(files::TRUNCATES, *until) => return Ok(cut),
            step => reading.rows(step),
        };
        let mut first = None;
        while let Some(rows) = events.try_next().await? {
            for ((op, time), sequence) in rows.ops().iter().zip(rows.times()).zip(rows.sequences()) {
                let first = *first.get_or_insert(*time);
                if cut.whole_at.is_some() && *time > first {
                    return Ok(cut);
                } else if *op == op::TRUNCATE && *time > first {
                    return Ok(Self { step: Step::Events(time - 1), is_short: true, ..cut });
                } else if *op == op::TRUNCATE {
                    cut = Self {
                        step: Step::Events(*time),
                        whole_at: Some(*time),
                        after_sequence: *sequence,
                        is_short: true,
                    };
                }
            }
        }
        Ok(cut)
    }

    fn events(&self, reading: &Reading) -> Batches {
        let (events, after) = (reading.rows(&self.step), self.after_sequence);
        if after == 0 { events } else { reading::only(events, move |rows, row| rows.sequences()[row] > after) }
    }
}

/// As the merge service takes them.
fn columns(own: &SchemaRef) -> SchemaRef {
    let added =
        [(SIGN, DataType::Int64), (COMMIT_TIME, rows::timestamp()), (alluvium_cdc::GAPS, rows::list(DataType::Utf8))];
    let own = own.fields().iter().map(|field| field.as_ref().clone());
    rows::schema(own.chain(added.map(|(name, data_type)| rows::field(name, data_type))))
}

async fn keyed(job: &FlowJob, reading: &Reading, cut: &Cut) -> Result<Batches> {
    let (decoder, is_copy) = (reading.decoder(), matches!(cut.step, Step::Copy(_)));
    let schema = columns(decoder.schema());
    let decode = move |events: RecordBatch| {
        let signs = events.ops().iter().map(|op| if op::removes(*op) { -1 } else { 1 });
        let gaps: ArrayRef = match is_copy {
            true => arrow::array::new_null_array(&rows::list(DataType::Utf8), events.num_rows()),
            false => Arc::new(decoder.gaps(events.lines())),
        };
        let times = TimestampMicrosecondArray::from(events.times().to_vec()).with_timezone("UTC");
        let added = [Arc::new(Int64Array::from_iter_values(signs)), Arc::new(times) as ArrayRef, gaps];
        let columns = [decoder.decode(events.lines())?.columns(), &added].concat();
        Ok((events.ops().to_vec(), rows::batch(&schema, columns, events.num_rows())?))
    };
    let mut moves = Moves::find(job, reading, &cut.step).await?;
    Ok(reading::side_by_side(cut.events(reading), decode)
        .map(move |rows| rows.and_then(|(ops, rows)| moves.fill(&ops, rows)))
        .boxed())
}

/// The rows that come and those that go, less each pair that cancels out.
async fn netted(reading: &Reading, cut: &Cut) -> Result<Batches> {
    let side = |is_gone: bool| {
        let (decoder, events): (Decoder, _) = (reading.decoder(), cut.events(reading));
        let events = reading::only(events, move |rows, row| op::removes(rows.ops()[row]) == is_gone);
        reading::side_by_side(events, move |events| decoder.decode(events.lines()))
    };
    let gone = || if let Step::Copy(_) = cut.step { futures::stream::empty().boxed() } else { side(true) };
    let (new, gone) = netting::net(side(false), gone).await?;
    let signed = |rows: Batches, sign: i64| {
        let schema = columns(reading.decoder().schema());
        rows.map(move |rows| {
            let rows = rows?;
            rows::conform_batch(
                &rows::with_column(&rows, SIGN, Arc::new(Int64Array::from_value(sign, rows.num_rows())))?,
                &schema,
            )
        })
    };
    Ok(if cut.whole_at.is_some() { signed(new, 1).boxed() } else { signed(new, 1).chain(signed(gone, -1)).boxed() })
}

/// Gives the table the names and types that its columns are to have, if it lacks them. `known` has its name for each slot.
async fn reshape(
    job: &FlowJob,
    snapshot: &Snapshot,
    reading: &Reading,
    known: &[Option<String>],
    after: FlowState,
) -> Result<Option<Outcome>> {
    let pairs = known.iter().zip(&reading.position.columns).filter_map(|(old, new)| new.clone().zip(old.clone()));
    let renamed: HashMap<_, _> = pairs.filter(|(new, old)| new != old).collect();
    let new_name = |name: &mut String| {
        renamed.iter().find(|(_, old)| *old == name).into_iter().for_each(|(new, _)| name.clone_from(new))
    };
    let (mut columns, mut state) = (snapshot.shape.columns.clone(), job.checkpoint.state.clone());
    columns.iter_mut().map(|column| &mut column.name).chain(&mut state.keys).for_each(new_name);
    let mut is_retyped = false;
    for field in reading.decoder().schema().fields() {
        let fit = alluvium_delta::schema::admit(&mut columns, field, alluvium_delta::Leeway::Exact)?;
        is_retyped |= fit != Fit::Holds;
        if fit == Fit::Incompatible && *field.data_type() != DataType::Utf8 {
            let error = Error::failed(format!(
                "the column `{}` is now {} in the database",
                field.name(),
                rows::type_name(field.data_type())
            ));
            return Err(error.with_help("rebuild the table with --full-refresh, which copies it again"));
        }
        for column in
            columns.iter_mut().filter(|column| fit == Fit::Incompatible && rows::same_name(&column.name, field.name()))
        {
            let metadata = std::mem::take(&mut column.metadata);
            *column = Column::new(field.name(), field.data_type())?;
            column.metadata = metadata;
        }
    }
    if columns == snapshot.shape.columns {
        return Ok(None);
    }
    let mut metadata = snapshot.shape.metadata.clone();
    metadata
        .configuration
        .0
        .extend((!renamed.is_empty()).then(|| (properties::RENAMED_IN.to_owned(), (snapshot.version + 1).to_string())));
    let shape = Arc::new(Shape::with_columns(metadata, columns, Some(&snapshot.shape))?);
    let declared = Declared { shape, state, widened: is_retyped || !renamed.is_empty() };
    let mut outcome = match declared.widened {
        true => declared.reshape(job, renamed).await?,
        false => {
            job.outcome(Some(declared.change(job, Commit::CHANGE_COLUMN, Isolation::Table)), v1::Report::default())
        }
    };
    outcome.change.iter_mut().for_each(|change| change.flow = job.moving_to(after.clone()));
    Ok(Some(Outcome { more: true, ..outcome }))
}
