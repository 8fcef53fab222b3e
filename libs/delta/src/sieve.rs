//! A quick test of whether rows have one of some keys. It also passes about one in a few thousand of the others.

use alluvium_core::Result;
use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};

/// A Bloom filter with a word for each key, so that a test reads one word and has no branch.
#[derive(Debug)]
pub struct Sieve(Vec<u64>);

impl Sieve {
    /// Equal rows of columns with the same types have equal hashes.
    pub fn hashes(columns: &[ArrayRef]) -> Result<Vec<u64>> {
        let mut hashes = vec![0; columns.first().map_or(0, |column| column.len())];
        create_hashes(columns, &QualityRandomState::default(), &mut hashes)?;
        Ok(hashes)
    }

    pub fn of(keys: &[ArrayRef]) -> Result<Self> {
        let hashes = Self::hashes(keys)?;
        let mut sieve = Self(vec![0; hashes.len().next_power_of_two().max(256)]);
        for hash in hashes {
            let (word, bits) = sieve.place(hash);
            sieve.0[word] |= bits;
        }
        Ok(sieve)
    }

    fn place(&self, hash: u64) -> (usize, u64) {
        ((hash >> 18) as usize & (self.0.len() - 1), 1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63))
    }

    pub fn test(&self, columns: &[ArrayRef]) -> Result<BooleanBuffer> {
        let hashes = Self::hashes(columns)?;
        Ok(BooleanBuffer::collect_bool(hashes.len(), |row| {
            let (word, bits) = self.place(hashes[row]);
            self.0[word] & bits == bits
        }))
    }
}
