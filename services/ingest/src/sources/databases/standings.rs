//! Where a journal's readers stand, and so which copies they wait for and which files they have had.

use std::collections::{BTreeMap, HashMap};

use alluvium_core::Result;
use alluvium_delta::{Commit, DataFile};
use alluvium_flow::position::{JournalPosition, Position};
use alluvium_flow::state::{JournalState, State};
use alluvium_flow::{Change, Checkpoints, Isolation, Lake};
use alluvium_worker::{Job, Outcome};
use futures::{StreamExt, TryStreamExt};

use super::book::{Book, Entry, Need, Reader};
use super::files;

pub(super) struct Standing {
    pub id: String,
    is_mirror: bool,
    position: Option<JournalPosition>,
    pub is_rebuild: bool,
    /// A full refresh is to take its place. Should that fail, it goes on.
    is_leaving: bool,
}

/// By the key of each table.
pub(super) struct Standings(BTreeMap<String, Vec<Standing>>);

async fn of_reader(lake: &Lake, reader: &Reader) -> Result<Vec<Standing>> {
    let (live, marker) = tokio::try_join!(lake.checkpoint_of(&reader.table), lake.rebuild_marker(&reader.table))?;
    let mut checkpoints = vec![(None, live)];
    if let Some(marker) = &marker {
        let rebuild = lake.rebuild(&reader.table, marker.generation)?;
        checkpoints.push((Some(marker.generation.0), rebuild.checkpoint(rebuild.latest().await?.as_deref()).await?));
    }
    let standing = |(rebuild, checkpoint): &(Option<i64>, std::sync::Arc<alluvium_flow::checkpoint::Checkpoint>)| {
        let flow = checkpoint.flows.get(&reader.flow);
        let position = match flow.and_then(|flow| flow.sources.get(&reader.source)) {
            Some(Position::Journal(position)) => Some(position.clone()),
            _ => None,
        };
        let (id, is_rebuild) = (reader.id(*rebuild), rebuild.is_some());
        let standing = Standing {
            id,
            is_mirror: reader.is_mirror,
            position,
            is_rebuild,
            is_leaving: marker.is_some() && !is_rebuild,
        };
        flow.is_none_or(|flow| !flow.finished).then_some(standing)
    };
    Ok(checkpoints.iter().filter_map(standing).collect())
}

impl Standings {
    pub async fn look(lake: &Lake, book: &Book) -> Result<Self> {
        let readers = book.tables.iter().flat_map(|(key, entry)| entry.readers.iter().map(move |reader| (key, reader)));
        let looks: Vec<_> = readers
            .map(|(key, reader)| async move { of_reader(lake, reader).await.map(|found| (key, found)) })
            .collect();
        let (mut looks, mut all) =
            (futures::stream::iter(looks).buffered(lake.root.at_once()), BTreeMap::<_, Vec<_>>::new());
        while let Some((key, found)) = looks.try_next().await? {
            all.entry(key.clone()).or_default().extend(found);
        }
        Ok(Self(all))
    }

    fn of<'a>(&'a self, key: &str, entry: &'a Entry) -> impl Iterator<Item = (&'a Standing, Need)> + use<'a> {
        self.0
            .get(key)
            .into_iter()
            .flatten()
            .map(|standing| (standing, entry.need(standing.is_mirror, standing.position.as_ref())))
    }

    /// Those that need a copy of the table, each with the one that will do.
    pub fn waiting<'a>(
        &'a self,
        key: &str,
        entry: &'a Entry,
    ) -> impl Iterator<Item = (&'a Standing, Option<&'a super::book::Copy>)> + use<'a> {
        let waits = |(standing, need): &(&Standing, Need)| {
            matches!(need, Need::Copy | Need::Repair) && !standing.is_leaving && entry.refusal.is_none()
        };
        self.of(key, entry)
            .filter(waits)
            .map(|(standing, need)| (standing, entry.copy_for(need, standing.is_mirror, &standing.id)))
    }

    /// Whether a copy has to be begun or finished. With `only_old`, one for a reader that has rows already.
    pub fn await_copies(&self, book: &Book, only_old: bool) -> bool {
        let mut waiting = book.tables.iter().flat_map(|(key, entry)| self.waiting(key, entry));
        waiting.any(|(standing, copy)| {
            !copy.is_some_and(|copy| copy.is_whole) && (standing.position.is_some() || !only_old)
        })
    }

    /// Whether the user has asked for a new start, or nobody would miss anything.
    pub fn allow_a_gap(&self) -> bool {
        let mut all = self.0.values().flatten();
        all.clone().all(|standing| standing.position.is_none()) || all.any(|standing| standing.is_rebuild)
    }

    /// The files that no reader needs. The book forgets them.
    pub fn trim(&self, book: &mut Book, files: impl IntoIterator<Item = DataFile>) -> Vec<DataFile> {
        let mut entries = HashMap::new();
        for (key, entry) in &mut book.tables {
            let had = |(standing, need): (&Standing, Need)| match need {
                Need::Events | Need::Repair => standing.position.as_ref().map(|position| position.time),
                Need::Copy => entry.copy_for(need, standing.is_mirror, &standing.id).map(|copy| copy.start),
                Need::Nothing => None,
            };
            let had = self.of(key, entry).filter_map(had).min().unwrap_or(i64::MAX);
            if self.waiting(key, entry).all(|(_, copy)| copy.is_none()) {
                entry.copy = None;
            }
            entries.insert(entry.id, (entry, had));
        }
        let is_spent = |file: &DataFile| {
            let Some((entry, had)) = file.version_in(files::TABLE).and_then(|id| entries.get_mut(&id)) else {
                return true;
            };
            match file.version_in(files::LAST) {
                Some(last) if last > *had => return false,
                Some(last) => entry.trimmed = entry.trimmed.max(last),
                None => return file.version_in(files::COPY) != entry.copy.as_ref().map(|copy| copy.start),
            }
            true
        };
        files.into_iter().filter(is_spent).collect()
    }
}

pub(super) fn live_files(job: &Job) -> impl Iterator<Item = DataFile> {
    job.snapshot.iter().flat_map(|snapshot| snapshot.files()).map(|file| DataFile::clone(&file))
}

/// For a purge, which cannot wait for the journal's next batch.
pub async fn trim_alone(job: &Job) -> Result<Outcome> {
    let (mut book, state) = (Book::of(&job.checkpoint.state)?, &job.checkpoint.state);
    let removed = Standings::look(&job.worker.lake, &book).await?.trim(&mut book, live_files(job));
    let journal =
        Some(JournalState { content: serde_json::to_value(&book)?, ..state.journal.clone().unwrap_or_default() });
    let change = Change {
        removed,
        state: Some(State { journal, ..state.clone() }),
        ..Change::new(Commit::RETENTION, Isolation::Table)
    };
    Ok(job.outcome(Some(change).filter(Change::changes_rows), Default::default()))
}
