//! Columns from text.
