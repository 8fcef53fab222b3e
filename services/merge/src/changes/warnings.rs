//! What the user should know about a batch that was applied all the same.

use alluvium_worker::FlowJob;

#[derive(Default)]
pub(super) struct Warnings {
    /// Events that could not be parsed, or rest on a rescued value.
    pub quarantined: u64,
    /// Those of them that are truncates.
    pub truncates: u64,
    pub conflicts: u64,
    pub null_sequences: u64,
}

impl Warnings {
    pub fn report(&self, job: &FlowJob) {
        let table = job.dataset();
        if self.truncates > 0 {
            job.notes.warn("the source was truncated, and the table keeps its rows; to follow, add APPLY AS TRUNCATE WHEN _op = 't'");
        }
        if self.quarantined > self.truncates {
            let fate = match table.quarantine() {
                Some(name) => format!("went to `{name}`"),
                None => format!("had to be left out, since the pipeline defines `{}` itself", table.name.quarantine()),
            };
            job.notes.warn(format!(
                "{} {fate}: the record could not be parsed, or a value that it needs or stores did not fit its column",
                events(self.quarantined - self.truncates)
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
    }
}

fn events(count: u64) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}
