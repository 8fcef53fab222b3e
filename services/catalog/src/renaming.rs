//! ALTER TABLE .. RENAME TO. The table's checkpoint keeps its former names, and every flow goes on knowing it by the first.

use alluvium_api::v1::{self, State};
use alluvium_core::{Error, ProgressId, Result};
use alluvium_delta::{Commit, Metadata};
use alluvium_flow::{Change, Isolation};
use alluvium_pipeline::{TableName, TableRef};

use crate::Catalog;
use crate::commit::Author;

impl Catalog {
    pub(crate) async fn rename(&self, request: v1::RenameTableRequest) -> Result<()> {
        let (old, new) = (TableName::parse(&request.table)?, TableName::parse(&request.to)?);
        if let Some(reserved) = [&old, &new].into_iter().find(|name| name.is_reserved()) {
            return Err(Error::invalid(format!("`{reserved}` is in a schema that Alluvium keeps for itself")));
        } else if let Some(owner) = old.quarantine_of()
            && self.lake.quarantine_of(&owner).await?.is_some()
        {
            return Err(Error::invalid(format!("`{old}` is named after `{owner}`")).with_help("rename that table"));
        }
        let _control = self.control.lock().await;
        self.check_at_rest(&old)?;
        // The table itself comes last, so after a kill the same statement finds the others again.
        let mut family = Vec::new();
        if !self.lake.check_rename(&old, &new).await? {
            for member in self.lake.made_for(&old).await?.into_iter().filter(|member| !member.is_hidden()) {
                let renamed = member.renamed_with(&old, &new)?;
                self.lake.check_rename(&member, &renamed).await?;
                family.push((member, renamed));
            }
        }
        for (from, to) in family.iter().chain([&(old.clone(), new.clone())]) {
            if !self.lake.check_rename(from, to).await? {
                self.note_new_name(from, to, (&old, &new)).await?;
            }
            let _turn = self.committer.turn(from.as_str()).await;
            self.lake.move_table(from, to).await?;
        }
        // They were compiled with the names as they were.
        self.pipelines.lock().clear();
        Ok(())
    }

    fn check_at_rest(&self, name: &TableName) -> Result<()> {
        let (updates, read) = (self.updates.lock(), TableRef::Named(name.clone()));
        let mut running = updates
            .values()
            .filter(|update| update.progress.state() == State::Running)
            .map(|update| &update.deployed.pipeline);
        match running.find(|pipeline| {
            pipeline.writes(name) || pipeline.tables.iter().any(|table| table.inputs().contains(&read))
        }) {
            Some(user) => Err(Error::failed(format!("an update of `{}` is using `{name}`", user.name))
                .with_help("stop it, rename the table, and deploy the pipeline with the new name")),
            None => Ok(()),
        }
    }

    async fn note_new_name(&self, from: &TableName, to: &TableName, dataset: (&TableName, &TableName)) -> Result<()> {
        let latest = self.lake.table(from)?.existing().await?;
        let metadata = Some(Metadata { name: Some(to.to_string()), ..latest.shape.metadata.clone() });
        let proposal = Change { metadata, ..Change::new(Commit::RENAME, Isolation::Files) }
            .propose(Some(&latest), ProgressId::NONE)?;
        let target = v1::Target { table: from.to_string(), ..Default::default() };
        self.committer.commit(&target, &proposal, Author::Rename { dataset }).await.map(drop)
    }
}
