//! Indexes: copies of the columns that a view needs of a source, sorted by the keys that it looks rows up by.
//!
//! An index is made of runs. Each covers some of the source's files, which never change, and names every row's file and
//! position. So nothing is done to a run when the source changes: a lookup drops the rows whose file is gone or whose
//! position has been deleted, and scans the files that no run covers. Those get a run once scanning them has cost as much.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use alluvium_core::{Batches, Error, Result, rows};
use alluvium_delta::{Bound, DataFile, POSITION, Part, Rows, Scan};
use alluvium_flow::state::State;
use alluvium_sql::{Compiled, Value};
use alluvium_store::Meter;
use alluvium_views::{Index, StateTable};
use alluvium_worker::FlowJob;
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::DFSchema;
use datafusion::logical_expr::ExprSchemable;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use super::state;

/// The column that names a row's file in its source.
const ORIGIN: &str = "__alluvium_origin";
/// Fewer rows are scanned about as quickly as they are looked up.
const FEW_ROWS: u64 = 32 << 10;
/// Sorting and writing rows costs about as much as scanning them this many times.
const SCANS_FOR_A_RUN: u64 = 8;
/// What a lookup in an index reads for each key.
const ROWS_FOR_A_KEY: u64 = 1024;
/// A run's files are listed in every checkpoint.
const MOST_FILES: usize = 1024;
/// For how many indexes the cost of not having them is remembered.
const MOST_WISHES: usize = 16;

/// A view's indexes during one refresh.
#[derive(Default)]
pub(super) struct Indexes {
    /// Of all their runs.
    files: Vec<DataFile>,
    lookups: Mutex<Vec<Lookup>>,
}

/// A scan that stood in for an index.
struct Lookup {
    copy: Copy,
    keys: u64,
    rows_read: Meter,
}

/// One index of one source, as that is now.
#[derive(Clone)]
struct Copy {
    /// Stands for the source, the keys, and the columns with their types.
    name: String,
    source: Scan,
    keys: Vec<(Field, Compiled)>,
    /// As they are in the source.
    columns: Vec<Field>,
}

/// `None` for rows that cannot be covered, such as expired ones.
fn origin(part: &Part) -> Option<i64> {
    (matches!(part.rows, Rows::Live) && part.root.is_none())
        .then(|| XxHash3_64::oneshot(part.file.key().as_bytes()) as i64)
}

fn covered_by(run: &DataFile) -> impl Iterator<Item = i64> {
    let list = run.text_in(DataFile::COVERS).unwrap_or_default().split(',');
    list.filter_map(|origin| u64::from_str_radix(origin, 16).ok()).map(|origin| origin as i64)
}

fn count<'a>(parts: impl IntoIterator<Item = &'a Part>) -> u64 {
    parts.into_iter().map(Part::row_count).sum()
}

impl Copy {
    fn new(index: &Index, source: &Scan) -> Result<Self> {
        let columns: Vec<_> =
            index.columns.iter().map(|name| source.schema.field_with_name(name).cloned()).try_collect()?;
        let (schema, mut keys) = (DFSchema::try_from(rows::schema(columns.clone()))?, Vec::new());
        for (place, key) in index.keys.iter().enumerate() {
            let value = Value::new(key.clone(), key.get_type(&schema)?);
            keys.push((
                rows::field(format!("k{place}"), value.data_type.clone()),
                Compiled::new(&value.expr, &schema)?,
            ));
        }
        let types = columns.iter().map(|field| format!("{} {}", field.name(), field.data_type())).join(",");
        let text = format!(
            "{} {} {types}",
            source.reader.shape.metadata.id,
            index.keys.iter().map(|key| key.schema_name()).join(",")
        );
        Ok(Self { name: format!("{:x}", XxHash3_64::oneshot(text.as_bytes())), source: source.clone(), keys, columns })
    }

    fn key_names(&self) -> Vec<String> {
        self.keys.iter().map(|(field, _)| field.name().clone()).collect()
    }

    /// The keys, the columns, and each row's file and position.
    fn table(&self) -> StateTable {
        let own = self
            .columns
            .iter()
            .enumerate()
            .map(|(place, field)| rows::field(format!("c{place}"), field.data_type().clone()));
        let place = ["file", "position"].map(|name| rows::field(name, DataType::Int64));
        let keys = self.keys.iter().map(|(field, _)| field.clone());
        StateTable { schema: rows::schema(keys.chain(own).chain(place)), keys: self.key_names() }
    }

