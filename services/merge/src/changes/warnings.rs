//! What the user should know about a batch that was applied all the same.

use alluvium_worker::FlowJob;
use arrow::array::{Array, ArrayRef, AsArray};

#[derive(Default)]
pub(super) struct Warnings {
    /// Events that could not be parsed, or rest on a rescued value.
    pub quarantined: u64,
    pub conflicts: u64,
    null_sequences: u64,
    /// Of the shortest and the longest sequence, if they are strings.
    lengths: Option<(usize, usize)>,
}

impl Warnings {
    pub fn observe_events(&mut self, sequences: &ArrayRef) {
        self.null_sequences += sequences.null_count() as u64;
        self.observe_lengths(sequences);
    }

    pub fn observe_lengths(&mut self, sequences: &ArrayRef) {
        for text in sequences.as_string_opt::<i32>().into_iter().flatten().flatten() {
            let (shortest, longest) = self.lengths.unwrap_or((usize::MAX, 0));
            self.lengths = Some((shortest.min(text.len()), longest.max(text.len())));
        }
    }

    pub fn report(&self, job: &FlowJob) {
        let table = job.dataset();
        if self.quarantined > 0 {
            let fate = match table.quarantine() {
                Some(name) => format!("went to `{name}`"),
                None => format!("had to be left out, since the pipeline defines `{}` itself", table.name.quarantine()),
            };
            job.notes.warn(format!(
                "{} {fate}: the record could not be parsed, or its key, sequence or delete condition was rescued",
                events(self.quarantined)
            ));
        }
        if self.null_sequences > 0 {
            job.notes
                .warn(format!("{} had a NULL sequence, which sorts before any other", events(self.null_sequences)));
        }
        if self.conflicts > 0 {
            job.notes.warn(format!(
                "{} tied with a different event of the same key and sequence; the order of arrival decided",
                events(self.conflicts)
            ));
        }
        if let Some((shortest, longest)) = self.lengths.filter(|(shortest, longest)| shortest != longest) {
            job.notes.warn(format!(
                "the sequence is a string whose values differ in length, from {shortest} to {longest}, and \
                 \"10\" sorts before \"9\"; CAST it to a number or a timestamp"
            ));
        }
    }
}

fn events(count: u64) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}
