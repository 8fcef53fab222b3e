//! The functions and operators that SQL may call. A name that is in none of these tables is an error.
//!
//! Each module has a table with one line for each function: its names, how many arguments it takes, and how to bind it.

pub(crate) mod access;
mod aggregates;
mod arrays;
mod avro;
mod call;
mod ciphers;
mod clock;
pub(crate) mod collations;
mod collecting;
mod conditional;
mod counters;
mod dates;
mod documents;
mod elements;
mod encodings;
mod formats;
mod frames;
mod generator;
mod generators;
mod group;
mod hashes;
mod intervals;
mod java_regex;
mod json_paths;
mod lambdas;
mod logic;
mod maps;
mod matching;
mod maths;
mod named;
mod operators;
mod options;
mod pictures;
mod printf;
mod protobuf;
mod python;
mod ranking;
mod registry;
mod rounding;
mod schemas;
mod searching;
mod sequences;
mod serialise;
mod sketches;
mod sorting;
mod strings;
pub(crate) mod structs;
mod summaries;
mod sums;
mod times;
mod timestamps;
mod variants;
mod vectors;
mod xml;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use alluvium_core::{Error, Result, did_you_mean};

use self::call::Call;
use crate::Value;
use crate::binding::Binding;
use crate::scope::Scope;

pub(crate) use aggregates::GROUPING;
pub(crate) use arrays::{array, repeated};
pub(crate) use conditional::{choose, coalesce, is_cast};
pub(crate) use frames::run as aggregate_of;
pub(crate) use generator::Generator;
pub(crate) use generators::{TIME_WINDOW, generator, is_generator, lone_session, range_table, time_windows};
pub(crate) use logic::{all_of, balanced};
pub(crate) use logic::{can_fail, guard_risks, mark_risks};
pub(crate) use maps::map_value;
pub(crate) use structs::structure;

/// As the upper end of an arity.
const MANY: usize = usize::MAX;

/// Which clauses may follow a function's arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Scalar,
    Aggregate,
    Window,
}

const TABLES: &[(Kind, &[Function])] = &[
    (Kind::Scalar, access::FUNCTIONS),
    (Kind::Scalar, aggregates::GROUPING_FUNCTIONS),
    (Kind::Scalar, arrays::FUNCTIONS),
    (Kind::Scalar, avro::FUNCTIONS),
    (Kind::Scalar, protobuf::FUNCTIONS),
    (Kind::Scalar, ciphers::FUNCTIONS),
    (Kind::Scalar, clock::FUNCTIONS),
    (Kind::Scalar, conditional::FUNCTIONS),
    (Kind::Scalar, dates::FUNCTIONS),
    (Kind::Scalar, documents::FUNCTIONS),
    (Kind::Scalar, elements::FUNCTIONS),
    (Kind::Scalar, encodings::FUNCTIONS),
    (Kind::Scalar, formats::FUNCTIONS),
    (Kind::Scalar, generators::FUNCTIONS),
    (Kind::Scalar, hashes::FUNCTIONS),
    (Kind::Scalar, intervals::FUNCTIONS),
    (Kind::Scalar, json_paths::FUNCTIONS),
    (Kind::Scalar, lambdas::FUNCTIONS),
    (Kind::Scalar, maps::FUNCTIONS),
    (Kind::Scalar, matching::FUNCTIONS),
    (Kind::Scalar, maths::FUNCTIONS),
    (Kind::Scalar, operators::FUNCTIONS),
    (Kind::Scalar, pictures::FUNCTIONS),
    (Kind::Scalar, printf::FUNCTIONS),
    (Kind::Scalar, rounding::FUNCTIONS),
    (Kind::Scalar, schemas::FUNCTIONS),
    (Kind::Scalar, searching::FUNCTIONS),
    (Kind::Scalar, sequences::FUNCTIONS),
    (Kind::Scalar, serialise::FUNCTIONS),
    (Kind::Scalar, strings::FUNCTIONS),
    (Kind::Scalar, structs::FUNCTIONS),
    (Kind::Scalar, timestamps::FUNCTIONS),
    (Kind::Scalar, collations::FUNCTIONS),
    (Kind::Scalar, times::FUNCTIONS),
    (Kind::Scalar, variants::FUNCTIONS),
    (Kind::Scalar, xml::FUNCTIONS),
    (Kind::Scalar, sketches::FUNCTIONS),
    (Kind::Scalar, vectors::FUNCTIONS),
    (Kind::Aggregate, aggregates::FUNCTIONS),
    (Kind::Aggregate, summaries::FUNCTIONS),
    (Kind::Aggregate, collecting::FUNCTIONS),
    (Kind::Aggregate, sums::FUNCTIONS),
    (Kind::Aggregate, variants::AGGREGATES),
    (Kind::Aggregate, sketches::AGGREGATES),
    (Kind::Window, ranking::FUNCTIONS),
];

