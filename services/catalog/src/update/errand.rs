//! Flows that are run for a statement, such as the views below an erasure. They run beside any update, which the commit
//! protocol makes safe, and also in a guest catalog.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use alluvium_api::v1::{self, State};
use alluvium_core::{Error, Result};
use alluvium_pipeline::{Action, Flow, Table, TableName, TableRef};

use super::rebuild::Rebuilds;
use super::wave::Wave;
use super::{Run, Update};
use crate::Catalog;
use crate::deploy::Deployed;

impl Catalog {
    pub(crate) async fn errand(self, request: v1::RunErrandRequest) -> Result<v1::RunErrandResponse> {
        let mut changed = request.tables.iter().map(|name| TableName::parse(name)).collect::<Result<BTreeSet<_>>>()?;
        let mut answer = v1::RunErrandResponse::default();
        if let Some(table) = changed.first().filter(|_| !request.flow.is_empty()) {
            let deployed = self.in_force(self.owner(table).await?);
            let tables = [deployed.pipeline.find(table.as_str())?].into();
            self.run_beside(deployed, tables, |flow| flow.key == request.flow, &mut answer).await?;
            return Ok(answer);
        }
        let all: Vec<_> = self.all_deployed().await?.into_iter().map(|deployed| self.in_force(deployed)).collect();
        let mut pending: VecDeque<_> = (0..all.len()).collect();
        while let Some(next) = pending.pop_front() {
            let (pipeline, known) = (&all[next].pipeline, changed.len());
            let first =
                (0..pipeline.tables.len()).filter(|index| reads_any(&pipeline.tables[*index], &changed)).collect();
            let tables = pipeline.downstream(&first);
            changed.extend(
                tables
                    .iter()
                    .map(|index| &pipeline.tables[*index])
                    .flat_map(|table| table.quarantine().into_iter().chain([table.name.clone()])),
            );
            self.run_beside(all[next].clone(), tables, follows_tables, &mut answer).await?;
            // Another pipeline may read what this one has just written.
            let others: Vec<_> = (0..all.len())
                .filter(|other| changed.len() > known && *other != next && !pending.contains(other))
                .collect();
            pending.extend(others);
        }
        Ok(answer)
    }

    /// An update may run another definition than the deployed one.
    fn in_force(&self, deployed: Arc<Deployed>) -> Arc<Deployed> {
        self.running_update(&deployed.pipeline.name).map_or(deployed, |update| update.deployed.clone())
    }

    /// Tables that are not built yet are left so.
    async fn run_beside(
        &self,
        deployed: Arc<Deployed>,
        wanted: BTreeSet<usize>,
        runs: impl Fn(&Flow) -> bool + Sync,
        answer: &mut v1::RunErrandResponse,
    ) -> Result<()> {
        let (all, mut tables) = (&deployed.pipeline.tables, BTreeSet::new());
        for (index, name) in wanted.into_iter().map(|index| (index, &all[index].name)) {
            match self.lake.check_not_rebuilding(name).await {
                Err(error) if !error.is_passing() => drop(answer.problems.insert(name.to_string(), error.into())),
                checked => tables.extend((checked.is_ok() && self.lake.has_table(name).await?).then_some(index)),
            }
        }
        if tables.is_empty() {
            return Ok(());
        }
        let (pipeline, refresh) =
            (deployed.pipeline.name.clone(), tables.iter().map(|index| all[*index].name.to_string()).collect());
        self.recall_alerts(&pipeline).await?;
        self.errands.lock().retain(|known| known.strong_count() > 0);
        self.errands.lock().push(Arc::downgrade(&deployed));
        let update = Update::new(deployed.clone(), v1::StartUpdateRequest { pipeline, refresh, ..Default::default() })?;
        let update = Arc::new(Update { is_errand: true, stopping: self.closing.child_token(), ..update });
        let (run, no_rebuilds) = (Run { catalog: self.clone(), update }, Rebuilds::default());
        Wave::new(&run, &no_rebuilds).run(&tables, |(index, number), _| runs(&all[index].flows[number])).await;
        for index in tables {
            let (name, progress) = (all[index].name.to_string(), &run.update.progress);
            let is_skipped = progress.state_of(index) == State::Skipped || run.update.stopping.is_cancelled();
            match progress
                .problem_of(index)
                .or(is_skipped.then(|| Error::failed("a table above it could not be updated").into()))
            {
                Some(problem) => drop(answer.problems.insert(name, problem)),
                None => answer.done.push(name),
            }
        }
        Ok(())
    }
}

fn reads_any(table: &Table, names: &BTreeSet<TableName>) -> bool {
    table.inputs().into_iter().any(|input| matches!(input, TableRef::Named(name) if names.contains(name)))
}

/// Whether it only takes what is in the lake already. A flow that runs once waits for an update.
fn follows_tables(flow: &Flow) -> bool {
    let is_delivery = matches!(flow.action, Action::Deliver(_));
    !flow.once && flow.inputs().next().is_some() && (is_delivery || !flow.ingests())
}
