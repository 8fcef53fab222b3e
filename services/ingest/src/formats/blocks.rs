//! Cuts a stream of text into blocks of whole records. Only this part of reading a file is serial, so it does little.

use std::io::Read;

use alluvium_core::{Error, Result};
use arrow::datatypes::DataType;

use super::input::{self, Input};
use super::{Opening, decoding};

pub const BLOCK_BYTES: usize = 1 << 20;
/// A record takes room in every column, however few it has values for. This bounds the product.
const BLOCK_VALUES: usize = 2 << 20;
pub const MAX_RECORD_BYTES: usize = 128 << 20;

pub struct Blocks {
    input: Input,
    buffer: Vec<u8>,
    /// The stored size of the file, until the first read. Most files are far smaller than a block.
    size: Option<u64>,
    at_end: bool,
    /// The line on which the buffer starts.
    line: u64,
    /// How much of the text was read by an earlier batch, and is still to be passed over.
    known: u64,
    /// The most records in a block.
    most_records: usize,
}

pub struct Block {
    bytes: Vec<u8>,
    line: u64,
    /// About how many records it has.
    pub lines: usize,
}

impl Blocks {
    pub fn open(opening: &Opening) -> Result<Self> {
        let size = Some(opening.file.size);
        let most_records =
            BLOCK_VALUES / opening.known.iter().map(|field| leaves(field.data_type())).sum::<usize>().max(1);
        Ok(Self {
            most_records,
            input: decoding::text(opening)?,
            buffer: Vec::new(),
            size,
            at_end: false,
            line: 1,
            known: opening.file.from,
        })
    }

    fn fill(&mut self, length: usize) -> Result<()> {
        let missing = length.saturating_sub(self.buffer.len());
        if !self.at_end && missing > 0 {
            self.buffer.reserve(self.size.take().map_or(missing, |size| missing.min(size as usize + 64)));
            self.at_end = self.input.by_ref().take(missing as u64).read_to_end(&mut self.buffer)? < missing;
        }
        Ok(())
    }

    /// The start of the text, up to the end of a line, from which its layout is told.
    pub fn head(&mut self) -> Result<&[u8]> {
        self.fill(BLOCK_BYTES)?;
        Ok(&self.buffer[..whole_lines(&self.buffer).filter(|_| !self.at_end).unwrap_or(self.buffer.len())])
    }

    /// Passes over a header, which must be text too.
    pub fn skip_header(&mut self, length: usize) -> Result<()> {
        as_text(&self.buffer[..length], self.line)?;
        self.skip(length);
        Ok(())
    }

    fn skip(&mut self, length: usize) {
        self.line += count_lines(&self.buffer[..length]) as u64;
        self.buffer.drain(..length);
        self.known = self.known.saturating_sub(length as u64);
    }

    /// `cut` says where the last whole record of some bytes ends, if they hold one.
    pub fn next(&mut self, cut: impl Fn(&[u8]) -> Option<usize>) -> Result<Option<Block>> {
        while self.known > 0 && !(self.at_end && self.buffer.is_empty()) {
            self.fill(BLOCK_BYTES)?;
            self.skip(self.known.min(self.buffer.len() as u64) as usize);
        }
        let mut length = BLOCK_BYTES;
        let end = loop {
            self.fill(length)?;
            match if self.at_end { Some(self.buffer.len()) } else { cut(&self.buffer).filter(|end| *end > 0) } {
                Some(0) => return Ok(None),
                Some(end) => break end,
                None if length >= MAX_RECORD_BYTES => {
                    return Err(too_long(&format!("the record on line {}", self.line)));
                }
                None => length *= 2,
            }
        };
        let bytes = &self.buffer[..end];
        // Only a wide schema makes counting worth its while. JSON need not have line ends.
        let records =
            if self.most_records < BLOCK_BYTES / 32 { memchr::memchr2_iter(b'\n', b'{', bytes).count() } else { 0 };
        let fewer = (records > self.most_records).then(|| cut(&bytes[..end / records * self.most_records])).flatten();
        let rest = self.buffer.split_off(fewer.filter(|end| *end > 0).unwrap_or(end));
        let bytes = std::mem::replace(&mut self.buffer, rest);
        let (line, lines) = (self.line, count_lines(&bytes));
        self.line += lines as u64;
        Ok(Some(Block { bytes, line, lines: lines + 1 }))
    }
}

impl Block {
    pub fn text(&self) -> Result<&str> {
        as_text(&self.bytes, self.line)
    }

    /// The line of a position in [`Self::text`].
    pub fn locate(&self, at: usize) -> (&'static str, u64) {
        ("line", self.line + count_lines(&self.bytes[..at]) as u64)
    }
}

/// The bytes start on this line.
fn as_text(bytes: &[u8], line: u64) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|error| {
        input::undecodable(&format!("line {}", line + count_lines(&bytes[..error.valid_up_to()]) as u64))
    })
}

fn leaves(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        _ => 1,
    }
}

pub fn too_long(what: &str) -> Error {
    Error::failed(format!("{what} is longer than the limit of {} MB", MAX_RECORD_BYTES >> 20))
}

/// The length up to the last line end. A carriage return at the very end may yet be followed by a line feed.
pub fn whole_lines(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).map(|at| at + 1)
}

fn count_lines(bytes: &[u8]) -> usize {
    match memchr::memchr_iter(b'\n', bytes).count() {
        0 => memchr::memchr_iter(b'\r', bytes).count(),
        count => count,
    }
}
