//! Changing rows: old ones are marked in deletion vectors and new ones appended, so the work follows the change.
//!
//! Not every reader knows those vectors. So until a table has one, files that are cheap to rewrite are copied instead.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use crate::file::vectors;
use crate::{CHANGE_TYPE, DataFile, Layout, Part, Reader, Writer};

/// What the files that one edit touches may hold together, to count as cheap to rewrite.
const CHEAP_BYTES: u64 = 512 << 10;
const CHEAP_ROWS: u64 = 50_000;
const CHEAP_FILES: usize = 64;

/// The files that an edit has written and replaced.
#[derive(Debug, Default)]
pub struct Edited {
    /// Of new rows.
    pub added: Vec<DataFile>,
    /// Of rows that the table had already: under a new deletion vector, or copied.
    pub kept: Vec<DataFile>,
    pub removed: Vec<DataFile>,
    /// Change data files.
    pub feed: Vec<DataFile>,
}

pub struct Editor {
    reader: Reader,
    layout: Layout,
    inserts: Writer,
    deletes: BTreeMap<String, (Arc<DataFile>, RoaringTreemap)>,
    feed: Option<Writer>,
    /// Other editors may delete from the same files, and only vectors can be joined.
    pub is_one_of_several: bool,
}

impl Editor {
    pub fn new(reader: Reader, layout: Layout) -> Self {
        let hidden = vec![rows::field(CHANGE_TYPE, DataType::Utf8)];
        let has_feed = layout.shape.has_change_feed() && layout.folder.is_empty();
        let feed = has_feed
            .then(|| Writer::new(Layout { folder: "_change_data", hidden, keys: Vec::new(), ..layout.clone() }));
        Self {
            reader,
            inserts: Writer::new(layout.clone()),
            layout,
            deletes: BTreeMap::new(),
            feed,
            is_one_of_several: false,
        }
    }

    pub async fn insert(&mut self, rows: &RecordBatch) -> Result<()> {
        self.inserts.write(rows).await
    }

    /// Later inserts go to other files.
    pub async fn end_files(&mut self) -> Result<()> {
        self.inserts.end_files().await
    }

    pub fn delete(&mut self, file: &Arc<DataFile>, positions: impl IntoIterator<Item = u64>) {
        match self.deletes.get_mut(&file.path) {
            Some((_, deleted)) => deleted.extend(positions),
            None => drop(self.deletes.insert(file.path.clone(), (file.clone(), positions.into_iter().collect()))),
        }
    }

    /// The rows that have been deleted so far.
    pub fn deleted(&self) -> Vec<Part> {
        self.deletes.values().map(|(file, positions)| Part::only(file.clone(), positions.clone())).collect()
    }

    /// If so, every change must also be passed to [`Self::publish`].
    pub fn has_feed(&self) -> bool {
        self.feed.is_some()
    }

    /// Adds rows to the change feed, as `insert`, `delete`, `update_preimage` or `update_postimage`.
    pub async fn publish(&mut self, rows: &RecordBatch, change_type: &str) -> Result<()> {
        let Some(feed) = &mut self.feed else { return Ok(()) };
        let labels = StringArray::new_repeated(change_type, rows.num_rows());
        feed.write(&rows::with_column(rows, CHANGE_TYPE, Arc::new(labels))?).await
    }

    /// Writes what is left to write.
    pub async fn finish(self) -> Result<Edited> {
        let mut edited = Edited::default();
        let Self { reader, layout, inserts, deletes, feed, is_one_of_several } = self;
        let is_state = !layout.folder.is_empty();
        let properties = layout.shape.properties();
        if !is_state && !deletes.is_empty() && properties.flag("delta.appendOnly") == Some(true) {
            return Err(Error::failed("rows cannot be changed or deleted, because the table has delta.appendOnly set"));
        }
        let touched = deletes.into_values().filter(|(_, positions)| !positions.is_empty());
        let joined: Vec<_> = touched.map(|(file, positions)| with_earlier(&reader, file, positions)).collect();
        let (mut joined, mut partly) = (futures::stream::iter(joined).buffered(layout.root.at_once()), Vec::new());
        while let Some((file, deleted)) = joined.try_next().await? {
            let total = reader.physical_rows(&file).await?;
            edited.removed.push(DataFile::clone(&file));
            if deleted.len() < total {
                partly.push((file, total, deleted));
            }
        }
        let (bytes, rows) = partly.iter().fold((0, 0), |sum, (file, total, _)| (sum.0 + file.size, sum.1 + total));
        let is_dear = is_one_of_several || bytes > CHEAP_BYTES || rows > CHEAP_ROWS || partly.len() > CHEAP_FILES;
        let uses_vectors = is_state || properties.flag("delta.enableDeletionVectors").unwrap_or(is_dear);
        let kept = async {
            if !uses_vectors {
                let copies: Vec<_> = partly
                    .into_iter()
                    .map(|(file, total, gone)| copy_without(&reader, &layout, file, total, gone))
                    .collect();
                return futures::stream::iter(copies).buffered(if is_dear { 1 } else { 16 }).try_concat().await;
            }
            let loosened = |(file, total, deleted): (Arc<DataFile>, _, _)| {
                let mut file = DataFile::clone(&file);
                file.loosen_stats(total);
                (file, deleted)
            };
            vectors::write(&layout.root, layout.folder, partly.into_iter().map(loosened).collect(), &layout.meter).await
        };
        let feed = async { if let Some(feed) = feed { feed.finish().await } else { Ok(Vec::new()) } };
        let (added, kept, feed) = tokio::try_join!(inserts.finish(), kept, feed)?;
        Ok(Edited { added, kept, feed, ..edited })
    }
}

async fn copy_without(
    reader: &Reader,
    layout: &Layout,
    file: Arc<DataFile>,
    total: u64,
    gone: RoaringTreemap,
) -> Result<Vec<DataFile>> {
    let mut survivors = RoaringTreemap::new();
    survivors.insert_range(0..total);
    let mut copies = reader.copy_with(Part::only(file.clone(), survivors - &gone), layout, layout, Ok).await?;
    copies.iter_mut().for_each(|copy| copy.tag(DataFile::SURVIVORS));
    if let [only] = &mut copies[..] {
        only.survives(&file, &gone)?;
    }
    Ok(copies)
}

/// Adds the positions that were deleted from the file before.
async fn with_earlier(
    reader: &Reader,
    file: Arc<DataFile>,
    positions: RoaringTreemap,
) -> Result<(Arc<DataFile>, RoaringTreemap)> {
    let deleted = file.deleted(&reader.root, &reader.meter).await? | positions;
    Ok((file, deleted))
}
