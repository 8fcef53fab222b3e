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
    files.iter_mut().filter(|_| file.has(DataFile::LOSES_TIES)).for_each(|file| file.tag(DataFile::LOSES_TIES));
    Ok(files)
}
