//! How each function treats the collations of its strings.

use itertools::Itertools;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// The result has the collation of the first argument.
    Keeps,
    /// The result has the collation that all strings meet in.
    Joins,
    /// As `Keeps`, and the function needs to know the collation.
    Cases,
    /// As `Joins`, and the function needs to know the collation.
    Compares,
    /// As `Compares`, for parts of strings.
    Searches,
    /// As `Cases`, for UTF8_BINARY and UTF8_LCASE only.
    Matches,
    Refuses,
}

const RULES: &[(Rule, &str)] = &[
    (
        Rule::Keeps,
        "substring, substr, left, right, repeat, reverse, hex, conv, format_string, printf, sentences, make_valid_utf8, \
         validate_utf8, try_validate_utf8, listagg, string_agg",
    ),
    (
        Rule::Joins,
        "concat, concat_ws, elt, lpad, rpad, overlay, mask, array_join, levenshtein, to_number, try_to_number",
    ),
    (Rule::Cases, "upper, ucase, lower, lcase, initcap"),
    (Rule::Compares, "find_in_set"),
    (
        Rule::Searches,
        "contains, startswith, endswith, instr, locate, position, charindex, replace, translate, trim, ltrim, rtrim, \
         btrim, split_part, substring_index, str_to_map",
    ),
    (
        Rule::Matches,
        "like, ilike, like any, like all, ilike any, ilike all, rlike, regexp, regexp_like, regexp_count, regexp_substr, \
         regexp_instr, regexp_extract, regexp_extract_all, regexp_replace, split",
    ),
    (Rule::Refuses, "collect_set, collect_union, hll_sketch_agg, approx_top_k, approx_top_k_accumulate"),
];

pub(crate) fn rule(name: &str) -> Option<Rule> {
    RULES.iter().find(|(_, names)| names.split(", ").contains(&name)).map(|(rule, _)| *rule)
}
