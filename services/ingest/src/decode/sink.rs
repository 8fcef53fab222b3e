//! Collects the rows of one piece. Clean records only touch the builders; everything else here runs when one is not.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_core::{Batches, Error, Result, rows};
use alluvium_formats::columns::{Column, Fit, Leftover, Misfit, Record, Spelling};
use alluvium_formats::json::{self, Json};
use alluvium_pipeline::Format;
use alluvium_worker::Notes;
use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};

use super::guess::wider;
use super::trouble::Counts;
use super::{Evolution, Fault, Guess, Mode, Reading, Trouble, traits};

/// How far the columns may be trusted. Where they may not, the flag is raised and the scan fails, to be run again.
#[derive(Debug, Clone)]
pub enum Certainty {
    Final,
    /// They are those of earlier batches. New columns and wider types are yet to be looked for.
    MayGrow(Arc<AtomicBool>),
    /// They come from a sample.
    Sampled(Arc<AtomicBool>),
}

/// What one scan decodes to.
#[derive(Debug)]
pub struct Target {
    pub reading: Arc<Reading>,
    pub fields: Fields,
    /// For each field, whether it has to be decoded.
    pub needed: Vec<bool>,
    pub certainty: Certainty,
    pub trouble: Trouble,
}

/// Where a piece comes from.
#[derive(Debug, Clone)]
pub struct Place {
    /// A file's full path, or a topic.
    pub name: String,
    /// Its rank among the scan's files.
    pub order: usize,
}

#[derive(Debug, Default)]
pub struct Decoded {
    /// One for each field. Those that were not needed have the type void.
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    /// For some rows, in order, the members of the JSON object that holds what was rescued.
    rescued: Vec<(usize, String)>,
    /// The faulty rows, in order, with their text.
    faulty: Vec<(usize, String)>,
}

pub struct Sink<'a> {
    pub record: Record,
    target: &'a Target,
    place: &'a Place,
    /// Turns a position in the piece into a number for messages, and what that counts.
    locate: &'a dyn Fn(usize) -> (&'static str, u64),
    decoded: Decoded,
    counts: Counts,
    flawed: BTreeSet<String>,
}

impl Target {
    /// `projection` picks from the fields and those that follow them.
    pub fn new(reading: Arc<Reading>, fields: Fields, projection: &[usize], certainty: Certainty) -> Self {
        let extra = fields.len()..fields.len() + reading.extra_fields().count();
        // A misfit in any column shows in the rescued data, and may cost the row.
        let needs_all = reading.mode != Mode::Keep || projection.iter().any(|index| extra.contains(index));
        let needed = (0..fields.len()).map(|index| needs_all || projection.contains(&index)).collect();
        Self { reading, fields, needed, certainty, trouble: Trouble::default() }
    }

    /// Starts again if the source states a wider type for a column, or has stopped giving one.
    pub fn meet_types(&self, stated: &Fields) -> Result<()> {
        let (Certainty::MayGrow(flag) | Certainty::Sampled(flag)) = &self.certainty else { return Ok(()) };
        let is_wider = |known: &FieldRef| {
            let own = rows::position(stated, known.name()).map(|index| rows::canonical(stated[index].data_type()));
            !self.reading.is_declared(known.name())
                && own.is_some_and(|own| wider(known.data_type(), &own) != *known.data_type())
        };
        if self.fields.iter().any(is_wider) { Err(start_again(flag)) } else { Ok(()) }
    }

    /// Starts again if a piece lacks a column that every record has had.
    pub fn meet_absence(&self, has: impl Fn(usize) -> bool) -> Result<()> {
        let Certainty::MayGrow(flag) = &self.certainty else { return Ok(()) };
        let is_missed = |(index, field): (usize, &FieldRef)| !has(index) && self.reading.expects(field.name());
        if self.fields.iter().enumerate().any(is_missed) { Err(start_again(flag)) } else { Ok(()) }
    }

