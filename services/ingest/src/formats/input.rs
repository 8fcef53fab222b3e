//! A file's bytes as a stream: exactly the file that was listed, unpacked, and with UTF-16 and the like turned to UTF-8.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Cursor, Read};

use alluvium_api::{Error, Result};
use alluvium_lake::Meter;
use alluvium_pipeline::options::Options;
use bytes::{Buf, Bytes};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Opening;
use crate::files::Listed;

pub type Input = Box<dyn Read + Send>;

/// How much of an object one request fetches.
const RANGE_BYTES: u64 = 4 << 20;
const HEAD_BYTES: u64 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Codec {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Deflate,
}

/// The first bytes of files that are not text.
const NOT_TEXT: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive or an Excel workbook"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"PAR1\x15", "a Parquet file"),
    (b"Obj\x01", "an Avro file"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"\x04\x22\x4d\x18", "compressed with LZ4"),
    (b"\xff\x06\x00\x00sNaPpY", "compressed with Snappy"),
    (b"%PDF-", "a PDF document"),
    (b"\x89PNG", "an image"),
    (b"\xff\xd8\xff", "an image"),
    (b"\xff\xfe\x00\x00", "in UTF-32"),
    (b"\x00\x00\xfe\xff", "in UTF-32"),
];

/// What the options fix. The rest is told from each file's first bytes.
pub struct Packaging {
    codec: Option<Codec>,
    encoding: Option<&'static Encoding>,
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
    let file = alluvium_api::reach::open(&path)
        .map_err(|error| if error.kind() == io::ErrorKind::NotFound { changed() } else { error.into() })?;
    Ok(Box::new(Local {
        file: file.take(opening.file.length()),
        listed: opening.file.clone(),
        meter: opening.meter.clone(),
    }))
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
        _ if opening.file.path.ends_with(".deflate") => Codec::Deflate,
        _ => Codec::None,
    };
    Ok(match Packaging::new(&opening.reading.options)?.codec.unwrap_or(detected) {
        Codec::None => input,
        Codec::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
        Codec::Zstd => Box::new(zstd::Decoder::new(input)?),
        Codec::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        Codec::Deflate => Box::new(flate2::read::ZlibDecoder::new(input)),
    })
}

/// Without its byte-order mark. Bytes that are not UTF-8 may remain, for [`to_text`].
pub fn text(opening: &Opening) -> Result<Input> {
    let (head, mut input) = peek(unpacked(opening)?)?;
    if let Some((_, kind)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
        let error = Error::failed(format!("it is {kind}, which cannot be read as {:?}", opening.reading.format));
        return Err(error.with_help("save it as text, or pick the right files with `fileNamePattern`"));
    }
    let zeros = |from: usize| head.iter().skip(from).step_by(2).filter(|byte| **byte == 0).count() * 4 > head.len();
    let unmarked =
        [(zeros(1), UTF_16LE), (zeros(0), UTF_16BE)].into_iter().find_map(|(is, encoding)| is.then_some(encoding));
    let chosen = Packaging::new(&opening.reading.options)?.encoding.or(unmarked).or_else(|| declared_in_xml(&head));
    let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((chosen.unwrap_or(UTF_8), 0));
    input.read_exact(&mut [0; 4][..mark])?;
    Ok(if encoding == UTF_8 {
        input
    } else {
        Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(input))
    })
}

fn declared_in_xml(head: &[u8]) -> Option<&'static Encoding> {
    let quick_xml::events::Event::Decl(declaration) = quick_xml::Reader::from_reader(head).read_event().ok()? else {
        return None;
    };
    // A declaration that can be read as bytes is not in UTF-16, whatever it says.
    Encoding::for_label_no_replacement(&declaration.encoding()?.ok()?).map(Encoding::output_encoding)
}

/// Whatever is not UTF-8 is taken for Windows-1252. The result is borrowed if there was no such byte.
pub fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    let convert = |_| {
        let parts = bytes
            .utf8_chunks()
            .map(|part| [part.valid().into(), WINDOWS_1252.decode_without_bom_handling(part.invalid()).0]);
        Cow::Owned(parts.flatten().collect::<String>())
    };
    std::str::from_utf8(bytes).map_or_else(convert, Cow::Borrowed)
}

/// The first bytes, and the stream with them still in it.
fn peek(mut input: Input) -> Result<(Vec<u8>, Input)> {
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
        self.fetched = location.read_tagged(range, tag, meter).await?;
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
