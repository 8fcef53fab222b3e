//! Inference: the narrowest type that holds every value seen, without losing anything of any.

use alluvium_api::{Error, Result, rows};
use alluvium_sql::columns::{Digits, Moment, Spelling, plain_number, read_moment};
use alluvium_sql::json::{Json, Kind};
use arrow::datatypes::{DataType, Fields};
use indexmap::IndexMap;

use super::Reading;

/// More fields than this in one struct are taken for data, not for names.
const MAX_FIELDS: usize = 10_000;
/// Deeper values are kept as JSON text. A Delta schema is itself JSON, which its readers parse only so deep.
const MAX_NESTING: usize = 30;

#[derive(Debug, Clone, Default)]
pub enum Guess {
    /// Only NULLs so far.
    #[default]
    Nothing,
    Boolean,
    Number(Number),
    Times(Times),
    Text,
    /// Numbers or dates, and also this value, which makes them all text.
    Mixed(String),
    /// The source states the type.
    Stated(DataType),
    List(Box<Guess>),
    Struct(Members),
}

#[derive(Debug, Clone, Copy)]
pub struct Number {
    whole: usize,
    fraction: usize,
    fits_bigint: bool,
    fits_double: bool,
    fits_decimal: bool,
    /// Some have group marks and no fraction, and could be addresses or lists. Some have both, which settles it.
    is_doubtful: bool,
    is_grouped: bool,
}

/// Dates or timestamps.
#[derive(Debug, Clone)]
pub struct Times {
    has_time: bool,
    /// Some start with the year or follow the user's pattern, so the column is surely of this type.
    is_sure: bool,
    /// One whose day and month could be either way round.
    ambiguous: Option<String>,
}

impl Times {
    fn and(self, other: Self) -> Self {
        Self {
            has_time: self.has_time || other.has_time,
            is_sure: self.is_sure || other.is_sure,
            ambiguous: self.ambiguous.or(other.ambiguous),
        }
    }

    /// The value because of which the column stays text, as in Spark, for a query to parse with its own pattern.
    fn obstacle(&self) -> Option<&String> {
        self.ambiguous.as_ref().filter(|_| !self.is_sure)
    }
}

/// Fields in the order in which they were first seen, by their names in lower case.
#[derive(Debug, Clone, Default)]
pub struct Members {
    fields: IndexMap<String, (String, Guess)>,
    overflowed: bool,
    /// Some record could not be parsed.
    pub has_corrupt: bool,
}

impl Number {
    fn of(number: &str) -> Self {
        let Some(digits) = Digits::of(number) else {
            return Self {
                whole: 0,
                fraction: 0,
                fits_bigint: false,
                fits_double: true,
                fits_decimal: false,
                is_doubtful: false,
                is_grouped: false,
            };
        };
        Self {
            whole: digits.whole,
            fraction: digits.fraction,
            fits_bigint: number.parse::<i64>().is_ok(),
            fits_double: Digits::fit_a_double(number),
            fits_decimal: !digits.has_exponent,
            is_doubtful: false,
            is_grouped: false,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            fraction: self.fraction.max(other.fraction),
            fits_bigint: self.fits_bigint && other.fits_bigint,
            fits_double: self.fits_double && other.fits_double,
            fits_decimal: self.fits_decimal && other.fits_decimal,
            is_doubtful: self.is_doubtful || other.is_doubtful,
            is_grouped: self.is_grouped || other.is_grouped,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self { is_doubtful: true, is_grouped: false, .. } => DataType::Utf8,
            Self { fits_bigint: true, .. } => DataType::Int64,
            Self { fits_double: true, .. } => DataType::Float64,
            Self { fits_decimal: true, whole, fraction, .. } if whole + fraction <= 38 => {
                DataType::Decimal128(38, fraction as i8)
            }
            _ => DataType::Utf8,
        }
    }
}

