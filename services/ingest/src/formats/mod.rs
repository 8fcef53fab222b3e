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
mod text;
mod typed;
mod xml;

use std::sync::Arc;

use alluvium_api::{Error, Result};
use alluvium_lake::{Location, Meter};
use alluvium_pipeline::Format;
use alluvium_worker::Notes;
use arrow::datatypes::{Field, Fields};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};

pub use self::input::{changed, is_cut_short};
pub use self::json::Separate;
use crate::decode::{Piece, Reading};
use crate::files::Listed;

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

/// The columns of a format whose files have none of their own.
pub fn fixed_columns(format: Format, given: Option<&[Field]>) -> Result<Option<Vec<Field>>> {
    match format {
        Format::Text => text::text_columns(given).map(Some),
        Format::Binary => Ok(Some(text::binary_columns())),
        _ => Ok(None),
    }
}

/// Finds a bad option before any file is opened, so that no file is blamed for it.
pub fn check_options(reading: &Reading) -> Result<()> {
    input::Packaging::new(&reading.options)?;
    match reading.format {
        Format::Csv | Format::Dms => csv::Settings::new(reading).map(drop),
        Format::Excel => excel::Address::new(&reading.options).and_then(|_| csv::Settings::new(reading)).map(drop),
        Format::Xml => xml::Names::new(reading).map(drop),
        Format::Text => reading.options.flag("wholeText").map(drop),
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
