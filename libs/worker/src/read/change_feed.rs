//! A table's changes as rows: from its change data files, or else from the difference between two versions' files.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Error, Kind, Result, rows};
use alluvium_delta::{CHANGE_TYPE, Commit, DataFile, Diff, POSITION, Part, Reader, Scan, Snapshot, Table, Version};
use alluvium_flow::Checkpoints;
use alluvium_store::Meter;
use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use roaring::RoaringTreemap;

const COMMIT_VERSION: &str = "_commit_version";
const COMMIT_TIMESTAMP: &str = "_commit_timestamp";

/// The table's columns, and the three that describe a change.
pub fn schema(table: &Schema) -> Result<SchemaRef> {
    let added =
        [(CHANGE_TYPE, DataType::Utf8), (COMMIT_VERSION, DataType::Int64), (COMMIT_TIMESTAMP, rows::timestamp())];
    if let Some((name, _)) = added.iter().find(|(name, _)| rows::position(table.fields(), name).is_some()) {
        return Err(Error::invalid(format!("a table with a column called `{name}` has no change feed"))
            .with_help("rename the column"));
    }
    let own = table.fields().iter().map(|field| field.as_ref().clone());
    Ok(rows::schema(own.chain(added.map(|(name, data_type)| rows::field(name, data_type)))))
}

pub(crate) fn scan(reader: Reader, parts: Vec<Part>) -> Result<Scan> {
    Ok(Scan { schema: schema(&reader.shape.schema)?, ..Scan::new(reader, parts) })
}

/// The changes from version `first` up to the snapshot.
pub(crate) async fn between(table: &Table, snapshot: &Snapshot, first: Version, meter: &Meter) -> Result<Scan> {
    if !(0..=snapshot.version).contains(&first) {
        let message = format!(
            "the changes of `{}` cannot start at version {first}: they end at {}",
            table.name, snapshot.version
        );
        return Err(Error::failed(message));
    }
    let reader = Reader { root: table.root.clone(), shape: snapshot.shape.clone(), meter: meter.clone() };
    let mut parts = Vec::new();
    for version in first..=snapshot.version {
        parts.extend(of_commit(table, &reader, &table.read_commit(version).await?).await?);
    }
    scan(reader, parts)
}

/// A snapshot's files, as if its version had inserted them all.
pub(crate) async fn as_inserts(table: &Table, version: Version, parts: Vec<Part>) -> Result<Vec<Part>> {
    stamped(table, &table.read_commit(version).await?, labelled(parts, "insert").collect()).await
}

pub(crate) async fn of_commit(table: &Table, reader: &Reader, commit: &Commit) -> Result<Vec<Part>> {
    if !commit.feed.is_empty() && !is_of_a_view(table, commit).await? {
        return stamped(table, commit, old_before_new(reader, commit).await?).await;
    }
    let mut diff = commit.diff(table, &reader.meter).await?;
    if commit.copies_rows() {
        let all: Vec<_> = reader.shape.schema.fields().iter().map(|field| field.as_ref().clone()).collect();
        pair_up(reader, &mut diff, all).await?;
    }
    let mut updates = Diff::default();
    if let Some(id) = commit.checkpoint.filter(|_| !diff.inserted.is_empty() && !diff.deleted.is_empty()) {
        let state = &table.read_checkpoint(id).await?.state;
        let names = state.keys.iter().map(String::as_str).chain(state.history.then_some("__START_AT"));
        let field = |name| {
            rows::position(reader.shape.schema.fields(), name).map(|index| reader.shape.schema.field(index).clone())
        };
        if let Some(keys) = names.map(field).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()) {
            updates = pair_up(reader, &mut diff, keys).await?;
        }
    }
    let old = labelled(diff.deleted, "delete").chain(labelled(updates.deleted, "update_preimage"));
    let new = labelled(updates.inserted, "update_postimage").chain(labelled(diff.inserted, "insert"));
    stamped(table, commit, old.chain(new).collect()).await
}

