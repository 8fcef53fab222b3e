//! Delta table features: which we can read and write, and the fewest that a table of ours must declare.

use std::collections::BTreeSet;

use alluvium_core::{Error, Result};

use crate::{Protocol, Shape, schema};

const READABLE: &[&str] = &[
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "typeWidening",
    "typeWidening-preview",
    "variantType",
    "variantType-preview",
    "variantShredding",
    "variantShredding-preview",
];

/// Each feature that we write, with the old-style writer version that implies it, or 7 if it must be listed.
const WRITABLE: &[(&str, u32)] = &[
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("deletionVectors", 7),
    ("timestampNtz", 7),
    ("variantType", 7),
    ("variantType-preview", 7),
    // It allows shredded files, and does not ask for them.
    ("variantShredding", 7),
    ("variantShredding-preview", 7),
];

impl Protocol {
    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.min_reader_version > 3 {
            return Err(Error::failed(format!(
                "the table needs a Delta reader of version {}; this one is of version 3",
                self.min_reader_version
            )));
        }
        match self.reader_features.iter().flatten().find(|feature| !READABLE.contains(&feature.as_str())) {
            Some(feature) => {
                Err(Error::failed(format!("the table uses the Delta feature `{feature}`, which Alluvium cannot read")))
            }
            None => Ok(()),
        }
    }

    fn features(&self) -> BTreeSet<String> {
        if self.min_writer_version >= 7 {
            return self.writer_features.iter().flatten().cloned().collect();
        }
        let implied =
            WRITABLE.iter().chain(&[("identityColumns", 6)]).filter(|(_, since)| *since <= self.min_writer_version);
        implied.map(|(feature, _)| (*feature).to_owned()).collect()
    }

    /// The protocol for a table of this shape. It never has fewer features than `current`.
    pub fn covering(current: Option<&Self>, shape: &Shape) -> Result<Self> {
        let mut features = current.map(Self::features).unwrap_or_default();
        if current.is_some_and(|current| current.min_writer_version == 6)
            && !shape.metadata.schema_string.contains("\"delta.identity.")
        {
            features.remove("identityColumns");
        }
        let since = |feature: &String| WRITABLE.iter().find(|(known, _)| known == feature).map(|(_, since)| *since);
        let has_invariants = shape.metadata.schema_string.contains("\"delta.invariants\"");
        if let Some(feature) =
            features.iter().find(|feature| since(feature).is_none() || (has_invariants && *feature == "invariants"))
        {
            return Err(Error::failed(format!(
                "the table uses the Delta feature `{feature}`, so Alluvium can read it but not write to it"
            )));
        }
        let properties = shape.properties();
        let needs = [
            ("appendOnly", true),
            ("invariants", true),
            ("checkConstraints", properties.0.keys().any(|key| key.starts_with("delta.constraints."))),
            ("changeDataFeed", shape.has_change_feed()),
            ("generatedColumns", shape.columns.iter().any(|column| column.text(schema::GENERATED).is_some())),
            ("columnMapping", schema::maps_columns(&shape.metadata)),
            ("deletionVectors", properties.flag("delta.enableDeletionVectors") == Some(true)),
            ("timestampNtz", shape.metadata.schema_string.contains(r#"ype":"timestamp_ntz""#)),
            (
                "variantType",
                shape.metadata.schema_string.contains(r#"ype":"variant""#) && !features.contains("variantType-preview"),
            ),
        ];
        let before = features.len();
        features.extend(needs.into_iter().filter(|(_, needed)| *needed).map(|(feature, _)| feature.to_owned()));
        let suits_readers = |current: &&Self| current.min_reader_version > 1 || !schema::maps_columns(&shape.metadata);
        if let Some(current) = current.filter(|_| features.len() == before).filter(suits_readers) {
            return Ok(current.clone());
        }
        let writer = features
            .iter()
            .filter_map(since)
            .chain(current.map(|current| current.min_writer_version))
            .max()
            .unwrap_or(2);
        let for_readers: Vec<_> =
            features.iter().filter(|feature| READABLE.contains(&feature.as_str())).cloned().collect();
        let reader = if for_readers.is_empty() { 1 } else { 2 + u32::from(writer == 7) };
        Ok(Self {
            min_reader_version: reader,
            min_writer_version: writer,
            reader_features: (reader == 3).then_some(for_readers),
            writer_features: (writer == 7).then(|| features.into_iter().collect()),
        })
    }
}
