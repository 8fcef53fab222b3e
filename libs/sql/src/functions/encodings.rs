//! Bytes as text and text as bytes: Base64, hexadecimal, character sets and URLs.

use alluvium_api::{Error, Result};
use arrow::datatypes::DataType::{Binary, Utf8};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion_spark::function::{math, url};
use itertools::Itertools;

use super::{Call, Function, function};
use crate::Value;
use crate::lift::{Bytes, Text};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// As in e-mail, a line of Base64 holds this many bytes.
const LINE_BYTES: usize = 57;

pub(super) const FUNCTIONS: &[Function] = &[
    function("base64", 1..=1, to_base64),
    function("unbase64", 1..=1, |c| {
        c.map::<(Text,), _>(|(text,)| {
            let digits =
                text.bytes().filter(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).collect_vec();
            BASE64
                .decode(digits)
                .map_err(|_| Error::failed("a value is not Base64").with_help("try_to_binary gives NULL"))
        })
    }),
    function("hex", 1..=1, |c| match c.type_of(0) {
        Utf8 | Binary => c.borrow(math::hex(), &[Binary], Utf8),
        _ => c.map::<(i64,), _>(|(number,)| format!("{number:X}")),
    }),
    function("unhex", 1..=1, |c| c.map::<(Text,), _>(|(text,)| unhex(text))),
    function("to_binary, try_to_binary", 1..=2, |c| to_binary(c.or(1, "hex"))),
    function("encode", 2..=2, |c| {
        let charsets = c.prepared(1, Charset::parse)?;
        c.map::<(Text, Text), _>(move |(text, name)| {
            charsets.with(name, |charset| charset.encode(text).ok_or_else(|| unfit(name)))
        })
    }),
    function("is_valid_utf8", 1..=1, |c| c.map::<(Bytes,), _>(|(bytes,)| str::from_utf8(bytes).is_ok())),
    function("make_valid_utf8", 1..=1, |c| c.typed(0, &Utf8)),
    function("try_validate_utf8", 1..=1, |c| c.map::<(Bytes,), _>(|(bytes,)| String::from_utf8(bytes.to_vec()).ok())),
    function("url_encode", 1..=1, |c| c.borrow(url::url_encode(), &[Utf8], Utf8)),
    function("url_decode", 1..=1, |c| c.borrow(url::url_decode(), &[Utf8], Utf8)),
    function("try_url_decode", 1..=1, |c| c.borrow(url::try_url_decode(), &[Utf8], Utf8)),
    function("parse_url", 2..=3, parse_url),
    function("try_parse_url", 2..=3, |c| parse_url(c.lenient())),
];

fn to_base64(call: Call) -> Result<Value> {
    call.map::<(Bytes,), _>(|(bytes,)| bytes.chunks(LINE_BYTES).map(|line| BASE64.encode(line)).join("\r\n"))
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte = |digits: &[u8]| {
        digits.iter().try_fold(0, |byte, digit| Some(byte << 4 | char::from(*digit).to_digit(16)? as u8))
    };
    text.as_bytes().rchunks(2).rev().map(byte).collect()
}

fn to_binary(call: Call) -> Result<Value> {
    let or_null = call.name.starts_with("try_");
    let read: fn(&str) -> Option<Vec<u8>> = match call.constant_text(1)?.to_lowercase().as_str() {
        "hex" => unhex,
        "base64" => |text| BASE64.decode(text.split_ascii_whitespace().collect::<String>()).ok(),
        "utf-8" | "utf8" => |text| Some(text.into()),
        _ => return Err(call.error("takes the format 'hex', 'base64' or 'utf-8'")),
    };
    call.map::<(Text, Text), _>(move |(text, format)| match read(text) {
        None if !or_null => {
            Err(Error::failed(format!("a value is not {format}")).with_help("try_to_binary gives NULL"))
        }
        bytes => Ok(bytes),
    })
}

/// `to_char` of bytes.
pub(super) fn binary_to_text(call: Call) -> Result<Value> {
    match call.constant_text(1)?.to_lowercase().as_str() {
        "hex" => call.borrow(math::hex(), &[Binary], Utf8),
        "base64" => to_base64(call),
        "utf-8" => call.typed(0, &Utf8),
        _ => Err(call.error("takes the format 'hex', 'base64' or 'utf-8' for bytes")),
    }
}

