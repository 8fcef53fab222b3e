//! Clients for AWS.

use alluvium_api::Result;
use alluvium_lake::Stores;
use alluvium_pipeline::Files;
use alluvium_worker::Worker;

pub fn stores(worker: &Worker, _: &Files) -> Result<Stores> {
    Ok(worker.lake.stores.clone())
}
