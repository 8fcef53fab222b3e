//! Shallow clones in an object store, whose logs name files in other tables' folders.
//!
//! Such a folder has an empty file `_alluvium/clones/<clone>`, written before the clone's commit. Its vacuum keeps what the clone needs.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_delta::DataFile;
use alluvium_pipeline::TableName;

use crate::Lake;
use crate::vacuum::CLONES;

impl Lake {
    /// To be called before `clone` gets these files.
    pub async fn note_lenders(&self, clone: &TableName, files: &[Arc<DataFile>]) -> Result<()> {
        let (own, tables) = (self.folder(clone)?, format!("{}/", self.root.child("tables")?));
        let mut lenders = BTreeSet::new();
        for file in files.iter().filter(|file| file.is_borrowed()) {
            let place = file.location(&own)?.to_string();
            // Between a table's folder and a file lie only the folders of partitions.
            let folders =
                place.strip_prefix(&tables).and_then(|path| path.rsplit_once('/')).map(|(folders, _)| folders);
            let parts = folders
                .map(|folders| folders.split('/').take_while(|part| !part.contains('=')).take(3).collect::<Vec<_>>());
            lenders.extend(
                parts
                    .iter()
                    .flat_map(|parts| (1..=parts.len()).filter_map(|length| TableName::new(&parts[..length]).ok())),
            );
        }
        for lender in lenders.iter().filter(|lender| *lender != clone) {
            // One that was dropped has left its files behind, and has the note from before.
            if self.has_table(lender).await? || !self.folder(lender)?.child(CLONES)?.list().await?.is_empty() {
                self.folder(lender)?.child(CLONES)?.child(clone.as_str())?.write("").await?;
            }
        }
        Ok(())
    }

    /// The tables that have files in this one's folder now.
    pub async fn clones_of(&self, name: &TableName) -> Result<Vec<TableName>> {
        Ok(self.lent(name, false).await?.into_iter().map(|(clone, _)| clone).collect())
    }

    /// Each clone with its files in the table's folder, from that folder on. `with_history` adds those of the versions that
    /// the clone's own vacuum has not given up.
    pub(crate) async fn lent(&self, name: &TableName, with_history: bool) -> Result<Vec<(TableName, HashSet<String>)>> {
        let (folder, mut all) = (self.folder(name)?, Vec::new());
        let notes = if folder.is_remote() { folder.child(CLONES)?.list().await? } else { Vec::new() };
        for clone in notes.iter().filter_map(|note| TableName::parse(note.location.filename()?).ok()) {
            let table = self.table(&clone)?;
            let Some(latest) = table.latest().await? else { continue };
            let first = if with_history { crate::vacuum::oldest_kept(&table, &latest).await? } else { latest.version };
            let mut files = table.at(first).await?.files();
            files.extend(
                table.read_commits(first + 1..=latest.version).await?.into_iter().flat_map(|commit| commit.added),
            );
            let (mut paths, start) = (HashSet::new(), format!("{folder}/"));
            for file in files.iter().filter(|file| file.is_borrowed()) {
                paths.extend(file.location(&table.root)?.to_string().strip_prefix(&start).map(str::to_owned));
            }
            all.extend((!paths.is_empty()).then_some((clone, paths)));
        }
        Ok(all)
    }
}
