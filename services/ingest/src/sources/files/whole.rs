//! Files that a query reads whole. Other services ask for them over Flight: first for the columns, then for the rows.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;
use std::sync::Arc;
use std::time::Instant;

use alluvium_api::{flight, v1};
use alluvium_core::{Error, Messages, Result, world};
use alluvium_delta::schema::Column;
use alluvium_formats::time::Zone;
use alluvium_pipeline::Files;
use alluvium_pipeline::options::{ONLY, SNAPSHOT};
use alluvium_worker::{Notes, Scannable, Worker};
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, Ticket};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::columns::Look;
use super::folder::{Folder, marked_by};
use super::scan::FileScan;
use super::unfinished::Writers;
use super::{Listed, Watcher};
use crate::decode::{Certainty, Traits};

const REMEMBERED_SCHEMAS: usize = 256;

#[derive(Default)]
pub struct Wholes {
    /// The columns of each source, with the fingerprint of the files that they were inferred from.
    inferred: Mutex<HashMap<Vec<u8>, (String, FileScan)>>,
}

/// All that any replica needs to give the same rows.
#[derive(Serialize, Deserialize)]
struct Plan {
    source: Files,
    files: Vec<Listed>,
    columns: Vec<Column>,
    traits: Traits,
}

async fn open(worker: &Worker, source: &Files) -> Result<Arc<Folder>> {
    Folder::open(worker, source, Zone::UTC).await
}

/// Ends the fingerprint of files that came with a marker.
const MARKED: &str = " marked";

/// The files in order of arrival, and how they stand to those that had the fingerprint `before`.
async fn list(folder: &Arc<Folder>, before: &str, notes: &Notes) -> Result<(Vec<Listed>, v1::FilesRead)> {
    let (mut files, markers) = folder.list_with_markers().await?;
    let is_marked = folder.marker.is_none() && (!markers.is_empty() || before.ends_with(MARKED));
    if let Some(kind) = folder.files.options.text(SNAPSHOT) {
        let (writers, has_marker) = (Writers::among(files.iter()).await, marked_by(&markers));
        let first_marker = markers.iter().map(|marker| marker.modified).min().unwrap_or(i64::MIN);
        let lacks_marker = |file: &Listed| is_marked && !has_marker(file) && file.modified >= first_marker;
        let why = |file: &Listed| match lacks_marker(file) {
            true => Some("its folder lacks the _SUCCESS that earlier snapshots had"),
            false => Some(folder.unfinished(file, &writers)?.1),
        };
        let mut incomplete = HashSet::new();
        for (file, why) in files.iter().filter_map(|file| Some((file, why(file)?))) {
            if incomplete.insert(file.folder().to_owned()) {
                notes.warn(format!("{} will be read by a later run: {why}", folder.full_path(&file.path)));
            }
        }
        files.retain(|file| incomplete.is_empty() || (kind == "versions" && !incomplete.contains(file.folder())));
    }
    if let Some(only) = folder.files.options.text(ONLY) {
        let mut wanted: HashSet<_> = only.split_terminator('\0').collect();
        files.retain(|file| wanted.remove(folder.full_path(&file.path).as_str()));
        if let Some(gone) = wanted.iter().next() {
            return Err(Error::conflict(format!("{gone} went away before it was read")));
        }
    }
    folder.sort(&mut files);

    let (mut hasher, known) =
        (twox_hash::XxHash3_64::new(), u64::from_str_radix(before.trim_end_matches(MARKED), 16).ok());
    let mut keeps_before = known == Some(hasher.finish());
    for file in &files {
        hasher.write(format!("{} {} {}\0", file.size, file.modified, file.path).as_bytes());
        keeps_before |= known == Some(hasher.finish());
    }
    let fingerprint = format!("{:016x}{}", hasher.finish(), if is_marked { MARKED } else { "" });
    let summary = v1::FilesRead { fingerprint, is_vacant: files.is_empty(), keeps_before, report: None };
    Ok((files, summary))
}

fn scan_of(worker: &Worker, folder: Arc<Folder>, files: Vec<Listed>) -> Result<FileScan> {
    let reading = Arc::new(folder.reading(files.first().map(|file| file.path.as_str()))?);
    let (meter, notes, buffer_bytes) = (Default::default(), Default::default(), worker.resources.buffer_bytes);
    let (fields, certainty) = (reading.known(None)?, Certainty::Final);
    Ok(FileScan { folder, files: files.into(), fields, reading, certainty, table: None, buffer_bytes, meter, notes })
}

