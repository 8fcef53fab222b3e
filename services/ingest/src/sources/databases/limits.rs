//! How much a journal takes from its database at once.

use alluvium_core::Result;
use alluvium_delta::exec;
use alluvium_pipeline::options::Options;
use alluvium_worker::Worker;

pub(super) struct Limits {
    /// Of the log or of a copy, in one batch. A transaction is never cut.
    pub bytes: u64,
    pub connections: usize,
}

impl Limits {
    pub fn new(options: &Options, worker: &Worker) -> Result<Self> {
        options.bytes("retainedLogAlert")?;
        let connections =
            options.number("copyConnections", 1)?.map_or(exec::cores().clamp(2, 4), |count| count.min(32) as usize);
        let bytes =
            options.bytes("maxBytesPerTrigger")?.unwrap_or((4 * worker.resources.buffer_bytes as u64).min(512 << 20));
        Ok(Self { bytes: bytes.max(1), connections })
    }
}
