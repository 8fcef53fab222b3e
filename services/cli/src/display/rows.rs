//! Rows as a table, CSV or JSON lines. Values are written as Spark casts them to strings.

use std::sync::Arc;

use alluvium_api::flight::Batches;
use alluvium_api::{Result, rows};
use alluvium_sql::cast::to_strings;
use alluvium_sql::time::Zone;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use base64::Engine;
use futures::TryStreamExt;

use crate::arguments::Format;

/// A table is aligned and printed in pieces of about this many rows, so that memory does not grow with the result.
const TABLE_ROWS: usize = 10_000;

pub(crate) async fn print((schema, mut batches): (SchemaRef, Batches), format: Format, zone: Zone) -> Result<()> {
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let texts = rows::schema(names.clone().map(|name| rows::field(super::one_line(name), DataType::Utf8)));
    let (mut held, mut is_first) = (Vec::new(), true);
    // The header waits for the first rows, so that a query which fails at once prints nothing.
    let mut header = if format == Format::Csv { csv_line(names.map(Some)) } else { String::new() };
    while let Some(batch) = batches.try_next().await? {
        let text = match format {
            Format::Json => objects(schema.fields(), batch.columns(), batch.num_rows(), zone)?
                .into_iter()
                .map(|line| line + "\n")
                .collect(),
            Format::Csv => csv(&batch, zone)?,
            Format::Table => {
                held.push(rows::batch(
                    &texts,
                    batch.columns().iter().map(|column| cells(column, zone)).collect::<Result<_>>()?,
                    batch.num_rows(),
                )?);
                if held.iter().map(RecordBatch::num_rows).sum::<usize>() < TABLE_ROWS {
                    continue;
                }
                table(&texts, &std::mem::take(&mut held))?
            }
        };
        is_first = false;
        if !super::write(&(std::mem::take(&mut header) + &text))? {
            return Ok(());
        }
    }
    let has_table = format == Format::Table && !schema.fields().is_empty() && (is_first || !held.is_empty());
    super::write(&if has_table { table(&texts, &held)? } else { header }).map(drop)
}

fn table(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<String> {
    Ok(format!("{}\n", arrow::util::pretty::pretty_format_batches_with_schema(schema.clone(), batches)?))
}

fn cells(column: &ArrayRef, zone: Zone) -> Result<ArrayRef> {
    let texts = to_strings(column, zone)?;
    Ok(Arc::new(StringArray::from_iter_values(
        texts.as_string::<i32>().iter().map(|text| super::one_line(text.unwrap_or("NULL"))),
    )))
}

fn csv(batch: &RecordBatch, zone: Zone) -> Result<String> {
    let columns = batch.columns().iter().map(|column| to_strings(column, zone)).collect::<Result<Vec<_>>>()?;
    let line =
        |row| csv_line(columns.iter().map(|column| column.is_valid(row).then(|| column.as_string::<i32>().value(row))));
    Ok((0..batch.num_rows()).map(line).collect())
}

/// NULL is an empty field, and the empty string is in quotes.
pub(crate) fn csv_line<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> String {
    let field = |cell: Option<&str>| match cell {
        Some(text) if text.is_empty() || text.contains([',', '"', '\r', '\n']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        other => other.unwrap_or_default().to_owned(),
    };
    cells.map(field).collect::<Vec<_>>().join(",") + "\n"
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn objects(fields: &Fields, columns: &[ArrayRef], count: usize, zone: Zone) -> Result<Vec<String>> {
    let columns = fields
        .iter()
        .zip(columns)
        .map(|(field, column)| Ok((quoted(field.name()), json(column, zone)?)))
        .collect::<Result<Vec<_>>>()?;
    let object = |row: usize| {
        columns.iter().map(|(name, values)| format!("{name}:{}", values[row])).collect::<Vec<_>>().join(",")
    };
    Ok((0..count).map(|row| format!("{{{}}}", object(row))).collect())
}

/// Each value as JSON. Decimals keep all their digits; NaN and the infinities are strings; binary is base64.
fn json(column: &ArrayRef, zone: Zone) -> Result<Vec<String>> {
    let between = |items: &[String], bounds: &[i32]| items[bounds[0] as usize..bounds[1] as usize].join(",");
    let mut values: Vec<String> = match column.data_type() {
        DataType::Struct(fields) => objects(fields, column.as_struct().columns(), column.len(), zone)?,
        DataType::List(_) => {
            let items = json(column.as_list::<i32>().values(), zone)?;
            column
                .as_list::<i32>()
                .offsets()
                .windows(2)
                .map(|bounds| format!("[{}]", between(&items, bounds)))
                .collect()
        }
        DataType::Map(..) => {
            let (keys, values) =
                (json(&to_strings(column.as_map().keys(), zone)?, zone)?, json(column.as_map().values(), zone)?);
            let entries: Vec<_> = keys.iter().zip(values).map(|(key, value)| format!("{key}:{value}")).collect();
            column.as_map().offsets().windows(2).map(|bounds| format!("{{{}}}", between(&entries, bounds))).collect()
        }
        DataType::Binary => column
            .as_binary::<i32>()
            .iter()
            .map(|bytes| quoted(&base64::prelude::BASE64_STANDARD.encode(bytes.unwrap_or_default())))
            .collect(),
        other => {
            let is_bare = |text: &str| {
                *other == DataType::Boolean || (other.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()))
            };
            let texts = to_strings(column, zone)?;
            texts
                .as_string::<i32>()
                .iter()
                .map(Option::unwrap_or_default)
                .map(|text| if is_bare(text) { text.to_owned() } else { quoted(text) })
                .collect()
        }
    };
    if let Some(nulls) = column.logical_nulls() {
        values.iter_mut().zip(&nulls).filter(|(_, is_valid)| !is_valid).for_each(|(value, _)| "null".clone_into(value));
    }
    Ok(values)
}
