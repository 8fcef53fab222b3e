//! A file as a listing found it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use alluvium_formats::time::SECOND;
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
    /// For a stream: what its rows get in their hidden column.
    pub origin: Option<i64>,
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

/// A new file soon gets the inode of a deleted one, but not its time of birth.
pub fn identity(metadata: &Metadata) -> u64 {
    let born = metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    born.map_or(0, |born| twox_hash::XxHash3_64::oneshot_with_seed(metadata.ino(), &born.as_nanos().to_le_bytes()))
}
