//! Functions whose value does not follow from their arguments: the time, chance, and where a row came from.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use alluvium_core::{Error, Result, rows, world};
use alluvium_formats::decimal;
use alluvium_formats::limits::check_size;
use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use datafusion::logical_expr::Volatility;
use itertools::Itertools;

use super::access::field;
use super::hashes::murmur3;
use super::{Call, Function, function};
use crate::kernel::Args;
use crate::lift::{Instant, Out};
use crate::lists::Lists;
use crate::{Env, Kernel, Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("current_timestamp, now, getdate", 0..=0, |c| Ok(c.env.clock())),
    function("current_date, curdate", 0..=0, |c| c.env.cast(c.env.clock(), &DataType::Date32)),
    function("localtimestamp", 0..=0, |c| c.env.cast(c.env.clock(), &rows::TIMESTAMP_NTZ)),
    function("current_timezone", 0..=0, |c| Ok(Value::literal(c.env.zone.name().as_str()))),
    function("current_user, session_user, user", 0..=0, |_| Ok(Value::literal("alluvium"))),
    function("rand, random", 0..=1, |c| random(&c, 0, Generator::uniform)),
    function("randn", 0..=1, |c| random(&c, 0, Generator::normal)),
    function("uniform", 2..=3, |c| uniform(&c)),
    function("randstr", 1..=2, |c| {
        let length = c.constant::<Option<i32>, _>(0, |length| usize::try_from(length.unwrap_or(0)))?;
        let length = length.map_err(|_| c.error("needs a length that is not negative"))?;
        check_size(length)?;
        random(&c, 1, move |generator| (0..length).map(|_| generator.letter()).collect::<String>())
    }),
    function("spark_partition_id", 0..=0, |_| Ok(Value::literal(0))),
    function("version", 0..=0, |_| Ok(Value::literal("4.3.0 alluvium"))),
    function("shuffle", 1..=1, |c| {
        let (list, _) = c.list(0)?;
        let shuffle = Kernel::new(c.name, c.binder.serial(), list.data_type.clone(), Volatility::Volatile, |args| {
            Lists::new(&args.array(0)?).rebuild(|_, all| Ok(Some(all.sorted_by_cached_key(|_| world::random()))))
        });
        Ok(shuffle.call(vec![list]))
    }),
    function("uuid", 0..=0, |c| {
        Ok(volatile(&c, DataType::Utf8, |args| String::collect(args.rows, |_| Ok(Some(world::uuid().to_string())))))
    }),
    function("monotonically_increasing_id", 0..=0, |c| {
        let next = AtomicI64::new(c.env.batch << 33);
        Ok(volatile(&c, DataType::Int64, move |args| {
            let first = next.fetch_add(args.rows as i64, Ordering::Relaxed);
            Ok(Arc::new(Int64Array::from_iter_values(first..first + args.rows as i64)))
        }))
    }),
    function("secret", 2..=2, |c| secret(&c)),
    function("input_file_name", 0..=0, |c| match c.scope.find(&["_metadata".to_owned()])? {
        Some((metadata, _)) => field(metadata, "file_path"),
        None => Ok(Value::literal("")),
    }),
];

/// A kernel, and no literal, so that no plan that is printed holds the value.
fn secret(call: &Call) -> Result<Value> {
    if !call.env.may_use_secrets {
        return Err(Error::invalid("secret() can be used only in a pipeline"));
    }
    let (scope, key) = (call.constant_text(0)?, call.constant_text(1)?);
    let value = alluvium_core::reach::secret(&scope, &key)?;
    Ok(kernel("secret", (scope, key), Vec::new(), DataType::Utf8, move |args| {
        String::collect(args.rows, |_| Ok(Some(value.clone())))
    }))
}

impl Env {
    /// `current_timestamp()`.
    pub(crate) fn clock(&self) -> Value {
        let now = self.now;
        kernel(Kernel::CLOCK, now, Vec::new(), rows::timestamp(), move |args| {
            Instant::collect(args.rows, |_| Ok(Some(Instant(now))))
        })
    }
}

/// Each call is a kernel of its own, so that two of them are never taken for one.
pub(super) fn volatile(
    call: &Call,
    returns: DataType,
    body: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Value {
    Kernel::new(call.name, call.binder.serial(), returns, Volatility::Volatile, body).call(Vec::new())
}

/// The argument at `seed`, if there is one, makes the values repeatable.
fn random<T: Out>(
    call: &Call,
    seed: usize,
    draw: impl Fn(&mut Generator) -> T + Send + Sync + 'static,
) -> Result<Value> {
    let seed = match call.args.len() > seed {
        true => call.constant::<Option<i64>, _>(seed, Option::unwrap_or_default)?,
        false => world::random() as _,
    };
    let generator = parking_lot::Mutex::new(Generator::new(seed.wrapping_add(call.env.batch)));
    Ok(volatile(call, T::data_type(), move |args| {
        let mut generator = generator.lock();
        T::collect(args.rows, |_| Ok(Some(draw(&mut generator))))
    }))
}

/// A number between two constants, of the wider one's type.
fn uniform(call: &Call) -> Result<Value> {
    use DataType::*;
    let (a, b) = (call.number(0)?.data_type, call.number(1)?.data_type);
    let covers =
        |a, b| decimal::digits(a).zip(decimal::digits(b)).is_some_and(|(a, b)| a.1 >= b.1 && a.0 - a.1 >= b.0 - b.1);
    let returns = match (&a, &b) {
        (Float64, _) | (_, Float64) => Float64,
        (Float32, _) | (_, Float32) => Float32,
        (Decimal128(..), Decimal128(..)) => if covers(&a, &b) { &a } else { &b }.clone(),
        (exact @ Decimal128(..), _) | (_, exact @ Decimal128(..)) => exact.clone(),
        _ => call.env.widest([&a, &b])?,
    };
    let bound = |index| call.constant::<Option<f64>, _>(index, |bound| bound);
    let Some((low, high)) = bound(0)?.zip(bound(1)?) else { return Value::null(&returns) };
    call.env.cast(random(call, 2, move |generator| low + (high - low) * generator.uniform())?, &returns)
}

/// Spark's xorshift generator, so that a seed gives the numbers that it gives in Spark's first partition.
struct Generator {
    state: u64,
    spare_normal: Option<f64>,
}

impl Generator {
    fn new(seed: i64) -> Self {
        let low = murmur3(&seed.to_be_bytes(), 0x3c07_4a61);
        Self { state: murmur3(&seed.to_be_bytes(), low) << 32 | low, spare_normal: None }
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.state ^= self.state << 21;
        self.state ^= self.state >> 35;
        self.state ^= self.state << 4;
        self.state & ((1 << count) - 1)
    }

    fn uniform(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1_u64 << 53) as f64
    }

    fn letter(&mut self) -> char {
        let letters = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        letters[(self.bits(32) as i32 % 62).unsigned_abs() as usize].into()
    }

    /// By the polar method, which gives two at a time.
    fn normal(&mut self) -> f64 {
        if let Some(spare) = self.spare_normal.take() {
            return spare;
        }
        loop {
            let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let factor = (-2.0 * libm::log(square) / square).sqrt();
                self.spare_normal = Some(y * factor);
                return x * factor;
            }
        }
    }
}
