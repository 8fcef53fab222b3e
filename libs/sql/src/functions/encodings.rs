//! Bytes as text and text as bytes: Base64, Base32, hexadecimal, character sets and URLs.

use alluvium_core::{Error, Result};
use arrow::datatypes::DataType::{Binary, Utf8};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion_spark::function::{math, url};
use itertools::Itertools;

use super::{Call, Function, function};
use crate::Value;
use crate::cast::readable;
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
            unbase64(text).ok_or_else(|| Error::failed("a value is not Base64").with_help("try_to_binary gives NULL"))
        })
    }),
    function("to_base32", 1..=1, |c| c.map::<(Bytes,), _>(|(bytes,)| data_encoding::BASE32.encode(bytes))),
    function("from_base32", 1..=1, |c| c.map::<(Text,), _>(|(text,)| from_base32(text))),
    function("hex", 1..=1, |c| match c.type_of(0) {
        number if number.is_numeric() => c.map::<(i64,), _>(|(number,)| format!("{number:X}")),
        _ => as_bytes(c)?.borrow(math::hex(), &[Binary], Utf8),
    }),
    function("unhex", 1..=1, |c| c.map::<(Text,), _>(|(text,)| unhex(text))),
    function("to_binary, try_to_binary", 1..=2, |c| to_binary(c.or(1, "hex"))),
    function("encode", 2..=2, |c| {
        let charsets = c.prepared(1, Charset::parse)?;
        c.map::<(Text, Text), _>(move |(text, name)| {
            charsets.with(name, |charset| charset.encode(&readable(text)).ok_or_else(|| unfit(name)))
        })
    }),
    function("is_valid_utf8", 1..=1, |c| as_bytes(c)?.map::<(Bytes,), _>(|(bytes,)| str::from_utf8(bytes).is_ok())),
    function("make_valid_utf8", 1..=1, |c| {
        as_bytes(c)?.map::<(Bytes,), _>(|(bytes,)| String::from_utf8_lossy(bytes).into_owned())
    }),
    function("validate_utf8", 1..=1, |c| {
        as_bytes(c)?.map::<(Bytes,), _>(|(bytes,)| {
            String::from_utf8(bytes.to_vec()).map_err(|_| unfit("UTF-8").with_help("try_validate_utf8 gives NULL"))
        })
    }),
    function("try_validate_utf8", 1..=1, |c| {
        as_bytes(c)?.map::<(Bytes,), _>(|(bytes,)| String::from_utf8(bytes.to_vec()).ok())
    }),
    function("url_encode", 1..=1, |c| {
        let text = c.map::<(Text,), _>(|(text,)| readable(text).into_owned())?;
        c.with(vec![text]).borrow(url::url_encode(), &[Utf8], Utf8)
    }),
    function("url_decode", 1..=1, |c| {
        let invalid =
            || Error::failed("a value has a `%` without two hexadecimal digits").with_help("try_url_decode gives NULL");
        c.map::<(Text,), _>(move |(text,)| url_decode(text).ok_or_else(invalid))
    }),
    function("try_url_decode", 1..=1, |c| c.map::<(Text,), _>(|(text,)| url_decode(text))),
    function("parse_url", 2..=3, parse_url),
    function("try_parse_url", 2..=3, |c| parse_url(c.lenient())),
];

fn to_base64(call: Call) -> Result<Value> {
    call.map::<(Bytes,), _>(|(bytes,)| bytes.chunks(LINE_BYTES).map(|line| BASE64.encode(line)).join("\r\n"))
}

/// For a function of the bytes of a string, which takes any value that has a text.
pub(super) fn as_bytes(mut call: Call) -> Result<Call> {
    if *call.type_of(0) != Binary {
        call.args[0] = call.typed(0, &Utf8)?;
    }
    Ok(call)
}

fn is_base64_digit(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/".contains(byte)
}