fn summary(scan: &FileScan, listing: v1::FilesRead) -> Vec<u8> {
    let (warnings, flaws) = (scan.notes.warnings(), scan.notes.flaws());
    let report = v1::Report { bytes_read: scan.meter.get(), warnings, flaws, ..Default::default() };
    v1::FilesRead { report: Some(report), ..listing }.encode_to_vec()
}

impl Wholes {
    pub async fn describe(&self, worker: &Worker, source: Files, request: v1::ReadFiles) -> Result<FlightInfo> {
        let folder = open(worker, &source).await?;
        let notes = Notes::default();
        let (files, listing) = list(&folder, &request.before, &notes).await?;
        let (mut scan, fingerprint) =
            (FileScan { notes, ..scan_of(worker, folder, files)? }, listing.fingerprint.clone());
        let is_blind = scan.files.is_empty() && scan.reading.needs_inference();
        if scan.files.is_empty() && scan.notes.warnings().is_empty() {
            scan.notes.warn(format!("there are no files to read in {} yet", source.path));
        }
        // Whoever names a fingerprint and wants no rows asks only whether the files have changed.
        if is_blind || fingerprint == request.unless || (request.describe && !request.unless.is_empty()) {
            return Ok(FlightInfo::new().with_app_metadata(summary(&scan, listing)));
        }
        self.find_columns(&mut scan, &request, &fingerprint).await?;
        let columns =
            scan.fields.iter().map(|field| Column::new(field.name(), field.data_type())).collect::<Result<_>>()?;
        let ticket = serde_json::to_vec(&Plan {
            source,
            files: scan.files.to_vec(),
            columns,
            traits: scan.reading.traits.clone(),
        })?;
        let info = FlightInfo::new().try_with_schema(&scan.columns())?.with_total_bytes(scan.bytes() as i64);
        let endpoint = (!request.describe).then(|| FlightEndpoint::new().with_ticket(Ticket::new(ticket)));
        Ok(FlightInfo { endpoint: endpoint.into_iter().collect(), ..info }.with_app_metadata(summary(&scan, listing)))
    }

    /// The reader cannot start again with other columns, so inference has to see every record.
    async fn find_columns(&self, scan: &mut FileScan, request: &v1::ReadFiles, fingerprint: &str) -> Result<()> {
        scan.leave_out_corrupt().await?;
        let key = request.source.clone().unwrap_or_default().encode_to_vec();
        if let Some((_, found)) = self.inferred.lock().get(&key).filter(|(known, _)| known == fingerprint) {
            (scan.fields, scan.reading) = (found.fields.clone(), found.reading.clone());
            return Ok(());
        }
        scan.find_columns(if scan.reading.needs_inference() { Look::Everything } else { Look::Outside }, true).await?;
        let mut inferred = self.inferred.lock();
        if inferred.len() >= REMEMBERED_SCHEMAS {
            inferred.clear();
        }
        inferred.insert(key, (fingerprint.to_owned(), FileScan { files: Arc::default(), ..scan.clone() }));
        Ok(())
    }

    pub async fn fetch(worker: &Worker, request: v1::FetchRows) -> Result<Messages<FlightData>> {
        let plan: Plan =
            serde_json::from_slice(&request.ticket).map_err(|_| Error::invalid("the ticket is not one of ours"))?;
        let mut scan = scan_of(worker, open(worker, &plan.source).await?, plan.files)?;
        Arc::make_mut(&mut scan.reading).traits = plan.traits;
        scan.fields = plan.columns.iter().map(Column::field).collect::<Result<_>>()?;
        let projection: Vec<_> = request.columns.iter().map(|column| *column as usize).collect();
        let schema = Arc::new(scan.columns().project(&projection)?);
        let rows = flight::encode(schema.clone(), None, scan.rows(schema, projection)?);
        let last = async move { Ok(FlightData::new().with_app_metadata(summary(&scan, Default::default()))) };
        Ok(rows.chain(stream::once(last)).boxed())
    }

    /// Returns once the files differ from those with the fingerprint `known`, and have stopped changing.
    pub async fn wait(worker: &Worker, watcher: &Arc<Watcher>, source: &Files, known: Option<&str>) -> Result<()> {
        let folder = open(worker, source).await?;
        let (feed, mut unsettled) = (watcher.subscribe(&folder).await, None);
        loop {
            let touches = feed.as_ref().and_then(|feed| feed.take()).unwrap_or_default();
            let start = Instant::now();
            let (files, v1::FilesRead { fingerprint, .. }) =
                list(&folder, known.unwrap_or_default(), &Notes::default()).await?;
            let pause = folder.pause_after(start.elapsed(), feed.is_some());
            if known.map_or(!files.is_empty(), |known| known != fingerprint) {
                let settled = world::now_micros() - folder.settle_time.as_micros() as i64;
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
