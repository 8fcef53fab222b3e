//! The rules against a slow model of them, over seeded events. The stored rows are two batches in memory.

mod model;

use std::sync::Arc;

use alluvium_core::rows;
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int8Array, Int32Array, Int64Array, RecordBatch, StringArray, StructArray,
    UInt32Array,
};
use arrow::compute::{SortColumn, concat_batches, filter_record_batch, lexsort_to_indices, take_record_batch};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::util::display::array_value_to_string;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use self::model::{Clauses, Columns, Event, LISTS, Op};
use crate::{
    ARRIVAL, END_AT, Events, Hit, KIND, Keys, Kind, Model, Need, SEQUENCE, START_AT, Snapshots, Stored, Truncate,
};

const CASES: u64 = 600;

struct Table {
    clauses: Clauses,
    /// The column `s` has appeared.
    is_wide: bool,
    visible: RecordBatch,
    remembered: RecordBatch,
    truncate: Option<Truncate>,
}

fn to_rows(events: &[Event]) -> RecordBatch {
    let numbers =
        |value: fn(&Event) -> Option<i32>| Arc::new(events.iter().map(value).collect::<Int32Array>()) as ArrayRef;
    let texts = |value: fn(&Event) -> Option<&'static str>| {
        Arc::new(events.iter().map(value).collect::<StringArray>()) as ArrayRef
    };
    let fields = vec![rows::field("x", DataType::Int32), rows::field("y", DataType::Utf8)];
    let present = events.iter().map(|event| event.values.s.is_some()).collect();
    let s = StructArray::new(fields.into(), vec![numbers(|e| e.values.s?.0), texts(|e| e.values.s?.1)], Some(present));
    let kind = |event: &Event| match event.op {
        Op::Upsert => Kind::IGNORES_NULLS.when(event.ignores_nulls) | Kind::LOSES_TIES.when(event.loses_ties),
        Op::Delete => Kind::DELETE | Kind::LOSES_TIES.when(event.loses_ties),
        Op::Truncate => Kind::TOUCH,
    };
    let columns = [
        ("k", numbers(|event| event.key)),
        ("a", texts(|event| event.values.a)),
        ("s", Arc::new(s)),
        (SEQUENCE, numbers(|event| event.sequence)),
        (KIND, Arc::new(Int8Array::from_iter_values(events.iter().map(|event| kind(event).0)))),
        (ARRIVAL, Arc::new(Int64Array::from_iter_values(0..events.len() as i64))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap()
}

fn join(schema: &SchemaRef, parts: &[&RecordBatch]) -> RecordBatch {
    concat_batches(schema, &parts.iter().map(|part| rows::conform_batch(part, schema).unwrap()).collect::<Vec<_>>())
        .unwrap()
}

fn pick(rows: &RecordBatch, indices: impl Iterator<Item = usize>) -> RecordBatch {
    take_record_batch(rows, &UInt32Array::from_iter_values(indices.map(|index| index as u32))).unwrap()
}

fn column(rows: &RecordBatch, name: &str) -> ArrayRef {
    rows::column(rows, name).unwrap().clone()
}

impl Table {
    fn new(clauses: Clauses) -> Self {
        let bounded = [START_AT, END_AT]
            .iter()
            .fold(to_rows(&[]), |rows, name| rows::with_column(&rows, name, column(&rows, SEQUENCE)).unwrap());
        Self { clauses, is_wide: true, visible: bounded.clone(), remembered: bounded, truncate: None }
    }

    fn model(&self, versions: Option<(Vec<i32>, bool)>) -> Model {
        let width = 2 + usize::from(self.is_wide);
        let places = |columns: Columns| (1..width).filter(|place| [columns.a, columns.s][place - 1]).collect();
        Model {
            payload: Arc::new(self.visible.schema().project(&Vec::from_iter(0..width)).unwrap()),
            keys: vec![0],
            is_exact: false,
            history: self.clauses.history.is_some(),
            tracked: self.clauses.history.map(places).unwrap_or_default(),
            ignorable: places(self.clauses.ignorable),
            truncated: self
                .truncate
                .clone()
                .filter(|truncate| truncate.arrival.is_some())
                .map(|truncate| truncate.sequence),
            snapshots: versions.map(|(versions, shared)| Snapshots {
                versions: Arc::new(Int32Array::from(versions)),
                shared,
                are_whole: true,
            }),
        }
    }

    /// Returns how many stored rows were read in full, and how many were removed or added.
    fn apply(&mut self, batch: &[Event], versions: Option<(Vec<i32>, bool)>) -> (usize, usize) {
        let (rows, stored) = (to_rows(batch), join(&self.visible.schema(), &[&self.visible, &self.remembered]));
        let truncates: BooleanArray = batch.iter().map(|event| event.op == Op::Truncate).collect::<Vec<_>>().into();
        let known =
            self.truncate.take().map(|known| Truncate::decode(&known.encode().unwrap(), &DataType::Int32).unwrap());
        self.truncate = Truncate::latest(known, &column(&rows, SEQUENCE), truncates.values(), 0).unwrap();
        let model = self.model(versions);

        let touched = match &self.truncate {
            Some(truncate) if model.truncated.is_some() => {
                filter_record_batch(&stored, &truncate.discards(&column(&stored, SEQUENCE)).unwrap()).unwrap()
            }
            _ => self.visible.slice(0, if model.snapshots.is_some() { self.visible.num_rows() } else { 0 }),
        };
        let kinds = Arc::new(Int8Array::from_value(Kind::TOUCH.0, touched.num_rows()));
        let touches = rows::with_column(&touched.project(&[0]).unwrap(), KIND, kinds).unwrap();
        let mut rows = join(
            &rows.schema(),
            &[&filter_record_batch(&rows, &arrow::compute::not(&truncates).unwrap()).unwrap(), &touches],
        );
        if let Some(truncate) = &self.truncate {
            rows = filter_record_batch(&rows, &truncate.spares(&rows).unwrap()).unwrap();
        }
        let order = ["k", SEQUENCE, ARRIVAL].map(|name| SortColumn { values: column(&rows, name), options: None });
        let events =
            Events::new(&model, take_record_batch(&rows, &lexsort_to_indices(&order, None).unwrap()).unwrap()).unwrap();
        self.edit(&model, &events, &stored)
    }

    fn edit(&mut self, model: &Model, events: &Events, stored: &RecordBatch) -> (usize, usize) {
        let shown = self.visible.num_rows();
        let mut found = events.keys(model).unwrap().find(&[column(stored, "k")], false).unwrap();
        found.sort_by_key(|(_, key)| *key);
        let hits: Vec<_> =
            found.iter().map(|(row, key)| Hit { key: *key, visible: *row < shown, sequence: Some(*row) }).collect();
        let needs = crate::needs(model, events, &hits, &column(stored, SEQUENCE)).unwrap();
        let with = |wanted| hits.iter().zip(&needs).filter(move |(_, need)| **need == wanted).map(|(hit, _)| *hit);

        let read: Vec<_> = with(Need::Values).collect();
        let loaded = Stored { rows: pick(stored, read.iter().filter_map(|hit| hit.sequence)), hits: read.clone() };
        let edits = crate::apply(model, events, &loaded).unwrap();
        assert_eq!(edits.duplicate, None);
        assert_eq!(
            edits.removed.iter().filter(|(_, is_replaced)| *is_replaced).count(),
            edits.replaced.iter().flatten().count()
        );
        let gone = with(Need::Superseded).chain(edits.removed.iter().map(|(row, _)| read[*row]));
        let gone: Vec<_> = gone.filter_map(|hit| hit.sequence).collect();
        let left = |rows: std::ops::Range<usize>| pick(stored, rows.filter(|row| !gone.contains(row)));
        self.visible = join(&stored.schema(), &[&left(0..shown), &edits.shown]);
        self.remembered =
            join(&stored.schema(), &[&left(shown..stored.num_rows()), &edits.remembered, &edits.tombstones]);
        (read.len(), gone.len() + edits.shown.num_rows() + edits.remembered.num_rows() + edits.tombstones.num_rows())
    }

    #[track_caller]
    fn check(&self, events: &[Event], seed: u64) {
        fn cell(values: &ArrayRef, row: usize) -> String {
            match values.as_struct_opt() {
                _ if values.is_null(row) => "NULL".to_owned(),
                Some(s) => format!("{{{}, {}}}", cell(s.column(0), row), cell(s.column(1), row)),
                None => array_value_to_string(values, row).unwrap(),
            }
        }
        let history = self.clauses.history.is_some();
        let names = &["k", "a", "s", START_AT, END_AT][..if history { 5 } else { 3 }];
        let cells = |row| names.iter().map(|name| cell(&column(&self.visible, name), row)).collect();
        let mut found: Vec<Vec<_>> = (0..self.visible.num_rows()).map(cells).collect();
        let mut wanted: Vec<_> = model::table(self.clauses, events).iter().map(|row| row.cells(history)).collect();
        found.sort();
        wanted.sort();
        assert_eq!(found, wanted, "seed {seed}, {:?}, after {events:#?}", self.clauses);
    }
}

fn random_clauses(random: &mut StdRng) -> Clauses {
    Clauses {
        history: LISTS.choose(random).copied().filter(|_| random.random()),
        ignorable: *LISTS.choose(random).unwrap(),
    }
}

#[test]
fn events_in_any_order_and_any_batches_give_the_models_rows() {
    for seed in 0..CASES {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut table, mut all) = (Table::new(random_clauses(random)), Vec::<Event>::new());
        let (ignoring, widens_at) = (*[0.0, 0.5, 1.0].choose(random).unwrap(), random.random_range(-8..8));
        let sequences = *[4, 12].choose(random).unwrap();
        for number in 0..10 {
            // Each batch comes from one flow, which ignores NULLs or does not.
            let (ignores_nulls, loses_ties, first) =
                (random.random_bool(ignoring), random.random_bool(0.15), all.len());
            table.is_wide = number >= widens_at;
            for _ in 0..random.random_range(1..5) {
                let repeated = all.choose(random).copied().filter(|_| random.random_bool(0.2));
                let mut event = Event {
                    ignores_nulls,
                    loses_ties,
                    ..repeated.unwrap_or_else(|| model::random_event(random, 2, sequences))
                };
                event.values.s = event.values.s.filter(|_| table.is_wide);
                if table.clauses.history.is_none() && random.random_bool(0.04) {
                    event.op = Op::Truncate;
                }
                // A full load has each key once, and no truncate.
                let is_twice = all
                    .iter()
                    .any(|other| other.loses_ties && (other.key, other.sequence) == (event.key, event.sequence));
                all.extend((!loses_ties || (!is_twice && event.op != Op::Truncate)).then_some(event));
            }
            table.apply(&all[first..], None);
            table.check(&all, seed);
        }
    }
}

