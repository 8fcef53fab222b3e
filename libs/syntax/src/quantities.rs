//! Flags, lengths of time and sizes, as options and properties spell them.

use std::time::Duration;

use alluvium_core::{Error, Result};

use crate::Interval;

pub fn parse_flag(name: &str, text: &str) -> Result<bool> {
    let flag = text.trim().to_lowercase().parse();
    flag.map_err(|_| Error::invalid(format!("`{name}` must be true or false, not `{text}`")))
}

pub fn parse_duration(name: &str, text: &str) -> Result<Duration> {
    let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let short = [("ms", "milliseconds"), ("s", "seconds"), ("m", "minutes"), ("h", "hours"), ("d", "days")];
    let unit = short.iter().find(|(short, _)| *short == text[digits..].trim());
    let spelt = unit.map_or_else(|| text.to_owned(), |(_, unit)| format!("{} {unit}", &text[..digits]));
    let micros = Interval::parse(&spelt).ok().and_then(Interval::micros).and_then(|micros| u64::try_from(micros).ok());
    let invalid =
        || Error::invalid(format!("`{name}` must be a length of time such as `30 seconds` or `7 days`, not `{text}`"));
    micros.map(Duration::from_micros).ok_or_else(invalid)
}

/// A size such as `512MB` or `10g`. The units are powers of 1024, as in Spark.
pub fn parse_bytes(name: &str, text: &str) -> Result<u64> {
    let lower = text.trim().to_lowercase();
    let (amount, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit.trim_end_matches(['b', 'i']));
    let bytes = amount.trim().parse::<f64>().ok().zip(power).map(|(amount, power)| amount * 1024f64.powi(power as i32));
    let invalid = || Error::invalid(format!("`{name}` must be a size such as `512MB`, not `{text}`"));
    bytes.filter(|bytes| *bytes >= 1.0).map(|bytes| bytes as u64).ok_or_else(invalid)
}
