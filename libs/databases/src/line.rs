//! A row as one line in the text form of PostgreSQL's `COPY`, without its line break. Journals store these.
//!
//! Tabs part the cells, and a backslash escapes. Bytes are written in hexadecimal, after `\x`.

use std::borrow::Cow;

use arrow::buffer::BooleanBuffer;

pub const NULL: &[u8] = b"\\N";
/// A large value that an update left as it was, and that the log therefore lacks.
pub const UNCHANGED: &[u8] = b"\\U";

pub fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\t', line).chain([line.len()]);
    ends.map(move |end| &line[std::mem::replace(&mut start, end + 1)..end])
}

/// Which bytes are tabs. Cells are short, so for many lines this is quicker than a search for each.
pub(crate) fn tabs(bytes: &[u8]) -> BooleanBuffer {
    // The compiler does these 64 at a time.
    let mask = |bytes: &[u8; 64]| {
        let flags = bytes.map(|byte| u8::from(byte == b'\t'));
        let eight = |flags: &[u8; 8]| (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        u64::from_le_bytes(std::array::from_fn(|place| eight(&flags.as_chunks().0[place])))
    };
    let ((whole, rest), mut last) = (bytes.as_chunks(), [0; 64]);
    last[..rest.len()].copy_from_slice(rest);
    BooleanBuffer::new(whole.iter().chain([&last]).map(mask).collect(), 0, bytes.len())
}

pub fn join<'a>(cells: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut line = Builder::default();
    cells.into_iter().for_each(|cell| line.raw(cell));
    line.finish()
}

pub fn has_gap(line: &[u8]) -> bool {
    memchr::memchr(b'\\', line).is_some() && cells(line).any(|cell| cell == UNCHANGED)
}

#[derive(Default)]
pub(crate) struct Builder(Vec<u8>);

impl Builder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// A cell that needs no escapes, or has them.
    pub fn raw(&mut self, cell: &[u8]) {
        self.0.extend_from_slice(cell);
        self.0.push(b'\t');
    }

    pub fn text(&mut self, text: &[u8]) {
        let escape = |byte: &u8| b"\\\t\n\r".iter().position(|special| special == byte).map(|place| b"\\tnr"[place]);
        if text.iter().fold(true, |is_plain, byte| is_plain & (*byte != b'\\') & (*byte > b'\r')) {
            return self.raw(text);
        }
        for byte in text {
            match escape(byte) {
                Some(letter) => self.0.extend([b'\\', letter]),
                None => self.0.push(*byte),
            }
        }
        self.0.push(b'\t');
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(b"\\\\x");
        self.raw(data_encoding::HEXLOWER.encode(bytes).as_bytes());
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.pop();
        self.0
    }
}

pub(crate) fn unescape(cell: &str) -> Cow<'_, str> {
    if memchr::memchr(b'\\', cell.as_bytes()).is_none() {
        return cell.into();
    }
    let (mut text, mut rest) = (String::with_capacity(cell.len()), cell);
    while let Some((before, after)) = rest.split_once('\\') {
        let mut after = after.chars();
        text.push_str(before);
        text.extend(after.next().map(|c| "bfnrtv".find(c).map_or(c, |place| char::from(b"\x08\x0c\n\r\t\x0b"[place]))));
        rest = after.as_str();
    }
    (text + rest).into()
}