/// A commit's changes all tie, and writers put them in any order. So the rows that went are given before those that came.
async fn old_before_new(reader: &Reader, commit: &Commit) -> Result<Vec<Part>> {
    let (wanted, mut parts) = (rows::schema([rows::field(CHANGE_TYPE, DataType::Utf8)]), Vec::new());
    for is_old in [true, false] {
        let test = |batch: &arrow::array::RecordBatch| {
            let changes = batch.column(0).as_string::<i32>().iter();
            Ok(changes.map(|change| Some(matches!(change, Some("delete" | "update_preimage")) == is_old)).collect())
        };
        parts.extend(reader.select(commit.feed.iter().cloned().map(Part::live).collect(), &wanted, test).await?);
    }
    Ok(parts)
}

/// A view's change data files have a row's new form before its old one, which APPLY CHANGES would take for a delete.
async fn is_of_a_view(table: &Table, commit: &Commit) -> Result<bool> {
    let Some(id) = commit.checkpoint else { return Ok(false) };
    match table.read_checkpoint(id).await {
        Err(error) if error.kind == Kind::NotFound => Ok(false),
        checkpoint => Ok(checkpoint?.is_view),
    }
}

fn labelled(parts: Vec<Part>, change: &'static str) -> impl Iterator<Item = Part> {
    parts.into_iter().map(move |part| part.with(CHANGE_TYPE, change))
}

async fn stamped(table: &Table, commit: &Commit, parts: Vec<Part>) -> Result<Vec<Part>> {
    let time = ScalarValue::TimestampMicrosecond(Some(table.commit_time(commit).await? * 1000), Some("UTC".into()));
    Ok(parts
        .into_iter()
        .map(|part| part.with(COMMIT_VERSION, commit.version).with(COMMIT_TIMESTAMP, time.clone()))
        .collect())
}

/// Takes out of `diff`, and returns, each pair of a deleted and an inserted row that agree in `columns`.
async fn pair_up(reader: &Reader, diff: &mut Diff, columns: Vec<Field>) -> Result<Diff> {
    let (deleted, inserted) =
        (digests(reader, &diff.deleted, &columns).await?, digests(reader, &diff.inserted, &columns).await?);
    let counts = |side: &[Digests]| {
        let mut counts = HashMap::<u128, u64>::new();
        side.iter().flat_map(|(_, rows)| rows).for_each(|(_, digest)| *counts.entry(*digest).or_default() += 1);
        counts
    };
    let (among_deleted, among_inserted) = (counts(&deleted), counts(&inserted));
    let mut pairs = Diff::default();
    (pairs.deleted, diff.deleted) = split(deleted, among_inserted);
    (pairs.inserted, diff.inserted) = split(inserted, among_deleted);
    Ok(pairs)
}

/// A file, with the position and the digest of some of its rows.
type Digests = (Arc<DataFile>, Vec<(u64, u128)>);

async fn digests(reader: &Reader, parts: &[Part], columns: &[Field]) -> Result<Vec<Digests>> {
    let wanted = rows::schema(columns.iter().cloned().chain([rows::field(POSITION, DataType::Int64)]));
    let mut all = Vec::new();
    for part in parts {
        let (mut batches, mut found) = (reader.read(vec![part.clone()], wanted.clone(), Vec::new()), Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let positions =
                batch.column(columns.len()).as_primitive::<Int64Type>().values().iter().map(|at| *at as u64);
            found.extend(positions.zip(rows::digests(&batch.columns()[..columns.len()], batch.num_rows())?));
        }
        all.push((part.file.clone(), found));
    }
    Ok(all)
}

/// The rows that find a partner among `others`, and those that do not.
fn split(side: Vec<Digests>, mut others: HashMap<u128, u64>) -> (Vec<Part>, Vec<Part>) {
    let (mut paired, mut single) = (Vec::new(), Vec::new());
    for (file, rows) in side {
        let (mut with, mut without) = (RoaringTreemap::new(), RoaringTreemap::new());
        for (position, digest) in rows {
            let partner = others.get_mut(&digest).filter(|left| **left > 0).map(|left| *left -= 1);
            if partner.is_some() { &mut with } else { &mut without }.insert(position);
        }
        paired.extend((!with.is_empty()).then(|| Part::only(file.clone(), with)));
        single.extend((!without.is_empty()).then(|| Part::only(file, without)));
    }
    (paired, single)
}
