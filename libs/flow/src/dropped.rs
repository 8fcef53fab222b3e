//! DROP and UNDROP. A dropped table's folder moves to `_dropped/<name>/<when>-<until>`, both times in milliseconds.
//!
//! An object store cannot rename, so there only the log moves. The other files stay where they are, and a list names them.

use std::collections::HashSet;
use std::fs::{self, File};

use alluvium_core::{Error, Kind, Result};
use alluvium_pipeline::TableName;
use alluvium_store::Location;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::Lake;

/// For a table whose own retention period cannot be read.
const DEFAULT_RETENTION_MILLIS: i64 = 7 * 86_400_000;
const LEFT_BEHIND: &str = "left-behind.json";

/// The files of a dropped table that are still in its old folder.
#[derive(Serialize, Deserialize)]
struct LeftBehind {
    table_id: String,
    /// From that folder on.
    files: HashSet<String>,
}

struct Dropped {
    folder: Location,
    when: i64,
    until: i64,
}

impl Dropped {
    async fn left_behind(&self) -> Result<Option<LeftBehind>> {
        let text = self.folder.child(LEFT_BEHIND)?.read().await?;
        Ok(text.map(|text| serde_json::from_slice(&text)).transpose()?)
    }
}

/// Whether another table of the same name could have a file at this path.
fn has_fixed_name(path: &str) -> bool {
    let own = path.strip_prefix("_alluvium/");
    path.starts_with("_delta_log/") || own.is_some_and(|own| own.starts_with("rebuild") || !own.contains('/'))
}

impl Lake {
    /// `now` is in milliseconds.
    pub async fn drop_table(&self, name: &TableName, now: i64) -> Result<()> {
        let snapshot = match self.table(name)?.latest().await {
            Err(error) if !error.is_passing() => None,
            snapshot => snapshot?,
        };
        let retention = snapshot.as_ref().map_or(DEFAULT_RETENTION_MILLIS, |it| it.retention().as_millis() as i64);
        let to = self.root.child(&format!("_dropped/{name}/{now}-{}", now.saturating_add(retention)))?;
        let (from, id) = (self.folder(name)?, snapshot.as_ref().map(|snapshot| snapshot.id()));
        let moved = async {
            if !from.is_remote() {
                return rename(&from, &to).await;
            }
            let (mut files, others) = tokio::try_join!(from.list(), self.kept_for_undrop(name, id))?;
            files.retain(|file| !others.contains(from.relative(file)));
            // Without its id, a table cannot be told from the next of its name, so all its files move.
            if let Some(id) = id {
                let staying = files.extract_if(.., |file| !has_fixed_name(from.relative(file)));
                let files = staying.map(|file| from.relative(&file).to_owned()).collect();
                to.child(LEFT_BEHIND)?
                    .write(serde_json::to_vec(&LeftBehind { table_id: id.to_owned(), files })?)
                    .await?;
            }
            relocate(files, &from, &to).await
        };
        let moved = moved.await;
        self.table(name)?.forget();
        moved
    }

    /// Brings back the table that last had the name, and those that were dropped with it because they were made for it.
    pub async fn undrop_table(&self, name: &TableName, now: i64) -> Result<()> {
        let kept = self.dropped(name.as_str()).await?.into_iter().filter(|dropped| dropped.until > now);
        let Some(last) = kept.max_by_key(|dropped| dropped.when) else {
            return Err(Error::new(
                Kind::NotFound,
                format!("no table `{name}` was dropped within its retention period"),
            ));
        };
        if self.has_table(name).await? {
            return Err(Error::failed(format!("there is another table `{name}` now")).with_help("drop that one first"));
        }
        self.check_room_for(name).await?;
        for other in self.root.child("_dropped")?.folders().await? {
            let other = TableName::parse(&other)?;
            if (other == name.quarantine() || other.is_input_of(name))
                && let Some(together) = self.dropped(other.as_str()).await?.iter().find(|it| it.when == last.when)
                && !self.has_table(&other).await?
            {
                self.bring_back(&together.folder, &other).await?;
            }
        }
        self.bring_back(&last.folder, name).await
    }

    async fn bring_back(&self, from: &Location, name: &TableName) -> Result<()> {
        let to = self.folder(name)?;
        if from.is_remote() {
            let (list, files): (Vec<_>, _) =
                from.list().await?.into_iter().partition(|file| from.relative(file) == LEFT_BEHIND);
            relocate(files, from, &to).await?;
            from.delete_all(&list).await?;
        } else {
            rename(from, &to).await?;
        }
        self.table(name)?.forget();
        match self.checkpoint_of(name).await {
            Err(error) if !error.is_passing() => Ok(()),
            checkpoint => self.note_reader(name.as_str(), &Default::default(), &*checkpoint?).await,
        }
    }

