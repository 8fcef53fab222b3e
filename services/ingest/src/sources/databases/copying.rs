//! Copying tables into a journal, a part in each batch. A copy is whole once the log has been read as far as its last range.

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_databases::{Engine, Lines, Mark, Sight, Structure};
use alluvium_delta::{DataFile, Layout, Writer};
use alluvium_worker::FlowJob;
use arrow::array::Array;
use datafusion::common::runtime::SpawnedTask;
use futures::TryStreamExt;
use itertools::Itertools;

use super::book::{Book, Copy, Entry};
use super::limits::Limits;
use super::session::Session;
use super::standings::Standings;
use super::{files, recorder};

/// What a table counts for at the least, so that a batch of many small ones also ends.
const TABLE_BYTES: u64 = 1 << 20;

pub(super) struct Copier<'a> {
    pub job: &'a FlowJob,
    pub layout: Layout,
    pub limits: &'a Limits,
    pub book: &'a mut Book,
    pub session: &'a mut Session,
}

#[derive(Default)]
struct Range {
    files: Vec<DataFile>,
    rows: u64,
    bytes: u64,
    misfits: Vec<usize>,
}

impl Copier<'_> {
    /// The log has been read up to the mark, and the catalog asked since. Returns the files of each range.
    pub async fn go_on(&mut self, standings: &Standings, mark: Mark) -> Result<Vec<Vec<DataFile>>> {
        self.job.make_room_for_a_buffer().await?;
        let keys = self.book.tables.keys().cloned().collect_vec();
        keys.iter().for_each(|key| self.settle(key, mark));
        let (mut written, mut bytes) = (Vec::new(), 0);
        // The one that has been begun comes first, since there is one snapshot.
        let is_open = |entry: &Entry| entry.copy.as_ref().is_some_and(|copy| copy.cursor.is_some());
        for key in keys.into_iter().sorted_by_key(|key| !is_open(&self.book.tables[key])) {
            let entry = &self.book.tables[&key];
            if bytes >= self.limits.bytes / 2 && bytes > 0 {
                break;
            } else if entry.structure.is_some() && standings.waiting(&key, entry).any(|(_, copy)| copy.is_none()) {
                let made_for = standings.waiting(&key, entry).map(|(standing, _)| standing.id.clone()).collect();
                self.begin(&key, made_for, mark).await?;
            }
            for range in self.read(&key).await? {
                bytes += range.bytes.max(TABLE_BYTES);
                written.push(range.files);
            }
            if is_open(&self.book.tables[&key]) {
                break;
            }
        }
        Ok(written)
    }

    /// Ends a copy whose rows were all read in an earlier batch.
    fn settle(&mut self, key: &str, mark: Mark) {
        let Some(mut copy) = self.book.tables.get_mut(key).and_then(|entry| entry.copy.take()) else { return };
        if !copy.is_whole && copy.is_blurred && copy.is_fragile {
            return;
        } else if !copy.is_whole && copy.cursor.is_none() {
            copy.is_whole = true;
            if copy.is_blurred {
                (copy.time, copy.sequence) = self.moment(mark);
            }
        }
        self.book.tables.entry(key.to_owned()).or_default().copy = Some(copy);
    }

    /// A time, and a sequence with one to spare before it.
    fn moment(&mut self, mark: Mark) -> (i64, i64) {
        self.book.sequence += 2;
        (self.book.tick(mark.time), self.book.sequence)
    }

    async fn snapshot(&mut self, key: &str) -> Result<Box<dyn alluvium_databases::Snapshot>> {
        let known = self.book.tables[key].structure.as_ref().zip(self.book.position.as_ref());
        let (structure, position) = known.ok_or_else(|| Error::internal("a table is copied before it is known"))?;
        self.session.database.snapshot(&structure.table, position).await
    }

    async fn begin(&mut self, key: &str, made_for: std::collections::BTreeSet<String>, mark: Mark) -> Result<()> {
        let (snapshot, (time, sequence)) = (self.snapshot(key).await?, self.moment(mark));
        self.book.tables.entry(key.to_owned()).or_default().copy = Some(Copy {
            start: time,
            time,
            sequence,
            sight: snapshot.sight(),
            is_blurred: snapshot.sight() == Sight::Blurred,
            is_fragile: false,
            cursor: Some(String::new()),
            is_whole: false,
            made_for,
            rows: 0,
            expected_rows: snapshot.rows(),
        });
        self.session.snapshot = Some((time, snapshot));
        Ok(())
    }

    /// The next ranges of the table's copy, if it has any.
    async fn read(&mut self, key: &str) -> Result<Vec<Range>> {
        let Some(Copy { start, cursor: Some(cursor), .. }) = self.book.tables[key].copy.clone() else {
            return Ok(Vec::new());
        };
        let kept = self.session.snapshot.take().filter(|(own, _)| *own == start);
        let is_resumed = kept.is_none();
        let mut snapshot = if let Some((_, snapshot)) = kept { snapshot } else { self.snapshot(key).await? };
        let entry = self.book.tables.entry(key.to_owned()).or_default();
        let (structure, Limits { bytes, connections }) =
            (Arc::new(entry.structure.clone().unwrap_or_default()), self.limits);
        let stretch = snapshot.read(&structure.columns(), &cursor, *connections, bytes / *connections as u64).await?;
        let engine = self.session.address.engine;
        let layout = Layout { is_raw: !self.layout.root.is_remote(), ..self.layout.clone() };
        let write = |lines| SpawnedTask::spawn(write(lines, layout.clone(), structure.clone(), engine));
        let tasks = stretch.ranges.into_iter().map(write).map(async |task| task.await?).collect_vec();
        let mut ranges: Vec<Range> = futures::future::try_join_all(tasks).await?;
        for range in &mut ranges {
            range.files.iter_mut().for_each(|file| {
                [(files::TABLE, entry.id), (files::COPY, start)]
                    .into_iter()
                    .for_each(|(tag, it)| file.tag_version(tag, it))
            });
            recorder::make_text(entry, &range.misfits, &self.job.notes);
            self.job.read.add(range.bytes);
        }
        self.session.snapshot = stretch.next.is_some().then_some((start, snapshot));
        if let Some(copy) = &mut entry.copy {
            copy.rows += ranges.iter().map(|range| range.rows).sum::<u64>();
            (copy.cursor, copy.is_blurred) = (stretch.next, copy.is_blurred || is_resumed);
        }
        Ok(ranges)
    }
}

