//! Where a table's flows stand, and the hidden state that goes with its rows.
//!
//! A checkpoint is an immutable file under `_alluvium/checkpoints/`. Each of our commits names one in a `txn` action, so
//! rows and checkpoint appear together or not at all. Anything that grows with history is in further files that it names.

use std::collections::BTreeMap;

use alluvium_api::v1;
use alluvium_core::{ChangeId, Generation};
use serde::{Deserialize, Serialize};

use crate::position::{BrokerPosition, FlowState, Position};
use crate::state::State;
use crate::{Change, Provenance};

/// The version of the checkpoint and of every file that it names. Raise it when an older release would misread them.
///
/// Format 1 lacks some fields, and is read with their defaults.
pub const FORMAT: u32 = 2;

/// The flow that rows pushed over Flight belong to. No flow of a pipeline can have this name.
pub const PUSH_FLOW: &str = "Flight push";

/// The `txn` of a quarantine table, which has the id of the last staged change that was published.
pub const STAGED: &str = "alluvium.staged";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The pipeline that writes the table.
    pub owner: Option<String>,
    /// The table is a materialized view, or is kept like one, so statements may not change its rows.
    pub is_view: bool,
    /// Changes with every full refresh.
    pub generation: Generation,
    /// The arrival ordinal of the next row.
    pub next_ordinal: i64,
    pub flows: BTreeMap<String, FlowState>,
    pub state: State,
    /// Rows for the quarantine table. They are published before the table's next commit.
    pub staged: Option<Box<Change>>,
    /// The figures of the batch that this commit holds, should the catalog be killed before it has recorded them.
    pub batch: Option<BatchRecord>,
    pub provenance: Provenance,
    /// How many batches the table has had. It never goes back. Format 1 ran every batch as the first.
    #[serde(default = "one")]
    pub batches: i64,
    /// What the table was called before it was renamed, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<alluvium_pipeline::TableName>,
}

fn one() -> i64 {
    1
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BatchRecord {
    pub id: ChangeId,
    pub update_id: String,
    pub flow: String,
    pub number: u64,
    pub duration_ms: u64,
    pub report: v1::Report,
}

impl Checkpoint {
    /// The files of the ledgers, relative to the table.
    pub fn segments(&self) -> impl Iterator<Item = &str> {
        let replays = self.flows.values().flat_map(|flow| &flow.replays).map(|replay| &replay.sources);
        let sources = self.flows.values().map(|flow| &flow.sources).chain(replays);
        let ledgers = sources.flat_map(BTreeMap::values).filter_map(|position| match position {
            Position::Files(ledger) | Position::Broker(BrokerPosition { seen: ledger, .. }) => Some(ledger),
            _ => None,
        });
        ledgers.chain(&self.state.copied).flat_map(|ledger| &ledger.segments).map(|(name, _)| name.as_str())
    }
}
