//! Tells whether a local file may be only half written: from its ends, and from the processes that hold it open.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use alluvium_core::world;
use alluvium_formats::json::Scanner;
use alluvium_pipeline::Format;

use super::Listed;
use super::folder::Folder;
use crate::formats;
use crate::listed::identity;

/// How long a file that ends in the middle of a record is taken to be unfinished, unless `settleTime` is given.
const YOUTH: Duration = Duration::from_secs(10);
/// How long a Parquet file without a footer is. After that it is damaged.
const FOOTER_TIME: Duration = Duration::from_secs(600);
const TAIL_BYTES: u64 = 16 << 10;
/// How soon to look again whether a writer has closed its file.
const WRITER_PAUSE: Duration = Duration::from_secs(1);

/// How long ago a time was. `None` if it is in the future.
pub fn age(micros: i64) -> Option<Duration> {
    u64::try_from(world::now_micros().saturating_sub(micros)).ok().map(Duration::from_micros)
}

pub fn is_packed(file: &Listed) -> bool {
    [".gz", ".zst", ".bz2", ".deflate", ".xz", ".lz4", ".zip"].iter().any(|extension| file.path.ends_with(extension))
}

/// Files that a process holds open for writing, by name and identity. Linux shows those of the same user, and root all.
#[derive(Debug, Default)]
pub struct Writers(HashSet<(String, u64)>);

impl Writers {
    /// Only files with these names are looked at.
    pub async fn among<'a>(files: impl Iterator<Item = &'a Listed>) -> Self {
        let names: HashSet<_> = files.filter(|file| file.touched > 0).map(|file| file.name().to_owned()).collect();
        if names.is_empty() {
            return Self::default();
        }
        let search = move || {
            let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
            let written = |link: std::path::PathBuf| {
                let name = names.get(fs::read_link(&link).ok()?.file_name()?.to_str()?)?;
                // The link's own mode is that of the descriptor.
                let writes = fs::symlink_metadata(&link).ok()?.permissions().mode() & 0o200 != 0;
                Some((name.clone(), identity(&fs::metadata(&link).ok().filter(|_| writes)?)))
            };
            Self(entries("/proc".into()).flat_map(|process| entries(process.join("fd"))).filter_map(written).collect())
        };
        tokio::task::spawn_blocking(search).await.unwrap_or_default()
    }
}

impl Folder {
    pub(super) fn format_of(&self, file: &Listed) -> Option<Format> {
        self.files.format.filter(|format| *format != Format::Dms).or_else(|| formats::by_name(&file.path))
    }

    /// For how much longer a local file is young.
    pub fn youth_left(&self, file: &Listed) -> Option<Duration> {
        let youth = self.files.options.text("settleTime").map_or(YOUTH, |_| self.settle_time);
        youth.checked_sub(age(file.modified).filter(|_| file.touched > 0)?)
    }

    /// For a file that cannot be read yet: when to look again, and why.
    pub fn unfinished(&self, file: &Listed, writers: &Writers) -> Option<(Duration, &'static str)> {
        if file.touched == 0 {
            return None;
        } else if !writers.0.is_empty() && writers.0.contains(&(file.name().to_owned(), file.identity)) {
            return Some((WRITER_PAUSE, "a program has it open for writing"));
        } else if self.format_of(file) == Some(Format::Parquet) {
            let lacks_footer = || {
                Some(
                    self.bytes(file, 0, 4)? == b"PAR1"
                        && (file.size < 12 || self.bytes(file, file.size - 4, file.size)? != b"PAR1"),
                )
            };
            let left = FOOTER_TIME.checked_sub(age(file.modified)?).filter(|_| lacks_footer() == Some(true));
            return left.map(|left| (left, "the Parquet footer has not been written yet"));
        }
        let is_cut = || {
            self.cut_short.lock().iter().any(|cut| cut.path == file.path && cut.is_same(file))
                || self.ends_in_mid_record(file) == Some(true)
        };
        self.youth_left(file)
            .filter(|_| is_cut())
            .map(|left| (left, "it is new, and ends in the middle of a record or without a line end"))
    }

    fn ends_in_mid_record(&self, file: &Listed) -> Option<bool> {
        let format = self.format_of(file).filter(|_| !is_packed(file))?;
        let tail = self.bytes(file, file.size.saturating_sub(TAIL_BYTES), file.size)?;
        let (last, separator) = (*tail.last()?, self.files.options.text("lineSep").filter(|text| !text.is_empty()));
        // A NUL is the second half of a character in UTF-16.
        let ends_line =
            matches!(last, b'\n' | b'\r' | 0) || separator.is_some_and(|text| tail.ends_with(text.as_bytes()));
        // Only the length of what is compressed shows where it should end.
        let is_text = std::str::from_utf8(&self.bytes(file, 0, 2)?).is_ok()
            || matches!(self.bytes(file, 0, 1)?[..], [0xef..=0xff]);
        Some(match format {
            Format::Text if self.files.options.is_on("wholeText").ok()? => false,
            Format::Csv | Format::Text => is_text && !ends_line,
            Format::Json | Format::Debezium if is_text && !ends_line => {
                let line = tail
                    .rsplit(|byte| *byte == b'\n')
                    .next()
                    .filter(|line| line.len() < tail.len() || file.size <= TAIL_BYTES);
                let is_broken = |line: &[u8]| {
                    line.starts_with(b"{") && Scanner::default().scan_first(&String::from_utf8_lossy(line)).is_err()
                };
                !matches!(last, b'}' | b']') || line.is_some_and(is_broken)
            }
            Format::Xml => is_text && !ends_line && last != b'>',
            // Every block ends with the marker that ends the header.
            Format::Avro => {
                memchr::memmem::find(&self.bytes(file, 0, file.size.min(1 << 20))?, tail.last_chunk::<16>()?).is_none()
            }
            _ => false,
        })
    }
}