/// Passes over other characters. Padding may be left out, but must otherwise be whole, and at the end.
fn unbase64(text: &str) -> Option<Vec<u8>> {
    let (body, padding) = text.as_bytes().split_at(text.find('=').unwrap_or(text.len()));
    let digits = body.iter().copied().filter(is_base64_digit).collect_vec();
    let is_whole = matches!((digits.len() % 4, padding), (_, []) | (2, [_, b'=', ..]) | (3, _));
    BASE64.decode(digits).ok().filter(|_| is_whole && !padding.iter().any(is_base64_digit))
}

/// Passes over nothing but white space before the padding.
fn strict_base64(text: &str) -> Option<Vec<u8>> {
    let (body, padding) = text.split_at(text.find('=').unwrap_or(text.len()));
    let digits: String = body.split_ascii_whitespace().collect();
    BASE64.decode(&digits).ok().filter(|_| matches!((digits.len() % 4, padding), (_, "") | (2, "==") | (3, "=")))
}

/// Reads up to the padding, in either case, and passes over other characters and left-over bits.
fn from_base32(text: &str) -> Vec<u8> {
    let letters = text.bytes().take_while(|byte| *byte != b'=').map(|byte| byte.to_ascii_uppercase());
    let mut digits = letters.filter(|byte| matches!(byte, b'A'..=b'Z' | b'2'..=b'7')).collect_vec();
    let length = digits.len() * 5 / 8;
    digits.resize(digits.len().next_multiple_of(8), b'A');
    let mut bytes = data_encoding::BASE32.decode(&digits).unwrap_or_default();
    bytes.truncate(length);
    bytes
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte = |digits: &[u8]| {
        digits.iter().try_fold(0, |byte, digit| Some(byte << 4 | char::from(*digit).to_digit(16)? as u8))
    };
    text.as_bytes().rchunks(2).rev().map(byte).collect()
}

fn url_decode(text: &str) -> Option<String> {
    let spaced = text.replace('+', " ");
    let mut parts = spaced.split('%');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.extend(unhex(digits)?.into_iter().chain(rest.bytes()));
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn to_binary(call: Call) -> Result<Value> {
    let or_null = call.name.starts_with("try_");
    let format = call.constant::<Option<Text>, _>(1, |format| format.map(str::to_lowercase))?;
    let read: fn(&str) -> Option<Vec<u8>> = match format.as_deref() {
        Some("hex") => unhex,
        Some("base64") => strict_base64,
        Some("utf-8" | "utf8") => |text| Some(readable(text).into_owned().into()),
        Some(_) if !or_null => return Err(call.error("takes the format 'hex', 'base64' or 'utf-8'")),
        _ => |_| None,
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
        "utf-8" => decode(call),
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
    Utf32,
}

impl Charset {
    fn parse(name: &str) -> Result<Self> {
        Ok(match name.to_uppercase().as_str() {
            "UTF-8" => Self::Utf8,
            "US-ASCII" => Self::Bytes(127),
            "ISO-8859-1" => Self::Bytes(255),
            "UTF-16" => Self::Utf16 { little_endian: false, marked: true },
            "UTF-32" => Self::Utf32,
            "UTF-16BE" => Self::Utf16 { little_endian: false, marked: false },
            "UTF-16LE" => Self::Utf16 { little_endian: true, marked: false },
            _ => {
                let error = Error::invalid(format!("the character set `{name}` is not supported"));
                return Err(error.with_help("use UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE, UTF-16LE or UTF-32"));
            }
        })
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Utf8 => Some(text.into()),
            Self::Utf32 => Some(text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect()),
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
            (Self::Utf32, _) => {
                let (units, []) = bytes.as_chunks::<4>() else { return None };
                let (units, read): (_, fn([u8; 4]) -> u32) = match units {
                    [[0xFF, 0xFE, 0, 0], rest @ ..] => (rest, u32::from_le_bytes),
                    [[0, 0, 0xFE, 0xFF], rest @ ..] | rest => (rest, u32::from_be_bytes),
                };
                units.iter().map(|unit| char::from_u32(read(*unit))).collect()
            }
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
