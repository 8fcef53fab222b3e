//! The options of the functions that read and write documents.

use std::collections::BTreeMap;

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_formats::columns::{Fit, Spelling};
use alluvium_formats::json::{Dialect, Repairs};
use alluvium_formats::time::Zone;
use alluvium_syntax::quantities::parse_flag;
use arrow::array::AsArray;
use arrow::datatypes::DataType::{self, Utf8};

use super::Call;
use crate::Value;

/// Each function of a format takes all its options, though many concern only another function, or files.
const SHARED_OPTIONS: &str = "mode columnNameOfCorruptRecord singleVariantColumn dateFormat timestampFormat \
    timestampNTZFormat timeFormat timeZone locale encoding charset multiLine samplingRatio compression";

pub(super) const JSON_OPTIONS: &str = "primitivesAsString prefersDecimal inferTimestamp dropFieldIfAllNull \
    allowComments allowUnquotedFieldNames allowSingleQuotes allowNumericLeadingZeros allowNonNumericNumbers \
    allowBackslashEscapingAnyCharacter allowUnquotedControlChars ignoreNullFields pretty sortKeys \
    writeNonAsciiCharacterAsCodePoint lineSep";

const JSON_WORDS: &[&str] = &["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"];

/// A function's last argument: a constant map of strings, whose names ignore case.
#[derive(Debug, Default)]
pub(super) struct Options(BTreeMap<String, String>);

impl Options {
    /// `known` has a space between the names.
    pub fn of(call: &Call, index: usize, known: &str) -> Result<Self> {
        let Some(value) = call.args.get(index) else { return Ok(Self::default()) };
        let map = call.env.cast(value.clone(), &rows::map(Utf8, Utf8)).ok().map(|map| map.constant()).transpose()?;
        let map =
            map.flatten().ok_or_else(|| call.error("takes its options as a constant, like map('name', 'value')"))?;
        let (names, values) = (map.as_map().keys().as_string::<i32>(), map.as_map().values().as_string::<i32>());
        let option = |(name, value): (&str, Option<&str>)| match known
            .split(' ')
            .any(|known| rows::same_name(known, name))
        {
            true => Ok((name.to_lowercase(), value.unwrap_or_default().to_owned())),
            false => Err(call.error(format!("has no option `{name}`")).or_help(did_you_mean(name, known.split(' ')))),
        };
        Ok(Self(names.iter().flatten().zip(values).map(option).collect::<Result<_>>()?))
    }

    /// For JSON, CSV and XML. `own` are the options that only this format has.
    pub fn of_format(call: &Call, index: usize, own: &str) -> Result<Self> {
        let options = Self::of(call, index, &format!("{own} {SHARED_OPTIONS}"))?;
        options.only("locale", &["en-US", "en"])?;
        options.only("encoding", &["UTF-8", "UTF8"])?;
        options.only("charset", &["UTF-8", "UTF8"])?;
        options.fails_fast().map(|_| options)
    }

    /// Refuses any value of the option but these.
    pub fn only(&self, name: &str, values: &[&str]) -> Result<()> {
        match self.get(name).filter(|given| !values.iter().any(|value| value.eq_ignore_ascii_case(given))) {
            Some(_) => Err(Error::invalid(format!("the option `{name}` can only be `{}`", values[0]))),
            None => Ok(()),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        self.get(name).map_or(Ok(default), |value| parse_flag(name, value))
    }

    pub fn fails_fast(&self) -> Result<bool> {
        match self.get("mode").unwrap_or("PERMISSIVE").to_uppercase().as_str() {
            "PERMISSIVE" => Ok(false),
            "FAILFAST" => Ok(true),
            other => Err(Error::invalid(format!("the mode `{other}` is not PERMISSIVE or FAILFAST"))),
        }
    }

    pub fn spelling(&self, zone: Zone) -> Result<Spelling> {
        Spelling::new(Fit::Spark, zone, |name| self.get(name))
    }

    pub fn json_syntax(&self) -> Result<(Dialect, Repairs)> {
        let dialect = Dialect {
            single_quotes: self.flag("allowSingleQuotes", true)?,
            controls: if self.flag("allowUnquotedControlChars", false)? { u32::MAX } else { 0 },
            words: if self.flag("allowNonNumericNumbers", true)? { JSON_WORDS } else { &[] },
        };
        let repairs = Repairs {
            comments: self.flag("allowComments", false)?,
            bare_names: self.flag("allowUnquotedFieldNames", false)?,
            leading_zeros: self.flag("allowNumericLeadingZeros", false)?,
            any_escape: self.flag("allowBackslashEscapingAnyCharacter", false)?,
        };
        Ok((dialect, repairs))
    }
}

pub(super) fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Duration(_) | DataType::Interval(_))
}

/// The first argument, which is the text of a document.
pub(super) fn document(call: &Call) -> Result<Value> {
    let is_number = call.type_of(0).is_numeric() && call.args[0].expr.as_literal().is_some();
    if is_number { Err(call.mismatch(0, "a string")) } else { call.typed(0, &Utf8) }
}

/// The document that a schema is inferred from.
pub(super) fn sample(call: &Call) -> Result<String> {
    document(call).and_then(|_| call.constant_text(0))
}
