//! Changing rows: old ones are marked in deletion vectors and new ones appended, so the work follows the change.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use crate::file::vectors;
use crate::{CHANGE_TYPE, DataFile, Layout, Part, Reader, Writer};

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
}

impl Editor {
    pub fn new(reader: Reader, layout: Layout) -> Self {
        let hidden = vec![rows::field(CHANGE_TYPE, DataType::Utf8)];
        let has_feed = layout.shape.has_change_feed() && layout.folder.is_empty();
        let feed = has_feed
            .then(|| Writer::new(Layout { folder: "_change_data", hidden, keys: Vec::new(), ..layout.clone() }));
        Self { reader, inserts: Writer::new(layout.clone()), layout, deletes: BTreeMap::new(), feed }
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
        let Self { reader, layout, inserts, deletes, feed } = self;
        let is_state = !layout.folder.is_empty();
        let properties = layout.shape.properties();
        if !is_state && !deletes.is_empty() && properties.flag("delta.appendOnly") == Some(true) {
            return Err(Error::failed("rows cannot be changed or deleted, because the table has delta.appendOnly set"));
        }
        let uses_vectors = is_state || properties.flag("delta.enableDeletionVectors") != Some(false);
        let touched = deletes.into_values().filter(|(_, positions)| !positions.is_empty());
        let joined: Vec<_> = touched.map(|(file, positions)| with_earlier(&reader, file, positions)).collect();
        let (mut joined, mut partly) = (futures::stream::iter(joined).buffered(layout.root.at_once()), Vec::new());
        while let Some((file, deleted)) = joined.try_next().await? {
            let total = reader.physical_rows(&file).await?;
            edited.removed.push(DataFile::clone(&file));
            if deleted.len() < total && uses_vectors {
                let mut file = DataFile::clone(&file);
                file.loosen_stats(total);
                partly.push((file, deleted));
            } else if deleted.len() < total {
                let mut survivors = RoaringTreemap::new();
                survivors.insert_range(0..total);
                let mut copies = reader.copy_with(Part::only(file, survivors - deleted), &layout, &layout, Ok).await?;
                copies.iter_mut().for_each(|copy| copy.tag(DataFile::SURVIVORS));
                edited.kept.extend(copies);
            }
        }
        let feed = async { if let Some(feed) = feed { feed.finish().await } else { Ok(Vec::new()) } };
        let (added, marked, feed) = tokio::try_join!(
            inserts.finish(),
            vectors::write(&layout.root, layout.folder, partly, &layout.meter),
            feed
        )?;
        edited.kept.extend(marked);
        Ok(Edited { added, feed, ..edited })
    }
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
