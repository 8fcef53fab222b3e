//! What a statement gives its caller.

use alluvium_core::{Batches, Result, rows};
use alluvium_syntax::parse_schema;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::json::ReaderBuilder;
use futures::StreamExt;
use serde_json::Value;

pub(crate) struct Answer {
    pub schema: SchemaRef,
    pub rows: Batches,
}

impl Answer {
    /// `columns` is a schema as SQL writes it, and each row is an object.
    pub fn of(columns: &str, rows: impl IntoIterator<Item = Value>) -> Result<Self> {
        let schema = rows::schema(parse_schema(columns)?);
        let mut decoder = ReaderBuilder::new(schema.clone()).with_batch_size(usize::from(u16::MAX)).build_decoder()?;
        let mut batches = Vec::new();
        for chunk in Vec::from_iter(rows).chunks(usize::from(u16::MAX)) {
            decoder.serialize(chunk)?;
            batches.extend(decoder.flush()?);
        }
        Ok(Self::holding(schema, batches))
    }

    pub fn holding(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, rows: futures::stream::iter(batches).map(Ok).boxed() }
    }

    /// Few clients know the encoding of a VARIANT, so they get its JSON.
    pub fn for_clients(schema: &SchemaRef) -> SchemaRef {
        if !schema.fields().iter().any(|field| alluvium_formats::variant::is_in(field.data_type())) {
            return schema.clone();
        }
        rows::schema(
            schema
                .fields()
                .iter()
                .map(|field| rows::field(field.name(), alluvium_sql::cast::variant::text_type(field.data_type()))),
        )
    }

    pub(crate) fn nothing() -> Self {
        Self::holding(rows::schema([]), Vec::new())
    }
}