    /// Starts again if the values say something new of their columns.
    fn check_traits(&self, decoded: &Decoded) -> Result<()> {
        let (Certainty::MayGrow(flag) | Certainty::Sampled(flag)) = &self.certainty else { return Ok(()) };
        let minds_sizes = matches!(self.reading.format, Format::Csv | Format::Excel | Format::Json | Format::Xml);
        let is_outgrown = |(field, values): (&FieldRef, &ArrayRef)| {
            !self.reading.is_declared(field.name())
                && self.reading.traits.are_outgrown(&traits::path("", field.name()), values, minds_sizes)
        };
        if self.fields.iter().zip(&decoded.columns).any(is_outgrown) { Err(start_again(flag)) } else { Ok(()) }
    }

    /// Whether inference could find a type that the value fits.
    fn may_widen_for(&self, misfit: &Misfit) -> bool {
        let is_nested = self.reading.spelling.value_tag.is_some() && misfit.text.starts_with('[');
        match Guess::of_text(misfit.text.trim(), &self.reading.spelling) {
            Guess::Number(_) | Guess::Code => misfit.wanted.is_numeric(),
            Guess::Times(_) => misfit.wanted.is_temporal(),
            _ => is_nested,
        }
    }

    /// The projected rows. `last` gives `_metadata`.
    pub fn assemble(
        &self,
        decoded: &Decoded,
        place: &Place,
        (schema, projection): (&SchemaRef, &[usize]),
        last: impl Fn(&str) -> Result<ArrayRef>,
    ) -> Result<RecordBatch> {
        self.check_traits(decoded)?;
        let shows_losses = schema.fields().iter().any(|field| field.name() == rows::LOST);
        let corrupt = usize::from(self.reading.corrupt_column.is_some());
        let column = |(index, field): (&usize, &FieldRef)| match index.checked_sub(self.fields.len()) {
            _ if field.name() == rows::LOST => Ok(decoded.lost_column(place)),
            None => Ok(decoded.columns[*index].clone()),
            Some(extra) if extra < corrupt => Ok(decoded.corrupt_column()),
            Some(extra) if extra < self.reading.extra_fields().count() => Ok(decoded.rescued_column(place)),
            Some(_) => last(field.name()),
        };
        let rows = rows::batch(
            schema,
            projection.iter().zip(schema.fields()).map(column).collect::<Result<_>>()?,
            decoded.rows,
        )?;
        // A flow that is shown the faulty rows takes them out itself.
        Ok(match decoded.kept(&self.reading).filter(|_| !shows_losses) {
            Some(kept) => arrow::compute::filter_record_batch(&rows, &kept)?,
            None => rows,
        })
    }

    pub fn spelling(&self, field: &Field, decimal_comma: bool) -> Arc<Spelling> {
        let fit = if self.reading.is_declared(field.name()) { Fit::Declared } else { Fit::Lossless };
        // Fractions that became text would be spelt otherwise than they came, so `007.5` beside them is a number.
        let takes_padding = !matches!(self.certainty, Certainty::Sampled(_));
        let day_first = self.reading.traits.day_first(&traits::path("", field.name()));
        Arc::new(Spelling {
            fit,
            decimal_comma,
            day_first,
            takes_padding,
            keeps_unknown: self.heeds_unknown(),
            ..self.reading.spelling.clone()
        })
    }

    /// For a column that the schema lacks. It is an error unless the column is to be rescued or passed over.
    pub fn meet_unknown(&self, name: &str) -> Result<()> {
        match &self.certainty {
            _ if name.is_empty() || name.ends_with('.') || self.reading.is_reserved(name) => Ok(()),
            Certainty::MayGrow(flag) | Certainty::Sampled(flag) => Err(start_again(flag)),
            Certainty::Final if self.reading.evolution == Evolution::Fail => {
                let fault = Fault::Unknown(name.to_owned());
                Err(Error::failed(fault.describe()).with_help(fault.remedy()))
            }
            Certainty::Final => Ok(()),
        }
    }

    /// Leaves out empty batches, and ends with the warnings about the rows.
    pub fn reporting(self: Arc<Self>, batches: Batches, notes: Notes) -> Batches {
        let report =
            stream::once(async move { self.trouble.report(&self.reading, &notes) }).filter_map(|()| async { None });
        batches.try_filter(|rows| std::future::ready(rows.num_rows() > 0)).chain(report).boxed()
    }

    /// Whether columns that the schema lacks matter.
    pub fn heeds_unknown(&self) -> bool {
        self.reading.spelling.keeps_unknown || matches!(self.certainty, Certainty::Sampled(_))
    }
}

