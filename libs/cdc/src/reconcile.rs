//! From new events and stored rows to the fewest edits that bring the target up to date.
//!
//! Two things hold for every visible row that is written here. Its values are those that the event at its sequence shows,
//! so in type 2 nothing before it need be read to go on from it. And it either stands for that event, or is
//! [derived](Kind::DERIVED) from remembered ones.

use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use arrow::array::{Array, ArrayRef, DynComparator, Int8Array, RecordBatch, UInt32Array, new_null_array};

use crate::keys::comparator;
use crate::sheet::{Image, Moment, Sheet};
use crate::timeline::{Event, Timeline, Version};
use crate::{END_AT, Events, Hit, KIND, Kind, Model, SEQUENCE, START_AT};

/// The stored rows whose [values are needed](crate::Need::Values).
pub struct Stored {
    /// With the payload's columns, [`SEQUENCE`] and [`KIND`], and in type 2 [`START_AT`] and [`END_AT`].
    pub rows: RecordBatch,
    /// For each row. They may come in any order.
    pub hits: Vec<Hit>,
}

/// The new rows have the columns of [`Stored::rows`], and are in order of key.
pub struct Edits {
    /// Stored rows, by their number, each with whether a row of `shown` takes its place.
    pub removed: Vec<(usize, bool)>,
    pub shown: RecordBatch,
    /// For each row of `shown`, the removed one whose place it takes, or NULL.
    pub replaced: UInt32Array,
    /// Upserts that no visible row stands for.
    pub remembered: RecordBatch,
    pub tombstones: RecordBatch,
    /// Ties between events that differ.
    pub conflicts: u64,
    /// For snapshots: a row of the events whose key is twice in its version. If set, the rest means nothing.
    pub duplicate: Option<usize>,
}

pub fn apply(model: &Model, events: &Events, stored: &Stored) -> Result<Edits> {
    if stored.hits.is_empty() && model.snapshots.is_none() && events.are_single_upserts() {
        return as_they_are(model, events);
    }
    let sheet = Sheet::new(model, events, &stored.rows)?;
    let to_truncate = model.truncated.as_ref().map(|truncated| comparator(sheet.sequences(), truncated)).transpose()?;
    let (timeline, visible, output) = Default::default();
    let (kinds, fates) = (Kind::column(&stored.rows)?, vec![Fate::Removed; stored.hits.len()]);
    let mut work =
        Work { model, events, hits: &stored.hits, kinds, sheet, to_truncate, fates, timeline, visible, output };

    let mut in_order: Vec<_> = (0..stored.hits.len()).collect();
    let key = |row: &usize| stored.hits[*row].key;
    in_order.sort_by(|a, b| key(a).cmp(&key(b)).then_with(|| work.sheet.order(work.at(*a), work.at(*b))));
    let mut by_key = in_order.chunk_by(|a, b| key(a) == key(b)).peekable();
    for index in 0..events.key_count() {
        work.key(events.rows_of(index), by_key.next_if(|rows| key(&rows[0]) == index).unwrap_or_default());
    }
    work.finish()
}

/// For new keys with one upsert each, as in most first loads. No value is copied.
fn as_they_are(model: &Model, events: &Events) -> Result<Edits> {
    let (payload, count) = (events.rows.columns()[..model.payload.fields().len()].to_vec(), events.rows.num_rows());
    let (at, never) = (&events.sequences, new_null_array(events.sequences.data_type(), count));
    let bounds = model.history.then(|| [at.clone(), never]);
    let shown = stored_rows(model, payload, bounds, at.clone(), events.kinds.clone())?;
    Ok(Edits {
        removed: Vec::new(),
        replaced: UInt32Array::new_null(count),
        remembered: shown.slice(0, 0),
        tombstones: shown.slice(0, 0),
        shown,
        conflicts: 0,
        duplicate: None,
    })
}

