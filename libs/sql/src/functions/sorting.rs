//! Stable sorts of many arrays by a comparison that is computed for many pairs at once.

use std::ops::Range;

use alluvium_core::Result;
use itertools::Itertools;

/// Below this, Java sorts by insertion. Doing just the same gives Spark's order even for a comparison that contradicts
/// itself, such as the common one that finds NULL equal to everything.
const SHORT: usize = 32;

/// The indices of `count` elements, with each of the `parts` in order. `compare` gives -1, 0 or 1 for each pair.
pub(super) fn order(
    count: usize,
    parts: impl Iterator<Item = Range<usize>>,
    compare: impl Fn(Vec<u64>, Vec<u64>) -> Result<Vec<i32>>,
) -> Result<Vec<u64>> {
    let mut order = (0..count as u64).collect_vec();
    let (short, mut parts): (Vec<_>, Vec<_>) = parts.filter(|part| part.len() > 1).partition(|part| part.len() < SHORT);
    let mut sorts = short.into_iter().map(Insertion::new).collect_vec();
    while !sorts.is_empty() {
        let (left, right) = sorts.iter().map(|sort| (order[sort.next], order[sort.other()])).unzip();
        let mut signs = compare(left, right)?.into_iter();
        sorts.retain_mut(|sort| sort.advance(&mut order, signs.next() == Some(-1)));
    }
    // Each round of this quicksort compares the elements of all unsorted parts with their pivots.
    while !parts.is_empty() {
        let members = parts.iter().flat_map(|part| part.clone().map(|at| (at, part.start.midpoint(part.end))));
        let (elements, pivots) = members.map(|(at, pivot)| (order[at], order[pivot])).unzip();
        let mut signs = compare(elements, pivots)?.into_iter();
        let halves = parts.into_iter().flat_map(|part| partition(&mut order, part, &mut signs));
        parts = halves.filter(|part| part.len() > 1).collect();
    }
    Ok(order)
}

/// Takes the run that the part starts with, and then inserts each further element by a binary search.
struct Insertion {
    part: Range<usize>,
    /// Those before it are in order, or in the opposite order while `descends`.
    next: usize,
    descends: bool,
    /// Where `next` may belong. `None` while the run lasts.
    search: Option<Range<usize>>,
}

impl Insertion {
    fn new(part: Range<usize>) -> Self {
        Self { next: part.start + 1, part, descends: false, search: None }
    }

    /// What `next` is to be compared with.
    fn other(&self) -> usize {
        self.search.as_ref().map_or(self.next - 1, |search| search.start.midpoint(search.end))
    }

    /// Returns whether more comparisons are needed.
    fn advance(&mut self, order: &mut [u64], is_less: bool) -> bool {
        let (other, start) = (self.other(), self.part.start);
        if let Some(search) = &mut self.search {
            *search = if is_less { search.start..other } else { other + 1..search.end };
            if search.start == search.end {
                order[search.start..=self.next].rotate_right(1);
                self.next += 1;
                *search = start..self.next;
            }
        } else {
            self.descends |= is_less && other == start;
            self.next += usize::from(is_less == self.descends);
            if is_less != self.descends || self.next == self.part.end {
                self.search = Some(start..self.next);
                if self.descends {
                    order[start..self.next].reverse();
                }
            }
        }
        self.next < self.part.end
    }
}

/// Puts the elements below the pivot first and those above it last, and returns where the two now are.
fn partition(order: &mut [u64], part: Range<usize>, signs: &mut impl Iterator<Item = i32>) -> [Range<usize>; 2] {
    let pivot = part.start.midpoint(part.end);
    let signed = part.clone().zip(signs).map(|(at, sign)| (if at == pivot { 0 } else { sign }, order[at]));
    let sorted = signed.sorted_by_key(|(sign, _)| *sign).collect_vec();
    order[part.clone()].iter_mut().zip(&sorted).for_each(|(slot, (_, index))| *slot = *index);
    let first_from = |least: i32| part.start + sorted.partition_point(|(sign, _)| *sign < least);
    [part.start..first_from(0), first_from(1)..part.end]
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    #[test]
    fn arrays_of_every_length_are_sorted_stably() {
        let parts = (0..70).scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect_vec();
        let count = parts[69].end;
        for key in [|at: u64| (at * at * 7919 % 13) as i64, |at| at as i64, |at| -(at as i64)] {
            let compare =
                |a: Vec<u64>, b: Vec<u64>| Ok(a.iter().zip(b).map(|(a, b)| key(*a).cmp(&key(b)) as i32).collect());
            let expected = parts.iter().flat_map(|part| part.clone().map(|at| at as u64).sorted_by_key(|at| key(*at)));
            assert_eq!(super::order(count, parts.iter().cloned(), compare).unwrap(), expected.collect_vec());
        }
    }
}
