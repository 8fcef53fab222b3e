//! Streaming queries that need their history: aggregates, DISTINCT, joins of two streams.
//!
//! They are kept up to date like materialized views, which needs their inputs as Delta tables and their output in a table
//! of its own. Where a pipeline has no such table, one is added under `__staging`.

use alluvium_core::Result;
use alluvium_syntax::*;
use itertools::Itertools;
use twox_hash::XxHash3_64;

use crate::options::Options;
use crate::state::{self, Need};
use crate::{Action, Flow, Origin, Resolved, Source, Table, TableName, TableRef};

/// Rewrites the table's flows, and returns the tables that they now need.
pub(crate) fn stage(table: &mut Table) -> Result<Vec<Table>> {
    let mut added = Vec::new();
    let is_alone = table.flows.len() == 1;
    let first_name = table.former_names.first().unwrap_or(&table.name).as_str();
    for flow in table.flows.iter_mut().filter(|flow| !flow.action.is_built_in()) {
        let need = state::need(&mut flow.input)?;
        if !matches!(flow.action, Action::Append | Action::ApplyChanges(_) | Action::Replace(_))
            || need == Need::Nothing
        {
            continue;
        } else if matches!(flow.action, Action::Replace(_)) && need == Need::Revision {
            let error =
                flow.span.error("REPLACE USING needs a stream that only adds rows, and this query revises its own");
            return Err(error.with_help("use AUTO CDC or a materialized view"));
        }
        let lookups = flow.input.sources.iter().positions(|source| !source.stream);
        let lookups = (need == Need::History).then(|| lookups.collect());
        let label = format!("{first_name} {}", flow.key);
        let has_watermark = flow.input.sources.iter().any(|source| source.watermark.is_some());
        let closes_windows = has_watermark && groups_by_window(&mut flow.input.query)?;
        for source in flow.input.sources.iter_mut().filter(|source| source.stream) {
            let is_plain = matches!(&source.origin, Origin::Table { options, .. } if options.0.is_empty());
            if !is_plain {
                let name =
                    TableName::staging(first_name, XxHash3_64::oneshot(format!("{label} {}", source.key()).as_bytes()));
                let copy =
                    read_all(Source { watermark: None, ..source.clone() }, source.has_metadata(), &flow.input.settings);
                added.push(staging_table(name.clone(), copy, Action::Append, 0));
                (source.origin, source.former_names) = (named(name), Vec::new());
            }
            (source.stream, source.accumulates) = (closes_windows, true);
        }
        let action = if closes_windows { Action::CloseWindows } else { Action::Refresh(RefreshPolicy::Incremental) };
        if is_alone && matches!(flow.action, Action::Append) {
            (flow.action, flow.lookups) = (action, lookups);
            continue;
        }
        let name = TableName::staging(first_name, XxHash3_64::oneshot(label.as_bytes()));
        let mut output = Source { stream: true, ..Source::new(named(name.clone()), flow.span.clone()) };
        // To APPLY CHANGES, a row that the query revises is the next event of its key.
        if let (Action::ApplyChanges(_), Origin::Table { options, .. }) = (&flow.action, &mut output.origin) {
            options.0.insert("ignoreChanges".to_owned(), "true".to_owned().into());
        }
        let output = read_all(output, false, &flow.input.settings);
        let mut staged = staging_table(name, std::mem::replace(&mut flow.input, output), action, flow.fingerprint);
        staged.flows[0].lookups = lookups;
        added.push(staged);
    }
    Ok(added)
}

fn named(name: TableName) -> Origin {
    Origin::Table { table: TableRef::Named(name), options: Options::default(), as_of: None }
}

pub(crate) fn read_all(source: Source, with_metadata: bool, settings: &crate::Settings) -> Resolved {
    let span = source.span.clone();
    let mut query = Query::all_of(Relation::new(RelationKind::Source(0), span.clone()));
    if let (Body::Select(select), true) = (&mut *query.body, with_metadata) {
        let value = Expr::new(ExprKind::Column(vec!["_metadata".to_owned()]), span);
        select.items.push(Item { value, aliases: Vec::new() });
    }
    Resolved { query, sources: vec![source], settings: settings.clone(), names: Default::default() }
}

fn staging_table(name: TableName, input: Resolved, action: Action, fingerprint: u64) -> Table {
    let span = input.query.span.clone();
    Table::of_flow(name.clone(), Flow { fingerprint, ..Flow::unwritten(name.to_string(), span, input, action) })
}

fn groups_by_window(query: &mut Query) -> Result<bool> {
    struct Search(bool);
    impl Walker for Search {
        fn expr(&mut self, expr: &mut Expr) -> Result<()> {
            self.0 |= matches!(&*expr.kind, ExprKind::Call(call) if call.name == "window");
            expr.descend(self)
        }
    }
    let mut search = Search(false);
    search.query(query).map(|()| search.0)
}
