//! From the source's rows to events: what is filtered out, set aside or dropped, and what kind each of the rest is.

use std::sync::Arc;

use alluvium_cdc::{KIND, Kind, Truncate};
use alluvium_core::Result;
use alluvium_core::rows::{self, Pairing};
use alluvium_flow::Change;
use alluvium_flow::state::{Memory, State};
use alluvium_sql::{Compiled, RowScope};
use alluvium_syntax::{ApplyChanges, Expr};
use alluvium_worker::{Completer, FlowJob, Mode, Order, Rules};
use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int8Array, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, filter_record_batch, nullif};
use arrow::datatypes::{DataType, SchemaRef};

use super::receipts::{self, Envelope, RECEIPT};
use super::rescued::Rescued;
use super::snapshots::Seen;
use super::target::{self, Target};
use super::warnings::Warnings;

pub(super) struct Admission {
    filter: Option<Compiled>,
    sequence: Compiled,
    sequence_type: DataType,
    delete_when: Option<Compiled>,
    truncate_when: Option<Compiled>,
    rescued: Rescued,
    rules: Rules,
    has_rules: bool,
    has_quarantine: bool,
    /// The source's columns that are stored, and for those that are keys their value with one zero and one NaN.
    selected: Vec<(usize, Option<Compiled>)>,
    selected_schema: SchemaRef,
    /// Gives those the table's types and defaults.
    completer: Completer,
    events: SchemaRef,
    /// The kinds of this flow's events.
    upsert: Kind,
    delete: Kind,
    input_rows: u64,
    next_arrival: i64,
    /// Set unless the rows are snapshots or a mirror's, which all have a sequence.
    order: Option<Order>,
    pub envelope: Option<Envelope>,
    /// The places of the keys among the stored columns, and of those that are also partition columns.
    keys: Vec<usize>,
    partition_keys: Vec<usize>,
    /// The rows are a snapshot that could not be read whole. One without a key is what is left of a broken record.
    drops_keyless: bool,
    pub memory: Memory,
    pub has_floats: bool,
    /// The latest, of this batch or an earlier one.
    pub truncate: Option<Truncate>,
    pub snapshots: Option<Seen>,
    pub warnings: Warnings,
}

impl Admission {
    pub fn new(
        job: &FlowJob,
        clauses: &ApplyChanges,
        target: &Target,
        source: &SchemaRef,
        order: Order,
        keeps_keys: bool,
    ) -> Result<Self> {
        let (scope, rules) = (target::scope(job, source), &job.dataset().clauses.expectations);
        let condition = |expr: &Option<Expr>| expr.as_ref().map(|expr| scope.condition(expr)).transpose();
        let snapshots = clauses.from_snapshot.then(|| Seen::new(job, clauses, &target.sequence_type)).transpose()?;
        let sequence = target.sequence.clone().unwrap_or_else(|| super::snapshots::stamp(job));
        let selected_schema = Arc::new(source.project(&target.selected)?);
        let truncated = target.declared.state.truncated.as_deref();
        let ties = Kind::LOSES_TIES.when(order == Order::LosesTies);
        let partitions = &target.declared.shape.metadata.partition_columns;
        let is_partition =
            |key: &usize| partitions.iter().any(|name| rows::same_name(name, target.model.payload.field(*key).name()));
        Ok(Self {
            order: Some(order).filter(|_| !clauses.from_snapshot && !clauses.are_exact),
            envelope: Envelope::of(source),
            keys: target.model.keys.clone(),
            partition_keys: target.model.keys.iter().copied().filter(is_partition).collect(),
            drops_keyless: keeps_keys,
            memory: job.salted_memory(),
            has_floats: false,
            filter: condition(&clauses.filter)?,
            sequence: scope.compile(&sequence)?,
            sequence_type: target.sequence_type.clone(),
            delete_when: condition(&clauses.delete_when)?,
            truncate_when: condition(&clauses.truncate_when)?,
            rescued: Rescued::new(clauses, source, &target.selected),
            rules: Rules::new(job, rules, source, Mode::Append)?,
            has_rules: !rules.is_empty(),
            has_quarantine: job.dataset().quarantine().is_some(),
            selected: target.selected.iter().map(|index| selection(&scope, target, *index)).collect::<Result<_>>()?,
            completer: Completer::new(job.env, &target.payload, &State::default(), &selected_schema)?,
            selected_schema,
            events: target.events.clone(),
            upsert: Kind::IGNORES_NULLS.when(clauses.ignore_nulls.is_some()) | ties,
            delete: Kind::DELETE | ties,
            input_rows: 0,
            next_arrival: 0,
            truncate: truncated.map(|bytes| Truncate::decode(bytes, &target.sequence_type)).transpose()?,
            snapshots,
            warnings: Warnings::default(),
        })
    }

