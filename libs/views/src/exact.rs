//! Sums of doubles without rounding, so that taking a value out again leaves no trace.
//!
//! Every finite double is a whole multiple of 2^-1074, so their sum is one long integer. So is a sum of products, in the
//! square of that unit. NaN and the infinities are counted.

use std::sync::Arc;

use alluvium_sql::{Value, kernel};
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array};
use arrow::datatypes::{DataType, FieldRef, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, Volatility,
};

const DIGIT_BITS: usize = 32;
const LEAST_EXPONENT: i32 = -1074;

/// The aggregate of doubles with their signs, of the products of two with their signs, or of sums that were made earlier.
pub(crate) fn sum(args: Vec<Expr>) -> Expr {
    AggregateUDF::new_from_impl(Function(Signature::variadic_any(Volatility::Immutable))).call(args)
}

/// The double that is nearest to a sum.
pub(crate) fn rounded(sum: Expr) -> Value {
    kernel("rounded_sum", (), vec![Value::new(sum, DataType::Binary)], DataType::Float64, |args| {
        let round = |bytes| Sum::decoded(bytes).round(LEAST_EXPONENT);
        Ok(Arc::new(args.array(0)?.as_binary::<i32>().iter().map(|bytes| bytes.map(round)).collect::<Float64Array>()))
    })
}

/// A covariance, of which a variance is one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Spread {
    pub is_sample: bool,
    /// It is a standard deviation.
    pub is_root: bool,
}

impl Spread {
    /// From the sums of either value and of their products. Their difference is exact too, so no digits cancel out.
    pub fn of(self, count: Expr, sums: [Expr; 3]) -> Expr {
        let args =
            [Value::new(count, DataType::Int64)].into_iter().chain(sums.map(|sum| Value::new(sum, DataType::Binary)));
        let spread = kernel("spread", self, args.collect(), DataType::Float64, move |args| {
            let columns = args.arrays()?;
            let spread = |(row, count): (usize, Option<i64>)| {
                let (count, least) = (count?, i64::from(self.is_sample));
                let [x, y, products] =
                    [1, 2, 3].map(|place| Sum::decoded(columns[place].as_binary::<i32>().value(row)));
                let mut difference = Sum::default();
                for (place, digit) in (products.first..).zip(products.balanced()) {
                    difference.add_at(place, digit * i128::from(count));
                }
                difference.subtract_product(&x, &y);
                let is_finite = x.counts == [0; 3] && y.counts == [0; 3];
                let whole = if is_finite { difference.round(2 * LEAST_EXPONENT) } else { f64::NAN };
                let spread = (count > least).then(|| whole / (count as f64 * (count - least) as f64))?;
                Some(if self.is_root { spread.sqrt() } else { spread })
            };
            Ok(Arc::new(
                columns[0].as_primitive::<Int64Type>().iter().enumerate().map(spread).collect::<Float64Array>(),
            ))
        });
        spread.expr
    }
}

/// A finite double's size as a whole number, and the power of two by which that is to be multiplied to count units.
fn split(value: f64) -> (u64, usize) {
    let (exponent, fraction) = ((value.to_bits() >> 52 & 0x7ff) as usize, value.to_bits() & ((1 << 52) - 1));
    if exponent == 0 { (fraction, 0) } else { (fraction | 1 << 52, exponent - 1) }
}

#[derive(Debug, Clone, Default)]
struct Sum {
    /// How many NaNs, infinities and negative infinities.
    counts: [i64; 3],
    /// The place of the first digit.
    first: usize,
    /// In base 2^32, the least first. Each has room for 2^42 doubles before anything must be carried.
    digits: Vec<i128>,
}

