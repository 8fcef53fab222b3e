//! What every crate shares: the error type, the Arrow types of rows, the clock and ids.

mod error;
mod ids;
pub mod private;
pub mod python;
pub mod reach;
pub mod retry;
pub mod rows;
pub mod secrets;
pub mod sorting;
pub mod world;

pub use error::{Error, Failure, Kind, Place, Result, did_you_mean};
pub use ids::{ChangeId, CheckpointId, Generation, ProgressId};

pub type Batches = Messages<arrow::array::RecordBatch>;
pub type Messages<T> = futures::stream::BoxStream<'static, Result<T>>;
