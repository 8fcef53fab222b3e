//! Deletion vectors: the positions of a file's deleted rows.

use alluvium_core::{Error, Result, world};
use alluvium_store::{Location, Meter};
use bytes::Bytes;
use delta_kernel::actions::deletion_vector_writer::{DeletionVector, StreamingDeletionVectorWriter};
use roaring::RoaringTreemap;
use uuid::Uuid;

use super::actions::{Vector, resolve};
use crate::DataFile;

const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
const ENCODED_UUID: usize = 20;

/// Other readers fetch a whole file for each vector in it, and each file costs us a sync.
const VECTORS_IN_A_FILE: usize = 32;

impl DataFile {
    /// The file that holds the deletion vector, unless there is none or it is inline.
    pub fn vector_location(&self, root: &Location) -> Result<Option<Location>> {
        let Some(vector) = &self.deletion_vector else { return Ok(None) };
        let text = &vector.path_or_inline_dv;
        match vector.storage_type.as_str() {
            "i" => Ok(None),
            "p" => resolve(root, text).map(Some),
            _ => {
                let (folder, id) = text.split_at_checked(text.len().saturating_sub(ENCODED_UUID)).unwrap_or_default();
                let id = z85::decode(id)
                    .ok()
                    .and_then(|bytes| Uuid::from_slice(&bytes).ok())
                    .ok_or_else(|| self.damaged())?;
                vector_file(root, folder, id).map(Some)
            }
        }
    }

    pub async fn deleted(&self, root: &Location, meter: &Meter) -> Result<RoaringTreemap> {
        let Some(vector) = &self.deletion_vector else { return Ok(RoaringTreemap::new()) };
        let bytes = match self.vector_location(root)? {
            None => Bytes::from(z85::decode(&vector.path_or_inline_dv).map_err(|_| self.damaged())?),
            Some(file) => {
                // The vector stands between its length and its checksum.
                let start = u64::from(vector.offset.unwrap_or(1)) + 4;
                let end = start + u64::from(vector.size_in_bytes);
                let found = file.read_immutable(None, &[start..end, end..end + 4], meter).await?;
                if crc32fast::hash(&found[0]).to_be_bytes() != found[1][..] {
                    return Err(self.damaged());
                }
                found[0].clone()
            }
        };
        let rows = bytes.strip_prefix(&MAGIC).and_then(|rest| RoaringTreemap::deserialize_from(rest).ok());
        rows.filter(|rows| rows.len() == vector.cardinality).ok_or_else(|| self.damaged())
    }

    fn damaged(&self) -> Error {
        Error::failed(format!("the deletion vector of {} is damaged", self.path))
    }
}

fn vector_file(root: &Location, folder: &str, id: Uuid) -> Result<Location> {
    root.child(format!("{folder}/deletion_vector_{id}.bin").trim_start_matches('/'))
}

struct Deleted(RoaringTreemap);

impl DeletionVector for Deleted {
    type IndexIterator = roaring::treemap::IntoIter;

    fn into_iter(self) -> Self::IndexIterator {
        IntoIterator::into_iter(self.0)
    }

    fn cardinality(&self) -> u64 {
        self.0.len()
    }

    fn serialize(self) -> delta_kernel::DeltaResult<Bytes> {
        let mut bytes = Vec::with_capacity(self.0.serialized_size());
        self.0.serialize_into(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// Writes the vectors into `folder`, and returns each file as it is with its vector.
pub(crate) async fn write(
    root: &Location,
    folder: &str,
    mut files: Vec<(DataFile, RoaringTreemap)>,
    written: &Meter,
) -> Result<Vec<DataFile>> {
    let mut uploads = Vec::new();
    for group in files.chunks_mut(VECTORS_IN_A_FILE) {
        let (id, mut bytes) = (world::uuid(), Vec::new());
        let mut writer = StreamingDeletionVectorWriter::new(&mut bytes);
        for (file, deleted) in group {
            let placed = writer.write_deletion_vector(Deleted(std::mem::take(deleted)))?;
            file.deletion_vector = Some(Vector {
                storage_type: "u".to_owned(),
                path_or_inline_dv: format!("{folder}{}", z85::encode(id.as_bytes())),
                offset: Some(placed.offset as u32),
                size_in_bytes: placed.size_in_bytes as u32,
                cardinality: placed.cardinality as u64,
            });
        }
        writer.finalize()?;
        written.add(bytes.len() as u64);
        let target = vector_file(root, folder, id)?;
        uploads.push(async move { target.write_immutable(bytes).await });
    }
    futures::future::try_join_all(uploads).await?;
    Ok(files.into_iter().map(|(file, _)| file).collect())
}
