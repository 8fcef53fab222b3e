//! COLLATE, and what every function does with the collations of its arguments.
//!
//! Functions that compare values of any type use keys, which follow the collation. A function of strings that is in none of
//! the lists here reads them as bytes and gives the default collation, as in Spark.

use alluvium_core::Result;
use alluvium_syntax::Facet;
use arrow::datatypes::DataType::{self, Null, Utf8};

use super::{Call, Function, function};
use crate::collation::rules::{Rule, rule};
use crate::collation::{Collation, is_collated};
use crate::{Value, facets};

pub(super) const FUNCTIONS: &[Function] = &[
    function("collate", 2..=2, |c| Ok(text(&c)?.collated(Collation::named(&c.constant_text(1)?)?.facet(true)))),
    function("collation", 1..=1, |c| {
        let name = match text(&c)?.facet {
            Facet::Collation { name, .. } => name,
            _ => Collation::DEFAULT.to_owned(),
        };
        let schema = if name == Collation::UNDECIDED { "" } else { Collation::SCHEMA };
        Ok(super::conditional::description(&c, &format!("{schema}{name}")))
    }),
];

fn text(call: &Call) -> Result<Value> {
    if matches!(call.type_of(0), Utf8 | Null) { call.typed(0, &Utf8) } else { Err(call.mismatch(0, "a string")) }
}

/// Binds a call under the collation of its arguments.
pub(super) fn bind(mut call: Call, bind: fn(Call) -> Result<Value>) -> Result<Value> {
    let has_any = call.args.iter().any(|arg| facets::has_collation(&arg.facet));
    let Some(rule) = has_any.then(|| rule(call.name)).flatten() else { return bind(call) };
    let deciding = call.args.iter().enumerate().filter(|(index, _)| match rule {
        _ if call.name == "regexp_replace" => true,
        Rule::Keeps | Rule::Cases | Rule::Matches => *index == 0,
        _ => true,
    });
    let strings =
        deciding.map(|(_, arg)| if let DataType::List(_) = arg.data_type { arg.part(0) } else { Ok(arg.clone()) });
    let facet = facets::common(&strings.collect::<Result<Vec<_>>>()?, &Utf8)?;
    if !matches!(rule, Rule::Keeps | Rule::Joins) {
        call.collation = Collation::of(&facet)?;
    }
    let collation = &call.collation;
    let is_refused = match rule {
        Rule::Searches => collation.minds_only_case() || (collation.trims && call.name == "str_to_map"),
        Rule::Matches => collation.is_unicode() || collation.trims,
        Rule::Refuses => call.args.iter().any(|arg| is_collated(&arg.facet)),
        _ => false,
    };
    if is_refused {
        let error = call.error(format!("cannot take a value of type {}", call.args[0].type_name()));
        return Err(error.with_help("choose another collation with COLLATE"));
    }
    let result = bind(call)?;
    let strings = facets::of_strings(&result.data_type, &facet);
    Ok(if result.data_type.is_nested() && result.facet != Facet::Plain { result } else { result.with_facet(strings) })
}
