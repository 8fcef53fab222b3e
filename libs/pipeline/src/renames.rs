//! Flows that were renamed. A new flow with the source and target of one that has left takes over its checkpoint.
//!
//! The checkpoint stays under its first name, the flow's *key*, and so do the hidden tables that are named after it.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_core::{Error, Result};
use itertools::Itertools;

use crate::{Flow, Table, TableName, TableRef};

/// From `table flow` to the flow's key, where that is not its name. It also has the [former names](former_names_entry) of tables.
pub type FlowKeys = BTreeMap<String, String>;

/// A renamed table is still known to checkpoints by its first name. `former` starts with that.
pub fn former_names_entry(table: &TableName, former: &[TableName]) -> Option<(String, String)> {
    (!former.is_empty()).then(|| (format!(":{table}"), former.iter().join(",")))
}

fn former_names(keys: &FlowKeys, table: &TableName) -> Result<Vec<TableName>> {
    keys.get(&format!(":{table}")).into_iter().flat_map(|names| names.split(',')).map(TableName::parse).collect()
}

/// What a table's checkpoint says of one flow.
#[derive(Debug, Default)]
pub struct Kept {
    pub key: String,
    /// What it was called when it last ran.
    pub name: String,
    /// The table has had a batch since the flow left the pipeline.
    pub has_left: bool,
    /// The keys of its sources, traced through hidden tables.
    pub sources: BTreeSet<String>,
}

impl Flow {
    /// Tables that a stream only looks rows up in may come and go.
    fn reads_as(&self, kept: &Kept) -> bool {
        let has_stream = self.reads.values().any(|is_stream| *is_stream);
        let mut own = self.reads.iter().filter(|(_, is_stream)| **is_stream || !has_stream).peekable();
        own.peek().is_none() == kept.sources.is_empty() && own.all(|(key, _)| kept.sources.contains(key))
    }
}

impl Table {
    /// Has the table, its flows and their sources go by what checkpoints know them as.
    pub(crate) fn take_keys(&mut self, keys: &FlowKeys) -> Result<()> {
        self.former_names = former_names(keys, &self.name)?;
        for flow in &mut self.flows {
            flow.key = keys.get(&format!("{} {}", self.name, flow.name)).unwrap_or(&flow.name).clone();
            for source in &mut flow.input.sources {
                if let Some(TableRef::Named(name)) = source.table() {
                    source.former_names = former_names(keys, name)?;
                }
            }
            let streams = flow.input.sources.iter().filter(|source| source.stream);
            if let Some(second) = streams.duplicates_by(|source| source.key()).next() {
                let error = second.span.error("one flow streams two tables that have had the same name");
                return Err(error.with_help("use one flow for each"));
            }
        }
        Ok(())
    }

    /// Pairs the table's flows with those of its checkpoint.
    pub fn flow_keys(&self, kept: &[Kept]) -> Result<FlowKeys> {
        let (mut new, mut left, mut keys): (Vec<_>, Vec<_>, _) =
            (self.flows.iter().collect(), kept.iter().collect(), Vec::new());
        let tests: [fn(&Flow, &Kept) -> bool; 4] = [
            |flow, kept| flow.name == kept.name && flow.reads_as(kept),
            |flow, kept| !kept.has_left && flow.reads_as(kept),
            |flow, kept| flow.reads_as(kept),
            |flow, kept| flow.name == kept.name,
        ];
        for matches in tests {
            let pairs = new.iter().cartesian_product(&left).filter(|(flow, kept)| matches(flow, kept));
            let pairs = pairs.map(|(flow, kept)| (*flow, *kept)).collect_vec();
            if !pairs.iter().map(|(flow, _)| &flow.name).all_unique()
                || !pairs.iter().map(|(_, kept)| &kept.key).all_unique()
            {
                return Err(self.ambiguous(&pairs));
            }
            new.retain(|flow| pairs.iter().all(|(paired, _)| paired.name != flow.name));
            left.retain(|kept| pairs.iter().all(|(_, paired)| paired.key != kept.key));
            keys.extend(pairs.into_iter().map(|(flow, kept)| (&flow.name, kept.key.clone())));
        }
        // A new flow may have the name that a renamed one is still kept under.
        for flow in new {
            let mut candidates =
                [flow.name.clone()].into_iter().chain((2..).map(|number| format!("{} #{number}", flow.name)));
            keys.extend(candidates.find(|key| kept.iter().all(|kept| kept.key != *key)).map(|key| (&flow.name, key)));
        }
        Ok(keys
            .into_iter()
            .filter(|(name, key)| *name != key)
            .map(|(name, key)| (format!("{} {name}", self.name), key))
            .collect())
    }

    fn ambiguous(&self, pairs: &[(&Flow, &Kept)]) -> Error {
        let new = pairs.iter().map(|(flow, _)| &flow.name).unique().join("`, `");
        let old = pairs.iter().map(|(_, kept)| &kept.name).unique().join("`, `");
        let message = format!(
            "`{}` has lost the flow `{old}` and gained `{new}` on the same source, so it is not clear which is which",
            self.name
        );
        self.span.blame(
            Error::failed(message)
                .with_help("rename one flow at a time, and run the pipeline before you add or rename another"),
        )
    }
}
