//! From the events of a log to the files of a journal.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_databases::{Alteration, Engine, Event, Name, Stale, Transaction, line};
use alluvium_delta::{DataFile, Layout, Writer};
use alluvium_worker::Notes;
use arrow::array::{ArrayBuilder, ArrayRef, BinaryBuilder, Int8Builder, Int64Builder};

use super::book::{self, Book, Entry};
use super::files::{self, op};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

pub(super) struct Recorder {
    layout: Layout,
    engine: Engine,
    /// The transaction that is being read. Its time is the journal's.
    open: Option<Transaction>,
    tables: HashMap<Name, Events>,
    pub bytes: u64,
}

/// For each column of a layout, its slot if it has one.
type Slots = Vec<Option<usize>>;

/// Those of one table.
struct Events {
    /// Its key in the book, and its id.
    key: String,
    id: i64,
    /// The last layout that the log gave, and its columns' slots unless each is in its own place.
    slots: Option<(Arc<alluvium_databases::Layout>, Option<Slots>)>,
    ops: Int8Builder,
    times: Int64Builder,
    sequences: Int64Builder,
    seen_by: Int64Builder,
    lines: BinaryBuilder,
    writer: Writer,
    /// The first and the last time, and the tags that say which kinds of event there are.
    span: Option<(i64, i64)>,
    tags: Vec<&'static str>,
    misfits: Vec<usize>,
}

impl Recorder {
    pub fn new(layout: Layout, engine: Engine) -> Self {
        Self { layout, engine, open: None, tables: HashMap::new(), bytes: 0 }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// The event's table, if its columns are none that the catalog has shown.
    pub fn unknown_layout(&self, book: &Book, event: &Event) -> Option<Name> {
        let Event::Change { layout, .. } = event else { return None };
        let last = self.tables.get(&layout.table).and_then(|events| events.slots.as_ref());
        if last.is_some_and(|(last, _)| Arc::ptr_eq(last, layout)) {
            return None;
        }
        book.tables
            .get(&book::key(&layout.table))?
            .structure
            .as_ref()?
            .known(layout)
            .is_none()
            .then(|| layout.table.clone())
    }

    pub async fn take(&mut self, book: &mut Book, event: Event) -> Result<()> {
        let name = match &event {
            Event::Begin(transaction) => {
                self.open = Some(Transaction::clone(transaction).at(book.tick(transaction.time)));
                return Ok(());
            }
            Event::Rest => {
                self.open = None;
                return Ok(());
            }
            Event::Change { layout, .. } => &layout.table,
            Event::Altered(name, _) => name,
        };
        if !self.tables.contains_key(name) {
            self.tables.insert(name.clone(), Events::new(book::key(name), &self.layout));
        }
        let (Some(events), Some(transaction)) = (self.tables.get_mut(name), &self.open) else { return Ok(()) };
        let Some(entry) = book.tables.get_mut(&events.key).filter(|entry| entry.refusal.is_none()) else {
            return Ok(());
        };
        if events.id != entry.id {
            *events = Events { id: entry.id, ..Events::new(events.key.clone(), &self.layout) };
        }
        let mut target = Target { events, entry, transaction, sequence: &mut book.sequence };
        match event {
            Event::Change { layout, old, new } => {
                self.bytes += old.iter().chain(&new).map(|line| line.len() as u64 + 32).sum::<u64>();
                target.change(&layout, old, new, self.engine);
            }
            Event::Altered(_, alteration) => target.alter(alteration),
            Event::Begin(_) | Event::Rest => {}
        }
        if events.lines.len() >= BATCH_ROWS || events.lines.values_slice().len() >= BATCH_BYTES {
            events.flush(entry, self.engine).await?;
        }
        Ok(())
    }

    /// Gives the ids of the tables that had events, and the files of each.
    pub async fn finish(self, book: &mut Book, notes: &Notes) -> Result<(Vec<i64>, Vec<Vec<DataFile>>)> {
        let (mut touched, mut written) = (Vec::new(), Vec::new());
        for mut events in self.tables.into_values() {
            let Some(entry) = book.tables.get_mut(&events.key).filter(|entry| entry.id == events.id) else { continue };
            events.flush(entry, self.engine).await?;
            if make_text(entry, &events.misfits, notes) {
                entry.make_stale(Stale::Mirrors, book.clock);
            }
            touched.push(entry.id);
            written.push(events.finish());
        }
        Ok((touched, futures::future::try_join_all(written).await?))
    }
}

/// Returns whether one of these slots had another type until now.
pub(super) fn make_text(entry: &mut Entry, slots: &[usize], notes: &Notes) -> bool {
    let (Some(structure), mut is_news) = (&mut entry.structure, false) else { return false };
    for slot in slots.iter().copied() {
        let (column, kind) =
            (structure.slots[slot].name.clone(), rows::type_name(&structure.slots[slot].kind().data_type()));
        if structure.make_text(slot) {
            notes.warn(format!(
                "the column `{column}` of `{}` has a value that is no {kind}, so it is a string from now on",
                entry.name
            ));
            is_news = true;
        }
    }
    is_news
}

impl Events {
    fn new(key: String, layout: &Layout) -> Self {
        let (slots, ops, times, sequences, seen_by, lines, span, tags, misfits) = Default::default();
        Self {
            key,
            id: 0,
            slots,
            ops,
            times,
            sequences,
            seen_by,
            lines,
            writer: Writer::new(layout.clone()),
            span,
            tags,
            misfits,
        }
    }

