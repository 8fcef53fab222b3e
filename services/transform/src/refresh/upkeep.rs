//! Whether a table can be refreshed from changes, judged by its query, its sources, its rules and its policy.

use alluvium_core::{Error, Result};
use alluvium_pipeline::{Flow, Origin, Pipeline, Source, Table};
use alluvium_sql::{Env, RowScope};
use alluvium_syntax::{DatasetKind, RefreshPolicy, Violation};
use alluvium_views::{Feed, View, varies};
use alluvium_worker::Prepared;
use itertools::Itertools;
use twox_hash::XxHash3_64;

use super::{state, watermark};

pub(super) struct Upkeep {
    pub view: View,
    /// Why every refresh is a full one, if it is.
    pub obstacle: Option<String>,
    /// The stored rows and state can be carried on only under the digest that they were made with.
    pub digest: u64,
    /// Set for a stream whose rows rest on the time, or on these sources, as they were when each row was written.
    pub unrevised: Option<Vec<usize>>,
    /// It holds rows back until its watermark has passed them.
    pub waits: bool,
    /// It is a stream whose rows are final, unless its sources lose some.
    pub only_appends: bool,
}

impl Upkeep {
    pub fn of(
        pipeline: &Pipeline,
        table: &Table,
        flow: &Flow,
        policy: RefreshPolicy,
        prepared: &Prepared,
    ) -> Result<Self> {
        // A stream's row is written once, with the time at which it was.
        let may_stamp = |place: usize, is_bare: bool| {
            table.kind == DatasetKind::StreamingTable
                || (is_bare && !pipeline.computes_from(&table.name, prepared.bound.schema.field(place).name()))
        };
        let mut view = View::new(&prepared.bound.plan, &feeds(flow), &may_stamp)?;
        if view.waits() {
            watermark::check(flow)?;
        }
        let unstorable = || view.state().iter().find_map(|table| state::shape(table).err());
        let obstacle = (policy == RefreshPolicy::Full)
            .then(|| "its REFRESH POLICY is FULL".to_owned())
            .or_else(|| view.obstacle.clone())
            .or_else(|| unfollowed(&flow.input.sources, policy).map(str::to_owned))
            .or(unrepeatable_rule(flow, prepared)?)
            .or_else(|| unstorable().map(|error| format!("its state cannot be stored: {}", error.message)));
        if let (Some(obstacle), RefreshPolicy::Strict) = (&obstacle, policy) {
            let error =
                Error::invalid(format!("`{}` cannot be refreshed incrementally, because {obstacle}", flow.name));
            return Err(flow.span.blame(error.with_help("change the query, or take STRICT out of its REFRESH POLICY")));
        }
        let waits = view.waits() && obstacle.is_none();
        let tables = || flow.input.sources.iter().positions(|source| !source.accumulates).collect();
        let unrevised = waits.then(tables).or(flow.lookups.clone().filter(|lookups| {
            obstacle.is_none() && (view.is_timed || !lookups.is_empty()) && !view.has_state_of(lookups)
        }));
        view.is_timed &= unrevised.is_none();
        let columns = prepared
            .bound
            .schema
            .fields()
            .iter()
            .map(|field| format!("{} {}", field.name(), field.data_type()))
            .join(",");
        let digest =
            XxHash3_64::oneshot(format!("{:?} {columns}", obstacle.is_none().then(|| view.digest())).as_bytes());
        Ok(Self { view, obstacle, digest, unrevised, waits, only_appends: waits || flow.lookups.is_some() })
    }

    pub fn describe(&self) -> String {
        match &self.obstacle {
            Some(obstacle) => format!("recomputed in full, because {obstacle}"),
            None => ["incremental"].into_iter().chain(self.view.costs()).join("; "),
        }
    }
}

fn feeds(flow: &Flow) -> Vec<Feed> {
    let time = |source: &Source| {
        source.watermark.as_ref().and_then(|(column, _)| column.parts.iter().exactly_one().ok().cloned())
    };
    flow.input
        .sources
        .iter()
        .map(|source| if source.accumulates { Feed::Stream(time(source)) } else { Feed::Table })
        .collect()
}

/// Only a Delta table tells what has changed in it. Other sources may stand beside one, as long as they stay the same.
fn unfollowed(sources: &[Source], policy: RefreshPolicy) -> Option<&'static str> {
    let is_table = |source: &Source| matches!(source.origin, Origin::Table { .. });
    let other = sources.iter().find(|source| !is_table(source))?;
    let why = match other.origin {
        Origin::Database(_) => "it reads remote_query, which keeps no history",
        Origin::Python(_) => "it reads a source in Python, which keeps no history",
        _ if other.is_outside() => "it reads files, which keep no history",
        _ => "it reads table_changes",
    };
    (policy == RefreshPolicy::Strict || !sources.iter().any(is_table)).then_some(why)
}

/// A deleted row is judged again, to learn whether it was in the view.
fn unrepeatable_rule(flow: &Flow, prepared: &Prepared) -> Result<Option<String>> {
    let scope = RowScope::new(Env::of_pipeline(&flow.input.settings)?, &prepared.bound.schema);
    for rule in prepared.rules.iter().filter(|rule| matches!(rule.action, Violation::Drop | Violation::Quarantine)) {
        if let Some(function) = varies(&scope.bind(&rule.condition.expr)?.expr) {
            return Ok(Some(format!(
                "its expectation `{}` drops rows by `{function}`, which gives another value each time",
                rule.name
            )));
        }
    }
    Ok(None)
}
