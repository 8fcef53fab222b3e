//! Copying a file's live rows into new files, with their place in the order of arrival.

use std::sync::Arc;

use alluvium_api::Result;
use alluvium_lake::{DataFile, Layout, Part, Reader, Writer};
use arrow::array::RecordBatch;
use futures::TryStreamExt;

pub async fn rewrite(reader: &Reader, layout: &Layout, file: &Arc<DataFile>) -> Result<Vec<DataFile>> {
    rewrite_with(reader, layout, layout, file, Ok).await
}

/// Reads the file as `from` describes it, and writes what `change` makes of its rows.
pub async fn rewrite_with(
    reader: &Reader,
    from: &Layout,
    to: &Layout,
    file: &Arc<DataFile>,
    change: impl Fn(RecordBatch) -> Result<RecordBatch>,
) -> Result<Vec<DataFile>> {
    let layout = to.clone().keeping_ordinals();
    let mut batches = reader.read(vec![Part::live(file.clone())], from.clone().keeping_ordinals().schema(), Vec::new());
    let mut writer = Writer::new(layout);
    while let Some(batch) = batches.try_next().await? {
        writer.write(&change(batch)?).await?;
    }
    let mut files = writer.finish().await?;
    for tag in file.class().into_iter().chain(file.has(DataFile::SORTED).then_some(DataFile::SORTED)) {
        files.iter_mut().for_each(|copy| copy.tag(tag));
    }
    Ok(files)
}
