//! Pipeline text to tables, flows and a graph. Nothing here does I/O, so every service reaches the same result.

mod compile;
mod connections;
mod credentials;
mod declarations;
pub mod editions;
mod export;
mod faults;
mod follows;
mod graph;
mod mirrors;
mod model;
mod names;
pub mod options;
mod paths;
mod project;
pub mod properties;
mod pushed;
mod python;
mod renames;
mod resolve;
pub mod sequence;
mod settings;
mod sinks;
mod source;
mod staging;
mod stamps;
mod state;
mod trial;
mod unknown;
mod wire;

pub use compile::{check_syntax, compile, compile_despite, compile_with_keys};
pub use export::Export;
pub use faults::Faults;
pub use model::{Action, Destination, Flow, Journal, Pipeline, Table};
pub use names::TableName;
pub use project::Project;
pub use pushed::compile_with_push;
pub use renames::{FlowKeys, Kept, former_names_entry};
pub use resolve::{Resolved, resolve_alone};
pub use settings::Settings;
pub use source::{AsOf, Broker, Database, Files, Format, Origin, Read, Source, TableRef};

#[cfg(test)]
mod tests;
