//! A function or a source that a user has written in Python.

use std::fmt;

use arrow::datatypes::{DataType, Schema, SchemaRef};

#[derive(Clone)]
pub struct Function {
    /// What the user calls it.
    pub label: String,
    /// The same for code that does the same, wherever it stands in its file.
    pub digest: String,
    /// Only Python reads it.
    pub code: String,
    /// For a source, a struct of its columns.
    pub returns: DataType,
    pub is_deterministic: bool,
    /// The scopes and keys of those that the code refers to.
    pub secrets: Vec<(String, String)>,
}

impl Function {
    /// For a source.
    pub fn columns(&self) -> SchemaRef {
        match &self.returns {
            DataType::Struct(fields) => Schema::new(fields.clone()).into(),
            _ => Schema::empty().into(),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.label, self.digest)
    }
}
