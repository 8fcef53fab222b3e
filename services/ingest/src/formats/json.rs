//! JSON files: a record on each line, an array of records, or indented records one after another.

use alluvium_core::{Error, Result};
use alluvium_formats::json::{Kind, Scanner, TOO_MANY_VALUES};
use alluvium_pipeline::Format;

use super::blocks::{Block, Blocks, whole_lines};
use super::records::{Records, Visit};
use super::{Cutter, Opening, debezium};
use crate::decode::{Decoded, Members, Piece, Place, Reading, Sink, Target};

/// Records that are rows.
pub struct Objects<R>(pub R);

struct Text {
    block: Block,
    /// A broken record then ends with its line.
    by_line: bool,
}

pub fn open(opening: Opening) -> Result<Cutter> {
    let mut blocks = Blocks::open(&opening)?;
    let by_line = is_by_line(blocks.head()?);
    Ok(Box::new(move || {
        let text = blocks.next(if by_line { cut_lines } else { cut_values })?.map(|block| Text { block, by_line });
        Ok(text.map(|text| match opening.reading.format {
            Format::Debezium => Box::new(debezium::Events(text)) as _,
            _ => Box::new(Objects(text)) as _,
        }))
    }))
}

/// Whether the first record that is whole fills a line, and no array is open around it.
fn is_by_line(head: &[u8]) -> bool {
    let mut lines = head.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.trim_ascii().is_empty());
    let is_record =
        |line: &[u8]| line.starts_with(b"{") && Scanner::default().scan(&String::from_utf8_lossy(line)).is_ok();
    let opens_array = head
        .trim_ascii_start()
        .strip_prefix(b"[")
        .is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]));
    let first = lines.clone().next().unwrap_or_default().trim_ascii();
    let opens_record = first.starts_with(b"{") && (first.ends_with(b"[") || first == b"{");
    !opens_array && !opens_record && (!first.starts_with(b"{") || lines.by_ref().take(20).any(is_record))
}

/// A line that starts a record is preferred, in case some records span lines after all.
fn cut_lines(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::rfind(bytes, b"\n{").map(|at| at + 1).or_else(|| whole_lines(bytes))
}

fn cut_values(bytes: &[u8]) -> Option<usize> {
    std::iter::successors(Some(0), |at| value_end(bytes, skip_between(bytes, *at, false))).last()
}

/// Passes over what stands between records.
fn skip_between(bytes: &[u8], at: usize, by_line: bool) -> usize {
    let is_between = |byte: &&u8| {
        byte.is_ascii_whitespace() || matches!(byte, b',' | 0x1a | 0x1e) || (!by_line && matches!(byte, b'[' | b']'))
    };
    at + bytes[at..].iter().take_while(is_between).count()
}

/// Where a value ends, going by its brackets alone, so that it need not be sound.
fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    let (mut at, mut depth) = (start, 0_usize);
    loop {
        match *bytes.get(at)? {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            b',' | b'\n' if depth == 0 && at > start => return Some(at),
            // No sound value goes on with a brace at the start of a line unless a colon, comma or bracket came before.
            b'\n'
                if bytes.get(at + 1) == Some(&b'{')
                    && !matches!(bytes[start..at].trim_ascii_end(), [.., b':' | b',' | b'[']) =>
            {
                return Some(at);
            }
            b'"' => at = string_end(bytes, at)?,
            _ => {}
        }
        at += 1;
    }
}

/// The position of the closing quote, or the last one of the line.
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr::memchr3(b'"', b'\\', b'\n', bytes.get(at + 1..)?)?;
        match bytes[at] {
            b'\\' => at += 1,
            b'"' => return Some(at),
            _ => return Some(at - 1),
        }
    }
}

