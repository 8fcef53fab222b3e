//! Edits after which a flow's checkpoint would no longer describe its table. They are refused until a full refresh.

use std::collections::BTreeSet;

use alluvium_core::{Error, Result};
use alluvium_flow::checkpoint::Checkpoint;
use alluvium_flow::position::Position;
use alluvium_flow::state::State;
use alluvium_pipeline::{Action, Flow, sequence};
use alluvium_syntax::ApplyChanges;

pub fn check_edit(flow: &Flow, checkpoint: &Checkpoint) -> Result<()> {
    let (problem, also) = match (kind_edit(flow, checkpoint), source_edit(flow, checkpoint)) {
        (Some(problem), _) => (problem, ""),
        (_, Some(problem)) => {
            (problem, "; ALTER TABLE .. RESET CHECKPOINT keeps its rows, and reads the new source from the start")
        }
        _ => return Ok(()),
    };
    Err(flow
        .span
        .blame(Error::failed(problem))
        .with_help(format!("undo the edit, or rebuild the table with --full-refresh{also}")))
}

pub(crate) fn sequence_of(flow: &Flow) -> Option<String> {
    let Action::ApplyChanges(clauses) = &flow.action else { return None };
    let version = || clauses.version_by.as_ref().map(|name| name.to_string().to_lowercase());
    Some(clauses.sequence.as_ref().map(sequence::signature).or_else(version).unwrap_or("the time".to_owned()))
}

fn kind_edit(flow: &Flow, checkpoint: &Checkpoint) -> Option<String> {
    let is_view = matches!(flow.action, Action::Refresh(_));
    if !checkpoint.flows.is_empty() && checkpoint.is_view != is_view {
        let (was, is) = if is_view { ("a stream", "a query") } else { ("a query", "a stream") };
        return Some(format!("the table was kept from {was}, and `{}` now keeps it from {is}", flow.name));
    }
    match &flow.action {
        Action::ApplyChanges(clauses) => cdc_edit(clauses, &checkpoint.state).or_else(|| {
            let (was, is) = (checkpoint.flows.get(&flow.key)?.sequence.as_ref()?, sequence_of(flow)?);
            (*was != is).then(|| format!("the table's events are in order of {was}, and SEQUENCE BY now says {is}"))
        }),
        Action::Mirror { history } => (!checkpoint.flows.is_empty() && *history != checkpoint.state.history)
            .then(|| other_type(&checkpoint.state)),
        Action::Refresh(_) | Action::CloseWindows => None,
        _ => (!checkpoint.state.keys.is_empty())
            .then(|| format!("the table was written by APPLY CHANGES, and `{}` is not", flow.name)),
    }
}

fn source_edit(flow: &Flow, checkpoint: &Checkpoint) -> Option<String> {
    let is_stream = |position: &Position| !matches!(position, Position::Read(_) | Position::Listing(_));
    let mut streamed = checkpoint.flows.get(&flow.key)?.sources.iter().filter(|(_, position)| is_stream(position));
    let (key, _) =
        streamed.find(|(key, _)| !flow.input.sources.iter().any(|source| source.stream && source.key() == **key))?;
    Some(format!("`{}` has been reading the {key}, and now has another source", flow.name))
}

fn cdc_edit(clauses: &ApplyChanges, state: &State) -> Option<String> {
    let keys: Vec<_> = clauses.keys.iter().filter_map(|key| key.parts.last().cloned()).collect();
    let spelt = |keys: &[String]| keys.iter().map(|key| key.to_lowercase()).collect::<BTreeSet<_>>();
    if state.keys.is_empty() {
        None
    } else if spelt(&keys) != spelt(&state.keys) {
        Some(format!("the table has the keys ({}), and the flow now has ({})", state.keys.join(", "), keys.join(", ")))
    } else {
        (state.history != clauses.history).then(|| other_type(state))
    }
}

fn other_type(state: &State) -> String {
    format!("the table is stored as SCD type {}, and the flow now asks for the other", 1 + u8::from(state.history))
}
