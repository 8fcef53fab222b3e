//! Noticing tables that have not changed for longer than they say they should. Each spell is one event.

use std::collections::HashMap;

use alluvium_core::Result;
use alluvium_delta::Version;
use alluvium_pipeline::TableName;

use crate::Catalog;
use crate::history::{Event, Level};

/// A table can also get the property from a statement, so every table is opened once in this many looks.
const ROUND: u64 = 12;

#[derive(Default)]
pub(crate) struct Staleness {
    looks: u64,
    tables: HashMap<TableName, Known>,
}

#[derive(Default)]
struct Known {
    version: Option<Version>,
    last_change: Option<i64>,
    is_reported: bool,
}

impl Staleness {
    pub async fn look(&mut self, catalog: &Catalog) -> Result<()> {
        let (is_round, mut result) = (self.looks.is_multiple_of(ROUND), Ok(()));
        self.looks += 1;
        for deployed in catalog.all_deployed().await? {
            for table in &deployed.pipeline.tables {
                if is_round
                    || self.tables.contains_key(&table.name)
                    || table.properties.get("alluvium.freshness").is_some()
                {
                    result = result.and(self.look_at(catalog, &deployed.pipeline, &table.name).await);
                }
            }
        }
        result
    }

    async fn look_at(
        &mut self,
        catalog: &Catalog,
        pipeline: &alluvium_pipeline::Pipeline,
        name: &TableName,
    ) -> Result<()> {
        let table = catalog.lake.table(name)?;
        let Some((allowed, version)) =
            table.latest().await?.and_then(|snapshot| Some((snapshot.allowed_age()?, snapshot.version)))
        else {
            self.tables.remove(name);
            return Ok(());
        };
        let known = self.tables.entry(name.clone()).or_default();
        if known.version != Some(version) {
            let last_change = table.last_change().await?;
            let is_reported = known.is_reported && (last_change.is_none() || last_change == known.last_change);
            *known = Known { version: Some(version), last_change, is_reported };
        }
        let is_stale = known.last_change.is_none_or(|time| catalog.now() - time > allowed.as_millis() as i64);
        if is_stale && !known.is_reported {
            let message =
                format!("`{name}` is stale: its rows have not changed for over {} seconds", allowed.as_secs());
            catalog.alert(
                Some(pipeline),
                Event {
                    dataset: Some(name.as_str()),
                    ..Event::new(Level::Warn, "table_stale", &pipeline.name, message)
                },
            );
        }
        known.is_reported = is_stale;
        Ok(())
    }
}
