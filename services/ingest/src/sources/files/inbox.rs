//! The files of a stream that its ledger may lack. The folder is listed once for an update, and not once for each batch.
//!
//! This is only a cache: the ledger decides what is read, and a new listing can always replace it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_api::v1::TaskKind;
use alluvium_core::{Result, world};
use alluvium_worker::{FlowJob, Worker};

use super::Listed;
use super::folder::Folder;
use super::notices::Notices;
use super::unfinished::{Writers, age};
use super::watch::{Feed, Touch, Watcher};

/// How long a file that its writer holds open must stay unchanged, unless `settleTime` is given.
const OPEN_FILE_TIME: Duration = Duration::from_secs(30);
/// How long it is trusted which files are open for writing.
const WRITERS_LIFE: Duration = Duration::from_millis(500);
/// A new folder is watched only a moment after it appears, so it is looked at again.
const NEW_FOLDER_TIME: Duration = Duration::from_millis(250);

const NOTICE_WAIT: Duration = Duration::from_secs(2);
const HEADS_AT_ONCE: usize = 32;

pub struct Inbox {
    pub folder: Arc<Folder>,
    pending: foldhash::HashMap<String, Pending>,
    /// `None` until there is a listing to rely on.
    listing: Option<Listing>,
    pub feed: Option<Arc<Feed>>,
    new_folders: Vec<(Instant, String)>,
    notices: Option<Notices>,
    writers: Option<(Instant, Writers)>,
    /// With notifications, when the listing was made that the checkpoint does not know of yet, in milliseconds.
    pub backfill: Option<i64>,
}

struct Listing {
    update: String,
    /// The table's generation and the flow's batches. If they go back, files that were dropped from here count again.
    progress: (alluvium_core::Generation, u64),
    next_due: Instant,
}

struct Pending {
    file: Listed,
    touch: Touch,
    /// When it was first seen as it is.
    seen: Instant,
}

impl Pending {
    /// The entry for an object in a store.
    fn whole(file: Listed) -> (String, Self) {
        (file.path.clone(), Self { file, touch: Touch::Other, seen: Instant::now() })
    }
}

pub fn is_continuous(job: &FlowJob) -> bool {
    job.task.continuous || job.task.kind() == TaskKind::Watch
}

impl Inbox {
    pub fn new(worker: &Worker, folder: Arc<Folder>) -> Result<Self> {
        let (notices, pending) = (Notices::open(worker, &folder)?, Default::default());
        Ok(Self {
            folder,
            pending,
            listing: None,
            feed: None,
            new_folders: Vec::new(),
            notices,
            writers: None,
            backfill: None,
        })
    }

    pub fn forget_listing(&mut self) {
        self.listing = None;
    }

    /// Brings the inbox up to date, and drops the files that `is_news` refuses.
    /// `listed` is when the checkpoint says that a listing was last read to its end.
    pub async fn refresh(
        &mut self,
        job: &FlowJob,
        watcher: &Arc<Watcher>,
        listed: Option<i64>,
        rotated: &[String],
        is_news: impl Fn(&Listed) -> bool,
    ) -> Result<()> {
        let progress = (job.checkpoint.generation, job.before.batches);
        let has_notices = self.has_notices();
        let holds = |listing: &Listing| {
            let is_recent = !is_continuous(job) || has_notices || Instant::now() < listing.next_due;
            listing.update == job.task.update_id
                && listing.progress.0 == progress.0
                && listing.progress.1 <= progress.1
                && is_recent
        };
        // It is put back at the end, so work that is dropped halfway leads to a new listing.
        let listing = self.listing.take().filter(holds);
        let touches = self.feed.as_ref().map_or(Some(HashMap::new()), |feed| feed.take());
        if touches.is_none() || !is_continuous(job) {
            self.feed = None;
        }
        let next_due = match (listing, touches) {
            (listing, _) if self.notices.is_some() => self.hear(job, listed, listing.is_none(), &is_news).await?,
            (Some(listing), Some(touches)) if touches.is_empty() || self.folder.marker.is_none() => {
                self.follow(touches).await?;
                listing.next_due
            }
            (_, touches) => self.list(job, watcher, &touches.unwrap_or_default(), &is_news).await?,
        };
        for path in rotated {
            let mut before = self.pending.remove_entry(path).into_iter().collect();
            self.folder.stat(path).into_iter().for_each(|file| self.add(file, &mut before, &HashMap::new()));
        }
        self.pending.retain(|_, pending| is_news(&pending.file));
        if self.writers.as_ref().is_none_or(|(found, _)| found.elapsed() > WRITERS_LIFE) {
            let in_doubt = self.pending.values().filter(|pending| pending.touch != Touch::Renamed);
            self.writers = Some((Instant::now(), Writers::among(in_doubt.map(|pending| &pending.file)).await));
        }
        if let Some(notices) = &mut self.notices {
            notices.acknowledge(|path| self.pending.contains_key(path)).await?;
        }
        self.listing = Some(Listing { update: job.task.update_id.clone(), progress, next_due });
        Ok(())
    }

