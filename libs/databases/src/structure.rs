//! A table's columns over time. Each has a *slot*, the place of its cell in every line, which renames and drops leave alone.

use alluvium_core::{Error, Result, rows};
use arrow::array::BinaryArray;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::address::Engine;
use crate::kind::Kind;
use crate::line;
use crate::log::Layout;
use crate::table::{Column, Table};

/// The log may lag behind the catalog by this many changes of a table.
const KEPT_LAYOUTS: usize = 16;

/// Who needs the table to be copied again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stale {
    #[default]
    Nobody,
    /// The same rows have other values. A stream of events is not told.
    Mirrors,
    Everybody,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub name: String,
    /// `None` for a column that the log has shown, and the catalog has not.
    kind: Option<Kind>,
    pub is_dropped: bool,
    /// It has had a value that its kind cannot hold, and so is text.
    has_misfits: bool,
}

impl Slot {
    fn new(name: &str) -> Self {
        Self { name: name.to_owned(), kind: None, is_dropped: false, has_misfits: false }
    }

    pub fn kind(&self) -> Kind {
        self.kind.clone().filter(|_| !self.has_misfits).unwrap_or(Kind::Text)
    }
}

/// Checkpoints store it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Structure {
    /// As the catalog last had it.
    pub table: Table,
    pub slots: Vec<Slot>,
    keys: Vec<usize>,
    /// The columns that the catalog has shown, oldest first, each with its type's id and its slot.
    layouts: Vec<Vec<(String, u32, usize)>>,
}

impl Structure {
    pub fn new(table: Table) -> Result<Self> {
        let mut structure = Self::default();
        structure.adopt(table).map(|_| structure)
    }

    /// The slots of the key.
    pub fn keys(&self) -> &[usize] {
        &self.keys
    }

    fn live(&self, name: &str) -> Option<usize> {
        self.slots.iter().position(|slot| !slot.is_dropped && slot.name == name)
    }

    /// What the catalog has for each slot.
    pub fn columns(&self) -> Vec<Option<&Column>> {
        let column =
            |slot: &Slot| self.table.columns.iter().find(|column| !slot.is_dropped && column.name == slot.name);
        self.slots.iter().map(column).collect()
    }

    /// Follows the catalog. An error is a change that tables which have the old rows cannot follow; nothing is changed then.
    pub fn adopt(&mut self, new: Table) -> Result<Stale> {
        let (old, mut slots) = (&self.table, self.slots.clone());
        let is_same = old.oid == new.oid;
        let mut stale = if is_same && old.parts == new.parts { Stale::Nobody } else { Stale::Everybody };
        let mut layout = Vec::new();
        for column in &new.columns {
            let is_numbered = is_same && column.number.is_some();
            let before = old.columns.iter().find(|it| is_numbered && it.number == column.number);
            let known = if is_numbered { before.and_then(|it| self.live(&it.name)) } else { self.live(&column.name) };
            let place = known.unwrap_or_else(|| {
                slots.push(Slot::new(""));
                slots.len() - 1
            });
            let slot = &mut slots[place];
            if let Some(kind) = slot.kind.as_ref().filter(|kind| !column.kind.holds(kind)) {
                let [from, to] = [kind, &column.kind].map(|kind| rows::type_name(&kind.data_type()));
                return Err(Error::failed(format!("the column `{}` has changed from {from} to {to}", column.name)));
            }
            let is_rewritten = old.file != new.file;
            stale = stale.max(match before {
                Some(before) if is_rewritten && before.stamp != column.stamp => Stale::Everybody,
                Some(before) if !before.labels.iter().all(|label| column.labels.contains(label)) => Stale::Mirrors,
                None if is_numbered && (is_rewritten || column.fills_old_rows) => Stale::Mirrors,
                _ => Stale::Nobody,
            });
            (slot.name, slot.kind) = (column.name.clone(), Some(column.kind.clone()));
            layout.push((column.name.clone(), column.type_id, place));
        }
        for (place, slot) in slots.iter_mut().enumerate().filter(|(_, slot)| !slot.is_dropped) {
            slot.is_dropped = layout.iter().all(|(.., own)| *own != place);
            stale = stale.max(if slot.is_dropped && slot.kind.is_some() { Stale::Mirrors } else { Stale::Nobody });
        }
        let slot_of = |key: &String| layout.iter().find(|(name, ..)| name == key).map(|(.., place)| *place);
        let keys: Vec<_> = new.keys.iter().filter_map(slot_of).collect();
        if self.slots.is_empty() {
            self.keys = keys;
        } else if !keys.iter().sorted().eq(self.keys.iter().sorted()) {
            let (from, to) = (old.keys.join(", "), new.keys.join(", "));
            return Err(Error::failed(format!("the key has changed from ({from}) to ({to})")));
        }
        if self.layouts.last() != Some(&layout) {
            self.layouts.push(layout);
            self.layouts.drain(..self.layouts.len().saturating_sub(KEPT_LAYOUTS));
        }
        (self.table, self.slots) = (Table { warnings: Vec::new(), ..new }, slots);
        Ok(stale)
    }

    /// For a log that tells of renames.
    pub fn rename(&mut self, from: &str, to: &str) {
        let place = self.slots.iter().position(|slot| !slot.is_dropped && rows::same_name(&slot.name, from));
        if let Some(place) = place.filter(|place| self.live(to).is_none_or(|other| other == *place)) {
            to.clone_into(&mut self.slots[place].name);
        }
    }

