//! A source's columns: those given, those remembered from earlier batches, those just found, and the hints over them.

use alluvium_core::{Error, Result, rows};
use alluvium_delta::schema::Column;
use alluvium_pipeline::Format;
use alluvium_worker::Notes;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::{Deserialize, Serialize};

use super::traits::{self, Traits};
use super::{Evolution, Members, Reading, excerpt};

/// What a checkpoint keeps about a source, besides how far it has been read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    /// The columns that were not given.
    columns: Vec<Column>,
    /// When a listing was last read to its end, in milliseconds, for a source that otherwise relies on notifications.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed: Option<i64>,
    /// The columns that were given. If the `schema` option is taken away, they stay.
    given: Vec<Column>,
    traits: Traits,
}

impl Remembered {
    pub fn load(stored: Option<&serde_json::Value>) -> Result<Option<Self>> {
        Ok(stored.map(Self::deserialize).transpose()?)
    }

    pub fn new(fields: &Fields, reading: &Reading) -> Result<Self> {
        let mut remembered = Self { traits: reading.traits.clone(), ..Self::default() };
        for field in fields {
            let is_given = reading.given.iter().flatten().any(|given| rows::same_name(given.name(), field.name()));
            let list = if is_given { &mut remembered.given } else { &mut remembered.columns };
            list.push(Column::new(field.name(), field.data_type())?);
        }
        Ok(remembered)
    }

    pub fn store(&self) -> Result<Option<serde_json::Value>> {
        Ok(Some(serde_json::to_value(self)?))
    }
}

impl Reading {
    /// Takes on what earlier batches have shown.
    pub fn recalling(mut self, remembered: Option<&Remembered>) -> Self {
        self.traits = remembered.map(|remembered| remembered.traits.clone()).unwrap_or_default();
        self.traits.width.0 = self.traits.width.1;
        self
    }

    /// The known columns, with void for the strings that have only been NULL.
    fn unsettled(&self, known: &Fields) -> Fields {
        let unsettled = |field: &FieldRef| match self.is_declared(field.name()) {
            true => field.data_type().clone(),
            false => self.traits.unsettled(&traits::path("", field.name()), field.data_type()),
        };
        known.iter().map(|field| rows::field(field.name(), unsettled(field))).collect()
    }

    /// What inference starts from.
    pub fn seed(&self, known: &Fields) -> Members {
        Members::settled(&self.unsettled(known), "", &self.traits, &|name| self.is_declared(name))
    }

    /// The columns that there are before any new record is looked at.
    pub fn known(&self, remembered: Option<&Remembered>) -> Result<Fields> {
        let mut fields: Vec<Field> = self.given.clone().unwrap_or_default();
        if self.format == Format::Dms && !fields.iter().any(|field| rows::same_name(field.name(), "Op")) {
            fields.insert(0, rows::field("Op", DataType::Utf8));
        }
        let earlier =
            remembered.into_iter().flat_map(|it| it.given.iter().filter(|_| self.given.is_none()).chain(&it.columns));
        // A schema that is given later replaces the one that was inferred.
        let is_replaced = self.given.is_some()
            && self.evolution != Evolution::Add
            && remembered.is_some_and(|it| it.given.is_empty());
        for column in earlier.filter(|column| !is_replaced || self.is_envelope(&column.name)) {
            if !fields.iter().any(|field| rows::same_name(field.name(), &column.name)) {
                fields.push(rows::field(&column.name, column.data_type()?));
            }
        }
        Ok(fields.into_iter().filter(|field| !self.is_reserved(field.name())).collect())
    }

    fn is_envelope(&self, name: &str) -> bool {
        self.format == Format::Debezium && matches!(name, "_op" | "_source")
    }

    /// Adds what was found in the records, starting from [`Self::seed`], to the known columns and their traits.
    pub fn evolve(&mut self, known: &Fields, mut found: Members) -> Result<Fields> {
        self.hints.iter().for_each(|(path, data_type)| found.pin(path, data_type));
        let is_open = self.given.is_none() || self.evolution == Evolution::Add;
        let admits = |name: &str| !self.is_reserved(name) && (is_open || self.is_envelope(name));
        let fields = found.fields(&self.unsettled(known), self, admits)?;
        self.traits.columns.clear();
        found.note("", &fields, &mut self.traits);
        if !self.infers_types {
            self.traits.columns.clear();
        }
        self.traits.optional.extend(found.absent().map(|(name, _)| name.to_lowercase()));
        self.traits.decimal_comma |= found.decimal_comma;
        self.traits.width.1 = self.traits.width.1.max(found.width);
        Ok(fields)
    }

    /// Warns of the known columns that every record used to have, and the latest do not. `is_supplied` picks those that
    /// do not come from records.
    pub fn warn_of_absences(&self, known: &Fields, found: &Members, is_supplied: impl Fn(&str) -> bool, notes: &Notes) {
        let is_news = |name: &str| rows::position(known, name).is_some() && self.expects(name) && !is_supplied(name);
        for (name, _) in found.absent().filter(|(name, has_stopped)| *has_stopped && is_news(name)) {
            notes.warn(format!(
                "the column `{}` has stopped arriving, and is NULL in new rows; if it was renamed at the source, join the two with coalesce",
                excerpt(name)
            ));
        }
    }

    /// Whether the column is inferred, and every record so far has had it.
    pub fn expects(&self, name: &str) -> bool {
        !self.is_declared(name) && !self.traits.optional.contains(&name.to_lowercase())
    }

    pub fn apply_hints(&self, fields: Fields) -> Result<Fields> {
        let apply = |fields: Fields, (path, data_type): &(Vec<String>, DataType)| {
            let unusable = || {
                Error::invalid(format!("the hint for `{}` leads into a column that has no such part", path.join(".")))
            };
            hint_field(&fields, path, data_type).ok_or_else(unusable)
        };
        self.hints.iter().filter(|(path, _)| !self.is_reserved(&path[0])).try_fold(fields, apply)
    }
}

fn hint_field(fields: &Fields, path: &[String], hinted: &DataType) -> Option<Fields> {
    let (name, rest) = path.split_first()?;
    let mut changed = fields.to_vec();
    match rows::position(fields, name) {
        Some(at) => {
            changed[at] = rows::field(fields[at].name(), hint(Some(fields[at].data_type()), rest, hinted)?).into()
        }
        None => changed.push(rows::field(name, hint(None, rest, hinted)?).into()),
    }
    Some(changed.into())
}

fn hint(current: Option<&DataType>, path: &[String], hinted: &DataType) -> Option<DataType> {
    let Some((step, rest)) = path.split_first() else { return Some(hinted.clone()) };
    Some(match (current, step.to_lowercase().as_str(), current.and_then(rows::map_types)) {
        (Some(DataType::Struct(fields)), ..) => DataType::Struct(hint_field(fields, path, hinted)?),
        (Some(DataType::List(item)), "element", _) => rows::list(hint(Some(item.data_type()), rest, hinted)?),
        (_, "key", Some((key, value))) => rows::map(hint(Some(key), rest, hinted)?, value.clone()),
        (_, "value", Some((key, value))) => rows::map(key.clone(), hint(Some(value), rest, hinted)?),
        // A column that has only been NULL is a string so far.
        (None | Some(DataType::Utf8), "element", _) => rows::list(hint(None, rest, hinted)?),
        (None | Some(DataType::Utf8), ..) => DataType::Struct(hint_field(&Fields::empty(), path, hinted)?),
        _ => return None,
    })
}
