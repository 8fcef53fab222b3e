//! DESCRIBE LINEAGE: the versions of all the tables that fed one version of a table.

use std::collections::{BTreeSet, VecDeque};

use alluvium_core::Result;
use alluvium_flow::Checkpoints;
use alluvium_flow::position::Position;
use alluvium_pipeline::TableName;
use alluvium_syntax::Reference;
use serde_json::json;

use crate::answer::Answer;
use crate::context::Statement;

impl Statement {
    pub(super) async fn lineage(&self, name: &TableName, reference: &Reference) -> Result<Answer> {
        let version = self.snapshot(reference).await?.1.version;
        let mut lines = vec![json!({"table": name, "version": version, "depth": 0})];
        let (mut open, mut seen) = (VecDeque::from([(name.clone(), version, 1)]), BTreeSet::new());
        while let Some((reader, version, depth)) = open.pop_front() {
            let table = self.worker.lake.table(&reader)?;
            let checkpoint = match async { table.checkpoint(Some(&*table.at(version).await?)).await }.await {
                Err(error) if depth > 1 && !error.is_passing() => {
                    self.notes.warn(format!(
                        "what fed version {version} of `{reader}` is no longer known: {}",
                        error.message
                    ));
                    continue;
                }
                checkpoint => checkpoint?,
            };
            for state in checkpoint.flows.values() {
                for (input, pinned) in &state.inputs {
                    // A stream with a rate limit may stand before the version that it was allowed to reach.
                    let (version, is_partial) = match state.sources.get(&format!("table {input}")) {
                        Some(Position::Read(at) | Position::Stream(at)) => (at.version, at.files.is_some()),
                        _ => (*pinned, false),
                    };
                    lines.push(json!({"table": input, "version": version, "depth": depth, "read_by": reader, "partly": is_partial}));
                    open.extend(
                        TableName::parse(input)
                            .ok()
                            .filter(|_| seen.insert((input.clone(), version)))
                            .map(|name| (name, version, depth + 1)),
                    );
                }
            }
        }
        Answer::of("`table` STRING, version BIGINT, depth INT, read_by STRING, partly BOOLEAN", lines)
    }
}
