//! Folders in which another writer's log says which files count: a Delta table's, and that of Spark's streaming sink.

use std::collections::HashMap;

use alluvium_core::{Error, Result};
use alluvium_pipeline::Format;

use super::Listed;
use super::folder::Folder;

const SINK_LOG: &str = "_spark_metadata";

impl Folder {
    /// A table's folder also holds the files of its old versions, so its rows would be repeated.
    pub(super) fn refuse_tables(&self, tables: &[String], files: &[Listed]) -> Result<()> {
        let has_files = |table: &&String| {
            files.iter().any(|file| file.path.starts_with(*table) && self.format_of(file) == Some(Format::Parquet))
        };
        let Some(table) = tables.iter().find(has_files) else { return Ok(()) };
        let error = Error::invalid(format!(
            "{} is a Delta table, whose Parquet files include deleted rows",
            self.full_path(table)
        ));
        Err(error.with_help("read it with format => 'delta'"))
    }

    /// Whether Spark's streaming sink writes here. `all` are the files of a whole listing.
    pub(super) fn has_sink_log(&self, all: &[Listed]) -> bool {
        match self.base.on_disk() {
            Some(root) => root.join(SINK_LOG).is_dir(),
            None => all.iter().any(|file| file.path.strip_prefix(SINK_LOG).is_some_and(|rest| rest.starts_with('/'))),
        }
    }

    /// Leaves out the files that the sink has not committed, such as those of a task that failed.
    pub(super) async fn keep_committed(&self, files: &mut Vec<Listed>) -> Result<()> {
        let log = self.base.child(SINK_LOG)?;
        let batch =
            |name: &str| Some((name.trim_end_matches(".compact").parse::<u64>().ok()?, name.ends_with(".compact")));
        let batches: Vec<_> = log
            .list()
            .await?
            .into_iter()
            .filter_map(|file| Some((batch(log.relative(&file))?, file.location)))
            .collect();
        let first = batches
            .iter()
            .filter(|((_, is_compact), _)| *is_compact)
            .map(|((number, _), _)| *number)
            .max()
            .unwrap_or(0);
        let mut by_name = HashMap::<String, Vec<String>>::new();
        for (_, path) in batches.into_iter().filter(|((number, _), _)| *number >= first) {
            let text = log.at(path).read().await?.ok_or_else(crate::formats::changed)?;
            let entries = text
                .split(|byte| *byte == b'\n')
                .filter_map(|line| serde_json::from_slice::<serde_json::Value>(line).ok());
            for entry in entries.filter(|entry| entry["action"] == "add") {
                let path = percent_encoding::percent_decode_str(entry["path"].as_str().unwrap_or_default())
                    .decode_utf8_lossy();
                by_name
                    .entry(path.rsplit('/').next().unwrap_or_default().to_owned())
                    .or_default()
                    .push(path.into_owned());
            }
        }
        // The folder may have been copied or mounted, so only the ends of the paths are compared.
        files.retain(|file| {
            by_name.get(file.name()).is_some_and(|paths| paths.iter().any(|path| path.ends_with(&file.path)))
        });
        Ok(())
    }
}