#[test]
fn snapshots_give_the_rows_of_the_events_that_they_imply() {
    for seed in 0..CASES / 4 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (mut table, mut all, shared) = (Table::new(random_clauses(random)), Vec::new(), random.random());
        for batch in 0..5 {
            let (versions, first) = (Vec::from_iter(batch * 10..batch * 10 + random.random_range(1..4)), all.len());
            for (version, key) in
                versions.iter().flat_map(|version| [None, Some(1), Some(2)].map(|key| (*version, key)))
            {
                all.push(Event { key, sequence: Some(version), ..model::random_event(random, 1, 1) });
            }
            let present: Vec<_> = all[first..].iter().filter(|event| event.op == Op::Upsert).copied().collect();
            table.apply(&present, Some((versions, shared)));
            table.check(&all, seed);
            assert!(shared || table.remembered.num_rows() == 0);
        }
    }
}

fn upsert(sequence: i32, a: &'static str) -> Event {
    let values = model::Values { a: Some(a), s: None };
    Event { op: Op::Upsert, key: Some(1), sequence: Some(sequence), values, ignores_nulls: false, loses_ties: false }
}

#[test]
fn an_event_for_a_long_history_reads_and_writes_only_its_end() {
    let mut table = Table::new(Clauses { history: Some(LISTS[0]), ignorable: LISTS[0] });
    table.apply(&Vec::from_iter((0..1000).map(|sequence| upsert(sequence, ["p", "q"][sequence as usize % 2]))), None);
    assert_eq!(table.apply(&[upsert(1000, "p")], None), (1, 3));
    assert_eq!(table.apply(&[upsert(1001, "p")], None), (1, 1));
    assert_eq!(table.apply(&[upsert(10, "p")], None).1, 0);
}

