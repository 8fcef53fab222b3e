//! A flow's sources, and its query over them.

pub(crate) mod ahead;
pub mod audit;
pub mod change_feed;
pub(crate) mod fan_out;
pub mod inputs;
pub(crate) mod intake;
pub(crate) mod losses;
pub(crate) mod order;
pub(crate) mod provider;
pub(crate) mod query;
pub mod remote_files;
pub mod replay;
pub mod spellings;
pub mod table_stream;
pub mod versions;
