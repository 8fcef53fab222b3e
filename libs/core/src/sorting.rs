//! Putting rows in order by keys in Arrow's row format.
//!
//! Most bytes of such keys are the same in all rows. The first few that differ fit in one integer together with the row's
//! place, and integers sort several times faster than keys that lie all over memory.

use arrow::row::Rows;

/// How many bytes of the keys one round looks at.
const WINDOW: usize = 64;
/// So few ties are compared whole.
const FEW: usize = 24;

/// The batch and the row of each key, in the order of the keys. Ties keep their order.
pub fn order(keys: &[Rows]) -> impl ExactSizeIterator<Item = (usize, usize)> + use<> {
    let bits = |count: usize| usize::BITS - count.leading_zeros();
    let row_bits = bits(keys.iter().map(Rows::num_rows).max().unwrap_or(0));
    let places = Places { row_bits, bits: (row_bits + bits(keys.len())).next_multiple_of(8) };
    let mut entries = Vec::with_capacity(keys.iter().map(Rows::num_rows).sum());
    for (batch, own) in keys.iter().enumerate() {
        entries.extend((0..own.num_rows()).map(|row| (batch << row_bits | row) as u128));
    }
    // Ranges of entries whose keys are the same up to some byte.
    let mut pending = vec![(0..entries.len(), 0)];
    while let Some((range, from)) = pending.pop() {
        let (mut start, entries) = (range.start, &mut entries[range]);
        let Some(next) = places.sort(keys, entries, from) else { continue };
        for ties in entries.chunk_by(|a, b| a >> places.bits == b >> places.bits) {
            pending.extend((ties.len() > 1).then_some((start..start + ties.len(), next)));
            start += ties.len();
        }
    }
    entries.into_iter().map(move |entry| places.of(entry))
}

/// How the low bits of an entry name its row.
#[derive(Clone, Copy)]
struct Places {
    row_bits: u32,
    bits: u32,
}

impl Places {
    fn only(self, entry: u128) -> u128 {
        entry & ((1 << self.bits) - 1)
    }

    fn of(self, entry: u128) -> (usize, usize) {
        let place = self.only(entry) as usize;
        (place >> self.row_bits, place & ((1 << self.row_bits) - 1))
    }

    /// Sorts by some bytes of the keys, starting at `from`. Gives the next byte, if ties may still differ.
    fn sort(self, keys: &[Rows], entries: &mut [u128], from: usize) -> Option<usize> {
        let key = |entry: &u128| {
            let (batch, row) = self.of(*entry);
            keys[batch].row(row).data().get(from..).unwrap_or_default()
        };
        if entries.len() <= FEW {
            entries.sort_by(|a, b| key(a).cmp(key(b)));
            return None;
        }
        let (first, mut differences, mut longest) = (key(&entries[0]), [0; WINDOW], 0);
        let mut shortest = first.len();
        for own in entries.iter().map(key) {
            (shortest, longest) = (shortest.min(own.len()), longest.max(own.len()));
            differences.iter_mut().zip(first.iter().zip(own)).for_each(|(found, (a, b))| *found |= a ^ b);
        }
        let mut differing = (0..longest.min(WINDOW)).filter(|at| *at >= shortest || differences[*at] != 0);
        let chosen: Vec<_> = differing.by_ref().take((u128::BITS - self.bits) as usize / 8).collect();
        for entry in entries.iter_mut() {
            let (own, mut bytes) = (key(entry), [0; 16]);
            // No key starts another, so the zeros after a short one decide nothing.
            bytes.iter_mut().zip(&chosen).for_each(|(byte, at)| *byte = own.get(*at).copied().unwrap_or(0));
            *entry = u128::from_be_bytes(bytes) | self.only(*entry);
        }
        entries.sort_unstable();
        differing.next().or((longest > WINDOW).then_some(WINDOW)).map(|next| from + next)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringArray};
    use arrow::datatypes::DataType;
    use arrow::row::{RowConverter, SortField};
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    #[test]
    fn the_order_is_that_of_a_stable_sort() {
        let converter = RowConverter::new([DataType::Utf8, DataType::Int64].map(SortField::new).into()).unwrap();
        for seed in 0..200 {
            let random = &mut StdRng::seed_from_u64(seed);
            let (start, variety) = ("x".repeat(random.random_range(0..150)), 1 << random.random_range(0..40));
            let batch = |_| {
                let count = random.random_range(0..200);
                let texts = (0..count).map(|_| {
                    let end = random.random_range(0..variety).to_string().repeat(random.random_range(0..3));
                    random.random_bool(0.95).then(|| format!("{start}{end}"))
                });
                let texts = Arc::new(texts.collect::<StringArray>()) as ArrayRef;
                let numbers = Int64Array::from_iter_values((0..count).map(|_| random.random_range(-variety..variety)));
                converter.convert_columns(&[texts, Arc::new(numbers)]).unwrap()
            };
            let keys: Vec<_> = (0..seed % 6).map(batch).collect();
            let places =
                keys.iter().enumerate().flat_map(|(batch, own)| (0..own.num_rows()).map(move |row| (batch, row)));
            let mut wanted: Vec<_> = places.collect();
            wanted.sort_by_key(|(batch, row)| keys[*batch].row(*row));
            assert_eq!(super::order(&keys).collect::<Vec<_>>(), wanted, "seed {seed}");
        }
    }
}
