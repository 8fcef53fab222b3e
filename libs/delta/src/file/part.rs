//! Some rows of one file.

use std::sync::Arc;

use alluvium_store::Location;
use datafusion::common::ScalarValue;
use roaring::RoaringTreemap;

use crate::DataFile;

#[derive(Debug, Clone)]
pub enum Rows {
    /// All that the file's deletion vector leaves.
    Live,
    /// The deleted ones too.
    All,
    Only(Arc<RoaringTreemap>),
}

/// Some rows of one file.
#[derive(Debug, Clone)]
pub struct Part {
    pub file: Arc<DataFile>,
    pub rows: Rows,
    /// Values for columns that the file does not have.
    pub constants: Vec<(&'static str, ScalarValue)>,
    /// The folder of the table that keeps the file, if that is not the one which is read.
    pub root: Option<Location>,
}

impl Part {
    pub fn live(file: Arc<DataFile>) -> Self {
        Self { file, rows: Rows::Live, constants: Vec::new(), root: None }
    }

    pub fn all(file: Arc<DataFile>) -> Self {
        Self { rows: Rows::All, ..Self::live(file) }
    }

    pub fn only(file: Arc<DataFile>, positions: RoaringTreemap) -> Self {
        Self { rows: Rows::Only(Arc::new(positions)), ..Self::live(file) }
    }

    pub fn with(mut self, column: &'static str, value: impl Into<ScalarValue>) -> Self {
        self.constants.push((column, value.into()));
        self
    }

    /// For a part that names its rows one by one.
    pub fn positions(&self) -> impl Iterator<Item = u64> {
        if let Rows::Only(positions) = &self.rows { Some(positions.iter()) } else { None }.into_iter().flatten()
    }

    /// The rows, or a guess if the log does not say.
    pub fn row_count(&self) -> u64 {
        match &self.rows {
            Rows::Live => self.file.live_rows().unwrap_or(self.file.size / 32),
            Rows::All => self.file.physical_rows().unwrap_or(self.file.size / 32),
            Rows::Only(positions) => positions.len(),
        }
    }
}