impl Sum {
    fn add(&mut self, value: f64, sign: i64) {
        if !value.is_finite() {
            self.counts[if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) }] += sign;
        } else if value != 0.0 {
            let (whole, shift) = split(value);
            let amount = i128::from(whole) << (shift % DIGIT_BITS);
            self.add_at(shift / DIGIT_BITS, if (value < 0.0) == (sign < 0) { amount } else { -amount });
        }
    }

    /// One of a value that is not finite is left out, since the values' own sums show it.
    fn add_product(&mut self, a: f64, b: f64, sign: i64) {
        if [a, b].iter().all(|value| value.is_finite() && *value != 0.0) {
            let (sign, (a, a_shift), (b, b_shift)) =
                (if (a < 0.0) == (b < 0.0) { sign } else { -sign }, split(a), split(b));
            let (product, shift, low) = (i128::from(a) * i128::from(b), a_shift + b_shift, (1 << DIGIT_BITS) - 1);
            let parts = [product & low, product >> DIGIT_BITS & low, product >> (2 * DIGIT_BITS)];
            for (place, part) in (shift / DIGIT_BITS..).zip(parts) {
                self.add_at(place, (part << (shift % DIGIT_BITS)) * i128::from(sign));
            }
        }
    }

    fn subtract_product(&mut self, a: &Self, b: &Self) {
        let others = b.balanced();
        for (place, digit) in (a.first + b.first..).zip(a.balanced()) {
            (place..).zip(&others).for_each(|(place, other)| self.add_at(place, -digit * other));
        }
    }

    fn add_at(&mut self, place: usize, amount: i128) {
        if self.digits.is_empty() {
            self.first = place;
        } else if place < self.first {
            self.digits.splice(0..0, std::iter::repeat_n(0, self.first - place));
            self.first = place;
        }
        if place - self.first >= self.digits.len() {
            self.digits.resize(place - self.first + 1, 0);
        }
        self.digits[place - self.first] += amount;
    }

    /// The digits after carrying, each cut down by `digit`. The last is not 0.
    fn carried(&self, sign: i128, digit: impl Fn(i128) -> i128) -> Vec<i128> {
        let (mut digits, mut carry) = (Vec::new(), 0);
        while digits.len() < self.digits.len() || carry != 0 {
            carry += self.digits.get(digits.len()).map_or(0, |own| own * sign);
            digits.push(digit(carry));
            carry = (carry - digit(carry)) >> DIGIT_BITS;
        }
        digits.truncate(digits.iter().rposition(|digit| *digit != 0).map_or(0, |last| last + 1));
        digits
    }

    fn balanced(&self) -> Vec<i128> {
        self.carried(1, |amount| (amount as i32).into())
    }

    /// The counts, the first place, and the digits. Equal sums have equal bytes.
    fn encode(&self) -> Vec<u8> {
        let digits = self.balanced();
        let zeros = digits.iter().position(|digit| *digit != 0);
        let mut bytes: Vec<_> = self.counts.iter().flat_map(|count| count.to_le_bytes()).collect();
        bytes.push(zeros.map_or(0, |zeros| self.first + zeros) as u8);
        bytes.extend(digits[zeros.unwrap_or(0)..].iter().flat_map(|digit| (*digit as i32).to_le_bytes()));
        bytes
    }

    fn decoded(bytes: &[u8]) -> Self {
        let mut sum = Self::default();
        sum.add_encoded(bytes);
        sum
    }

    fn add_encoded(&mut self, bytes: &[u8]) {
        let Some((counts, [first, digits @ ..])) = bytes.split_at_checked(size_of::<[i64; 3]>()) else { return };
        for (count, added) in self.counts.iter_mut().zip(counts.as_chunks().0) {
            *count += i64::from_le_bytes(*added);
        }
        for (place, digit) in (usize::from(*first)..).zip(digits.as_chunks().0) {
            self.add_at(place, i32::from_le_bytes(*digit).into());
        }
    }

    /// `unit` is the exponent of what it counts.
    fn round(&self, unit: i32) -> f64 {
        match self.counts.map(|count| count > 0) {
            [true, ..] | [_, true, true] => return f64::NAN,
            [_, true, _] => return f64::INFINITY,
            [_, _, true] => return f64::NEG_INFINITY,
            _ => {}
        }
        let sign = self.balanced().last().map_or(0, |digit| digit.signum());
        let digits = self.carried(sign, |amount| (amount as u32).into());
        // Three digits hold more bits than a double, so the rest can only decide a tie.
        let (rest, leading) = digits.split_at(digits.len().saturating_sub(3));
        let whole = leading.iter().rev().fold(0, |whole, digit| whole << DIGIT_BITS | digit);
        let whole = whole | i128::from(rest.iter().any(|digit| *digit != 0));
        let exponent = ((self.first + rest.len()) * DIGIT_BITS) as i32 + unit;
        (whole * sign) as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
    }
}

/// One sum for each group.
#[derive(Debug, Default)]
struct Sums(Vec<Sum>);

