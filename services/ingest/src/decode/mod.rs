//! From records to rows: which columns there are, and what becomes of the values that do not fit them.

mod guess;
mod reading;
mod scalars;
mod schema;
mod sink;
mod traits;
mod trouble;

use alluvium_core::Result;
pub use guess::Guess;
pub use guess::members::Members;
pub use reading::{Evolution, Mode, Reading};
pub use schema::Remembered;
pub use sink::{Certainty, Decoded, Place, Sink, Target};
pub use traits::Traits;
pub use trouble::{Fault, Trouble, excerpt};

/// A run of whole records that can be worked on apart from the rest of its source.
pub trait Piece: Send {
    /// Adds the columns and types of its records to `found`.
    fn guess(&self, reading: &Reading, found: &mut Members) -> Result<()>;

    fn decode(&self, target: &Target, place: &Place) -> Result<Decoded>;
}