    fn runs<'a>(&self, files: &'a [DataFile]) -> Vec<&'a DataFile> {
        files.iter().filter(|file| file.text_in(DataFile::INDEX) == Some(&self.name)).collect()
    }

    /// The source's rows that these runs cover, and the others.
    fn split(&self, runs: &[&DataFile]) -> (Vec<Part>, Vec<Part>) {
        let covered: std::collections::HashSet<_> = runs.iter().flat_map(|run| covered_by(run)).collect();
        self.source.parts.iter().cloned().partition(|part| origin(part).is_some_and(|own| covered.contains(&own)))
    }

    /// The live rows of the pages that may have the keys.
    async fn read(&self, job: &FlowJob, runs: &[&DataFile], covered: &[Part], keys: &[ArrayRef]) -> Result<Batches> {
        let (table, source) = (self.table(), &self.source.reader);
        let vectors = covered
            .iter()
            .map(async |part| Ok::<_, Error>((origin(part), part.file.deleted(&source.root, &source.meter).await?)));
        let deleted: HashMap<_, _> =
            futures::stream::iter(vectors.collect_vec()).buffered(source.root.at_once()).try_collect().await?;
        let wanted = rows::schema(table.schema.fields().iter().skip(keys.len()).map(|field| field.as_ref().clone()));
        let parts = runs.iter().map(|run| Part::live(Arc::new((*run).clone()))).collect();
        let found =
            job.reader(&Arc::new(state::shape(&table)?)).read(parts, wanted, Bound::any_of_rows(&table.keys, keys));
        let schema = rows::schema(self.columns.iter().map(|field| field.clone().with_nullable(true)));
        let live = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let (own, place) = batch.columns().split_at(schema.fields().len());
            let [files, positions] = [0, 1].map(|column| place[column].as_primitive::<Int64Type>().values().iter());
            let is_live = |(file, position): (&i64, &i64)| {
                deleted.get(&Some(*file)).is_some_and(|gone| !gone.contains(*position as u64))
            };
            let live: Vec<_> = files.zip(positions).map(is_live).collect();
            Ok(arrow::compute::filter_record_batch(&rows::batch(&schema, own.to_vec(), live.len())?, &live.into())?)
        };
        Ok(found.map(live).boxed())
    }

    async fn write_run(&self, job: &FlowJob, parts: Vec<Part>) -> Result<Vec<DataFile>> {
        let (table, keys, width) = (self.table(), self.keys.clone(), self.columns.len());
        let layout =
            job.layout(&Arc::new(state::shape(&table)?), &State { keys: table.keys.clone(), ..State::default() })?;
        let covers = parts.iter().filter_map(origin).map(|origin| format!("{origin:x}")).join(",");
        let parts = parts.into_iter().filter_map(|part| Some(part.clone().with(ORIGIN, origin(&part)?))).collect();
        let place = [ORIGIN, POSITION].map(|name| rows::field(name, DataType::Int64));
        let (read, schema) = (
            self.source.reader.read(parts, rows::schema([&self.columns[..], &place].concat()), Vec::new()),
            table.schema.clone(),
        );
        let with_keys = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let own = batch.project(&(0..width).collect_vec())?;
            let keys = keys.iter().map(|(_, key)| key.evaluate(&own)).collect::<Result<Vec<_>>>()?;
            rows::batch(&schema, [&keys, batch.columns()].concat(), batch.num_rows())
        };
        let sorted =
            job.worker.resources.engine.session(1, 0).sort(table.schema, read.map(with_keys).boxed(), &table.keys)?;
        let mut files = layout.of_state().write(sorted, Ok).await?;
        let tags = [(DataFile::OPERATOR, "index"), (DataFile::INDEX, &self.name), (DataFile::COVERS, &covers)];
        files
            .iter_mut()
            .for_each(|file| file.tags.extend(tags.map(|(tag, value)| (tag.to_owned(), Some(value.to_owned())))));
        Ok(files)
    }
}

impl Indexes {
    pub fn of(state: &[DataFile]) -> Self {
        Self { files: state.iter().filter(|file| file.has(DataFile::INDEX)).cloned().collect(), ..Self::default() }
    }

