//! Types together with their facets.

use alluvium_core::rows;
use alluvium_syntax::Facet;
use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::collation::Collation;

/// The types inside a nested type, in the order of [`Facet::Parts`].
pub(crate) fn parts(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::List(item) => vec![item.data_type()],
        DataType::Struct(fields) if !rows::is_variant(data_type) => {
            fields.iter().map(|field| field.data_type()).collect()
        }
        _ => rows::map_types(data_type).map_or(Vec::new(), |(key, value)| vec![key, value]),
    }
}

/// The facet as a column has it, where no collation is explicit any more.
pub(crate) fn of_column(facet: &Facet) -> Facet {
    facet.map(&|facet| match facet {
        Facet::Collation { name, .. } => Facet::Collation { name: name.clone(), is_explicit: false },
        other => other.clone(),
    })
}

/// A type as Spark writes it. Only `typeof` names the default collation.
pub(crate) fn type_name(data_type: &DataType, facet: &Facet, names_default: bool) -> String {
    let inner = parts(data_type).into_iter().enumerate();
    let mut inner = inner.map(|(index, part)| type_name(part, &facet.part(index), names_default));
    match (facet, data_type) {
        (Facet::Units(first, last), _) if first == last => format!("interval {first:?}").to_lowercase(),
        (Facet::Units(first, last), _) => format!("interval {first:?} to {last:?}").to_lowercase(),
        (Facet::Precision(digits), _) => format!("time({digits})"),
        (Facet::Collation { name, .. }, _) if names_default || name != Collation::DEFAULT => {
            format!("string collate {name}")
        }
        (Facet::Parts(_), DataType::List(_)) => format!("array<{}>", inner.join(",")),
        (Facet::Parts(_), DataType::Map(..)) => format!("map<{}>", inner.join(",")),
        (Facet::Parts(_), DataType::Struct(fields)) => {
            format!(
                "struct<{}>",
                fields.iter().zip(inner).map(|(field, to)| format!("{}:{to}", field.name())).join(",")
            )
        }
        _ => rows::type_name(data_type),
    }
}