impl Guess {
    /// Takes in a value that is text, as in a CSV file.
    pub fn see_text(&mut self, text: &str, spelling: &Spelling) {
        if matches!(self, Self::Text | Self::Mixed(_)) || text.trim().is_empty() {
            return;
        }
        match (&*self, Self::of_text(text.trim(), spelling)) {
            (Self::Number(_) | Self::Times(_), Self::Text) if Digits::of(text).is_none() => {
                *self = Self::Mixed(text.to_owned())
            }
            (_, seen) => self.merge(seen, None),
        }
    }

    fn of_text(text: &str, spelling: &Spelling) -> Self {
        let number = plain_number(text, spelling.decimal_comma);
        let has_fraction = || text.matches(if spelling.decimal_comma { ',' } else { '.' }).count() == 1;
        let is_word = ["NaN", "Inf", "-Inf", "Infinity", "-Infinity", "inf", "-inf", "nan"].contains(&text);
        match number {
            Some(number) if Digits::is_a_code(&number) => Self::Text,
            Some(number) if number == text => Self::Number(Number::of(text)),
            Some(number) => {
                let is_grouped = has_fraction() && number.len() < text.len();
                Self::Number(Number { is_doubtful: !has_fraction(), is_grouped, ..Number::of(&number) })
            }
            None if is_word || spelling.float_words.iter().any(|(word, _)| word == text) => {
                Self::Number(Number::of("NaN"))
            }
            None if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Self::Boolean,
            None => Self::of_time(text, spelling),
        }
    }

    fn of_time(text: &str, spelling: &Spelling) -> Self {
        let follows =
            |pattern: &Option<alluvium_sql::time::Pattern>| pattern.as_ref().is_some_and(|it| it.parse(text).is_some());
        let times = |has_time, is_sure| Self::Times(Times { has_time, is_sure, ambiguous: None });
        let starts_with_year = text.bytes().take_while(u8::is_ascii_digit).count() == 4;
        match read_moment(text) {
            _ if follows(&spelling.date_format) => times(false, true),
            _ if follows(&spelling.timestamp_format) => times(true, true),
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => Self::Text,
            Some(Moment::Ambiguous) => {
                Self::Times(Times { has_time: text.contains(':'), is_sure: false, ambiguous: Some(text.to_owned()) })
            }
            Some(Moment::Day(_)) => times(false, starts_with_year),
            Some(Moment::Time(_, true)) => times(true, starts_with_year),
            Some(Moment::Time(_, false)) | None => Self::Text,
        }
    }

    pub fn see_json(&mut self, value: Json, reading: &Reading, depth: usize) {
        let value_tag = reading.spelling.value_tag.as_deref();
        let seen = match (&mut *self, value.kind()) {
            (_, Kind::Null) => return,
            (Self::Text, _) if value_tag.is_none() => return,
            (Self::Struct(members), Kind::Object) => return members.see_json(value, reading, depth + 1),
            (Self::List(item), Kind::Array) => {
                return value.items().for_each(|it| item.see_json(it, reading, depth + 1));
            }
            (_, Kind::Array | Kind::Object) if depth >= MAX_NESTING => Self::Text,
            // Without types, Auto Loader keeps nested JSON as text too.
            _ if !reading.infers_types
                && value_tag.is_none()
                && !reading.options.0.contains_key("primitivesAsString") =>
            {
                Self::Text
            }
            (_, kind @ (Kind::Array | Kind::Object)) => {
                let mut nested =
                    if kind == Kind::Array { Self::List(Box::default()) } else { Self::Struct(Members::default()) };
                nested.see_json(value, reading, depth);
                nested
            }
            _ if !reading.infers_types => Self::Text,
            (_, Kind::Boolean) => Self::Boolean,
            (_, Kind::Number) => Self::Number(Number::of(value.raw())),
            _ if value_tag.is_some() => Self::of_text(&value.text(), &reading.spelling),
            _ if reading.infers_times => Self::of_time(&value.text(), &reading.spelling),
            _ => Self::Text,
        };
        self.merge(seen, value_tag);
    }

