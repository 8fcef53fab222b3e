//! Tells from its ends whether a local file may be only half written.

use std::fs::File;
use std::os::unix::fs::FileExt;

use alluvium_pipeline::Format;

use super::Listed;
use super::folder::Folder;
use crate::formats;

impl Folder {
    fn format_of(&self, file: &Listed) -> Option<Format> {
        self.files.format.filter(|format| *format != Format::Dms).or_else(|| formats::by_name(&file.path))
    }

    /// The first and the last four bytes of a local file.
    fn ends(&self, file: &Listed) -> Option<([u8; 4], [u8; 4])> {
        let opened = File::open(self.base.on_disk()?.join(&file.path)).ok()?;
        let (mut first, mut last, length) = ([0; 4], [0; 4], file.size.min(4) as usize);
        opened.read_exact_at(&mut first[..length], 0).ok()?;
        opened.read_exact_at(&mut last[4 - length..], file.size - length as u64).ok()?;
        Some((first, last))
    }

    pub fn lacks_footer(&self, file: &Listed) -> bool {
        let is_open = |(first, last): ([u8; 4], [u8; 4])| first == *b"PAR1" && (last != first || file.size < 12);
        self.format_of(file) == Some(Format::Parquet) && self.ends(file).is_some_and(is_open)
    }

    pub fn ends_in_mid_line(&self, file: &Listed) -> bool {
        let is_packed = [".gz", ".zst", ".bz2"].iter().any(|extension| file.path.ends_with(extension));
        let endings: &[u8] = match self.format_of(file) {
            Some(Format::Csv | Format::Text) if !is_packed => b"\n\r\0",
            Some(Format::Json | Format::Debezium) if !is_packed => b"\n\r\0}]",
            _ => return false,
        };
        self.ends(file).is_some_and(|(_, last)| !endings.contains(&last[3]))
    }
}
