//! Values as `from_json`, `from_csv` and `from_xml` read them, which is more strictly than files are read.

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet_variant::Variant;

use super::{Column, Fit, Runs, Spelling, Values};
use crate::json::{Json, Kind};
use crate::time::{self, DAY};
use crate::variant::Tree;

/// How much of a value there was a place for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitted {
    Wholly,
    /// Some struct has NULL for a field that did not fit.
    Partly,
    /// The value is NULL.
    Not,
}

impl Runs {
    /// An array or a map is lost with any of its items.
    fn close_with(&mut self, length: usize, worst: Fitted) -> Fitted {
        self.lengths.push(length);
        self.valid.append(worst != Fitted::Not);
        worst
    }
}

impl Column {
    pub fn push_missing(&mut self) -> Fitted {
        self.push_null();
        Fitted::Wholly
    }

    pub fn push_misfit(&mut self) -> Fitted {
        self.push_null();
        Fitted::Not
    }

    fn appended(&mut self, outcome: Option<()>) -> Fitted {
        outcome.map_or_else(|| self.push_misfit(), |()| Fitted::Wholly)
    }

    pub fn push_variant(&mut self, tree: Tree) -> Fitted {
        let outcome = self.append_variant(tree);
        self.appended(outcome)
    }

    /// Adds a struct. `push` adds a value to each field's column.
    pub fn push_fields(&mut self, push: impl FnMut(usize, &mut Column) -> Fitted) -> Fitted {
        if let Values::Struct(record) = &mut self.values { record.push_row(push) } else { self.push_misfit() }
    }

    /// Adds an array. `push` adds one item to the column of the elements.
    pub fn push_items<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut push: impl FnMut(&mut Column, T) -> Fitted,
    ) -> Fitted {
        let Values::List(runs) = &mut self.values else { return self.push_misfit() };
        let (mut length, mut worst) = (0, Fitted::Wholly);
        for item in items {
            (length, worst) = (length + 1, worst.max(push(&mut runs.items, item)));
        }
        runs.close_with(length, worst)
    }

    /// Adds a map. `push` adds one value to the column of the values.
    pub fn push_entries<K: AsRef<str>, T>(
        &mut self,
        entries: impl IntoIterator<Item = (K, T)>,
        mut push: impl FnMut(&mut Column, T) -> Fitted,
    ) -> Fitted {
        let Values::Map(runs, keys) = &mut self.values else { return self.push_misfit() };
        let (mut length, mut worst) = (0, Fitted::Wholly);
        for (key, value) in entries {
            match keys.append(key.as_ref()) {
                Some(()) => (length, worst) = (length + 1, worst.max(push(&mut runs.items, value))),
                None => worst = Fitted::Not,
            }
        }
        runs.close_with(length, worst)
    }

    pub fn push_exact_text(&mut self, text: &str) -> Fitted {
        let outcome = self.append_exact(text);
        self.appended(outcome)
    }

    fn append_exact(&mut self, text: &str) -> Option<()> {
        let spelling = &*self.spelling;
        let is_spelled_right = match &self.values {
            Values::Float(_) | Values::Double(_) => spelling.is_java_number(text),
            Values::Timestamp(_, false) if spelling.timestamp_format.is_none() => {
                time::parse_timestamp(text)?.zone.is_none()
            }
            Values::Date(_) if spelling.date_format.is_none() => true,
            Values::Timestamp(..) if spelling.timestamp_format.is_none() => true,
            Values::Decimal(..) | Values::Date(_) | Values::Timestamp(..) => text.trim() == text,
            _ => true,
        };
        if is_spelled_right { self.append(text) } else { None }
    }

    pub fn push_exact_json(&mut self, value: Json) -> Fitted {
        let outcome = match (&mut self.values, value.kind()) {
            (Values::Variant(_), _) => self.append_variant(Tree::Json(value)),
            (_, Kind::Null) => return self.push_missing(),
            (Values::Struct(record), Kind::Object) => return record.push_exact_object(value),
            (Values::List(_), Kind::Array) => return self.push_items(value.items(), Self::push_exact_json),
            (Values::Map(..), Kind::Object) => return self.push_entries(value.members(), Self::push_exact_json),
            (Values::Text(_), _) => self.append(&value.java_text()),
            (Values::Double(values), Kind::Number) => value.raw().parse().ok().map(|value| values.append_value(value)),
            (Values::Float(values), Kind::Number) => value.raw().parse().ok().map(|value| values.append_value(value)),
            (Values::Boolean(_), Kind::Boolean)
            | (Values::Integer(..) | Values::Decimal(..) | Values::Timestamp(_, true), Kind::Number) => {
                self.append_json(value)
            }
            (Values::Binary(values), Kind::String) => {
                let (text, mut bytes) = (value.text(), Vec::new());
                let decoded =
                    text.split_ascii_whitespace().try_for_each(|line| BASE64_STANDARD.decode_vec(line, &mut bytes));
                decoded.ok().map(|()| values.append_value(bytes))
            }
            (Values::Float(_) | Values::Double(_), Kind::String) if self.spelling.is_float_word(&value.text()) => {
                self.append(&value.text())
            }
            (Values::Decimal(..) | Values::Date(_) | Values::Timestamp(..) | Values::Time(_), Kind::String) => {
                self.append_exact(&value.text())
            }
            _ => None,
        };
        self.appended(outcome)
    }
}

