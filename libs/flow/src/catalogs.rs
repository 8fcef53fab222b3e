//! Where the table of a name is. Another catalog is one more implementation, and one more entry in [`all`].

use std::sync::Arc;

use alluvium_core::Result;
use alluvium_pipeline::{TableName, TableRef};
use alluvium_store::{Location, Stores};
use async_trait::async_trait;

#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    /// The table's folder, in a store that has the credentials for it. `None` if the name is not this catalog's to know.
    async fn locate(&self, table: &TableRef) -> Result<Option<Location>>;
}

/// In the order in which they are asked.
pub(crate) fn all(stores: &Stores, storage: &Location) -> Arc<[Box<dyn Catalog>]> {
    Arc::new([Box::new(Paths(stores.clone())) as _, Box::new(Storage(storage.clone())) as _])
}

/// Table `a.b.c` is the Delta table at `tables/a/b/c`.
pub(crate) fn folder_in(storage: &Location, name: &TableName) -> Result<Location> {
    storage.child(&format!("tables/{}", name.as_str().replace('.', "/")))
}

struct Storage(Location);

#[async_trait]
impl Catalog for Storage {
    async fn locate(&self, table: &TableRef) -> Result<Option<Location>> {
        let TableRef::Named(name) = table else { return Ok(None) };
        folder_in(&self.0, name).map(Some)
    }
}

/// Tables that SQL names by their path.
struct Paths(Stores);

#[async_trait]
impl Catalog for Paths {
    async fn locate(&self, table: &TableRef) -> Result<Option<Location>> {
        let TableRef::Path(_, path) = table else { return Ok(None) };
        self.0.locate_for_sql(path).map(Some)
    }
}
