//! Lists the files below a folder, on a disk or in an object store.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use alluvium_core::{Error, Result};

use crate::listed::Listed;

/// As in Spark, `_name=value` is a folder like any other. The endings are those of files that are still being copied.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || ["._COPYING_", ".filepart", ".crdownload"].iter().any(|ending| name.ends_with(ending))
}

/// Walks a local folder, through symbolic links.
pub struct Walk<'a> {
    /// A hidden name that is listed all the same.
    pub marker: Option<&'a str>,
    /// How many levels of folders there may be below the root.
    pub depth: usize,
    /// A folder that is never entered.
    pub storage: Option<(u64, u64)>,
    /// With an empty entry for each Delta log.
    pub found: Vec<Listed>,
}

impl Walk<'_> {
    /// Adds the file or folder `relative`. One that is gone adds nothing.
    pub fn add(&mut self, root: &Path, relative: &str) -> Result<()> {
        let path = root.join(relative);
        self.visit(&path, relative.to_owned(), fs::metadata(&path), &mut Vec::from_iter(self.storage))
    }

    /// `around` identifies the folders that this is in, so that a link back to one is not followed.
    fn visit(
        &mut self,
        path: &Path,
        relative: String,
        metadata: io::Result<Metadata>,
        around: &mut Vec<(u64, u64)>,
    ) -> Result<()> {
        let Some(metadata) = unless_gone(metadata, path)? else { return Ok(()) };
        let (identity, level) = ((metadata.dev(), metadata.ino()), relative.split_terminator('/').count());
        if metadata.is_file() {
            self.found.push(Listed::on_disk(relative, &metadata));
        } else if metadata.is_dir() && level <= self.depth && !around.contains(&identity) {
            around.push(identity);
            for entry in unless_gone(fs::read_dir(path), path)?.into_iter().flatten() {
                let entry = entry?;
                let name = entry.file_name();
                if name == DELTA_LOG {
                    let path = format!("{relative}/{}/", DELTA_LOG).trim_start_matches('/').to_owned();
                    self.found.push(Listed { path, ..Listed::default() });
                }
                if is_hidden(&name.to_string_lossy()) && name.to_str() != self.marker {
                    continue;
                }
                let unusable =
                    || Error::failed(format!("the name of {:?} is not UTF-8", entry.path())).with_help("rename it");
                let (name, path) = (name.to_str().ok_or_else(unusable)?, entry.path());
                let metadata = if entry.file_type()?.is_symlink() { fs::metadata(&path) } else { entry.metadata() };
                self.visit(
                    &path,
                    if relative.is_empty() { name.to_owned() } else { format!("{relative}/{name}") },
                    metadata,
                    around,
                )?;
            }
            around.pop();
        }
        Ok(())
    }
}

fn unless_gone<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some).map_err(|error| Error::from(error).context(format!("cannot list {}", path.display()))),
    }
}

pub const DELTA_LOG: &str = "_delta_log";

/// The folders of the Delta tables that some of the listed files show.
pub fn delta_tables(all: &[Listed]) -> Vec<String> {
    let table = |file: &Listed| {
        let (before, _) = file.path.split_once(&format!("{DELTA_LOG}/"))?;
        (before.is_empty() || before.ends_with('/')).then(|| before.to_owned())
    };
    let mut tables: Vec<_> = all.iter().filter(|file| file.path.contains(DELTA_LOG)).filter_map(table).collect();
    tables.dedup();
    tables
}
