//! A place in a store, and the few things that we do there.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use alluvium_api::reach;
use alluvium_api::{Error, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use parking_lot::Mutex;
use url::Url;

use crate::CloudSettings;
use crate::disk::Disk;

type Wrapper = dyn Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync;

/// Opens stores, and keeps one client for each bucket.
#[derive(Clone, Default)]
pub struct Stores {
    cloud: CloudSettings,
    open: Arc<Mutex<HashMap<Url, Arc<dyn ObjectStore>>>>,
    wrapper: Option<Arc<Wrapper>>,
}

impl Stores {
    pub fn new(cloud: CloudSettings) -> Self {
        Self { cloud, ..Self::default() }
    }

    /// Puts a layer around every store, such as one that counts calls or injects faults.
    pub fn wrapped(
        self,
        wrapper: impl Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync + 'static,
    ) -> Self {
        Self { wrapper: Some(Arc::new(wrapper)), ..self }
    }

    pub fn cloud(&self) -> &CloudSettings {
        &self.cloud
    }

    /// `text` is a local path, or `scheme://bucket/key` with the key as it is, not percent-encoded.
    pub fn locate(&self, text: &str) -> Result<Location> {
        let unusable = |why: &dyn fmt::Display| Error::invalid(format!("cannot use the path `{text}`: {why}"));
        let local =
            text.strip_prefix("file:").or((!text.split('/').next().unwrap_or_default().ends_with(':')).then_some(text));
        let (base, key) = match (local, text.split_once("://")) {
            (Some(local), _) => ("file:///".to_owned(), normalise(local)?),
            (None, Some((scheme, rest))) if scheme != "dbfs" => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                (
                    format!("{scheme}://{bucket}/"),
                    key.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"),
                )
            }
            _ => {
                return Err(
                    unusable(&"it exists only on Databricks").with_help("say where its data is, with --mount FROM=TO")
                );
            }
        };
        if text
            .split_once("://")
            .and_then(|(_, rest)| rest.split('/').next()?.split_once('@'))
            .is_some_and(|(login, _)| login.contains(':'))
        {
            return Err(Error::invalid("a path holds a password").with_help("give credentials in the environment"));
        }
        let base = Url::parse(&base).map_err(|error| unusable(&error))?;
        Ok(Location {
            store: self.store(&base)?,
            base: Arc::new(base),
            path: Path::parse(key).map_err(|error| unusable(&error))?,
        })
    }

    /// For a path that SQL names. It must be [allowed](reach), and so must each local file that is opened below it.
    pub fn locate_for_sql(&self, text: &str) -> Result<Location> {
        let mut location = self.locate(text)?;
        reach::check_path(&location.to_string())?;
        if location.on_disk().is_some() {
            location.store = self.wrapper.iter().fold(Arc::new(Disk::judged()) as _, |store, wrap| wrap(store));
        }
        Ok(location)
    }

    fn store(&self, base: &Url) -> Result<Arc<dyn ObjectStore>> {
        if let Some(store) = self.open.lock().get(base) {
            return Ok(store.clone());
        }
        let store = if base.scheme() == "file" { Arc::new(Disk::default()) } else { self.cloud.open(base)? };
        let store = self.wrapper.iter().fold(store, |store, wrap| wrap(store));
        Ok(self.open.lock().entry(base.clone()).or_insert(store).clone())
    }
}

/// An absolute path without `.` and `..`.
fn normalise(path: &str) -> Result<String> {
    let absolute = std::path::absolute(if path.is_empty() { "." } else { path })?;
    let mut parts = Vec::new();
    for part in absolute.to_string_lossy().split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { drop(parts.pop()) } else { parts.push(part.to_owned()) }
    }
    Ok(parts.join("/"))
}

#[derive(Debug, Clone)]
pub struct Location {
    store: Arc<dyn ObjectStore>,
    base: Arc<Url>,
    path: Path,
}

impl Location {
    /// Refuses `..`, so the result is always below this place.
    pub fn child(&self, relative: &str) -> Result<Self> {
        let path = Path::parse(format!("{}/{relative}", self.path));
        Ok(self.at(path.map_err(|error| Error::failed(format!("cannot use a path below {self}: {error}")))?))
    }

