//! A view's sources, at the versions that one refresh reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_delta::schema::Column;
use alluvium_delta::{Part, Scan};
use alluvium_flow::Change;
use alluvium_flow::position::Position;
use alluvium_pipeline::{Flow, Source};
use alluvium_worker::read::remote_files;
use alluvium_worker::{FlowJob, Inputs, Intake, News};
use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use datafusion::logical_expr::LogicalPlan;

use super::expired::Expiry;

/// Each with the key of its position, in the flow's order. The second list has those with expired rows.
pub(super) struct Sources(pub Vec<(String, Intake)>, Vec<(String, Expiry)>);

impl Sources {
    /// `None` if one is a folder that has never had files, whose columns cannot be known yet.
    pub async fn open(job: &FlowJob) -> Result<Option<Self>> {
        let (mut opened, mut expiries) = (Vec::new(), Vec::new());
        for (index, (key, source)) in keyed(job.flow()).into_iter().enumerate() {
            let Some(mut intake) = open(job, &key, source).await.map_err(|error| source.span.blame(error))? else {
                return Ok(None);
            };
            if let Some(name) = source.table().filter(|_| source.accumulates) {
                let (table, snapshot) = Inputs::of(job).pinned(name).await?;
                if let Some(expiry) = Expiry::find(job, index, &key, &table, &snapshot).await? {
                    let scan = expiry.with(job, &snapshot).await?;
                    intake.bytes = scan.parts.iter().map(|part| part.file.size).sum();
                    intake.provider = Arc::new(scan);
                    expiries.push((key.clone(), expiry));
                }
            }
            opened.push((key, intake));
        }
        job.make_room_for(opened.iter().map(|(_, intake)| intake.bytes).sum()).await?;
        Ok(Some(Self(opened, expiries)))
    }

    pub fn providers(&self) -> Vec<Arc<dyn TableProvider>> {
        self.0.iter().map(|(_, intake)| intake.provider.clone()).collect()
    }

    /// `None` for one that is not a table.
    pub fn scan(&self, index: usize) -> Option<&Scan> {
        self.0[index].1.provider.downcast_ref()
    }

    pub fn scans(&self) -> Vec<&Scan> {
        (0..self.0.len()).filter_map(|index| self.scan(index)).collect()
    }

    /// The rows that the tables among them hold.
    pub fn rows(&self) -> u64 {
        self.scans().iter().flat_map(|scan| &scan.parts).map(Part::row_count).sum()
    }

    pub fn positions(&self) -> BTreeMap<String, Position> {
        self.0.iter().map(|(key, intake)| (key.clone(), intake.position.clone())).collect()
    }

    /// Those of the sources that are files, for when there are none left.
    pub fn columns(&self) -> BTreeMap<String, Vec<Column>> {
        let files = self.0.iter().filter(|(_, intake)| matches!(intake.position, Position::Listing(_)));
        let columns = |intake: &Intake| {
            intake
                .provider
                .schema()
                .fields()
                .iter()
                .map(|field| Column::new(field.name(), field.data_type()).ok())
                .collect::<Option<_>>()
        };
        files.filter_map(|(key, intake)| Some((key.clone(), columns(intake)?))).collect()
    }

    pub fn expiries(&self) -> impl Iterator<Item = &Expiry> {
        self.1.iter().map(|(_, expiry)| expiry)
    }

    /// For a change that moves the sources' positions: copies the rows that have expired up to there.
    /// `keep` is given a source's key and some of those rows, and returns the ones that may be needed.
    pub async fn settle(
        &self,
        job: &FlowJob,
        plan: &LogicalPlan,
        change: &mut Change,
        keep: impl Fn(&str, RecordBatch) -> Result<RecordBatch>,
    ) -> Result<()> {
        let mut state = change.state.take().unwrap_or_else(|| job.checkpoint.state.clone());
        state.memory.is_stale = false;
        state.memory.expired.retain(|key, _| self.1.iter().any(|(own, _)| own == key));
        for (key, expiry) in self.1.iter().filter(|(_, expiry)| expiry.has_news()) {
            state.memory.expired.insert(key.clone(), expiry.store(job, plan, |rows| keep(key, rows)).await?);
        }
        state.memory.expired.retain(|_, expired| !expired.is_empty());
        change.state = (state != job.checkpoint.state).then_some(state);
        Ok(())
    }
}

async fn open(job: &FlowJob, key: &str, source: &Source) -> Result<Option<Intake>> {
    let (intake, known) = (Inputs::of(job).whole(source, None).await?, job.before.columns.get(key));
    let (None, Some(columns)) = (&intake, known) else { return Ok(intake) };
    let fields = columns.iter().map(|column| Ok(rows::field(&column.name, column.data_type()?)));
    let provider = Arc::new(EmptyTable::new(rows::schema(fields.collect::<Result<Vec<_>>>()?)));
    let position = Position::Listing(remote_files::compare(&Inputs::of(job), source, "").await?.fingerprint);
    Ok(Some(Intake::new(provider, News::Rows, position, 0)))
}

/// Whether the flow has run, and every source is as it was then.
pub(super) async fn are_unchanged(job: &FlowJob) -> Result<bool> {
    for (key, source) in keyed(job.flow()) {
        let is_at = Inputs::of(job).is_at(source, job.before.sources.get(&key)).await;
        if !is_at.map_err(|error| source.span.blame(error))? {
            return Ok(false);
        }
    }
    Ok(job.before.batches > 0)
}

/// A query may read one table at two versions, or one folder with two sets of options. Each has a position of its own.
pub(crate) fn keyed(flow: &Flow) -> Vec<(String, &Source)> {
    let sources = &flow.input.sources;
    let key = |index: usize, key: String| {
        if sources[..index].iter().any(|earlier| earlier.key() == key) { format!("{key} #{index}") } else { key }
    };
    sources.iter().enumerate().map(|(index, source)| (key(index, source.key()), source)).collect()
}
