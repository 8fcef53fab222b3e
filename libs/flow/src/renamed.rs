//! Moving a table to the folder of another name.
//!
//! A note under `_renamed/` says where it went. By that a move that was cut short is finished, and a pipeline that still has
//! the old name is kept from building the table anew.

use alluvium_core::{Error, Result};
use alluvium_pipeline::{Pipeline, TableName};
use alluvium_store::Location;
use serde::{Deserialize, Serialize};

use crate::{Lake, dropped};

#[derive(Serialize, Deserialize)]
struct Note {
    to: TableName,
    table_id: String,
}

impl Lake {
    fn note_of(&self, old: &TableName) -> Result<Location> {
        self.root.child(&format!("_renamed/{old}"))
    }

    async fn read_note(&self, old: &TableName) -> Result<Option<Note>> {
        Ok(self.note_of(old)?.read().await?.map(|text| serde_json::from_slice(&text)).transpose()?)
    }

    /// The id and the latest version of a table that can be read.
    async fn standing_of(&self, name: &TableName) -> Result<Option<(String, i64)>> {
        match self.table(name)?.latest().await {
            Err(error) if !error.is_passing() => Ok(None),
            latest => Ok(latest?.map(|latest| (latest.id().to_owned(), latest.version))),
        }
    }

    /// What the table is called now that last had this name, if it was renamed.
    pub async fn renamed_to(&self, old: &TableName) -> Result<Option<TableName>> {
        let Some(first) = self.read_note(old).await? else { return Ok(None) };
        let (mut seen, mut name) = (vec![old.clone()], first.to);
        while self.standing_of(&name).await?.is_none_or(|(id, _)| id != first.table_id) {
            match self.read_note(&name).await?.filter(|_| !seen.contains(&name)) {
                Some(next) => seen.push(std::mem::replace(&mut name, next.to)),
                None => return Ok(None),
            }
        }
        Ok(Some(name))
    }

    /// For a table that the pipeline is about to create.
    pub async fn check_not_renamed(&self, name: &TableName, pipeline: &Pipeline) -> Result<()> {
        let Some(new) = self.renamed_to(name).await?.filter(|new| !pipeline.writes(new)) else { return Ok(()) };
        let error = Error::failed(format!("`{name}` was renamed to `{new}`, and the pipeline still has the old name"));
        Err(error.with_help(format!(
            "write `{new}` in the pipeline; or, to build a new `{name}`, run DROP TABLE IF EXISTS {name}"
        )))
    }

    /// Lets pipelines build a table of this name again.
    pub async fn forget_rename(&self, old: &TableName) -> Result<()> {
        self.note_of(old)?.delete().await
    }

    /// Whether this very move was begun and not finished. Otherwise it fails unless the move can be made.
    pub async fn check_rename(&self, old: &TableName, new: &TableName) -> Result<bool> {
        let (own, other) = (self.standing_of(old).await?, self.standing_of(new).await?);
        let is_that = |note: &Note| [&own, &other].into_iter().flatten().all(|(id, _)| *id == note.table_id);
        let is_begun = self.read_note(old).await?.is_some_and(|note| note.to == *new && is_that(&note));
        if is_begun
            && self.root.is_remote()
            && !self.folder(old)?.list_some(None, 1).await?.is_empty()
            && self.has_table(new).await?
        {
            return Ok(true);
        } else if !self.has_table(old).await? {
            return Err(self.no_such_table(&alluvium_pipeline::TableRef::Named(old.clone()), []).await);
        } else if self.has_table(new).await? {
            return Err(
                Error::failed(format!("there is already a table `{new}`")).with_help("drop or rename that one first")
            );
        } else if let Some(clone) = self.clones_of(old).await?.first() {
            let error = Error::failed(format!("`{clone}` is a shallow clone of `{old}`, and would lose its files"));
            return Err(error.with_help("drop the clone, or replace it with a DEEP CLONE of itself"));
        }
        self.check_not_rebuilding(old).await?;
        self.check_room_for(new).await.map(|()| false)
    }

    pub async fn move_table(&self, old: &TableName, new: &TableName) -> Result<()> {
        let (from, to) = (self.folder(old)?, self.folder(new)?);
        if let Some((table_id, _)) = self.standing_of(old).await? {
            self.note_reader(new.as_str(), &Default::default(), &*self.checkpoint_of(old).await?).await?;
            self.note_lenders(new, &self.table(old)?.existing().await?.files()).await?;
            self.note_of(old)?.write(serde_json::to_vec(&Note { to: new.clone(), table_id })?).await?;
        }
        let moved = if from.is_remote() { self.carry_over(old, new).await } else { dropped::rename(&from, &to).await };
        [old, new].into_iter().try_for_each(|name| self.table(name).map(|table| table.forget()))?;
        moved
    }

    /// An object store cannot rename, so the files are copied. That is done again if another process has committed meanwhile.
    async fn carry_over(&self, old: &TableName, new: &TableName) -> Result<()> {
        let (from, to) = (self.folder(old)?, self.folder(new)?);
        loop {
            let (own, other) = (self.standing_of(old).await?, self.standing_of(new).await?);
            let id = own.as_ref().or(other.as_ref()).map(|(id, _)| id.as_str());
            let (mut files, others) = tokio::try_join!(from.list(), self.kept_for_undrop(old, id))?;
            files.retain(|file| !others.contains(from.relative(file)));
            if other.is_some() && own <= other {
                return dropped::remove(files, &from).await;
            } else if own.is_none() {
                return Err(Error::failed(format!("neither `{old}` nor `{new}` can be read")));
            }
            dropped::copy_all(files, &from, &to).await?;
            self.table(new)?.forget();
            self.table(new)?.existing().await?;
        }
    }
}
