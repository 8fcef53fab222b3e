//! The local disk as an object store whose writes are durable: sync the file, publish its name, sync the directory.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use alluvium_core::{reach, world};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::GetResultPayload;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::*;

/// Ranges this close together are fetched in one read.
const COALESCE_BYTES: u64 = 4096;

#[derive(Debug, Default)]
pub(crate) struct Disk {
    files: LocalFileSystem,
    /// Each file that is read must lie in an [allowed](reach) place.
    is_judged: bool,
}

impl Disk {
    pub fn judged() -> Self {
        Self { is_judged: true, ..Self::default() }
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("disk")
    }
}

async fn blocking<T: Send + 'static>(
    location: &Path,
    work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let file = PathBuf::from(format!("/{location}"));
    tokio::task::spawn_blocking(move || work(file)).await?.map_err(|error| match (error.kind(), location.to_string()) {
        (io::ErrorKind::AlreadyExists, path) => Error::AlreadyExists { path, source: error.into() },
        (io::ErrorKind::NotFound, path) => Error::NotFound { path, source: error.into() },
        _ => Error::Generic { store: "disk", source: error.into() },
    })
}

pub fn create_folder(folder: &path::Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}

/// Gives files a further name each, which is durable when it returns.
pub async fn link_files(pairs: Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    let link = move || {
        let folders: std::collections::BTreeSet<_> = pairs.iter().filter_map(|(_, to)| to.parent()).collect();
        folders.iter().try_for_each(|folder| create_folder(folder))?;
        pairs.iter().try_for_each(|(from, to)| fs::hard_link(from, to))?;
        folders.iter().try_for_each(|folder| File::open(folder)?.sync_all())
    };
    tokio::task::spawn_blocking(link).await?
}

/// A file under a hidden name beside its target. It is removed unless it is published.
#[derive(Debug)]
struct Staged {
    file: File,
    path: PathBuf,
}

impl Staged {
    fn beside(target: &path::Path) -> io::Result<Self> {
        let folder = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
        create_folder(folder)?;
        let path = folder.join(format!(".{:016x}.tmp", world::unique_id()));
        Ok(Self { file: File::create_new(&path)?, path })
    }

    fn write(&self, payload: &PutPayload, mut offset: u64) -> io::Result<()> {
        for bytes in payload {
            self.file.write_all_at(bytes, offset)?;
            offset += bytes.len() as u64;
        }
        self.file.sync_data()
    }

    fn publish(&self, target: &path::Path, replace: bool) -> io::Result<()> {
        if replace {
            // A vacuum after a purge deletes the files of batches that can no longer be committed. The batch is done again.
            fs::rename(&self.path, target).map_err(|error| {
                if error.kind() == io::ErrorKind::NotFound { io::ErrorKind::Interrupted.into() } else { error }
            })?;
        } else {
            fs::hard_link(&self.path, target)?;
            let _ = fs::remove_file(&self.path);
        }
        File::open(target.parent().ok_or(io::ErrorKind::InvalidFilename)?)?.sync_all()
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn put(location: &Path, payload: PutPayload, replace: bool) -> Result<PutResult> {
    let write = move |target: PathBuf| {
        let staged = Staged::beside(&target)?;
        staged.write(&payload, 0)?;
        staged.publish(&target, replace)
    };
    blocking(location, write).await?;
    Ok(PutResult { e_tag: None, version: None })
}

fn read_ranges(file: &File, ranges: &[Range<u64>]) -> io::Result<Vec<Bytes>> {
    let size = file.metadata()?.len();
    let mut found = Vec::with_capacity(ranges.len());
    for run in ranges.chunk_by(|a, b| (a.end..a.end.saturating_add(COALESCE_BYTES)).contains(&b.start)) {
        if run.iter().any(|range| range.start > range.end || range.end > size) {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file is shorter than expected"));
        }
        let start = run[0].start;
        let mut buffer = vec![0; (run[run.len() - 1].end - start) as usize];
        file.read_exact_at(&mut buffer, start)?;
        let buffer = Bytes::from(buffer);
        found
            .extend(run.iter().map(|range| buffer.slice((range.start - start) as usize..(range.end - start) as usize)));
    }
    Ok(found)
}

#[async_trait]
impl ObjectStore for Disk {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        match options.mode {
            PutMode::Update(_) => self.files.put_opts(location, payload, options).await,
            mode => put(location, payload, mode == PutMode::Overwrite).await,
        }
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let staged = Arc::new(blocking(location, |target| Staged::beside(&target)).await?);
        Ok(Box::new(Parts { location: location.clone(), staged, length: 0 }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let object = self.files.get_opts(location, options).await?;
        if let (GetResultPayload::File(file, path), true) = (&object.payload, self.is_judged) {
            reach::check_open(file, path).map_err(|error| Error::Generic { store: "disk", source: error.into() })?;
        }
        Ok(object)
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (ranges, is_judged) = (ranges.to_vec(), self.is_judged);
        blocking(location, move |file| {
            read_ranges(&if is_judged { reach::open(&file) } else { File::open(file) }?, &ranges)
        })
        .await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let bytes = self.get(from).await?.bytes().await?;
        put(to, bytes.into(), matches!(options.mode, CopyMode::Overwrite)).await.map(drop)
    }
}

/// Each part is synced as it is written.
#[derive(Debug)]
struct Parts {
    location: Path,
    staged: Arc<Staged>,
    length: u64,
}

#[async_trait]
impl MultipartUpload for Parts {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (location, staged, offset) = (self.location.clone(), self.staged.clone(), self.length);
        self.length += data.content_length() as u64;
        Box::pin(async move { blocking(&location, move |_| staged.write(&data, offset)).await })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = self.staged.clone();
        blocking(&self.location, move |target| staged.publish(&target, true)).await?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
