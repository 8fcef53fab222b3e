//! Keys: values of the same type whose order and equality in Arrow are those that Spark gives the originals.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_delta::Bound;
use alluvium_syntax::Facet;
use arrow::array::*;
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::collation::{Collation, as_text, check_collations, is_collated};
use crate::lift::{Text, map_array};
use crate::lists::{self, Lists, Shape};
use crate::{Value, kernel};

const NORMALISE: &str = "normalise";

/// What can be said of a column, given that a key which is computed from it is one of `values`.
pub fn key_bound(key: &Expr, values: &ArrayRef) -> Option<Bound> {
    match key {
        // A bound allows for both zeros, and there is none for NaN.
        Expr::ScalarFunction(call) if call.name() == NORMALISE => Bound::computed_any_of(&call.args[0], values),
        _ => Bound::computed_any_of(key, values),
    }
}

impl Value {
    /// With one zero and one NaN, with the entries of maps in order, and with collated strings as their sort keys.
    pub fn normalised(self) -> Self {
        if !needs_keys(&self.data_type, &self.facet) {
            return self;
        }
        let (data_type, facet) = (self.data_type.clone(), self.facet.clone());
        if self.is_own_key() {
            return kernel(NORMALISE, (), vec![self], data_type, |args| normalise_array(&args.array(0)?))
                .with_facet(facet);
        }
        let facet = crate::types::of_column(&facet);
        kernel("sort_key", facet.clone(), vec![self], data_type, move |args| keys(&args.array(0)?, &facet))
    }

    /// NULLS FIRST and LAST are about the value itself. A NULL inside it is always the smallest.
    pub(crate) fn as_sort_key(&self, by: &alluvium_syntax::SortKey) -> Result<datafusion::logical_expr::SortExpr> {
        let is_plain = !self.data_type.is_nested() || by.ascending == by.nulls_first;
        Ok(if is_plain { self.as_key()? } else { self.as_order()? }.expr.sort(by.ascending, by.nulls_first))
    }

    /// A value with the same order. DataFusion's windows and aggregates misplace NULLs inside structs, so these become text.
    pub(crate) fn as_order(&self) -> Result<Self> {
        let key = self.as_key()?;
        if !key.data_type.is_nested()
            && !matches!(key.data_type, DataType::Binary | DataType::Duration(_) | DataType::Interval(_))
        {
            return Ok(key);
        }
        Ok(kernel("order", (), vec![key], DataType::Utf8, |args| {
            let values = args.array(0)?;
            let bytes = comparable(&values)?;
            let text = |row| values.is_valid(row).then(|| as_text(bytes.row(row).data()));
            Ok(Arc::new((0..args.rows).map(text).collect::<arrow::array::StringArray>()))
        }))
    }

    /// For a key of ORDER BY, PARTITION BY, DISTINCT or a set operation.
    pub fn as_key(&self) -> Result<Self> {
        if rows::holds(&self.data_type, &is_map) {
            return Err(self.mismatch("a value that has an order"));
        }
        self.as_group_key()
    }

    /// For a key of GROUP BY, or of an aggregate with DISTINCT. It may hold maps.
    pub(crate) fn as_group_key(&self) -> Result<Self> {
        if rows::holds(&self.data_type, &rows::is_variant) {
            return Err(self.mismatch("a value that can be compared").with_help("CAST the variant to another type"));
        }
        check_collations(&self.facet)?;
        Ok(self.clone().normalised())
    }
}

fn is_map(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Map(..))
}

fn needs_keys(data_type: &DataType, facet: &Facet) -> bool {
    is_collated(facet) || rows::holds(data_type, &|data_type| data_type.is_floating() || is_map(data_type))
}

pub(crate) fn normalise_array(array: &ArrayRef) -> Result<ArrayRef> {
    keys(array, &Facet::Plain)
}

pub(crate) fn keys(array: &ArrayRef, facet: &Facet) -> Result<ArrayRef> {
    let of_parts = || lists::map_parts(array, |index, part| keys(part, &facet.part(index)));
    Ok(match array.data_type() {
        data_type if !needs_keys(data_type, facet) => array.clone(),
        DataType::Float32 => Arc::new(
            array
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
        ),
        DataType::Float64 => Arc::new(
            array
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
        ),
        DataType::Utf8 => {
            let collation = Collation::of(facet)?;
            map_array::<Text, _>(array, |text| collation.key(text))?
        }
        DataType::Map(..) => {
            let maps = of_parts()?;
            let order = comparable(maps.as_map().keys())?;
            let (shape, pairs) = Lists::new(&maps).select(|_, all| Ok(Some(all.sorted_by_key(|at| order.row(*at)))))?;
            shape.map(lists::child(&pairs, 0)?, lists::child(&pairs, 1)?)?
        }
        _ => of_parts()?,
    })
}

/// Values as bytes that compare as Spark orders them, NULL first.
pub(crate) fn comparable(values: &ArrayRef) -> Result<Rows> {
    let values = super::normalise_array(values)?;
    Ok(RowConverter::new(vec![SortField::new(values.data_type().clone())])?.convert_columns(&[values])?)
}

/// Compares a row of one column with a row of another, as Spark orders them.
pub(crate) fn comparator(left: &ArrayRef, right: &ArrayRef, facet: &Facet) -> Result<DynComparator> {
    let [left, right] = [left, right].map(|values| super::keys(values, facet));
    Ok(make_comparator(&left?, &right?, Default::default())?)
}

impl Shape {
    /// As [`Self::map`], for keys that a query computed. `facet` is theirs.
    pub fn checked_map(mut self, keys: ArrayRef, values: ArrayRef, facet: &Facet, last_wins: bool) -> Result<ArrayRef> {
        let keys = if keys.data_type().is_floating() { super::normalise_array(&keys)? } else { keys };
        if keys.logical_null_count() > 0 {
            return Err(Error::failed("a map's key cannot be NULL"));
        }
        let (comparable, mut seen) = (comparable(&super::keys(&keys, facet)?)?, HashMap::new());
        // A key stays in its first place, and `lasts` has the index of its value.
        let (mut firsts, mut lasts, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        for bounds in self.offsets.windows(2) {
            seen.clear();
            for index in bounds[0] as usize..bounds[1] as usize {
                let place = *seen.entry(comparable.row(index)).or_insert(firsts.len());
                if place == firsts.len() {
                    firsts.push(index as u64);
                    lasts.push(index as u64);
                } else if last_wins {
                    lasts[place] = index as u64;
                } else {
                    let key = arrow::util::display::array_value_to_string(&keys, index)?;
                    return Err(Error::failed(format!("a map has the key `{key}` twice"))
                        .with_help("set spark.sql.mapKeyDedupPolicy = LAST_WIN to keep the last value"));
                }
            }
            offsets.push(firsts.len() as i32);
        }
        if firsts.len() == keys.len() {
            return self.map(keys, values);
        }
        self.offsets = offsets;
        self.map(lists::take(&keys, &firsts.into())?, lists::take(&values, &lasts.into())?)
    }
}
