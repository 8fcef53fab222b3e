//! Appending to a table of a database.

use alluvium_core::Result;
use alluvium_databases::delivery::{Delivery, Writer};
use alluvium_pipeline::options::Options;
use alluvium_worker::FlowJob;
use async_trait::async_trait;
use futures::TryStreamExt;

use super::{Parcel, Sink};
use crate::sources::databases::{address, table_name};

pub(super) struct Table<'a>(pub &'a Options);

#[async_trait]
impl Sink for Table<'_> {
    async fn deliver(&self, _: &FlowJob, parcel: &Parcel) -> Result<()> {
        let address = address(self.0)?;
        let (mut database, name) = (alluvium_databases::connect(&address).await?, table_name(self.0, &address)?);
        let writer = Writer { id: parcel.sender.clone(), keys: Vec::new(), source: String::new() };
        let mut delivery = Delivery::begin(&mut *database, &name, &writer, parcel.schema()).await?;
        let reached = delivery.position.as_deref().map(str::parse).transpose()?;
        let mut rows = parcel.rows_after(reached);
        while let Some(rows) = rows.try_next().await? {
            delivery.add(&rows).await?;
        }
        delivery.commit(&parcel.last().max(reached.unwrap_or(0)).to_string(), false).await.map(drop)
    }
}