/// With the columns of [`Stored::rows`].
fn stored_rows(
    model: &Model,
    payload: Vec<ArrayRef>,
    bounds: Option<[ArrayRef; 2]>,
    sequences: ArrayRef,
    kinds: Int8Array,
) -> Result<RecordBatch> {
    let (count, own) = (kinds.len(), model.payload.fields().iter().map(|field| field.as_ref().clone()));
    let added = [START_AT, END_AT].into_iter().zip(bounds.into_iter().flatten());
    let added = added.chain([(SEQUENCE, sequences), (KIND, Arc::new(kinds) as ArrayRef)]);
    let added = added.map(|(name, values)| (rows::field(name, values.data_type().clone()), values));
    let (fields, columns): (Vec<_>, _) = own.zip(payload).chain(added).unzip();
    rows::batch(&rows::schema(fields), columns, count)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Kept,
    Removed,
    Replaced,
}

struct NewRow {
    /// A row that has its key.
    key: u32,
    image: Image,
    at: Moment,
    kind: Kind,
    bounds: (Moment, Moment),
}

#[derive(Default)]
struct Output {
    shown: Vec<NewRow>,
    replaced: Vec<Option<u32>>,
    remembered: Vec<NewRow>,
    tombstones: Vec<NewRow>,
    duplicate: Option<usize>,
}

struct Work<'a> {
    model: &'a Model,
    events: &'a Events,
    hits: &'a [Hit],
    kinds: Int8Array,
    sheet: Sheet,
    to_truncate: Option<DynComparator>,
    /// For each stored row.
    fates: Vec<Fate>,
    /// The key in hand: its events, and its visible rows in order.
    timeline: Timeline,
    visible: Vec<usize>,
    output: Output,
}

