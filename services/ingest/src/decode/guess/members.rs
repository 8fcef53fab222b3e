//! The fields that inference has met in a struct, or in a source's records.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::json::Json;
use alluvium_pipeline::Format;
use arrow::datatypes::{DataType, Fields};
use indexmap::IndexMap;

use crate::decode::traits::{self, Traits};
use crate::decode::{Guess, Reading};

/// More fields than this in one struct are taken for data, not for names.
const MAX_FIELDS: usize = 10_000;
/// So are more than this, if a record has less than a hundredth of them. Every row pays for every column.
const MAX_RARE_FIELDS: usize = 4000;

/// Fields in the order in which they were first seen, by their names in lower case.
#[derive(Debug, Clone, Default)]
pub struct Members {
    fields: IndexMap<String, Member>,
    /// How many objects or headers were seen.
    records: u64,
    overflowed: bool,
    /// It was a struct in an earlier batch.
    pub(super) is_settled: bool,
    /// Some record could not be parsed.
    pub has_corrupt: bool,
    /// The most fields that a row without a header has had.
    pub width: usize,
    pub decimal_comma: bool,
}

#[derive(Debug, Clone, Default)]
struct Member {
    name: String,
    guess: Guess,
    /// How many of the records had it.
    met: u64,
    /// None of the last piece did.
    has_stopped: bool,
}

impl Members {
    pub fn of_fields(fields: &Fields) -> Self {
        Self::of_header(fields.iter().map(|field| (field.name(), Guess::of_type(field.data_type()))))
    }

