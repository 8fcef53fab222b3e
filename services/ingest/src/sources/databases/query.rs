//! `remote_query`: a query that the database runs anew whenever its rows are read.

use std::time::Duration;

use alluvium_api::{flight, v1};
use alluvium_core::{Error, Messages, Result, world};
use alluvium_databases::{Column, Decoder};
use alluvium_pipeline::options::Options;
use arrow_flight::{FlightData, FlightEndpoint, FlightInfo, Ticket};
use itertools::Itertools;
use prost::Message;

use super::{address, reading};

const POLL_INTERVAL: Duration = Duration::from_secs(60);
/// Its size is not known, so a join must not count on its being small.
const ASSUMED_BYTES: i64 = 64 << 20;

fn decoder(columns: &[Column]) -> Decoder {
    Decoder::new(columns.iter().enumerate().map(|(place, column)| (column.name.clone(), place, column.kind.clone())))
}

pub(super) async fn wait(options: &Options) -> Result<()> {
    tokio::time::sleep(options.duration("pollInterval")?.unwrap_or(POLL_INTERVAL)).await;
    Ok(())
}

pub(super) async fn describe(options: &Options) -> Result<FlightInfo> {
    options.duration("pollInterval")?;
    let columns = alluvium_databases::connect(&address(options)?).await?.describe(options.require("query")?).await?;
    if let Some(twice) = columns.iter().duplicates_by(|column| column.name.to_lowercase()).next() {
        return Err(Error::invalid(format!("the query gives two columns called `{}`", twice.name))
            .with_help("give one another name with AS"));
    }
    // Nothing tells whether the rows are the same as before.
    let summary = v1::FilesRead { fingerprint: world::uuid().to_string(), keeps_before: true, ..Default::default() };
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(serde_json::to_vec(&(options, &columns))?));
    let info = FlightInfo::new().try_with_schema(decoder(&columns).schema())?.with_total_bytes(ASSUMED_BYTES);
    Ok(info.with_endpoint(endpoint).with_app_metadata(summary.encode_to_vec()))
}

pub(super) async fn fetch(request: v1::FetchRows) -> Result<Messages<FlightData>> {
    let not_ours = || Error::invalid("the ticket is not one of ours");
    let (options, columns): (Options, Vec<Column>) = serde_json::from_slice(&request.ticket).map_err(|_| not_ours())?;
    let columns = request.columns.iter().map(|place| columns.get(*place as usize).cloned()).collect::<Option<Vec<_>>>();
    let (columns, database) = (columns.ok_or_else(not_ours)?, alluvium_databases::connect(&address(&options)?).await?);
    let (decoder, lines) = (decoder(&columns), database.query(options.require("query")?.to_owned(), columns));
    let schema = decoder.schema().clone();
    let decode = move |lines| {
        decoder.decode(&lines).map_err(|error| error.or_help(Some("have the query CAST it to text".to_owned())))
    };
    Ok(flight::encode(schema, None, reading::side_by_side(lines, decode)))
}
