//! Inference: the narrowest type that holds every value seen, without losing anything of any.

pub(super) mod members;

use alluvium_core::{Result, rows};
use alluvium_delta::Leeway;
use alluvium_delta::schema::{Column, Fit};
use alluvium_formats::columns::{Digits, Moment, Spelling, infinity, plain_number, read_moment, shows_day_first};
use alluvium_formats::json::{Json, Kind};
use arrow::datatypes::{DataType, Fields};

use super::scalars::{Number, Times};
use super::traits::{Trait, Traits};
use super::{Members, Reading};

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
    /// Digits that a number would not keep, as in a postcode. They make even a settled column of whole numbers text.
    Code,
    /// Numbers or dates, and also this value, which makes them all text.
    Mixed(String),
    /// The source states the type.
    Stated(DataType),
    /// The user does.
    Fixed(DataType),
    List(Box<Guess>),
    Struct(Members),
}

impl Guess {
    /// What an earlier batch has left of the column at `path`.
    pub(super) fn settled(data_type: &DataType, path: &str, traits: &Traits, is_fixed: bool) -> Self {
        match data_type {
            DataType::Struct(fields) => Self::Struct(Members::settled(fields, path, traits, &|_| is_fixed)),
            DataType::List(item) => Self::List(Box::new(Self::settled(item.data_type(), path, traits, is_fixed))),
            other if is_fixed => Self::Fixed(other.clone()),
            DataType::Null => Self::Nothing,
            DataType::Utf8 => Self::Text,
            DataType::Date32 | DataType::Timestamp(_, Some(_)) => Self::Times(Times {
                has_time: *data_type != DataType::Date32,
                is_finite: true,
                is_sure: true,
                settled: Some(traits.day_first(path)),
                ..Times::default()
            }),
            other => Number::settled(other, traits.columns.get(path) == Some(&Trait::Large))
                .map_or(Self::Stated(other.clone()), Self::Number),
        }
    }

    fn is_settled(&self) -> bool {
        matches!(self, Self::Number(Number { is_settled: true, .. }) | Self::Times(Times { settled: Some(_), .. }))
    }

    /// Takes in a value that is text, as in a CSV file.
    pub fn see_text(&mut self, text: &str, spelling: &Spelling) {
        if matches!(self, Self::Text | Self::Code | Self::Mixed(_) | Self::Fixed(_)) || text.trim().is_empty() {
            return;
        }
        match (&*self, Self::of_text(text.trim(), spelling)) {
            (Self::Number(_) | Self::Times(_), Self::Text) => self.merge(Self::Mixed(text.to_owned()), None),
            (_, seen) => self.merge(seen, None),
        }
    }

    pub(super) fn of_text(text: &str, spelling: &Spelling) -> Self {
        let number = plain_number(text, spelling.decimal_comma);
        let has_fraction = || text.matches(if spelling.decimal_comma { ',' } else { '.' }).count() == 1;
        let is_word = ["NaN", "Inf", "-Inf", "Infinity", "-Infinity", "inf", "-inf", "nan"].contains(&text);
        match number {
            Some(number) if Digits::is_a_code(&number) => Self::Code,
            Some(number) if number == text => Self::Number(Number::of(text)),
            Some(number) => {
                let mut found = Number::of(&number);
                (found.is_doubtful, found.is_grouped) = (!has_fraction(), has_fraction() && number.len() < text.len());
                Self::Number(found)
            }
            None if is_word || spelling.float_words.iter().any(|(word, _)| word == text) => {
                Self::Number(Number::of("NaN"))
            }
            None if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Self::Boolean,
            // As `1,200` is, whose comma could be either mark.
            None if plain_number(text, !spelling.decimal_comma).is_some() => Self::Mixed(text.to_owned()),
            None => Self::of_time(text, spelling),
        }
    }

    fn of_time(text: &str, spelling: &Spelling) -> Self {
        let follows = |pattern: &Option<alluvium_formats::time::Pattern>| {
            pattern.as_ref().is_some_and(|it| it.parse(text).is_some())
        };
        let times = |has_time, is_sure: bool| {
            let shown = (!is_sure).then(|| shows_day_first(text)).flatten();
            Times {
                has_time,
                is_sure,
                is_finite: true,
                shown: [false, true].map(|order| shown == Some(order)),
                ..Times::default()
            }
        };
        let starts_with_year = text.bytes().take_while(u8::is_ascii_digit).count() == 4;
        Self::Times(match read_moment(text) {
            _ if follows(&spelling.date_format) => times(false, true),
            _ if follows(&spelling.timestamp_format) => times(true, true),
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => return Self::Text,
            Some(Moment::Ambiguous) => Times { ambiguous: Some(text.to_owned()), ..times(text.contains(':'), false) },
            Some(Moment::Day(_)) => times(false, starts_with_year),
            Some(Moment::Time(_, true)) => times(true, starts_with_year),
            None if infinity(text).is_some() => Times::default(),
            Some(Moment::Time(_, false)) | None => return Self::Text,
        })
    }

