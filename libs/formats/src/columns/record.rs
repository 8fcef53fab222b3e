//! Named columns that are filled together: a struct, or the rows of a file.

use std::collections::HashMap;

use alluvium_core::Result;
use arrow::array::{ArrayRef, NullBufferBuilder, StructArray};
use arrow::datatypes::{DataType, Fields};

use super::{Column, Fitted};
use crate::json::{self, Json};

/// The part of a JSON value that its column had no place for.
#[derive(Debug, Clone, Default)]
pub struct Leftover {
    /// That part, as JSON.
    pub json: String,
    /// The first value that was of the wrong type.
    pub misfit: Option<Misfit>,
    /// The path of the first member that the type has no field for.
    pub unknown: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Misfit {
    /// Such as `address.zip`.
    pub path: String,
    pub text: String,
    pub wanted: DataType,
}

impl Leftover {
    pub(super) fn misfit(value: Json, wanted: &DataType) -> Box<Self> {
        let misfit = Misfit { path: String::new(), text: value.text().into_owned(), wanted: wanted.clone() };
        Box::new(Self { json: value.compact(), misfit: Some(misfit), unknown: None })
    }

    /// Keeps the first misfit and the first unknown member of the two.
    pub(super) fn join(all: &mut Option<Box<Self>>, more: Option<Box<Self>>) {
        let Some(more) = more else { return };
        let all = all.get_or_insert_default();
        all.misfit = all.misfit.take().or(more.misfit);
        all.unknown = all.unknown.take().or(more.unknown);
    }

    /// Adds what is left of an object's member. The JSON lacks its braces until [`Self::close`].
    #[cold]
    fn add_member(all: &mut Option<Box<Self>>, name: &str, mut member: Box<Self>) {
        let paths = member.misfit.iter_mut().map(|misfit| &mut misfit.path).chain(&mut member.unknown);
        paths.for_each(|path| *path = if path.is_empty() { name.to_owned() } else { format!("{name}.{path}") });
        if !matches!(member.json.as_str(), "null" | "{}") || member.misfit.is_some() {
            let out = &mut all.get_or_insert_default().json;
            json::write_name(out, name);
            out.push_str(&member.json);
        }
        Self::join(all, Some(member));
    }

    fn close(mut self: Box<Self>) -> Box<Self> {
        self.json = format!("{{{}}}", self.json);
        self
    }
}

pub struct Record {
    fields: Fields,
    columns: Vec<Column>,
    /// Built when members first come out of order.
    places: HashMap<String, usize>,
    /// For each column, how many rows it had after its last member of an object.
    filled: Vec<usize>,
    /// The field that came first in the last object, and then for each field the one that last came after it.
    successors: Vec<usize>,
    valid: NullBufferBuilder,
}

impl Record {
    /// There is a column for each field.
    pub fn new(fields: Fields, columns: Vec<Column>) -> Self {
        Self {
            filled: vec![0; fields.len()],
            successors: (0..=fields.len()).collect(),
            fields,
            columns,
            places: HashMap::new(),
            valid: NullBufferBuilder::new(0),
        }
    }

    pub fn rows(&self) -> usize {
        self.valid.len()
    }

    /// For filling rows by hand: push as often to each, and call [`Self::end_row`] for each row.
    pub fn columns(&mut self) -> &mut [Column] {
        &mut self.columns
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.valid.append_non_null();
    }

    pub fn push_null(&mut self) {
        self.columns.iter_mut().for_each(Column::push_null);
        self.valid.append_null();
    }

    /// Whether some object has had a member for this field, be it null.
    pub fn has_met(&self, index: usize) -> bool {
        self.filled[index] > 0
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.fields.find(name).is_some()
    }

    /// Names ignore case and surrounding spaces, except for `from_json`, where they must be exact.
    fn find(&mut self, name: &str) -> Option<usize> {
        let ignores_case = self.columns.first().is_some_and(|column| column.spelling.fit != super::Fit::Spark);
        if self.places.is_empty() {
            let names = || self.fields.iter().map(|field| field.name()).zip(0..);
            self.places.extend(names().filter(|_| ignores_case).map(|(name, at)| (name.trim().to_lowercase(), at)));
            self.places.extend(names().map(|(name, at)| (name.clone(), at)));
        }
        let loosely = || self.places.get(&name.trim().to_lowercase()).filter(|_| ignores_case);
        self.places.get(name).or_else(loosely).copied()
    }

