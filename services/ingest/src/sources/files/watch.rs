//! Hears from the operating system when local folders change. All folders share one watcher, since a user may have only few.
//!
//! Events only make a file known sooner. Whatever they miss, the next listing finds.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::folder::Folder;

/// Beyond this many, listing the folder is as quick as looking at each.
const MAX_TOUCHES: usize = 50_000;

/// The last thing that happened to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Touch {
    /// It was moved into place, so it is complete.
    Renamed,
    /// It was written to, and has not been closed since.
    Writing,
    Other,
}

type Feeds = Mutex<Vec<Weak<Feed>>>;

#[derive(Default)]
pub struct Watcher {
    feeds: Arc<Feeds>,
    /// With the folders that it watches.
    inner: Mutex<Option<(RecommendedWatcher, Vec<PathBuf>)>>,
}

/// The events of one source.
pub struct Feed {
    root: PathBuf,
    folder: Arc<Folder>,
    /// `None` if events were lost.
    touches: Mutex<Option<HashMap<String, Touch>>>,
    pub woken: Notify,
}

impl Watcher {
    /// `None` if the folder has to be polled.
    pub async fn subscribe(self: &Arc<Self>, folder: &Arc<Folder>) -> Option<Arc<Feed>> {
        let root = folder.base.on_disk()?.canonicalize().ok()?;
        let feed = Arc::new(Feed {
            root: root.clone(),
            folder: folder.clone(),
            touches: Mutex::new(Some(HashMap::new())),
            woken: Notify::new(),
        });
        self.feeds.lock().push(Arc::downgrade(&feed));
        let watcher = self.clone();
        let watched = tokio::task::spawn_blocking(move || watcher.watch(root)).await.ok()?;
        watched
            .inspect_err(|error| tracing::warn!("{} cannot be watched, and is polled: {error}", folder.base))
            .ok()?;
        Some(feed)
    }

    fn watch(&self, root: PathBuf) -> notify::Result<()> {
        let mut inner = self.inner.lock();
        let (watcher, roots) = match &mut *inner {
            Some(inner) => inner,
            empty => {
                let feeds = self.feeds.clone();
                empty.insert((notify::recommended_watcher(move |event| deliver(&feeds, event))?, Vec::new()))
            }
        };
        let live: Vec<_> = self.feeds.lock().iter().filter_map(Weak::upgrade).collect();
        let is_unused =
            |old: &mut PathBuf| !live.iter().any(|feed| feed.root.starts_with(&old) || old.starts_with(&feed.root));
        // A folder that is gone cannot be unwatched, and need not be.
        roots.extract_if(.., is_unused).for_each(|old| drop(watcher.unwatch(&old)));
        watcher.watch(&root, RecursiveMode::Recursive)?;
        roots.retain(|old| *old != root);
        roots.push(root);
        Ok(())
    }
}

fn deliver(feeds: &Feeds, event: notify::Result<Event>) {
    let event = event.ok().filter(|event| !event.need_rescan());
    let touch = match event.as_ref().map(|event| event.kind) {
        Some(EventKind::Access(AccessKind::Close(AccessMode::Write))) => Touch::Other,
        Some(EventKind::Access(_)) => return,
        Some(EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Both | RenameMode::Any))) => {
            Touch::Renamed
        }
        // Only Linux says when the file is closed again.
        Some(EventKind::Modify(ModifyKind::Data(_))) if cfg!(target_os = "linux") => Touch::Writing,
        _ => Touch::Other,
    };
    feeds.lock().retain(|feed| {
        let Some(feed) = feed.upgrade() else { return false };
        match &event {
            Some(event) => event
                .paths
                .iter()
                .filter_map(|path| path.strip_prefix(&feed.root).ok()?.to_str())
                .for_each(|path| feed.add(path, touch)),
            None => feed.add("", touch),
        }
        true
    });
}

impl Feed {
    /// The empty path stands for anything at all.
    fn add(&self, path: &str, touch: Touch) {
        if !path.is_empty() && !self.folder.may_hold(path) {
            return;
        }
        match &mut *self.touches.lock() {
            Some(touches) if !path.is_empty() && touches.len() < MAX_TOUCHES => {
                _ = touches.insert(path.to_owned(), touch)
            }
            lost => *lost = None,
        }
        if touch != Touch::Writing {
            self.woken.notify_one();
        }
    }

    /// What has happened since the last call. `None` if some of it is not known.
    pub fn take(&self) -> Option<HashMap<String, Touch>> {
        self.touches.lock().replace(HashMap::new())
    }
}
