//! COPY .. TO and INSERT OVERWRITE DIRECTORY. A file appears whole or not at all.

use alluvium_core::{Error, Result, rows, world};
use alluvium_pipeline::{Export, Format};
use alluvium_sql::cast::variant;
use alluvium_sql::printing::{csv_line, csv_lines, json_lines};
use alluvium_store::{Location, Upload};
use arrow::array::{AsArray, RecordBatch, StringArray};
use futures::TryStreamExt;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::answer::Answer;
use crate::context::Statement;

const ROW_GROUP_BYTES: usize = 32 << 20;

impl Statement {
    pub(super) async fn export(&self, statement: &alluvium_syntax::Export) -> Result<Answer> {
        let export = Export::new(statement, &self.context)?;
        let place = self.worker.lake.stores.locate_for_sql(&export.path).map_err(|error| statement.at.blame(error))?;
        let old = self.replaced(&place, statement.is_folder).await.map_err(|error| statement.at.blame(error))?;
        let answer = self.query(statement.query.clone(), None).await?;
        if let Some(twice) = answer.schema.fields().iter().duplicates_by(|field| field.name().to_lowercase()).next() {
            return Err(Error::invalid(format!("there are two columns called `{}`", twice.name()))
                .with_help("give one another name with AS"));
        }
        let extension = format!("{:?}", export.format).to_lowercase();
        let file = if statement.is_folder {
            place.child(&format!("part-00000-{}.{extension}", world::uuid()))?
        } else {
            place.clone()
        };
        let count = match export.format {
            Format::Parquet => self.write_parquet(file, answer).await?,
            // As in Spark, a folder's files have no header unless that is asked for.
            _ => self.write_text(file, answer, &export, !statement.is_folder).await?,
        };
        if statement.is_folder {
            place.delete_all(&old).await?;
            place.child("_SUCCESS")?.write("").await?;
        }
        Answer::of("num_affected_rows BIGINT", [serde_json::json!({"num_affected_rows": count})])
    }

    /// The files of a folder that are to go. No table is written to, and no file deleted that such a statement did not make.
    async fn replaced(&self, place: &Location, is_folder: bool) -> Result<Vec<object_store::ObjectMeta>> {
        let (own, lake) = (format!("{place}/"), format!("{}/", self.worker.lake.root));
        let is_in_lake = own.starts_with(&lake) || place.below(&self.worker.lake.root).is_some();
        if is_in_lake || own.contains("/_delta_log/") {
            return Err(Error::invalid(format!("{place} is inside the storage or a table's log"))
                .with_help("write somewhere else"));
        }
        let old = if is_folder { place.list().await? } else { Vec::new() };
        let is_output =
            |name: &str| !name.contains('/') && ["part-", "_", "."].iter().any(|start| name.starts_with(start));
        match old.iter().map(|file| place.relative(file)).find(|name| !is_output(name)) {
            Some(other) => {
                let error =
                    Error::failed(format!("{place} has {other}, which is no earlier output and would be deleted"));
                Err(error.with_help("empty the folder, or name another"))
            }
            None => Ok(old),
        }
    }

    async fn write_parquet(&self, file: Location, Answer { schema, mut rows }: Answer) -> Result<usize> {
        let schema = rows::schema(
            schema.fields().iter().map(|field| rows::field(field.name(), variant::text_type(field.data_type()))),
        );
        // A file has the types that a table can have.
        schema
            .fields()
            .iter()
            .try_for_each(|field| alluvium_delta::schema::Column::new(field.name(), field.data_type()).map(drop))?;
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
        let (mut writer, mut upload, mut count) =
            (ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?, Upload::new(file), 0);
        while let Some(batch) = rows.try_next().await? {
            let columns =
                batch.columns().iter().map(|column| variant::as_text(column, self.env.zone)).collect::<Result<_>>()?;
            writer.write(&rows::batch(&schema, columns, batch.num_rows())?)?;
            count += batch.num_rows();
            if writer.memory_size() > ROW_GROUP_BYTES.min(self.worker.resources.buffer_bytes) {
                writer.flush()?;
            }
            upload.offer(writer.inner_mut()).await?;
        }
        upload.finish(writer.into_inner()?).await.map(|()| count)
    }

    async fn write_text(
        &self,
        file: Location,
        mut answer: Answer,
        export: &Export,
        usual_header: bool,
    ) -> Result<usize> {
        let separator =
            export.options.text("sep").unwrap_or(",").chars().exactly_one().ok().filter(|c| !"\"\r\n".contains(*c));
        let separator =
            separator.ok_or_else(|| Error::invalid("`sep` must be one character, and no quote or line break"))?;
        let is_guarded = export.options.flag("escapeFormulas")? != Some(false);
        let (mut upload, mut bytes, mut count, mut has_escaped) = (Upload::new(file), Vec::new(), 0, false);
        if export.format == Format::Csv && export.options.flag("header")?.unwrap_or(usual_header) {
            let names = answer
                .schema
                .fields()
                .iter()
                .map(|field| plain(field.name(), is_guarded, &mut has_escaped))
                .collect_vec();
            bytes.extend(csv_line(names.iter().map(|name| Some(&**name)), separator).into_bytes());
        }
        while let Some(batch) = answer.rows.try_next().await? {
            let text = match export.format {
                Format::Csv => csv_lines(
                    &as_cells(&batch, self.env.zone, is_guarded, &mut has_escaped)?,
                    separator,
                    self.env.zone,
                )?,
                _ => json_lines(&batch, self.env.zone)?,
            };
            count += batch.num_rows();
            bytes.extend(text.into_bytes());
            upload.offer(&mut bytes).await?;
        }
        if has_escaped {
            self.notes.warn("text that a spreadsheet would run as a formula was given a ' in front; escapeFormulas 'false' keeps it as it is");
        }
        upload.finish(bytes).await.map(|()| count)
    }
}

/// Nested values become JSON.
fn as_cells(
    batch: &RecordBatch,
    zone: alluvium_formats::time::Zone,
    is_guarded: bool,
    has_escaped: &mut bool,
) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let cells = match column.as_string_opt::<i32>() {
            Some(texts) => {
                texts.iter().map(|text| text.map(|text| plain(text, is_guarded, has_escaped))).collect::<StringArray>()
            }
            None => alluvium_sql::printing::texts_or_json(column, zone)?,
        };
        columns.push((field.name(), std::sync::Arc::new(cells) as arrow::array::ArrayRef));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// A number with a sign, or a telephone number, can do no harm.
fn plain<'a>(text: &'a str, is_guarded: bool, has_escaped: &mut bool) -> std::borrow::Cow<'a, str> {
    let is_formula = match text.trim_start().as_bytes() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', rest @ ..] => !rest.iter().all(|byte| b"0123456789 .,-()eE".contains(byte)),
        _ => false,
    };
    *has_escaped |= is_guarded && is_formula;
    if is_guarded && is_formula { format!("'{text}").into() } else { text.into() }
}
