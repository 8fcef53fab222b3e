//! A file's bytes as a stream: exactly the file that was listed, unpacked, and with UTF-16 and the like turned to UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};

use alluvium_core::{Error, Result};
use alluvium_pipeline::options::Options;
use alluvium_store::Meter;
use bytes::{Buf, Bytes};
use encoding_rs::Encoding;

use super::Opening;
use crate::listed::Listed;

pub type Input = Box<dyn Read + Send>;

/// How much of an object one request fetches.
const RANGE_BYTES: u64 = 4 << 20;
const HEAD_BYTES: u64 = 512;
/// The file in a zip archive is unpacked to a temporary one.
const MAX_MEMBER_BYTES: u64 = 64 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Codec {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Deflate,
    Xz,
    Lz4,
    Zip,
}

/// What the options fix. The rest is told from each file's first bytes.
pub struct Packaging {
    codec: Option<Codec>,
    pub encoding: Option<&'static Encoding>,
}

impl Packaging {
    pub fn new(options: &Options) -> Result<Self> {
        let codecs = [
            ("auto", None),
            ("none", Some(Codec::None)),
            ("uncompressed", Some(Codec::None)),
            ("gzip", Some(Codec::Gzip)),
            ("zstd", Some(Codec::Zstd)),
            ("bzip2", Some(Codec::Bzip2)),
            ("deflate", Some(Codec::Deflate)),
            ("xz", Some(Codec::Xz)),
            ("lz4", Some(Codec::Lz4)),
            ("zip", Some(Codec::Zip)),
            // Parquet and Avro files name their own codec.
            ("snappy", None),
        ];
        let encoding = |label: &str| {
            let unknown = Error::invalid(format!("the encoding `{label}` is not supported"));
            let found = Encoding::for_label_no_replacement(label.as_bytes());
            found.ok_or_else(|| unknown.with_help("use a name such as UTF-8, UTF-16, windows-1252 or Shift_JIS"))
        };
        let encoding = options.text("encoding").map(encoding).transpose()?;
        Ok(Self { codec: options.choice("compression", &codecs)?.flatten(), encoding })
    }
}

/// The bytes as they are stored.
pub fn raw(opening: &Opening) -> Result<Input> {
    let Some(path) = opening.location.on_disk() else {
        return Ok(Box::new(Remote { opening: opening.clone(), at: 0, fetched: Bytes::new() }));
    };
    let file = alluvium_core::reach::open(&path)
        .map_err(|error| if error.kind() == io::ErrorKind::NotFound { changed() } else { error.into() })?;
    Ok(Box::new(Local {
        file: file.take(opening.file.length()),
        listed: opening.file.clone(),
        meter: opening.meter.clone(),
    }))
}

/// The first bytes, and a copy of the file, for a format that is not read from front to back.
pub fn seekable(opening: &Opening) -> Result<(Vec<u8>, File)> {
    let (head, input) = peek(raw(opening)?)?;
    Ok((head, spool(input)?))
}

fn spool(mut input: impl Read) -> Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// The one file in a zip archive.
fn only_member(input: Input) -> Result<Input> {
    let mut archive = zip::ZipArchive::new(io::BufReader::new(spool(input)?)).map_err(|error| {
        Error::failed(format!("it is a zip archive or an Excel workbook that cannot be opened: {error}"))
    })?;
    let names = archive.file_names().collect::<Result<Vec<_>, _>>().map_err(io::Error::from)?;
    if names.iter().any(|name| name == "xl/workbook.xml") {
        return Err(Error::failed("it is an Excel workbook").with_help("read it with format => 'excel'"));
    }
    let is_data = |name: &str| !name.ends_with('/') && !name.starts_with("__MACOSX/") && !name.ends_with(".DS_Store");
    let members: Vec<_> = (0..names.len()).filter(|index| is_data(&names[*index])).collect();
    let [only] = members[..] else {
        return Err(Error::failed(format!("it is a zip archive of {} files, and only one can be read", members.len()))
            .with_help("unpack it"));
    };
    let member = archive.by_index(only).map_err(io::Error::from)?;
    let file = spool(member.take(MAX_MEMBER_BYTES))?;
    if file.metadata()?.len() == MAX_MEMBER_BYTES {
        return Err(Error::failed(format!("it unpacks to more than {} GB", MAX_MEMBER_BYTES >> 30))
            .with_help("compress it with gzip instead"));
    }
    Ok(Box::new(file))
}

