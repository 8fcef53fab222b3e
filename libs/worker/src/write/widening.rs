//! Giving a table's columns wider types: how far a flow may do that, and the rewrite of the stored values.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_api::v1;
use alluvium_core::rows::{self, Pairing, RESCUED_DATA};
use alluvium_core::{Error, Result};
use alluvium_delta::{Commit, DataFile, Part};
use alluvium_flow::{Change, Isolation};
use alluvium_formats::columns::{Column, Fit, Spelling};
use alluvium_formats::json::{Scanner, write_name};
use alluvium_formats::time::Zone;
use alluvium_sql::Bound;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Int64Type, SchemaRef, TimestampMicrosecondType};

use super::declaration::is_passed_on;
use crate::read::intake::has_option;
use crate::{Declared, FlowJob, Job, Outcome};

/// What a rewrite does besides changing types.
#[derive(Default)]
struct Conversion {
    /// A date becomes its midnight here.
    zone: Option<Zone>,
    /// The columns whose rescued values may fit now.
    recovered: Vec<String>,
    /// The user has chosen types, so text such as `01` may become a number.
    has_hints: bool,
    /// The old name of each column that has a new one.
    renamed: HashMap<String, String>,
}

impl Declared {
    /// Rewrites the table's files and state with the wider types, as a commit of its own. The batch then runs again.
    pub async fn widen(self, job: &Job) -> Result<Outcome> {
        self.rewrite(job, Conversion::default()).await
    }

    /// The same for columns that have other names too. `renamed` has the old name under each new one.
    pub async fn reshape(self, job: &Job, renamed: HashMap<String, String>) -> Result<Outcome> {
        self.rewrite(job, Conversion { renamed, ..Conversion::default() }).await
    }

    /// The same for a flow. Where its query passes a column and the rescued data on, rescued values go back to their column.
    pub async fn widen_for(self, job: &FlowJob, query: Option<&Bound>) -> Result<Outcome> {
        let is_passed_on = |name: &str| query.is_some_and(|query| is_passed_on(query, name));
        let mut recovered = Vec::new();
        for old in job.snapshot.iter().flat_map(|snapshot| snapshot.shape.schema.fields()) {
            let Some(new) =
                self.shape.schema.field_with_name(old.name()).ok().filter(|new| new.data_type() != old.data_type())
            else {
                continue;
            };
            if !new.data_type().is_nested() {
                let [from, to] = [old.data_type(), new.data_type()].map(rows::type_name);
                job.notes.warn(format!("the column `{}` is now {to}, and was {from}", old.name()));
            }
            recovered.extend((is_passed_on(old.name()) && is_passed_on(RESCUED_DATA)).then(|| old.name().clone()));
        }
        self.rewrite(
            job,
            Conversion {
                zone: Some(job.env.zone),
                recovered,
                has_hints: has_option(job.flow(), "schemaHints"),
                renamed: HashMap::new(),
            },
        )
        .await
    }

    async fn rewrite(mut self, job: &Job, conversion: Conversion) -> Result<Outcome> {
        let before = job.snapshot.as_ref().map_or(&self.shape, |snapshot| &snapshot.shape).clone();
        let (to, reader) = (self.layout(job)?, job.reader(&before));
        let from = job.layout(&before, &job.checkpoint.state)?;
        let wanted = to.clone().keeping_ordinals().schema();
        let convert = |batch| conversion.apply(&batch, &wanted);
        // Numbers that become text have another order.
        let key_type = |schema: &SchemaRef, key: &str| {
            schema.field_with_name(key).ok().map(|field| *field.data_type() == DataType::Utf8)
        };
        let keeps_order =
            to.keys.iter().all(|key| key_type(&before.schema, conversion.old_name(key)) == key_type(&wanted, key));
        let files = job.snapshot.iter().flat_map(|snapshot| snapshot.files()).collect::<Vec<_>>();
        job.make_room_for(files.iter().map(|file| file.size).sum()).await?;
        let (mut rewritten, mut remembered) = (Vec::new(), Vec::new());
        for file in &files {
            rewritten.extend(reader.copy_with(Part::live(file.clone()), &from, &to, convert).await?);
        }
        for file in std::mem::take(&mut self.state.files) {
            remembered
                .extend(reader.copy_with(Part::live(Arc::new(file)), &from, &to.clone().of_state(), convert).await?);
        }
        for file in rewritten.iter_mut().chain(&mut remembered).filter(|_| !keeps_order) {
            file.tags.remove(DataFile::SORTED);
        }
        self.state.files = remembered;
        let compacted = files.iter().map(|file| file.as_ref().clone()).collect();
        let change = Change {
            compacted,
            compacted_into: rewritten,
            ..self.change(job, Commit::CHANGE_COLUMN, Isolation::Table)
        };
        Ok(Outcome { more: true, ..job.outcome(Some(change), v1::Report::default()) })
    }
}

