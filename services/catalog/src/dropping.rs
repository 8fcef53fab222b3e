//! DROP TABLE and UNDROP TABLE.

use alluvium_api::{Error, Result, v1};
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
            return if request.if_exists {
                Ok(())
            } else {
                Err(self.lake.no_such_table(&TableRef::Named(name), []).await)
            };
        }
        if !request.force {
            let readers = self.lake.readers(&name, &*self.lake.table(&name)?.existing().await?).await?;
            if !readers.is_empty() {
                let error = Error::failed(format!("`{name}` is read by {}", readers.iter().join(", ")));
                return Err(error.with_help(format!("drop those first, or write DROP TABLE {name} FORCE")));
            }
        }
        self.lake.drop_table(&name, now).await?;
        self.lake.forget_dropped(now).await
    }
}