/// LZ4 frames, one after another.
struct Frames(lz4_flex::frame::FrameDecoder<io::BufReader<Input>>);

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count > 0 || buffer.is_empty() || io::BufRead::fill_buf(self.0.get_mut())?.is_empty() {
                return Ok(count);
            }
        }
    }
}

pub fn unpacked(opening: &Opening) -> Result<Input> {
    let (head, input) = peek(raw(opening)?)?;
    decoder(opening, &head, input)
}

fn decoder(opening: &Opening, head: &[u8], input: Input) -> Result<Input> {
    let detected = match head[..] {
        [0x1f, 0x8b, ..] => Codec::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Codec::Zstd,
        [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, 0x45, ..] => Codec::Bzip2,
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Codec::Xz,
        [0x04, 0x22, 0x4d, 0x18, ..] => Codec::Lz4,
        [b'P', b'K', 3, 4, ..] => Codec::Zip,
        _ if opening.file.path.ends_with(".deflate") => Codec::Deflate,
        _ => Codec::None,
    };
    Ok(match Packaging::new(&opening.reading.options)?.codec.unwrap_or(detected) {
        Codec::None => input,
        Codec::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
        Codec::Zstd => Box::new(zstd::Decoder::new(input)?),
        Codec::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        Codec::Deflate => Box::new(flate2::read::ZlibDecoder::new(input)),
        Codec::Xz => Box::new(liblzma::read::XzDecoder::new_multi_decoder(input)),
        Codec::Lz4 => Box::new(Frames(lz4_flex::frame::FrameDecoder::new(io::BufReader::new(input)))),
        Codec::Zip => only_member(input)?,
    })
}

/// `place` names a line, or another part of the file.
pub fn undecodable(place: &str) -> Error {
    Error::failed(format!(
        "{place} has bytes that are not text in its encoding, which is UTF-8 unless `encoding` names another"
    ))
    .with_help("set `encoding`, such as to windows-1252 or Shift_JIS")
}

/// The first bytes, and the stream with them still in it.
pub(crate) fn peek(mut input: Input) -> Result<(Vec<u8>, Input)> {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Read::chain(Cursor::new(head), input))))
}

/// Whether a compressed file stops before its end.
pub fn is_cut_short(opening: &Opening) -> bool {
    let unpack = |mut input: Input| io::copy(&mut input, &mut io::sink());
    let head = raw(opening).and_then(peek).map(|(head, _)| head).unwrap_or_default();
    let decoder = decoder(opening, &head, raw(opening).unwrap_or(Box::new(io::empty())));
    decoder.map(unpack).is_ok_and(|copied| copied.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof))
}

/// The batch is tried again, from a new listing.
pub fn changed() -> Error {
    Error::unavailable("it was changed or removed while it was being read")
}

struct Local {
    file: io::Take<File>,
    listed: Listed,
    meter: Meter,
}

impl Read for Local {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.meter.add(count as u64);
        let is_done = self.file.limit() == 0 || (count == 0 && !buffer.is_empty());
        if is_done && !self.listed.is_same(&Listed::on_disk(String::new(), &self.file.get_ref().metadata()?)) {
            return Err(io::Error::other(changed().boxed()));
        }
        Ok(count)
    }
}

/// Asks for a range at a time, so that no request stays open while the rows before it are being written.
struct Remote {
    opening: Opening,
    at: u64,
    fetched: Bytes,
}

impl Remote {
    async fn fetch(&mut self) -> Result<()> {
        let Opening { location, file, meter, .. } = &self.opening;
        let (range, tag) = (self.at..file.size.min(self.at + RANGE_BYTES), file.tag.as_deref().unwrap_or_default());
        self.fetched = location.read_version(file.size, range, tag, meter).await?;
        self.at += self.fetched.len() as u64;
        Ok(())
    }
}

impl Read for Remote {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.fetched.is_empty() && self.at < self.opening.file.size {
            tokio::runtime::Handle::current()
                .block_on(self.fetch())
                .map_err(|error| io::Error::other(error.boxed()))?;
        }
        let count = buffer.len().min(self.fetched.len());
        self.fetched.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
