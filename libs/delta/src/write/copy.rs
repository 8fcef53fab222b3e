//! Copying rows into new files.

use std::sync::Arc;

use alluvium_core::{Batches, Result};
use arrow::array::RecordBatch;
use futures::TryStreamExt;

use crate::{DataFile, Layout, Part, Reader, Writer};

impl Layout {
    /// Writes what `change` makes of the rows.
    pub async fn write(
        &self,
        mut rows: Batches,
        change: impl Fn(RecordBatch) -> Result<RecordBatch>,
    ) -> Result<Vec<DataFile>> {
        let mut writer = Writer::new(self.clone());
        while let Some(batch) = rows.try_next().await? {
            writer.write(&change(batch)?).await?;
        }
        writer.finish().await
    }
}

impl Reader {
    /// The file's live rows, with their place in the order of arrival.
    pub async fn copy(&self, file: &Arc<DataFile>, layout: &Layout) -> Result<Vec<DataFile>> {
        self.copy_with(Part::live(file.clone()), layout, layout, Ok).await
    }

    /// Reads the rows as `from` describes them, and writes what `change` makes of them.
    pub async fn copy_with(
        &self,
        part: Part,
        from: &Layout,
        to: &Layout,
        change: impl Fn(RecordBatch) -> Result<RecordBatch>,
    ) -> Result<Vec<DataFile>> {
        let original = part.file.clone();
        let rows = self.read(vec![part], from.clone().keeping_ordinals().schema(), Vec::new());
        let mut files = to.clone().keeping_ordinals().write(rows, change).await?;
        for tag in original.class().into_iter().chain(original.has(DataFile::SORTED).then_some(DataFile::SORTED)) {
            files.iter_mut().for_each(|copy| copy.tag(tag));
        }
        Ok(files)
    }
}
