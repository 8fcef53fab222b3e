//! File formats. Each cuts a file into pieces as it streams in, and the pieces are then decoded side by side.

mod blocks;
mod connect;
mod contain;
mod csv;
pub mod debezium;
mod decoding;
mod excel;
mod input;
mod json;
mod records;
mod text;
mod typed;
mod xml;

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_formats::time::Zone;
use alluvium_pipeline::Format;
use alluvium_pipeline::options::Options;
use alluvium_store::{Location, Meter};
use alluvium_worker::Notes;
use arrow::datatypes::Fields;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};

use crate::decode::{Piece, Reading};
use crate::listed::Listed;

pub use self::input::{changed, is_cut_short};
pub use self::json::Separate;

pub type Pieces = BoxStream<'static, Result<Box<dyn Piece>>>;
type Cutter = Box<dyn FnMut() -> Result<Option<Box<dyn Piece>>> + Send>;

/// One file, and what is known before it is opened.
#[derive(Clone)]
pub struct Opening {
    pub location: Location,
    pub file: Listed,
    pub reading: Arc<Reading>,
    /// The columns that the file is expected to have.
    pub known: Fields,
    /// For formats that can leave columns unread, which to leave. `None` if only names and types are wanted.
    pub unneeded: Option<Arc<[String]>>,
    pub meter: Meter,
    pub notes: Notes,
}

pub fn open(opening: Opening) -> Pieces {
    let parquet = |opening| contain::stream(typed::parquet(opening).try_flatten_stream().boxed()).boxed();
    let cutter: fn(Opening) -> Result<Cutter> = match opening.reading.format {
        Format::Parquet => return parquet(opening),
        Format::Dms if opening.file.path.to_lowercase().ends_with(".parquet") => return parquet(opening),
        Format::Avro => typed::avro,
        Format::Binary => text::binary,
        Format::Orc => typed::orc,
        Format::Csv | Format::Dms | Format::Excel => csv::open,
        Format::Debezium | Format::Json => json::open,
        Format::Text => text::lines,
        Format::Xml => xml::open,
    };
    let step = move |(opening, next): (Option<Opening>, Option<Cutter>)| {
        let mut next = match (opening, next) {
            (Some(opening), _) => cutter(opening)?,
            (None, Some(next)) => next,
            (None, None) => return Ok(None),
        };
        Ok::<_, Error>(next()?.map(|piece| (piece, (None, Some(next)))))
    };
    let blocking =
        move |state| async move { tokio::task::spawn_blocking(move || contain::call(|| step(state))?).await? };
    stream::try_unfold((Some(opening), None), blocking).boxed()
}

/// Refuses options that the format cannot follow.
pub fn reading(format: Format, options: &Options, zone: Zone) -> Result<Reading> {
    let reading = Reading::new(format, options, zone)?;
    check_options(&reading).map(|()| reading)
}

fn check_options(reading: &Reading) -> Result<()> {
    input::Packaging::new(&reading.options)?;
    match reading.format {
        Format::Csv | Format::Dms => csv::Settings::new(reading).map(drop),
        Format::Excel => excel::Address::new(&reading.options).and_then(|_| csv::Settings::new(reading)).map(drop),
        Format::Xml => xml::Names::new(reading).map(drop),
        Format::Text => reading.options.flag("wholeText").map(drop),
        Format::Debezium => debezium::stated_notation(reading).map(drop),
        _ => Ok(()),
    }
}

/// The format that a file's name shows.
pub fn by_name(path: &str) -> Option<Format> {
    let name = path.rsplit('/').next()?.to_lowercase();
    name.rsplit('.').take(2).find_map(|extension| match extension {
        "csv" | "tsv" | "psv" => Some(Format::Csv),
        "json" | "jsonl" | "ndjson" => Some(Format::Json),
        "parquet" | "parq" => Some(Format::Parquet),
        "avro" => Some(Format::Avro),
        "orc" => Some(Format::Orc),
        "xlsx" | "xlsm" | "xls" => Some(Format::Excel),
        "xml" => Some(Format::Xml),
        "txt" | "log" => Some(Format::Text),
        _ => None,
    })
}