impl Work<'_> {
    /// `stored` is in order of sequence.
    fn key(&mut self, new: Range<usize>, stored: &[usize]) {
        let anchor = self.anchor(new.clone(), stored);
        let from =
            anchor.map_or(0, |anchor| stored.partition_point(|row| self.is_before(self.at(*row), self.at(anchor))));
        stored[..from].iter().for_each(|row| self.fates[*row] = Fate::Kept);

        self.recall(&stored[from..], anchor);
        self.take_in(new.clone());
        self.timeline.sort(&self.sheet);
        self.timeline.fold_ties(&mut self.sheet);
        let before = anchor.map_or(self.sheet.blank(), |anchor| self.image(anchor));
        self.timeline.inherit(&mut self.sheet, before);
        if self.model.history {
            self.timeline.find_versions(&self.sheet, anchor.map(|anchor| self.sheet.start_of(anchor)));
        } else {
            self.timeline.find_current(&self.sheet);
        }
        if self.model.is_exact || self.model.snapshots.as_ref().is_some_and(|snapshots| !snapshots.shared) {
            // No event can come late, so the visible rows say all that matters.
            self.timeline.events.iter_mut().for_each(|event| (event.raw, event.is_wanted) = (event.shown, false));
        }
        self.show(new.start as u32);
        self.remember(new.start as u32);
    }

    /// A row that a statement inserted has no kind, and in type 2 counts from its start.
    fn at(&self, stored: usize) -> Moment {
        let by_start = self.model.history && self.kinds.is_null(stored);
        if by_start { self.sheet.start_of(stored) } else { Moment(self.sheet.stored_row(stored)) }
    }

    fn kind(&self, stored: usize) -> Kind {
        if self.kinds.is_null(stored) { Kind::UPSERT } else { Kind(self.kinds.value(stored)) }
    }

    fn image(&self, stored: usize) -> Image {
        Image::of(self.sheet.stored_row(stored))
    }

    fn is_before(&self, a: Moment, b: Moment) -> bool {
        self.sheet.order(a, b).is_lt()
    }

    /// In type 2, the latest visible row that is older than every new event. Nothing before it can change.
    fn anchor(&self, mut new: Range<usize>, stored: &[usize]) -> Option<usize> {
        if !self.model.history || stored.is_empty() || self.events.has_floats() {
            return None;
        }
        let first_event = || new.find(|row| !self.events.kind(*row).is(Kind::TOUCH)).map(Moment);
        let first = self.sheet.versions().next().or_else(first_event)?;
        stored.iter().copied().rfind(|row| self.hits[*row].visible && self.is_before(self.at(*row), first))
    }

    /// Starts the timeline with the stored events.
    fn recall(&mut self, stored: &[usize], anchor: Option<usize>) {
        self.timeline.events.clear();
        self.visible.clear();
        self.visible.extend(stored.iter().filter(|row| self.hits[**row].visible));
        let has_remembered = self.visible.len() < stored.len();
        for &row in stored {
            let (at, kind) = (self.at(row), self.kind(row));
            let is_event = match self.hits[row].visible {
                true => !kind.is(Kind::DERIVED) || !has_remembered,
                // An upsert outside every visible row is what is left of one that a statement deleted.
                false => kind.is(Kind::DELETE) || self.is_covered(at),
            };
            if is_event && self.to_truncate.as_ref().is_none_or(|order| order(at.0, 0).is_gt()) {
                let kind = if kind.is(Kind::DERIVED) { Kind::UPSERT } else { kind };
                self.timeline.events.push(Event { home: Some(row), ..Event::new(at, kind, self.image(row)) });
            }
        }
        if self.model.history {
            self.restore_bounds(anchor);
        }
    }

    fn is_covered(&self, at: Moment) -> bool {
        if !self.model.history {
            return !self.visible.is_empty();
        }
        let started = self.visible.partition_point(|row| !self.is_before(at, self.sheet.start_of(*row)));
        let end = self.visible[..started].last().map(|row| self.sheet.end_of(*row));
        end.is_some_and(|end| self.sheet.is_null(end) || self.is_before(at, end))
    }

    /// A version keeps its bounds even if the events there are gone, as after a snapshot or a statement's DELETE.
    fn restore_bounds(&mut self, anchor: Option<usize>) {
        let mut implied: Vec<Event> = Vec::new();
        for &row in &self.visible {
            let start = if anchor == Some(row) { self.at(row) } else { self.sheet.start_of(row) };
            implied.pop_if(|delete| self.sheet.order(delete.at, start).is_eq());
            let end = Some(self.sheet.end_of(row)).filter(|end| !self.sheet.is_null(*end));
            let ends = end.map(|end| Event::new(end, Kind::DELETE, self.sheet.blank()));
            let bounds = [Event::new(start, Kind::UPSERT, self.image(row))].into_iter().chain(ends);
            implied.extend(bounds.filter(|event| self.timeline.find(&self.sheet, event.at).is_none()));
        }
        self.timeline.events.append(&mut implied);
    }

    /// Adds the batch's events, and a delete for each snapshot that the key has gone from.
    fn take_in(&mut self, new: Range<usize>) {
        let events = new.clone().map(|row| Event::new(Moment(row), self.events.kind(row), Image::of(row)));
        let events = events.filter(|event| !event.kind.is(Kind::TOUCH));
        let (sheet, history) = (&self.sheet, self.model.history);
        if let Some(arrivals) = &self.events.arrivals {
            let mut events: Vec<_> = events.collect();
            events.sort_by_key(|event| arrivals.value(event.at.0));
            self.timeline.take_in_turn(sheet, history, events.into_iter());
        } else if history && self.timeline.events.iter().any(|event| event.kind.is(Kind::FLOATS)) {
            self.timeline.take_in_turn(sheet, history, events);
        } else {
            self.timeline.events.extend(events);
        }

        let (mut row, mut was_there) = (new.start, true);
        for version in self.sheet.versions() {
            row += (row..new.end).take_while(|row| self.is_before(Moment(*row), version)).count();
            let rows = (row..new.end).take_while(|row| self.sheet.order(Moment(*row), version).is_eq());
            if let Some(second) = rows.clone().filter(|row| !self.events.kind(*row).is(Kind::TOUCH)).nth(1) {
                self.output.duplicate.get_or_insert(second);
            }
            let is_there = rows.count() > 0;
            if was_there && !is_there && self.model.snapshots.as_ref().is_some_and(|snapshots| snapshots.are_whole) {
                self.timeline.events.push(Event::new(version, Kind::DELETE, self.sheet.blank()));
            }
            was_there = is_there;
        }
    }

    /// Keeps the visible row of each version that is unchanged, and writes one for each other.
    fn show(&mut self, key: u32) {
        let mut next = 0;
        for index in 0..self.timeline.versions.len() {
            let version = self.timeline.versions[index];
            let order = |row: &usize| match self.model.history {
                true => self.sheet.order(self.sheet.start_of(*row), version.start),
                false => std::cmp::Ordering::Equal,
            };
            next += self.visible[next..].iter().take_while(|row| order(row).is_lt()).count();
            let old = self.visible.get(next).copied().filter(|row| order(row).is_eq());
            if let Some(old) = old {
                self.fates[old] = if self.keeps(old, version) { Fate::Kept } else { Fate::Replaced };
                if self.fates[old] == Fate::Kept {
                    continue;
                }
            }
            let event = &mut self.timeline.events[version.last];
            let stands_for_it = self.sheet.same(event.raw, event.shown);
            event.is_wanted &= !stands_for_it;
            let kind = if stands_for_it { event.kind } else { Kind::DERIVED };
            self.output.shown.push(NewRow {
                key,
                image: event.shown,
                at: event.at,
                kind,
                bounds: (version.start, version.end),
            });
            self.output.replaced.push(old.map(|old| old as u32));
        }
    }

    /// Whether a visible row is still right for a version. If so, the event that it stands for needs no other row.
    fn keeps(&mut self, row: usize, version: Version) -> bool {
        let (events, sheet, image) = (&self.timeline.events, &self.sheet, self.image(row));
        let own = self.timeline.find(sheet, self.at(row));
        let shows_it = |event: usize| sheet.same(events[event].shown, image);
        let is_in_place = || {
            sheet.order(sheet.end_of(row), version.end).is_eq()
                && own.is_some_and(|own| own <= version.last && shows_it(own))
        };
        if !shows_it(version.last) || (self.model.history && !is_in_place()) {
            return false;
        }
        let Some(own) = own.filter(|own| events[*own].home == Some(row)) else {
            return self.kind(row).is(Kind::DERIVED);
        };
        if self.kind(row).is(Kind::DERIVED) {
            return false;
        }
        self.timeline.events[own].is_wanted = false;
        true
    }

    fn remember(&mut self, key: u32) {
        let never = self.sheet.never();
        for event in self.timeline.events.iter().filter(|event| event.is_wanted) {
            if let Some(home) = event.home.filter(|home| !self.hits[*home].visible) {
                self.fates[home] = Fate::Kept;
                continue;
            }
            let rows = if event.is_delete() { &mut self.output.tombstones } else { &mut self.output.remembered };
            rows.push(NewRow { key, image: event.raw, at: event.at, kind: event.kind, bounds: (never, never) });
        }
    }

    fn finish(self) -> Result<Edits> {
        let gone = self.fates.iter().enumerate().filter(|(_, fate)| **fate != Fate::Kept);
        Ok(Edits {
            removed: gone.map(|(row, fate)| (row, *fate == Fate::Replaced)).collect(),
            shown: self.batch(&self.output.shown)?,
            remembered: self.batch(&self.output.remembered)?,
            tombstones: self.batch(&self.output.tombstones)?,
            replaced: self.output.replaced.into(),
            // One transaction may change a row many times.
            conflicts: if self.model.is_exact { 0 } else { self.timeline.conflicts },
            duplicate: self.output.duplicate.filter(|_| !self.model.is_exact),
        })
    }

    fn batch(&self, new: &[NewRow]) -> Result<RecordBatch> {
        let images: Vec<_> = new.iter().map(|row| (row.key, row.image)).collect();
        let moments = |moment: fn(&NewRow) -> Moment| self.sheet.moments(new.iter().map(moment));
        let bounds =
            if self.model.history { Some([moments(|row| row.bounds.0)?, moments(|row| row.bounds.1)?]) } else { None };
        let kinds = Int8Array::from_iter_values(new.iter().map(|row| row.kind.0));
        stored_rows(self.model, self.sheet.columns(self.model, &images)?, bounds, moments(|row| row.at)?, kinds)
    }
}
