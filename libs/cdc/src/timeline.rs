//! One key's events, from the order in which they came to the versions that they make.

use crate::Kind;
use crate::sheet::{Image, Moment, Sheet};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Event {
    pub at: Moment,
    pub kind: Kind,
    /// Its values as they came, and with what it inherits.
    pub raw: Image,
    pub shown: Image,
    /// The stored row that holds exactly this event.
    pub home: Option<usize>,
    /// It has to be stored, and no visible row has been found to stand for it.
    pub is_wanted: bool,
}

impl Event {
    pub fn new(at: Moment, kind: Kind, raw: Image) -> Self {
        Self { at, kind, raw, shown: raw, home: None, is_wanted: true }
    }

    pub fn is_delete(&self) -> bool {
        self.kind.is(Kind::DELETE)
    }

    fn is_same(&self, other: &Self, sheet: &Sheet) -> bool {
        self.is_delete() == other.is_delete() && (self.is_delete() || sheet.same(self.raw, other.raw))
    }
}

/// Neighbouring events whose tracked columns are equal.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Version {
    pub start: Moment,
    pub end: Moment,
    /// The event whose values it shows.
    pub last: usize,
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub events: Vec<Event>,
    pub versions: Vec<Version>,
    /// Ties between events that differ, over all keys.
    pub conflicts: u64,
    gaps: Vec<usize>,
}

impl Timeline {
    /// The sort is stable, so ties stay in order of arrival.
    pub fn sort(&mut self, sheet: &Sheet) {
        let wins_ties = |event: &Event| !event.kind.is(Kind::LOSES_TIES);
        self.events.sort_by(|a, b| sheet.order(a.at, b.at).then(wins_ties(a).cmp(&wins_ties(b))));
    }

    /// For sorted events.
    pub fn find(&self, sheet: &Sheet, at: Moment) -> Option<usize> {
        self.events.binary_search_by(|event| sheet.order(event.at, at)).ok()
    }

    /// Makes one event of each run of ties, which has the same effect on what follows as they have together.
    pub fn fold_ties(&mut self, sheet: &mut Sheet) {
        let conflicts = &mut self.conflicts;
        self.events.dedup_by(|later, earlier| {
            let is_tie = sheet.order(earlier.at, later.at).is_eq();
            if is_tie {
                let floats = (earlier.kind | later.kind).is(Kind::FLOATS);
                *conflicts += u64::from(!floats && !earlier.is_same(later, sheet));
                let mut folded = fold(sheet, earlier, later);
                let holds_it = |member: &&Event| member.kind == folded.kind && member.is_same(&folded, sheet);
                folded.home = [&*earlier, &*later].into_iter().filter(holds_it).find_map(|member| member.home);
                *earlier = folded;
            }
            is_tie
        });
    }

    /// Fills each event's gaps. `before` has the values that the first one inherits.
    pub fn inherit(&mut self, sheet: &mut Sheet, mut before: Image) {
        for event in &mut self.events {
            if event.kind.is(Kind::DELETE | Kind::FRESH) {
                before = sheet.blank();
            }
            if !event.is_delete() {
                event.shown = sheet.fill(event.raw, before, |sheet, slot| sheet.is_gap(event.raw, event.kind, slot));
                before = event.shown;
            }
        }
    }

    /// Type 2. `first_start` is set if the first event belongs to a version that started before it.
    pub fn find_versions(&mut self, sheet: &Sheet, mut first_start: Option<Moment>) {
        self.versions.clear();
        let mut open: Option<Version> = None;
        for (index, event) in self.events.iter().enumerate() {
            let start = first_start.take().unwrap_or(event.at);
            match &mut open {
                Some(version)
                    if !event.is_delete() && sheet.same_tracked(self.events[version.last].shown, event.shown) =>
                {
                    version.last = index;
                }
                _ => {
                    self.versions.extend(open.map(|version| Version { end: event.at, ..version }));
                    open = (!event.is_delete()).then_some(Version { start, end: sheet.never(), last: index });
                }
            }
        }
        self.versions.extend(open);
    }

    /// Type 1. An event that gives the last one no value never will, and so is no longer wanted.
    pub fn find_current(&mut self, sheet: &Sheet) {
        self.versions.clear();
        let Some(last) = self.events.len().checked_sub(1) else { return };
        if !self.events[last].is_delete() {
            self.versions.push(Version { start: sheet.never(), end: sheet.never(), last });
        }
        self.gaps.clear();
        self.gaps.extend(sheet.slots());
        // A column that is added later is NULL in all these events, and the first whose NULLs count decides it.
        let (mut nulls_are_decided, mut is_done) = (false, false);
        for (index, event) in self.events.iter_mut().enumerate().rev() {
            let open = self.gaps.len();
            self.gaps.retain(|slot| sheet.is_gap(event.raw, event.kind, *slot));
            let (stops, decides) = (event.kind.is(Kind::DELETE | Kind::FRESH), !event.kind.is(Kind::IGNORES_NULLS));
            let gives = self.gaps.len() < open || (decides && !nulls_are_decided);
            event.is_wanted &= !is_done && (index == last || stops || gives);
            nulls_are_decided |= decides;
            is_done |= stops || (nulls_are_decided && self.gaps.is_empty());
        }
    }
}

fn fold(sheet: &mut Sheet, earlier: &Event, later: &Event) -> Event {
    let both = |bits: Kind| bits.when(earlier.kind.is(bits) && later.kind.is(bits));
    let ignores = Kind::IGNORES_NULLS.when(later.kind.is(Kind::IGNORES_NULLS));
    let is_gap = |sheet: &Sheet, event: &Event, slot| sheet.is_gap(event.raw, event.kind, slot);
    let (mut kind, raw, is_fresh) = if later.is_delete() {
        (Kind::DELETE, later.raw, false)
    } else if earlier.is_delete() || later.kind.is(Kind::FRESH) {
        (ignores, later.raw, true)
    } else {
        // An ignored NULL would stop being a gap in an event whose NULLs count, so the placeholder stays.
        let stays_gap = |sheet: &Sheet, slot| ignores == Kind::UPSERT && is_gap(sheet, earlier, slot);
        let raw =
            sheet.fill(later.raw, earlier.raw, |sheet, slot| is_gap(sheet, later, slot) && !stays_gap(sheet, slot));
        (both(Kind::IGNORES_NULLS), raw, earlier.kind.is(Kind::FRESH))
    };
    let may_inherit = kind.is(Kind::IGNORES_NULLS) || sheet.slots().any(|slot| sheet.is_gap(raw, kind, slot));
    kind = kind | both(Kind::LOSES_TIES) | both(Kind::FLOATS) | Kind::FRESH.when(is_fresh && may_inherit);
    Event::new(later.at, kind, raw)
}
