//! Sums of doubles without rounding, so that taking a value out again leaves no trace.
//!
//! Every finite double is a whole multiple of 2^-1074, so their sum is one long integer. NaN and the infinities are counted.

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

/// The aggregate of doubles with their signs, or of sums that were made earlier.
pub(crate) fn sum(args: Vec<Expr>) -> Expr {
    AggregateUDF::new_from_impl(Function(Signature::variadic_any(Volatility::Immutable))).call(args)
}

/// The double that is nearest to a sum.
pub(crate) fn rounded(sum: Expr) -> Value {
    kernel("rounded_sum", (), vec![Value::new(sum, DataType::Binary)], DataType::Float64, |args| {
        let round = |bytes| {
            let mut sum = Sum::default();
            sum.add_encoded(bytes);
            sum.round()
        };
        Ok(Arc::new(args.array(0)?.as_binary::<i32>().iter().map(|bytes| bytes.map(round)).collect::<Float64Array>()))
    })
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
            let (exponent, fraction) = ((value.to_bits() >> 52 & 0x7ff) as usize, value.to_bits() & ((1 << 52) - 1));
            let (shift, whole) = if exponent == 0 { (0, fraction) } else { (exponent - 1, fraction | 1 << 52) };
            let amount = i128::from(whole) << (shift % DIGIT_BITS);
            self.add_at(shift / DIGIT_BITS, if (value < 0.0) == (sign < 0) { amount } else { -amount });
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

    fn add_encoded(&mut self, bytes: &[u8]) {
        let Some((counts, [first, digits @ ..])) = bytes.split_at_checked(size_of::<[i64; 3]>()) else { return };
        for (count, added) in self.counts.iter_mut().zip(counts.as_chunks().0) {
            *count += i64::from_le_bytes(*added);
        }
        for (place, digit) in (usize::from(*first)..).zip(digits.as_chunks().0) {
            self.add_at(place, i32::from_le_bytes(*digit).into());
        }
    }

    fn round(&self) -> f64 {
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
        let exponent = ((self.first + rest.len()) * DIGIT_BITS) as i32 + LEAST_EXPONENT;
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
        Ok(vec![Arc::new(alluvium_api::rows::field(format!("{}[sum]", args.name), DataType::Binary))])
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

    use super::Sum;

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
            assert!(sum.round() == a + b || (sum.round().is_nan() && (a + b).is_nan()), "{a:e} + {b:e}");
            assert_eq!(sum.encode(), sum_of(&[b, a]).encode());
        }
    }

    #[test]
    fn values_that_are_not_finite_are_counted() {
        let mut sum = sum_of(&[1.5, f64::INFINITY, f64::NEG_INFINITY]);
        assert!(sum.round().is_nan());
        sum.add(f64::INFINITY, -1);
        assert_eq!(sum.round(), f64::NEG_INFINITY);
        sum.add(f64::NEG_INFINITY, -1);
        assert_eq!(sum.round(), 1.5);
    }
}
