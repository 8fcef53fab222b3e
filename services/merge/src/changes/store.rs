//! The target's stored rows, visible and remembered: reading those that a chunk of events needs, and writing its edits.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_cdc::{Edits, Events, Hit, Model, Need, SEQUENCE, Stored};
use alluvium_core::{Result, rows, world};
use alluvium_delta::{Bound, DataFile, Editor, Lookup, Place, Reader, Writer};
use alluvium_flow::Change;
use alluvium_worker::{Completer, FlowJob};
use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, is_not_null, not, sort_limit, take_record_batch};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::lookup::Index;
use super::target::Target;
use super::warnings::Warnings;

/// On the state files that hold deletes and nothing else, so that they can expire without being read.
const TOMBSTONES: &str = "alluvium.tombstones";
const TOMBSTONE_AGE: &str = "pipelines.cdc.tombstoneGCThresholdInSeconds";
/// About this many rows can be found with the memory that it takes to read one.
const PLACES_FOR_A_ROW: usize = 2;

pub(super) struct Store {
    pub index: Index,
    /// The table's columns and the hidden ones.
    schema: SchemaRef,
    /// Adds the generated columns and enforces the constraints.
    pub completer: Completer,
    visible: Editor,
    remembered: Editor,
    tombstones: Writer,
    /// State files that other replicas wrote.
    shared: Vec<DataFile>,
}

impl Store {
    pub fn new(job: &FlowJob, target: &Target) -> Result<Self> {
        let (declared, model) = (&target.declared, &target.model);
        let (reader, layout) = (job.reader(&declared.shape), declared.layout(job)?);
        let mut files = job.snapshot.as_ref().map(|snapshot| snapshot.files()).unwrap_or_default();
        let visible_files = files.len();
        // In type 2 a delete is part of the history, and never expires.
        let age = declared.shape.properties().count(TOMBSTONE_AGE).filter(|_| !model.history);
        files.extend(declared.state.files.iter().filter(|file| !has_expired(file, age)).cloned().map(Arc::new));

        let is_given =
            |field: &&Arc<arrow::datatypes::Field>| rows::position(model.payload.fields(), field.name()).is_some();
        let payload = declared.shape.schema.fields().iter().filter(is_given).map(|field| field.as_ref().clone());
        let bounds =
            [alluvium_cdc::START_AT, alluvium_cdc::END_AT].map(|name| rows::field(name, target.sequence_type.clone()));
        let given = rows::schema(payload.chain(bounds.into_iter().filter(|_| model.history)));
        let keys = model.keys.iter().map(|key| model.payload.field(*key).clone()).collect();
        let sequence = rows::field(SEQUENCE, target.sequence_type.clone());
        Ok(Self {
            index: Index {
                stored: Lookup { reader: reader.clone(), files },
                visible_files,
                keys,
                sequence,
                history: model.history,
            },
            schema: layout.schema(),
            completer: Completer::new(job.env, &declared.shape, &declared.state, &given)?,
            visible: Editor::new(reader.clone(), layout.clone()),
            remembered: Editor::new(reader, layout.clone().of_state()),
            tombstones: Writer::new(layout.of_state()),
            shared: Vec::new(),
        })
    }

    pub fn for_a_share(mut self) -> Self {
        self.visible.is_one_of_several = true;
        self
    }

    /// The stored rows of the events' keys. `None` if finding them takes more memory than reading `limit` rows.
    pub async fn find(&self, model: &Model, events: &Events, limit: usize) -> Result<Option<Vec<(Place, usize)>>> {
        if self.index.stored.files.is_empty() {
            return Ok(Some(Vec::new()));
        }
        self.index.find(events.keys(model)?, limit.saturating_mul(PLACES_FOR_A_ROW)).await
    }

    pub async fn sequences(&self, found: &[(Place, usize)]) -> Result<ArrayRef> {
        let (places, wanted) =
            (found.iter().map(|(place, _)| *place).collect_vec(), rows::schema([self.index.sequence.clone()]));
        Ok(self.index.read(&places, &wanted, Vec::new()).await?.0.column(0).clone())
    }