    /// Rows from the index if there is one, and a scan of what it does not cover.
    pub async fn look_up(
        &self,
        job: &FlowJob,
        index: &Index,
        source: &Scan,
        keys: &[ArrayRef],
    ) -> Result<(Option<(arrow::datatypes::SchemaRef, Batches)>, Scan)> {
        let bounds =
            index.keys.iter().zip(keys).filter_map(|(key, values)| alluvium_sql::key_bound(key, values)).collect();
        let mut scan = Scan { bounds, rows_read: Meter::default(), ..source.clone() };
        if count(&source.parts) < FEW_ROWS && self.files.is_empty() {
            return Ok((None, scan));
        }
        let copy = Copy::new(index, source)?;
        let runs = copy.runs(&self.files);
        let covered;
        (covered, scan.parts) = copy.split(&runs);
        let schema = rows::schema(copy.columns.iter().map(|field| field.clone().with_nullable(true)));
        let found =
            if covered.is_empty() { None } else { Some((schema, copy.read(job, &runs, &covered, keys).await?)) };
        self.lookups.lock().push(Lookup { copy, keys: keys[0].len() as u64, rows_read: scan.rows_read.clone() });
        Ok((found, scan))
    }

    /// A table that is sorted by its keys is meant to be looked up. If a join computes something from them by which it
    /// cannot be pruned, its first refresh is not left to find that out.
    pub async fn prepare(&mut self, job: &FlowJob, index: &Index, source: &Scan) -> Result<()> {
        let is_sorted = source.parts.iter().any(|part| part.file.has(DataFile::SORTED));
        let is_opaque = index.keys.iter().all(|key| alluvium_delta::rises_with(key).is_none());
        if is_sorted && is_opaque && !index.keys.is_empty() && count(&source.parts) >= FEW_ROWS {
            self.extend(job, &Copy::new(index, source)?).await?;
        }
        Ok(())
    }

    /// Adds what this refresh has scanned to `scanned`, and writes the runs that are then due. Gives all the files.
    pub async fn finish(
        mut self,
        job: &FlowJob,
        sources: &[&Scan],
        scanned: &mut BTreeMap<String, u64>,
    ) -> Result<Vec<DataFile>> {
        let live: HashMap<_, _> = sources
            .iter()
            .flat_map(|scan| &scan.parts)
            .filter_map(|part| Some((origin(part)?, part.row_count())))
            .collect();
        // A run that is written as several files has the same list in each.
        let written =
            self.files.iter().map(|run| (run_of(run), run.physical_rows().unwrap_or(0))).into_grouping_map().sum();
        self.files.retain(|run| {
            2 * covered_by(run).filter_map(|origin| live.get(&origin)).sum::<u64>() > written[&run_of(run)]
        });

        for Lookup { copy, keys, rows_read } in std::mem::take(self.lookups.get_mut()) {
            let (rest, read) = (count(&copy.split(&copy.runs(&self.files)).1), rows_read.get());
            // If bounds have spared it much, the source is an index itself.
            if rest < FEW_ROWS || read < rest / 4 * 3 {
                continue;
            }
            let total = scanned.entry(copy.name.clone()).or_default();
            *total += read.saturating_sub(keys * ROWS_FOR_A_KEY);
            if *total >= SCANS_FOR_A_RUN * rest {
                *total = 0;
                self.extend(job, &copy).await?;
            }
        }
        let dearest =
            std::mem::take(scanned).into_iter().filter(|(_, rows)| *rows > 0).sorted_by_key(|(_, rows)| *rows).rev();
        scanned.extend(dearest.take(MOST_WISHES));
        Ok(self.files)
    }

    /// Covers the rest of the source. Runs that are not much larger are taken in, so that there are few.
    async fn extend(&mut self, job: &FlowJob, copy: &Copy) -> Result<()> {
        let runs = copy.runs(&self.files);
        let mut parts = copy.split(&runs).1.into_iter().filter(|part| origin(part).is_some()).collect_vec();
        let covered = runs.iter().unique_by(|run| run_of(run)).map(|run| (run_of(run), copy.split(&[run]).0));
        let mut absorbed = Vec::new();
        for (run, own) in covered.sorted_by_key(|(_, own)| count(own)) {
            if count(&own) <= 2 * count(&parts) && own.len() + parts.len() <= MOST_FILES {
                absorbed.push(run);
                parts.extend(own);
            }
        }
        parts.sort_by_key(|part| std::cmp::Reverse(part.file.size));
        parts.truncate(MOST_FILES);
        match copy.write_run(job, parts).await {
            Ok(files) => {
                self.files.retain(|run| !absorbed.contains(&run_of(run)));
                self.files.extend(files);
            }
            Err(error) if error.is_passing() => return Err(error),
            // A key may fail for a row that the query leaves out, or have a type that cannot be stored.
            Err(error) => tracing::info!("`{}` does without an index: {}", job.table.name, error.stored()),
        }
        Ok(())
    }
}

/// What the files of one run have in common.
fn run_of(file: &DataFile) -> [Option<String>; 2] {
    [DataFile::INDEX, DataFile::COVERS].map(|tag| file.text_in(tag).map(str::to_owned))
}
