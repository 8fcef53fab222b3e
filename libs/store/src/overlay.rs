//! A store that shows another's objects, and keeps all that is written to it in a folder of its own.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::*;
use parking_lot::Mutex;

use crate::Location;
use crate::cache::Caller;
use crate::disk::Disk;

#[derive(Clone)]
struct Overlay {
    below: Arc<dyn ObjectStore>,
    own: Arc<dyn ObjectStore>,
    hides: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    deleted: Arc<Mutex<HashSet<Path>>>,
}

impl Location {
    /// The same place, in a copy of its store that costs nothing to make. Whatever is written there goes to the folder
    /// `scratch`. The copy lacks the objects for whose paths `hides` holds.
    pub fn overlaid(
        &self,
        scratch: &std::path::Path,
        hides: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> alluvium_core::Result<Self> {
        let own = Arc::new(PrefixStore::new(Disk::default(), Path::parse(scratch.to_string_lossy())?));
        let overlay = Overlay { below: self.store.clone(), own, hides: Arc::new(hides), deleted: Arc::default() };
        Ok(Self { store: Arc::new(overlay), caller: Caller::unique(), ..self.clone() })
    }
}

impl Overlay {
    fn shows(&self, path: &Path) -> bool {
        !(self.hides)(path.as_ref()) && !self.deleted.lock().contains(path)
    }

    fn joined(&self, mut own: Vec<ObjectMeta>, below: Vec<ObjectMeta>) -> Vec<ObjectMeta> {
        let taken: HashSet<_> = own.iter().map(|object| object.location.clone()).collect();
        own.extend(
            below.into_iter().filter(|object| self.shows(&object.location) && !taken.contains(&object.location)),
        );
        own.sort_by(|a, b| a.location.cmp(&b.location));
        own
    }
}

impl fmt::Display for Overlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a copy of {}", self.below)
    }
}

impl fmt::Debug for Overlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for Overlay {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if options.mode == PutMode::Create && self.shows(location) {
            match self.below.head(location).await {
                Err(Error::NotFound { .. }) => {}
                Ok(_) => return Err(Error::AlreadyExists { path: location.to_string(), source: "it is there".into() }),
                Err(error) => return Err(error),
            }
        }
        self.own.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.own.put_multipart_opts(location, options).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        match self.own.get_opts(location, options.clone()).await {
            Err(Error::NotFound { .. }) if self.shows(location) => self.below.get_opts(location, options).await,
            own => own,
        }
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match self.own.get_ranges(location, ranges).await {
            Err(Error::NotFound { .. }) if self.shows(location) => self.below.get_ranges(location, ranges).await,
            own => own,
        }
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let deleted = self.deleted.clone();
        self.own.delete_stream(locations.inspect_ok(move |path| _ = deleted.lock().insert(path.clone())).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (overlay, own, below) = (self.clone(), self.own.list(prefix), self.below.list(prefix));
        let all = async move {
            let objects = overlay.joined(own.try_collect().await?, below.try_collect().await?);
            Ok::<_, Error>(futures::stream::iter(objects).map(Ok))
        };
        futures::stream::once(all).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let (own, mut below) =
            (self.own.list_with_delimiter(prefix).await?, self.below.list_with_delimiter(prefix).await?);
        below.common_prefixes.extend(own.common_prefixes);
        below.common_prefixes.sort();
        below.common_prefixes.dedup();
        below.objects = self.joined(own.objects, std::mem::take(&mut below.objects));
        Ok(below)
    }

    async fn copy_opts(&self, from: &Path, to: &Path, _: CopyOptions) -> Result<()> {
        self.own.put(to, self.get(from).await?.bytes().await?.into()).await.map(drop)
    }
}
