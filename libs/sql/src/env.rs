//! What a query's result depends on besides its text and its data.

use alluvium_core::{Error, Result, world};
use alluvium_formats::time::Zone;
use alluvium_pipeline::Settings;

#[derive(Debug, Clone, Copy)]
pub struct Env {
    pub ansi: bool,
    pub last_key_wins: bool,
    /// A term of a condition is computed only for the rows that the terms before it leave open, since it may fail on others.
    pub guards_terms: bool,
    pub zone: Zone,
    /// The value of `current_timestamp()`, in microseconds.
    pub now: i64,
    /// Rises with each batch of a table, so that counters and seeded numbers do not start again. Spark's partitions do the same.
    pub batch: i64,
    /// The query belongs to a pipeline, and so may call `secret`.
    pub may_use_secrets: bool,
}

impl Env {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            ansi: settings.ansi,
            last_key_wins: settings.last_key_wins,
            guards_terms: settings.ansi || settings.calls_python,
            zone: Zone::parse(&settings.time_zone)?,
            now: world::now_micros(),
            batch: 0,
            may_use_secrets: false,
        })
    }

    pub fn of_pipeline(settings: &Settings) -> Result<Self> {
        Ok(Self { may_use_secrets: true, ..Self::new(settings)? })
    }

    /// NULL, or an error in ANSI mode.
    pub(crate) fn invalid<T>(&self, message: impl FnOnce() -> String) -> Result<Option<T>> {
        if self.ansi {
            Err(Error::failed(message()).with_help("use the `try_` form to get NULL, or turn ANSI mode off"))
        } else {
            Ok(None)
        }
    }
}