    /// Takes in the notifications, and lists the folder only if that is due. Returns when to do so again.
    async fn hear(
        &mut self,
        job: &FlowJob,
        listed: Option<i64>,
        is_stale: bool,
        is_news: impl Fn(&Listed) -> bool,
    ) -> Result<Instant> {
        let is_triggered = !is_continuous(job);
        let Some(notices) = self.notices.as_mut().filter(|_| is_stale || !is_triggered) else {
            return Ok(Instant::now());
        };
        let is_idle = job.task.kind() == TaskKind::Watch && self.pending.is_empty();
        let mut paths =
            notices.receive(if is_idle || is_triggered { NOTICE_WAIT } else { Duration::ZERO }, is_stale).await?;
        self.backfill = self.backfill.filter(|ours| listed < Some(*ours));
        if notices.needs_listing(listed) && (self.backfill.is_none() || is_triggered) {
            let start = world::now_millis();
            self.pending = self.folder.list().await?.into_iter().filter(is_news).map(Pending::whole).collect();
            self.backfill = Some(start);
        } else if is_stale {
            paths.extend(self.pending.keys().cloned());
        }
        for paths in paths.chunks(HEADS_AT_ONCE) {
            let there = self.folder.look_at(paths.to_vec()).await?;
            paths.iter().for_each(|path| drop(self.pending.remove(path)));
            self.pending.extend(there.into_iter().filter(|file| self.folder.accepts(file)).map(Pending::whole));
        }
        Ok(Instant::now() + self.folder.poll_interval.unwrap_or_default())
    }

    /// Takes in these files, of which neither a notification nor a watch will tell.
    pub async fn look_for(&mut self, mut paths: Vec<String>) -> Result<()> {
        paths.retain(|path| !self.pending.contains_key(path));
        if !paths.is_empty() {
            let there = self.folder.look_at(paths).await?;
            self.pending.extend(there.into_iter().filter(|file| self.folder.accepts(file)).map(Pending::whole));
        }
        Ok(())
    }

    /// Notifications are deleted by the task after the one that reads their files.
    pub fn has_notices(&self) -> bool {
        self.notices.is_some()
    }

    /// Returns when to list again.
    async fn list(
        &mut self,
        job: &FlowJob,
        watcher: &Arc<Watcher>,
        touches: &HashMap<String, Touch>,
        is_news: impl Fn(&Listed) -> bool,
    ) -> Result<Instant> {
        if is_continuous(job) && self.feed.is_none() {
            self.feed = watcher.subscribe(&self.folder).await;
        }
        let (start, mut found) = (Instant::now(), self.folder.list().await?);
        found.retain(is_news);
        let pause = self.folder.pause_after(start.elapsed(), self.feed.is_some());
        if !is_continuous(job) {
            // Local files that were written after the update began are left to the next.
            // A time in the future comes from another machine's clock, and says nothing.
            let start = job.task.update_start;
            found.retain(|file| start == 0 || file.touched <= start || age(file.touched).is_none());
        }
        self.writers = None;
        let mut before = std::mem::take(&mut self.pending);
        found.into_iter().for_each(|file| self.add(file, &mut before, touches));
        self.new_folders.clear();
        Ok(Instant::now() + pause)
    }

