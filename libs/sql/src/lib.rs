//! Spark SQL on DataFusion.
//!
//! The binder turns a resolved query into a DataFusion logical plan in which every name, coercion and function is already
//! Spark's. DataFusion's own SQL front end and function registry are not used, so none of its semantics can show through.

mod arithmetic;
mod bind;
mod binding;
pub mod cast;
mod coerce;
mod collation;
mod compare;
mod compiled;
mod env;
mod exprs;
mod facets;
mod functions;
mod kernel;
mod lift;
pub mod lineage;
mod lists;
mod operators;
pub mod optimise;
pub mod ordered;
pub mod origins;
pub mod physical;
mod pool;
pub mod printing;
mod row;
mod rules;
mod scope;
mod session;
pub mod spellings;
pub mod stored;
mod types;
mod value;

pub use bind::{Binder, Bound, Input, SnapshotVersion, markers};
pub use compare::key_bound;
pub use compiled::Compiled;
pub use env::Env;
pub use functions::names as function_names;
pub use kernel::{Kernel, kernel};
pub use row::RowScope;
pub use rules::{Tally, describe_row};
pub use session::{Engine, Session};
pub use value::Value;