    pub fn drop_column(&mut self, name: &str) {
        self.slots.iter_mut().filter(|slot| rows::same_name(&slot.name, name)).for_each(|slot| slot.is_dropped = true);
    }

    /// The slots of a layout's columns, if the catalog has shown that layout. Only PostgreSQL's are told in this way.
    pub fn known(&self, layout: &Layout) -> Option<Vec<usize>> {
        let is_it = |known: &&Vec<(String, u32, usize)>| {
            known.iter().map(|(name, id, _)| (name, id)).eq(layout.columns.iter().map(|(name, id)| (name, id)))
        };
        Some(self.layouts.iter().rfind(is_it)?.iter().map(|(.., place)| *place).collect())
    }

    /// The slots of a layout's columns by their names. A new name gets a slot, whose kind the catalog has yet to give.
    pub fn by_name(&mut self, layout: &Layout) -> Vec<usize> {
        let slot = |(name, _): &(String, u32)| {
            // MariaDB logs columns of its own that the catalog never shows.
            let hidden = || self.slots.iter().position(|slot| slot.name == *name && slot.kind.is_none());
            let is_hidden = name.starts_with("DB_ROW_HASH_");
            self.live(name).or_else(|| hidden().filter(|_| is_hidden)).unwrap_or_else(|| {
                self.slots.push(Slot { is_dropped: is_hidden, ..Slot::new(name) });
                self.slots.len() - 1
            })
        };
        layout.columns.iter().map(slot).collect()
    }

    /// For a layout that PostgreSQL's catalog had between two looks: the slots, and whether they are sure.
    pub fn between(&self, layout: &Layout) -> (Vec<Option<usize>>, bool) {
        let numbers = self.table.columns.iter().map(|column| column.number);
        let has_all = numbers.eq((1..=self.table.columns.len() as i16).map(Some));
        let (newest, names) = (self.layouts.last().map_or(&[][..], Vec::as_slice), layout.columns.iter());
        // Without drops, columns keep their places.
        if has_all && names.len() <= newest.len() {
            return (newest[..names.len()].iter().map(|(.., place)| Some(*place)).collect(), true);
        }
        let all = || self.layouts.iter().rev().flatten();
        (names.map(|(name, id)| all().find(|own| own.0 == *name && own.1 == *id).map(|own| own.2)).collect(), false)
    }

    /// The slots whose cells in these lines need them to be text.
    pub fn misfits(&self, lines: &BinaryArray, engine: Engine) -> Vec<usize> {
        // PostgreSQL has only real dates.
        let has_lists = self.slots.iter().any(|slot| matches!(slot.kind(), Kind::List(_)));
        if engine == Engine::Postgres && !has_lists && memchr::memmem::find(lines.value_data(), b"NaN").is_none() {
            return Vec::new();
        }
        let kind = |slot: &Slot| Some(slot.kind()).filter(|kind| kind.may_misfit() || slot.kind.is_none());
        let (kinds, mut found): (Vec<_>, _) = (self.slots.iter().map(kind).collect(), Vec::new());
        let width = kinds.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        for line in lines.iter().flatten().take(if width == 0 { 0 } else { usize::MAX }) {
            for (place, (cell, kind)) in line::cells(line).zip(&kinds[..width]).enumerate() {
                let fits =
                    |kind: &Kind| if *kind == Kind::Text { !cell.starts_with(b"0000-") } else { kind.fits(cell) };
                if !kind.as_ref().is_none_or(fits) && !found.contains(&place) {
                    found.push(place);
                }
            }
        }
        found
    }

    /// Returns whether the slot had another type until now.
    pub fn make_text(&mut self, slot: usize) -> bool {
        !std::mem::replace(&mut self.slots[slot].has_misfits, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each column is a name, a number and a size of integer.
    fn table(columns: &[(&str, i16, u8)]) -> Table {
        let column = |(name, number, bytes): &(&str, i16, u8)| Column {
            number: Some(*number),
            ..Column::new((*name).to_owned(), Kind::Integer(*bytes))
        };
        Table { columns: columns.iter().map(column).collect(), keys: vec![columns[0].0.to_owned()], ..Table::default() }
    }

    #[test]
    fn a_rename_keeps_its_slot_and_a_column_that_is_made_again_gets_another() {
        let mut structure = Structure::new(table(&[("id", 1, 4), ("a", 2, 4), ("b", 3, 4)])).unwrap();
        assert_eq!(structure.adopt(table(&[("key", 1, 8), ("b", 2, 4), ("a", 3, 4)])).unwrap(), Stale::Nobody);
        assert_eq!(structure.adopt(table(&[("key", 1, 8), ("b", 2, 4), ("a", 4, 2)])).unwrap(), Stale::Mirrors);
        let slots: Vec<_> = structure.slots.iter().map(|slot| (slot.name.as_str(), slot.is_dropped)).collect();
        assert_eq!(slots, [("key", false), ("b", false), ("a", true), ("a", false)]);
        let first =
            Layout { table: Default::default(), columns: ["id", "a", "b"].map(|name| (name.to_owned(), 0)).into() };
        assert_eq!(structure.known(&first), Some(vec![0, 1, 2]));
        let before = structure.clone();
        assert!(structure.adopt(table(&[("key", 1, 4)])).is_err() && structure.adopt(table(&[("b", 2, 4)])).is_err());
        assert_eq!(structure, before);
    }
}
