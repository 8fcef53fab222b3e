//! A topic in an ordinary query: the messages between two offsets, as they are when the query starts.

use std::sync::Arc;
use std::time::Duration;

use alluvium_api::{flight, v1};
use alluvium_core::{Error, Messages, Result};
use alluvium_pipeline::options::Options;
use alluvium_worker::{Scannable, Worker};
use arrow_flight::FlightData;

use super::bounds::Bound;
use super::shares::Stretch;
use super::{ByTopic, Reader, limit};
use crate::secrets::Revealed;

/// All that any replica needs to give the same rows.
pub async fn ticket(options: Options) -> Result<Vec<u8>> {
    let plan = move || {
        let mut reader = Reader::new(&options, &Revealed::new(&options)?, false)?;
        let held = reader.held(Duration::ZERO)?;
        let (starts, ends) = (
            reader.starts(&held)?,
            Bound::named(&options, "endingOffsets", "latest")?.offsets(&reader.client, &held, |held| held.end)?,
        );
        let wanted = held.into_iter().map(|(partition, held)| {
            let range = starts[&partition].max(held.start)..ends[&partition].min(held.end);
            (partition, range.start..range.end.max(range.start))
        });
        Ok(serde_json::to_vec(&(&options, limit(&wanted.collect(), None)))?)
    };
    tokio::task::spawn_blocking(plan).await?
}

pub fn fetch(worker: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>> {
    let (options, ranges): (Options, ByTopic) =
        serde_json::from_slice(&request.ticket).map_err(|_| Error::invalid("the ticket is not one of ours"))?;
    let stretch = Stretch::new(worker, Default::default(), &options, ranges)?;
    let projection: Vec<_> = request.columns.iter().map(|column| *column as usize).collect();
    let schema = Arc::new(stretch.columns().project(&projection)?);
    Ok(flight::encode(schema.clone(), None, stretch.rows(schema, projection)?))
}
