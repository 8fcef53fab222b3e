//! Places on a disk or in an object store, and the few things that we do there.

mod cache;
mod cloud;
mod disk;
mod immutable;
mod listings;
mod location;
mod meter;
mod odd_keys;
mod overlay;
mod profile;
mod stores;
#[cfg(test)]
mod tests;
mod upload;

pub use cloud::CloudSettings;
pub use disk::{create_folder, link_files};
pub use location::{Created, Location, Tag};
pub use meter::Meter;
pub use stores::Stores;
pub use upload::Upload;