    pub fn of_type(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Nothing,
            DataType::Struct(fields) => Self::Struct(Members::of_fields(fields)),
            DataType::List(item) => Self::List(Box::new(Self::of_type(item.data_type()))),
            other => Self::Stated(other.clone()),
        }
    }

    /// `value_tag` is set for XML, where one element may be met alone or repeated, and with or without attributes.
    pub fn merge(&mut self, other: Self, value_tag: Option<&str>) {
        *self = match (std::mem::take(self), other, value_tag) {
            (Self::Nothing, only, _) | (only, Self::Nothing, _) => only,
            (Self::Number(a), Self::Number(b), _) => Self::Number(a.and(b)),
            (Self::Boolean, Self::Boolean, _) => Self::Boolean,
            (Self::Times(a), Self::Times(b), _) => Self::Times(a.and(b)),
            (Self::Stated(a), Self::Stated(b), _) => Self::Stated(wider(a, b)),
            (Self::Struct(mut a), Self::Struct(b), _) => {
                a.merge(b, value_tag);
                Self::Struct(a)
            }
            (Self::List(mut item), Self::List(other), _) => {
                item.merge(*other, value_tag);
                Self::List(item)
            }
            (Self::List(mut item), lone, Some(_)) | (lone, Self::List(mut item), Some(_)) => {
                item.merge(lone, value_tag);
                Self::List(item)
            }
            (Self::Struct(mut members), text, Some(tag)) | (text, Self::Struct(mut members), Some(tag)) => {
                members.add(tag, text, value_tag);
                Self::Struct(members)
            }
            (mixed @ Self::Mixed(_), ..) | (_, mixed @ Self::Mixed(_), _) => mixed,
            (stated @ Self::Stated(_), ..) | (_, stated @ Self::Stated(_), _) => stated,
            _ => Self::Text,
        };
    }

    /// Whether some part has had no value to take a type from.
    fn has_gaps(&self) -> bool {
        match self {
            Self::Nothing => true,
            Self::List(item) => item.has_gaps(),
            Self::Struct(members) => members.has_gaps(),
            _ => false,
        }
    }

    /// `known` is the type that the column already has. It can only gain fields.
    pub fn data_type(&self, known: Option<&DataType>) -> Result<DataType> {
        Ok(match (self, known) {
            (Self::Struct(members), Some(DataType::Struct(known))) => {
                DataType::Struct(members.fields(known, |_| true)?)
            }
            (Self::List(item), Some(DataType::List(known))) => rows::list(item.data_type(Some(known.data_type()))?),
            (Self::Struct(_), Some(DataType::List(known))) => rows::list(self.data_type(Some(known.data_type()))?),
            (_, Some(known)) => known.clone(),
            (Self::Struct(members), None) if !members.is_empty() => {
                DataType::Struct(members.fields(&Fields::empty(), |_| true)?)
            }
            (Self::List(item), None) => rows::list(item.data_type(None)?),
            (Self::Nothing | Self::Text | Self::Mixed(_) | Self::Struct(_), None) => DataType::Utf8,
            (Self::Boolean, None) => DataType::Boolean,
            (Self::Number(number), None) => number.data_type(),
            (Self::Times(times), None) if times.obstacle().is_some() => DataType::Utf8,
            (Self::Times(Times { has_time: false, .. }), None) => DataType::Date32,
            (Self::Times(_), None) => rows::timestamp(),
            (Self::Stated(data_type), None) => data_type.clone(),
        })
    }
}

/// The type that holds both, or else the first; values of the second are then converted or rescued.
fn wider(first: DataType, second: DataType) -> DataType {
    if first == second {
        return first;
    }
    let widen = || {
        let mut column = alluvium_lake::schema::Column::new("", &first).ok()?;
        column.admit(&second).ok().filter(|fit| *fit != alluvium_lake::schema::Fit::Incompatible)?;
        column.data_type().ok()
    };
    widen().unwrap_or(first)
}

