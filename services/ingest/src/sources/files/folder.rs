//! Which files a source's path and options mean.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use alluvium_core::{Error, Result};
use alluvium_formats::time::{Zone, parse_timestamp};
use alluvium_pipeline::options::SNAPSHOT;
use alluvium_pipeline::{Files, Format};
use alluvium_store::Location;
use alluvium_worker::Worker;
use globset::{GlobBuilder, GlobSet};

use super::listing::{Walk, is_hidden};
use crate::decode::Reading;
use crate::formats;
use crate::listed::Listed;

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];
const SETTLE_TIME: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Folder {
    pub files: Files,
    /// The part of the path before any pattern. Files are known by their path from here on.
    pub base: Location,
    /// Set if the path names one file.
    only: Option<String>,
    pattern: Option<GlobSet>,
    name_pattern: Option<GlobSet>,
    /// How many levels of folders can hold a match.
    depth: usize,
    /// Without `recursiveFileLookup`, the most parts that a path may have besides `name=value` folders.
    most_parts: usize,
    /// The last listing showed the log of Spark's streaming sink.
    is_sink: AtomicBool,
    modified: std::ops::Range<i64>,
    pub marker: Option<String>,
    pub settle_time: Duration,
    pub poll_interval: Option<Duration>,
    zone: Zone,
    /// The path of the lake's tables, with a slash at its end, if they lie below `base`. And their folder on a disk.
    storage: (Option<String>, Option<(u64, u64)>),
    /// Young files whose reading showed that they are not all there.
    pub cut_short: parking_lot::Mutex<Vec<Listed>>,
}

impl Folder {
    pub async fn open(worker: &Worker, files: &Files, zone: Zone) -> Result<Arc<Self>> {
        Self::open_again(worker, files, zone, None).await
    }

    /// `known` is a file that was read from there before, which spares asking a store whether the path is a folder.
    pub async fn open_again(worker: &Worker, files: &Files, zone: Zone, known: Option<&str>) -> Result<Arc<Self>> {
        let options = &files.options;
        let zone = options.text("timeZone").map_or(Ok(zone), Zone::parse)?;
        let (path, pattern) = split_pattern(&files.path);
        let mut base = crate::aws::stores(worker, files)?.locate_for_sql(path)?;
        let mut only = None;
        let is_folder = base.is_remote() && known.is_some_and(|file| Some(file) != base.path().filename());
        if pattern.is_none() && !is_folder && is_file(&base, path).await? {
            only = base.path().filename().map(str::to_owned);
            base = base.at(base.path().parent().unwrap_or_default());
        }
        let time = |name: &str, default: i64| match options.text(name) {
            Some(text) => parse_timestamp(text).map(|time| time.instant(zone)).ok_or_else(|| {
                Error::invalid(format!("`{name}` must be a time such as `2024-03-01 12:00:00`, not `{text}`"))
            }),
            None => Ok(default),
        };
        let root = &worker.lake.root;
        let tables = if base.below(root).is_some() { root.child("tables")? } else { root.clone() };
        let below = tables.below(&base).filter(|path| !path.as_os_str().is_empty());
        let on_disk = tables.on_disk().and_then(|path| path.metadata().ok()).filter(|_| base.below(&tables).is_none());
        let folder = Self {
            storage: (
                below.map(|path| format!("{}/", path.display())),
                on_disk.map(|folder| (folder.dev(), folder.ino())),
            ),
            cut_short: Default::default(),
            files: files.clone(),
            base,
            depth: if only.is_some() { 0 } else { usize::MAX },
            most_parts: match options.flag("recursiveFileLookup")? {
                Some(false) if !pattern.is_some_and(|pattern| pattern.contains("**")) => {
                    pattern.map_or(0, |pattern| pattern.split('/').filter(|part| !part.contains('=')).count()) + 1
                }
                _ => usize::MAX,
            },
            is_sink: false.into(),
            only,
            pattern: pattern.map(|pattern| globs(&[pattern, &format!("{pattern}/**")])).transpose()?,
            name_pattern: options.text("pathGlobFilter").map(|pattern| globs(&[pattern])).transpose()?,
            modified: time("modifiedAfter", i64::MIN)?.saturating_add(1)..time("modifiedBefore", i64::MAX)?,
            marker: options.text("requireMarker").map(str::to_owned),
            settle_time: options.duration("settleTime")?.unwrap_or(SETTLE_TIME),
            poll_interval: options.duration("pollInterval")?,
            zone,
        };
        // Bad options are refused even while there is nothing to read.
        crate::formats::reading(files.format.unwrap_or(Format::Json), options, zone)?;
        Ok(Arc::new(folder))
    }

