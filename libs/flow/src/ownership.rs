//! Whether a pipeline fits a storage: what it reads is there, and what it writes is not another pipeline's.

use alluvium_core::{Error, Result, reach};
use alluvium_pipeline::options::Options;
use alluvium_pipeline::{Database, Destination, Faults, Files, Origin, Pipeline, Source, TableName, TableRef};
use alluvium_syntax::constant::Piece;
use futures::StreamExt;

use crate::Lake;
use crate::checkpoint::Checkpoint;
use crate::checkpoint_files::Checkpoints;

const AT_ONCE: usize = 16;

impl Checkpoint {
    pub fn check_owner(&self, table: &str, pipeline: &str) -> Result<()> {
        match self.owner.as_ref().filter(|owner| *owner != pipeline) {
            Some(owner) => Err(Error::invalid(format!(
                "`{table}` belongs to the pipeline `{owner}`, so `{pipeline}` cannot write to it"
            ))
            .with_help(format!("give the table another name; or, if this is the same pipeline, pass --name {owner}"))),
            None => Ok(()),
        }
    }
}

fn check_options(options: &Options) -> Result<()> {
    for piece in options.0.values().flat_map(|value| &value.0) {
        if let Piece::Secret { scope, key } = piece {
            reach::check_secret(scope, key)?;
        }
    }
    let hosts = [options.text("bootstrapServers"), options.text("endpoint").or(options.text("queueUrl"))];
    hosts
        .into_iter()
        .flatten()
        .flat_map(|list| list.split(','))
        .try_for_each(|host| reach::check_host(host.trim(), 9092))
}

impl Lake {
    /// It writes nothing.
    pub async fn check_pipeline(&self, pipeline: &Pipeline, faults: &mut Faults) -> Result<()> {
        let inputs = pipeline.tables.iter().flat_map(|table| &table.flows).map(|flow| &flow.input);
        for source in inputs
            .chain(pipeline.views.iter().map(|(_, view)| view))
            .flat_map(|input| &input.sources)
            .collect::<Vec<_>>()
        {
            if !matches!(source.table(), Some(TableRef::Named(name)) if faults.hides(name)) {
                let checked = self.check_source(pipeline, source).await.map_err(|error| source.span.blame(error));
                faults.take("", checked)?;
            }
        }
        for table in &pipeline.tables {
            let reached = match table.destination() {
                Some(Destination::Kafka(options) | Destination::Database { options, .. }) => check_options(options),
                Some(Destination::Delta(name)) => self.resolve(name).await.map(drop),
                None => Ok(()),
            };
            faults.take(table.name.as_str(), reached.map_err(|error| table.span.blame(error)))?;
        }
        let checks: Vec<_> = pipeline.tables.iter().map(|table| self.check_target(pipeline, table)).collect();
        let checked: Vec<_> = futures::stream::iter(checks).buffered(AT_ONCE).collect().await;
        pipeline
            .tables
            .iter()
            .zip(checked)
            .try_for_each(|(table, checked)| faults.take(table.name.as_str(), checked).map(drop))
    }

    async fn check_source(&self, pipeline: &Pipeline, source: &Source) -> Result<()> {
        self.check_reach(source)?;
        let Some(name) = source.table() else { return Ok(()) };
        if matches!(name, TableRef::Named(name) if pipeline.writes(name)) {
            return Ok(());
        } else if self.latest(&*self.resolve(name).await?).await?.is_some() {
            return if let TableRef::Named(name) = name {
                self.check_has_not_left(pipeline, name).await
            } else {
                Ok(())
            };
        } else if let TableRef::Named(name) = name
            && let Some(new) = self.renamed_to(name).await?
        {
            return Err(Error::invalid(format!("`{name}` was renamed to `{new}`")).with_help("read it by its new name"));
        }
        let defined =
            pipeline.tables.iter().map(|table| &table.name).chain(pipeline.views.iter().map(|(name, _)| name));
        Err(self.no_such_table(name, defined.cloned().collect::<Vec<_>>()).await)
    }

    /// Nothing updates a table that its pipeline no longer defines, so whatever reads it would stand still.
    async fn check_has_not_left(&self, pipeline: &Pipeline, name: &TableName) -> Result<()> {
        if self.checkpoint_of(name).await?.owner.as_ref() != Some(&pipeline.name) {
            return Ok(());
        }
        let error = Error::invalid(format!(
            "`{name}` was a table of this pipeline, which no longer defines it, so it is never updated"
        ));
        Err(error.with_help(format!(
            "read the table that took its place; or, for its rows as they are, write delta.`{}`",
            self.folder(name)?
        )))
    }

    /// Refuses early what a worker would refuse when it came to read the source.
    fn check_reach(&self, source: &Source) -> Result<()> {
        let (Origin::Files(Files { options, .. })
        | Origin::Broker(_, options)
        | Origin::Database(Database { options, .. })) = &source.origin
        else {
            return Ok(());
        };
        check_options(options)?;
        match &source.origin {
            // A path that cannot be opened here may be open to the source's own credentials.
            Origin::Files(files) => {
                self.stores.locate(&files.path).map_or(Ok(()), |at| reach::check_path(&at.to_string()))
            }
            _ => Ok(()),
        }
    }

    async fn check_target(&self, pipeline: &Pipeline, declared: &alluvium_pipeline::Table) -> Result<()> {
        let table = self.table(&declared.name)?;
        // A table that cannot be opened fails its own flows, and leaves the others to run.
        let checked = match self.latest(&table).await {
            Ok(Some(snapshot)) => table
                .checkpoint(Some(&snapshot))
                .await
                .map_or(Ok(()), |found| found.check_owner(&table.name, &pipeline.name)),
            Ok(None) => {
                tokio::try_join!(self.check_room_for(&declared.name), self.check_not_renamed(&declared.name, pipeline))
                    .map(drop)
            }
            Err(_) => Ok(()),
        };
        checked.map_err(|error| declared.span.blame(error))
    }
}
