//! A Delta table. It remembers its last few versions, so a caller asks the store only for what it cannot take on trust.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Kind, Result};
use alluvium_store::{Location, Tag};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::known::{Known, REMEMBERED};
use super::replay::{Listing, Log};
use crate::{Snapshot, Version};

/// Asking for the next commit cannot show a gap behind it, so the log is listed again this often.
const RELIST: Duration = Duration::from_secs(60);
/// A pinned version further ahead than this may be quicker to reach from a log checkpoint.
const MOST_STEPS: Version = 100;

/// One way to reach a table. Those that lead to the same log share what they know of it.
pub struct Table {
    /// For messages.
    pub name: String,
    pub root: Location,
    pub log: Log,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    known: Mutex<Arc<Known>>,
    /// Those who need news at the same time share one look at the log. Nobody else waits for this.
    looking: tokio::sync::Mutex<()>,
}

impl Table {
    /// `home` is the folder that holds `_delta_log`. It is `root`, except during a full refresh.
    pub fn new(name: String, root: Location, home: &Location) -> Result<Self> {
        Ok(Self { name, root, log: Log(home.child("_delta_log")?), shared: Arc::default() })
    }

    /// The same table under another name, and through another store.
    pub fn alias(&self, name: String, root: Location) -> Self {
        Self { name, log: Log(root.at(self.log.0.path().clone())), root, shared: self.shared.clone() }
    }

    pub(super) fn known(&self) -> Arc<Known> {
        self.shared.known.lock().clone()
    }

    /// Does nothing, and returns false, if something else has been learnt since `before`.
    fn learn(&self, before: &Arc<Known>, after: Known) -> bool {
        let mut known = self.shared.known.lock();
        Arc::ptr_eq(&known, before).then(|| *known = Arc::new(after)).is_some()
    }

    pub(super) fn revise(&self, change: impl FnOnce(&Known) -> Known) {
        let mut known = self.shared.known.lock();
        *known = Arc::new(change(&known));
    }

    /// Whether anyone else has the table, under any name.
    pub fn is_shared(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || Arc::strong_count(&self.shared) > 1
    }

    /// About how many bytes its snapshots take.
    pub fn memory(&self) -> usize {
        let file_bytes = |snapshot: &Snapshot| 600 + 100 * snapshot.shape.columns.len().min(32);
        self.last_seen().map_or(1 << 10, |snapshot| (64 << 10) + snapshot.file_count() * file_bytes(&snapshot))
    }

    /// For when the table's folder has been moved.
    pub fn forget(&self) {
        self.revise(|_| Known::default());
    }

    /// The newest version that this process has seen or written. It asks nothing of the store.
    pub fn last_seen(&self) -> Option<Arc<Snapshot>> {
        self.known().newest().cloned()
    }

