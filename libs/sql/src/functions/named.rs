//! Arguments that are given by name, as in `mask(s, digitChar => '*')`.

use std::borrow::Cow;

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_syntax::{Call, Expr};
use itertools::Itertools;

/// The functions whose parameters have names. A parameter that may be skipped has its default, a string, after `=`.
const PARAMETERS: &[(&str, &str)] = &[
    ("mask", "str, upperChar=X, lowerChar=x, digitChar=n, otherChar"),
    ("explode, explode_outer, posexplode, posexplode_outer", "collection"),
    ("inline, inline_outer, variant_explode, variant_explode_outer", "input"),
    ("variant_set, try_variant_set", "v, path, val, create_if_missing"),
    ("variant_strip_nulls", "v, include_arrays"),
    ("counter_diff", "value, start_time"),
    ("count_min_sketch", "column, epsilon, confidence, seed"),
];

/// The call with each named argument in its place.
pub(super) fn by_position(call: &Call) -> Result<Cow<'_, Call>> {
    let Some((first, _)) = call.named.first() else { return Ok(Cow::Borrowed(call)) };
    let error = |message: String| Error::invalid(format!("`{}` {message}", call.name));
    let known = PARAMETERS.iter().find(|(names, _)| names.split(", ").contains(&call.name.as_str()));
    let (_, parameters) = known.ok_or_else(|| error("cannot have named arguments".to_owned()))?;
    let (names, defaults): (Vec<_>, Vec<_>) = parameters
        .split(", ")
        .map(|one| one.split_once('=').map_or((one, None), |(name, to)| (name, Some(to))))
        .unzip();
    let mut given = call.args.iter().cloned().map(Some).collect_vec();
    for (name, value) in &call.named {
        let name = name.to_string();
        let index = names.iter().position(|known| rows::same_name(known, &name));
        let index =
            index.ok_or_else(|| error(format!("has no parameter `{name}`")).or_help(did_you_mean(&name, &names)))?;
        given.resize(given.len().max(index + 1), None);
        if given[index].replace(value.clone()).is_some() {
            return Err(error(format!("is given `{name}` twice")));
        }
    }
    let filled = given.into_iter().enumerate().map(|(index, value)| {
        let default = || Some(Expr::string(defaults[index]?.to_owned(), first.span.clone()));
        value.or_else(default).ok_or_else(|| error(format!("needs the argument `{}`", names[index])))
    });
    Ok(Cow::Owned(Call { args: filled.try_collect()?, named: Vec::new(), ..call.clone() }))
}
