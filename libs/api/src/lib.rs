//! What Alluvium's services have in common on the wire: contracts, clients, errors, and the Arrow types of rows.

mod error;
pub mod flight;
pub mod layers;
mod network;
pub mod rows;
mod server;
mod status;

pub use error::{Error, Failure, Kind, Result, did_you_mean};
pub use network::{Catalog, Channel, Listener, MAX_MESSAGE_BYTES, Network, Scheduler};
pub use server::Server;

/// The stack of every thread that parses or plans SQL, which recurses as deep as the limits on nesting allow.
/// Only the part in use takes memory.
pub const STACK_BYTES: usize = 256 << 20;

/// The code generated from `proto/`.
pub mod v1 {
    tonic::include_proto!("alluvium.v1");

    pub(crate) const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}
