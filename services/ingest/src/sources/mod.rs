//! Where rows come from. Another kind of source is one more [`Connector`], and one more entry in [`Connectors`].

pub mod attempt;
mod brokers;
mod connector;
pub mod databases;
mod files;
pub mod push;
mod python;

use alluvium_core::{Error, Result};
use alluvium_pipeline::Origin;

pub use self::brokers::kafka::client::Client as KafkaClient;
pub use self::connector::Connector;

/// By the [kind](Origin::kind) of source that each reads.
pub struct Connectors(Vec<(&'static str, Box<dyn Connector>)>);

impl Connectors {
    pub fn new(databases: databases::Databases) -> Self {
        Self(vec![
            ("files", Box::<files::Folders>::default()),
            ("broker", Box::<brokers::Brokers>::default()),
            ("database", Box::new(databases)),
            ("python", Box::new(python::Python)),
        ])
    }

    pub fn called(&self, kind: &str) -> Result<&dyn Connector> {
        let found = self.0.iter().find(|(own, _)| *own == kind).map(|(_, connector)| &**connector);
        found.ok_or_else(|| Error::internal(format!("the ingest service reads no {kind}")))
    }

    pub fn of(&self, origin: &Origin) -> Result<&dyn Connector> {
        self.called(origin.kind())
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn Connector> {
        self.0.iter().map(|(_, connector)| &**connector)
    }
}
