//! The grammar: Spark SQL with the statements of Delta Live Tables.
//!
//! The tree has a node only for what the rest of Alluvium acts on, so no clause can be parsed and then ignored.
//! Every node knows its place in the text, and no tree is deeper than [`MAX_DEPTH`], so passes may recurse freely.

mod ast;
mod catalogue;
mod command;
mod commands;
pub mod constant;
mod definitions;
mod expression;
mod facet;
mod interval;
mod lexer;
mod merge;
mod notebook;
mod outside;
mod parser;
mod pipe;
mod properties;
pub mod quantities;
mod query;
mod relation;
mod repairs;
mod span;
mod statement;
mod types;
mod walk;

pub use ast::*;
pub use catalogue::{Catalogue, DESCRIPTION, Key, Level, Privilege, Shown};
pub use command::*;
pub use commands::{Step, around_markers, steps};
pub use facet::Facet;
pub use interval::{Interval, Unit};
pub use lexer::{Parameters, Script};
pub use notebook::{Cell, cells};
pub use parser::{MAX_DEPTH, MAX_NESTING, Parser};
pub use properties::Properties;
pub use span::{Span, Text};
pub use statement::*;
pub use types::{parse_schema, parse_type};
pub use walk::Walker;

/// Whether the function is one of Alluvium's own. A test of `libs/sql` holds the list to those that it has.
pub fn is_built_in(name: &str) -> bool {
    static ALL: std::sync::LazyLock<std::collections::HashSet<&str>> =
        std::sync::LazyLock::new(|| built_in_functions().collect());
    ALL.contains(name)
}

pub fn built_in_functions() -> impl Iterator<Item = &'static str> {
    include_str!("functions.txt").split_whitespace()
}

/// The aggregate functions. A stream that calls one outside a window needs more than its newest rows.
pub const AGGREGATES: &[&str] = &[
    "any",
    "any_value",
    "approx_count_distinct",
    "approx_percentile",
    "array_agg",
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bitmap_and_agg",
    "bitmap_construct_agg",
    "bitmap_or_agg",
    "bool_and",
    "bool_or",
    "collect_list",
    "collect_set",
    "collect_union",
    "corr",
    "count",
    "count_if",
    "covar_pop",
    "covar_samp",
    "every",
    "first",
    "first_value",
    "histogram_numeric",
    "hll_sketch_agg",
    "hll_union_agg",
    "kurtosis",
    "last",
    "last_value",
    "listagg",
    "max",
    "max_by",
    "mean",
    "median",
    "min",
    "min_by",
    "mode",
    "percentile",
    "percentile_approx",
    "percentile_cont",
    "percentile_disc",
    "regr_avgx",
    "regr_avgy",
    "regr_count",
    "regr_intercept",
    "regr_r2",
    "regr_slope",
    "regr_sxx",
    "regr_sxy",
    "regr_syy",
    "schema_of_variant_agg",
    "skewness",
    "some",
    "std",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "string_agg",
    "sum",
    "try_avg",
    "try_sum",
    "var_pop",
    "var_samp",
    "variance",
    "vector_avg",
    "vector_sum",
];
