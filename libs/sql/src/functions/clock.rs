//! Functions whose value does not follow from their arguments: the time, chance, and where a row came from.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use alluvium_api::{Result, rows};
use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use datafusion::logical_expr::Volatility;

use super::{Call, Function, function};
use crate::bind::field;
use crate::kernel::Args;
use crate::lift::{Instant, Out};
use crate::{Kernel, Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("current_timestamp, now, getdate", 0..=0, |c| Ok(now(&c))),
    function("current_date, curdate", 0..=0, |c| c.env.cast(now(&c), &DataType::Date32)),
    function("localtimestamp", 0..=0, |c| c.env.cast(now(&c), &rows::TIMESTAMP_NTZ)),
    function("current_timezone", 0..=0, |c| Ok(Value::literal(c.env.zone.name().as_str()))),
    function("current_user, session_user, user", 0..=0, |_| Ok(Value::literal("alluvium"))),
    function("rand, random", 0..=1, |c| random(&c, Generator::uniform)),
    function("randn", 0..=1, |c| random(&c, Generator::normal)),
    function("uuid", 0..=0, |c| {
        Ok(volatile(&c, DataType::Utf8, |args| {
            String::collect(args.rows, |_| Ok(Some(uuid::Uuid::new_v4().to_string())))
        }))
    }),
    function("monotonically_increasing_id", 0..=0, |c| {
        let next = AtomicI64::new(0);
        Ok(volatile(&c, DataType::Int64, move |args| {
            let first = next.fetch_add(args.rows as i64, Ordering::Relaxed);
            Ok(Arc::new(Int64Array::from_iter_values(first..first + args.rows as i64)))
        }))
    }),
    function("input_file_name", 0..=0, |c| match c.scope.find(&["_metadata".to_owned()])? {
        Some((metadata, _)) => field(metadata, "file_path"),
        None => Ok(Value::literal("")),
    }),
];

pub(super) fn now(call: &Call) -> Value {
    let now = call.env.now;
    kernel(Kernel::CLOCK, now, Vec::new(), rows::timestamp(), move |args| {
        Instant::collect(args.rows, |_| Ok(Some(Instant(now))))
    })
}

/// Each call is a kernel of its own, so that two of them are never taken for one.
pub(super) fn volatile(
    call: &Call,
    returns: DataType,
    body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    Kernel::new(call.name, call.binder.serial(), returns, Volatility::Volatile, body).call(Vec::new())
}

fn random(call: &Call, draw: fn(&mut Generator) -> f64) -> Result<Value> {
    let seed = match call.args.len() {
        0 => rand::random(),
        _ => call.constant::<Option<i64>, _>(0, Option::unwrap_or_default)?,
    };
    let generator = parking_lot::Mutex::new(Generator::new(seed));
    Ok(volatile(call, DataType::Float64, move |args| {
        let mut generator = generator.lock();
        f64::collect(args.rows, |_| Ok(Some(draw(&mut generator))))
    }))
}

struct Generator(rand::rngs::StdRng);

impl Generator {
    fn new(seed: i64) -> Self {
        Self(rand::SeedableRng::seed_from_u64(seed as u64))
    }

    fn uniform(&mut self) -> f64 {
        rand::Rng::random(&mut self.0)
    }

    /// By the Box-Muller transform.
    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }
}