    /// The latest truncate, if it is in this batch.
    pub fn new_truncate(&self) -> Option<&Truncate> {
        self.truncate.as_ref().filter(|truncate| truncate.arrival.is_some())
    }

    pub async fn admit(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        self.input_rows += rows.num_rows() as u64;
        let mut rows = self.sift(rows).await?;
        let mut sequences = self.sequences(&rows)?;
        if let Some(seen) = &mut self.snapshots {
            let is_new = seen.observe(
                &sequences,
                &self.selected.iter().map(|(index, _)| rows.column(*index).clone()).collect::<Vec<_>>(),
            )?;
            (rows, sequences) = (filter_record_batch(&rows, &is_new)?, filter(&sequences, &is_new)?);
        }

        let (count, first) = (rows.num_rows(), self.next_arrival);
        self.next_arrival += count as i64;

        let truncates = holds(self.truncate_when.as_ref(), &rows)?;
        self.truncate = Truncate::latest(self.truncate.take(), &sequences, &truncates, first)?;
        let deletes = &holds(self.delete_when.as_ref(), &rows)? & &!&truncates;
        let sound = self.sound(&rows).await?;
        let upserts = self.judge(&rows, &sound & &!&(&deletes | &truncates)).await?;
        let floats = self.floats(&rows, &sequences, &deletes)?;
        self.has_floats |= floats.count_set_bits() > 0;
        let placed =
            |kind: Kind, row| if floats.value(row) { kind.0 & !Kind::LOSES_TIES.0 | Kind::FLOATS.0 } else { kind.0 };
        let kind = |row| match (upserts.value(row), deletes.value(row)) {
            (true, _) => placed(self.upsert, row),
            (_, true) => placed(self.delete, row),
            _ => Kind::TOUCH.0,
        };
        let kinds = Arc::new(Int8Array::from_iter_values((0..count).map(kind)));
        let arrivals = Arc::new(Int64Array::from_iter_values(first..self.next_arrival));

        // A snapshot's row that a rule drops leaves the old row as it is, so its key must not pass for missing.
        let stays = if self.snapshots.is_some() { BooleanBuffer::new_set(count) } else { &upserts | &deletes };
        let stays = BooleanArray::new(stays, None);
        let payload = self.payload(&rows, &BooleanArray::new(!&upserts, None))?;
        let complete = self.completer.complete_exactly(&filter_record_batch(&payload, &stays)?)?;
        let mut columns = crate::without_empty_partitions(complete, &self.partition_keys)?.columns().to_vec();
        let width = columns.len();
        for column in [sequences, kinds as ArrayRef, arrivals as ArrayRef] {
            columns.push(filter(&column, &stays)?);
        }
        if self.events.field_with_name(alluvium_cdc::GAPS).is_ok() {
            columns.push(filter(rows::column(&rows, alluvium_cdc::GAPS)?, &stays)?);
        }
        let keys = self.keys.iter().map(|key| columns[*key].clone());
        if self.events.fields().last().is_some_and(|field| field.name() == RECEIPT) {
            let floats = filter(&BooleanArray::new(floats, None), &stays)?.as_boolean().values().clone();
            let place = keys.chain([columns[width].clone()]).collect();
            let told_by = match self.envelope.filter(|_| floats.count_set_bits() > 0) {
                Some(envelope) => envelope.telling(&filter_record_batch(&rows, &stays)?, place, &columns[..width]),
                None => place,
            };
            // A full load that is done again is known by its file.
            let wanted =
                if self.order == Some(Order::Reloaded) { BooleanBuffer::new_unset(floats.len()) } else { floats };
            columns.push(receipts::of(&self.memory.salt, &told_by, wanted)?);
        }
        let events = rows::batch(&self.events, columns, stays.true_count())?;
        if !self.drops_keyless {
            return Ok(events);
        }
        let has_key = |row| Some(self.keys.iter().any(|key| events.column(*key).is_valid(row)));
        Ok(filter_record_batch(&events, &(0..events.num_rows()).map(has_key).collect())?)
    }

