//! Queries, on their own or as part of a statement.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_lake::{Meter, Snapshot, Table, exec};
use alluvium_pipeline::syntax::{Query, Reference, Relation, RelationKind};
use alluvium_pipeline::{Origin, Source, resolve_alone};
use alluvium_sql::{Binder, Bound, Input};
use alluvium_worker::inputs::Inputs;
use datafusion::catalog::TableProvider;

use super::{Answer, Statement};
use crate::system;

/// A smaller query is quicker in one partition, and its rows then keep their order.
const PARALLEL_BYTES: u64 = 1 << 20;

/// The rows to use for a query's first source, in place of those that it names.
pub(super) type First = Option<Arc<dyn TableProvider>>;

impl Statement {
    /// Also returns the stored size of the query's input.
    pub async fn bind(&self, query: Query, mut first: First) -> Result<(Bound, u64)> {
        let resolved = resolve_alone(query, &self.context)?;
        // A table that the query names several times is read at one version.
        let (mut pins, read) = (BTreeMap::new(), Meter::default());
        for name in resolved.sources.iter().filter_map(Source::table) {
            pins.extend(
                self.worker.lake.resolve(name)?.latest().await?.map(|snapshot| (name.to_string(), snapshot.version)),
            );
        }
        let opener = Inputs { worker: &self.worker, pins: &pins, zone: self.env.zone, read: &read, notes: &self.notes };
        let (mut inputs, mut bytes) = (Vec::new(), 0);
        for source in &resolved.sources {
            let (provider, size) = self.open(&opener, source).await.map_err(|error| source.span.blame(error))?;
            inputs.push(Input { provider: first.take().unwrap_or(provider), has_metadata: source.has_metadata() });
            bytes += size;
        }
        Ok((Binder::new(self.env, &inputs).bind(&resolved.query)?, bytes))
    }

    async fn open(&self, opener: &Inputs<'_>, source: &Source) -> Result<(Arc<dyn TableProvider>, u64)> {
        match &source.origin {
            _ if source.stream => {
                Err(Error::invalid("a stream can only be read in a pipeline").with_help("leave STREAM out"))
            }
            Origin::System(name) => Ok((system::table(&self.worker, name).await?, 0)),
            _ => {
                let intake = opener
                    .whole(source)
                    .await?
                    .ok_or_else(|| Error::failed("there are no files there to take columns from"))?;
                Ok((intake.provider, intake.bytes))
            }
        }
    }

    pub(super) async fn query(&self, query: Query, first: First) -> Result<Answer> {
        let is_ordered = first.is_some();
        let (bound, bytes) = self.bind(query, first).await?;
        let partitions = if is_ordered || bytes < PARALLEL_BYTES { 1 } else { exec::cores() };
        let rows =
            self.worker.resources.engine.session(partitions, bytes).run(&bound.plan, bound.schema.clone()).await?;
        Ok(Answer { schema: bound.schema, rows })
    }

    /// The table that a reference names, at the version that it asks for.
    pub(super) async fn snapshot(&self, reference: &Reference) -> Result<(Arc<Table>, Arc<Snapshot>)> {
        let relation = Relation::new(RelationKind::Named(reference.clone()), reference.name.span.clone());
        let resolved = resolve_alone(Query::all_of(relation), &self.context)?;
        let Some(Origin::Table { table, as_of, .. }) = resolved.sources.first().map(|source| &source.origin) else {
            return Err(reference.name.span.error("this is not a Delta table"));
        };
        let (pins, read) = (BTreeMap::new(), Meter::default());
        Inputs { worker: &self.worker, pins: &pins, zone: self.env.zone, read: &read, notes: &self.notes }
            .snapshot(table, as_of.as_ref())
            .await
    }
}
