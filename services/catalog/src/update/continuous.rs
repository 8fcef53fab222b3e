//! Continuous mode. Each group of tables that must move in step runs waves of its own, woken by commits and by new input.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use alluvium_api::v1::{Role, State, TaskKind};
use alluvium_core::Result;
use alluvium_delta::Version;
use alluvium_pipeline::TableRef;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Run;
use super::flows::Pins;
use super::healing::{Healing, LOOK_EVERY};
use super::rebuild::Rebuilds;
use super::wave::{FlowId, Ran, Wave};
use crate::Mode;

/// How often to look for commits that did not go through this catalog: to other engines' tables, and to our own.
const POLL_OTHERS: Duration = Duration::from_secs(1);
const POLL_OWN: Duration = Duration::from_secs(5);
/// A large pipeline looks at its own tables less often, so that at rest it costs no more than a small one.
const POLL_OWN_FOR_A_TABLE: Duration = Duration::from_millis(100);

/// `first` is what the update's first wave did. The `lost` tables have failed in it for good.
pub(super) async fn run(run: &Run, mut first: BTreeMap<FlowId, Ran>, lost: &BTreeSet<usize>) {
    let mut groups = JoinSet::new();
    for members in run.update.deployed.pipeline.lockstep_groups() {
        let tables = &(&BTreeSet::from_iter(members) & &run.update.selection.tables) - lost;
        let (seen, stirred, watched, watches, not_before, healing) = Default::default();
        let (run, joining, outer) = (run.clone(), run.joining(&tables), Vec::new());
        let mut group = Group { run, tables, joining, outer, seen, stirred, watched, watches, not_before, healing };
        group.note(first.extract_if(.., |(index, _), _| group.tables.contains(index)).collect());
        groups.spawn(group.keep_going());
    }
    groups.join_all().await;
}

struct Group {
    run: Run,
    /// Those that have not failed.
    tables: BTreeSet<usize>,
    /// Streams that look rows up in tables of this group, and all that those rest on.
    joining: BTreeSet<usize>,
    /// The versions that the group's inputs from outside it had in its last wave.
    outer: Vec<Option<Version>>,
    /// The input versions that each flow last ran on.
    seen: BTreeMap<FlowId, Pins>,
    /// Flows that have input waiting, whatever those versions say.
    stirred: BTreeSet<FlowId>,
    watched: BTreeSet<FlowId>,
    watches: JoinSet<(FlowId, Result<()>)>,
    /// For tables with a trigger interval.
    not_before: BTreeMap<usize, Instant>,
    healing: Healing,
}

impl Group {
    async fn keep_going(mut self) {
        let (run, no_rebuilds) = (self.run.clone(), Rebuilds::default());
        let mut commits = run.catalog.committer.subscribe();

        while self.goes_on() {
            // A commit of our own shows that there was no other, so a busy table is never looked at.
            let looked = Instant::now().checked_sub(self.own_poll()).unwrap_or_else(Instant::now);
            for index in self.healing.due(&run, &Wave::new(&run, &no_rebuilds).trusting(looked.into_std())).await {
                self.tables.insert(index);
                self.seen.retain(|(table, _), _| *table != index);
            }
            self.ring_alarms();
            let inputs = self.inputs();
            let count = |counts: &std::collections::HashMap<String, u64>| {
                inputs.iter().filter_map(|name| counts.get(&name.to_string())).sum::<u64>()
            };
            let counted = count(&commits.borrow_and_update());
            let wave = Wave::new(&run, &no_rebuilds).trusting(looked.into_std());
            self.catch_up_lookups(&wave, &inputs).await;
            let is_due = |flow: FlowId, pins: &Pins| self.stirred.contains(&flow) || self.seen.get(&flow) != Some(pins);
            let ran = wave.cutting_off(self.joining.clone()).run(&self.ready(), is_due).await;
            self.note(ran);
            self.healing.out.extend(self.tables.extract_if(.., |index| run.update.progress.is_out(*index)));
            self.stirred.retain(|(index, _)| self.tables.contains(index));
            self.watch();
            let upstream: Vec<_> = self.ready().iter().flat_map(|index| run.upstream(*index)).collect();
            let next_look = self.next_look(&inputs);
            tokio::select! {
                () = run.update.stopping.cancelled() => {}
                () = run.update.progress.any_out(&upstream) => {}
                () = tokio::time::sleep_until(next_look) => {}
                () = async { drop(commits.wait_for(|counts| count(counts) != counted).await) } => {}
                Some(Ok((flow, result))) = self.watches.join_next() => self.stir(flow, result),
            }
        }
    }

    /// A command ends once nothing is left that runs, so that whoever started it hears of that. A server waits for a repair.
    fn goes_on(&self) -> bool {
        let Run { catalog, update } = &self.run;
        let may_heal = || {
            catalog.config.mode == Mode::Server
                || update.selection.tables.iter().any(|index| !update.progress.is_out(*index))
        };
        !update.stopping.is_cancelled() && (!self.tables.is_empty() || (!self.healing.out.is_empty() && may_heal()))
    }

