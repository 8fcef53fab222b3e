//! Copying a file's live rows into new files, with their place in the order of arrival.

use std::sync::Arc;

use alluvium_api::Result;
use alluvium_lake::{DataFile, Layout, Part, Reader, Writer};
use futures::TryStreamExt;

pub async fn rewrite(reader: &Reader, layout: &Layout, file: &Arc<DataFile>) -> Result<Vec<DataFile>> {
    let layout = layout.clone().keeping_ordinals();
    let mut batches = reader.read(vec![Part::live(file.clone())], layout.schema(), Vec::new());
    let mut writer = Writer::new(layout);
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch).await?;
    }
    let mut files = writer.finish().await?;
    for tag in file.class().into_iter().chain(file.has(DataFile::SORTED).then_some(DataFile::SORTED)) {
        files.iter_mut().for_each(|copy| copy.tag(tag));
    }
    Ok(files)
}