    /// Adds a row from an object's members. Without `keeps_unknown`, those that have no column are passed over.
    pub fn push_object(&mut self, object: Json, keeps_unknown: bool) -> Option<Box<Leftover>> {
        let (row, mut last, mut count, mut leftover) = (self.rows() + 1, 0, 0, None);
        for (name, value) in object.members() {
            // Members mostly come in the same order as before, which need not be that of the fields.
            let next = self.successors[last];
            let expected = self.fields.get(next).is_some_and(|field| *field.name() == *name);
            let Some(index) = (if expected { Some(next) } else { self.find(&name) }) else {
                if keeps_unknown {
                    let unknown = Leftover { json: value.compact(), misfit: None, unknown: Some(String::new()) };
                    Leftover::add_member(&mut leftover, &name, Box::new(unknown));
                }
                continue;
            };
            (self.successors[last], last) = (index, index + 1);
            // Of `e` and `E`, the column takes the one that has its exact name.
            if !expected
                && self.fields[index].name().as_str() != name
                && object.get(self.fields[index].name()).is_some()
            {
                if keeps_unknown {
                    Leftover::add_member(&mut leftover, &name, Leftover::misfit(value, self.fields[index].data_type()));
                }
                continue;
            }
            if std::mem::replace(&mut self.filled[index], row) == row {
                // The name came twice, and the column has the first value.
                Leftover::add_member(&mut leftover, &name, Leftover::misfit(value, self.fields[index].data_type()));
                continue;
            }
            count += 1;
            if let Some(rest) = self.columns[index].push_json(value) {
                Leftover::add_member(&mut leftover, self.fields[index].name(), rest);
            }
        }
        if count < self.columns.len() {
            let missing = self.columns.iter_mut().zip(&self.filled).filter(|(_, filled)| **filled != row);
            missing.for_each(|(column, _)| column.push_null());
        }
        self.end_row();
        leftover.map(Leftover::close)
    }

    /// Adds a row as `from_json` does: names are exact, and of two members with one name the last counts.
    pub(super) fn push_exact_object(&mut self, object: Json) -> Fitted {
        let (mut members, mut next) = (vec![None; self.columns.len()], 0);
        if self.places.is_empty() {
            self.find("");
        }
        let is_unique = self.places.len() == members.len();
        for (name, value) in object.members() {
            let is_next = is_unique && self.fields.get(next).is_some_and(|field| *field.name() == *name);
            if let Some(index) = if is_next { Some(next) } else { self.find(&name) } {
                (members[index], next) = (Some(value), index + 1);
            }
        }
        self.push_row(|index, column| match members[index] {
            Some(value) => column.push_exact_json(value),
            None => column.push_missing(),
        })
    }

    /// `push` adds one value to the column that it is given.
    pub(super) fn push_row(&mut self, mut push: impl FnMut(usize, &mut Column) -> Fitted) -> Fitted {
        let worst = self.columns.iter_mut().enumerate().map(|(index, column)| push(index, column)).max();
        self.end_row();
        worst.map_or(Fitted::Wholly, |worst| worst.min(Fitted::Partly))
    }

    /// Adds a row in which only one field has a value.
    pub(super) fn push_only(&mut self, name: &str, value: Json) -> Option<Box<Leftover>> {
        let (place, mut leftover) = (self.find(name), None);
        for (index, column) in self.columns.iter_mut().enumerate() {
            if Some(index) == place { leftover = column.push_json(value) } else { column.push_null() }
        }
        self.end_row();
        leftover
    }

    pub fn finish(mut self) -> Result<StructArray> {
        let (fields, rows, valid) = (self.fields.clone(), self.rows(), self.valid.finish());
        Ok(StructArray::try_new_with_length(fields, self.finish_columns()?, valid, rows)?)
    }

    pub fn finish_columns(self) -> Result<Vec<ArrayRef>> {
        self.columns.into_iter().map(Column::finish).collect()
    }
}
