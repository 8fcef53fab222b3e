//! What a target remembers of erased rows: a digest of the key, and the sequences at which its events are ignored.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_cdc::{Events, Kind, Model};
use alluvium_core::{Result, rows};
use alluvium_delta::DataFile;
use alluvium_flow::state::Memory;
use alluvium_worker::Job;
use alluvium_worker::write::digests::{self, Digests};
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;

pub(super) struct Barriers {
    digests: Digests,
    memory: Memory,
}

/// The first and the last sequence, and whether an event at the last is ignored too. NULL sorts first.
fn details(sequence: &DataType) -> [Field; 3] {
    [
        rows::field("first", sequence.clone()),
        rows::field("last", sequence.clone()),
        rows::field("ties", DataType::Boolean),
    ]
}

impl Barriers {
    pub fn open(job: &Job, sequence: &DataType) -> Result<Self> {
        let memory = job.salted_memory();
        Ok(Self { digests: Digests::open(job, &memory.erased, &details(sequence))?, memory })
    }

    pub fn is_empty(&self) -> bool {
        self.digests.is_empty()
    }

    pub async fn add(&mut self, keys: &[ArrayRef], first: ArrayRef, last: ArrayRef, ties: BooleanArray) -> Result<()> {
        let keys = digests::of(&self.memory.salt, keys, ties.len())?;
        self.digests.add(&keys, vec![first, last, Arc::new(ties)]).await
    }

    /// The table's memory with the barriers that were added.
    pub async fn finish(self, job: &Job) -> Result<Memory> {
        let (erased, known) = (self.digests.finish().await?, &job.checkpoint.state.memory);
        Ok(if erased == known.erased { known.clone() } else { Memory { erased, ..self.memory } })
    }

    /// Has the events ignored that lie within a barrier of their key.
    pub async fn hold_back(&self, model: &Model, events: &mut Events) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let keys = digests::of(&self.memory.salt, &events.keys(model)?.0, events.key_count())?;
        let (found, details) = self.digests.find(&keys).await?;
        let mut by_key = HashMap::<_, Vec<_>>::new();
        found.iter().enumerate().for_each(|(barrier, key)| by_key.entry(key).or_default().push(barrier));

        let sequences = events.sequences().clone();
        let order = |bounds: &ArrayRef| make_comparator(&sequences, bounds, SortOptions::default());
        let (to_first, to_last, ties) = (order(&details[0])?, order(&details[1])?, details[2].as_boolean());
        events.ignore(|key, row, kind| {
            let holds = |barrier: &usize| {
                let (is_by_hand, to_last) = (ties.value(*barrier), to_last(row, *barrier));
                let is_placed = !kind.is(Kind::FLOATS) || (is_by_hand && sequences.is_valid(row));
                let is_before_the_end =
                    to_last.is_lt() || (to_last.is_eq() && (is_by_hand || kind.is(Kind::LOSES_TIES)));
                is_placed && to_first(row, *barrier).is_ge() && is_before_the_end
            };
            by_key.get(&keys[key]).is_some_and(|barriers| barriers.iter().any(holds))
        });
        Ok(())
    }

    /// The same barriers, in files whose sequences have the type `to`.
    pub async fn converted(
        self,
        job: &Job,
        to: &DataType,
        convert: impl Fn(&ArrayRef) -> Result<ArrayRef>,
    ) -> Result<Vec<DataFile>> {
        let (mut old, mut new) = (self.digests.all(), Digests::open(job, &[], &details(to))?);
        while let Some((keys, details)) = old.try_next().await? {
            new.add(&keys, vec![convert(&details[0])?, convert(&details[1])?, details[2].clone()]).await?;
        }
        new.finish().await
    }
}