#[test]
fn type_1_keeps_only_the_events_that_give_a_value() {
    let mut table = Table::new(Clauses { history: None, ignorable: LISTS[0] });
    for sequence in 0..50 {
        assert_eq!(table.apply(&[upsert(sequence, "p")], None).0, 0);
    }
    assert_eq!((table.visible.num_rows(), table.remembered.num_rows()), (1, 0));
    for sequence in 50..100 {
        table.apply(&[Event { ignores_nulls: true, values: Default::default(), ..upsert(sequence, "") }], None);
    }
    assert_eq!((table.visible.num_rows(), table.remembered.num_rows()), (1, 1));
}

#[test]
fn rows_that_a_statement_deleted_stay_deleted() {
    let history = Clauses { history: Some(LISTS[0]), ignorable: LISTS[0] };
    let mut table = Table::new(history);
    table.apply(&[upsert(1, "p"), upsert(3, "q"), upsert(4, "q")], None);
    table.visible = table.visible.slice(0, 1);
    table.apply(&[upsert(9, "p")], None);
    table.check(&[upsert(1, "p"), Event { op: Op::Delete, ..upsert(3, "") }, upsert(9, "p")], 0);

    let partial = |sequence| Event { ignores_nulls: true, values: Default::default(), ..upsert(sequence, "") };
    let mut table = Table::new(Clauses { history: None, ..history });
    table.apply(&[upsert(1, "p"), partial(2)], None);
    table.visible = table.visible.slice(0, 0);
    table.apply(&[partial(3)], None);
    table.check(&[partial(3)], 0);
}

#[test]
fn a_search_of_sorted_rows_finds_what_a_search_of_any_rows_does() {
    let random = &mut StdRng::seed_from_u64(0);
    for _ in 0..500 {
        let mut sorted = |count| {
            let mut values = Vec::from_iter(
                (0..random.random_range(0..count)).map(|_| Some(random.random_range(0..40)).filter(|n| *n > 0)),
            );
            values.sort();
            values
        };
        let (mut keys, rows) = (sorted(20), sorted(100));
        keys.dedup();
        let wanted: Vec<_> =
            rows.iter().enumerate().filter_map(|(row, value)| Some((row, keys.binary_search(value).ok()?))).collect();
        let (keys, rows) =
            (Keys(vec![Arc::new(Int32Array::from(keys))]), [Arc::new(Int32Array::from(rows)) as ArrayRef]);
        assert_eq!(keys.find(&rows, true).unwrap(), wanted);
        assert_eq!(keys.find(&rows, false).unwrap(), wanted);
    }
}