struct Function<T = Value> {
    /// The name and its synonyms, with `, ` between them.
    names: &'static str,
    arity: RangeInclusive<usize>,
    bind: fn(Call) -> Result<T>,
}

const fn function<T>(names: &'static str, arity: RangeInclusive<usize>, bind: fn(Call) -> Result<T>) -> Function<T> {
    Function { names, arity, bind }
}

impl<T> Function<T> {
    fn names(&self) -> impl Iterator<Item = &'static str> + use<T> {
        self.names.split(", ")
    }

    fn apply(&self, kind: Kind, binder: &dyn Binding, call: &alluvium_syntax::Call, scope: &Scope) -> Result<T> {
        (self.bind)(self.call(kind, binder, &*named::by_position(call)?, scope)?)
    }

    fn call<'a>(
        &self,
        kind: Kind,
        binder: &'a dyn Binding,
        call: &'a alluvium_syntax::Call,
        scope: &'a Scope,
    ) -> Result<Call<'a>> {
        check_clauses(kind, call)?;
        let call = Call::new(binder, call, scope, lambdas::takes_lambda(&call.name))?;
        let (name, given) = (call.name, call.args.len());
        let wanted = match (*self.arity.start(), *self.arity.end()) {
            _ if self.arity.contains(&given) => return Ok(call),
            (1, 1) => "1 argument".to_owned(),
            (least, MANY) => format!("{least} or more arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(Error::invalid(format!("`{name}` takes {wanted}, but has {given}")))
    }
}

static REGISTRY: LazyLock<HashMap<&str, (Kind, &Function)>> = LazyLock::new(|| {
    let functions = TABLES.iter().flat_map(|(kind, table)| table.iter().map(|function| (*kind, function)));
    functions.flat_map(|entry| entry.1.names().map(move |name| (name, entry))).collect()
});

/// The names of all functions, in order. Operators are left out.
pub fn names() -> Vec<&'static str> {
    let is_word = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mut names: Vec<_> = REGISTRY.keys().copied().chain(generators::names()).filter(is_word).collect();
    names.sort_unstable();
    names
}

pub(crate) fn bind(binder: &dyn Binding, call: &alluvium_syntax::Call, scope: &Scope) -> Result<Value> {
    let name = call.name.as_str();
    if let Some(function) = &call.python {
        check_clauses(Kind::Scalar, call)?;
        return python::bind(&call::Call::new(binder, call, scope, false)?, function);
    }
    match REGISTRY.get(name) {
        Some((kind, function)) => {
            let written = named::by_position(call)?;
            Ok(collations::bind(function.call(*kind, binder, &written, scope)?, function.bind)?.without_lengths())
        }
        None if is_generator(name) => Err(Error::invalid(format!("`{name}` gives rows, so it cannot be used here"))
            .with_help("make it a whole item of a SELECT list, or use LATERAL VIEW")),
        None => Err(unknown(name)),
    }
}

fn unknown(name: &str) -> Error {
    Error::invalid(format!("there is no function `{name}`")).or_help(did_you_mean(name, names()))
}

/// Refuses a clause that the function would otherwise ignore.
fn check_clauses(kind: Kind, call: &alluvium_syntax::Call) -> Result<()> {
    let name = call.name.as_str();
    let skips_nulls = ["first", "first_value", "last", "last_value", "any_value", "nth_value", "lag", "lead"];
    let collects = ["collect_list", "collect_set", "collect_union", "array_agg"];
    let is_ordered = ["listagg", "string_agg", "mode", "percentile_cont", "percentile_disc"];
    let clause = match kind {
        Kind::Scalar if call.over.is_some() => "OVER",
        Kind::Scalar | Kind::Window if call.distinct => "DISTINCT",
        Kind::Scalar | Kind::Window if call.filter.is_some() => "FILTER",
        _ if call.distinct && call.over.is_some() => "both DISTINCT and OVER",
        _ if call.ignore_nulls && !skips_nulls.contains(&name) && !collects.contains(&name) => "IGNORE NULLS",
        _ if !call.within_group.is_empty() && !is_ordered.contains(&name) => "WITHIN GROUP",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("`{name}` cannot have {clause}")))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_parser_knows_every_aggregate() {
        let ours = REGISTRY.iter().filter(|(_, (kind, _))| *kind == Kind::Aggregate).map(|(name, _)| *name);
        assert_eq!(ours.sorted().collect_vec(), alluvium_syntax::AGGREGATES);
    }

    #[test]
    fn no_name_is_registered_twice() {
        let all = TABLES.iter().flat_map(|(_, table)| table.iter()).flat_map(Function::names);
        assert_eq!(all.chain(generators::names()).duplicates().collect_vec(), [""; 0]);
    }
}
