//! What has happened to a view's sources since its last refresh, as far as their logs tell without reading a row.

use alluvium_core::{Error, Kind, Result};
use alluvium_delta::schema::Column;
use alluvium_delta::{Commit, Diff, Part, Rows, Shape, Snapshot, Table};
use alluvium_flow::position::{Position, TablePosition};
use alluvium_pipeline::Origin;
use alluvium_views::View;
use alluvium_worker::{FlowJob, Inputs};

use super::sources::Sources;

/// Commits that change no row are read again by every refresh, until there are this many.
const WORTH_RECORDING: usize = 50;

/// A deleted row is scattered in its file, and has to be found in the view as well.
const COST_OF_A_DELETE: u64 = 2;

#[derive(Default)]
pub(super) struct History {
    /// For each source.
    pub diffs: Vec<Diff>,
    /// The rows that each source has now.
    sizes: Vec<u64>,
    commits: usize,
    /// A source was purged or trimmed, and waits for its readers to move on.
    holds_up_a_purge: bool,
    /// A source has got deleted rows back, which an index would lack, or has been purged of rows that one may hold.
    pub outdates_indexes: bool,
}

impl History {
    /// The inner error says why the changes cannot be followed. Lost history is an error of the kind `NotFound`.
    /// With `unrevised`, the changes of those sources are passed over.
    pub async fn read(job: &FlowJob, sources: &Sources, unrevised: Option<&[usize]>) -> Result<Result<Self, String>> {
        let mut history = Self::default();
        for (index, (source, (key, intake))) in job.flow().input.sources.iter().zip(&sources.0).enumerate() {
            let is_followed = unrevised.is_none_or(|lookups| !lookups.contains(&index));
            let (mut diff, mut size, before) = (Diff::default(), 0, job.before.sources.get(key));
            match (&source.origin, before, &intake.position) {
                (Origin::Table { table, .. }, Some(Position::Read(before)), Position::Read(now)) => {
                    let table = Inputs::of(job).pinned(table).await?.0;
                    let snapshot = table.at(now.version).await?;
                    let commits = commits_since(&table, before, &snapshot).await?;
                    if !keeps_its_columns(&table, before, &commits, &snapshot.shape).await? {
                        return Ok(Err(format!("the columns of `{}` have changed", table.name)));
                    }
                    history.commits += commits.len();
                    history.holds_up_a_purge |=
                        commits.iter().any(|commit| [Commit::PURGE, Commit::RETENTION].contains(&commit.operation()));
                    history.outdates_indexes |=
                        commits.iter().any(|commit| [Commit::PURGE, Commit::RESTORE].contains(&commit.operation()));
                    let is_seen = |commit: &&Commit| {
                        is_followed && !(source.accumulates && commit.operation() == Commit::RETENTION)
                    };
                    for commit in commits.iter().filter(is_seen) {
                        let Diff { inserted, deleted } = commit.diff(&table, &job.read).await?;
                        history.outdates_indexes |= inserted.iter().any(|part| matches!(part.rows, Rows::Only(_)));
                        diff.inserted.extend(inserted);
                        diff.deleted.extend(deleted);
                    }
                    if let Some(expiry) = sources.expiries().find(|expiry| expiry.index == index) {
                        diff.inserted = expiry.without_forgotten(diff.inserted).await?;
                        diff.deleted = expiry.without_forgotten(diff.deleted).await?;
                    }
                    // What these rows once gave cannot be computed again, so it cannot be taken back.
                    if unrevised.is_some() && !diff.deleted.is_empty() {
                        return Ok(Err(format!("rows were deleted from the stream `{}`", table.name)));
                    }
                    let expired =
                        job.checkpoint.state.memory.expired.get(key).into_iter().flat_map(|expired| &expired.files);
                    size = snapshot.rows().unwrap_or(snapshot.bytes() / 32)
                        + expired.filter_map(|file| file.live_rows()).sum::<u64>();
                }
                (_, Some(before), now) if before == now || !is_followed => {}
                _ => return Ok(Err(format!("there is no record of what has changed in the {}", source.key()))),
            }
            history.diffs.push(diff);
            history.sizes.push(size);
        }
        Ok(Ok(history))
    }

    pub fn is_empty(&self) -> bool {
        self.diffs.iter().all(|diff| diff.inserted.is_empty() && diff.deleted.is_empty())
    }

    /// Whether the sources' new positions deserve a commit, even if the view stays as it is.
    pub fn is_worth_recording(&self) -> bool {
        !self.is_empty() || self.commits >= WORTH_RECORDING || self.holds_up_a_purge
    }

    fn totals(&self) -> (u64, u64) {
        self.diffs.iter().fold((0, 0), |(inserted, deleted), diff| {
            (inserted + count(&diff.inserted), deleted + count(&diff.deleted))
        })
    }

    /// The rows that the sources have gained and lost.
    pub fn changed(&self) -> u64 {
        self.totals().0 + self.totals().1
    }

    pub fn describe(&self) -> String {
        match self.totals() {
            (0, 0) => "time has passed".to_owned(),
            (inserted, deleted) => format!("its sources gained {inserted} and lost {deleted} rows"),
        }
    }

    /// Compares the rows that either strategy has to handle.
    pub fn why_dearer(&self, view: &View) -> Option<String> {
        let ((inserted, deleted), size) = (self.totals(), self.sizes.iter().sum::<u64>());
        if inserted + COST_OF_A_DELETE * deleted > size {
            return Some(format!("recomputing is cheaper: {}, and hold {size}", self.describe()));
        }
        let is_replaced = |(diff, size): (&Diff, &u64)| COST_OF_A_DELETE * count(&diff.deleted) > *size;
        let touches_most = view.has_join() && self.diffs.iter().zip(&self.sizes).any(is_replaced);
        touches_most.then(|| "recomputing is cheaper: most rows of a joined table were replaced".to_owned())
    }
}

fn count(parts: &[Part]) -> u64 {
    parts.iter().map(Part::row_count).sum()
}

async fn commits_since(table: &Table, before: &TablePosition, now: &Snapshot) -> Result<Vec<Commit>> {
    if before.id != now.id() || before.version > now.version {
        return Err(Error::new(Kind::NotFound, format!("`{}` was dropped and made again", table.name)));
    }
    table.read_commits(before.version + 1..=now.version).await
}

/// Whether the files of all these versions mean the same when they are read with the present columns.
async fn keeps_its_columns(table: &Table, before: &TablePosition, commits: &[Commit], now: &Shape) -> Result<bool> {
    let between =
        commits.iter().filter_map(|commit| commit.metadata.clone()).map(Shape::new).collect::<Result<Vec<_>>>()?;
    if between.is_empty() {
        return Ok(true);
    }
    let first = table.at(before.version).await?;
    let identity = |column: &Column| {
        let stored_as = column.text("delta.columnMapping.physicalName").unwrap_or(&column.name);
        (column.name.clone(), stored_as.to_owned(), column.data_type().ok())
    };
    let present: Vec<_> = now.columns.iter().map(identity).collect();
    Ok(between
        .iter()
        .chain([&*first.shape])
        .flat_map(|shape| &shape.columns)
        .all(|column| present.contains(&identity(column))))
}