fn start_again(flag: &AtomicBool) -> Error {
    flag.store(true, Ordering::Relaxed);
    Error::failed("the input has more to it than its schema")
}

impl<'a> Sink<'a> {
    /// `rows` is an estimate.
    pub fn new(
        target: &'a Target,
        place: &'a Place,
        locate: &'a dyn Fn(usize) -> (&'static str, u64),
        decimal_comma: bool,
        rows: usize,
    ) -> Result<Self> {
        let column = |(field, needed): (&Arc<Field>, &bool)| {
            let data_type = if *needed { field.data_type() } else { &DataType::Null };
            Column::new(data_type, &target.spelling(field, decimal_comma), rows)
        };
        let columns = target.fields.iter().zip(&target.needed).map(column).collect::<Result<_>>()?;
        let record = Record::new(target.fields.clone(), columns);
        Ok(Self {
            record,
            target,
            place,
            locate,
            decoded: Decoded::default(),
            counts: Counts::new(),
            flawed: BTreeSet::new(),
        })
    }

    /// Adds a row from a JSON object that starts at `at`.
    #[inline]
    pub fn push_object(&mut self, object: Json, at: usize) -> Result<()> {
        match self.record.push_object(object, self.target.heeds_unknown()) {
            None => Ok(()),
            Some(leftover) => self.keep(self.record.rows() - 1, *leftover, object.raw(), at),
        }
    }

    /// Takes what is left over of a row, whose JSON is an object.
    pub fn keep(&mut self, row: usize, leftover: Leftover, text: &str, at: usize) -> Result<()> {
        let members = &leftover.json[1..leftover.json.len() - 1];
        if let Some(name) = leftover.unknown {
            self.target.meet_unknown(&name)?;
            if !members.is_empty() {
                self.note(row, Fault::Unknown(name), text, at)?;
            }
        }
        if let Some(misfit) = leftover.misfit {
            // Only the first misfit is named, and another may ask for a wider type.
            if let (Certainty::MayGrow(flag), true) = (&self.target.certainty, members.contains(',')) {
                return Err(start_again(flag));
            }
            self.note(row, Fault::Misfit(misfit), text, at)?;
        }
        self.rescue_members(row, members);
        Ok(())
    }

    /// Adds a row of NULLs for a record that cannot be parsed.
    pub fn push_corrupt(&mut self, text: &str, why: &'static str, at: usize) -> Result<()> {
        let row = self.record.rows();
        self.record.push_null();
        self.rescue(row, rows::CORRUPT_RECORD, text);
        self.note(row, Fault::Corrupt(why), text, at)
    }

    pub fn rescue(&mut self, row: usize, name: &str, text: &str) {
        let mut member = String::new();
        json::write_name(&mut member, name);
        json::write_string(&mut member, text);
        self.rescue_members(row, &member);
    }

    fn rescue_members(&mut self, row: usize, members: &str) {
        match self.decoded.rescued.last_mut() {
            _ if members.is_empty() => {}
            Some((last, known)) if *last == row => known.extend([",", members]),
            _ => self.decoded.rescued.push((row, members.to_owned())),
        }
    }

    /// Counts a fault of the record `text`, or fails because of it.
    pub fn note(&mut self, row: usize, fault: Fault, text: &str, at: usize) -> Result<()> {
        let reading = &self.target.reading;
        if let (Fault::Misfit(misfit), Certainty::Sampled(flag) | Certainty::MayGrow(flag)) =
            (&fault, &self.target.certainty)
            && (matches!(self.target.certainty, Certainty::Sampled(_)) || self.target.may_widen_for(misfit))
            && !reading.is_declared(misfit.path.split('.').next().unwrap_or_default())
        {
            return Err(start_again(flag));
        }
        let is_faulty = !matches!(fault, Fault::Unknown(_));
        if is_faulty && reading.mode == Mode::Fail {
            let (unit, number) = (self.locate)(at);
            return Err(Error::failed(format!("{unit} {number}: {}", fault.describe())).with_help(fault.remedy()));
        }
        match &fault {
            Fault::Corrupt(_) => _ = self.flawed.insert(String::new()),
            Fault::Misfit(misfit) => {
                _ = self.flawed.insert(misfit.path.split('.').next().unwrap_or_default().to_owned())
            }
            Fault::Width(..) if reading.mode == Mode::Drop => _ = self.flawed.insert(String::new()),
            Fault::Width(..) | Fault::Unknown(_) => {}
        }
        let is_counted = self.decoded.faulty.last().is_some_and(|(last, _)| *last == row);
        if is_faulty && !is_counted {
            self.decoded.faulty.push((row, text.to_owned()));
        }
        let first = || {
            let (unit, number) = (self.locate)(at);
            (0, (self.place.order, number), format!("{}, {unit} {number}", self.place.name), fault.clone())
        };
        let count = &mut self.counts.entry(fault.kind()).or_insert_with(first).0;
        *count += u64::from(!is_faulty || !is_counted || *count == 0);
        Ok(())
    }

    /// For a piece of JSON objects.
    pub fn check_absences(&self) -> Result<()> {
        let has_objects = (0..self.target.fields.len()).any(|index| self.record.has_met(index));
        self.target.meet_absence(|index| !has_objects || self.record.has_met(index))
    }

    pub fn finish(self) -> Result<Decoded> {
        self.target.trouble.add(self.counts, &self.place.name, self.flawed);
        Ok(Decoded { rows: self.record.rows(), columns: self.record.finish_columns()?, ..self.decoded })
    }
}