async fn write(mut lines: Lines, layout: Layout, structure: Arc<Structure>, engine: Engine) -> Result<Range> {
    let (mut writer, mut range) = (Writer::new(layout), Range::default());
    let schema = Arc::new(files::COLUMNS.project(&[files::COLUMNS.index_of("line")?])?);
    while let Some(lines) = lines.try_next().await? {
        let count = lines.len();
        range.misfits.extend(structure.misfits(&lines, engine));
        (range.rows, range.bytes) = (range.rows + count as u64, range.bytes + lines.value_data().len() as u64);
        writer.write(&rows::batch(&schema, vec![Arc::new(lines)], count)?).await?;
    }
    Ok(Range { files: writer.finish().await?, ..range })
}

/// What is being copied, and about how many rows of it are left.
pub(super) fn progress(book: &Book) -> (String, u64) {
    let mut copies = book
        .tables
        .values()
        .filter_map(|entry| Some((&entry.name, entry.copy.as_ref().filter(|copy| copy.cursor.is_some())?)));
    let describe = |(name, Copy { rows, expected_rows, .. }): (_, &Copy)| match expected_rows.saturating_sub(*rows) {
        0 => (format!("copying {name}: {rows} rows so far"), 1),
        left => (format!("copying {name}: {rows} of about {expected_rows} rows"), left),
    };
    copies.next().map(describe).unwrap_or_default()
}
