//! A list of files as a table. Files are cut, and their pieces decoded, side by side; rows still come out in order.

use std::sync::Arc;

use alluvium_core::{Batches, Error, Kind, Messages, Result, private, rows};
use alluvium_delta::exec;
use alluvium_formats::columns::{Column, Fit, Spelling};
use alluvium_pipeline::Format;
use alluvium_store::Meter;
use alluvium_worker::{Notes, Scannable};
use arrow::array::*;
use arrow::datatypes::{DataType, Fields, SchemaRef};
use futures::{Stream, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::Listed;
use super::folder::Folder;
use crate::decode::{Certainty, Decoded, Piece, Place, Reading, Target, excerpt};
use crate::formats::{self, Opening};

/// What one open file, or one piece that is being decoded, may take of the memory.
const SHARE_BYTES: usize = 8 << 20;
const SMALL_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct FileScan {
    pub folder: Arc<Folder>,
    pub files: Arc<[Listed]>,
    pub reading: Arc<Reading>,
    pub fields: Fields,
    pub certainty: Certainty,
    /// The table for which a bad file can be skipped.
    pub table: Option<String>,
    pub buffer_bytes: usize,
    pub meter: Meter,
    pub notes: Notes,
}

/// A piece, with the place of its file in the scan.
type Numbered = (usize, Box<dyn Piece>);

fn metadata_fields() -> Fields {
    let types = [DataType::Utf8, DataType::Utf8, DataType::Int64, rows::timestamp()];
    ["file_path", "file_name", "file_size", "file_modification_time"]
        .into_iter()
        .zip(types)
        .map(|(name, it)| rows::field(name, it))
        .collect()
}

impl FileScan {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.length() - file.from).sum()
    }

    pub(super) fn open(&self, index: usize, unneeded: Option<Arc<[String]>>) -> Messages<Numbered> {
        let (scan, file) = (self.clone(), self.files[index].clone());
        // Inference reads what the scan will read again, and finds the same things to warn of.
        let (meter, notes) =
            if unneeded.is_some() { (self.meter.clone(), self.notes.clone()) } else { Default::default() };
        // A link inside an allowed folder may lead out of it.
        let allowed = alluvium_core::reach::check_path(&self.folder.full_path(&file.path));
        let (reading, known) = (self.reading.clone(), self.fields.clone());
        let opening = match allowed.and_then(|()| self.folder.base.child(&file.path)) {
            Ok(location) => Opening { location, file, reading, known, unneeded, meter, notes },
            Err(error) => return stream::iter([Err(scan.blame(index, error))]).boxed(),
        };
        let pieces = formats::open(opening.clone()).map_ok(move |piece| (index, piece));
        let explain = move |mut error: Error| {
            // The batch starts again, and then leaves the file for later.
            if scan.folder.youth_left(&opening.file).is_some() && formats::is_cut_short(&opening) {
                scan.folder.cut_short.lock().push(opening.file.clone());
                error = formats::changed();
            }
            scan.blame(index, error)
        };
        pieces.map_err(explain).boxed()
    }

    /// Runs `work` on every piece, on as many threads as the machine and the memory allow.
    pub(super) fn work_on<T: Send + 'static>(
        &self,
        files: impl Stream<Item = Messages<Numbered>> + Send + 'static,
        work: impl Fn(usize, &dyn Piece) -> Result<T> + Send + Sync + 'static,
    ) -> Messages<T> {
        let (shares, scan, work) = ((self.buffer_bytes / SHARE_BYTES).max(2), self.clone(), Arc::new(work));
        // Files in a store are mostly waited for.
        let largest = self.files.iter().map(|file| file.size).max().unwrap_or(0);
        let open_files = match self.folder.base.is_remote() {
            false => shares.min(exec::cores() + 1),
            true if largest <= SMALL_FILE_BYTES => self.folder.base.at_once(),
            true => shares.min(16),
        };
        let pieces = files.map(|pieces| std::future::ready(exec::run_ahead(pieces, 2))).buffered(open_files).flatten();
        let start = move |(index, piece): Numbered| {
            let (scan, work) = (scan.clone(), work.clone());
            let task = tokio::spawn(async move { work(index, &*piece).map_err(|error| scan.blame(index, error)) });
            AbortOnDropHandle::new(task).map_err(Error::from).and_then(std::future::ready)
        };
        pieces.map_ok(start).try_buffered((2 * exec::cores()).min(shares)).boxed()
    }

    /// Names the file, and says how to get past it.
    fn blame(&self, index: usize, error: Error) -> Error {
        let (file, is_local) = (&self.files[index], self.folder.base.on_disk().is_some());
        // What looks like damage may be a mix of two versions.
        let has_changed = is_local && self.folder.stat(&file.path).is_none_or(|now| !now.is_same(file));
        let (path, error) =
            (&file.path, if has_changed || error.kind == Kind::NotFound { formats::changed() } else { error });
        let error =
            error.context(format!("cannot read {}", self.folder.full_path(path).replace(char::is_control, " ")));
        if error.is_passing() || matches!(error.kind, Kind::Invalid | Kind::Forbidden) {
            return error;
        }
        let way_out = match &self.table {
            Some(table) => {
                format!("ALTER TABLE {table} SKIP FILE '{}'", path.replace('\\', "\\\\").replace('\'', "\\'"))
            }
            None => "a narrower path or `fileNamePattern`".to_owned(),
        };
        let remedy =
            error.help.clone().filter(|_| error.kind != Kind::Internal).unwrap_or("replace the file".to_owned());
        error.with_kind(Kind::Failed).with_help(format!("{remedy}; or leave it out with {way_out}"))
    }

    /// Fills in the values that the file's place gives, where its records have none.
    fn add_constants(&self, decoded: &mut Decoded, file: &Listed, target: &Target) -> Result<()> {
        let op = (self.reading.format == Format::Dms).then(|| ("Op".to_owned(), Some("I".to_owned())));
        for (name, value) in folder_values(file, &self.reading).chain(op) {
            let (Some(value), index) = (value, rows::position(&self.fields, &name)) else { continue };
            let Some(index) = index else {
                if self.reading.spelling.keeps_unknown {
                    target.meet_unknown(&name)?;
                    decoded.rescue_all(&name, &value);
                }
                continue;
            };
            if !target.needed[index] {
                continue;
            }
            let spelling = Arc::new(Spelling { fit: Fit::Declared, ..self.reading.spelling.clone() });
            let mut column = Column::new(self.fields[index].data_type(), &spelling, 1)?;
            if !column.push_text(&value) {
                let wanted = rows::type_name(column.data_type());
                self.notes.warn(format!(
                    "the folder `{name}={}` does not fit {wanted}, and gives NULL; choose another type with `schemaHints`",
                    private::value(excerpt(&value))
                ));
                decoded.rescue_all(&name, &value);
            }
            let own = &decoded.columns[index];
            decoded.columns[index] =
                arrow::compute::kernels::zip::zip(&arrow::compute::is_null(own)?, &Scalar::new(column.finish()?), own)?;
        }
        Ok(())
    }

    fn metadata(&self, file: &Listed, path: &str, rows: usize) -> Result<ArrayRef> {
        let text = |text| Arc::new(StringArray::from_iter_values(std::iter::repeat_n(text, rows))) as ArrayRef;
        let modified = TimestampMicrosecondArray::from_value(file.modified, rows).with_data_type(rows::timestamp());
        let columns = vec![
            text(path),
            text(file.name()),
            Arc::new(Int64Array::from_value(file.size as i64, rows)),
            Arc::new(modified),
        ];
        Ok(Arc::new(StructArray::try_new(metadata_fields(), columns, None)?))
    }
}

