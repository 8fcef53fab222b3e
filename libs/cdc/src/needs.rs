//! Which of a key's stored rows must be read in full. Reading a row's values costs far more than finding it.

use alluvium_core::Result;
use arrow::array::{Array, ArrayRef, DynComparator};

use crate::keys::comparator;
use crate::{Events, Kind, Model};

/// A stored row that has the key of some events.
#[derive(Debug, Clone, Copy)]
pub struct Hit {
    pub key: usize,
    pub visible: bool,
    /// The place of its sequence, unless that was not read. In type 1, it must then be lower than every event's.
    pub sequence: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// [`crate::apply`] must be given the row.
    Values,
    /// The row is to be removed, whatever it holds.
    Superseded,
    /// The row stays, whatever it holds.
    Unaffected,
}

/// `hits` are in order of key, and `sequences` holds those of their sequences that were read.
pub fn needs(model: &Model, events: &Events, hits: &[Hit], sequences: &ArrayRef) -> Result<Vec<Need>> {
    let judge = Judge {
        events,
        sequences,
        to_event: comparator(sequences, &events.sequences)?,
        to_hit: comparator(sequences, sequences)?,
        to_truncate: model.truncated.as_ref().map(|truncated| comparator(sequences, truncated)).transpose()?,
        to_version: model.snapshots.as_ref().map(|snapshots| comparator(sequences, &snapshots.versions)).transpose()?,
    };
    let mut needs = Vec::with_capacity(hits.len());
    for hits in hits.chunk_by(|a, b| a.key == b.key) {
        if model.history {
            let anchor = judge.anchor(hits);
            let is_before = |hit: &Hit| {
                judge.known(hit).zip(anchor).is_some_and(|(own, anchor)| (judge.to_hit)(own, anchor).is_lt())
            };
            needs.extend(hits.iter().map(|hit| if is_before(hit) { Need::Unaffected } else { Need::Values }));
        } else {
            // Most of a snapshot's rows are unchanged, and only their values can show that.
            let all_go = model.snapshots.is_none() && hits.iter().all(|hit| judge.is_superseded(hit));
            needs.extend(hits.iter().map(|_| if all_go { Need::Superseded } else { Need::Values }));
        }
    }
    Ok(needs)
}

struct Judge<'a> {
    events: &'a Events,
    sequences: &'a ArrayRef,
    to_event: DynComparator,
    to_hit: DynComparator,
    to_truncate: Option<DynComparator>,
    to_version: Option<DynComparator>,
}

impl Judge<'_> {
    /// A row that a statement inserted has no sequence, and only its values can place it.
    fn known(&self, hit: &Hit) -> Option<usize> {
        hit.sequence.filter(|sequence| self.sequences.is_valid(*sequence))
    }

    /// The sequence of the latest visible row that is older than all of the key's events. Nothing before it can change.
    fn anchor(&self, hits: &[Hit]) -> Option<usize> {
        let first = self.events.rows_of(hits[0].key).find(|row| !self.events.kind(*row).is(Kind::TOUCH));
        // A snapshot's deletes are not among the events.
        let is_older = |sequence: &usize| match &self.to_version {
            Some(order) => order(*sequence, 0).is_lt(),
            None => first.is_some_and(|first| (self.to_event)(*sequence, first).is_lt()),
        };
        let visible = hits.iter().filter(|hit| hit.visible).filter_map(|hit| self.known(hit));
        visible.filter(is_older).max_by(|a, b| (self.to_hit)(*a, *b))
    }

    fn is_superseded(&self, hit: &Hit) -> bool {
        let last = self.events.rows_of(hit.key).end - 1;
        let truncated = self.to_truncate.as_ref().zip(hit.sequence);
        truncated.is_some_and(|(order, sequence)| order(sequence, 0).is_le())
            || (self.events.stands_alone(last)
                && hit.sequence.is_none_or(|sequence| (self.to_event)(sequence, last).is_lt()))
    }
}