    /// The names of the tables that UNDROP may still bring back.
    pub async fn dropped_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for name in self.root.child("_dropped")?.folders().await? {
            names.extend((!self.dropped(&name).await?.is_empty()).then_some(name));
        }
        Ok(names)
    }

    /// Deletes the dropped tables whose retention period has ended.
    pub async fn forget_dropped(&self, now: i64) -> Result<()> {
        for name in self.root.child("_dropped")?.folders().await? {
            let (over, kept): (Vec<_>, Vec<_>) = self.dropped(&name).await?.into_iter().partition(|it| it.until <= now);
            for dropped in over {
                if let Some(left) = dropped.left_behind().await?
                    && !self.delete_left_behind(&TableName::parse(&name)?, left, &kept).await?
                {
                    continue;
                }
                dropped.folder.delete_all(&dropped.folder.list().await?).await?;
                dropped.folder.on_disk().map(fs::remove_dir_all).transpose()?;
            }
        }
        Ok(())
    }

    /// After a DROP or an UNDROP that was cut short, the list is that of a table which is alive, or was dropped again.
    /// Returns false if that cannot be found out, or if a clone still needs files.
    async fn delete_left_behind(&self, name: &TableName, mut left: LeftBehind, kept: &[Dropped]) -> Result<bool> {
        match self.table(name)?.latest().await {
            Ok(Some(live)) if live.id() == left.table_id => return Ok(true),
            Err(error) => return if error.is_passing() { Err(error) } else { Ok(false) },
            Ok(_) => {}
        }
        if !self.lent(name, true).await?.is_empty() {
            return Ok(false);
        }
        for other in kept {
            let Some(other) = other.left_behind().await? else { continue };
            left.files.retain(|file| !other.files.contains(file));
        }
        let folder = self.folder(name)?;
        let mut files = folder.list().await?;
        files.retain(|file| left.files.contains(folder.relative(file)));
        folder.delete_all(&files).await.map(|()| true)
    }

    /// The files below a table's folder that are those of other, dropped tables, from that folder on. `id` is its own.
    pub(crate) async fn kept_for_undrop(&self, name: &TableName, id: Option<&str>) -> Result<HashSet<String>> {
        let mut files = HashSet::new();
        if !self.root.is_remote() {
            return Ok(files);
        }
        for other in self.root.child("_dropped")?.folders().await? {
            let other = TableName::parse(&other)?;
            if other != *name && !other.is_inside(name) && !name.is_inside(&other) {
                continue;
            }
            let [own, theirs] = [name, &other].map(|name| format!("{}/", name.as_str().replace('.', "/")));
            for dropped in self.dropped(other.as_str()).await? {
                let Some(left) = dropped.left_behind().await?.filter(|left| Some(&*left.table_id) != id) else {
                    continue;
                };
                files.extend(
                    left.files.iter().filter_map(|file| Some(format!("{theirs}{file}").strip_prefix(&own)?.to_owned())),
                );
            }
        }
        Ok(files)
    }

    async fn dropped(&self, name: &str) -> Result<Vec<Dropped>> {
        let home = self.root.child(&format!("_dropped/{name}"))?;
        let parse = |folder: String| {
            let (when, until) = folder.split_once('-')?;
            Some(Dropped { folder: home.child(&folder).ok()?, when: when.parse().ok()?, until: until.parse().ok()? })
        };
        Ok(home.folders().await?.into_iter().filter_map(parse).collect())
    }
}

pub(crate) async fn rename(from: &Location, to: &Location) -> Result<()> {
    let (from, to) = from.on_disk().zip(to.on_disk()).ok_or_else(|| Error::internal("only a disk can rename"))?;
    let rename = move || {
        // Without a log, the folder holds only files of batches that were never committed.
        if to.exists() {
            fs::remove_dir_all(&to)?;
        }
        to.parent().map(alluvium_store::create_folder).transpose()?;
        fs::rename(&from, &to)?;
        [&from, &to].iter().filter_map(|path| path.parent()).try_for_each(|parent| File::open(parent)?.sync_all())
    };
    Ok(tokio::task::spawn_blocking(rename).await??)
}

/// Moves files in an object store. The log is copied last and deleted first.
async fn relocate(files: Vec<ObjectMeta>, from: &Location, to: &Location) -> Result<()> {
    copy_all(files.clone(), from, to).await?;
    remove(files, from).await
}

/// A table's files in three groups: the starts of its log, the later commits, and the rest.
fn in_groups(files: Vec<ObjectMeta>, from: &Location) -> [Vec<ObjectMeta>; 3] {
    let (mut log, rest): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| from.relative(file).starts_with("_delta_log/"));
    // A log that lacks its first commit and its checkpoints is refused, rather than showing an old version.
    log.sort_by(|a, b| a.location.cmp(&b.location));
    let first = log.first().map(|file| file.location.clone());
    let is_start =
        |file: &ObjectMeta| Some(&file.location) == first.as_ref() || from.relative(file).contains("checkpoint");
    let (starts, later): (Vec<_>, Vec<_>) = log.into_iter().partition(is_start);
    [starts, later, rest]
}

pub(crate) async fn copy_all(files: Vec<ObjectMeta>, from: &Location, to: &Location) -> Result<()> {
    for files in in_groups(files, from).into_iter().rev() {
        let copies: Vec<_> = files.iter().map(|file| copy(file, from, to)).collect();
        futures::stream::iter(copies).buffer_unordered(from.at_once()).try_collect::<()>().await?;
    }
    Ok(())
}

pub(crate) async fn remove(files: Vec<ObjectMeta>, from: &Location) -> Result<()> {
    for files in in_groups(files, from) {
        from.delete_all(&files).await?;
    }
    Ok(())
}

async fn copy(file: &ObjectMeta, from: &Location, to: &Location) -> Result<()> {
    from.at(file.location.clone()).copy_to(&to.child(from.relative(file))?).await
}
