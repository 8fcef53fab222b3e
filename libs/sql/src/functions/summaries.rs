//! Statistics that need all the numbers of a group.

mod histogram;
mod percentiles;

use alluvium_core::Result;
use arrow::array::AsArray;
use arrow::datatypes::DataType::Float64;
use arrow::datatypes::Float64Type;

use self::percentiles::Method;
use super::collecting::summarise;
use super::{Call, Function, function, vectors};
use crate::Value;
use crate::lift::Out;

pub(super) const FUNCTIONS: &[Function] = &[
    function("median", 1..=1, |c| percentiles::exact(&c.or(1, 0.5).or(2, 1), Method::Between, false)),
    function("percentile", 2..=3, |c| percentiles::exact(&c.or(2, 1), Method::Between, false)),
    function("percentile_approx, approx_percentile", 2..=3, |c| percentiles::approximate(&c.or(2, 10_000))),
    function("percentile_cont", 1..=1, |c| percentiles::ordered(c, Method::Between)),
    function("percentile_disc", 1..=1, |c| percentiles::ordered(c, Method::Member)),
    function("histogram_numeric", 2..=2, histogram::histogram),
    function("vector_sum", 1..=1, |c| vectors::combine(&c, |sum, next, _| sum + next)),
    function("vector_avg", 1..=1, |c| vectors::combine(&c, |mean, next, count| mean + (next - mean) * count.recip())),
    function("skewness", 1..=1, |c| moments(c, |count, [m2, m3, _]| count.sqrt() * m3 / (m2 * m2 * m2).sqrt())),
    function("kurtosis", 1..=1, |c| moments(c, |count, [m2, _, m4]| count * m4 / (m2 * m2) - 3.0)),
];

/// `finish` gets the count, and the sums of the second to fourth powers of the distances from the mean.
fn moments(call: Call, finish: fn(f64, [f64; 3]) -> f64) -> Result<Value> {
    summarise(&call, call.group()?, call.typed(0, &Float64)?, Float64, move |groups| {
        let values = groups.values.as_primitive::<Float64Type>().values();
        f64::collect(groups.len(), |row| {
            let values = &values[groups.get(row).unwrap_or_default()];
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let sums = [2, 3, 4].map(|power| values.iter().map(|value| (value - mean).powi(power)).sum::<f64>());
            Ok((sums[0] != 0.0).then(|| finish(values.len() as f64, sums)))
        })
    })
}