    /// `example` is a file of the source, whose name tells the format if no option does.
    pub fn reading(&self, example: Option<&str>) -> Result<Reading> {
        let format = self.files.format.or_else(|| example.map_or(Some(Format::Json), formats::by_name));
        let unknown = || {
            let error = Error::invalid(format!(
                "the name of {} does not tell its format",
                self.full_path(example.unwrap_or_default())
            ));
            error.with_help("say what it is, as in format => 'csv'")
        };
        crate::formats::reading(format.ok_or_else(unknown)?, &self.files.options, self.zone)
    }

    pub fn full_path(&self, relative: &str) -> String {
        format!("{}/{relative}", self.base.to_string().trim_end_matches('/'))
    }

    /// Whether a path could be that of a file of this source, or of a folder on the way to one.
    pub fn may_hold(&self, path: &str) -> bool {
        if self
            .storage
            .0
            .as_ref()
            .is_some_and(|storage| path.starts_with(storage) || storage.strip_suffix('/') == Some(path))
        {
            return false;
        }
        let is_marker = |name| self.marker.as_deref() == Some(name);
        self.only
            .as_ref()
            .map_or_else(|| !path.split('/').any(|name| is_hidden(name) && !is_marker(name)), |only| only == path)
    }

    /// An empty file has not been written yet.
    pub fn accepts(&self, file: &Listed) -> bool {
        self.may_hold(&file.path)
            && file.size > 0
            && (self.most_parts == usize::MAX
                || file.folder().split_terminator('/').filter(|part| !part.contains('=')).count() < self.most_parts)
            && self.marker.as_deref() != Some(file.name())
            && self.modified.contains(&file.modified)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&file.path))
            && self.name_pattern.as_ref().is_none_or(|pattern| pattern.is_match(file.name()))
    }

    /// The source's files, in no order.
    pub async fn list(self: &Arc<Self>) -> Result<Vec<Listed>> {
        Ok(self.list_with_markers().await?.0)
    }

    /// Also returns the markers of complete folders.
    pub async fn list_with_markers(self: &Arc<Self>) -> Result<(Vec<Listed>, Vec<Listed>)> {
        let mut found = self.list_all().await?;
        let tables = super::listing::delta_tables(&found);
        self.is_sink.store(self.only.is_none() && self.has_sink_log(&found), Ordering::Relaxed);
        let markers: Vec<_> = found.extract_if(.., |file| Some(file.name()) == self.marker_name()).collect();
        let is_marked = marked_by(&markers);
        found.retain(|file| self.accepts(file) && (self.marker.is_none() || is_marked(file)));
        self.refuse_tables(&tables, &found)?;
        if self.is_sink.load(Ordering::Relaxed) {
            self.keep_committed(&mut found).await?;
        }
        Ok((found, markers))
    }

    /// A snapshot heeds Spark's marker without being told to.
    fn marker_name(&self) -> Option<&str> {
        self.marker.as_deref().or(self.files.options.text(SNAPSHOT).map(|_| "_SUCCESS").filter(|_| self.only.is_none()))
    }

    pub fn is_full_load(&self, file: &Listed) -> bool {
        self.files.format == Some(Format::Dms) && file.is_full_load()
    }

    /// In order of arrival. DMS names its files in the order of their changes, which all follow the full load.
    pub fn sort<T: Borrow<Listed>>(&self, files: &mut [T]) {
        let is_dms = self.files.format == Some(Format::Dms);
        files.sort_unstable_by(|a, b| match (a.borrow(), b.borrow()) {
            (a, b) if is_dms => {
                (!self.is_full_load(a), a.name(), &a.path).cmp(&(!self.is_full_load(b), b.name(), &b.path))
            }
            (a, b) => (a.modified, &a.path).cmp(&(b.modified, &b.path)),
        });
    }

    /// A local file as it is now, whatever the patterns say.
    pub fn stat(&self, path: &str) -> Option<Listed> {
        let metadata = self.base.on_disk()?.join(path).metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(Listed::on_disk(path.to_owned(), &metadata))
    }

    /// All the files in the folder of a local file.
    pub fn beside(&self, file: &Listed) -> Vec<Listed> {
        let entries = self
            .base
            .on_disk()
            .and_then(|root| root.join(file.folder()).read_dir().ok())
            .into_iter()
            .flatten()
            .flatten();
        entries.filter_map(|entry| self.stat(&format!("{}{}", file.folder(), entry.file_name().to_str()?))).collect()
    }

    /// Every file, whatever the patterns and options say.
    async fn list_all(self: &Arc<Self>) -> Result<Vec<Listed>> {
        if self.base.on_disk().is_some_and(|root| !root.is_dir()) {
            let error = Error::failed(format!("there is no folder or file {}", self.base));
            return Err(error.with_help("check the path, or map it with --mount FROM=TO"));
        }
        if self.base.on_disk().is_some() || self.only.is_some() {
            return self.find(vec![self.only.clone().unwrap_or_default()]).await;
        }
        let objects = self.base.list_some(None, usize::MAX).await;
        let objects = objects.map_err(|error| error.context(format!("cannot list {}", self.base)))?;
        Ok(objects.iter().map(|object| Listed::in_store(&self.base.key_of(object), object)).collect())
    }

    /// The files at these paths, and on a disk those below them.
    pub async fn look_at(self: &Arc<Self>, paths: Vec<String>) -> Result<Vec<Listed>> {
        let mut found = self.find(paths).await?;
        if !found.is_empty() && self.only.is_none() && (self.is_sink.load(Ordering::Relaxed) || self.has_sink_log(&[]))
        {
            self.keep_committed(&mut found).await?;
        }
        Ok(found)
    }

    async fn find(self: &Arc<Self>, paths: Vec<String>) -> Result<Vec<Listed>> {
        let Some(root) = self.base.on_disk() else {
            let look = async |path: String| {
                Ok(self.base.child(&path)?.head().await?.map(|object| Listed::in_store(&path, &object)))
            };
            let found: Result<Vec<_>> = futures::future::try_join_all(paths.into_iter().map(look)).await;
            return Ok(found?.into_iter().flatten().collect());
        };
        let folder = self.clone();
        let walk = move || {
            let mut walk = Walk {
                marker: folder.marker_name(),
                depth: folder.depth,
                storage: folder.storage.1,
                found: Vec::new(),
            };
            paths.iter().try_for_each(|path| walk.add(&root, path)).map(|()| walk.found)
        };
        tokio::task::spawn_blocking(walk).await?
    }

    /// How long to wait before the next listing, given what the last one took. Waiting should cost next to nothing.
    pub fn pause_after(&self, listing: Duration, is_watched: bool) -> Duration {
        let (least, factor) = if is_watched { (10, 500) } else { (1, 20) };
        self.poll_interval.unwrap_or(Duration::from_secs(least).max(listing * factor)).max(Duration::from_millis(10))
    }
}