impl Scannable for FileScan {
    fn columns(&self) -> SchemaRef {
        let metadata = rows::field("_metadata", DataType::Struct(metadata_fields()));
        rows::schema(
            self.fields
                .iter()
                .map(|field| field.as_ref().clone())
                .chain(self.reading.extra_fields())
                .chain([metadata])
                .chain(self.table.as_ref().map(|_| rows::field(rows::ORIGIN, DataType::Int64)))
                .chain(self.reading.lost_field().filter(|_| self.table.is_some())),
        )
    }

    fn rows(&self, schema: SchemaRef, projection: Vec<usize>) -> Result<Batches> {
        let target =
            Arc::new(Target::new(self.reading.clone(), self.fields.clone(), &projection, self.certainty.clone()));
        let unneeded = self.fields.iter().zip(&target.needed).filter(|(_, needed)| !**needed);
        let unneeded: Arc<[String]> = unneeded.map(|(field, _)| field.name().clone()).collect();
        let (opener, scan, decoding, notes) = (self.clone(), self.clone(), target.clone(), self.notes.clone());
        let files = stream::iter(0..self.files.len()).map(move |index| opener.open(index, Some(unneeded.clone())));
        let batches = self.work_on(files, move |order, piece| {
            let file = &scan.files[order];
            let place = Place { name: scan.folder.full_path(&file.path), order };
            let mut decoded = piece.decode(&decoding, &place)?;
            scan.add_constants(&mut decoded, file, &decoding)?;
            decoding.assemble(&decoded, &place, (&schema, &projection), |name| match name {
                rows::ORIGIN => Ok(Arc::new(Int64Array::from_value(file.origin.unwrap_or(0), decoded.rows)) as _),
                _ => scan.metadata(file, &place.name, decoded.rows),
            })
        });
        Ok(exec::run_ahead(target.reporting(batches, notes), 2))
    }
}

/// The folders of a file that are columns.
pub fn folder_values(file: &Listed, reading: &Reading) -> impl Iterator<Item = (String, Option<String>)> {
    let chosen = reading.options.text("partitionColumns");
    let is_chosen =
        move |name: &str| chosen.is_none_or(|names| names.split(',').any(|it| rows::same_name(it.trim(), name)));
    file.folder_values().filter(move |(name, _)| is_chosen(name))
}