    async fn flush(&mut self, entry: &Entry, engine: Engine) -> Result<()> {
        let lines = self.lines.finish();
        self.misfits.extend(entry.structure.iter().flat_map(|structure| structure.misfits(&lines, engine)));
        let numbers = [&mut self.times, &mut self.sequences, &mut self.seen_by]
            .map(|column| Arc::new(column.finish()) as ArrayRef);
        let (count, columns) =
            (lines.iter().len(), [Arc::new(self.ops.finish()) as ArrayRef].into_iter().chain(numbers));
        self.writer.write(&rows::batch(&files::COLUMNS, columns.chain([Arc::new(lines) as _]).collect(), count)?).await
    }

    async fn finish(self) -> Result<Vec<DataFile>> {
        let (mut written, (first, last)) = (self.writer.finish().await?, self.span.unwrap_or_default());
        for file in &mut written {
            [(files::TABLE, self.id), (files::FIRST, first), (files::LAST, last)]
                .into_iter()
                .for_each(|(tag, it)| file.tag_version(tag, it));
            self.tags.iter().for_each(|tag| file.tag(tag));
        }
        Ok(written)
    }
}

/// Where one event goes.
struct Target<'a> {
    events: &'a mut Events,
    entry: &'a mut Entry,
    transaction: &'a Transaction,
    sequence: &'a mut i64,
}

