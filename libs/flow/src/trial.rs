//! A shallow clone of the whole storage, for a run that must leave no trace. Its tables have the same ids, versions and checkpoints.

use std::collections::{BTreeMap, HashMap};

use alluvium_core::Result;
use alluvium_delta::Version;
use alluvium_pipeline::{Pipeline, TableName};

use crate::Lake;

impl Lake {
    /// The clone has the pipeline's tables as they are now, whatever is committed to them later, and lacks those for which
    /// `lacks` holds. What is written to it goes to the folder `scratch`. Also returns the versions of those that it has.
    pub async fn for_trial(
        &self,
        pipeline: &Pipeline,
        lacks: impl Fn(&TableName) -> bool,
        scratch: &std::path::Path,
    ) -> Result<(Self, BTreeMap<TableName, Version>)> {
        let (mut versions, mut folders) = (BTreeMap::new(), HashMap::new());
        // Readers first, so that none has read more of a table than the clone has of it.
        for table in pipeline.tables.iter().rev() {
            for name in table.quarantine().into_iter().chain([table.name.clone()]) {
                let latest = if lacks(&table.name) { None } else { self.table(&name)?.latest().await? };
                let version = latest.map(|latest| latest.version);
                folders.insert(self.folder(&name)?.path().to_string(), version);
                versions.extend(version.map(|version| (name, version)));
            }
        }
        let hides = move |path: &str| match path
            .split_once("/_delta_log/")
            .and_then(|(folder, file)| Some((folders.get(folder)?, file)))
        {
            Some((last, file)) => {
                file.get(..20).and_then(|number| number.parse().ok()).is_none_or(|version| Some(version) > *last)
            }
            // A full refresh that is under way is not the clone's to finish.
            None => path.contains("/_alluvium/rebuild"),
        };
        Ok((Self::at(self.stores.clone(), self.root.overlaid(scratch, hides)?), versions))
    }
}
