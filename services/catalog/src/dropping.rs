//! DROP TABLE and UNDROP TABLE. The tables that were made for a dataset go and come back with it.

use alluvium_api::v1;
use alluvium_core::{Error, Result};
use alluvium_pipeline::{TableName, TableRef};
use itertools::Itertools;

use crate::Catalog;

impl Catalog {
    pub(crate) async fn drop_or_undrop(&self, request: v1::DropTableRequest) -> Result<()> {
        let (name, now) = (TableName::parse(&request.table)?, self.now());
        let _turn = self.committer.turn(name.as_str()).await;
        if request.undo {
            return self.lake.undrop_table(&name, now).await;
        } else if !self.lake.has_table(&name).await? {
            self.lake.forget_rename(&name).await?;
            return if request.if_exists {
                Ok(())
            } else {
                Err(self.lake.no_such_table(&TableRef::Named(name), []).await)
            };
        }
        // A table that cannot be read can still be dropped.
        let mut family = vec![name.clone()];
        family.extend(
            self.lake
                .made_for(&name)
                .await
                .or_else(|error| if error.is_passing() { Err(error) } else { Ok(Vec::new()) })?,
        );
        for member in family.iter().filter(|_| !request.force) {
            let mut readers = self.lake.readers(member, &*self.lake.table(member)?.existing().await?).await?;
            readers.retain(|reader| !family.contains(&reader.table));
            if !readers.is_empty() {
                let error = Error::failed(format!("`{member}` is read by {}", readers.iter().join(", ")));
                return Err(error.with_help(format!("drop those first, or write DROP TABLE {name} FORCE")));
            }
        }
        for member in &family {
            tokio::try_join!(self.lake.drop_table(member, now), self.lake.forget_rename(member))?;
        }
        self.lake.forget_dropped(now).await
    }
}