impl Spelling {
    fn is_float_word(&self, text: &str) -> bool {
        self.float_words.iter().any(|(word, _)| word == text)
    }

    /// Java has just two words for doubles, and minds their case.
    pub fn is_java_number(&self, text: &str) -> bool {
        let unsigned = text.trim().trim_start_matches(['+', '-']);
        !unsigned.starts_with(char::is_alphabetic) || matches!(unsigned, "NaN" | "Infinity") || self.is_float_word(text)
    }

    /// Spark takes a time of day alone for a timestamp too.
    pub fn is_timestamp(&self, text: &str) -> bool {
        self.timestamp(text, true).is_some()
            || (self.timestamp_format.is_none() && time::parse_timestamp_or_time(text).is_some())
    }

    /// A date with no time, which is all that is taken for a date where no type is given.
    pub fn plain_date(&self, text: &str) -> Option<i32> {
        let is_iso = || text.len() == 10 && text.as_bytes()[7] == b'-' && text.ends_with(|c: char| c.is_ascii_digit());
        (self.date_format.is_some() || is_iso()).then(|| self.date(text))?
    }
}

/// Microseconds since midnight.
pub(super) fn time_of_day(spelling: &Spelling, text: &str) -> Option<i64> {
    let parsed = match spelling.timestamp_format.as_ref().filter(|_| spelling.fit == Fit::Spark) {
        Some(pattern) => pattern.parse(text)?,
        None => time::parse_timestamp(&format!("1970-01-01 {}", text.trim())).filter(|_| text.contains(':'))?,
    };
    parsed.zone.is_none().then(|| parsed.wall.rem_euclid(DAY))
}

/// A cell as the first of these that it can be: a number, a date, a timestamp, a boolean or a string.
pub fn csv_variant<'a>(spelling: &Spelling, text: &'a str) -> Tree<'a> {
    let number = || match spelling.fit {
        Fit::Spark => Tree::exact(&text.replace(',', "")),
        _ => Tree::exact(&super::plain_number(text, spelling.decimal_comma)?),
    };
    let date = || time::date(spelling.plain_date(text)?).map(Variant::Date);
    let instant = || Some(Variant::TimestampMicros(time::clock(spelling.timestamp(text, true)?)?.and_utc()));
    let boolean = || text.to_ascii_lowercase().parse::<bool>().ok().map(Variant::from);
    number().or_else(|| date().or_else(instant).or_else(boolean).map(Tree::Scalar)).unwrap_or(Tree::Text(text.into()))
}