impl Target<'_> {
    fn push(&mut self, op: i8, line: &[u8]) {
        let (time, has_key) =
            (self.transaction.time, self.entry.structure.as_ref().is_some_and(|it| !it.keys().is_empty()));
        let mut seen_by = None;
        if let Some(copy) = self.entry.copy.as_mut().filter(|copy| !copy.is_whole) {
            match copy.sight.has(self.transaction) {
                Some(true) => seen_by = Some(copy.start),
                Some(false) => copy.is_fragile |= !has_key || line::has_gap(line),
                None => self.entry.copy = None,
            }
        }
        let events = &mut *self.events;
        *self.sequence += 1;
        events.ops.append_value(op);
        events.times.append_value(time);
        events.sequences.append_value(*self.sequence);
        events.seen_by.append_option(seen_by);
        events.lines.append_value(line);
        events.span = Some((events.span.map_or(time, |(first, _)| first), time));
        let tag = [(op::TRUNCATE, files::TRUNCATES), (op::MOVE, files::MOVES)].into_iter().find(|(own, _)| *own == op);
        events.tags.extend(tag.map(|(_, tag)| tag).filter(|tag| !events.tags.contains(tag)));
    }

    fn alter(&mut self, alteration: Alteration) {
        let (now, entry) = (self.transaction.time, &mut *self.entry);
        entry.drop_unfinished_copy();
        entry.needs_look |= alteration != Alteration::Truncated;
        self.events.slots = None;
        match (alteration, &mut entry.structure) {
            (Alteration::Truncated, _) => self.push(op::TRUNCATE, line::NULL),
            (Alteration::RenamedColumn(from, to), Some(structure)) => structure.rename(&from, &to),
            (Alteration::DroppedColumn(name), Some(structure)) => structure.drop_column(&name),
            (Alteration::Refilled, _) => entry.make_stale(Stale::Mirrors, now),
            (Alteration::Rewritten, _) => entry.make_stale(Stale::Everybody, now),
            _ => {}
        }
    }

    fn find_slots(&mut self, layout: &Arc<alluvium_databases::Layout>, engine: Engine) {
        let Some(structure) = &mut self.entry.structure else { return };
        let (count, sure) =
            (structure.slots.len(), |slots: Vec<usize>| (slots.into_iter().map(Some).collect::<Vec<_>>(), true));
        let (slots, is_sure) = match engine {
            Engine::Postgres => structure.known(layout).map_or_else(|| structure.between(layout), sure),
            Engine::MySql => sure(structure.by_name(layout)),
        };
        self.entry.needs_look |= structure.slots.len() > count;
        if !is_sure {
            self.entry.make_stale(Stale::Mirrors, self.transaction.time);
        }
        let are_in_place = slots.iter().enumerate().all(|(place, slot)| *slot == Some(place));
        self.events.slots = Some((layout.clone(), (!are_in_place).then_some(slots)));
    }

    fn in_slots(&self, line: Vec<u8>) -> Vec<u8> {
        let Some((_, Some(slots))) = &self.events.slots else { return line };
        let mut cells = vec![line::NULL; slots.iter().flatten().max().map_or(0, |last| last + 1)];
        line::cells(&line).zip(slots).for_each(|(cell, slot)| slot.iter().for_each(|slot| cells[*slot] = cell));
        line::join(cells)
    }

    fn change(
        &mut self,
        layout: &Arc<alluvium_databases::Layout>,
        old: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
        engine: Engine,
    ) {
        if self.events.slots.as_ref().is_none_or(|(last, _)| !Arc::ptr_eq(last, layout)) {
            self.find_slots(layout, engine);
        }
        let has_old = old.as_ref().is_some_and(|old| old != line::UNCHANGED);
        match (old.map(|old| self.in_slots(old)), new.map(|new| self.in_slots(new))) {
            (Some(old), Some(new)) if has_old => self.update(&old, new),
            (Some(_), Some(new)) => self.push(op::UPDATE, &new),
            (Some(old), None) => self.push(op::DELETE, &old),
            (None, Some(new)) => self.push(op::CREATE, &new),
            (None, None) => {}
        }
    }

    fn update(&mut self, old: &[u8], mut new: Vec<u8>) {
        if line::has_gap(&new) {
            let filled = |(new, old)| if new == line::UNCHANGED && old != line::NULL { old } else { new };
            new = line::join(line::cells(&new).zip(line::cells(old)).map(filled));
        }
        let keys = self.entry.structure.as_ref().map_or(&[][..], |structure| structure.keys());
        let has_moved = keys.iter().any(|key| line::cells(old).nth(*key) != line::cells(&new).nth(*key));
        if keys.is_empty() {
            self.push(op::BEFORE, old);
        } else if has_moved {
            self.push(if line::has_gap(&new) { op::MOVE } else { op::DELETE }, old);
        }
        self.push(if has_moved { op::CREATE } else { op::UPDATE }, &new);
    }
}
