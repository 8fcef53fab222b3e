//! The time of day, random numbers and new ids. All code gets them here, which Clippy sees to, so a test can supply its own.
//!
//! Lengths of time are measured on Tokio's clock, which a test can pause. Tokens and keys do not come from here.

use std::sync::OnceLock;

use chrono::{DateTime, Utc};
use uuid::Uuid;

pub trait World: Send + Sync {
    fn now(&self) -> DateTime<Utc>;

    fn random(&self) -> u64;
}

struct Real;

#[expect(clippy::disallowed_methods)]
impl World for Real {
    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }

    fn random(&self) -> u64 {
        rand::random()
    }
}

static WORLD: OnceLock<Box<dyn World>> = OnceLock::new();

/// Replaces the real one for the whole process. Returns false if it has been replaced before.
pub fn replace(world: impl World + 'static) -> bool {
    WORLD.set(Box::new(world)).is_ok()
}

fn world() -> &'static dyn World {
    WORLD.get().map_or(&Real, Box::as_ref)
}

pub fn now() -> DateTime<Utc> {
    world().now()
}

pub fn now_millis() -> i64 {
    now().timestamp_millis()
}

pub fn now_micros() -> i64 {
    now().timestamp_micros()
}

pub fn random() -> u64 {
    world().random()
}

pub fn choose<T>(items: &[T]) -> Option<&T> {
    items.get(random().checked_rem(items.len() as u64)? as usize)
}

/// A random positive id, for names that no other writer may choose.
pub fn unique_id() -> i64 {
    (random() >> 1).max(1) as i64
}

pub fn uuid() -> Uuid {
    uuid::Builder::from_random_bytes((u128::from(random()) << 64 | u128::from(random())).to_be_bytes()).into_uuid()
}

/// One that sorts after those of earlier microseconds.
pub fn ordered_uuid() -> Uuid {
    let (micros, mut rest) = (now_micros() as u64, [0; 10]);
    rest[..2].copy_from_slice(&((micros % 1000) as u16).to_be_bytes());
    rest[2..].copy_from_slice(&random().to_be_bytes());
    uuid::Builder::from_unix_timestamp_millis(micros / 1000, &rest).into_uuid()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Frozen;

    impl World for Frozen {
        fn now(&self) -> DateTime<Utc> {
            DateTime::from_timestamp_nanos(7_002_000)
        }

        fn random(&self) -> u64 {
            10
        }
    }

    #[test]
    fn everything_follows_a_replaced_world() {
        assert!(replace(Frozen) && !replace(Frozen));
        assert_eq!((now_millis(), unique_id(), choose(&["a", "b", "c"])), (7, 5, Some(&"b")));
        assert_eq!(uuid().to_string(), "00000000-0000-400a-8000-00000000000a");
        assert_eq!(ordered_uuid().to_string(), "00000000-0007-7002-8000-00000000000a");
    }
}
