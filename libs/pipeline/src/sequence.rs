//! What a SEQUENCE BY orders events by, apart from the conversions around it.

use alluvium_syntax::{Expr, ExprKind};
use itertools::Itertools;

/// Functions that give their first argument another type, and leave its meaning.
const CONVERSIONS: &[&str] = &[
    "to_timestamp",
    "to_timestamp_ntz",
    "to_timestamp_ltz",
    "try_to_timestamp",
    "to_date",
    "to_number",
    "timestamp",
    "date",
    "bigint",
    "int",
    "double",
    "decimal",
    "conv",
];

/// The expressions that are compared one after the other.
pub fn parts(sequence: &mut Expr) -> Vec<&mut Expr> {
    if matches!(&*sequence.kind, ExprKind::Call(call) if call.name == "struct") {
        sequence.children()
    } else {
        vec![sequence]
    }
}

/// What a part is converted from, or else the part itself.
pub fn unconverted(part: &mut Expr) -> &mut Expr {
    let converts = match &*part.kind {
        ExprKind::Call(call) => CONVERSIONS.contains(&call.name.as_str()) && !call.args.is_empty(),
        other => matches!(other, ExprKind::Cast { .. }),
    };
    if converts { unconverted(part.children().swap_remove(0)) } else { part }
}

/// The same for two sequences that differ only in conversions, case, quotes and layout. Checkpoints store it.
pub fn signature(sequence: &Expr) -> String {
    let spelt = |part: &mut Expr| match &*unconverted(part).kind {
        ExprKind::Column(names) => names.join("."),
        _ => unconverted(part).span.source().replace(|c: char| c.is_whitespace() || c == '`', ""),
    };
    parts(&mut sequence.clone()).into_iter().map(spelt).join(", ").to_lowercase()
}
