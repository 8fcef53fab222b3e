//! Reading a Delta log: which files it has, and the actions in its commits and checkpoints.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::pin::pin;

use alluvium_core::{Error, Kind, Result};
use alluvium_store::{Location, Tag};
use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_not_null, or};
use arrow::json::LineDelimitedWriter;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use parquet::arrow::ProjectionMask;

use super::snapshot::Replay;
use crate::{Action, ParquetFile, Version};

/// The commits and complete checkpoints of a log.
#[derive(Default)]
pub struct Listing {
    pub commits: BTreeMap<Version, ObjectMeta>,
    pub checkpoints: BTreeMap<Version, Vec<ObjectMeta>>,
}

/// The file of one commit.
pub(crate) struct Entry {
    pub actions: Vec<Action>,
    pub tag: Option<Tag>,
}

/// A log with fewer files than this is listed in one request.
const SHORT_LOG: usize = 900;

#[derive(Debug, Clone)]
pub struct Log(pub Location);

impl Log {
    pub fn commit_file(&self, version: Version) -> Result<Location> {
        self.0.child(&format!("{version:020}.json"))
    }

    pub(crate) async fn read_commit(&self, version: Version) -> Result<Option<Entry>> {
        let file = self.commit_file(version)?;
        let Some((bytes, tag)) = file.read_with_tag().await? else { return Ok(None) };
        Ok(Some(Entry { actions: parse(&bytes, &file)?, tag: Some(tag) }))
    }

    /// The commits of these versions in order, all of which must be there.
    pub(crate) fn read_commits(&self, versions: RangeInclusive<Version>) -> impl Stream<Item = Result<Entry>> {
        let read = move |version| async move { self.read_commit(version).await?.ok_or_else(|| self.missing(version)) };
        futures::stream::iter(versions).map(read).buffered(self.0.at_once())
    }

    pub fn missing(&self, version: Version) -> Error {
        Error::new(Kind::NotFound, format!("version {version} is missing from the log {}", self.0))
    }

    /// Everything from `version` on.
    pub async fn list(&self, version: Version) -> Result<Listing> {
        let offset = self.0.child(&format!("{version:020}"))?;
        Ok(self.sort_out(self.0.list_some(Some(&offset), usize::MAX).await?))
    }

    fn sort_out(&self, objects: Vec<ObjectMeta>) -> Listing {
        let mut listing = Listing::default();
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for object in objects {
            let name: Vec<_> = self.0.relative(&object).split('.').collect();
            let Ok(version) = name[0].parse::<Version>() else { continue };
            match name[1..] {
                // What a writer that failed has left.
                ["checkpoint", ..] if object.size == 0 => {}
                ["json"] => drop(listing.commits.insert(version, object)),
                ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => {
                    drop(listing.checkpoints.insert(version, vec![object]))
                }
                ["checkpoint", _, count, "parquet"] => {
                    parts.entry((version, count.parse().unwrap_or(0))).or_default().push(object)
                }
                _ => {}
            }
        }
        listing.checkpoints.extend(
            parts
                .into_iter()
                .filter(|((_, count), found)| found.len() == *count)
                .map(|((version, _), found)| (version, found)),
        );
        listing
    }

