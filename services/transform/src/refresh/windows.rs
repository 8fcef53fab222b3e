//! A streaming table that appends each `window()` once its watermark has passed the window's end.
//!
//! The new rows only move the watermark. The windows that it closes are then computed from the sources themselves.

use alluvium_core::{Result, rows};
use alluvium_delta::exec;
use alluvium_pipeline::Flow;
use alluvium_views::closing;
use alluvium_worker::read::table_stream;
use alluvium_worker::{Appender, Declared, FlowJob, Marks, Mode, News, Outcome, Prepared};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};

use super::sources::Sources;
use super::watermark;

pub(super) fn check(flow: &Flow, prepared: &Prepared) -> Result<()> {
    watermark::check(flow)?;
    closing::check(&prepared.bound.plan).map_err(|error| flow.span.blame(error))
}

pub(super) async fn close(job: &FlowJob) -> Result<Outcome> {
    let (flow, mut after, mut streams) = (job.flow(), job.next_state(), Vec::new());
    for source in flow.input.sources.iter().filter(|source| source.stream) {
        let intake = table_stream::next(job, source).await.map_err(|error| source.span.blame(error))?;
        after.sources.insert(source.key(), intake.position.clone());
        streams.push((source, intake));
    }
    let news = streams.iter().map(|(_, intake)| intake.news).max().unwrap_or(News::Nothing);
    let more = streams.iter().any(|(_, intake)| intake.more);
    after.finished = flow.once && !more;
    if news == News::Nothing && job.snapshot.is_some() {
        return Declared::restate(job, None);
    }

    let Some(sources) = Sources::open(job).await? else { return Ok(job.nothing()) };
    let prepared = Prepared::new(job.dataset(), flow, &sources.providers(), job.env, &job.tally)?;
    check(flow, &prepared)?;
    sources.expiries().try_for_each(|expiry| expiry.check(&prepared.bound.plan))?;
    let declared = Declared::new(job, &prepared.visible(), Mode::Append)?;
    if declared.widened {
        return declared.widen(job).await;
    }
    let was_open =
        job.before.view.watermark.map(|watermark| closing::first_open(&prepared.bound.plan, watermark)).transpose()?;
    let too_old = was_open.iter().flatten().copied().min().unwrap_or(i64::MIN);
    let new = streams.iter().map(|(source, intake)| (*source, intake.provider.clone())).collect();
    let late = watermark::advance(job, &mut after.view, new, too_old).await?;
    watermark::warn_of_late_rows(job, late, "their windows had closed");

    let rows = match after.view.watermark {
        Some(to) if was_open != Some(closing::first_open(&prepared.bound.plan, to)?) => {
            let session = job
                .worker
                .resources
                .engine
                .session(exec::cores(), sources.0.iter().map(|(_, intake)| intake.bytes).sum());
            let closed = closing::closed_between(&prepared.bound.plan, job.before.view.watermark, to)?;
            session.run(&closed, prepared.bound.schema.clone()).await?
        }
        _ => Box::pin(futures::stream::empty()),
    };
    let marks = Marks::find(job, sources.providers(), None).await?;
    let mut outcome = Appender::new(job, declared, &prepared, Mode::Append)?.marking(marks)?.write_all(rows).await?;
    if let Some(change) = &mut outcome.change {
        change.flow = job.moving_to(after);
        sources
            .settle(job, &prepared.bound.plan, change, |key, rows| in_open_windows(flow, key, rows, too_old))
            .await?;
    }
    outcome.report.dropped_rows += late;
    Ok(Outcome { more, ..outcome })
}

/// Of the expired rows of the source with this key, those that a window may still need.
fn in_open_windows(flow: &Flow, key: &str, rows: RecordBatch, too_old: i64) -> Result<RecordBatch> {
    let watermark =
        flow.input.sources.iter().find(|source| source.key() == key).and_then(|source| source.watermark.as_ref());
    let place = watermark.and_then(|(column, _)| rows::position(rows.schema_ref().fields(), column.parts.last()?));
    let Some(place) = place else { return Ok(rows) };
    let times = arrow::compute::cast(rows.column(place), &DataType::Int64)?;
    let is_needed = BooleanArray::from_unary(times.as_primitive::<Int64Type>(), |time| time >= too_old);
    Ok(arrow::compute::filter_record_batch(&rows, &is_needed)?)
}