/// Tells whether one of the markers is in a file's folder, or in one above it.
pub fn marked_by(markers: &[Listed]) -> impl Fn(&Listed) -> bool + use<> {
    let marked: HashSet<_> = markers.iter().map(|marker| marker.folder().to_owned()).collect();
    move |file| marked.contains("") || file.path.match_indices('/').any(|(at, _)| marked.contains(&file.path[..=at]))
}

/// Splits a path before its first part that is a pattern. A local name that exists is no pattern.
fn split_pattern(path: &str) -> (&str, Option<&str>) {
    let is_literal =
        |at: usize| std::path::Path::new(&path[..path[at..].find('/').map_or(path.len(), |end| at + end)]).exists();
    match path.match_indices(GLOB_CHARACTERS).find(|(at, _)| !is_literal(*at)) {
        Some((at, _)) => {
            let (folder, pattern) = path.split_at(path[..at].rfind('/').map_or(0, |slash| slash + 1));
            (folder, Some(pattern.trim_end_matches('/')))
        }
        None => (path, None),
    }
}

async fn is_file(location: &Location, written: &str) -> Result<bool> {
    match location.on_disk() {
        Some(path) => Ok(path.is_file()),
        None if written.ends_with('/') || location.path().filename().is_none() => Ok(false),
        None => {
            Ok(location.head().await.map_err(|error| error.context(location))?.is_some_and(|object| object.size > 0))
        }
    }
}

fn globs(patterns: &[&str]) -> Result<GlobSet> {
    let globs =
        patterns.iter().map(|pattern| GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build());
    let set = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    set.map_err(|error| Error::invalid(format!("the pattern `{}` cannot be used: {}", patterns[0], error.kind())))
}
