//! What deleted files leave behind that can hold a partition's value: their folders, and their entries in log checkpoints.

use std::path::Path;

use alluvium_core::Result;
use arrow::compute::{filter_record_batch, is_null};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::Table;

impl Table {
    /// Removes the local folders that are empty without these files, whose paths start at the table's folder.
    pub fn remove_empty_folders<'a>(&self, deleted: impl Iterator<Item = &'a str>) {
        let Some(root) = self.root.on_disk() else { return };
        for file in deleted {
            let partitions =
                Path::new(file).ancestors().skip(1).take_while(|folder| folder.to_string_lossy().contains('='));
            partitions.take_while(|folder| std::fs::remove_dir(root.join(folder)).is_ok()).for_each(drop);
        }
    }

    /// Takes the `remove` actions out of the log's checkpoints. They tell only other engines' vacuums what to keep.
    pub async fn forget_removed_files(&self) -> Result<()> {
        let checkpoints = self.listing().await?.checkpoints.into_values().flatten();
        for part in checkpoints.filter(|part| part.location.as_ref().ends_with(".checkpoint.parquet")) {
            let file = self.root.at(part.location);
            let Some(bytes) = file.read().await? else { continue };
            let reader = ParquetRecordBatchReaderBuilder::try_new(bytes)?;
            let (mut writer, mut has_any) = (ArrowWriter::try_new(Vec::new(), reader.schema().clone(), None)?, false);
            for batch in reader.build()? {
                let batch = batch?;
                let Some(removes) = batch.column_by_name("remove") else { break };
                has_any |= removes.null_count() < removes.len();
                writer.write(&filter_record_batch(&batch, &is_null(removes)?)?)?;
            }
            if has_any {
                // It states the checkpoint's size, and readers can do without it.
                self.log.0.child("_last_checkpoint")?.delete().await?;
                file.write(writer.into_inner()?).await?;
            }
        }
        Ok(())
    }
}
