//! The reader options of CSV.

use alluvium_core::{Error, Result};
use alluvium_pipeline::Format;

use super::dialect::{Dialect, Rules};
use crate::decode::Reading;

pub struct Settings {
    pub dialect: Dialect,
    pub separator: Option<String>,
    pub header: Option<bool>,
    /// A schema names the fields, whatever the header says.
    pub is_by_position: bool,
    pub skip_rows: usize,
    pub decimal_comma: Option<bool>,
    pub null_value: Option<String>,
    /// What `""` is read as. Like Spark, we take it for NULL unless something else stands for NULL.
    pub empty_value: Option<String>,
    pub trims_start: bool,
    pub trims_end: bool,
}

impl Settings {
    pub fn new(reading: &Reading) -> Result<Self> {
        let options = &reading.options;
        let byte = |name: &str, default: Option<u8>| match options.text(name).map(str::as_bytes) {
            None => Ok(default),
            Some([] | [0]) => Ok(None),
            Some([b'\n'] | [b'\r'] | [b'\r', b'\n']) if name == "lineSep" => Ok(None),
            Some([byte]) => Ok(Some(*byte)),
            Some(_) => Err(Error::invalid(format!("`{name}` must be one ASCII character"))),
        };
        let separator = options.text("sep").map(|separator| separator.replace("\\t", "\t"));
        if separator.as_ref().is_some_and(|separator| separator.is_empty() || separator.contains(['\n', '\r'])) {
            return Err(Error::invalid("`sep` cannot be empty or hold a line end"));
        }
        let is_excel = reading.format == Format::Excel;
        let header_rows = options.choice("headerRows", &[("0", false), ("1", true)])?;
        let null_value = options.text("nullValue").or((reading.format == Format::Dms).then_some("NULL"));
        let null_value = null_value.filter(|text| !text.is_empty());
        Ok(Self {
            dialect: Dialect::new(
                byte("quote", Some(b'"'))?,
                byte("escape", None)?,
                byte("comment", None)?,
                byte("lineSep", None)?,
            )
            .with_rules(Rules {
                is_single_line: options.flag("multiLine")? == Some(false) && !is_excel,
                tries_backslash: options.text("escape").is_none() && !is_excel,
                width: 0,
            }),
            separator: if is_excel { Some(",".to_owned()) } else { separator },
            header: options.flag("header")?.or(header_rows),
            is_by_position: options.is_on("enforceSchema")?,
            skip_rows: options.number("skipRows", 0)?.unwrap_or(0) as usize,
            decimal_comma: options.choice("decimalSeparator", &[(".", false), (",", true)])?,
            null_value: null_value.map(str::to_owned),
            empty_value: options.text("emptyValue").or(null_value.map(|_| "")).map(str::to_owned),
            trims_start: options.is_on("ignoreLeadingWhiteSpace")?,
            trims_end: options.is_on("ignoreTrailingWhiteSpace")?,
        })
    }
}