impl Sums {
    fn add(&mut self, args: &[ArrayRef], groups: impl Iterator<Item = usize>, filter: Option<&BooleanArray>) {
        let is_chosen = |row: usize| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
        let nulls = args[0].nulls();
        let rows =
            groups.enumerate().filter(|(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row)) && is_chosen(*row));
        if let [values, signs] = args {
            let (values, signs) = (values.as_primitive::<Float64Type>(), signs.as_primitive::<Int64Type>());
            rows.for_each(|(row, group)| self.0[group].add(values.value(row), signs.value(row)));
        } else if let [a, b, signs] = args {
            let ([a, b], signs) =
                ([a, b].map(|values| values.as_primitive::<Float64Type>()), signs.as_primitive::<Int64Type>());
            rows.for_each(|(row, group)| self.0[group].add_product(a.value(row), b.value(row), signs.value(row)));
        } else {
            let sums = args[0].as_binary::<i32>();
            rows.for_each(|(row, group)| self.0[group].add_encoded(sums.value(row)));
        }
    }
}

fn encoded(sums: &[Sum]) -> ArrayRef {
    Arc::new(BinaryArray::from_iter_values(sums.iter().map(Sum::encode)))
}

impl GroupsAccumulator for Sums {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.0.resize(count, Sum::default());
        self.add(args, groups.iter().copied(), filter);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        GroupsAccumulator::update_batch(self, states, groups, None, count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(encoded(&emit_to.take_needed(&mut self.0)))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, emit_to)?])
    }

    fn convert_to_state(&self, args: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let mut each = Self(vec![Sum::default(); args[0].len()]);
        each.add(args, 0..args[0].len(), filter);
        Ok(vec![encoded(&each.0)])
    }

    /// Values of everyday sizes take no more than four digits.
    fn size(&self) -> usize {
        self.0.capacity() * size_of::<Sum>() + self.0.len() * size_of::<[i128; 4]>()
    }
}

/// With exactly one group.
impl Accumulator for Sums {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        self.add(args, std::iter::repeat_n(0, args[0].len()), None);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        Accumulator::update_batch(self, states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Binary(Some(self.0[0].encode())))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![Accumulator::evaluate(self)?])
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Signature);

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        "exact_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Binary)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(alluvium_core::rows::field(format!("{}[sum]", args.name), DataType::Binary))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Sums(vec![Sum::default()])))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::<Sums>::default())
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::{LEAST_EXPONENT, Sum};

    fn sum_of(values: &[f64]) -> Sum {
        let mut sum = Sum::default();
        values.iter().for_each(|value| sum.add(*value, 1));
        sum
    }

    /// The processor rounds one addition correctly, so it is the judge for any two doubles.
    #[test]
    fn two_values_add_as_in_hardware_whatever_came_and_went() {
        let mut random = StdRng::seed_from_u64(1);
        for round in 0..50_000 {
            let [a, mut b, passing] = [(); 3].map(|()| f64::from_bits(random.random()));
            if round % 2 == 0 {
                b = a * random.random_range(-4.0..4.0);
            }
            let mut sum = Sum::default();
            sum.add_encoded(&sum_of(&[a, passing]).encode());
            sum.add(b, 1);
            sum.add(passing, -1);
            let rounded = sum.round(LEAST_EXPONENT);
            assert!(rounded == a + b || (rounded.is_nan() && (a + b).is_nan()), "{a:e} + {b:e}");
            assert_eq!(sum.encode(), sum_of(&[b, a]).encode());
        }
    }

    #[test]
    fn a_product_rounds_as_in_hardware_and_equals_that_of_two_sums() {
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..20_000 {
            let [a, b] = [(); 2].map(|()| random.random_range(-1.0..1.0) * 2_f64.powi(random.random_range(-450..450)));
            let mut product = Sum::default();
            product.add_product(a, b, 1);
            assert_eq!(Sum::decoded(&product.encode()).round(2 * LEAST_EXPONENT), a * b);
            product.subtract_product(&sum_of(&[a]), &sum_of(&[b]));
            assert_eq!(product.encode(), Sum::default().encode());
        }
    }

    #[test]
    fn values_that_are_not_finite_are_counted() {
        let mut sum = sum_of(&[1.5, f64::INFINITY, f64::NEG_INFINITY]);
        assert!(sum.round(LEAST_EXPONENT).is_nan());
        sum.add(f64::INFINITY, -1);
        assert_eq!(sum.round(LEAST_EXPONENT), f64::NEG_INFINITY);
        sum.add(f64::NEG_INFINITY, -1);
        assert_eq!(sum.round(LEAST_EXPONENT), 1.5);
    }
}
