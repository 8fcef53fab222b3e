//! The actions of the Delta log, and the tags that we put on files.

use std::collections::BTreeMap;

use alluvium_core::{Error, Result, world};
use alluvium_store::Location;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One line of a commit. Exactly one field is set, or none for an action that we have no use for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_info: Option<CommitInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<Txn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<DataFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<DataFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<DataFile>,
    #[serde(skip_serializing)]
    pub sidecar: Option<DataFile>,
}

/// Free-form by the protocol, so every field is read leniently.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitInfo(pub Map<String, Value>);

impl CommitInfo {
    pub fn text(&self, field: &str) -> &str {
        self.0.get(field).and_then(Value::as_str).unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: u32,
    pub min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: Value,
    #[serde(default, deserialize_with = "or_default")]
    pub schema_string: String,
    #[serde(default)]
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: alluvium_syntax::Properties,
    pub created_time: Option<i64>,
}

impl Metadata {
    /// A new table, so far without columns.
    pub fn new(name: &str) -> Self {
        Self {
            id: world::uuid().to_string(),
            name: Some(name.to_owned()),
            description: None,
            format: serde_json::json!({"provider": "parquet", "options": {}}),
            schema_string: r#"{"type":"struct","fields":[]}"#.to_owned(),
            partition_columns: Vec::new(),
            configuration: Default::default(),
            created_time: Some(world::now_millis()),
        }
    }
}

/// It has no `lastUpdated`, so no log checkpoint ever lets it expire.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Txn {
    pub app_id: String,
    pub version: i64,
}

impl Txn {
    /// The application whose version is the id of a table's checkpoint.
    pub const CHECKPOINT: &str = "alluvium";
}

/// The fields of `add`, `remove` and `cdc` actions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DataFile {
    /// Percent-encoded, and relative to the table.
    pub path: String,
    #[serde(deserialize_with = "or_default")]
    pub partition_values: BTreeMap<String, Option<String>>,
    /// 0 in a `remove` that does not say.
    #[serde(deserialize_with = "or_default")]
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modification_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// What a log checkpoint may have instead of `stats`. It is moved there as it is read.
    #[serde(rename = "stats_parsed", skip_serializing)]
    pub stats_parsed: Option<Box<Value>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "or_default")]
    pub tags: BTreeMap<String, Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Vector>,
}

fn or_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Where a file's deletion vector is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

/// On every file that we write. Its value is the version of the layout of hidden columns and tags.
const OURS: &str = "alluvium";
const ORDINALS: &str = "alluvium.ordinals";

/// The order in which a file's rows arrived, among all the rows of its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ordinals {
    pub first: i64,
    pub last: i64,
    /// If set, each row's ordinal is this plus its hidden column. Otherwise it is `first` plus the row's position.
    pub base: Option<i64>,
}

/// Enough for any rows of a file that is cheap to rewrite.
const MOST_NOTED_BYTES: usize = 17 << 10;

impl DataFile {
    /// The file's rows were in the table before, and were copied when the rows around them were deleted.
    /// The value may say which file they are from, and which of its rows are gone.
    pub const SURVIVORS: &str = "alluvium.survivors";
    /// The file's rows lose ties in APPLY CHANGES, as the rows of a DMS full load do.
    pub const LOSES_TIES: &str = "alluvium.losesTies";
    /// The file's rows are from a DMS full load that was done again. They follow what arrived before, whatever their sequence.
    pub const RELOADED: &str = "alluvium.reloaded";
    /// The file's rows, or those that they were made of, lost their order when another engine compacted them.
    pub const UNORDERED: &str = "alluvium.unordered";
    /// The table had these rows before, and has read them anew. The value is the version of the RESTORE that took them away.
    pub const REPLAY: &str = "alluvium.replay";
    /// The file's rows are not in the order of their ordinals.
    pub const SHUFFLED: &str = "alluvium.shuffled";
    /// The file's rows are in the order of the table's keys.
    pub const SORTED: &str = "alluvium.sorted";
    /// On a view's state file: the number of the operator that it belongs to.
    pub const OPERATOR: &str = "alluvium.operator";
    /// On a view's state file that is part of an index: which index, and the source's files that it covers.
    pub const INDEX: &str = "alluvium.index";
    pub const COVERS: &str = "alluvium.covers";
    /// On the new rows of a stream that only appends, in a commit that also takes out rows which its source has lost.
    pub const ARRIVED: &str = "alluvium.arrived";
    /// On a copy of rows that a retention rule has deleted: the source's version that did.
    pub const EXPIRED_IN: &str = "alluvium.expiredIn";
    /// The file is as large as its writer's memory allowed, so compaction would not make a larger one.
    pub const FULL: &str = "alluvium.full";

    pub fn ours(path: String, size: u64) -> Self {
        let tags = [(OURS.to_owned(), Some("1".to_owned()))].into();
        Self { path, size, modification_time: Some(world::now_millis()), tags, ..Self::default() }
    }

    pub fn is_ours(&self) -> bool {
        self.has(OURS)
    }

    pub fn has(&self, tag: &str) -> bool {
        self.tags.contains_key(tag)
    }

    /// Whether its rows are in the order of the keys that they are looked up by. A view's state always is.
    pub fn is_sorted(&self) -> bool {
        self.has(Self::SORTED) || self.has(Self::OPERATOR)
    }

    pub fn text_in(&self, tag: &str) -> Option<&str> {
        self.tags.get(tag)?.as_deref()
    }