    /// Enough of the log to build that version from, or the latest.
    async fn list_for(&self, wanted: Option<Version>) -> Result<Listing> {
        let hint = self.0.child("_last_checkpoint")?;
        let (hint, first) = tokio::try_join!(hint.read(), self.0.list_some(None, SHORT_LOG))?;
        if first.len() < SHORT_LOG {
            return Ok(self.sort_out(first));
        }
        // The hint only saves listing the older part of the log. It may be behind, or wrong.
        let hint =
            hint.and_then(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).ok()?.get("version")?.as_i64());
        let from = hint.filter(|hint| wanted.is_none_or(|wanted| *hint <= wanted)).unwrap_or(0);
        let listing = self.list(from).await?;
        if from > 0 && !listing.checkpoints.contains_key(&from) { self.list(0).await } else { Ok(listing) }
    }

    /// The table at `wanted`, or at its latest version, and the last commits up to there. `None` if there is no table.
    pub(crate) async fn load(
        &self,
        wanted: Option<Version>,
        recent: usize,
    ) -> Result<Option<(Replay, Version, Vec<Entry>)>> {
        let listing = self.list_for(wanted).await?;
        let Some(latest) = listing.commits.keys().chain(listing.checkpoints.keys()).max().copied() else {
            return Ok(None);
        };
        let version = wanted.unwrap_or(latest);
        if !(0..=latest).contains(&version) {
            return Err(Error::new(Kind::NotFound, format!("there is no version {version}; the latest is {latest}")));
        }
        let checkpoint = listing.checkpoints.range(..=version).next_back();
        let first = checkpoint.map_or(0, |(at, _)| at + 1);
        let older = async {
            let mut replay = Replay::default();
            for part in checkpoint.into_iter().flat_map(|(_, parts)| parts) {
                self.read_checkpoint(part, &mut replay).await?;
            }
            Ok::<_, Error>(replay)
        };
        let mut commits = pin!(self.read_commits(first..=version).peekable());
        let mut replay = tokio::join!(older, commits.as_mut().peek()).0?;
        let mut last = VecDeque::new();
        while let Some(entry) = commits.try_next().await? {
            last.push_back(entry);
            if last.len() > recent {
                replay.apply(last.pop_front().map(|entry| entry.actions).unwrap_or_default());
            }
        }
        Ok(Some((replay, version, last.into())))
    }

    async fn read_checkpoint(&self, part: &ObjectMeta, replay: &mut Replay) -> Result<()> {
        let mut actions = read_actions(self.0.at(part.location.clone())).await?;
        for sidecar in actions.iter_mut().filter_map(|action| action.sidecar.take()).collect::<Vec<_>>() {
            let name = sidecar.key().rsplit('/').next().unwrap_or_default().to_owned();
            replay.apply(read_actions(self.0.child(&format!("_sidecars/{name}"))?).await?);
        }
        replay.apply(actions);
        Ok(())
    }
}

fn parse(bytes: &[u8], file: &Location) -> Result<Vec<Action>> {
    let actions = serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>();
    actions.map_err(|error| Error::failed(format!("the log file {file} is damaged: {error}")))
}

async fn read_actions(file: Location) -> Result<Vec<Action>> {
    let bytes = file.read().await?.ok_or_else(|| file.gone())?;
    if file.path().extension() == Some("json") {
        return parse(&bytes, &file);
    }
    let parquet = ParquetFile::of_bytes(bytes)?;
    let schema = parquet.parquet_schema();
    let is_needed = |leaf: &usize| match schema.column(*leaf).path().parts() {
        [action, field, ..] => {
            ["add", "metaData", "protocol", "txn", "sidecar"].contains(&action.as_str())
                && field != "partitionValues_parsed"
        }
        _ => false,
    };
    let mask = ProjectionMask::leaves(schema, (0..schema.num_columns()).filter(is_needed));
    let mut actions = Vec::new();
    for batch in parquet.with_projection(mask).build()? {
        let mut json = LineDelimitedWriter::new(Vec::new());
        json.write(&without_empty_rows(&batch?)?)?;
        actions.extend(parse(&json.into_inner(), &file)?);
    }
    for file in actions.iter_mut().filter_map(|action| action.add.as_mut()) {
        let parsed = file.stats_parsed.take();
        file.stats = file.stats.take().or_else(|| Some(parsed?.to_string()));
    }
    Ok(actions)
}

/// Most of a busy table's checkpoint is about removed files, whose columns are not read.
fn without_empty_rows(actions: &RecordBatch) -> Result<RecordBatch> {
    let none = BooleanArray::from(vec![false; actions.num_rows()]);
    let filled = actions.columns().iter().try_fold(none, |filled, column| or(&filled, &is_not_null(column)?))?;
    Ok(filter_record_batch(actions, &filled)?)
}
