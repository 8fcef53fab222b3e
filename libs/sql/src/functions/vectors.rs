//! Vectors of floats. A vector that holds a NULL counts as NULL.

use alluvium_core::{Error, Result, rows};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, Float32, Null};
use arrow::datatypes::Float32Type;

use super::collecting::summarise;
use super::{Call, Function, function};
use crate::Value;
use crate::lift::{In, Items, Out};

pub(super) const FUNCTIONS: &[Function] = &[
    function("vector_inner_product", 2..=2, |c| pair(&c, |a, b| Some(product(a, b)))),
    function("vector_l2_distance", 2..=2, |c| pair(&c, |a, b| Some(total(a, b, |x, y| (x - y) * (x - y)).sqrt()))),
    function("vector_cosine_similarity", 2..=2, |c| {
        pair(&c, |a, b| {
            let size = (product(a, a) * product(b, b)).sqrt();
            (size != 0.0).then(|| product(a, b) / size)
        })
    }),
    function("vector_norm", 1..=2, |c| {
        checked(&c, 1)?;
        c.or(1, 2.0_f32).map::<(Vector, f32), _>(|(vector, degree)| norm(vector, degree).map(|norm| norm as f32))
    }),
    function("vector_normalize", 1..=2, |c| {
        checked(&c, 1)?;
        c.or(1, 2.0_f32).map::<(Vector, f32), _>(|(vector, degree)| {
            let norm = norm(vector, degree)?;
            let scaled = vector.iter().map(|x| (f64::from(*x) / norm) as f32);
            Ok((norm != 0.0 || vector.is_empty()).then(|| Items::from_iter(scaled)))
        })
    }),
];

struct Vector;

impl In for Vector {
    type Item<'a> = &'a [f32];
    fn data_type() -> DataType {
        rows::list(Float32)
    }
    fn getter<'a>(array: &'a ArrayRef) -> impl Fn(usize) -> Option<Self::Item<'a>> {
        let lists = array.as_list::<i32>();
        let (values, offsets) = (lists.values().as_primitive::<Float32Type>(), lists.value_offsets());
        move |row| {
            let range = offsets[row] as usize..offsets[row + 1] as usize;
            let is_whole = values.null_count() == 0 || range.clone().all(|index| values.is_valid(index));
            (lists.is_valid(row) && is_whole).then(|| &values.values()[range])
        }
    }
}

/// Other numbers would lose digits as floats, so they are not cast.
fn checked(call: &Call, vectors: usize) -> Result<()> {
    (0..vectors).try_for_each(|index| match call.list(index)?.1 {
        Float32 | Null => Ok(()),
        _ => Err(call.mismatch(index, "array<float>")),
    })
}

fn same_length(a: &[f32], b: &[f32]) -> Result<()> {
    match a.len() == b.len() {
        true => Ok(()),
        false => Err(Error::failed(format!("vectors of {} and {} elements do not go together", a.len(), b.len()))),
    }
}

fn pair(call: &Call, measure: fn(&[f32], &[f32]) -> Option<f64>) -> Result<Value> {
    checked(call, 2)?;
    call.map::<(Vector, Vector), _>(move |(a, b)| same_length(a, b).map(|()| measure(a, b).map(|result| result as f32)))
}

fn total(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (x, y)| sum + term((*x).into(), (*y).into()))
}

fn product(a: &[f32], b: &[f32]) -> f64 {
    total(a, b, |x, y| x * y)
}

fn norm(vector: &[f32], degree: f32) -> Result<f64> {
    match degree {
        1.0 => Ok(total(vector, vector, |x, _| x.abs())),
        2.0 => Ok(product(vector, vector).sqrt()),
        f32::INFINITY => Ok(vector.iter().map(|x| x.abs()).max_by(f32::total_cmp).unwrap_or(0.0).into()),
        _ => Err(Error::failed("the degree of a norm must be 1, 2 or infinity")),
    }
}

/// `vector_sum` and `vector_avg`. `step` gets an element's result so far, its next value, and how many there have been.
pub(super) fn combine(call: &Call, step: fn(f32, f32, f32) -> f32) -> Result<Value> {
    checked(call, 1)?;
    summarise(call, call.group()?, call.typed(0, &Vector::data_type())?, Vector::data_type(), move |groups| {
        let vector = Vector::getter(&groups.values);
        Items::collect(groups.len(), |row| {
            let mut vectors = groups.get(row).unwrap_or_default().filter_map(&vector);
            let Some(mut result) = vectors.next().map(<[f32]>::to_vec) else { return Ok(None) };
            for (before, next) in vectors.enumerate() {
                same_length(&result, next)?;
                result.iter_mut().zip(next).for_each(|(x, y)| *x = step(*x, *y, (before + 2) as f32));
            }
            Ok(Some(Items::from_iter(result)))
        })
    })
}