    async fn follow(&mut self, touches: HashMap<String, Touch>) -> Result<()> {
        let due = self.new_folders.extract_if(.., |(due, _)| *due <= Instant::now());
        let paths: Vec<_> = due.map(|(_, path)| path).chain(touches.keys().cloned()).collect();
        if paths.is_empty() {
            return Ok(());
        }
        let mut before = touches.keys().filter_map(|path| self.pending.remove_entry(path)).collect();
        let root = self.folder.base.on_disk().unwrap_or_default();
        let folders = touches.keys().filter(|path| root.join(path).is_dir());
        self.new_folders.extend(folders.map(|path| (Instant::now() + NEW_FOLDER_TIME, path.clone())));
        for file in self.folder.look_at(paths).await? {
            if self.folder.accepts(&file) {
                self.add(file, &mut before, &touches);
            }
        }
        Ok(())
    }

    /// A file that is as it was `before` keeps what was known about it.
    fn add(&mut self, file: Listed, before: &mut foldhash::HashMap<String, Pending>, touches: &HashMap<String, Touch>) {
        let known = before.remove(&file.path).or_else(|| self.pending.remove(&file.path));
        let (touch, seen) = match known {
            Some(known) if known.file.is_same(&file) => (known.touch, known.seen),
            Some(Pending { touch: Touch::Writing, .. }) => (Touch::Writing, Instant::now()),
            _ => (Touch::Other, Instant::now()),
        };
        let in_renamed_folder =
            file.path.match_indices('/').any(|(at, _)| touches.get(&file.path[..at]) == Some(&Touch::Renamed));
        let touch = touches.get(&file.path).copied().unwrap_or(if in_renamed_folder { Touch::Renamed } else { touch });
        self.pending.insert(file.path.clone(), Pending { file, touch, seen });
    }

    /// The files that can be read now, in order of arrival; those that cannot, and why; and when to look again.
    pub fn sort(&self, job: &FlowJob) -> (Vec<&Listed>, Vec<(&Listed, &'static str)>, Instant) {
        let (mut ready, mut waiting) = (Vec::new(), Vec::new());
        let rechecks = self.new_folders.iter().map(|(due, _)| *due);
        let mut due =
            rechecks.chain(self.listing.as_ref().map(|listing| listing.next_due)).min().unwrap_or_else(Instant::now);
        for pending in self.pending.values() {
            match self.time_to_wait(pending, is_continuous(job)) {
                Some((wait, why)) => {
                    due = due.min(Instant::now() + wait);
                    waiting.push((&pending.file, why));
                }
                None => ready.push(&pending.file),
            }
        }
        self.folder.sort(&mut ready);
        (ready, waiting, due)
    }

    /// An object in a store appears whole. A local file may still be being written.
    fn time_to_wait(&self, pending: &Pending, is_continuous: bool) -> Option<(Duration, &'static str)> {
        let Pending { file, touch, seen } = pending;
        if file.touched == 0 || *touch == Touch::Renamed {
            return None;
        }
        let is_open = *touch == Touch::Writing && self.folder.files.options.text("settleTime").is_none();
        let quiet = age(file.touched).unwrap_or_default().max(seen.elapsed());
        let settling =
            if is_open { OPEN_FILE_TIME } else { self.folder.settle_time }.checked_sub(quiet).filter(|_| is_continuous);
        let unfinished =
            || self.folder.unfinished(file, self.writers.as_ref().map_or(&Writers::default(), |(_, writers)| writers));
        settling.map(|wait| (wait, "it has just been written")).or_else(unfinished)
    }
}
