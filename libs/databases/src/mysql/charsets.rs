//! MySQL's character sets. The log has text as it is stored, so a copy reads it in that way too.

use std::collections::HashMap;

use encoding_rs::Encoding;

use crate::line;

#[derive(Clone, Copy)]
pub(super) enum Charset {
    Utf8,
    Utf32,
    Other(&'static Encoding),
    /// No character set, or one that is not known here. Its columns are binary.
    Bytes,
}

/// Each with the label of the same encoding on the web.
const LABELS: &[(&str, &str)] = &[
    ("cp932", "shift_jis"),
    ("eucjpms", "euc-jp"),
    ("euckr", "euc-kr"),
    ("koi8r", "koi8-r"),
    ("koi8u", "koi8-u"),
    ("latin7", "iso-8859-13"),
    ("macroman", "macintosh"),
    ("tis620", "tis-620"),
    ("ucs2", "utf-16be"),
    ("ujis", "euc-jp"),
    ("utf16", "utf-16be"),
    ("utf16le", "utf-16le"),
];

impl Charset {
    pub fn named(name: &str) -> Self {
        let label = LABELS.iter().find(|(own, _)| *own == name).map_or(name, |(_, label)| label);
        match name {
            "ascii" | "utf8" | "utf8mb3" | "utf8mb4" => Self::Utf8,
            "utf32" => Self::Utf32,
            _ => Encoding::for_label(label.as_bytes()).map_or(Self::Bytes, Self::Other),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> std::borrow::Cow<'_, [u8]> {
        match self {
            Self::Utf8 | Self::Bytes => bytes.into(),
            Self::Utf32 => {
                let letter =
                    |bytes: &[u8; 4]| char::from_u32(u32::from_be_bytes(*bytes)).unwrap_or(char::REPLACEMENT_CHARACTER);
                bytes.as_chunks().0.iter().map(letter).collect::<String>().into_bytes().into()
            }
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0.into_owned().into_bytes().into(),
        }
    }

    pub fn write(self, bytes: &[u8], line: &mut line::Builder) {
        if let Self::Bytes = self { line.bytes(bytes) } else { line.text(&self.decode(bytes)) }
    }
}

/// By the ids of their collations.
pub(super) struct Charsets {
    known: HashMap<u16, Charset>,
    /// Its log gives geometries a character set too.
    pub is_mariadb: bool,
}

impl Charsets {
    /// Each row has an id and a name.
    pub fn new(rows: &[Vec<String>], is_mariadb: bool) -> Self {
        let known = rows.iter().filter_map(|row| Some((row[0].parse().ok()?, Charset::named(&row[1])))).collect();
        Self { known, is_mariadb }
    }

    pub fn of(&self, collation: u16) -> Charset {
        self.known.get(&collation).copied().unwrap_or(Charset::Bytes)
    }
}
