//! Every combination of clauses against a slow model of the rules, under shuffling, repeating, re-batching, restarts and
//! compaction. The rules alone meet the same model far more often in `libs/cdc`; this adds the SQL, the files and the log.

#[path = "../../libs/cdc/src/tests/model.rs"]
mod model;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use serde_json::json;

use self::model::{Clauses, Event, LISTS, Op};
use crate::harness::Project;

const BRONZE: &str = "CREATE STREAMING TABLE ev AS SELECT * FROM STREAM read_files('${landing}', format => 'json', \
    schema => 'op STRING, k INT, seq INT, a STRING, s STRUCT<x: INT, y: STRING>, wanted BOOLEAN', maxFilesPerTrigger => 1);";
const SPELLINGS: [&str; 3] = ["*", "(a)", "* EXCEPT (a)"];
const LAYOUTS: [&str; 5] = [
    "",
    "PARTITIONED BY (a)",
    "TBLPROPERTIES (delta.enableDeletionVectors = false)",
    "TBLPROPERTIES (delta.enableChangeDataFeed = true)",
    "TBLPROPERTIES (delta.enableDeletionVectors = true)",
];

#[derive(Debug)]
struct Target {
    name: String,
    /// Places in [`LISTS`].
    track: Option<usize>,
    ignore: Option<usize>,
    truncates: bool,
    deletes: bool,
    filters: bool,
    files_in_a_batch: usize,
    layout: &'static str,
}

/// All the combinations of the clauses that act on each other. The others are spread over them at random.
fn targets(random: &mut StdRng) -> Vec<Target> {
    let kinds = [(None, false), (None, true), (Some(0), false), (Some(1), false), (Some(2), false)];
    let combinations =
        kinds.into_iter().flat_map(|kind| [None, Some(0), Some(1), Some(2)].map(|ignore| (kind, ignore)));
    let target = |(number, ((track, truncates), ignore))| Target {
        name: format!("t{number}"),
        track,
        ignore,
        truncates,
        deletes: random.random_bool(0.8),
        filters: random.random(),
        files_in_a_batch: *[1, 1, 2, 1000].choose(random).unwrap(),
        layout: LAYOUTS[number % LAYOUTS.len()],
    };
    combinations.enumerate().map(target).collect()
}

impl Target {
    fn sql(&self) -> String {
        let Self { name, layout, files_in_a_batch, .. } = self;
        let clauses = [
            self.track.map(|list| format!("STORED AS SCD TYPE 2 TRACK HISTORY ON {}", SPELLINGS[list])),
            self.ignore.map(|list| format!("IGNORE NULL UPDATES ON {}", SPELLINGS[list])),
            self.truncates.then(|| "APPLY AS TRUNCATE WHEN op = 'Truncate'".to_owned()),
            self.deletes.then(|| "APPLY AS DELETE WHEN op = 'Delete'".to_owned()),
            self.filters.then(|| "WHERE wanted".to_owned()),
        ];
        format!(
            "CREATE STREAMING TABLE {name} {layout};
             APPLY CHANGES INTO {name} FROM (SELECT * FROM STREAM ev WITH (maxFilesPerTrigger = {files_in_a_batch}))
             KEYS (k) SEQUENCE BY seq COLUMNS k, a, s {};\n",
            Vec::from_iter(clauses.into_iter().flatten()).join(" ")
        )
    }

    fn expected(&self, events: &[(Event, bool)]) -> Vec<Vec<String>> {
        let as_seen = |(event, _): &(Event, bool)| {
            let is_applied = (event.op == Op::Delete && self.deletes) || (event.op == Op::Truncate && self.truncates);
            Event { op: if is_applied { event.op } else { Op::Upsert }, ignores_nulls: self.ignore.is_some(), ..*event }
        };
        let seen: Vec<_> = events.iter().filter(|(_, wanted)| *wanted || !self.filters).map(as_seen).collect();
        let clauses =
            Clauses { history: self.track.map(|list| LISTS[list]), ignorable: LISTS[self.ignore.unwrap_or(0)] };
        let mut rows: Vec<_> = model::table(clauses, &seen).iter().map(|row| row.cells(self.track.is_some())).collect();
        rows.sort();
        rows
    }
}

/// Each with whether WHERE lets it through. They come roughly in order, so that the early batches do not decide everything.
fn events(random: &mut StdRng) -> Vec<(Event, bool)> {
    let mut events: Vec<_> = (0..260).map(|_| (model::random_event(random, 24, 16), random.random_bool(0.9))).collect();
    // A delete without a sequence takes its place from its arrival, which the model of sequences does not know.
    events.retain(|(event, _)| event.op != Op::Delete || event.sequence.is_some());
    for sequence in [2, 5, 5, 8] {
        events.push((Event { op: Op::Truncate, sequence: Some(sequence), ..events[0].0 }, true));
    }
    events.extend_from_within(..56);
    events.shuffle(random);
    events.sort_by_cached_key(|(event, _)| event.sequence.unwrap_or(0) + random.random_range(0..14));
    events
}

fn line((event, wanted): &(Event, bool)) -> String {
    let s = event.values.s.map(|(x, y)| json!({"x": x, "y": y}));
    let op = format!("{:?}", event.op);
    format!(
        "{}\n",
        json!({"op": op, "k": event.key, "seq": event.sequence, "a": event.values.a, "s": s, "wanted": wanted})
    )
}

/// `ALLUVIUM_TEST_SEED` tries other events.
#[test]
fn every_combination_of_clauses_equals_the_model() {
    let seed = std::env::var("ALLUVIUM_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let random = &mut StdRng::seed_from_u64(seed);
    let (targets, events) = (targets(random), events(random));
    let project = Project::new(&targets.iter().fold(BRONZE.to_owned(), |sql, target| sql + &target.sql()));

    let mut landed = 0;
    for run in events.chunks(80) {
        for file in run.chunks(20) {
            project.land(&format!("{landed:04}.json"), String::from_iter(file.iter().map(line)));
            landed += file.len();
        }
        project.run(&[]);
        for target in &targets {
            let mut rows = project.table(&target.name).rows;
            rows.sort();
            assert_eq!(rows, target.expected(&events[..landed]), "seed {seed}, after {landed} events: {target:?}");
        }
    }
    let compacted = targets.iter().filter(|target| super::commits(&project, &target.name, "OPTIMIZE") > 0);
    assert!(compacted.count() >= 3, "too few tables were compacted");
}