    /// A stream must see the tables that it joins with all that had landed when its own rows did. So its input is pinned
    /// first, and if there is any news, the sources of those tables are then looked at, whether or not they have said anything.
    async fn catch_up_lookups(&mut self, wave: &Wave<'_>, inputs: &BTreeSet<TableRef>) {
        if self.joining.is_empty() {
            return;
        }
        let names = |index: &usize| {
            self.run.table(*index).quarantine().into_iter().chain([self.run.table(*index).name.clone()])
        };
        let (own, mut outer): (Vec<_>, _) =
            (self.tables.iter().flat_map(names).map(TableRef::Named).collect(), Vec::new());
        for name in inputs.iter().filter(|name| !own.contains(name)) {
            // The flow that reads the table will meet the same error, and deal with it.
            outer.push(wave.pin(name).await.unwrap_or_default());
        }
        if std::mem::replace(&mut self.outer, outer) != self.outer || !self.stirred.is_empty() {
            for index in &self.joining & &self.tables {
                let flows = self.run.table(index).flows.iter().enumerate();
                let reading =
                    flows.filter(|(number, flow)| flow.reads_outside() && self.seen.contains_key(&(index, *number)));
                self.stirred.extend(reading.map(|(number, _)| (index, number)));
            }
        }
    }

    fn note(&mut self, wave: BTreeMap<FlowId, Ran>) {
        for (flow, ran) in wave {
            self.seen.insert(flow, ran.pins);
            self.stirred.remove(&flow);
            self.stirred.extend(ran.more.then_some(flow));
            // A table that still waits for its first rows is not held back as well.
            let interval = self
                .run
                .table(flow.0)
                .trigger_interval()
                .filter(|_| self.run.update.progress.state_of(flow.0) == State::Done);
            self.not_before.extend(interval.map(|interval| (flow.0, Instant::now() + interval)));
        }
    }

    fn ring_alarms(&mut self) {
        let mut alarms = self.run.update.alarms.lock();
        let due = alarms.extract_if(.., |index, time| self.tables.contains(index) && *time <= Instant::now());
        // A view has one flow, and a sink's last one follows its first.
        self.stirred.extend(due.map(|(index, _)| (index, 0)));
    }

    fn inputs(&self) -> BTreeSet<TableRef> {
        self.tables.iter().flat_map(|index| self.run.table(*index).inputs()).cloned().collect()
    }

    /// The tables whose interval has passed, as has that of every table before them in the group.
    fn ready(&self) -> BTreeSet<usize> {
        let mut ready = BTreeSet::new();
        for index in &self.tables {
            let is_held = self.not_before.get(index).is_some_and(|time| *time > Instant::now());
            if !is_held && (&self.run.upstream(*index) & &self.tables).is_subset(&ready) {
                ready.insert(*index);
            }
        }
        ready
    }

    fn own_poll(&self) -> Duration {
        POLL_OWN.max(POLL_OWN_FOR_A_TABLE * self.run.update.selection.tables.len() as u32)
    }

    fn next_look(&self, inputs: &BTreeSet<TableRef>) -> Instant {
        let (now, ready) = (Instant::now(), self.ready());
        if !self.goes_on() || self.stirred.iter().any(|(index, _)| ready.contains(index)) {
            return now;
        }
        let is_own =
            |name: &TableRef| matches!(name, TableRef::Named(name) if self.run.update.deployed.pipeline.writes(name));
        let poll = now + if inputs.iter().all(is_own) { self.own_poll() } else { POLL_OTHERS };
        let poll = if self.healing.out.is_empty() { poll } else { poll.min(now + LOOK_EVERY) };
        let alarms = self.run.update.alarms.lock();
        let poll =
            self.tables.iter().filter_map(|index| alarms.get(index)).fold(poll, |earliest, time| earliest.min(*time));
        self.not_before.values().filter(|time| **time > now).fold(poll, |earliest, time| earliest.min(*time))
    }

    /// Has the ingest service wait for new input on behalf of each flow that has none.
    fn watch(&mut self) {
        for (index, number) in self.seen.keys().copied().filter(|(index, _)| self.tables.contains(index)) {
            let flow = &self.run.table(index).flows[number];
            if !flow.reads_outside()
                || flow.once
                || self.stirred.contains(&(index, number))
                || !self.watched.insert((index, number))
            {
                continue;
            }
            let (run, name) = (self.run.clone(), flow.name.clone());
            self.watches.spawn(async move {
                let wait = || async {
                    run.hand_out(
                        Role::Ingest,
                        run.task(TaskKind::Watch, &name, run.standing(index, None).await?.target),
                    )
                    .await
                };
                ((index, number), run.retrying(index, wait).await.map(drop))
            });
        }
    }

    fn stir(&mut self, flow: FlowId, result: Result<()>) {
        self.watched.remove(&flow);
        match result {
            Ok(()) => drop(self.stirred.insert(flow)),
            Err(_) if self.run.update.stopping.is_cancelled() => {}
            Err(error) => self.run.fail(flow.0, error),
        }
    }
}
