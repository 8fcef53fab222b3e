//! JSON and text to Arrow columns, with Spark's spellings of numbers and times. Files and SQL's functions share it.

pub mod columns;
pub mod decimal;
pub mod json;
pub mod limits;
pub mod scalars;
pub mod time;
pub mod variant;
