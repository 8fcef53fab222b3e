//! Which files are worth rewriting. This only looks at the log; the merge service does the work.
//!
//! Small files are joined once enough of a similar size have gathered, so a row is copied a logarithmic number of times
//! and a table keeps a logarithmic number of small files. A file is also rewritten once an eighth of its rows are deleted.
//! Every rewrite leaves fewer small files or fewer deleted rows, so compaction comes to an end.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_delta::{DataFile, Snapshot};

use crate::checkpoint::Checkpoint;

/// Fewer files than this are not worth a commit.
const FEWEST_FILES: usize = 10;
/// A joined file is at least this many times the size of its largest part.
const GROWTH: u64 = 4;
const SMALL_BYTES: u64 = 32 << 20;
/// Below this size a file costs about the same to open and to copy, whatever it holds.
const TINY_BYTES: u64 = 32 << 10;
/// Deleted rows in a smaller file wait until it is joined to others.
const PURGE_BYTES: u64 = 256 << 10;
/// Readers decode deleted rows too. At the most, this many live rows are copied to be rid of one.
const LIVE_FOR_A_DELETED: u64 = 7;
/// One round reads about this much at the most.
const ROUND_BYTES: u64 = 512 << 20;

/// Files of one partition and one [class](DataFile::class), which are rewritten together.
pub type Group = Vec<Arc<DataFile>>;

#[derive(Debug, Default)]
pub struct Plan {
    pub data: Vec<Group>,
    /// From the files of the checkpoint's state.
    pub state: Vec<Group>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.data.is_empty() && self.state.is_empty()
    }

    pub fn data_bytes(&self) -> u64 {
        self.data.iter().flatten().map(|file| file.size).sum()
    }
}

/// One round of automatic compaction.
pub fn plan(snapshot: &Snapshot, checkpoint: &Checkpoint) -> Plan {
    let properties = snapshot.shape.properties();
    if properties.flag("pipelines.autoOptimize.managed") == Some(false)
        || properties.get(alluvium_pipeline::properties::QUEUE).is_some()
    {
        return Plan::default();
    }
    // A view's state has columns of its own, and its refresh keeps it compact.
    let state = checkpoint.state.files.iter().filter(|_| !checkpoint.is_view).cloned().map(Arc::new).collect();
    Plan { data: choose(snapshot.files(), checkpoint.state.keys.is_empty()), state: choose(state, false) }
}

/// With `neighbours`, only files that follow each other are joined, so their rows stay in order of arrival.
fn choose(files: Vec<Arc<DataFile>>, neighbours: bool) -> Vec<Group> {
    let mut partitions = BTreeMap::<_, Group>::new();
    // Another writer's rows have no place in the order of arrival that a copy could keep.
    for file in files.iter().filter(|file| file.is_ours()) {
        let class = (!neighbours).then(|| file.class());
        partitions.entry((&file.partition_values, class)).or_default().push(file.clone());
    }
    let mut groups = Vec::new();
    for mut files in partitions.into_values() {
        let (mut joined, all) = (Vec::new(), files.clone());
        if !neighbours {
            // The largest is then at one end, and setting it aside splits nothing.
            files.sort_by_key(|file| (is_small(file), weight(file)));
        }
        for run in files.chunk_by(|a, b| is_small(a) && is_small(b) && a.class() == b.class()) {
            join(run, &mut joined);
        }
        let is_joined = |file: &Arc<DataFile>| joined.iter().flatten().any(|other| Arc::ptr_eq(file, other));
        groups.extend(all.into_iter().filter(|file| is_worth_purging(file) && !is_joined(file)).map(|file| vec![file]));
        groups.append(&mut joined);
    }
    let sizes = groups.iter().map(|group| group.iter().map(|file| file.size).sum());
    groups.truncate(fitting_a_round(sizes));
    groups
}

fn join(run: &[Arc<DataFile>], groups: &mut Vec<Group>) {
    let largest = (0..run.len()).max_by_key(|index| weight(&run[*index]));
    let Some(largest) = largest.filter(|_| run.len() >= FEWEST_FILES) else { return };
    if weight(&run[largest]) * GROWTH <= run.iter().map(|file| weight(file)).sum() {
        groups.push(run[..fitting_a_round(run.iter().map(|file| weight(file)))].to_vec());
    } else {
        join(&run[..largest], groups);
        join(&run[largest + 1..], groups);
    }
}

/// How many of the sizes it takes to fill a round.
fn fitting_a_round(sizes: impl Iterator<Item = u64>) -> usize {
    let mut total = 0;
    let has_room = |size: &u64| {
        total += size;
        total - size < ROUND_BYTES
    };
    sizes.take_while(has_room).count()
}

/// About the bytes of the file's live rows.
fn weight(file: &DataFile) -> u64 {
    let rows = file.physical_rows().unwrap_or(1).max(1);
    let live = u128::from(file.size) * u128::from(file.live_rows().unwrap_or(1)) / u128::from(rows);
    (live as u64).max(TINY_BYTES)
}

fn is_small(file: &DataFile) -> bool {
    !file.has(DataFile::FULL) && weight(file) < SMALL_BYTES
}

fn is_worth_purging(file: &DataFile) -> bool {
    file.size >= PURGE_BYTES
        && file.live_rows().is_some_and(|live| file.deleted_rows() * LIVE_FOR_A_DELETED >= live.max(1))
}