    pub fn of_header<'a>(columns: impl Iterator<Item = (&'a String, Guess)>) -> Self {
        let mut members = Self { records: 1, ..Self::default() };
        columns.for_each(|(name, guess)| members.add(name, guess, None));
        members.fields.values_mut().for_each(|member| member.met = 1);
        members
    }

    /// What earlier batches have left of the struct at `path`.
    pub(crate) fn settled(fields: &Fields, path: &str, traits: &Traits, is_fixed: &dyn Fn(&str) -> bool) -> Self {
        let mut members = Self { is_settled: true, ..Self::default() };
        for field in fields {
            let guess =
                Guess::settled(field.data_type(), &traits::path(path, field.name()), traits, is_fixed(field.name()));
            members.add(field.name(), guess, None);
        }
        members
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn has_gaps(&self) -> bool {
        self.is_empty() || self.fields.values().any(|member| member.guess.has_gaps())
    }

    /// What is known of a field so far.
    pub fn guess(&self, name: &str) -> Guess {
        self.fields.get(&name.trim().to_lowercase()).map(|member| member.guess.clone()).unwrap_or_default()
    }

    /// The columns that would have had a type but for one value, with that value and the options that would help.
    pub fn mixed(&self) -> impl Iterator<Item = (&String, &String, &'static str)> {
        self.fields.values().filter_map(|Member { name, guess, .. }| match guess {
            Guess::Mixed(text) if text.contains(',') => Some((name, text, "`decimalSeparator` or `schemaHints`")),
            Guess::Mixed(text) => Some((name, text, "`nullValue` or `schemaHints`")),
            Guess::Times(times) => Some((name, times.obstacle()?, "`dateFormat` or `timestampFormat`")),
            _ => None,
        })
    }

    /// The fields that some record lacks, each with whether all the last ones do.
    pub fn absent(&self) -> impl Iterator<Item = (&String, bool)> {
        self.fields.values().filter(|member| member.met < self.records).map(|member| (&member.name, member.has_stopped))
    }

    /// `None` once there are too many. `expected` is where the name is likely to be.
    fn find(&mut self, name: &str, expected: usize) -> Option<usize> {
        if self.fields.get_index(expected).is_some_and(|(_, known)| known.name == name) {
            return Some(expected);
        }
        let key = name.trim().to_lowercase();
        self.fields.get_index_of(&key).or_else(|| {
            self.overflowed |= self.fields.len() >= MAX_FIELDS;
            let member = Member { name: name.trim().to_owned(), ..Member::default() };
            (!self.overflowed).then(|| self.fields.insert_full(key, member).0)
        })
    }

    pub fn add(&mut self, name: &str, guess: Guess, value_tag: Option<&str>) {
        if let Some(index) = self.find(name, 0) {
            self.fields[index].guess.merge(guess, value_tag);
        }
    }

    /// Settles a field's type, whatever its values are.
    pub fn pin(&mut self, path: &[String], data_type: &DataType) {
        let Some((name, rest)) = path.split_first() else { return };
        let Some(Member { guess, .. }) = self.fields.get_mut(&name.to_lowercase()) else { return };
        match guess {
            _ if rest.is_empty() => *guess = Guess::Fixed(data_type.clone()),
            Guess::Struct(members) => members.pin(rest, data_type),
            Guess::List(item) if rest.len() == 1 => **item = Guess::Fixed(data_type.clone()),
            _ => {}
        }
    }

    pub fn see_json(&mut self, object: Json, reading: &Reading, depth: usize) {
        let mut next = 0;
        self.records += 1;
        for (name, value) in object.members() {
            let Some(index) = self.find(&name, next) else { continue };
            self.fields[index].guess.see_json(value, reading, depth);
            self.fields[index].met += 1;
            next = index + 1;
        }
    }

    /// `other` has the later records.
    pub fn merge(&mut self, other: Self, value_tag: Option<&str>) {
        self.overflowed |= other.overflowed;
        self.has_corrupt |= other.has_corrupt;
        self.width = self.width.max(other.width);
        self.decimal_comma |= other.decimal_comma;
        self.records += other.records;
        self.fields.values_mut().filter(|_| other.records > 0).for_each(|member| member.has_stopped = true);
        for Member { name, guess, met, .. } in other.fields.into_values() {
            let Some(index) = self.find(&name, 0) else { continue };
            let own = &mut self.fields[index];
            own.guess.merge(guess, value_tag);
            own.met += met;
            own.has_stopped &= met == 0;
        }
    }

    /// Adds what the `chosen` types will not say of the struct at `path`.
    pub(crate) fn note(&self, path: &str, chosen: &Fields, traits: &mut Traits) {
        for field in chosen {
            if let Some(member) = self.fields.get(&field.name().to_lowercase()) {
                member.guess.note(&traits::path(path, field.name()), field.data_type(), traits);
            }
        }
    }

    /// The known fields, and then the new ones that `admits` lets in. Those of JSON are sorted by name, as in Spark.
    pub fn fields(&self, known: &Fields, reading: &Reading, admits: impl Fn(&str) -> bool) -> Result<Fields> {
        let count = self.fields.len();
        let are_rare =
            || self.fields.values().map(|member| member.met).sum::<u64>() * 100 < self.records * count as u64;
        if self.overflowed || (count > MAX_RARE_FIELDS.max(known.len()) && are_rare()) {
            let error = Error::failed(match self.overflowed {
                true => format!("there are more than {MAX_FIELDS} different field names"),
                false => format!(
                    "there are more than {MAX_RARE_FIELDS} different field names, and each record has few of them"
                ),
            });
            return Err(
                error.with_help("give a `schema`, or make it a map with schemaHints => 'name MAP<STRING, STRING>'")
            );
        }
        let mut fields: IndexMap<_, _> =
            known.iter().map(|field| (field.name().to_lowercase(), field.clone())).collect();
        let first_new = fields.len();
        for (key, Member { name, guess, .. }) in &self.fields {
            let known = fields.get(key);
            // Other engines cannot open a table with a NUL in a name.
            if known.is_none() && (key.is_empty() || key.contains('\0') || !admits(name)) {
                continue;
            }
            let data_type = guess.data_type(known.map(|field| field.data_type()), reading);
            let data_type = data_type.map_err(|error| error.context(format!("in `{name}`")))?;
            let field = rows::field(known.map_or(name, |field| field.name()), data_type);
            fields.insert(key.clone(), field.into());
        }
        let mut fields: Vec<_> = fields.into_values().collect();
        if reading.format == Format::Json {
            fields[first_new..].sort_by(|a, b| a.name().cmp(b.name()));
        }
        Ok(fields.into())
    }
}
