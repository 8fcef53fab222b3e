//! The rules of APPLY CHANGES, written the plain, slow way: every result is made anew from all the events there have been.
//! It shares nothing with the real rules. The end-to-end tests use it too.

use std::collections::BTreeSet;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Upsert,
    Delete,
    Truncate,
}

/// The columns `a STRING` and `s STRUCT<x: INT, y: STRING>`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Values {
    pub a: Option<&'static str>,
    pub s: Option<(Option<i32>, Option<&'static str>)>,
}

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub op: Op,
    pub key: Option<i32>,
    pub sequence: Option<i32>,
    pub values: Values,
    pub ignores_nulls: bool,
    pub loses_ties: bool,
}

/// Some of the two columns.
#[derive(Debug, Clone, Copy)]
pub struct Columns {
    pub a: bool,
    pub s: bool,
}

pub const LISTS: [Columns; 3] =
    [Columns { a: true, s: true }, Columns { a: true, s: false }, Columns { a: false, s: true }];

#[derive(Debug, Clone, Copy)]
pub struct Clauses {
    /// The tracked columns, in type 2.
    pub history: Option<Columns>,
    pub ignorable: Columns,
}

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub key: Option<i32>,
    pub values: Values,
    pub start: Option<i32>,
    pub end: Option<i32>,
}

/// Few different values, so that ties, repeats and unchanged events are common.
pub fn random_event(random: &mut StdRng, keys: i32, sequences: i32) -> Event {
    let text =
        |random: &mut StdRng| *[Some("p"), Some("p"), Some("q"), None, None, Some(UNAVAILABLE)].choose(random).unwrap();
    let number = |random: &mut StdRng, count| Some(random.random_range(0..count)).filter(|number| *number > 0);
    let values = Values { a: text(random), s: random.random_bool(0.6).then(|| (number(random, 3), text(random))) };
    let op = if random.random_bool(0.2) { Op::Delete } else { Op::Upsert };
    Event {
        op,
        key: number(random, keys),
        sequence: number(random, sequences),
        values,
        ignores_nulls: false,
        loses_ties: false,
    }
}

/// `events` are in order of arrival.
pub fn table(clauses: Clauses, events: &[Event]) -> Vec<Row> {
    let mut events = events.to_vec();
    events.sort_by_key(|event| (event.sequence, !event.loses_ties));
    let events = &events[events.iter().rposition(|event| event.op == Op::Truncate).map_or(0, |last| last + 1)..];
    let keys: BTreeSet<_> = events.iter().map(|event| event.key).collect();
    keys.into_iter().flat_map(|key| rows_of(clauses, key, events)).collect()
}

fn rows_of(clauses: Clauses, key: Option<i32>, events: &[Event]) -> Vec<Row> {
    let mut states: Vec<(Option<i32>, Option<Values>)> = Vec::new();
    for event in events.iter().filter(|event| event.key == key) {
        let before = states.last().and_then(|(_, values)| *values).unwrap_or_default();
        states.pop_if(|(sequence, _)| *sequence == event.sequence);
        states.push((event.sequence, (event.op == Op::Upsert).then(|| inherit(clauses, event, before))));
    }
    let Some(tracked) = clauses.history else {
        return Vec::from_iter(
            states.last().and_then(|(_, values)| Some(Row { key, values: (*values)?, start: None, end: None })),
        );
    };
    let mut rows: Vec<Row> = Vec::new();
    for (sequence, values) in states {
        let is_same =
            |row: &Row, new: Values| (!tracked.a || row.values.a == new.a) && (!tracked.s || row.values.s == new.s);
        match (rows.last_mut().filter(|row| row.end.is_none()), values) {
            (Some(open), Some(values)) if is_same(open, values) => open.values = values,
            (open, values) => {
                open.into_iter().for_each(|open| open.end = sequence);
                rows.extend(values.map(|values| Row { key, values, start: sequence, end: None }));
            }
        }
    }
    rows
}

fn inherit(clauses: Clauses, event: &Event, before: Values) -> Values {
    let (in_a, in_s) = (event.ignores_nulls && clauses.ignorable.a, event.ignores_nulls && clauses.ignorable.s);
    let text = |own: Option<&'static str>, before, ignores: bool| {
        if own == Some(UNAVAILABLE) || (ignores && own.is_none()) { before } else { own }
    };
    let (x_before, y_before) = before.s.unwrap_or_default();
    let s = event.values.s.map(|(x, y)| (x.or(x_before.filter(|_| in_s)), text(y, y_before, in_s)));
    Values { a: text(event.values.a, before.a, in_a), s: s.or(before.s.filter(|_| in_s)) }
}

impl Row {
    /// The columns `k`, `a` and `s`, and in type 2 the bounds.
    pub fn cells(&self, history: bool) -> Vec<String> {
        let s = self.values.s.map(|(x, y)| format!("{{{}, {}}}", cell(x), cell(y)));
        let bounds = [cell(self.start), cell(self.end)].into_iter().filter(|_| history);
        [cell(self.key), cell(self.values.a), cell(s)].into_iter().chain(bounds).collect()
    }
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}
