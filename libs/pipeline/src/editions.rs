//! Which queries may have another answer than they had in an earlier release. Their views are computed again.

use alluvium_core::Result;
use alluvium_syntax::{Body, Expr, ExprKind, Literal, Query, Walker};

/// Raised by a release that mends answers, which then lists here what it has mended. `CHANGELOG.md` has the same list.
pub const EDITION: u32 = 1;

/// Operators are among them.
const FUNCTIONS: &str = "\
    * + - / : <=> acosh approx_percentile array_agg array_contains array_distinct array_except array_intersect \
    array_position array_remove array_union arrays_overlap asinh base64 between bigint binary bit_length boolean \
    bround ceil ceiling coalesce collect_list collect_set contains convert_timezone crc32 date date_diff date_format \
    date_part datediff datepart decimal double elt endswith extract float floor format_number format_string \
    from_avro from_csv from_json from_unixtime from_utc_timestamp get_json_object greatest hash hex if ifnull ilike \
    in initcap int is_valid_utf8 json_array_length json_object_keys json_tuple least listagg lpad make_date \
    make_dt_interval make_interval make_timestamp make_timestamp_ltz make_timestamp_ntz map map_from_arrays \
    map_from_entries mask md5 nanvl nullif nullifzero nvl octet_length overlay percentile_approx pow power printf \
    regexp regexp_count regexp_extract regexp_extract_all regexp_instr regexp_like regexp_replace regexp_substr \
    regr_r2 reverse rlike round rpad schema_of_json sha sha1 sha2 smallint split startswith str_to_map string \
    string_agg timestamp timestamp_seconds tinyint to_binary to_char to_csv to_date to_json to_timestamp \
    to_timestamp_ltz to_timestamp_ntz to_unix_timestamp to_utc_timestamp to_varchar try_add try_avg try_divide \
    try_make_interval try_make_timestamp try_make_timestamp_ltz try_make_timestamp_ntz try_mod try_multiply \
    try_subtract try_to_binary try_to_date try_to_timestamp try_url_decode try_validate_utf8 unbase64 unix_micros \
    unix_millis unix_seconds unix_timestamp url_decode width_bucket xxhash64";

/// Whether the query has something that was mended after that edition.
pub fn is_mended(query: &Query, edition: u32) -> bool {
    let mut search = Search { depth: 0, is_found: false };
    edition < EDITION && search.query(&mut query.clone()).is_ok() && search.is_found
}

struct Search {
    depth: usize,
    is_found: bool,
}

impl Walker for Search {
    fn query(&mut self, query: &mut Query) -> Result<()> {
        let is_shared = query.uses.as_ref().is_some_and(|uses| uses.load(std::sync::atomic::Ordering::Relaxed) > 1);
        // Inside another query: an order, or an aggregate without keys, which a filter above was moved below.
        let is_total = matches!(&*query.body, Body::Select(select) if select.group_by.is_none() && select.items.iter().any(|item| has_aggregate(&mut item.value.clone())));
        self.is_found |= is_shared
            || matches!(*query.body, Body::Set { .. })
            || (self.depth > 0 && (is_total || !query.order_by.is_empty()));
        self.depth += 1;
        query.descend(self)?;
        self.depth -= 1;
        Ok(())
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        self.is_found |= match &*expr.kind {
            ExprKind::Call(call) => call.over.is_some() || FUNCTIONS.split_whitespace().any(|name| name == call.name),
            ExprKind::Literal(literal) => matches!(literal, Literal::Interval(_)),
            other => matches!(
                other,
                ExprKind::Cast { .. } | ExprKind::Subquery(_) | ExprKind::Exists(_) | ExprKind::InQuery(..)
            ),
        };
        expr.descend(self)
    }
}

fn has_aggregate(expr: &mut Expr) -> bool {
    matches!(&*expr.kind, ExprKind::Call(call) if alluvium_syntax::AGGREGATES.contains(&call.name.as_str()))
        || expr.children().into_iter().any(has_aggregate)
}