    /// Those of the rows whose values the events need.
    pub async fn needed(
        &mut self,
        model: &Model,
        events: &Events,
        found: Vec<(Place, usize)>,
    ) -> Result<Vec<(Place, usize)>> {
        // The change feed shows the values of every row that goes.
        // And a row that takes another's place takes its identity.
        let keeps_values = self.visible.has_feed() || !self.completer.identities.is_empty();
        let needs_all = found.is_empty() || events.has_floats() || (!model.history && keeps_values);
        if needs_all { Ok(found) } else { self.narrow(model, events, found).await }
    }

    /// Returns a row of the events whose key is twice in its snapshot, if there is one.
    pub async fn apply(
        &mut self,
        model: &Model,
        events: &Events,
        found: &[(Place, usize)],
        warnings: &mut Warnings,
    ) -> Result<Option<usize>> {
        let places = found.iter().map(|(place, _)| *place).collect_vec();
        let (rows, _) = self.index.read(&places, &self.schema, Vec::new()).await?;
        let hits =
            found.iter().map(|(place, key)| Hit { key: *key, visible: self.index.is_visible(*place), sequence: None });
        let stored = Stored { rows, hits: hits.collect() };

        let edits = alluvium_cdc::apply(model, events, &stored)?;
        warnings.conflicts += edits.conflicts;
        if edits.duplicate.is_none() {
            self.remove(&edits.removed.iter().map(|(row, _)| places[*row]).collect_vec());
            self.write(&edits, &stored).await?;
        }
        Ok(edits.duplicate)
    }

    /// Each file is sorted, so this must come before keys that are lower than those so far.
    pub async fn start_again(&mut self) -> Result<()> {
        self.visible.end_files().await
    }

    /// Removes the rows that are superseded whatever they hold, and returns those whose values are needed.
    async fn narrow(
        &mut self,
        model: &Model,
        events: &Events,
        found: Vec<(Place, usize)>,
    ) -> Result<Vec<(Place, usize)>> {
        let by_key = (0..found.len()).sorted_by_key(|row| found[*row].1).collect_vec();
        let runs = by_key.chunk_by(|a, b| found[*a].1 == found[*b].1);
        // In type 2, a key's only row is needed whatever its sequence.
        let in_doubt =
            runs.filter(|run| !model.history || run.len() > 1).flatten().map(|row| found[*row].0).sorted_unstable();
        let wanted = rows::schema([self.index.sequence.clone()]);
        let (sequences, read) = self.index.read(&in_doubt.collect_vec(), &wanted, not_older(model, events)).await?;

        let hit = |row: &usize| {
            let (place, key) = found[*row];
            Hit { key, visible: self.index.is_visible(place), sequence: read.binary_search(&place).ok() }
        };
        let needs = alluvium_cdc::needs(model, events, &by_key.iter().map(hit).collect_vec(), sequences.column(0))?;
        let with = |wanted: Need| {
            let rows = by_key.iter().zip(&needs).filter(move |(_, need)| **need == wanted);
            rows.map(|(row, _)| *row).sorted_unstable().map(|row| found[row])
        };
        self.remove(&with(Need::Superseded).map(|(place, _)| place).collect_vec());
        Ok(with(Need::Values).collect())
    }

    /// `places` are in order.
    fn remove(&mut self, places: &[Place]) {
        for places in places.chunk_by(|a, b| a.file == b.file) {
            let editor = if self.index.is_visible(places[0]) { &mut self.visible } else { &mut self.remembered };
            editor.delete(&self.index.stored.files[places[0].file as usize], places.iter().map(|place| place.position));
        }
    }

    async fn write(&mut self, edits: &Edits, stored: &Stored) -> Result<()> {
        let count = edits.shown.num_rows();
        let (given, hidden) = edits.shown.columns().split_at(edits.shown.num_columns() - 2);
        let complete = self.completer.complete(&edits.shown.project(&(0..given.len()).collect_vec())?)?;
        let mut columns = [complete.columns(), hidden].concat();
        for place in self.completer.identities.keys().filter_map(|name| rows::position(self.schema.fields(), name)) {
            let old = arrow::compute::take(stored.rows.column(place), &edits.replaced, None)?;
            columns[place] = arrow::compute::kernels::zip::zip(&is_not_null(&old)?, &old, &columns[place])?;
        }
        let shown = rows::batch(&self.schema, columns, count)?;
        self.visible.insert(&shown).await?;
        self.remembered.insert(&edits.remembered).await?;
        self.tombstones.write(&edits.tombstones).await?;
        if self.visible.has_feed() {
            self.publish(edits, stored, &shown).await?;
        }
        Ok(())
    }