impl Conversion {
    fn old_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.renamed.get(name).map_or(name, String::as_str)
    }

    fn apply(&self, batch: &RecordBatch, wanted: &SchemaRef) -> Result<RecordBatch> {
        let column = |field: &Arc<arrow::datatypes::Field>| {
            let Ok(values) = rows::column(batch, self.old_name(field.name())) else {
                return Ok(arrow::array::new_null_array(field.data_type(), batch.num_rows()));
            };
            rows::reshape(values, field.data_type(), Pairing::ByName, &|values, to| self.values(values, to)).map_err(
                |error| {
                    let error = error.context(format!(
                        "the column `{}` cannot become {}",
                        field.name(),
                        rows::type_name(field.data_type())
                    ));
                    error.with_help(
                        "choose its type with `schemaHints` or a CAST, or rebuild the table with --full-refresh",
                    )
                },
            )
        };
        let mut columns = wanted.fields().iter().map(column).collect::<Result<Vec<_>>>()?;
        for name in &self.recovered {
            let (own, rescued) = (wanted.index_of(name)?, wanted.index_of(RESCUED_DATA)?);
            (columns[own], columns[rescued]) = self.recover(name, &columns[own], &columns[rescued])?;
        }
        rows::batch(wanted, columns, batch.num_rows())
    }

    fn values(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let is_large = |value: Option<i64>| value.is_some_and(|value| value.unsigned_abs() > 1 << 53);
        match (values.data_type(), to, self.zone) {
            (DataType::Utf8, ..) => {
                let fit = if self.has_hints { Fit::Declared } else { Fit::Lossless };
                let spelling = Arc::new(Spelling::new(fit, self.zone.unwrap_or(Zone::UTC), |_| None)?);
                let (mut column, mut fits) = (Column::new(to, &spelling, values.len())?, true);
                column.push_texts(values.as_string::<i32>().iter().map(|text| text.map(Into::into)), |_| fits = false);
                if fits { column.finish() } else { Err(Error::failed("the table has other text in it")) }
            }
            (DataType::Int64, DataType::Float64, _) if values.as_primitive::<Int64Type>().iter().any(is_large) => {
                Err(Error::failed("the table has whole numbers in it that a double would round"))
            }
            (DataType::Date32, DataType::Timestamp(_, Some(_)), Some(zone)) => {
                let walls = rows::conform(values, &rows::TIMESTAMP_NTZ, Pairing::ByName)?;
                let instants = walls
                    .as_primitive::<TimestampMicrosecondType>()
                    .unary::<_, TimestampMicrosecondType>(|wall| zone.to_instant(wall));
                Ok(Arc::new(instants.with_data_type(to.clone())))
            }
            _ => rows::conform(values, to, Pairing::ByName),
        }
    }

    /// The column with the rescued values that fit it, and the rescued data without those.
    fn recover(&self, name: &str, values: &ArrayRef, rescued: &ArrayRef) -> Result<(ArrayRef, ArrayRef)> {
        let Some(texts) = rescued.as_string_opt::<i32>().filter(|texts| texts.null_count() < texts.len()) else {
            return Ok((values.clone(), rescued.clone()));
        };
        let spelling =
            Spelling { keeps_unknown: true, ..Spelling::new(Fit::Lossless, self.zone.unwrap_or(Zone::UTC), |_| None)? };
        let (mut found, mut scanner) =
            (Column::new(values.data_type(), &Arc::new(spelling), values.len())?, Scanner::default());
        let (mut rest, mut is_found) = (Vec::new(), Vec::new());
        for (row, text) in texts.iter().enumerate() {
            let object = text.filter(|_| values.is_null(row)).and_then(|text| scanner.scan(text).ok());
            let fits = match object.and_then(|object| object.get(name)) {
                Some(value) => found.push_json(value).is_none(),
                None => {
                    found.push_null();
                    false
                }
            };
            is_found.push(fits);
            rest.push(match object.filter(|_| fits) {
                Some(object) if object.members().all(|(key, _)| key == name || key == "_file_path") => None,
                Some(object) => {
                    let mut others = "{".to_owned();
                    for (key, value) in object.members().filter(|(key, _)| key != name) {
                        write_name(&mut others, &key);
                        others.push_str(value.raw());
                    }
                    Some(others + "}")
                }
                None => text.map(str::to_owned),
            });
        }
        Ok((zip(&is_found.into(), &found.finish()?, values)?, Arc::new(StringArray::from(rest))))
    }
}
