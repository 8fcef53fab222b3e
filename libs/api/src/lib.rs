//! What Alluvium's services have in common on the wire: contracts, clients, errors, and the Arrow types of rows.

pub mod access;
mod dialer;
mod error;
pub mod flight;
mod gate;
pub mod layers;
mod network;
pub mod private;
pub mod reach;
pub mod rows;
pub mod secrets;
mod server;
mod status;
mod tls;

pub use error::{Error, Failure, Kind, Result, did_you_mean};
pub use gate::{Gate, http_error};
pub use network::{Catalog, Channel, Credentials, MAX_MESSAGE_BYTES, MAX_USER_MESSAGE_BYTES, Network, Scheduler};
pub use server::{Listener, Readiness, Server};
pub use tls::Tls;

/// The stack of every thread that parses or plans SQL, which recurses as deep as the limits on nesting allow.
/// Only the part in use takes memory.
pub const STACK_BYTES: usize = 256 << 20;

/// The code generated from `proto/`.
pub mod v1 {
    tonic::include_proto!("alluvium.v1");

    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}
