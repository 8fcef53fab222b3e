//! The events that a target of APPLY CHANGES remembers, and that meet the condition of an UPDATE or DELETE.
//!
//! No row may show their values now, but a late event could bring those back.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_core::{Batches, Result, rows};
use alluvium_delta::{FILE, POSITION, Part, Scan};
use alluvium_syntax::{Body, Query};
use alluvium_worker::{Job, Scannable};
use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use futures::{StreamExt, TryStreamExt};

use crate::context::Statement;

/// Rows with only some of their columns. The others are NULL.
struct Bare {
    scan: Scan,
    kept: SchemaRef,
}

impl Scannable for Bare {
    fn columns(&self) -> SchemaRef {
        self.scan.schema.clone()
    }

    fn rows(&self, schema: SchemaRef, _: Vec<usize>) -> Result<Batches> {
        let kept = self.scan.reader.read(self.scan.parts.clone(), self.kept.clone(), Vec::new());
        Ok(kept.map(move |batch| rows::conform_batch(&batch?, &schema)).boxed())
    }
}

impl Statement {
    /// `query` selects the places of rows first, from `visible`. The result has those of events, whose files count down from -1.
    pub(super) async fn remembered(&self, job: &Job, query: &Query, visible: &Scan) -> Result<RecordBatch> {
        let (state, mut query, mut found) = (&job.checkpoint.state, query.clone(), BTreeSet::new());
        if let Body::Select(select) = &mut *query.body
            && select.filter.is_some()
            && !job.checkpoint.is_view
            && !state.files.is_empty()
        {
            select.items.truncate(2);
            let part = |(index, file): (usize, _)| Part::live(Arc::new(file)).with(FILE, !(index as i64));
            let fields = visible.schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
            let parts = state.files.iter().cloned().enumerate().map(part).collect();
            let scan = Scan { parts, schema: rows::schema(fields.clone()), ..visible.clone() };
            found = self.places(&query, Arc::new(scan.clone())).await?;
            // What holds for a key alone, or for NULL, says nothing about what the event has kept.
            if !found.is_empty() {
                let is_kept = |name: &str| {
                    [FILE, POSITION].contains(&name) || state.keys.iter().any(|key| rows::same_name(key, name))
                };
                let bare = Bare { scan, kept: rows::schema(fields.filter(|field| is_kept(field.name()))) };
                found = &found - &self.places(&query, bare.provider(0)).await?;
            }
        }
        let (count, (files, positions)): (_, (Vec<_>, Vec<_>)) = (found.len(), found.into_iter().unzip());
        let schema = rows::schema([FILE, POSITION].map(|name| rows::field(name, DataType::Int64)));
        rows::batch(&schema, vec![Arc::new(Int64Array::from(files)), Arc::new(Int64Array::from(positions))], count)
    }

    async fn places(
        &self,
        query: &Query,
        rows: Arc<dyn datafusion::catalog::TableProvider>,
    ) -> Result<BTreeSet<(i64, i64)>> {
        let (mut batches, mut places) = (self.query(query.clone(), Some(rows)).await?.rows, BTreeSet::new());
        while let Some(batch) = batches.try_next().await? {
            let [files, positions] =
                [0, 1].map(|place| batch.column(place).as_primitive::<Int64Type>().values().iter().copied());
            places.extend(files.zip(positions));
        }
        Ok(places)
    }
}
