//! JSON records from any source.

use alluvium_core::Result;
use alluvium_formats::json::Json;

/// A record's value, or its text and why that is no JSON.
pub type Record<'a> = Result<Json<'a>, (&'a str, &'static str)>;

/// Takes a record and its position.
pub type Visit<'v> = dyn FnMut(Record, usize) -> Result<()> + 'v;

/// JSON records from any source.
pub trait Records: Send {
    fn each(&self, visit: &mut Visit) -> Result<()>;

    /// About how many there are.
    fn count(&self) -> usize;

    /// A position as messages show it.
    fn locate(&self, at: usize) -> (&'static str, u64);
}
