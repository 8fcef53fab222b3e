//! DROP and UNDROP. A dropped table's folder moves to `_dropped/<name>/<when>-<until>`, both times in milliseconds.

use std::fs::{self, File};

use alluvium_api::{Error, Kind, Result};
use alluvium_pipeline::TableName;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::{Lake, Location};

/// For a table whose own retention period cannot be read.
const DEFAULT_RETENTION_MILLIS: i64 = 7 * 86_400_000;

impl Lake {
    /// `now` is in milliseconds.
    pub async fn drop_table(&self, name: &TableName, now: i64) -> Result<()> {
        let snapshot = self.table(name)?.latest().await.ok().flatten();
        let retention = snapshot.map_or(DEFAULT_RETENTION_MILLIS, |snapshot| snapshot.retention().as_millis() as i64);
        relocate(
            &self.folder(name)?,
            &self.root.child(&format!("_dropped/{name}/{now}-{}", now.saturating_add(retention)))?,
        )
        .await
    }

    /// Brings back the table that last had the name, and those that were dropped with it because they were made for it.
    pub async fn undrop_table(&self, name: &TableName, now: i64) -> Result<()> {
        let kept = self.dropped(name.as_str()).await?.into_iter().filter(|(.., until)| *until > now);
        let Some((folder, when, _)) = kept.max_by_key(|(_, when, _)| *when) else {
            return Err(Error::new(
                Kind::NotFound,
                format!("no table `{name}` was dropped within its retention period"),
            ));
        };
        if self.has_table(name).await? {
            return Err(Error::failed(format!("there is another table `{name}` now")).with_help("drop that one first"));
        }
        self.check_room_for(name).await?;
        for other in folders(&self.root.child("_dropped")?).await? {
            let other = TableName::parse(&other)?;
            let together = self.dropped(other.as_str()).await?.into_iter().find(|(_, at, _)| *at == when);
            if let Some((folder, ..)) = together.filter(|_| other == name.quarantine() || other.is_input_of(name))
                && !self.has_table(&other).await?
            {
                relocate(&folder, &self.folder(&other)?).await?;
            }
        }
        relocate(&folder, &self.folder(name)?).await
    }

    /// Deletes the dropped tables whose retention period has ended.
    pub async fn forget_dropped(&self, now: i64) -> Result<()> {
        for name in folders(&self.root.child("_dropped")?).await? {
            for (folder, _, _) in self.dropped(&name).await?.into_iter().filter(|(.., until)| *until <= now) {
                folder.delete_all(folder.list().await?).await?;
                folder.on_disk().map(fs::remove_dir_all).transpose()?;
            }
        }
        Ok(())
    }

    async fn dropped(&self, name: &str) -> Result<Vec<(Location, i64, i64)>> {
        let home = self.root.child(&format!("_dropped/{name}"))?;
        let parse = |folder: String| {
            let (when, until) = folder.split_once('-')?;
            Some((home.child(&folder).ok()?, when.parse().ok()?, until.parse().ok()?))
        };
        Ok(folders(&home).await?.into_iter().filter_map(parse).collect())
    }
}

async fn folders(place: &Location) -> Result<Vec<String>> {
    let listing = place.store().list_with_delimiter(Some(place.path())).await?;
    Ok(listing.common_prefixes.iter().filter_map(|path| path.filename()).map(str::to_owned).collect())
}

/// One rename on a disk. An object store has none, so there the log is copied last and deleted first.
async fn relocate(from: &Location, to: &Location) -> Result<()> {
    if let (Some(from), Some(to)) = (from.on_disk(), to.on_disk()) {
        let rename = move || {
            // Without a log, the folder holds only files of batches that were never committed.
            if to.exists() {
                fs::remove_dir_all(&to)?;
            }
            to.parent().map(crate::disk::create_folder).transpose()?;
            fs::rename(&from, &to)?;
            [&from, &to].iter().filter_map(|path| path.parent()).try_for_each(|parent| File::open(parent)?.sync_all())
        };
        return Ok(tokio::task::spawn_blocking(rename).await??);
    }
    let (mut log, rest): (Vec<ObjectMeta>, Vec<_>) =
        from.list().await?.into_iter().partition(|file| from.relative(file).starts_with("_delta_log/"));
    // Newest first: a log that is cut short then lacks its start and is refused, rather than showing an old version.
    log.sort_by(|a, b| b.location.cmp(&a.location));
    for file in rest.iter().chain(&log) {
        from.store().copy(&file.location, to.child(from.relative(file))?.path()).await?;
    }
    for file in log.into_iter().rev() {
        from.at(file.location).delete().await?;
    }
    from.delete_all(rest).await
}
