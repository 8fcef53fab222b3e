//! Another engine's Delta table, written from the protocol with none of our own code.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use roaring::RoaringTreemap;
use serde_json::{Value, json};

use crate::harness::Project;

const VECTOR_MAGIC: u32 = 1_681_511_377;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row {
    pub j: Option<i32>,
    pub g: Option<&'static str>,
    pub v: Option<i32>,
    pub d: Option<f64>,
}

pub fn row(j: i32, g: &'static str, v: i32) -> Row {
    Row { j: Some(j), g: Some(g), v: Some(v), d: None }
}

#[derive(Clone, Copy)]
pub enum Deletion {
    Rewrite,
    Vector,
}

struct Stored {
    add: Value,
    rows: Vec<Row>,
    deleted: RoaringTreemap,
}

pub struct Foreign {
    pub folder: PathBuf,
    files: Vec<Stored>,
    version: u64,
    written: usize,
}

impl Foreign {
    /// A table with the columns of [`Row`], whose version 0 has these rows.
    pub fn create(project: &Project, name: &str, rows: Vec<Row>) -> Self {
        let mut table = Self { folder: project.table_folder(name), files: Vec::new(), version: 0, written: 0 };
        fs::create_dir_all(table.folder.join("_delta_log")).unwrap();
        let field = |(name, kind)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}});
        let fields = [("j", "integer"), ("g", "string"), ("v", "integer"), ("d", "double")].map(field);
        let features = ["deletionVectors"];
        let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
        let metadata = json!({
            "id": alluvium_core::world::uuid().to_string(),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
            "partitionColumns": [],
            "configuration": {},
        });
        let add = table.write(rows, true);
        table.commit(
            "WRITE",
            [json!({"protocol": protocol}), json!({"metaData": metadata})].into_iter().chain(add).collect(),
        );
        table
    }

    pub fn append(&mut self, rows: Vec<Row>) {
        let add = self.write(rows, true);
        self.commit("WRITE", add.into_iter().collect());
    }

    /// `doomed` is asked once for each row.
    pub fn delete(&mut self, how: Deletion, mut doomed: impl FnMut(&Row) -> bool) {
        let mut actions = Vec::new();
        for mut file in std::mem::take(&mut self.files) {
            let hit: RoaringTreemap =
                file.live().filter(|(_, row)| doomed(row)).map(|(position, _)| position).collect();
            if hit.is_empty() {
                self.files.push(file);
                continue;
            }
            actions.push(file.removal(true));
            file.deleted |= hit;
            match how {
                Deletion::Rewrite => {
                    actions.extend(self.write(file.live().map(|(_, row)| row.clone()).collect(), true))
                }
                Deletion::Vector => {
                    (file.add["deletionVector"], file.add["dataChange"]) = (inline_vector(&file.deleted), true.into());
                    actions.push(json!({"add": file.add}));
                    self.files.push(file);
                }
            }
        }
        self.commit("DELETE", actions);
    }

    pub fn compact(&mut self) {
        let files = std::mem::take(&mut self.files);
        let add = self.write(files.iter().flat_map(Stored::live).map(|(_, row)| row.clone()).collect(), false);
        self.commit("OPTIMIZE", files.iter().map(|file| file.removal(false)).chain(add).collect());
    }

    /// Deletes the files that the latest version does not need.
    pub fn vacuum(&self) {
        for entry in fs::read_dir(&self.folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            if self.files.iter().all(|file| file.add["path"] != entry.file_name().to_str().unwrap()) {
                fs::remove_file(entry.path()).unwrap();
            }
        }
    }

    fn write(&mut self, rows: Vec<Row>, data_change: bool) -> Option<Value> {
        rows.first()?;
        let columns: [(_, ArrayRef); 4] = [
            ("j", Arc::new(rows.iter().map(|row| row.j).collect::<Int32Array>())),
            ("g", Arc::new(rows.iter().map(|row| row.g).collect::<StringArray>())),
            ("v", Arc::new(rows.iter().map(|row| row.v).collect::<Int32Array>())),
            ("d", Arc::new(rows.iter().map(|row| row.d).collect::<Float64Array>())),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        self.written += 1;
        let name = format!("{}.parquet", self.written);
        let mut writer =
            ArrowWriter::try_new(File::create(self.folder.join(&name)).unwrap(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        let add = json!({
            "path": name,
            "partitionValues": {},
            "size": fs::metadata(self.folder.join(&name)).unwrap().len(),
            "modificationTime": self.written,
            "dataChange": data_change,
            "stats": json!({"numRecords": rows.len()}).to_string(),
        });
        self.files.push(Stored { add: add.clone(), rows, deleted: RoaringTreemap::new() });
        Some(json!({"add": add}))
    }

    fn commit(&mut self, operation: &str, actions: Vec<Value>) {
        let info = json!({"commitInfo": {"operation": operation}});
        let lines: Vec<_> = [info].iter().chain(&actions).map(Value::to_string).collect();
        fs::write(self.folder.join(format!("_delta_log/{:020}.json", self.version)), lines.join("\n")).unwrap();
        self.version += 1;
    }
}

impl Stored {
    fn live(&self) -> impl Iterator<Item = (u64, &Row)> {
        (0..).zip(&self.rows).filter(|(position, _)| !self.deleted.contains(*position))
    }

    /// With no more fields than the protocol requires.
    fn removal(&self, data_change: bool) -> Value {
        json!({"remove": {"path": self.add["path"], "dataChange": data_change, "deletionVector": self.add["deletionVector"]}})
    }
}

fn inline_vector(deleted: &RoaringTreemap) -> Value {
    let mut bytes = VECTOR_MAGIC.to_le_bytes().to_vec();
    deleted.serialize_into(&mut bytes).unwrap();
    let size = bytes.len();
    bytes.resize(size.next_multiple_of(4), 0);
    json!({"storageType": "i", "pathOrInlineDv": z85::encode(bytes), "sizeInBytes": size, "cardinality": deleted.len()})
}
