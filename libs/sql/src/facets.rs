//! How [facets](Facet) pass through expressions: the units of intervals, the precision of times, CHAR lengths and collations.

use alluvium_core::{Error, Result};
use alluvium_syntax::Facet;
use arrow::datatypes::DataType::{self, Utf8};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use crate::collation::rules::rule;
use crate::collation::{self, Collation};
use crate::types::{of_column, parts};
use crate::{Value, kernel};

pub(crate) fn has_collation(facet: &Facet) -> bool {
    facet.holds(&|facet| matches!(facet, Facet::Collation { .. }))
}

/// The facet that gives every string inside a type this collation.
pub(crate) fn of_strings(data_type: &DataType, collation: &Facet) -> Facet {
    match data_type {
        DataType::Utf8 => collation.clone(),
        _ => Facet::of_parts(parts(data_type).into_iter().map(|part| of_strings(part, collation)).collect()),
    }
}

/// The facet of a column that holds all these values, as in UNION or VALUES. `common` is the type that they meet in.
pub(crate) fn merged(values: &[Value], common: &DataType) -> Result<Facet> {
    let types = values.iter().map(|value| (&value.data_type, of_column(&value.facet))).collect_vec();
    let facet = meet(&types, common, true)?;
    collation::check_collations(&facet).map(|()| facet)
}

/// The facet of an expression that is one of these values, as in CASE. `common` is the type that they meet in.
pub(crate) fn common(values: &[Value], common: &DataType) -> Result<Facet> {
    let is_collated = values.iter().any(|value| has_collation(&value.facet));
    let facet = |value: &Value| match value.facet {
        // A column's want of a collation counts as one, while a literal takes that of the others.
        Facet::Plain | Facet::Char(_) if is_collated && is_stored_text(value) => Collation::default().facet(false),
        _ => value.facet.clone(),
    };
    meet(&values.iter().map(|value| (&value.data_type, facet(value))).collect_vec(), common, false)
}

fn meet(types: &[(&DataType, Facet)], common: &DataType, are_columns: bool) -> Result<Facet> {
    if types.iter().all(|(_, facet)| *facet == Facet::Plain) {
        return Ok(Facet::Plain);
    }
    let own = types.iter().filter(|(data_type, _)| *data_type == common).map(|(_, facet)| facet);
    let wider = |a: Facet, b: Facet| match (a, b) {
        (Facet::Units(a, y), Facet::Units(b, z)) => Facet::Units(a.min(b), y.max(z)),
        (Facet::Precision(a), Facet::Precision(b)) => Facet::Precision(a.max(b)),
        _ => Facet::Plain,
    };
    let part = |(index, common): (usize, &DataType)| {
        let inner = types.iter().filter_map(|(outer, facet)| Some((*parts(outer).get(index)?, facet.part(index))));
        meet(&inner.collect_vec(), common, are_columns)
    };
    match common {
        DataType::Utf8 => strongest(own.collect(), are_columns),
        _ if common.is_nested() => Ok(Facet::of_parts(parts(common).into_iter().enumerate().map(part).try_collect()?)),
        _ => Ok(own.cloned().reduce(wider).unwrap_or_default()),
    }
}

/// An explicit collation wins. Two others that differ give one under which nothing can be compared.
fn strongest(facets: Vec<&Facet>, are_columns: bool) -> Result<Facet> {
    if !facets.iter().any(|facet| has_collation(facet)) {
        return Ok(Facet::Plain);
    }
    let claims = facets.iter().filter_map(|facet| match facet {
        Facet::Collation { name, is_explicit } => Some((name.as_str(), *is_explicit)),
        _ => are_columns.then_some((Collation::DEFAULT, false)),
    });
    let best = claims.unique().max_set_by_key(|(_, is_explicit)| *is_explicit);
    match best[..] {
        [(name, is_explicit)] => Ok(Facet::Collation { name: name.to_owned(), is_explicit }),
        [(a, true), (b, _), ..] => {
            Err(Error::invalid(format!("the collations {a} and {b} do not go together")).with_help("give only one"))
        }
        _ => Ok(Facet::Collation { name: Collation::UNDECIDED.to_owned(), is_explicit: false }),
    }
}

impl Value {
    /// Whether [`Value::as_key`] can stand for the value itself. If not, a group shows one of the values that it was made of.
    pub(crate) fn is_own_key(&self) -> bool {
        !collation::is_collated(&self.facet)
    }

    pub(crate) fn with_facet(self, facet: Facet) -> Self {
        Self { facet, ..self }
    }

    /// For a nested value, which has these values inside it.
    pub(crate) fn holding<'a>(self, parts: impl IntoIterator<Item = &'a Value>) -> Self {
        self.with_facet(Facet::of_parts(parts.into_iter().map(|part| part.facet.clone()).collect()))
    }

    /// A NULL with the type of an array's elements, of a map's keys or values, or of a struct's field.
    pub(crate) fn part(&self, index: usize) -> Result<Self> {
        let data_type = parts(&self.data_type).get(index).copied().unwrap_or(&DataType::Null);
        Ok(Self::null(data_type)?.with_facet(self.facet.part(index)))
    }

    /// The same strings under other collations. It is another expression, so that GROUP BY does not mix the two up.
    pub(crate) fn collated(self, facet: Facet) -> Self {
        let data_type = self.data_type.clone();
        kernel("collate", &facet, vec![self], data_type, |args| args.array(0)).with_facet(facet)
    }

    /// Only a column that is taken as it is counts as a CHAR.
    pub(crate) fn without_lengths(self) -> Self {
        let facet = self.facet.map(&|facet| if let Facet::Char(_) = facet { Facet::Plain } else { facet.clone() });
        self.with_facet(facet)
    }
}

/// Whether it is a column of strings, or has its collation from one.
pub(crate) fn is_stored_text(value: &Value) -> bool {
    let mut expr = &value.expr;
    while let Expr::ScalarFunction(call) = expr
        && let Some(first) = call.args.first()
        && rule(call.name()).is_some()
        && !["hex", "elt"].contains(&call.name())
    {
        expr = first;
    }
    value.data_type == Utf8
        && matches!(expr, Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_))
}