impl Members {
    pub fn of_fields(fields: &Fields) -> Self {
        let mut members = Self::default();
        fields.iter().for_each(|field| members.add(field.name(), Guess::of_type(field.data_type()), None));
        members
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn has_gaps(&self) -> bool {
        self.is_empty() || self.fields.values().any(|(_, guess)| guess.has_gaps())
    }

    /// The columns that would have had a type but for one value, with that value and the options that would help.
    pub fn mixed(&self) -> impl Iterator<Item = (&String, &String, &'static str)> {
        self.fields.values().filter_map(|(name, guess)| match guess {
            Guess::Mixed(text) => Some((name, text, "`nullValue` or `schemaHints`")),
            Guess::Times(times) => Some((name, times.obstacle()?, "`dateFormat` or `timestampFormat`")),
            _ => None,
        })
    }

    /// `None` once there are too many. `expected` is where the name is likely to be.
    fn find(&mut self, name: &str, expected: usize) -> Option<usize> {
        if self.fields.get_index(expected).is_some_and(|(_, (known, _))| known == name) {
            return Some(expected);
        }
        let key = name.trim().to_lowercase();
        self.fields.get_index_of(&key).or_else(|| {
            self.overflowed |= self.fields.len() >= MAX_FIELDS;
            (!self.overflowed).then(|| self.fields.insert_full(key, (name.trim().to_owned(), Guess::Nothing)).0)
        })
    }

    pub fn add(&mut self, name: &str, guess: Guess, value_tag: Option<&str>) {
        if let Some(index) = self.find(name, 0) {
            self.fields[index].1.merge(guess, value_tag);
        }
    }

    /// Settles a field's type, whatever its values are.
    pub fn pin(&mut self, path: &[String], data_type: &DataType) {
        let Some((name, rest)) = path.split_first() else { return };
        let Some((_, guess)) = self.fields.get_mut(&name.to_lowercase()) else { return };
        match guess {
            _ if rest.is_empty() => *guess = Guess::Stated(data_type.clone()),
            Guess::Struct(members) => members.pin(rest, data_type),
            _ => {}
        }
    }

    pub fn see_json(&mut self, object: Json, reading: &Reading, depth: usize) {
        let mut next = 0;
        for (name, value) in object.members() {
            let Some(index) = self.find(&name, next) else { continue };
            self.fields[index].1.see_json(value, reading, depth);
            next = index + 1;
        }
    }

    pub fn merge(&mut self, other: Self, value_tag: Option<&str>) {
        self.overflowed |= other.overflowed;
        self.has_corrupt |= other.has_corrupt;
        other.fields.into_values().for_each(|(name, guess)| self.add(&name, guess, value_tag));
    }

    /// The known fields, and then the new ones that `admits` lets in.
    pub fn fields(&self, known: &Fields, admits: impl Fn(&str) -> bool) -> Result<Fields> {
        if self.overflowed {
            let error = Error::failed(format!("there are more than {MAX_FIELDS} different field names"));
            return Err(
                error.with_help("give a `schema`, or make it a map with schemaHints => 'name MAP<STRING, STRING>'")
            );
        }
        let mut fields: IndexMap<_, _> =
            known.iter().map(|field| (field.name().to_lowercase(), field.clone())).collect();
        for (key, (name, guess)) in self.fields.iter().filter(|(key, (name, _))| !key.is_empty() && admits(name)) {
            let known = fields.get(key);
            let data_type = guess.data_type(known.map(|field| field.data_type()));
            let data_type = data_type.map_err(|error| error.context(format!("in `{name}`")))?;
            let field = rows::field(known.map_or(name, |field| field.name()), data_type);
            fields.insert(key.clone(), field.into());
        }
        Ok(fields.into_values().collect())
    }
}
