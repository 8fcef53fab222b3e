//! Matching a pipeline's flows with the checkpoints in the lake, and finding the tables that were made for a dataset.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_pipeline::{FlowKeys, Kept, Pipeline, Table, TableName, TableRef};
use alluvium_syntax::DatasetKind;
use futures::{StreamExt, TryStreamExt};

use crate::Lake;
use crate::checkpoint::{Checkpoint, PUSH_FLOW, STAGED};
use crate::checkpoint_files::Checkpoints;

type Renamed = std::collections::BTreeMap<TableName, Vec<TableName>>;

impl Lake {
    /// The keys to compile the pipeline with, so that renamed flows go on where they were. Mostly there are none.
    pub async fn flow_keys(&self, pipeline: &Pipeline) -> Result<FlowKeys> {
        let renamed = self.renamed_in(pipeline).await?;
        let has_flows = |table: &&Table| table.kind == DatasetKind::StreamingTable && !table.name.is_hidden();
        // A view's one flow is named after it.
        let tables = pipeline.tables.iter().filter(|table| has_flows(table) || renamed.contains_key(&table.name));
        let searches: Vec<_> = tables.map(|table| self.keys_of(table, &renamed)).collect();
        let found: Vec<_> = futures::stream::iter(searches).buffered(16).try_collect().await?;
        let names = renamed.iter().filter_map(|(name, former)| alluvium_pipeline::former_names_entry(name, former));
        Ok(found.into_iter().flatten().chain(names).collect())
    }

    /// The tables that the pipeline writes or reads and that have had other names, each with those.
    async fn renamed_in(&self, pipeline: &Pipeline) -> Result<Renamed> {
        let inputs = pipeline.tables.iter().flat_map(Table::inputs);
        let inputs = inputs.filter_map(|input| if let TableRef::Named(name) = input { Some(name) } else { None });
        let names: BTreeSet<_> = pipeline.tables.iter().map(|table| &table.name).chain(inputs).collect();
        let looks: Vec<_> =
            names.into_iter().filter(|name| !name.is_hidden()).map(|name| self.former_names(name)).collect();
        let found: Vec<_> = futures::stream::iter(looks).buffered(self.root.at_once()).try_collect().await?;
        Ok(found.into_iter().filter(|(_, former)| !former.is_empty()).collect())
    }

    async fn former_names(&self, name: &TableName) -> Result<(TableName, Vec<TableName>)> {
        match self.checkpoint_of(name).await {
            Err(error) if !error.is_passing() => Ok((name.clone(), Vec::new())),
            checkpoint => Ok((name.clone(), checkpoint?.former_names.clone())),
        }
    }

    /// The pipeline as it would run on this storage.
    pub async fn compile(&self, definition: &alluvium_api::v1::Definition) -> Result<Pipeline> {
        let pipeline = alluvium_pipeline::compile(definition)?;
        let keys = self.trusting(std::time::Instant::now()).flow_keys(&pipeline).await?;
        if keys.is_empty() { Ok(pipeline) } else { alluvium_pipeline::compile_with_keys(definition, &keys) }
    }

    async fn keys_of(&self, table: &Table, renamed: &Renamed) -> Result<FlowKeys> {
        let checkpoint = match self.checkpoint_of(&table.name).await {
            // A table that cannot be opened fails its own flows, and leaves the others to run.
            Err(error) if !error.is_passing() => return Ok(FlowKeys::new()),
            checkpoint => checkpoint?,
        };
        let mut kept = Vec::new();
        for (key, state) in checkpoint.flows.iter().filter(|(key, _)| *key != PUSH_FLOW) {
            let (mut pending, mut sources): (Vec<_>, _) = (state.sources.keys().cloned().collect(), BTreeSet::new());
            while let Some(source) = pending.pop() {
                match source
                    .strip_prefix("table ")
                    .and_then(|name| TableName::parse(name).ok())
                    .filter(TableName::is_staging)
                {
                    Some(hidden) => {
                        pending.extend(
                            self.checkpoint_of(&hidden)
                                .await?
                                .flows
                                .values()
                                .flat_map(|flow| flow.sources.keys().cloned()),
                        );
                    }
                    None => drop(sources.insert(source)),
                }
            }
            let was_read =
                |(_, former): &(&TableName, &Vec<TableName>)| sources.contains(&format!("table {}", former[0]));
            let present: Vec<_> = renamed.iter().filter(was_read).map(|(name, _)| format!("table {name}")).collect();
            sources.extend(present);
            kept.push(Kept {
                key: key.clone(),
                name: state.name_or(key).to_owned(),
                has_left: state.has_left,
                sources,
            });
        }
        table.flow_keys(&kept)
    }

    /// That of the latest version. An empty one if there is no such table.
    pub async fn checkpoint_of(&self, name: &TableName) -> Result<Arc<Checkpoint>> {
        self.checkpoint_in(&*self.table(name)?).await
    }

    pub(crate) async fn checkpoint_in(&self, table: &alluvium_delta::Table) -> Result<Arc<Checkpoint>> {
        table.checkpoint(self.latest(table).await?.as_deref()).await
    }

    /// The table that holds this one's bad rows, if there is one and it is not a dataset that has such a name.
    pub async fn quarantine_of(&self, name: &TableName) -> Result<Option<TableName>> {
        let latest = self.table(&name.quarantine())?.latest().await?;
        Ok(latest.filter(|snapshot| snapshot.transaction(STAGED).is_some()).map(|_| name.quarantine()))
    }

    /// The tables that Alluvium has made for a dataset, each after those that it is made from.
    pub async fn made_for(&self, dataset: &TableName) -> Result<Vec<TableName>> {
        let (mut found, mut pending) = (Vec::from_iter(self.quarantine_of(dataset).await?), vec![dataset.clone()]);
        while let Some(reader) = pending.pop() {
            for input in self.checkpoint_of(&reader).await?.inputs_made_for(&reader) {
                if !found.contains(&input) && self.has_table(&input).await? {
                    found.splice(..0, self.quarantine_of(&input).await?.into_iter().chain([input.clone()]));
                    pending.push(input);
                }
            }
        }
        Ok(found)
    }

    /// The journals that the dataset, or a table that was made for it, has read.
    pub async fn journals_of(&self, dataset: &TableName) -> Result<BTreeSet<TableName>> {
        let mut journals = BTreeSet::new();
        for table in self.made_for(dataset).await?.iter().chain([dataset]) {
            journals.extend(self.checkpoint_of(table).await?.tables_read().filter(TableName::is_journal));
        }
        Ok(journals)
    }
}

impl Checkpoint {
    /// Of the tables that the flows of `own` have read, those that Alluvium made for it.
    pub fn inputs_made_for(&self, own: &TableName) -> BTreeSet<TableName> {
        self.tables_read().filter(|name| name.is_input_of(own)).collect()
    }

    fn tables_read(&self) -> impl Iterator<Item = TableName> {
        self.flows.values().flat_map(|flow| flow.inputs.keys()).filter_map(|name| TableName::parse(name).ok())
    }
}
