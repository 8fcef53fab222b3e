//! One data file: its entry in the log, its footer, its statistics and its deletion vector.

pub(crate) mod actions;
pub(crate) mod calendar;
pub(crate) mod parquet_file;
pub(crate) mod part;
pub(crate) mod stats;
pub(crate) mod variant;
pub(crate) mod vectors;
