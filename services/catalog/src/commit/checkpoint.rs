//! What a change makes of the table's checkpoint.

use alluvium_core::{Error, Result};
use alluvium_delta::{Commit, Version};
use alluvium_flow::checkpoint::{BatchRecord, Checkpoint, PUSH_FLOW};
use alluvium_flow::position::Replay;
use alluvium_flow::{Change, Deed, Provenance};
use alluvium_pipeline::TableName;

use super::Author;
use super::verdict::Head;

/// `start` is the head's checkpoint, or the one that a RESTORE goes back to. `provenance` is up to date with the head.
/// Gives the change's rows their ordinals.
pub(super) fn next(
    table: &str,
    head: &Head,
    start: &Checkpoint,
    mut provenance: Provenance,
    change: &mut Change,
    author: &Author,
) -> Result<Checkpoint> {
    let (version, next_ordinal) = (provenance.next, change.place_rows(head.checkpoint.next_ordinal));
    if change.restores.is_some_and(|restored| start.provenance.next > restored) {
        provenance.edited.clone_from(&start.provenance.edited);
    }
    provenance.note(deed(change, author));
    let (staged, batches) = (change.quarantine.take(), head.checkpoint.batches);
    let former_names = head.checkpoint.former_names.clone();
    let mut next = Checkpoint { next_ordinal, staged, batch: None, provenance, batches, former_names, ..start.clone() };
    next.state = change.state.take().unwrap_or(next.state);
    match author {
        Author::Rebuild { built, .. } => {
            let Checkpoint { provenance, former_names, .. } = next;
            return Ok(Checkpoint { staged: None, provenance, former_names, ..Checkpoint::clone(built) });
        }
        Author::Rename { dataset } => note_rename(&mut next, TableName::parse(table)?, *dataset)?,
        Author::Statement(_) if change.restores.is_some() => note_replays(&mut next, &head.checkpoint, version),
        // Rows may be deleted from a stream that is kept like a view, whose state is then computed again.
        Author::Statement(_) if next.is_view && change.changes_rows() && !next.state.memory.is_stale => {
            let error = Error::invalid(format!("`{table}` is a materialized view, so its rows cannot be changed"));
            return Err(error.with_help("change the tables that it reads"));
        }
        Author::Statement(_) => next.flows.extend(change.flow.take()),
        Author::Upkeep => {}
        Author::Flow { pipeline, is_view, batch, flows, .. } => {
            head.checkpoint.check_owner(table, pipeline)?;
            if next.owner.is_none()
                && head.snapshot.as_ref().is_some_and(|snapshot| snapshot.file_count() > 0)
                && *is_view
            {
                let error =
                    Error::failed(format!("there is already a table `{table}`, whose rows the view would replace"));
                return Err(error.with_help("give the view another name, or drop the table"));
            }
            (next.owner, next.is_view) = (Some((*pipeline).to_owned()), *is_view);
            if let Some((flow, state)) = change.flow.take() {
                let batch = BatchRecord { id: change.id, number: state.batches, ..BatchRecord::clone(batch) };
                next.batch = (!batch.report.strategy.is_empty()).then_some(batch);
                next.batches += 1;
                next.flows.insert(flow, state);
            }
            next.flows.iter_mut().for_each(|(key, state)| state.has_left = flows.iter().all(|flow| flow.key != *key));
        }
    }
    Ok(next)
}

fn deed<'a>(change: &'a Change, author: &Author) -> Deed<'a> {
    let rows = |files: &[alluvium_delta::DataFile]| files.iter().filter_map(|file| file.live_rows()).sum::<u64>();
    Deed {
        operation: &change.operation,
        is_by_hand: matches!(author, Author::Statement(_)) && change.operation != Commit::RESTORE,
        adds_rows: !change.added.is_empty(),
        removes_rows: !change.removed.is_empty(),
        shrinks: rows(&change.removed) > rows(&change.kept) + rows(&change.added),
    }
}

/// The tables that were made for a dataset and are named after it move with it.
fn note_rename(next: &mut Checkpoint, own: TableName, (old, new): (&TableName, &TableName)) -> Result<()> {
    for input in next.inputs_made_for(&own).into_iter().filter(|input| !input.is_hidden()) {
        let renamed = input.renamed_with(old, new)?.to_string();
        for versions in next.flows.values_mut().flat_map(|flow| [&mut flow.inputs, &mut flow.first_inputs]) {
            let version = versions.remove(input.as_str());
            versions.extend(version.map(|version| (renamed.clone(), version)));
        }
    }
    next.former_names.push(own);
    next.former_names.dedup();
    Ok(())
}

/// A RESTORE takes each flow back. What it had read beyond that has already reached the streams over the table.
fn note_replays(restored: &mut Checkpoint, before: &Checkpoint, version: Version) {
    for (key, reached) in before.flows.iter().filter(|(key, _)| *key != PUSH_FLOW) {
        let state = restored.flows.entry(key.clone()).or_default();
        state.name.clone_from(&reached.name);
        state.replays.clone_from(&reached.replays);
        if state.sources != reached.sources || state.batches == 0 {
            state.replays.push(Replay {
                version,
                fingerprint: reached.fingerprint ^ reached.rules,
                sources: reached.sources.clone(),
            });
        }
    }
}
