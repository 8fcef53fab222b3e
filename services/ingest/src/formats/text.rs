//! Formats with fixed columns: text, with a row for each line or file, and binary files.

use std::io::Read;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::{ArrayRef, BinaryArray, Int64Array, StringArray, TimestampMicrosecondArray};

use super::blocks::{Block, Blocks, MAX_RECORD_BYTES, too_long, whole_lines};
use super::{Cutter, Opening, input};
use crate::decode::{Decoded, Members, Piece, Place, Reading, Target};

#[derive(Clone)]
enum Rows {
    Lines,
    Separated(String),
    Whole,
}

struct Lines(Block, Rows);

pub fn lines(opening: Opening) -> Result<Cutter> {
    let (options, mut blocks) = (&opening.reading.options, Blocks::open(&opening)?);
    let rows = match options.text("lineSep").filter(|separator| !separator.is_empty()) {
        _ if options.is_on("wholeText")? => Rows::Whole,
        Some(separator) => Rows::Separated(separator.to_owned()),
        None => Rows::Lines,
    };
    Ok(Box::new(move || {
        let block = blocks.next(|bytes| match &rows {
            Rows::Lines => whole_lines(bytes),
            Rows::Separated(separator) => {
                memchr::memmem::find_iter(bytes, separator).last().map(|at| at + separator.len())
            }
            Rows::Whole => None,
        })?;
        Ok(block.map(|block| Box::new(Lines(block, rows.clone())) as _))
    }))
}

/// The first columns, and NULLs for any that follow.
fn padded(mut columns: Vec<ArrayRef>, target: &Target) -> Decoded {
    let count = columns[0].len();
    columns.extend(
        target.fields.iter().skip(columns.len()).map(|field| arrow::array::new_null_array(field.data_type(), count)),
    );
    Decoded::clean(columns, count)
}

impl Piece for Lines {
    fn guess(&self, _: &Reading, _: &mut Members) -> Result<()> {
        self.0.text().map(drop)
    }

    fn decode(&self, target: &Target, _: &Place) -> Result<Decoded> {
        let text = self.0.text()?;
        let values: StringArray = match &self.1 {
            Rows::Lines => {
                let lines = text.split_terminator('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
                lines.flat_map(|line| line.split('\r')).map(Some).collect()
            }
            Rows::Separated(separator) => text.split_terminator(separator.as_str()).map(Some).collect(),
            Rows::Whole => vec![text].into(),
        };
        Ok(padded(vec![Arc::new(values)], target))
    }
}

struct Whole(Vec<ArrayRef>);

pub fn binary(opening: Opening) -> Result<Cutter> {
    let mut content = Vec::new();
    if opening.unneeded.as_ref().is_some_and(|unneeded| !unneeded.iter().any(|name| name == "content")) {
        if opening.file.size > MAX_RECORD_BYTES as u64 {
            return Err(too_long("its content"));
        }
        input::raw(&opening)?.read_to_end(&mut content)?;
    }
    let mut columns: Option<Vec<ArrayRef>> = Some(vec![
        Arc::new(StringArray::from(vec![opening.location.to_string()])),
        Arc::new(TimestampMicrosecondArray::from(vec![opening.file.modified]).with_data_type(rows::timestamp())),
        Arc::new(Int64Array::from(vec![opening.file.size as i64])),
        Arc::new(BinaryArray::from_iter_values([content])),
    ]);
    Ok(Box::new(move || Ok(columns.take().map(|columns| Box::new(Whole(columns)) as _))))
}

impl Piece for Whole {
    fn guess(&self, _: &Reading, _: &mut Members) -> Result<()> {
        Ok(())
    }

    fn decode(&self, target: &Target, _: &Place) -> Result<Decoded> {
        Ok(padded(self.0.clone(), target))
    }
}
