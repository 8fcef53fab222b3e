//! Lists the files below a folder, on a disk or in an object store.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use alluvium_api::{Error, Result};
use alluvium_sql::time::SECOND;
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

/// A file as it was when it was found.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Listed {
    /// From the source's folder on.
    pub path: String,
    pub size: u64,
    /// In microseconds.
    pub modified: i64,
    /// When a local file was last written or moved. No program can set this, as it can the modification time.
    #[serde(skip)]
    pub touched: i64,
    /// What a local file is known by under any name. 0 if the file system does not say when a file was made.
    pub identity: u64,
    /// An object's ETag, without quotes.
    pub tag: Option<String>,
    /// The text before this offset has been read already.
    pub from: u64,
    /// Set if the file is read only up to this length.
    pub until: Option<u64>,
}

/// A new file soon gets the inode of a deleted one, but not its time of birth.
pub fn identity(metadata: &Metadata) -> u64 {
    let born = metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    born.map_or(0, |born| twox_hash::XxHash3_64::oneshot_with_seed(metadata.ino(), &born.as_nanos().to_le_bytes()))
}

impl Listed {
    pub fn on_disk(path: String, metadata: &Metadata) -> Self {
        let micros = |seconds: i64, nanos: i64| seconds.saturating_mul(SECOND).saturating_add(nanos / 1000);
        let (modified, touched) =
            (micros(metadata.mtime(), metadata.mtime_nsec()), micros(metadata.ctime(), metadata.ctime_nsec()));
        Self { path, size: metadata.len(), modified, touched, identity: identity(metadata), ..Self::default() }
    }

    /// Whole seconds are all that a store gives both in a listing and for one object.
    pub fn in_store(path: &str, object: &ObjectMeta) -> Self {
        Self {
            path: path.to_owned(),
            size: object.size,
            modified: object.last_modified.timestamp() * SECOND,
            tag: object.e_tag.as_ref().map(|tag| tag.trim_matches('"').to_owned()),
            ..Self::default()
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.size, self.modified, &self.tag) == (other.size, other.modified, &other.tag)
    }

    /// As AWS DMS names them.
    pub fn is_full_load(&self) -> bool {
        self.name().starts_with("LOAD")
    }

    /// How much of it is read.
    pub fn length(&self) -> u64 {
        self.until.unwrap_or(self.size)
    }

    /// The path of its folder, with a slash at the end unless it is empty.
    pub fn folder(&self) -> &str {
        &self.path[..self.path.len() - self.name().len()]
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The `name=value` folders that the file is in, with Hive's escapes and its spelling of NULL.
    pub fn folder_values(&self) -> impl Iterator<Item = (String, Option<String>)> {
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let folders = self.folder().split('/');
        let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|(name, _)| !name.is_empty());
        pairs.map(move |(name, value)| {
            (decode(name), (!matches!(value, "" | "__HIVE_DEFAULT_PARTITION__")).then(|| decode(value)))
        })
    }
}

/// As in Spark, `_name=value` is a folder like any other. The endings are those of files that are still being copied.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || ["._COPYING_", ".filepart", ".crdownload"].iter().any(|ending| name.ends_with(ending))
}

/// Walks a local folder, through symbolic links.
pub struct Walk<'a> {
    /// A hidden name that is listed all the same.
    pub marker: Option<&'a str>,
    /// How many levels of folders there may be below the root.
    pub depth: usize,
    /// A folder that is never entered.
    pub storage: Option<(u64, u64)>,
    /// With an empty entry for each Delta log.
    pub found: Vec<Listed>,
}

impl Walk<'_> {
    /// Adds the file or folder `relative`. One that is gone adds nothing.
    pub fn add(&mut self, root: &Path, relative: &str) -> Result<()> {
        let path = root.join(relative);
        self.visit(&path, relative.to_owned(), fs::metadata(&path), &mut Vec::from_iter(self.storage))
    }

    /// `around` identifies the folders that this is in, so that a link back to one is not followed.
    fn visit(
        &mut self,
        path: &Path,
        relative: String,
        metadata: io::Result<Metadata>,
        around: &mut Vec<(u64, u64)>,
    ) -> Result<()> {
        let Some(metadata) = unless_gone(metadata, path)? else { return Ok(()) };
        let (identity, level) = ((metadata.dev(), metadata.ino()), relative.split_terminator('/').count());
        if metadata.is_file() {
            self.found.push(Listed::on_disk(relative, &metadata));
        } else if metadata.is_dir() && level <= self.depth && !around.contains(&identity) {
            around.push(identity);
            for entry in unless_gone(fs::read_dir(path), path)?.into_iter().flatten() {
                let entry = entry?;
                let name = entry.file_name();
                if name == super::logs::DELTA_LOG {
                    let path = format!("{relative}/{}/", super::logs::DELTA_LOG).trim_start_matches('/').to_owned();
                    self.found.push(Listed { path, ..Listed::default() });
                }
                if is_hidden(&name.to_string_lossy()) && name.to_str() != self.marker {
                    continue;
                }
                let unusable =
                    || Error::failed(format!("the name of {:?} is not UTF-8", entry.path())).with_help("rename it");
                let (name, path) = (name.to_str().ok_or_else(unusable)?, entry.path());
                let metadata = if entry.file_type()?.is_symlink() { fs::metadata(&path) } else { entry.metadata() };
                self.visit(
                    &path,
                    if relative.is_empty() { name.to_owned() } else { format!("{relative}/{name}") },
                    metadata,
                    around,
                )?;
            }
            around.pop();
        }
        Ok(())
    }
}

fn unless_gone<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some).map_err(|error| Error::from(error).context(format!("cannot list {}", path.display()))),
    }
}
