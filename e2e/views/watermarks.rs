//! Sessions and outer joins under a watermark, against a model. Rows come out of order and late, and runs are killed.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::seeds;
use crate::harness::Project;

const DELAY: i64 = 10;
const GAP: i64 = 4;
/// A right row matches a left one with its key from the same second to this many later.
const SPAN: i64 = 6;

#[derive(Clone, Copy)]
struct Event {
    id: i64,
    key: i64,
    time: i64,
}

/// What each table should hold, with -1 for NULL.
#[derive(Default)]
struct Model {
    watermark: Option<i64>,
    newest: [Option<i64>; 2],
    left: Vec<Event>,
    right: Vec<Event>,
    joined: Vec<Vec<i64>>,
    unmatched: Vec<Vec<i64>>,
    open: Vec<Event>,
    sessions: Vec<Vec<i64>>,
}

fn matches(left: &Event, right: &Event) -> bool {
    left.key == right.key && (left.time..=left.time + SPAN).contains(&right.time)
}

impl Model {
    fn take(&mut self, new: [Vec<Event>; 2]) {
        let (then, own_then) = (self.watermark, self.newest[0].map(|newest| newest - DELAY));
        for (newest, events) in self.newest.iter_mut().zip(&new) {
            *newest = events.iter().map(|event| event.time).max().max(*newest);
        }
        self.watermark = self.newest[0].min(self.newest[1]).map(|newest| newest - DELAY);
        let is_past = |left: &Event, watermark: Option<i64>| Some(left.time + SPAN) < watermark;

        let (old_left, old_right) = (self.left.len(), self.right.len());
        self.left.extend(new[0].iter().filter(|left| !is_past(left, then)));
        self.right.extend(&new[1]);
        for (place, left) in self.left.iter().enumerate().filter(|(_, left)| !is_past(left, then)) {
            let unseen = &self.right[if place < old_left { old_right } else { 0 }..];
            self.joined.extend(unseen.iter().filter(|right| matches(left, right)).map(|right| vec![left.id, right.id]));
            if is_past(left, self.watermark) && !self.right.iter().any(|right| matches(left, right)) {
                self.joined.push(vec![left.id, -1]);
                self.unmatched.push(vec![left.id]);
            }
        }

        self.open.extend(new[0].iter().filter(|event| Some(event.time + GAP) > own_then));
        self.open.sort_by_key(|event| (event.key, event.time));
        for session in std::mem::take(&mut self.open).chunk_by(|a, b| a.key == b.key && b.time <= a.time + GAP) {
            let end = session[session.len() - 1].time + GAP;
            if Some(end) <= self.newest[0].map(|newest| newest - DELAY) {
                self.sessions.push(vec![session[0].key, session[0].time, end, session.len() as i64]);
            } else {
                self.open.extend(session);
            }
        }
    }
}

#[track_caller]
fn assert_holds(project: &Project, table: &str, expected: &[Vec<i64>]) {
    let number = |cell: &String| cell.parse().unwrap_or(-1);
    let mut found: Vec<Vec<i64>> =
        project.table(table).rows.iter().map(|row| row.iter().map(number).collect()).collect();
    let mut expected = expected.to_vec();
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "{table}");
}

#[test]
fn sessions_and_unmatched_rows_are_appended_once() {
    let [l, r] = ["l", "r"].map(|name| format!("STREAM({name}) WATERMARK ts DELAY OF INTERVAL {DELAY} SECONDS {name}"));
    let on = format!("ON l.key = r.key AND r.ts BETWEEN l.ts AND l.ts + INTERVAL {SPAN} SECONDS");
    let mut pipeline = format!(
        "CREATE STREAMING TABLE joined AS SELECT l.id, r.id AS other FROM {l} LEFT JOIN {r} {on};
        CREATE STREAMING TABLE unmatched AS SELECT l.id FROM {l} LEFT ANTI JOIN {r} {on};
        CREATE STREAMING TABLE both AS SELECT l.id, r.id AS other FROM {l} FULL JOIN {r} {on};
        CREATE STREAMING TABLE sessions AS SELECT key, bigint(session_window.start) AS start, bigint(session_window.end) AS end,
          count(*) AS n FROM {l} GROUP BY key, session_window(ts, '{GAP} seconds');"
    );
    // A stream stops at a table that has revised a row.
    for table in ["joined", "unmatched", "both", "sessions"] {
        pipeline += &format!("CREATE STREAMING TABLE after_{table} AS SELECT * FROM STREAM({table});");
    }
    for seed in seeds(0..2) {
        let (random, project, mut model) =
            (&mut StdRng::seed_from_u64(seed), Project::new(&pipeline), Model::default());
        project.sql(
            "CREATE TABLE l (id BIGINT, key INT, ts TIMESTAMP); CREATE TABLE r (id BIGINT, key INT, ts TIMESTAMP)",
        );
        let (mut ids, mut prompt) = (0.., Vec::new());
        for round in 0..8 {
            let new = ["l", "r"].map(|table| {
                let event = |_| Event { id: ids.next().unwrap(), key: 0, time: 0 };
                let mut events: Vec<_> = (0..random.random_range(0..9)).map(event).collect();
                for event in &mut events {
                    let lag = if random.random_bool(0.2) { 30 } else { 8 };
                    (event.key, event.time) =
                        (random.random_range(0..3), 100 + round * 7 - random.random_range(0..lag));
                }
                let values: Vec<_> =
                    events.iter().map(|Event { id, key, time }| format!("({id}, {key}, timestamp({time}))")).collect();
                if !values.is_empty() {
                    project.sql(&format!("INSERT INTO {table} VALUES {}", values.join(",")));
                }
                events
            });
            prompt.extend(new.iter().flatten().filter(|event| Some(event.time) >= model.watermark).copied());
            model.take(new);
            if random.random_bool(0.3) {
                let run = project.start(&[]);
                std::thread::sleep(std::time::Duration::from_millis(random.random_range(0..400)));
                run.kill();
            }
            project.run(&[]);
            assert_holds(&project, "after_joined", &model.joined);
            assert_holds(&project, "after_unmatched", &model.unmatched);
            assert_holds(&project, "after_sessions", &model.sessions);
        }
        // In a full join, a row that was not late is there with its partners or once without any.
        let both = project.table("after_both").rows;
        for event in prompt.iter().filter(|event| Some(event.time + SPAN) < model.watermark) {
            let own: Vec<_> = both.iter().filter(|row| row.contains(&event.id.to_string())).collect();
            let is_alone = |row: &&Vec<String>| row.iter().any(|cell| cell.parse::<i64>().is_err());
            assert!(own.len() == 1 || (!own.is_empty() && !own.iter().any(is_alone)), "{}: {own:?}", event.id);
        }
    }
}
