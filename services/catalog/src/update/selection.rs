//! Which tables an update touches, and which of those it rebuilds.

use std::collections::BTreeSet;

use alluvium_api::v1;
use alluvium_core::{Error, Result};
use alluvium_pipeline::Pipeline;

pub(super) struct Selection {
    pub tables: BTreeSet<usize>,
    pub rebuilt: BTreeSet<usize>,
    pub warnings: Vec<String>,
}

impl Selection {
    pub fn new(pipeline: &Pipeline, request: &v1::StartUpdateRequest) -> Result<Self> {
        let find = |names: &[String]| names.iter().map(|name| pipeline.find(name)).collect::<Result<BTreeSet<_>>>();
        let (refreshed, named) = (find(&request.refresh)?, find(&request.full_refresh)?);
        let is_kept = |index: &usize| pipeline.tables[*index].is_protected();
        if let Some(table) = named.iter().find(|index| is_kept(index)).map(|index| &pipeline.tables[*index]) {
            if table.destination().is_some() {
                let error =
                    Error::failed(format!("a full refresh of the sink `{}` would deliver its rows again", table.name));
                return Err(table.span.blame(error.with_help("to do that, give the sink another name")));
            }
            let error = Error::failed(format!(
                "`{}` has pipelines.reset.allowed = false, so it cannot have a full refresh",
                table.name
            ));
            return Err(table.span.blame(error.with_help("remove that property first, if you are sure")));
        }
        if let Some(journal) = named.iter().map(|index| &pipeline.tables[*index].name).find(|name| name.is_journal()) {
            return Err(Error::invalid(format!("`{journal}` is a connection's journal"))
                .with_help("name the tables that read it"));
        }
        let (mut rebuilt, mut reached, mut warnings) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (index, table) in pipeline.tables.iter().enumerate() {
            let is_wanted = request.full_refresh_all || named.contains(&index) || !table.upstream.is_disjoint(&rebuilt);
            let serves = |other: &usize| with_staging(pipeline, [*other].into()).contains(&index);
            let is_protected = is_wanted && (0..pipeline.tables.len()).filter(is_kept).any(|kept| serves(&kept));
            if is_wanted && !is_protected && !table.name.is_journal() {
                rebuilt.insert(index);
            } else if is_wanted && is_kept(&index) && table.destination().is_none() {
                warnings.push(format!(
                    "`{}` is left out of the full refresh, because it has pipelines.reset.allowed = false",
                    table.name
                ));
            }
            reached.extend(is_wanted.then_some(index));
        }
        let tables = match request.full_refresh_all || (refreshed.is_empty() && named.is_empty()) {
            true => (0..pipeline.tables.len()).collect(),
            false => with_journals(pipeline, with_staging(pipeline, &refreshed | &pipeline.downstream(&reached))),
        };
        Ok(Self { tables, rebuilt: with_staging(pipeline, rebuilt), warnings })
    }
}

/// A journal runs with any of its readers, and is never rebuilt, since it has others.
fn with_journals(pipeline: &Pipeline, tables: BTreeSet<usize>) -> BTreeSet<usize> {
    let inputs = tables.iter().flat_map(|index| &pipeline.tables[*index].upstream);
    inputs.filter(|input| pipeline.tables[**input].name.is_journal()).chain(&tables).copied().collect()
}

/// Adds the hidden tables that these rest on.
fn with_staging(pipeline: &Pipeline, mut tables: BTreeSet<usize>) -> BTreeSet<usize> {
    for (index, table) in pipeline.tables.iter().enumerate().rev() {
        if tables.contains(&index) {
            tables.extend(table.upstream.iter().filter(|input| pipeline.tables[**input].name.is_input_of(&table.name)));
        }
    }
    tables
}