impl Records for Text {
    fn each(&self, visit: &mut Visit) -> Result<()> {
        let (text, mut scanner) = (self.block.text()?, Scanner::default());
        let (bytes, mut at) = (text.as_bytes(), 0);
        loop {
            at = skip_between(bytes, at, self.by_line);
            if at == bytes.len() {
                return Ok(());
            }
            // In a line such as `2024 was a good year`, the number is no record.
            let is_alone = |end: usize| {
                matches!(bytes[at + end..].iter().find(|byte| **byte != b' '), None | Some(b'\n' | b'\r' | b',' | b']'))
            };
            let why = match scanner.scan_first(&text[at..]) {
                Ok((value, end)) if value.kind() == Kind::Object || is_alone(end) => {
                    match value.kind() {
                        Kind::Array if value.items().all(|item| item.kind() == Kind::Object) => {
                            value.items().try_for_each(|item| visit(Ok(item), at))?;
                        }
                        _ => visit(Ok(value), at)?,
                    }
                    at += end;
                    continue;
                }
                Ok(_) => NO_OBJECT,
                Err(malformed) if malformed.why == TOO_MANY_VALUES => {
                    let (_, line) = self.block.locate(at);
                    return Err(Error::failed(format!("the record on line {line} is too large: {TOO_MANY_VALUES}")));
                }
                Err(malformed) => malformed.why,
            };
            let end = if self.by_line {
                memchr::memchr2(b'\n', b'\r', &bytes[at..]).map(|end| at + end)
            } else {
                value_end(bytes, at)
            };
            let end = end.unwrap_or(bytes.len());
            visit(Err((text[at..end].trim_end(), why)), at)?;
            at = end;
        }
    }

    fn count(&self) -> usize {
        if self.by_line { self.block.lines } else { 0 }
    }

    fn locate(&self, at: usize) -> (&'static str, u64) {
        self.block.locate(at)
    }
}

const NO_OBJECT: &str = "it is not a JSON object";

impl<R: Records> Piece for Objects<R> {
    fn guess(&self, reading: &Reading, found: &mut Members) -> Result<()> {
        self.0.each(&mut |record, _| {
            match record {
                Ok(object) if object.kind() == Kind::Object => found.see_json(object, reading, 0),
                _ => found.has_corrupt = true,
            }
            Ok(())
        })
    }

    fn decode(&self, target: &Target, place: &Place) -> Result<Decoded> {
        let locate = |at| self.0.locate(at);
        let mut sink = Sink::new(target, place, &locate, false, self.0.count())?;
        let (single, mut scanner, mut row) =
            (target.reading.options.text("singleVariantColumn"), Scanner::default(), String::new());
        self.0.each(&mut |record, at| match record {
            Ok(value) if let Some(name) = single => {
                row.replace_range(.., "{");
                alluvium_formats::json::write_name(&mut row, name);
                row.extend([value.raw(), "}"]);
                match scanner.scan(&row) {
                    Ok(row) => sink.push_object(row, at),
                    Err(malformed) => sink.push_corrupt(value.raw(), malformed.why, at),
                }
            }
            Ok(value) if value.kind() == Kind::Object => sink.push_object(value, at),
            Ok(value) => sink.push_corrupt(value.raw(), NO_OBJECT, at),
            Err((text, why)) => sink.push_corrupt(text, why, at),
        })?;
        sink.check_absences()?;
        sink.finish()
    }
}

/// Records that are already apart, each with the number by which messages know it.
pub struct Separate {
    pub unit: &'static str,
    pub records: Vec<(u64, String)>,
}

impl Records for Separate {
    fn each(&self, visit: &mut Visit) -> Result<()> {
        let mut scanner = Scanner::default();
        for (index, (_, text)) in self.records.iter().enumerate() {
            visit(scanner.scan(text).map_err(|malformed| (text.as_str(), malformed.why)), index)?;
        }
        Ok(())
    }

    fn count(&self) -> usize {
        self.records.len()
    }

    fn locate(&self, at: usize) -> (&'static str, u64) {
        (self.unit, self.records[at].0)
    }
}
