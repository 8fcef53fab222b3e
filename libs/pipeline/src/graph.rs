//! The order of a pipeline's tables, and which of them must move in step.

use std::collections::{BTreeSet, HashMap};

use alluvium_core::Result;
use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::unionfind::UnionFind;

use crate::resolve::cycle;
use crate::{Action, Pipeline, Source, Table, TableRef};

/// Sorts the tables so that each comes after those it reads, and fills in `upstream`.
pub(crate) fn sort(tables: Vec<Table>) -> Result<Vec<Table>> {
    let mut writer = HashMap::new();
    for (index, table) in tables.iter().enumerate() {
        writer.extend(
            table.quarantine().into_iter().chain([table.name.clone()]).map(|name| (TableRef::Named(name), index)),
        );
    }
    let mut reads = DiGraphMap::<usize, ()>::new();
    for index in 0..tables.len() {
        reads.add_node(index);
    }
    for (index, table) in tables.iter().enumerate() {
        reads.extend(table.inputs().into_iter().filter_map(|input| Some((index, *writer.get(input)?))));
    }
    let (inputs, mut reads) = (reads.clone(), reads);
    for (index, table) in tables.iter().enumerate() {
        let first = table.flows.iter().flat_map(|flow| &flow.follows).filter(|(name, _)| *name != table.name);
        reads.extend(first.filter_map(|(name, _)| Some((index, *writer.get(&TableRef::Named(name.clone()))?))));
    }
    let mut place = vec![0; tables.len()];
    for (rank, mut component) in tarjan_scc(&reads).into_iter().enumerate() {
        component.reverse();
        let first = component[0];
        if component.len() > 1 || reads.contains_edge(first, first) {
            let names: Vec<_> = component.iter().map(|index| tables[*index].name.clone()).collect();
            return Err(tables[first].span.blame(cycle(&names)));
        }
        place[first] = rank;
    }
    let linked = |(index, table): (usize, Table)| Table {
        upstream: inputs.neighbors(index).map(|input| place[input]).collect(),
        follows: reads
            .neighbors(index)
            .filter(|other| !inputs.contains_edge(index, *other))
            .map(|other| place[other])
            .collect(),
        ..table
    };
    Ok(tables.into_iter().enumerate().sorted_by_key(|(index, _)| place[*index]).map(linked).collect())
}

impl Pipeline {
    /// The tables in `from` and all that depend on them.
    pub fn downstream(&self, from: &BTreeSet<usize>) -> BTreeSet<usize> {
        let mut found = from.clone();
        for (index, table) in self.tables.iter().enumerate() {
            if !table.upstream.is_disjoint(&found) {
                found.insert(index);
            }
        }
        found
    }

    /// The tables of this pipeline that a stream of `index` looks rows up in, and all that they rest on.
    pub fn looked_up(&self, index: usize) -> BTreeSet<usize> {
        let joins = self.tables[index].flows.iter().filter(|flow| flow.input.sources.iter().any(Source::is_streamed));
        let lookups = joins.flat_map(|flow| &flow.input.sources).filter(|source| !source.is_streamed());
        let names: BTreeSet<_> = lookups.filter_map(Source::table).collect();
        let is_named = |other: &usize| names.contains(&TableRef::Named(self.tables[*other].name.clone()));
        let mut found: BTreeSet<_> = self.tables[index].upstream.iter().copied().filter(is_named).collect();
        for above in (0..index).rev().take(if found.is_empty() { 0 } else { index }) {
            if found.contains(&above) {
                found.extend(&self.tables[above].upstream);
            }
        }
        found
    }

    /// Splits the tables into groups that move in step. A view that reads one table along two paths is in a group with
    /// everything on those paths, so that both show it the same version. A stream is in a group with the tables that it
    /// [looks rows up in](Self::looked_up), and a flow with those that it DEPENDS ON. Any other table is a group of its own.
    pub fn lockstep_groups(&self) -> Vec<Vec<usize>> {
        let mut lineage: Vec<BTreeSet<TableRef>> = Vec::new();
        let mut ancestors: Vec<BTreeSet<usize>> = Vec::new();
        let mut groups = UnionFind::new(self.tables.len());
        for (index, table) in self.tables.iter().enumerate() {
            let behind = |input: &TableRef| {
                let is_input = |other: &&usize| *input == TableRef::Named(self.tables[**other].name.clone());
                let further =
                    table.upstream.iter().find(is_input).into_iter().flat_map(|other| lineage[*other].clone());
                further.chain([input.clone()]).collect::<Vec<_>>()
            };
            let reached: Vec<_> = table.inputs().into_iter().flat_map(behind).collect();
            let forks: BTreeSet<_> = reached.iter().duplicates().cloned().collect();
            let above: BTreeSet<_> =
                table.upstream.iter().flat_map(|other| ancestors[*other].iter().chain([other])).copied().collect();
            if table.flows.iter().any(|flow| matches!(flow.action, Action::Refresh(_))) {
                for member in above.iter().filter(|member| !lineage[**member].is_disjoint(&forks)) {
                    groups.union(index, *member);
                }
            }
            let first =
                table.flows.iter().flat_map(|flow| &flow.follows).filter_map(|(name, _)| self.find(name.as_str()).ok());
            for member in self.looked_up(index).into_iter().chain(first) {
                groups.union(index, member);
            }
            lineage.push(reached.into_iter().collect());
            ancestors.push(above);
        }
        (0..self.tables.len()).into_group_map_by(|index| groups.find(*index)).into_values().sorted().collect()
    }
}
