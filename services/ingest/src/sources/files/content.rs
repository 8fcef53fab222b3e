//! What a file holds, as far as the ledger keeps it: enough to know the file again after it was touched or has grown.

use std::hash::Hasher;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use alluvium_flow::position::Content;
use alluvium_pipeline::Format;
use twox_hash::XxHash3_64;

use super::Listed;
use super::folder::Folder;

/// A local file's digest is of so many bytes at each end.
const SAMPLE: u64 = 16 << 10;

/// How a file stands to what was read of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// It starts with that.
    Longer,
    Other,
}

/// Where to go on in a text file that has grown.
pub enum Sequel {
    At(u64),
    /// What was read ended in the middle of a record.
    Broken,
}

impl Folder {
    /// Bytes of a local file. `None` if it does not have them.
    pub(super) fn bytes(&self, file: &Listed, start: u64, end: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; end.saturating_sub(start) as usize];
        self.open_local(file)?.read_exact_at(&mut bytes, start).ok().map(|()| bytes)
    }

    fn open_local(&self, file: &Listed) -> Option<std::fs::File> {
        alluvium_core::reach::open(&self.base.on_disk()?.join(&file.path)).ok()
    }

    /// Whether the digest leaves no byte out. For a full load that decides whether it is applied again.
    pub fn is_digested_whole(&self, file: &Listed, length: u64) -> bool {
        file.tag.is_some() || length <= 2 * SAMPLE || self.is_full_load(file)
    }

    /// Of the file's first `length` bytes.
    pub fn content(&self, file: &Listed, length: u64) -> Option<Content> {
        let mut hasher = XxHash3_64::new();
        if let Some(tag) = &file.tag {
            hasher.write(Some(tag).filter(|_| length == file.size)?.as_bytes());
        } else if length > file.size {
            return None;
        } else if length <= 2 * SAMPLE {
            hasher.write(&self.bytes(file, 0, length)?);
        } else if self.is_full_load(file) {
            io::copy(&mut self.open_local(file)?.take(length), &mut Hashing(&mut hasher)).ok()?;
        } else {
            hasher.write(&self.bytes(file, 0, SAMPLE)?);
            hasher.write(&self.bytes(file, length - SAMPLE, length)?);
        }
        Some(Content { identity: file.identity, length, digest: hasher.finish() })
    }

    pub fn likeness(&self, file: &Listed, read: &Content) -> Likeness {
        match self.content(file, read.length) {
            Some(own) if own.digest == read.digest && file.size == read.length => Likeness::Same,
            Some(own) if own.digest == read.digest => Likeness::Longer,
            _ => Likeness::Other,
        }
    }

    /// For a file that is [longer](Likeness::Longer) than the `length` that was read. `None` unless it is plain text.
    pub fn sequel(&self, file: &Listed, length: u64) -> Option<Sequel> {
        let (options, head) = (&self.files.options, self.bytes(file, 0, file.size.min(64))?);
        let is_utf8 = options
            .text("encoding")
            .is_none_or(|name| encoding_rs::Encoding::for_label(name.as_bytes()) == Some(encoding_rs::UTF_8));
        let is_json = match self.format_of(file)? {
            _ if !is_utf8 || head.contains(&0) || super::unfinished::is_packed(file) || self.is_full_load(file) => {
                return None;
            }
            Format::Text if options.is_on("wholeText").ok()? => return None,
            Format::Csv | Format::Text => false,
            Format::Json | Format::Debezium => true,
            _ => return None,
        };
        let separator = options.text("lineSep").and_then(|separator| separator.bytes().last());
        let seam = self.bytes(file, length.checked_sub(1)?, length + 1)?;
        let ends_line = |byte: u8| matches!(byte, b'\n' | b'\r') || Some(byte) == separator;
        let start = length - if head.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        Some(match seam[..] {
            // The end of the last line that was read is no line of its own.
            [last, b'\n'] if last != b'\n' => Sequel::At(start + 1),
            [last, next] if ends_line(last) || ends_line(next) || (is_json && (last, next) == (b'}', b'{')) => {
                Sequel::At(start)
            }
            _ => Sequel::Broken,
        })
    }
}

struct Hashing<'a>(&'a mut XxHash3_64);

impl io::Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
