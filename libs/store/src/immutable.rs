//! Files that never change, as all of a table's are but for its log. What is read or written of them in the cloud is kept.
//! For a disk the operating system does that.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use alluvium_core::{Error, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;

use crate::cache::{Aspect, Key};
use crate::location::found;
use crate::{Location, Meter};

/// A file up to this size is fetched whole, which takes about as long as fetching a part of it.
const SMALL_BYTES: u64 = 1 << 20;
/// Ranges this close together are fetched in one request, unless that would be longer than a large one.
const GAP_BYTES: u64 = 16 << 10;
/// A larger range is part of a scan, and would push out what lookups need.
const LARGE_BYTES: u64 = 8 << 20;

impl Location {
    fn key(&self, aspect: Aspect) -> Key {
        (self.to_string().into(), self.caller, aspect)
    }

    /// What `load` makes of the file, with its size in memory. It is kept under `name`.
    pub async fn decoded<T: Any + Clone + Send + Sync>(
        &self,
        name: &'static str,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<T> {
        self.cache.get_or_load(&self.key(Aspect::Decoded(name)), load).await
    }

    /// As [`Self::write`].
    pub async fn write_immutable(&self, mut bytes: Vec<u8>) -> Result<()> {
        if !self.is_remote() {
            return self.write(bytes).await;
        }
        bytes.shrink_to_fit();
        let bytes = Bytes::from(bytes);
        self.write(bytes.clone()).await?;
        self.cache.insert(self.key(Aspect::Whole), bytes.clone(), bytes.len());
        Ok(())
    }

    /// As [`Self::read_ranges`]. A file whose `size` is not known is taken to be small.
    pub async fn read_immutable(&self, size: Option<u64>, ranges: &[Range<u64>], meter: &Meter) -> Result<Vec<Bytes>> {
        if !self.is_remote() {
            return self.read_ranges(ranges, meter).await;
        }
        meter.add(ranges.iter().map(length).sum());
        let key = self.key(Aspect::Whole);
        let load = async {
            let whole = Bytes::copy_from_slice(&self.read().await?.ok_or_else(|| self.gone())?);
            Ok((whole.clone(), whole.len()))
        };
        let whole = match self.cache.get::<Bytes>(&key) {
            Some(whole) => whole,
            None if size.is_none_or(|size| size <= SMALL_BYTES) => self.cache.get_or_load(&key, load).await?,
            None => return self.read_parts(key.0, ranges).await,
        };
        ranges.iter().map(|range| self.cut(&whole, 0, range)).collect()
    }

    /// As [`Self::read_tagged`], for an object of this size. A small one is fetched whole, and once: an ETag names one content.
    pub async fn read_version(&self, size: u64, range: Range<u64>, tag: &str, meter: &Meter) -> Result<Bytes> {
        if size > SMALL_BYTES || tag.is_empty() {
            return self.read_tagged(range, tag, meter).await;
        }
        meter.add(length(&range));
        let load = async {
            let whole = Bytes::copy_from_slice(&self.read_tagged(0..size, tag, &Meter::default()).await?);
            Ok((whole.clone(), whole.len()))
        };
        self.cut(&self.cache.get_or_load(&self.key(Aspect::Tagged(tag.to_owned())), load).await?, 0, &range)
    }

    async fn read_parts(&self, file: Arc<str>, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let key = |range: &Range<u64>| (file.clone(), self.caller, Aspect::Bytes(range.clone()));
        let kept: Vec<Option<Bytes>> = ranges.iter().map(|range| self.cache.get(&key(range))).collect();
        let missing = ranges.iter().zip(&kept).filter(|(_, kept)| kept.is_none()).map(|(range, _)| range.clone());
        let spans = spans(missing.collect());
        let fetch = |span: Range<u64>| async move {
            let get =
                || async { found(self.store.get_range(&self.path, span.clone()).await)?.ok_or_else(|| self.gone()) };
            self.persist(get).await
        };
        let fetched: Vec<_> =
            futures::stream::iter(spans.clone()).map(fetch).buffered(self.at_once()).try_collect().await?;
        let part = |(range, kept): (&Range<u64>, Option<Bytes>)| {
            if let Some(bytes) = kept {
                return Ok(bytes);
            }
            let place = spans.partition_point(|span| span.start <= range.start) - 1;
            let bytes = self.cut(&fetched[place], spans[place].start, range)?;
            if length(range) <= LARGE_BYTES {
                // A slice would hold on to all that was fetched with it.
                self.cache.insert(key(range), Bytes::copy_from_slice(&bytes), bytes.len());
            }
            Ok(bytes)
        };
        ranges.iter().zip(kept).map(part).collect()
    }

    /// `bytes` start at the offset `first` of the file.
    fn cut(&self, bytes: &Bytes, first: u64, range: &Range<u64>) -> Result<Bytes> {
        let within = (range.start - first) as usize..range.end.saturating_sub(first) as usize;
        let part =
            bytes.get(within).ok_or_else(|| Error::failed(format!("the file {self} is shorter than expected")))?;
        Ok(bytes.slice_ref(part))
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

/// The requests that cover the ranges, in order. Each range lies within one.
fn spans(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let mut spans: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match spans.last_mut() {
            Some(last)
                if range.start < last.end
                    || (range.start <= last.end + GAP_BYTES && range.end - last.start <= LARGE_BYTES) =>
            {
                last.end = last.end.max(range.end)
            }
            _ => spans.push(range),
        }
    }
    spans
}
