//! Excel workbooks. One sheet is rewritten as CSV, so that its titles, header and types are found as they are there.

use std::io::{BufReader, BufWriter, Seek, Write};

use alluvium_core::{Error, Result};
use alluvium_pipeline::options::Options;
use calamine::{Data, Reader, SheetVisible, Xls, Xlsx};
use chrono::NaiveTime;

use super::Opening;
use super::input::{self, Input};

/// Empty cells between others count too.
const MAX_CELLS: u64 = 200_000_000;
const OLD_FORMAT: &[u8] = b"\xd0\xcf\x11\xe0";

/// A row and a column, from 0.
type Place = (u32, u32);

/// `dataAddress`, as in `'Sales 2024'!B3:F100`. Either part may be left out, and so may the range's end.
pub struct Address {
    sheet: Option<String>,
    first: Place,
    last: Place,
}

impl Address {
    pub fn new(options: &Options) -> Result<Self> {
        let text = options.text("dataAddress").unwrap_or_default().trim();
        let range = |range: &str| {
            let (first, last) = range.split_once(':').map_or((range, None), |(first, last)| (first, Some(last)));
            Some((place(first)?, last.map_or(Some((u32::MAX, u32::MAX)), place)?))
        };
        let whole = ((0, 0), (u32::MAX, u32::MAX));
        let (sheet, (first, last)) = match text.rsplit_once('!') {
            Some((sheet, cells)) => {
                let invalid = || Error::invalid(format!("`dataAddress` must be like `Sheet1!A1:C9`, not `{text}`"));
                (sheet, range(cells).ok_or_else(invalid)?)
            }
            None => range(text).filter(|_| text.contains(':')).map_or((text, whole), |range| ("", range)),
        };
        Ok(Self { sheet: Some(sheet.trim_matches('\'').to_owned()).filter(|name| !name.is_empty()), first, last })
    }

    /// The sheet that is named, or else the first that is shown.
    fn pick(&self, sheets: &[calamine::Sheet], opening: &Opening) -> Result<String> {
        let shown: Vec<_> = sheets
            .iter()
            .filter(|sheet| sheet.visible == SheetVisible::Visible)
            .map(|sheet| sheet.name.as_str())
            .collect();
        let found = match &self.sheet {
            Some(name) => {
                sheets.iter().map(|sheet| sheet.name.as_str()).find(|own| alluvium_core::rows::same_name(own, name))
            }
            None => shown.first().copied(),
        };
        if let (None, [first, _, ..]) = (&self.sheet, &shown[..]) {
            opening.notes.warn(format!(
                "{} has several sheets, and only `{first}` is read; choose one with `dataAddress`",
                opening.location
            ));
        }
        let missing = || Error::failed(format!("it has no sheet `{}`", self.sheet.as_deref().unwrap_or_default()));
        found.map(str::to_owned).ok_or_else(|| missing().with_help(format!("its sheets are {}", shown.join(", "))))
    }
}

/// Of a cell's name such as `B3`.
fn place(name: &str) -> Option<Place> {
    let name = name.replace('$', "").to_uppercase();
    let (letters, digits) =
        name.split_at(name.find(|c: char| !c.is_ascii_uppercase()).filter(|at| (1..=3).contains(at))?);
    Some((
        digits.parse::<u32>().ok()?.checked_sub(1)?,
        letters.bytes().fold(0, |column, letter| column * 26 + u32::from(letter - b'@')) - 1,
    ))
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("it cannot be read as an Excel workbook: {error}"))
        .with_help("save it as .xlsx, without a password")
}

pub fn as_csv(opening: &Opening) -> Result<Input> {
    let (address, (head, file)) = (Address::new(&opening.reading.options)?, input::seekable(opening)?);
    let (file, mut cells) = (BufReader::new(file), Vec::new());
    let mut add = |(row, column): Place, value: &Data| {
        let is_inside =
            (address.first.0..=address.last.0).contains(&row) && (address.first.1..=address.last.1).contains(&column);
        cells.extend(text(value).filter(|_| is_inside).map(|text| ((row - address.first.0, column), text)));
    };
    if head.starts_with(OLD_FORMAT) {
        let mut book = Xls::new(file).map_err(damaged)?;
        let range = book.worksheet_range(&address.pick(book.sheets_metadata(), opening)?).map_err(damaged)?;
        let (top, left) = range.start().unwrap_or_default();
        range.used_cells().for_each(|(row, column, value)| add((top + row as u32, left + column as u32), value));
    } else {
        let mut book = Xlsx::new(file).map_err(damaged)?;
        let sheet = address.pick(book.sheets_metadata(), opening)?;
        let mut reader = book.worksheet_cells_reader(&sheet).map_err(damaged)?;
        while let Some(cell) = reader.next_cell().map_err(damaged)? {
            add(cell.get_position(), &cell.get_value().clone().into());
        }
    }
    cells.sort_by_key(|(place, _)| *place);
    write(&cells)
}

fn write(cells: &[(Place, String)]) -> Result<Input> {
    let columns = || cells.iter().map(|((_, column), _)| *column);
    let (left, right) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
    let rows = || cells.chunk_by(|a, b| a.0.0 == b.0.0);
    if rows().count() as u64 * (u64::from(right - left) + 1) > MAX_CELLS {
        return Err(Error::failed(format!("its sheet spans more than {MAX_CELLS} cells"))
            .with_help("narrow it with `dataAddress`"));
    }
    let (mut out, mut line) = (BufWriter::new(tempfile::tempfile()?), 0);
    for row in rows() {
        // Empty rows stay, so that messages count lines as the sheet counts rows.
        (line..row[0].0.0).try_for_each(|_| out.write_all(b"\n"))?;
        let mut at = left;
        for ((_, column), text) in row {
            write!(out, "{}\"{}\"", ",".repeat((column - at) as usize), text.replace('"', "\"\""))?;
            at = *column;
        }
        write!(out, "{}", ",".repeat((right - at) as usize))?;
        line = row[0].0.0;
    }
    let mut file = out.into_inner().map_err(std::io::IntoInnerError::into_error)?;
    file.rewind()?;
    Ok(Box::new(file))
}

/// The cell's value, whatever format it is shown in. `None` if it is empty.
fn text(value: &Data) -> Option<String> {
    let text = match value {
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            super::connect::time_of_day((time.as_f64() * 86_400_000.0).round() as i64 * 1000)
        }
        Data::DateTime(time) => match time.as_datetime() {
            Some(time) if time.time() == NaiveTime::MIN => time.date().to_string(),
            Some(time) => time.to_string(),
            None => time.as_f64().to_string(),
        },
        other => other.to_string(),
    };
    Some(text).filter(|text| !text.is_empty())
}
