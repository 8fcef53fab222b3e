//! One batch of REPLACE USING: each key keeps the rows with its highest sequence.
//!
//! The batch is sorted by key, highest sequence first, and is then taken a chunk at a time. For each, the target's keys and
//! sequences are scanned, in the pages that can hold those keys. A key may have any number of rows.

use std::cmp::Ordering;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::{Batches, Result, rows};
use alluvium_delta::{Bound, DataFile, Editor, Lookup};
use alluvium_flow::Isolation;
use alluvium_flow::position::FlowState;
use alluvium_sql::{Compiled, RowScope};
use alluvium_syntax::{Name, Replace};
use alluvium_worker::{Completer, Declared, FlowJob, Mode, Outcome, Rules};
use arrow::array::RecordBatch;
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{OwnedRow, RowConverter, Rows, SortField};
use foldhash::HashMap;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::changes::target::{find, has_order};
use crate::chunks::Chunks;
use crate::sorter::Sorter;

const ORDER: &str = "__alluvium_order";

/// Turns the keys and the sequence of rows into bytes that compare as they do. A higher sequence gives lower bytes.
struct Encoder {
    /// The table's key columns, and then the sequence.
    columns: SchemaRef,
    values: Vec<Compiled>,
    keys: RowConverter,
    sequence: RowConverter,
}

impl Encoder {
    fn new(job: &FlowJob, clauses: &Replace, table: &SchemaRef) -> Result<Self> {
        let place = |name: &Name| {
            let place = find(name, table)?;
            let data_type = table.field(place).data_type();
            has_order(data_type).then_some(place).ok_or_else(|| {
                name.span.error(format!("`{name}` is {}, which has no order", rows::type_name(data_type)))
            })
        };
        let named = || clauses.keys.iter().chain([&clauses.sequence]);
        if let Some(twice) = named().duplicates_by(|name| place(name).ok()).find(|name| place(name).is_ok()) {
            return Err(twice.span.error(format!("`{twice}` is named twice")));
        }
        let columns = Arc::new(table.project(&named().map(place).collect::<Result<Vec<_>>>()?)?);
        let scope = RowScope::new(job.env, &columns);
        let values =
            (0..columns.fields().len()).map(|place| scope.column(place).as_key()).collect::<Result<Vec<_>>>()?;
        let mut types = values.iter().map(|value| value.data_type.clone()).collect_vec();
        let highest_first = SortField::new_with_options(
            types.pop().unwrap_or(DataType::Null),
            SortOptions { descending: true, nulls_first: false },
        );
        Ok(Self {
            values: values.iter().map(|value| scope.compile(value)).collect::<Result<_>>()?,
            keys: RowConverter::new(types.into_iter().map(SortField::new).collect())?,
            sequence: RowConverter::new(vec![highest_first])?,
            columns,
        })
    }

    fn encode(&self, rows: &RecordBatch) -> Result<(Rows, Rows)> {
        let own = rows::conform_batch(rows, &self.columns)?;
        let values = self.values.iter().map(|value| value.evaluate(&own)).collect::<Result<Vec<_>>>()?;
        let (keys, sequence) = values.split_at(values.len() - 1);
        Ok((self.keys.convert_columns(keys)?, self.sequence.convert_columns(sequence)?))
    }

    /// The pages that can hold these rows' keys. A value that is not its own key, as under a collation, could be in any.
    fn bounds(&self, rows: &RecordBatch) -> Result<Vec<Bound>> {
        let own = rows::conform_batch(rows, &self.columns)?;
        let keys = self.columns.fields().iter().zip(own.columns()).take(self.values.len() - 1);
        let plain = keys.filter(|(field, _)| field.metadata().is_empty() && !field.data_type().is_floating());
        Ok(plain.filter_map(|(field, values)| Bound::any_of(field.name(), values)).collect())
    }
}

pub(crate) fn check(job: &FlowJob, clauses: &Replace, source: &SchemaRef) -> Result<Declared> {
    let declared = Declared::new(job, source, Mode::Append)?;
    clauses.keys.iter().chain([&clauses.sequence]).try_for_each(|name| find(name, source).map(drop))?;
    Encoder::new(job, clauses, &declared.shape.schema).map(|_| declared)
}

