//! What a pipeline is cut down to for a run on tables that are thrown away.

use std::collections::BTreeSet;

use alluvium_api::v1::Trial;
use alluvium_core::Result;

use crate::{Action, Flow, Pipeline, Table, graph};

/// Leaves out what is not wanted, and all that would be felt outside the lake.
pub(crate) fn cut(mut pipeline: Pipeline, trial: &Trial) -> Result<Pipeline> {
    let mut wanted = trial.wanted.iter().map(|name| pipeline.find(name)).collect::<Result<BTreeSet<_>>>()?;
    for (index, table) in pipeline.tables.iter().enumerate().rev() {
        if (trial.wanted.is_empty() && table.destination().is_none()) || wanted.contains(&index) {
            wanted.insert(index);
            wanted.extend(&table.upstream);
        }
    }
    let kept = |(index, table): (usize, Table)| wanted.contains(&index).then_some(table);
    let mut tables: Vec<_> = pipeline.tables.into_iter().enumerate().filter_map(kept).collect();
    let names: BTreeSet<_> = tables.iter().map(|table| table.name.clone()).collect();
    for table in &mut tables {
        for flow in table.flows.extract_if(.., |flow| consumes(flow) || matches!(flow.action, Action::Deliver(_))) {
            let warning =
                format!("`{}` reads nothing new here, since that would take it from the real pipeline", flow.name);
            pipeline.warnings.extend(consumes(&flow).then_some(warning));
        }
        table.flows.iter_mut().for_each(|flow| flow.follows.retain(|(table, _)| names.contains(table)));
    }
    Ok(Pipeline { tables: graph::sort(tables)?, views: Vec::new(), ..pipeline })
}

/// Whether its source forgets what has been read.
fn consumes(flow: &Flow) -> bool {
    matches!(flow.action, Action::Record(_)) || flow.input.sources.iter().any(|source| source.queue().is_some())
}