    /// The events that have no position of their own.
    fn floats(&mut self, rows: &RecordBatch, sequences: &ArrayRef, deletes: &BooleanBuffer) -> Result<BooleanBuffer> {
        let leading = sequences.as_struct_opt().and_then(|record| record.columns().first()).unwrap_or(sequences);
        let floats = match self.order {
            None => BooleanBuffer::new_unset(rows.num_rows()),
            Some(Order::Reloaded) => BooleanBuffer::new_set(rows.num_rows()),
            Some(_) => {
                let deletes = arrow::compute::is_null(leading)?.values() & deletes;
                self.envelope.map_or(deletes.clone(), |envelope| &deletes | &envelope.snapshot_rows(rows))
            }
        };
        self.warnings.null_sequences +=
            (arrow::compute::is_null(sequences)?.values() & &!&floats).count_set_bits() as u64;
        Ok(floats)
    }

    /// Events that only ask for these keys to be looked at again.
    pub fn touch(&self, keys: &RecordBatch) -> Result<RecordBatch> {
        let kinds = Arc::new(Int8Array::from_value(Kind::TOUCH.0, keys.num_rows()));
        rows::conform_batch(&rows::with_column(keys, KIND, kinds)?, &self.events)
    }

    /// Stages the quarantined rows in `change`, and returns how many rows came in and how many were dropped.
    pub async fn finish(self, job: &FlowJob, change: &mut Change) -> Result<(u64, u64)> {
        let dropped = self.rules.dropped + self.warnings.quarantined;
        self.warnings.report(job);
        self.rules.finish(change).await?;
        Ok((self.input_rows, dropped))
    }

    /// The rows that pass WHERE and can be trusted. One that could not be parsed has nothing for WHERE to judge.
    async fn sift(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        let rows = self.set_aside(rows, false).await?;
        let rows = match &self.filter {
            Some(filter) => filter_record_batch(&rows, &filter.test(&rows)?)?,
            None => rows,
        };
        self.set_aside(rows, true).await
    }