    pub fn at(&self, path: Path) -> Self {
        Self { path, store: self.store.clone(), base: self.base.clone() }
    }

    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a listed object, from this place on.
    pub fn relative<'a>(&self, object: &'a ObjectMeta) -> &'a str {
        let path = object.location.as_ref();
        path.strip_prefix(self.path.as_ref()).unwrap_or(path).trim_start_matches('/')
    }

    pub fn on_disk(&self) -> Option<PathBuf> {
        (self.base.scheme() == "file").then(|| PathBuf::from(format!("/{}", self.path)))
    }

    /// The path from `folder` on, if this is that place or lies below it. On a disk, links are followed.
    pub fn below(&self, folder: &Self) -> Option<PathBuf> {
        let real = |place: &Self| {
            place.on_disk().and_then(|path| path.canonicalize().ok()).unwrap_or_else(|| place.to_string().into())
        };
        real(self).strip_prefix(real(folder)).ok().map(PathBuf::from)
    }

    /// The URL of this place as a folder.
    pub(crate) fn folder_url(&self) -> Url {
        let mut url = Url::clone(&self.base);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(self.path.as_ref().split('/')).push("");
        }
        url
    }

    /// `None` if there is no such object.
    pub async fn read(&self) -> Result<Option<Bytes>> {
        match found(self.store.get(&self.path).await)? {
            Some(object) => Ok(Some(object.bytes().await?)),
            None => Ok(None),
        }
    }

    pub async fn read_ranges(&self, ranges: &[Range<u64>], meter: &Meter) -> Result<Vec<Bytes>> {
        meter.add(ranges.iter().map(|range| range.end.saturating_sub(range.start)).sum());
        found(self.store.get_ranges(&self.path, ranges).await)?.ok_or_else(|| self.gone())
    }

    /// Reads from an object as long as it has this ETag, which is given without quotes. Otherwise it is gone.
    pub async fn read_tagged(&self, range: Range<u64>, tag: &str, meter: &Meter) -> Result<Bytes> {
        let options = object_store::GetOptions { range: Some(range.clone().into()), ..Default::default() };
        let is_meant = |object: &ObjectMeta| {
            object.e_tag.as_ref().is_none_or(|own| tag.is_empty() || own.trim_matches('"') == tag)
        };
        match found(self.store.get_opts(&self.path, options).await) {
            Ok(Some(object)) if is_meant(&object.meta) => {
                meter.add(range.end - range.start);
                Ok(object.bytes().await?)
            }
            // A shorter object refuses the range.
            Err(error) if self.head().await?.as_ref().is_some_and(is_meant) => Err(error),
            _ => Err(self.gone()),
        }
    }

    pub(crate) fn gone(&self) -> Error {
        Error::new(alluvium_api::Kind::NotFound, format!("the file {self} is gone"))
            .with_help("it may have been vacuumed; a table that still needs it must have a full refresh")
    }

    pub async fn head(&self) -> Result<Option<ObjectMeta>> {
        found(self.store.head(&self.path).await)
    }

    /// Durable when it returns.
    pub async fn write(&self, bytes: impl Into<Bytes>) -> Result<()> {
        let written = self.store.put(&self.path, bytes.into().into()).await;
        written.map(drop).map_err(|error| Error::from(error).context(format!("cannot write {self}")))
    }

    /// Writes only if nothing is there.
    pub(crate) async fn create(&self, bytes: Bytes) -> object_store::Result<()> {
        self.store.put_opts(&self.path, bytes.into(), PutMode::Create.into()).await.map(drop)
    }

    pub async fn delete(&self) -> Result<()> {
        found(self.store.delete(&self.path).await).map(drop)
    }

    /// Every object below this place.
    pub async fn list(&self) -> Result<Vec<ObjectMeta>> {
        Ok(self.store.list(Some(&self.path)).try_collect().await?)
    }

    pub async fn delete_all(&self, objects: Vec<ObjectMeta>) -> Result<()> {
        let paths = futures::stream::iter(objects).map(|object| Ok(object.location)).boxed();
        self.store.delete_stream(paths).map(found).try_for_each(|_| async { Ok(()) }).await
    }
}

fn found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// In the form that [`Stores::locate`] reads.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.base.scheme() == "file" { "/" } else { self.base.as_str() }, self.path)
    }
}

/// Counts bytes or rows across the threads of one task.
#[derive(Debug, Clone, Default)]
pub struct Meter(Arc<AtomicU64>);

impl Meter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
