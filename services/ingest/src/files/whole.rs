//! Files that a query reads whole. Other services ask for them over Flight: first for the columns, then for the rows.

use std::collections::HashMap;
use std::hash::Hasher;
use std::sync::Arc;
use std::time::Instant;

use alluvium_api::flight::{self, Messages};
use alluvium_api::{Error, Result, v1};
use alluvium_lake::schema::Column;
use alluvium_pipeline::{Files, Format};
use alluvium_sql::time::Zone;
use alluvium_worker::{Scannable, Worker};
use arrow::datatypes::Fields;
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, Ticket};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::columns::Look;
use super::folder::Folder;
use super::scan::FileScan;
use super::{Listed, Watcher};
use crate::decode::Certainty;

const REMEMBERED_SCHEMAS: usize = 256;

#[derive(Default)]
pub struct Wholes {
    /// The columns of each source, with the fingerprint of the files that they were inferred from.
    inferred: Mutex<HashMap<String, (String, Fields)>>,
}

/// All that any replica needs to give the same rows.
#[derive(Serialize, Deserialize)]
struct Plan {
    source: Files,
    files: Vec<Listed>,
    columns: Vec<Column>,
}

async fn open(worker: &Worker, source: &Files) -> Result<Arc<Folder>> {
    Folder::open(source, &crate::aws::stores(worker, source)?, Zone::UTC).await
}

/// The files in order of arrival, and their fingerprint.
async fn list(folder: &Arc<Folder>) -> Result<(Vec<Listed>, String)> {
    let (mut files, mut hasher) = (folder.list().await?, twox_hash::XxHash3_64::new());
    let is_change = |file: &Listed| folder.files.format == Some(Format::Dms) && !file.is_full_load();
    files.sort_unstable_by(|a, b| (is_change(a), a.modified, &a.path).cmp(&(is_change(b), b.modified, &b.path)));
    files.iter().for_each(|file| hasher.write(format!("{} {} {}\0", file.size, file.modified, file.path).as_bytes()));
    Ok((files, format!("{:016x}", hasher.finish())))
}

fn scan_of(worker: &Worker, folder: Arc<Folder>, files: Vec<Listed>) -> Result<FileScan> {
    let reading = folder.reading(files.first().map(|file| file.path.as_str()))?;
    let (meter, notes, buffer_bytes) = (Default::default(), Default::default(), worker.resources.buffer_bytes);
    let (fields, certainty) = (reading.known(None)?, Certainty::Final);
    Ok(FileScan { folder, files: files.into(), fields, reading, certainty, table: None, buffer_bytes, meter, notes })
}

fn summary(scan: &FileScan, fingerprint: String) -> Vec<u8> {
    let report = v1::Report { bytes_read: scan.meter.get(), warnings: scan.notes.warnings(), ..Default::default() };
    v1::FilesRead { fingerprint, report: Some(report) }.encode_to_vec()
}

impl Wholes {
    pub async fn describe(&self, worker: &Worker, request: v1::ReadFiles) -> Result<FlightInfo> {
        let source: Files = serde_json::from_str(&request.source)?;
        let folder = open(worker, &source).await?;
        let (files, fingerprint) = list(&folder).await?;
        let mut scan = scan_of(worker, folder, files)?;
        let is_blind = scan.files.is_empty() && scan.reading.needs_inference();
        if scan.files.is_empty() {
            scan.notes.warn(format!("there are no files to read in {} yet", source.path));
        }
        // Whoever names a fingerprint and wants no rows asks only whether the files have changed.
        if is_blind || fingerprint == request.unless || (request.describe && !request.unless.is_empty()) {
            return Ok(FlightInfo::new().with_app_metadata(summary(&scan, fingerprint)));
        }
        self.find_columns(&mut scan, &request, &fingerprint).await?;
        let columns =
            scan.fields.iter().map(|field| Column::new(field.name(), field.data_type())).collect::<Result<_>>()?;
        let ticket = serde_json::to_vec(&Plan { source, files: scan.files.to_vec(), columns })?;
        let info = FlightInfo::new().try_with_schema(&scan.columns())?.with_total_bytes(scan.bytes() as i64);
        let endpoint = (!request.describe).then(|| FlightEndpoint::new().with_ticket(Ticket::new(ticket)));
        Ok(FlightInfo { endpoint: endpoint.into_iter().collect(), ..info }
            .with_app_metadata(summary(&scan, fingerprint)))
    }

    /// The reader cannot start again with other columns, so inference has to see every record.
    async fn find_columns(&self, scan: &mut FileScan, request: &v1::ReadFiles, fingerprint: &str) -> Result<()> {
        if let Some((_, fields)) = self.inferred.lock().get(&request.source).filter(|(known, _)| known == fingerprint) {
            scan.fields = fields.clone();
            return Ok(());
        }
        scan.find_columns(if scan.reading.needs_inference() { Look::Everything } else { Look::Outside }, true).await?;
        let mut inferred = self.inferred.lock();
        if inferred.len() >= REMEMBERED_SCHEMAS {
            inferred.clear();
        }
        inferred.insert(request.source.clone(), (fingerprint.to_owned(), scan.fields.clone()));
        Ok(())
    }

    pub async fn fetch(worker: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>> {
        let plan: Plan =
            serde_json::from_slice(&request.ticket).map_err(|_| Error::invalid("the ticket is not one of ours"))?;
        let mut scan = scan_of(worker, open(worker, &plan.source).await?, plan.files)?;
        scan.fields = plan.columns.iter().map(Column::field).collect::<Result<_>>()?;
        let projection: Vec<_> = request.columns.iter().map(|column| *column as usize).collect();
        let schema = Arc::new(scan.columns().project(&projection)?);
        let rows = flight::encode(schema.clone(), None, scan.rows(schema, projection)?);
        let last = async move { Ok(FlightData::new().with_app_metadata(summary(&scan, String::new()))) };
        Ok(rows.chain(stream::once(last)).boxed())
    }

    /// Returns once the files differ from those with the fingerprint `known`, and have stopped changing.
    pub async fn wait(worker: &Worker, watcher: &Arc<Watcher>, source: &Files, known: Option<&str>) -> Result<()> {
        let folder = open(worker, source).await?;
        let (feed, mut unsettled) = (watcher.subscribe(&folder).await, None);
        loop {
            let touches = feed.as_ref().and_then(|feed| feed.take()).unwrap_or_default();
            let (start, (files, fingerprint)) = (Instant::now(), list(&folder).await?);
            let pause = folder.pause_after(start.elapsed(), feed.is_some());
            if known.map_or(!files.is_empty(), |known| known != fingerprint) {
                let settled = chrono::Utc::now().timestamp_micros() - folder.settle_time.as_micros() as i64;
                let is_ready = |file: &Listed| {
                    file.touched < settled || touches.get(&file.path) == Some(&super::watch::Touch::Renamed)
                };
                if files.iter().all(is_ready) || unsettled.replace(fingerprint.clone()) == Some(fingerprint) {
                    return Ok(());
                }
                tokio::time::sleep(folder.settle_time).await;
                continue;
            }
            match &feed {
                Some(feed) => drop(tokio::time::timeout(pause, feed.woken.notified()).await),
                None => tokio::time::sleep(pause).await,
            }
        }
    }
}