    async fn set_aside(&mut self, rows: RecordBatch, by_columns: bool) -> Result<RecordBatch> {
        let delete_when = self.delete_when.as_ref().filter(|_| self.rescued.has_any(&rows));
        // A snapshot's row that was set aside here would pass for deleted, so its values are judged later.
        let valueless = match self.snapshots {
            Some(_) => BooleanBuffer::new_set(rows.num_rows()),
            None => holds(delete_when.filter(|_| by_columns), &rows)?,
        };
        let faults = self.rescued.faults(&rows, by_columns.then_some(&valueless));
        if faults.is_empty() {
            return Ok(rows);
        }
        let mut is_bad = BooleanBufferBuilder::new(rows.num_rows());
        is_bad.append_n(rows.num_rows(), false);
        faults.iter().for_each(|(row, _)| is_bad.set_bit(*row, true));
        let is_bad = is_bad.finish();
        let mut bad = filter_record_batch(&rows, &BooleanArray::new(is_bad.clone(), None))?;
        let mut reasons: Vec<_> = faults.iter().map(|(_, reason)| vec![*reason]).collect();
        if let Some(seen) = &self.snapshots {
            // Every update reads the old snapshots again, and their bad rows are in quarantine already.
            let is_new = seen.news(&self.sequences(&bad)?)?;
            bad = filter_record_batch(&bad, &is_new)?;
            reasons = is_new.values().set_indices().map(|row| reasons[row].clone()).collect();
        }
        self.warnings.quarantined += reasons.len() as u64;
        self.warnings.truncates += reasons.iter().filter(|reason| reason[0] == "truncate").count() as u64;
        if self.has_quarantine && !reasons.is_empty() {
            self.rules.quarantine.write(&bad, &reasons).await?;
        }
        Ok(filter_record_batch(&rows, &BooleanArray::new(!&is_bad, None))?)
    }

    /// The rows that have all their values. Any other is a snapshot's, and leaves its key's old row as it is.
    async fn sound(&mut self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let count = rows.num_rows();
        if self.snapshots.is_none() || !self.rescued.has_any(rows) {
            return Ok(BooleanBuffer::new_set(count));
        }
        let faults = self.rescued.faults(rows, Some(&BooleanBuffer::new_unset(count)));
        let is_bad = BooleanBuffer::collect_bool(count, |row| faults.binary_search_by_key(&row, |(at, _)| *at).is_ok());
        self.warnings.quarantined += faults.len() as u64;
        if self.has_quarantine && !faults.is_empty() {
            let reasons: Vec<_> = faults.iter().map(|(_, reason)| vec![*reason]).collect();
            self.rules
                .quarantine
                .write(&filter_record_batch(rows, &BooleanArray::new(is_bad.clone(), None))?, &reasons)
                .await?;
        }
        Ok(!&is_bad)
    }

    fn sequences(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        rows::conform(&self.sequence.evaluate(rows)?, &self.sequence_type, Pairing::ByPosition)
    }

    /// The upserts that the expectations let through.
    async fn judge(&mut self, rows: &RecordBatch, upserts: BooleanBuffer) -> Result<BooleanBuffer> {
        if !self.has_rules {
            return Ok(upserts);
        }
        let verdicts = self.rules.judge(&filter_record_batch(rows, &BooleanArray::new(upserts.clone(), None))?).await?;
        let mut verdicts = verdicts.values().iter();
        Ok(upserts.iter().map(|is_upsert| is_upsert && verdicts.next() == Some(true)).collect())
    }

    /// The columns that are stored. A `bare` row keeps only its key, so that no deleted value is remembered.
    fn payload(&self, rows: &RecordBatch, bare: &BooleanArray) -> Result<RecordBatch> {
        let has_bare = bare.true_count() > 0;
        let column = |(index, key): &(usize, Option<Compiled>)| match key {
            Some(key) => key.evaluate(rows),
            None if has_bare && *rows.column(*index).data_type() != DataType::Null => {
                Ok(nullif(rows.column(*index), bare)?)
            }
            None => Ok(rows.column(*index).clone()),
        };
        rows::batch(&self.selected_schema, self.selected.iter().map(column).collect::<Result<_>>()?, rows.num_rows())
    }
}

fn selection(scope: &RowScope, target: &Target, index: usize) -> Result<(usize, Option<Compiled>)> {
    let key = target.source_keys.contains(&index).then(|| scope.compile(&scope.column(index).normalised()));
    Ok((index, key.transpose()?))
}

fn holds(condition: Option<&Compiled>, rows: &RecordBatch) -> Result<BooleanBuffer> {
    condition
        .map_or(Ok(BooleanBuffer::new_unset(rows.num_rows())), |condition| Ok(condition.test(rows)?.values().clone()))
}