impl Decoded {
    pub fn clean(columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self { columns, rows, ..Self::default() }
    }

    /// Adds the same rescued value to every row.
    pub fn rescue_all(&mut self, name: &str, text: &str) {
        let mut known = std::mem::take(&mut self.rescued).into_iter().peekable();
        for row in 0..self.rows {
            let mut members = known.next_if(|(at, _)| *at == row).map(|(_, members)| members).unwrap_or_default();
            json::write_name(&mut members, name);
            json::write_string(&mut members, text);
            self.rescued.push((row, members));
        }
    }

    fn rescued_column(&self, place: &Place) -> ArrayRef {
        let mut path = String::new();
        json::write_string(&mut path, &place.name);
        self.spread(&self.rescued, |members| format!("{{{members},\"_file_path\":{path}}}"))
    }

    /// For each faulty row, what was rescued of it and its whole text.
    fn lost_column(&self, place: &Place) -> ArrayRef {
        let describe = |(row, text): &(usize, String)| {
            let rescued = self.rescued.binary_search_by_key(row, |(at, _)| *at).ok();
            let mut members = rescued.map(|at| self.rescued[at].1.clone()).unwrap_or_default();
            for (name, value) in [("_record", text), ("_file_path", &place.name)] {
                json::write_name(&mut members, name);
                json::write_string(&mut members, value);
            }
            (*row, members)
        };
        self.spread(&self.faulty.iter().map(describe).collect::<Vec<_>>(), |members| format!("{{{members}}}"))
    }

    fn corrupt_column(&self) -> ArrayRef {
        self.spread(&self.faulty, str::to_owned)
    }

    fn spread(&self, some: &[(usize, String)], value: impl Fn(&str) -> String) -> ArrayRef {
        if some.is_empty() {
            return new_null_array(&DataType::Utf8, self.rows);
        }
        let mut some = some.iter().peekable();
        let values = (0..self.rows).map(|row| some.next_if(|(at, _)| *at == row).map(|(_, text)| value(text)));
        Arc::new(values.collect::<StringArray>())
    }

    /// The rows to keep, if some are to be dropped.
    fn kept(&self, reading: &Reading) -> Option<BooleanArray> {
        let is_clean = |row| self.faulty.binary_search_by_key(&row, |(at, _)| *at).is_err();
        (reading.mode == Mode::Drop && !self.faulty.is_empty())
            .then(|| (0..self.rows).map(|row| Some(is_clean(row))).collect())
    }
}

impl Reading {
    /// The hidden column that comes last in a stream, if any does.
    pub fn lost_field(&self) -> Option<Field> {
        self.shows_losses().then(|| rows::field(rows::LOST, DataType::Utf8))
    }

    /// The columns that follow those of the records.
    pub fn extra_fields(&self) -> impl Iterator<Item = Field> {
        self.corrupt_column.iter().chain(&self.rescued_column).map(|name| rows::field(name, DataType::Utf8))
    }
}
