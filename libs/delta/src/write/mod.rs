//! Writing rows.

mod clone;
mod copy;
pub(crate) mod editor;
pub(crate) mod layout;
pub(crate) mod open_file;
pub(crate) mod row_group;
pub(crate) mod writer;
