//! Rows as a table, CSV or JSON lines. Values are written as Spark casts them to strings.

use std::sync::Arc;

use alluvium_core::{Batches, Result, rows};
use alluvium_formats::time::Zone;
use alluvium_sql::cast::to_strings;
use alluvium_sql::printing::{csv_line, csv_lines, json_lines};
use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use futures::TryStreamExt;

use crate::arguments::Format;

/// A table is aligned and printed in pieces of about this many rows, so that memory does not grow with the result.
const TABLE_ROWS: usize = 10_000;

pub(crate) async fn print((schema, mut batches): (SchemaRef, Batches), format: Format, zone: Zone) -> Result<()> {
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let texts = rows::schema(names.clone().map(|name| rows::field(super::one_line(name), DataType::Utf8)));
    let (mut held, mut is_first) = (Vec::new(), true);
    // The header waits for the first rows, so that a query which fails at once prints nothing.
    let mut header = if format == Format::Csv { csv_line(names.map(Some), ',') } else { String::new() };
    while let Some(batch) = batches.try_next().await? {
        let text = match format {
            Format::Json => json_lines(&batch, zone)?,
            Format::Csv => csv_lines(&batch, ',', zone)?,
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
