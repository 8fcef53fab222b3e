//! The facets that a table keeps, in the metadata of its columns: the length of a CHAR, and collations.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::limits::check_size;
use alluvium_syntax::Facet;
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::Expr;

use crate::collation::{Collation, is_collated};
use crate::lift::{Inputs, Text};
use crate::{Value, kernel};

/// The value of [`rows::COLLATIONS`] for a column of this facet. An unknown collation is an error.
pub fn collations(facet: &Facet) -> Result<Option<String>> {
    let own = facet.try_map(&|facet| match facet {
        Facet::Collation { name, .. } if name != Collation::UNDECIDED => {
            Ok::<_, Error>(Collation::named(name)?.facet(false))
        }
        _ => Ok(Facet::Plain),
    })?;
    Ok(is_collated(&own).then(|| serde_json::to_string(&own)).transpose()?)
}

impl Value {
    /// A column of a table. A CHAR is padded as it is read, whoever wrote it.
    pub(crate) fn stored(column: Expr, field: &Field) -> Result<Self> {
        let (mut value, said) = (Self::new(column, field.data_type().clone()), field.metadata());
        let length = said.get(rows::SIZED).and_then(|text| text.strip_prefix("char(")?.strip_suffix(')')?.parse().ok());
        if let Some(length) = length.filter(|_| value.data_type == DataType::Utf8) {
            check_size(length)?;
            let pad = move |text: &str| {
                let text = text.trim_end_matches(' ');
                text.to_owned() + &" ".repeat(length.saturating_sub(text.chars().count()))
            };
            value = kernel("pad", ("char", length), vec![value], DataType::Utf8, move |args| {
                <(Text,)>::apply(args, &|(text,)| pad(text))
            });
            value.facet = Facet::Char(length);
        }
        let collated = said.get(rows::COLLATIONS).map(|text| serde_json::from_str(text)).transpose()?;
        Ok(Self { facet: collated.unwrap_or(value.facet), ..value })
    }

    /// A column of a query's result.
    pub(crate) fn as_field(&self, name: &str) -> Field {
        let length = if let Facet::Char(length) = self.facet { Some(format!("char({length})")) } else { None };
        let said = [(rows::SIZED, length), (rows::COLLATIONS, collations(&self.facet).ok().flatten())];
        let said = said.into_iter().filter_map(|(key, text)| Some((key.to_owned(), text?)));
        rows::field(name, self.data_type.clone()).with_metadata(said.collect())
    }
}