    /// `None` if there is no table.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        self.latest_as_of(Instant::now()).await
    }

    /// A version that was the latest at some moment after `time`, and has all that this process has committed.
    pub async fn latest_as_of(&self, time: Instant) -> Result<Option<Arc<Snapshot>>> {
        let mut turn = None;
        loop {
            let known = self.known();
            if known.checked > Some(time) {
                return Ok(known.newest().cloned());
            } else if turn.is_none() {
                turn = Some(self.shared.looking.lock().await);
                continue;
            }
            let checked = Some(Instant::now());
            let found = self.look(&known).await.map_err(|error| error.context(format!("table `{}`", self.name)))?;
            let newest = found.newest().cloned();
            if self.learn(&known, Known { checked, ..found }) {
                return Ok(newest);
            }
        }
    }

    pub async fn existing(&self) -> Result<Arc<Snapshot>> {
        self.latest().await?.ok_or_else(|| self.absent())
    }

    pub fn absent(&self) -> Error {
        Error::new(Kind::NotFound, format!("there is no table `{}` at {}", self.name, self.root))
    }

    /// A version of the table as this process last saw it, so the caller should just have had a snapshot from it.
    pub async fn at(&self, version: Version) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = self.known().snapshot(version) {
            return Ok(snapshot);
        }
        let load = async {
            let loaded = self.log.load(Some(version), 0).await?;
            loaded.map(|(replay, ..)| replay.finish(version)).transpose()
        };
        let loaded = load.await.map_err(|error| error.context(format!("version {version} of `{}`", self.name)))?;
        loaded.map(Arc::new).ok_or_else(|| self.absent())
    }

    /// A version that the catalog has vouched for, with the table's id. It is trusted, and nothing else is looked for.
    /// `None` if there is no table.
    pub async fn pinned(&self, id: Option<&str>, version: Version) -> Result<Option<Arc<Snapshot>>> {
        let known = self.known();
        let Some(newest) = known.newest().filter(|it| Some(it.id()) == id && version - it.version <= MOST_STEPS) else {
            return if self.latest().await?.is_some() { self.at(version).await.map(Some) } else { Ok(None) };
        };
        if version <= newest.version {
            return self.at(version).await.map(Some);
        }
        let entries = self.log.read_commits(newest.version + 1..=version).try_collect().await;
        let next = match entries.and_then(|entries| Known::clone(&known).advanced(entries)) {
            Err(error) if error.kind == Kind::NotFound => return Box::pin(self.pinned(None, version)).await,
            next => next?,
        };
        let snapshot = next.newest().cloned();
        self.learn(&known, next);
        Ok(snapshot)
    }

    /// Whether the newest version that was seen is still in the log. It says nothing about later ones.
    pub async fn is_as_seen(&self) -> Result<bool> {
        self.still_has(&self.known()).await
    }

    /// The commits and checkpoints that the log still has.
    pub async fn listing(&self) -> Result<Listing> {
        self.log.list(0).await
    }

    pub(super) async fn tag_of(&self, version: Version) -> Result<Option<Tag>> {
        Ok(self.log.commit_file(version)?.head().await?.as_ref().map(Tag::of))
    }

    async fn still_has(&self, known: &Known) -> Result<bool> {
        let Some(newest) = known.newest().filter(|_| known.witness.is_some()) else { return Ok(false) };
        Ok(self.tag_of(newest.version).await? == known.witness)
    }

    async fn look(&self, known: &Known) -> Result<Known> {
        if let Some(newest) = known.newest() {
            let (is_same, next) = tokio::join!(self.still_has(known), self.advance(known, newest.version));
            if is_same? {
                return next;
            }
        }
        let listed = Some(Instant::now());
        let Some((replay, version, last)) = self.log.load(None, REMEMBERED).await? else { return Ok(Known::default()) };
        let known = Known::new(replay, version, last)?;
        let witness = if known.witness.is_some() { known.witness.clone() } else { self.tag_of(version).await? };
        Ok(Known { listed, witness, ..known })
    }

    async fn advance(&self, known: &Known, from: Version) -> Result<Known> {
        let (mut known, mut last_listed) = (known.clone(), None);
        if known.listed.is_none_or(|at| at.elapsed() > RELIST) {
            known.listed = Some(Instant::now());
            last_listed = self.log.list(from).await?.commits.into_keys().next_back();
        }
        // The more commits turn up, the more are asked for at once.
        let mut entries = Vec::new();
        loop {
            let (next, count) = (from + 1 + entries.len() as Version, entries.len().clamp(1, self.root.at_once()));
            let found = futures::future::try_join_all((next..).take(count).map(|it| self.log.read_commit(it))).await?;
            let is_end = found.iter().any(Option::is_none);
            entries.extend(found.into_iter().map_while(|entry| entry));
            if is_end {
                break;
            }
        }
        let version = from + entries.len() as Version;
        if last_listed > Some(version) { Err(self.log.missing(version + 1)) } else { known.advanced(entries) }
    }
}
