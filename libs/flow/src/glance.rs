//! One look at all that a pipeline needs of the lake before it runs, with the requests side by side.

use std::collections::BTreeSet;
use std::time::Instant;

use alluvium_pipeline::{Pipeline, Table, TableName, TableRef};
use futures::StreamExt;

use crate::Lake;

pub struct Glance {
    /// The pipeline's tables and inputs are known as they were at some moment after this.
    pub time: Instant,
    /// The tables that were not in a full refresh.
    pub unmarked: BTreeSet<TableName>,
}

impl Lake {
    /// Whoever needs a table that cannot be opened meets that error again.
    pub async fn glance(&self, pipeline: &Pipeline) -> Glance {
        let time = Instant::now();
        let lake = self.trusting(time);
        let looks: Vec<_> = pipeline.tables.iter().map(|table| lake.glance_at(table)).collect();
        let looks: Vec<_> = futures::stream::iter(looks).buffer_unordered(self.root.at_once()).collect().await;
        Glance { time, unmarked: looks.into_iter().flatten().collect() }
    }

    /// Gives the table's name if it is not in a full refresh.
    async fn glance_at(&self, table: &Table) -> Option<TableName> {
        let own = table.quarantine().into_iter().chain([table.name.clone()]).map(TableRef::Named);
        let open = |name: TableRef| async move { self.checkpoint_in(&*self.resolve(&name).await?).await };
        let opened =
            futures::future::join_all(own.chain(table.inputs().into_iter().cloned()).map(open).collect::<Vec<_>>());
        let marker = tokio::join!(self.rebuild_marker(&table.name), opened).0;
        marker.is_ok_and(|marker| marker.is_none()).then(|| table.name.clone())
    }
}
