//! `histogram_numeric`, by the method of Ben-Haim and Tom-Tov. As in Spark, the bins depend on the order of the values.

use alluvium_core::{Result, rows};
use alluvium_syntax::Facet;
use arrow::array::AsArray;
use arrow::datatypes::DataType::{Float64, Int64, Struct};
use arrow::datatypes::{Fields, Float64Type};

use crate::Value;
use crate::cast::{Caster, OnFailure};
use crate::functions::Call;
use crate::functions::collecting::summarise;
use crate::functions::intervals::{length, of_lengths};
use crate::lift::Out;
use crate::lists::{self, Shape};

pub(super) fn histogram(call: Call) -> Result<Value> {
    let bins = call.constant::<i32, _>(1, |bins| usize::try_from(bins).ok().filter(|bins| *bins >= 2))?;
    let bins = bins.ok_or_else(|| call.error("needs 2 or more bins"))?;
    let is_length = call.type_of(0).is_temporal();
    let value = if is_length { call.arg(0) } else { call.number(0)? };
    let (item, facet) = (value.data_type.clone(), Facet::of_parts(vec![value.facet.clone(), Facet::Plain]));
    let fields: Fields = vec![rows::field("x", item.clone()), rows::field("y", Float64)].into();
    let doubles = call.env.cast(if is_length { length(value) } else { value }, &Float64)?;
    let caster = Caster { zone: call.env.zone, on_failure: OnFailure::AlwaysNull, units: None };
    let found = summarise(&call, call.group()?, doubles, rows::list(Struct(fields.clone())), move |groups| {
        let values = groups.values.as_primitive::<Float64Type>().values();
        let (mut shape, mut all) = (Shape::default(), Vec::new());
        for row in 0..groups.len() {
            let values = &values[groups.get(row).unwrap_or_default()];
            all.extend(binned(values, bins));
            shape.end_row(all.len(), !values.is_empty())?;
        }
        let centres = f64::collect(all.len(), |index| Ok(Some(all[index].centre)))?;
        let centres =
            if is_length { of_lengths(&caster.cast(&centres, &Int64)?, &item) } else { caster.cast(&centres, &item) };
        let heights = f64::collect(all.len(), |index| Ok(Some(all[index].height)))?;
        shape.list(lists::structure(fields.clone(), vec![centres?, heights], None, all.len())?)
    })?;
    Ok(Value { facet: Facet::of_parts(vec![facet]), ..found })
}

struct Bin {
    centre: f64,
    height: f64,
}

fn binned(values: &[f64], most: usize) -> Vec<Bin> {
    let (mut bins, mut chance) = (Vec::<Bin>::new(), JavaRandom::new(31_183));
    for &centre in values {
        let place = bins.partition_point(|bin| bin.centre < centre);
        match bins.get_mut(place).filter(|bin| bin.centre == centre) {
            Some(bin) => bin.height += 1.0,
            None => bins.insert(place, Bin { centre, height: 1.0 }),
        }
        if bins.len() > most {
            let place = closest(&bins, &mut chance);
            let (next, bin) = (bins.remove(place + 1), &mut bins[place]);
            let height = bin.height + next.height;
            *bin = Bin { centre: bin.centre * (bin.height / height) + next.centre / height * next.height, height };
        }
    }
    bins
}

/// The first of the two bins that are closest. Ties are settled by lot.
fn closest(bins: &[Bin], chance: &mut JavaRandom) -> usize {
    let gap = |place: usize| bins[place + 1].centre - bins[place].centre;
    let (mut best, mut ties) = (0, 1.0);
    for place in 1..bins.len() - 1 {
        if gap(place) < gap(best) {
            (best, ties) = (place, 1.0);
        } else if gap(place) == gap(best) {
            ties += 1.0;
            best = if chance.uniform() <= 1.0 / ties { place } else { best };
        }
    }
    best
}

/// The generator of `java.util.Random`.
struct JavaRandom(u64);

impl JavaRandom {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;

    fn new(seed: u64) -> Self {
        Self(seed ^ Self::MULTIPLIER)
    }

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - count)
    }

    fn uniform(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1_u64 << 53) as f64
    }
}
