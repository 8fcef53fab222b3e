//! The local disk as an object store whose writes are durable: sync the file, publish its name, sync the directory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{fmt, path};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::*;

/// Ranges this close together are fetched in one read.
const COALESCE_BYTES: u64 = 4096;

#[derive(Debug, Default)]
pub(crate) struct Disk(LocalFileSystem);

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

pub(crate) fn create_folder(folder: &path::Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}

fn publish(target: &path::Path, payload: &PutPayload, replace: bool) -> io::Result<()> {
    let folder = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    create_folder(folder)?;
    let staged = folder.join(format!(".{:016x}.tmp", crate::unique_id()));
    let write = || {
        let mut file = File::create_new(&staged)?;
        payload.iter().try_for_each(|bytes| file.write_all(bytes))?;
        file.sync_data()?;
        if replace { fs::rename(&staged, target) } else { fs::hard_link(&staged, target) }
    };
    let written = write();
    if written.is_err() || !replace {
        let _ = fs::remove_file(&staged);
    }
    written.and_then(|()| File::open(folder)?.sync_all())
}

async fn put(location: &Path, payload: PutPayload, replace: bool) -> Result<PutResult> {
    blocking(location, move |file| publish(&file, &payload, replace)).await?;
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
            PutMode::Update(_) => self.0.put_opts(location, payload, options).await,
            mode => put(location, payload, mode == PutMode::Overwrite).await,
        }
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Upload { location: location.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let ranges = ranges.to_vec();
        blocking(location, move |file| read_ranges(&File::open(file)?, &ranges)).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let bytes = self.get(from).await?.bytes().await?;
        put(to, bytes.into(), matches!(options.mode, CopyMode::Overwrite)).await.map(drop)
    }
}

/// Only log checkpoints are written in parts, and they fit in memory.
#[derive(Debug)]
struct Upload {
    location: Path,
    parts: Vec<Bytes>,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts.extend(data);
        Box::pin(async { Ok(()) })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        put(&self.location, self.parts.drain(..).collect(), true).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
