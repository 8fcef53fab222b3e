//! A Delta table. It remembers its last few snapshots, so the next one costs only the commits in between.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_api::{Error, Result};
use object_store::ObjectMeta;
use parking_lot::Mutex;

use crate::checkpoint::Checkpoint;
use crate::replay::{Listing, Log};
use crate::snapshot::Replay;
use crate::{Location, Snapshot, Version};

/// Asking for the next commit cannot show a gap behind it, so the log is listed again this often.
const RELIST: Duration = Duration::from_secs(60);

const REMEMBERED: usize = 3;

/// A checkpoint with its id.
type Numbered = (i64, Arc<Checkpoint>);

/// One way to reach a table. Those that lead to the same log share what they know of it.
pub struct Table {
    /// For messages.
    pub name: String,
    pub root: Location,
    pub(crate) log: Log,
    known: Arc<tokio::sync::Mutex<Known>>,
    pub(crate) last_checkpoint: Arc<Mutex<Option<Numbered>>>,
}

#[derive(Default)]
struct Known {
    /// The newest last.
    snapshots: VecDeque<Arc<Snapshot>>,
    /// The newest snapshot's commit. If that changes, the table was dropped and made again.
    witness: Option<ObjectMeta>,
    listed: Option<Instant>,
}

impl Table {
    /// `home` is the folder that holds `_delta_log`. It is `root`, except during a full refresh.
    pub(crate) fn new(name: String, root: Location, home: &Location) -> Result<Self> {
        Ok(Self {
            name,
            root,
            log: Log(home.child("_delta_log")?),
            known: Default::default(),
            last_checkpoint: Default::default(),
        })
    }

    /// The same table under another name, and through another store.
    pub(crate) fn alias(&self, name: String, root: Location) -> Self {
        let log = Log(root.at(self.log.0.path().clone()));
        Self { name, root, log, known: self.known.clone(), last_checkpoint: self.last_checkpoint.clone() }
    }

    /// `None` if there is no table.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        let mut known = self.known.lock().await;
        self.refresh(&mut known).await.map_err(|error| error.context(format!("table `{}`", self.name)))?;
        Ok(known.snapshots.back().cloned())
    }

    pub async fn existing(&self) -> Result<Arc<Snapshot>> {
        self.latest().await?.ok_or_else(|| self.absent())
    }

    pub fn absent(&self) -> Error {
        Error::new(alluvium_api::Kind::NotFound, format!("there is no table `{}` at {}", self.name, self.root))
    }

    pub async fn at(&self, version: Version) -> Result<Arc<Snapshot>> {
        self.existing().await?;
        if let Some(snapshot) = self.known.lock().await.snapshots.iter().find(|snapshot| snapshot.version == version) {
            return Ok(snapshot.clone());
        }
        let loaded = self
            .log
            .load(Some(version))
            .await
            .map_err(|error| error.context(format!("version {version} of `{}`", self.name)))?;
        loaded.map(Arc::new).ok_or_else(|| self.absent())
    }

    /// The commits and checkpoints that the log still has.
    pub async fn listing(&self) -> Result<Listing> {
        self.log.list(0).await
    }

    async fn refresh(&self, known: &mut Known) -> Result<()> {
        let newest = known.snapshots.back().cloned();
        let unchanged = match &newest {
            Some(newest) => {
                known.witness.is_some() && self.log.commit_file(newest.version)?.head().await? == known.witness
            }
            None => false,
        };
        let next = match newest.filter(|_| unchanged) {
            Some(newest) => match self.advance(&newest, known).await? {
                Some(next) => next,
                None => return Ok(()),
            },
            None => {
                *known = Known { listed: Some(Instant::now()), ..Known::default() };
                let Some(loaded) = self.log.load(None).await? else { return Ok(()) };
                loaded
            }
        };
        known.witness = self.log.commit_file(next.version)?.head().await?;
        known.snapshots.push_back(Arc::new(next));
        if known.snapshots.len() > REMEMBERED {
            known.snapshots.pop_front();
        }
        Ok(())
    }

    /// `None` if nothing has been committed since `from`.
    async fn advance(&self, from: &Snapshot, known: &mut Known) -> Result<Option<Snapshot>> {
        let mut listed = None;
        if known.listed.is_none_or(|at| at.elapsed() > RELIST) {
            listed = self.log.list(from.version).await?.commits.into_keys().next_back();
        }
        let (mut version, mut replay) = (from.version, None);
        while let Some(actions) = self.log.read_commit(version + 1).await? {
            replay.get_or_insert_with(|| Replay::from(from)).apply(actions);
            version += 1;
        }
        match listed {
            Some(listed) if listed > version => return Err(self.log.missing(version + 1)),
            Some(_) => known.listed = Some(Instant::now()),
            None => {}
        }
        replay.map(|replay| replay.finish(version)).transpose()
    }
}