    pub fn see_json(&mut self, value: Json, reading: &Reading, depth: usize) {
        let (value_tag, is_settled) = (reading.spelling.value_tag.as_deref(), self.is_settled());
        let seen = match (&mut *self, value.kind()) {
            (_, Kind::Null) | (Self::Fixed(_), _) => return,
            (Self::Text | Self::Mixed(_), _) if value_tag.is_none() => return,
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
            _ if value_tag.is_some() || is_settled => Self::of_text(&value.text(), &reading.spelling),
            (Self::Number(_), _) => Self::Mixed(value.text().into_owned()),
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
            (Self::Nothing, only, _) | (only, Self::Nothing, _) | (only @ Self::Fixed(_), ..) => only,
            (Self::Number(a), Self::Number(b), _) => Self::Number(a.and(b)),
            (Self::Boolean, Self::Boolean, _) => Self::Boolean,
            (Self::Times(a), Self::Times(b), _) => Self::Times(a.and(b)),
            (Self::Stated(a), Self::Stated(b), _) => Self::Stated(wider(&a, &b)),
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
            (stated @ Self::Stated(_), ..) | (_, stated @ Self::Stated(_), _) => stated,
            (Self::Number(number), Self::Code, _) if number.is_settled && number.data_type() != DataType::Int64 => {
                Self::Number(number)
            }
            (Self::Number(_) | Self::Code, Self::Code, _) | (Self::Code, ..) => Self::Code,
            (settled, ..) if settled.is_settled() => settled,
            (Self::Struct(mut members), text, Some(tag)) | (text, Self::Struct(mut members), Some(tag)) => {
                members.add(tag, text, value_tag);
                Self::Struct(members)
            }
            (Self::Struct(members), ..) if members.is_settled => Self::Struct(members),
            (mixed @ Self::Mixed(_), ..) | (_, mixed @ Self::Mixed(_), _) => mixed,
            _ => Self::Text,
        };
    }

    /// Whether some part has had no value to take a type from.
    pub(super) fn has_gaps(&self) -> bool {
        match self {
            Self::Nothing => true,
            Self::List(item) => item.has_gaps(),
            Self::Struct(members) => members.has_gaps(),
            _ => false,
        }
    }

    /// Adds what the type will not say of the column at `path`. `chosen` is that type.
    pub(super) fn note(&self, path: &str, chosen: &DataType, traits: &mut Traits) {
        let found = match (self, chosen) {
            (Self::Struct(members), DataType::Struct(fields)) => return members.note(path, fields, traits),
            (Self::List(item), DataType::List(chosen)) => return item.note(path, chosen.data_type(), traits),
            (Self::Nothing, DataType::Utf8) => Some(Trait::Blank),
            (Self::Number(number), DataType::Int64) if number.is_large() => Some(Trait::Large),
            (Self::Times(times), _) => {
                times.day_first().map(|day_first| if day_first { Trait::DayFirst } else { Trait::MonthFirst })
            }
            _ => None,
        };
        traits.columns.extend(found.map(|found| (path.to_owned(), found)));
    }

    /// `known` is the type that the column already has. It can only widen, and gain fields.
    pub fn data_type(&self, known: Option<&DataType>, reading: &Reading) -> Result<DataType> {
        let fields = |members: &Members, known| {
            Ok::<_, alluvium_core::Error>(DataType::Struct(members.fields(known, reading, |_| true)?))
        };
        Ok(match (self, known.filter(|known| !known.is_null())) {
            (Self::Struct(members), Some(DataType::Struct(known))) => fields(members, known)?,
            (Self::List(item), Some(DataType::List(known))) => {
                rows::list(item.data_type(Some(known.data_type()), reading)?)
            }
            (Self::Struct(_), Some(DataType::List(known))) => {
                rows::list(self.data_type(Some(known.data_type()), reading)?)
            }
            (Self::List(item), Some(known)) if reading.spelling.value_tag.is_some() => {
                rows::list(item.data_type(Some(known), reading)?)
            }
            (Self::Code, Some(known)) if known.is_integer() => DataType::Utf8,
            (Self::Stated(stated), Some(known)) => wider(known, stated),
            (_, Some(known)) if !self.is_settled() => known.clone(),
            (Self::Struct(members), _) if !members.is_empty() => fields(members, &Fields::empty())?,
            (Self::List(item), _) => rows::list(item.data_type(None, reading)?),
            (Self::Nothing | Self::Text | Self::Code | Self::Mixed(_) | Self::Struct(_), _) => DataType::Utf8,
            (Self::Boolean, _) => DataType::Boolean,
            (Self::Number(number), _) => number.data_type(),
            (Self::Times(times), _) => times.data_type(),
            (Self::Stated(data_type) | Self::Fixed(data_type), _) => data_type.clone(),
        })
    }
}

/// The type that holds both, or else the first; values of the second are then converted or rescued.
pub(super) fn wider(first: &DataType, second: &DataType) -> DataType {
    let widen = || {
        let mut column = Column::new("", first).ok()?;
        column.widen(second, Leeway::Values).ok().filter(|fit| *fit != Fit::Incompatible)?;
        column.data_type().ok()
    };
    (first != second).then(widen).flatten().unwrap_or_else(|| first.clone())
}
