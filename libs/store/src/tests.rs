use std::sync::Arc;

use alluvium_core::Kind;
use object_store::memory::InMemory;

use super::*;

/// Its buckets are in memory.
fn cloud() -> Stores {
    let keys = [
        ("AWS_ACCESS_KEY_ID", "a"),
        ("AWS_SECRET_ACCESS_KEY", "b"),
        ("AWS_ENDPOINT", "http://127.0.0.1:9"),
        ("AWS_REGION", "r"),
    ];
    let (settings, memory) =
        (CloudSettings::new(keys.map(|(name, value)| (name.into(), value.into())), false), Arc::new(InMemory::new()));
    Stores::new(settings).wrapped(move |_| memory.clone())
}

fn numbered(length: usize) -> Vec<u8> {
    (0..length).map(|place| (place % 251) as u8).collect()
}

#[test]
fn a_path_is_known_by_one_spelling_and_cannot_lead_upwards() {
    let stores = cloud();
    assert_eq!(stores.locate("file:/a/./b/../c/").unwrap().to_string(), "/a/c");
    let folder = stores.locate("s3://bucket//a b/").unwrap();
    assert_eq!(folder.child("c").unwrap().to_string(), "s3://bucket/a b/c");
    assert!(folder.child("../c").is_err() && stores.locate("s3://me:secret@bucket/a").is_err());
}

#[tokio::test]
async fn only_the_first_writer_creates_a_file_and_knows_it_again() {
    let folder = tempfile::tempdir().unwrap();
    for root in [folder.path().to_str().unwrap(), "s3://bucket"] {
        let file = cloud().locate(root).unwrap().child("a/b").unwrap();
        assert!(matches!(file.create("one".into()).await.unwrap(), Created::Ours(_)));
        assert_eq!(file.create("two".into()).await.unwrap(), Created::Theirs);
        let tag = Tag::of(&file.head().await.unwrap().unwrap());
        assert_eq!(file.create("one".into()).await.unwrap(), Created::Ours(Some(tag)));
    }
}

#[tokio::test]
async fn what_was_read_is_kept_until_it_is_deleted() {
    let stores = cloud();
    for size in [1000, 3 << 20] {
        let (file, bytes) = (stores.locate(&format!("s3://bucket/{size}")).unwrap(), numbered(size));
        file.write(bytes.clone()).await.unwrap();
        let listed = [file.head().await.unwrap().unwrap()];
        let ranges = [size - 10..size, 5..20, 0..8, 500..510].map(|range| range.start as u64..range.end as u64);
        let wanted: Vec<_> = ranges.iter().map(|range| &bytes[range.start as usize..range.end as usize]).collect();
        let read = async || file.read_immutable(Some(size as u64), &ranges, &Meter::default()).await;
        assert_eq!(read().await.unwrap(), wanted);
        // Behind the cache's back.
        file.delete().await.unwrap();
        assert_eq!(read().await.unwrap(), wanted);
        file.delete_all(&listed).await.unwrap();
        assert_eq!(read().await.unwrap_err().kind, Kind::NotFound);
    }
}

#[tokio::test]
async fn an_upload_in_parts_appears_whole_and_only_at_its_end() {
    let folder = tempfile::tempdir().unwrap();
    for root in [folder.path().to_str().unwrap(), "s3://bucket"] {
        let (file, bytes) = (cloud().locate(root).unwrap().child("large").unwrap(), numbered(20 << 20));
        let (mut upload, mut pending) = (Upload::new(file.clone()), Vec::new());
        for more in bytes.chunks(3 << 20) {
            pending.extend_from_slice(more);
            upload.offer(&mut pending).await.unwrap();
            assert!(pending.len() < 8 << 20);
        }
        assert!(file.head().await.unwrap().is_none());
        upload.finish(pending).await.unwrap();
        assert!(file.read().await.unwrap().unwrap() == bytes);
    }
}