/// `decode` with two arguments.
pub(super) fn decode(call: Call) -> Result<Value> {
    let charsets = call.prepared(1, Charset::parse)?;
    call.map::<(Bytes, Text), _>(move |(bytes, name)| {
        charsets.with(name, |charset| charset.decode(bytes).ok_or_else(|| unfit(name)))
    })
}

fn unfit(charset: &str) -> Error {
    Error::failed(format!("a value does not fit the character set {charset}"))
}

#[derive(Clone, Copy)]
enum Charset {
    Utf8,
    /// Each byte is the character of that number, up to this one.
    Bytes(u8),
    Utf16 {
        little_endian: bool,
        marked: bool,
    },
}

impl Charset {
    fn parse(name: &str) -> Result<Self> {
        Ok(match name.to_uppercase().as_str() {
            "UTF-8" => Self::Utf8,
            "US-ASCII" => Self::Bytes(127),
            "ISO-8859-1" => Self::Bytes(255),
            "UTF-16" => Self::Utf16 { little_endian: false, marked: true },
            "UTF-16BE" => Self::Utf16 { little_endian: false, marked: false },
            "UTF-16LE" => Self::Utf16 { little_endian: true, marked: false },
            _ => {
                let error = Error::invalid(format!("the character set `{name}` is not supported"));
                return Err(error.with_help("use UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE or UTF-16LE"));
            }
        })
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Utf8 => Some(text.into()),
            Self::Bytes(last) => text.chars().map(|c| u8::try_from(c).ok().filter(|byte| *byte <= last)).collect(),
            Self::Utf16 { little_endian, marked } => {
                let units = (marked && !text.is_empty()).then_some(0xFEFF).into_iter().chain(text.encode_utf16());
                Some(units.flat_map(if little_endian { u16::to_le_bytes } else { u16::to_be_bytes }).collect())
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> Option<String> {
        match (self, bytes) {
            (Self::Utf8, _) => String::from_utf8(bytes.to_vec()).ok(),
            (Self::Bytes(last), _) => bytes.iter().map(|byte| (*byte <= last).then_some(char::from(*byte))).collect(),
            (Self::Utf16 { marked: true, .. }, [first @ 0xFE, 0xFF, rest @ ..] | [first @ 0xFF, 0xFE, rest @ ..]) => {
                Self::Utf16 { little_endian: *first == 0xFF, marked: false }.decode(rest)
            }
            (Self::Utf16 { little_endian, .. }, _) => {
                let (pairs, []) = bytes.as_chunks::<2>() else { return None };
                let units =
                    pairs.iter().copied().map(if little_endian { u16::from_le_bytes } else { u16::from_be_bytes });
                char::decode_utf16(units).map(Result::ok).collect()
            }
        }
    }
}

/// The parts of a URL as they are written. Like Java, this refuses characters that should have been escaped.
fn parse_url(call: Call) -> Result<Value> {
    let shape = regex::Regex::new(concat!(
        r"^(?:(?<PROTOCOL>[a-zA-Z][a-zA-Z0-9+.-]*):)?",
        r"(?://(?<AUTHORITY>(?:(?<USERINFO>[^/?#@]*)@)?(?<HOST>[a-zA-Z0-9.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]*)?|[^/?#]+)?)?",
        r"(?<FILE>(?<PATH>(?:/[^?#]*|^[^?#]*)?)(?:\?(?<QUERY>[^#]*))?)(?:#(?<REF>[^#]*))?$",
    ))?;
    let invalid = regex::Regex::new(r#"[\s"<>\\^`{|}\p{Cc}]|%([^0-9a-fA-F]|.[^0-9a-fA-F]|.?$)"#)?;
    let env = call.env;
    let part = move |url: &str, name: &str| match shape.captures(url).filter(|_| !invalid.is_match(url)) {
        Some(parts) => Ok(parts.name(name).map(|part| part.as_str().to_owned())),
        None => env.invalid(|| format!("`{url}` is not a URL")),
    };
    if call.args.len() == 2 {
        return call.map::<(Text, Text), _>(move |(url, name)| part(url, name));
    }
    call.map::<(Text, Text, Text), _>(move |(url, name, key)| {
        let value = |query: String| {
            query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).map(str::to_owned)
        };
        Ok(part(url, name)?.filter(|_| name == "QUERY").and_then(value))
    })
}
