//! The storage: table `a.b.c` is the Delta table at `tables/a/b/c`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use alluvium_api::{Error, Result, did_you_mean, v1};
use alluvium_pipeline::{TableName, TableRef};
use parking_lot::Mutex;

use crate::{Location, Snapshot, Stores, Table};

const ID: &str = "_lake_id";

/// Clones share their open tables.
#[derive(Clone)]
pub struct Lake {
    pub stores: Stores,
    pub root: Location,
    open: Arc<Mutex<HashMap<String, Arc<Table>>>>,
}

impl Lake {
    pub fn open(stores: Stores, storage: &str) -> Result<Self> {
        Ok(Self { root: stores.locate(storage)?, stores, open: Arc::default() })
    }

    pub fn folder(&self, name: &TableName) -> Result<Location> {
        self.root.child(&format!("tables/{}", name.as_str().replace('.', "/")))
    }

    pub fn table(&self, name: &TableName) -> Result<Arc<Table>> {
        let root = self.folder(name)?;
        self.remembered(name.to_string(), root.clone(), root)
    }

    /// The table as a full refresh is building it: its files are in the table's folder, but its log is apart.
    pub fn rebuild(&self, name: &TableName, generation: i64) -> Result<Arc<Table>> {
        let root = self.folder(name)?;
        self.remembered(name.to_string(), root.clone(), root.child(&format!("_alluvium/rebuild/{generation:016x}"))?)
    }

    pub fn resolve(&self, table: &TableRef) -> Result<Arc<Table>> {
        match table {
            TableRef::Named(name) => self.table(name),
            TableRef::Path(_, path) => {
                let root = self.stores.locate_for_sql(path)?;
                self.remembered(table.to_string(), root.clone(), root)
            }
        }
    }

    /// The table that a task writes, and its snapshot if it has one.
    pub async fn target(&self, target: &v1::Target) -> Result<(Arc<Table>, Option<Arc<Snapshot>>)> {
        let name = TableName::parse(&target.table)?;
        let table = target.rebuild.map_or_else(|| self.table(&name), |generation| self.rebuild(&name, generation))?;
        let snapshot = match target.version {
            Some(version) => Some(table.at(version).await?),
            None => None,
        };
        Ok((table, snapshot))
    }

    fn remembered(&self, name: String, root: Location, home: Location) -> Result<Arc<Table>> {
        let known = match self.open.lock().entry(home.to_string()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(Arc::new(Table::new(name.clone(), root.clone(), &home)?)).clone(),
        };
        // Commits go by a table's name, so it must be the caller's, and not that of whoever opened the table first.
        Ok(if known.name == name { known } else { Arc::new(known.alias(name, root)) })
    }

    /// What tells this storage from any other, however its path is spelt. `None` until a server has run on it.
    pub async fn id(&self) -> Result<Option<String>> {
        Ok(self.root.child(ID)?.read().await?.map(|id| String::from_utf8_lossy(&id).into_owned()))
    }

    pub async fn id_or_new(&self) -> Result<String> {
        if let Some(id) = self.id().await? {
            return Ok(id);
        }
        let created = self.root.child(ID)?.create(uuid::Uuid::new_v4().to_string().into()).await;
        // Another catalog may have been quicker.
        match self.id().await? {
            Some(id) => Ok(id),
            None => Err(created.map_or_else(Error::from, |()| Error::unavailable("the storage has lost its id"))),
        }
    }

    /// Whether there is a log, even one that cannot be read.
    pub async fn has_table(&self, name: &TableName) -> Result<bool> {
        has_log(&self.folder(name)?).await
    }

    /// The tables in the storage, in order.
    pub async fn names(&self) -> Result<Vec<TableName>> {
        self.names_below(Vec::new()).await
    }

    async fn names_below(&self, prefix: Vec<String>) -> Result<Vec<TableName>> {
        let (mut found, mut folders) = (Vec::new(), vec![prefix]);
        while let Some(parts) = folders.pop() {
            let folder = self.root.child(&format!("tables/{}", parts.join("/")))?;
            if !parts.is_empty() && has_log(&folder).await? {
                found.extend(TableName::new(&parts));
            } else if parts.len() < 3 {
                let listing = folder.store().list_with_delimiter(Some(folder.path())).await?;
                let below = listing
                    .common_prefixes
                    .iter()
                    .filter_map(|path| path.filename())
                    .filter(|name| *name != "_alluvium");
                folders.extend(below.map(|name| parts.iter().cloned().chain([name.to_owned()]).collect()));
            }
        }
        found.sort();
        Ok(found)
    }

    /// Fails if the folder of a new table would lie inside another table's, or around one.
    pub async fn check_room_for(&self, name: &TableName) -> Result<()> {
        let parts: Vec<_> = name.as_str().split('.').map(str::to_owned).collect();
        let mut others = self.names_below(parts.clone()).await?;
        for length in 1..parts.len() {
            let outer = TableName::new(&parts[..length])?;
            others.extend(has_log(&self.folder(&outer)?).await?.then_some(outer));
        }
        match others.iter().find(|other| *other != name) {
            Some(other) => Err(Error::invalid(format!(
                "`{name}` cannot stand beside `{other}`: one's folder would lie inside the other's"
            ))
            .with_help("choose another name")),
            None => Ok(()),
        }
    }

    /// The error for a table that is not there. `also` are more names that may have been meant.
    pub async fn no_such_table(&self, table: &TableRef, also: impl IntoIterator<Item = TableName>) -> Error {
        let TableRef::Named(name) = table else {
            return Error::invalid(format!("there is no Delta table at {table}"))
                .with_help("check the path, or map it with --mount FROM=TO");
        };
        let known: Vec<_> = also.into_iter().chain(self.names().await.unwrap_or_default()).collect();
        let last_part = |name: &TableName| name.as_str().rsplit('.').next().map(str::to_owned);
        let elsewhere = known
            .iter()
            .find(|other| last_part(other) == last_part(name))
            .map(|other| format!("did you mean `{other}`?"));
        Error::invalid(format!("there is no table `{name}`"))
            .or_help(elsewhere.or(did_you_mean(name.as_str(), known.iter().map(TableName::as_str))))
    }
}

async fn has_log(folder: &Location) -> Result<bool> {
    use futures::TryStreamExt;
    let log = folder.child("_delta_log")?;
    Ok(log.store().list(Some(log.path())).try_next().await?.is_some())
}
