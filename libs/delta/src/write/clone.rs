//! Giving one table the files of another.

use alluvium_core::{Result, world};
use alluvium_store::{Location, Meter};
use futures::{StreamExt, TryStreamExt};

use crate::file::vectors;
use crate::{DataFile, Snapshot};

impl Snapshot {
    /// Its files, which lie in `from`, as those of the table in `to`. Deletion vectors are written anew.
    ///
    /// With `shares`, no row is copied. On a disk the files get a second name, and in an object store they are named by their URLs.
    pub async fn cloned(&self, from: &Location, to: &Location, shares: bool) -> Result<Vec<DataFile>> {
        let (mut files, mut copies, meter) = (Vec::new(), Vec::new(), &Meter::default());
        for file in self.files() {
            let (mut own, place) = (DataFile::clone(&file), file.location(from)?);
            own.keep_only_tags_of_order();
            own.deletion_vector = None;
            if shares && to.is_remote() {
                own.path = place.folder_url().as_str().trim_end_matches('/').to_owned();
            } else {
                own.path = format!("part-{}.parquet", world::uuid());
                copies.push((place, file.size, to.child(&own.path)?));
            }
            files.push(async move { file.deleted(from, meter).await.map(|deleted| (own, deleted)) });
        }
        if shares {
            let pairs = copies.iter().filter_map(|(from, _, to)| from.on_disk().zip(to.on_disk()));
            alluvium_store::link_files(pairs.collect()).await?;
        } else {
            let copies: Vec<_> = copies.iter().map(|(from, size, to)| from.copy_across(*size, to)).collect();
            futures::stream::iter(copies).buffer_unordered(8).try_collect::<()>().await?;
        }
        let files: Vec<_> = futures::stream::iter(files).buffered(from.at_once()).try_collect().await?;
        let (whole, marked): (Vec<_>, _) = files.into_iter().partition(|(_, deleted)| deleted.is_empty());
        Ok(whole.into_iter().map(|(file, _)| file).chain(vectors::write(to, "", marked, meter).await?).collect())
    }
}
