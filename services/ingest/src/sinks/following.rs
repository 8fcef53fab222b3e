//! Keeping a table of a database equal to one of ours. The database stores which version it has.

use alluvium_api::v1;
use alluvium_core::{Batches, Error, Kind, Result, did_you_mean, rows};
use alluvium_databases::delivery::{Delivery, Writer};
use alluvium_delta::{Diff, Part, Reader, Snapshot, Table, Version};
use alluvium_flow::Isolation;
use alluvium_pipeline::options::Options;
use alluvium_worker::read::inputs;
use alluvium_worker::{Declared, FlowJob, Inputs, Mode, Outcome};
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};

use crate::netting;
use crate::sources::databases::{address, table_name};

pub(super) async fn batch(job: &FlowJob, options: &Options, keys: &[String]) -> Result<Outcome> {
    if job.before.fingerprint == job.flow().fingerprint && inputs::are_unchanged(job).await? {
        return Ok(job.nothing());
    }
    let source = &job.flow().input.sources[0];
    let (table, snapshot) =
        Inputs::of(job).pinned(source.table().ok_or_else(|| Error::internal("a sink follows no table"))?).await?;
    let (schema, address) = (&snapshot.shape.schema, address(options)?);
    let place = |key: &String| {
        let help = || did_you_mean(key, schema.fields().iter().map(|field| field.name()));
        rows::position(schema.fields(), key)
            .ok_or_else(|| Error::invalid(format!("`{}` has no column `{key}`", table.name)).or_help(help()))
    };
    let (places, name) = (keys.iter().map(place).collect::<Result<Vec<_>>>()?, table_name(options, &address)?);
    let digest =
        twox_hash::XxHash3_64::oneshot(format!("{} {places:?}", snapshot.shape.metadata.schema_string).as_bytes());
    let (origin, reader) = (
        format!("{} {digest:016x} ", snapshot.id()),
        Reader { root: table.root.clone(), ..job.reader(&snapshot.shape) },
    );
    // It is known by its pipeline and its storage, so that it can be renamed.
    let id = twox_hash::XxHash3_64::oneshot(format!("{} {}", job.worker.lake.root, job.pipeline.name).as_bytes());
    let writer = Writer { id: format!("{id:016x}"), keys: places, source: snapshot.id().to_owned() };
    let mut database = alluvium_databases::connect(&address).await?;
    // A full refresh compares every row, and so undoes what others have done to the database's table.
    let mut is_whole = job.before.batches == 0;
    let mut report = v1::Report { strategy: "deliver".to_owned(), ..Default::default() };
    loop {
        let mut delivery = Delivery::begin(&mut *database, &name, &writer, schema).await?;
        let reached = delivery.position.as_deref().and_then(|text| text.strip_prefix(&origin)?.parse::<Version>().ok());
        let diff = match reached.filter(|_| !is_whole) {
            Some(reached) if reached >= snapshot.version => break,
            Some(reached) => changes(job, &table, reached, &snapshot).await?,
            None => None,
        };
        is_whole = diff.is_none();
        let diff = diff.unwrap_or_else(|| Diff {
            inserted: snapshot.files().into_iter().map(Part::live).collect(),
            deleted: Vec::new(),
        });
        job.make_room_for(diff.inserted.iter().map(|part| part.file.size).sum()).await?;
        let read = |parts: &[Part]| -> Batches { reader.read(parts.to_vec(), schema.clone(), Vec::new()) };
        let sent = async {
            let (new, gone) = netting::net(read(&diff.inserted), || read(&diff.deleted)).await?;
            let (mut all, mut count) = (new.map_ok(|rows| (rows, true)).chain(gone.map_ok(|rows| (rows, false))), 0);
            while let Some((rows, is_new)) = all.try_next().await? {
                count += rows.num_rows() as u64;
                if is_new { delivery.add(&rows).await? } else { delivery.remove(&rows).await? }
            }
            Ok::<_, Error>(count)
        };
        report.input_rows = sent.await?;
        report.reason = if is_whole { "every row was compared" } else { "" }.to_owned();
        if delivery.commit(&format!("{origin}{}", snapshot.version), is_whole).await? {
            break;
        }
        is_whole = true;
    }
    // The sink's own table has no rows, and is there for its checkpoint.
    let declared = Declared::new(job, &rows::schema([rows::field("delivered", DataType::Boolean)]), Mode::Append)?;
    let (mut change, mut after) = (declared.change(job, "DELIVER", Isolation::Files), job.next_state());
    after.sources = [(source.key(), inputs::read_at(&snapshot))].into();
    change.flow = job.moving_to(after);
    let mut outcome = job.outcome(Some(change), report);
    outcome.report.output_rows = outcome.report.input_rows;
    Ok(outcome)
}

/// What has happened to the table since a version. `None` if that is no longer known.
async fn changes(job: &FlowJob, table: &Table, reached: Version, now: &Snapshot) -> Result<Option<Diff>> {
    // Vacuum keeps only what follows the version that the sink's checkpoint names.
    let is_kept = |position: &_| matches!(position, alluvium_flow::position::Position::Read(at) if at.id == now.id() && at.version <= reached);
    let commits = match table.read_commits(reached + 1..=now.version).await {
        Err(error) if error.kind == Kind::NotFound => return Ok(None),
        commits => commits?,
    };
    let has_other_columns = |commit: &alluvium_delta::Commit| {
        commit.metadata.iter().any(|it| it.schema_string != now.shape.metadata.schema_string)
    };
    if !job.before.sources.values().any(is_kept) || commits.iter().any(has_other_columns) {
        return Ok(None);
    }
    let mut all = Diff::default();
    for commit in commits {
        let Diff { inserted, deleted } = commit.diff(table, &job.read).await?;
        all.inserted.extend(inserted);
        all.deleted.extend(deleted);
    }
    Ok(Some(all))
}