    async fn publish(&mut self, edits: &Edits, stored: &Stored, shown: &RecordBatch) -> Result<()> {
        for (replaced, label) in [(false, "delete"), (true, "update_preimage")] {
            let gone =
                edits.removed.iter().filter(|(row, is_replaced)| stored.hits[*row].visible && *is_replaced == replaced);
            let gone = UInt32Array::from_iter_values(gone.map(|(row, _)| *row as u32));
            self.visible.publish(&take_record_batch(&stored.rows, &gone)?, label).await?;
        }
        let replaces = is_not_null(&edits.replaced)?;
        self.visible.publish(&filter_record_batch(shown, &replaces)?, "update_postimage").await?;
        self.visible.publish(&filter_record_batch(shown, &not(&replaces)?)?, "insert").await
    }

    /// Makes the deletes of another replica's part of the batch its own, and adds that part's new rows to `written`.
    pub async fn take_in(&mut self, mut part: Change, written: &mut Change) -> Result<()> {
        let (reader, mut state) = (&self.index.stored.reader, part.state.take().unwrap_or_default().files);
        let (visible, remembered) = self.index.stored.files.split_at(self.index.visible_files);
        let removed: HashSet<_> = part.removed.iter().map(|file| &file.path).collect();
        for file in visible.iter().filter(|file| removed.contains(&file.path)) {
            self.visible
                .delete(file, deleted(reader, file, part.kept.iter().find(|kept| kept.path == file.path)).await?);
        }
        for file in remembered {
            let after = state.iter().position(|after| after.path == file.path).map(|index| state.remove(index));
            if after.as_ref().is_none_or(|after| after.deletion_vector != file.deletion_vector) {
                self.remembered.delete(file, deleted(reader, file, after.as_ref()).await?);
            }
        }
        self.shared.append(&mut state);
        written.append(part);
        Ok(())
    }

    /// Adds the table's files to `change`, and returns the state's.
    pub async fn finish(self, change: &mut Change) -> Result<Vec<DataFile>> {
        let (visible, mut state, mut tombstones) =
            tokio::try_join!(self.visible.finish(), self.remembered.finish(), self.tombstones.finish())?;
        change.take_in(visible);
        tombstones.iter_mut().for_each(|file| file.tag(TOMBSTONES));
        state.added.append(&mut tombstones);
        change.added.iter_mut().chain(&mut state.added).for_each(|file| file.tag(DataFile::SORTED));

        let before = self.index.stored.files[self.index.visible_files..].iter().map(|file| DataFile::clone(file));
        let untouched = before.filter(|file| state.removed.iter().all(|removed| removed.path != file.path));
        Ok(untouched.chain(state.kept).chain(state.added).chain(self.shared).collect())
    }
}

/// The positions that are gone from `file`, given what has become of it.
async fn deleted(
    reader: &Reader,
    file: &DataFile,
    after: Option<&DataFile>,
) -> Result<Box<dyn Iterator<Item = u64> + Send>> {
    Ok(match after {
        Some(after) => Box::new(after.deleted(&reader.root, &reader.meter).await?.into_iter()),
        None => Box::new(0..reader.physical_rows(file).await?),
    })
}

fn has_expired(file: &DataFile, seconds: Option<u64>) -> bool {
    let age = file.modification_time.and_then(|written| u64::try_from(world::now_millis() - written).ok());
    file.has(TOMBSTONES) && age.zip(seconds).is_some_and(|(millis, seconds)| millis / 1000 >= seconds)
}

/// In type 1, events that come in order are newer than whole row groups, whose sequences then need not be read.
fn not_older(model: &Model, events: &Events) -> Vec<Bound> {
    let sequences = events.sequences();
    if model.history || model.truncated.is_some() || sequences.null_count() > 0 || sequences.data_type().is_nested() {
        return Vec::new();
    }
    let lowest = sort_limit(sequences, None, Some(1)).ok();
    lowest.and_then(|lowest| Bound::at_least(SEQUENCE, &lowest)).into_iter().collect()
}