    pub fn tag(&mut self, tag: &str) {
        self.tags.insert(tag.to_owned(), Some("true".to_owned()));
    }

    /// Notes that this file has all the rows of `original` but those that are `gone`, unless that takes much room.
    pub(crate) fn survives(&mut self, original: &Self, gone: &RoaringTreemap) -> Result<()> {
        let mut bytes = Vec::new();
        gone.serialize_into(&mut bytes)?;
        let text = format!("{}:{}", BASE64_STANDARD.encode(&bytes), original.path);
        self.tags.extend((bytes.len() <= MOST_NOTED_BYTES).then(|| (Self::SURVIVORS.to_owned(), Some(text))));
        Ok(())
    }

    /// The path and the positions that [`Self::survives`] has noted.
    pub(crate) fn survivors_of(&self) -> Option<(&str, RoaringTreemap)> {
        let (gone, path) = self.text_in(Self::SURVIVORS).filter(|_| self.deletion_vector.is_none())?.split_once(':')?;
        Some((path, RoaringTreemap::deserialize_from(&BASE64_STANDARD.decode(gone).ok()?[..]).ok()?))
    }

    /// The value of a tag that holds a version.
    pub fn version_in(&self, tag: &str) -> Option<crate::Version> {
        self.text_in(tag)?.parse().ok()
    }

    pub fn tag_version(&mut self, tag: &str, version: crate::Version) {
        self.tags.insert(tag.to_owned(), Some(version.to_string()));
    }

    /// The tags that say what kind of rows the file holds. Copies keep them, and only files that agree are joined.
    pub fn class(&self) -> Vec<&str> {
        let of_layout =
            [OURS, ORDINALS, Self::SURVIVORS, Self::SHUFFLED, Self::SORTED, Self::FULL, Self::REPLAY, Self::ARRIVED];
        self.tags.keys().map(String::as_str).filter(|tag| tag.starts_with(OURS) && !of_layout.contains(tag)).collect()
    }

    pub fn ordinals(&self) -> Option<Ordinals> {
        let mut numbers = self.tags.get(ORDINALS)?.as_ref()?.split(',').map(|number| number.parse().ok());
        Some(Ordinals { first: numbers.next()??, last: numbers.next()??, base: numbers.next().flatten() })
    }

    pub fn set_ordinals(&mut self, Ordinals { first, last, base }: Ordinals) {
        let base = base.map(|base| format!(",{base}")).unwrap_or_default();
        self.tags.insert(ORDINALS.to_owned(), Some(format!("{first},{last}{base}")));
    }

    /// For a file that passes to another table, where the other tags would mean nothing or mislead.
    pub(crate) fn keep_only_tags_of_order(&mut self) {
        self.tags.retain(|tag, _| [OURS, ORDINALS, Self::SHUFFLED, Self::FULL].contains(&tag.as_str()));
    }

    /// Whether the log names it by a URL, as a shallow clone does the files of its original.
    pub fn is_borrowed(&self) -> bool {
        self.path.contains("://")
    }

    pub fn forget_ordinals(&mut self) {
        self.tags.remove(ORDINALS);
    }

    /// The rows in the Parquet file, deleted ones included, if the log says.
    pub fn physical_rows(&self) -> Option<u64> {
        let (_, after) = self.stats.as_ref()?.split_once("\"numRecords\"")?;
        after.trim_start_matches([':', ' ']).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    pub fn deleted_rows(&self) -> u64 {
        self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality)
    }

    pub fn live_rows(&self) -> Option<u64> {
        Some(self.physical_rows()?.saturating_sub(self.deleted_rows()))
    }

    /// Whether both name the same rows of the same file.
    pub fn is_same(&self, other: &Self) -> bool {
        let id = |file: &'_ Self| {
            file.deletion_vector.as_ref().map(|vector| (vector.path_or_inline_dv.clone(), vector.offset))
        };
        self.key() == other.key() && id(self) == id(other)
    }

    /// The path, decoded. Two writers may encode one path differently.
    pub fn key(&self) -> std::borrow::Cow<'_, str> {
        percent_decode_str(&self.path).decode_utf8_lossy()
    }

    pub fn location(&self, root: &Location) -> Result<Location> {
        resolve(root, &self.path)
    }
}

/// The place of a path in the log of the table at `root`.
pub(crate) fn resolve(root: &Location, encoded: &str) -> Result<Location> {
    let path = percent_decode_str(encoded).decode_utf8_lossy();
    if !encoded.starts_with('/') && !encoded.split('/').next().is_some_and(|first| first.ends_with(':')) {
        return root.child(&path);
    }
    let absolute =
        path.strip_prefix("file:").map_or(path.to_string(), |rest| format!("/{}", rest.trim_start_matches('/')));
    let absolute = absolute.strip_prefix("s3a:").map_or(absolute.clone(), |rest| format!("s3:{rest}"));
    let own = root.to_string().replacen("s3a:", "s3:", 1);
    if let Some(relative) = absolute.strip_prefix(&format!("{own}/")) {
        return root.child(relative);
    }
    // A shallow clone.
    let Some(key) = absolute.strip_prefix(&own[..own.len() - root.path().as_ref().len()]) else {
        let error =
            Error::failed(format!("the table {root} has files in another bucket or store, which is not supported"));
        return Err(error.with_help("make a deep clone of it"));
    };
    alluvium_core::reach::check_path(&absolute)?;
    Ok(root.at(object_store::path::Path::parse(key)?))
}