pub(crate) async fn run(
    job: &FlowJob,
    clauses: &Replace,
    after: FlowState,
    source: SchemaRef,
    mut rows: Batches,
) -> Result<Outcome> {
    let mut declared = check(job, clauses, &source)?;
    if declared.widened {
        return declared.widen_for(job, None).await;
    }
    let (shape, encoder) = (declared.shape.clone(), Encoder::new(job, clauses, &declared.shape.schema)?);
    let mut rules = Rules::new(job, &job.dataset().clauses.expectations, &source, Mode::Append)?;
    let mut completer = Completer::new(job.env, &shape, &declared.state, &source)?;
    let own = shape.schema.fields().iter().map(|field| field.as_ref().clone());
    let ordered = rows::schema(own.chain([rows::field(ORDER, DataType::Binary)]));
    let mut sorter = Sorter::new(ordered.clone(), vec![shape.columns.len()], job.worker.resources.buffer_bytes)?;
    let mut input_rows = 0;
    while let Some(batch) = rows.try_next().await? {
        input_rows += batch.num_rows() as u64;
        let batch = crate::without_empty_partitions(
            completer.complete_exactly(&rules.apply(batch).await?)?,
            &shape.partition_columns,
        )?;
        let (keys, sequences) = encoder.encode(&batch)?;
        let order = keys.iter().zip(&sequences).map(|(key, sequence)| Some([key.data(), sequence.data()].concat()));
        sorter.push(rows::with_column(&batch, ORDER, Arc::new(order.collect::<arrow::array::BinaryArray>()))?).await?;
    }

    let mut layout = declared.layout(job)?;
    layout.keys = encoder.columns.fields().iter().take(clauses.keys.len()).map(|field| field.name().clone()).collect();
    let (reader, files) =
        (job.reader(&shape), job.snapshot.as_ref().map(|snapshot| snapshot.files()).unwrap_or_default());
    let editor = Editor::new(reader.clone(), layout);
    let mut replacer = Replacer { editor, stored: Lookup { reader, files }, encoder: Arc::new(encoder), last: None };
    let mut chunks = Chunks::new(job, ordered, sorter.finish().await?);
    while let Some(chunk) = chunks.next().await? {
        replacer.take(&chunk).await?;
    }
    for part in replacer.editor.deleted().into_iter().filter(|_| shape.has_change_feed()) {
        let mut gone = replacer.stored.reader.read(vec![part], shape.schema.clone(), Vec::new());
        while let Some(batch) = gone.try_next().await? {
            replacer.editor.publish(&batch, "delete").await?;
        }
    }

    declared.state.identities = completer.identities;
    let mut change = declared.change(job, "MERGE", Isolation::Table);
    change.take_in(replacer.editor.finish().await?);
    change.flow = job.moving_to(after);
    let report =
        v1::Report { strategy: "merge".to_owned(), input_rows, dropped_rows: rules.dropped, ..Default::default() };
    rules.finish(&mut change).await?;
    Ok(job.outcome(Some(change), report))
}

struct Replacer {
    stored: Lookup,
    editor: Editor,
    encoder: Arc<Encoder>,
    /// The last key of the chunk before, and its highest sequence in the batch.
    last: Option<(OwnedRow, OwnedRow)>,
}

impl Replacer {
    async fn take(&mut self, chunk: &RecordBatch) -> Result<()> {
        let (keys, sequences) = self.encoder.encode(chunk)?;
        // For each key, its number and its highest new sequence.
        let mut highest = HashMap::<Box<[u8]>, (usize, OwnedRow)>::default();
        highest.extend(self.last.take().map(|(key, sequence)| (key.as_ref().into(), (0, sequence))));
        for (key, sequence) in keys.iter().zip(&sequences) {
            if !highest.contains_key(key.data()) {
                highest.insert(key.data().into(), (highest.len(), sequence.owned()));
            }
        }
        let highest = Arc::new(highest);
        let (encoder, wanted) = (self.encoder.clone(), highest.clone());
        let compare = move |_: &DataFile, stored: &RecordBatch| {
            let (keys, sequences) = encoder.encode(stored)?;
            let order =
                |row| wanted.get(keys.row(row).data()).map(|(key, new)| (*key, sequences.row(row).cmp(&new.row())));
            Ok((0..stored.num_rows()).filter_map(|row| Some((row, order(row)?))).collect())
        };
        let mut found = self.stored.find(&self.encoder.columns, &self.encoder.bounds(chunk)?, compare)?;
        // Whether the table has a higher sequence.
        let mut is_late = vec![false; highest.len()];
        while let Some(rows) = found.try_next().await? {
            for (place, (key, order)) in rows {
                is_late[key] |= order == Ordering::Less;
                if order == Ordering::Greater {
                    self.editor.delete(self.stored.file(place), [place.position]);
                }
            }
        }
        let stays = keys.iter().zip(&sequences).map(|(key, own)| {
            let (key, new) = &highest[key.data()];
            Some(new.row() == own && !is_late[*key])
        });
        let new = filter_record_batch(chunk, &stays.collect())?;
        self.editor.insert(&new).await?;
        self.editor.publish(&new, "insert").await?;
        if let Some(key) = keys.iter().next_back() {
            self.last = Some((key.owned(), highest[key.data()].1.clone()));
        }
        Ok(())
    }
}
