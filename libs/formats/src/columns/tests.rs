use alluvium_syntax::parse_type;

use super::*;
use crate::json::Scanner;
use crate::time::Zone;
use arrow::util::display::{ArrayFormatter, FormatOptions};

fn column(data_type: &str, fit: Fit, decimal_comma: bool) -> Column {
    let spelling = Spelling { decimal_comma, keeps_unknown: true, ..Spelling::new(fit, Zone::UTC, |_| None).unwrap() };
    Column::new(&parse_type(data_type).unwrap(), &Arc::new(spelling), 0).unwrap()
}

fn shown(column: Column) -> String {
    let options = FormatOptions::new().with_null("NULL").with_timestamp_tz_format(Some("%F %T"));
    ArrayFormatter::try_new(&column.finish().unwrap(), &options).unwrap().value(0).to_string()
}

fn check(data_type: &str, fit: Fit, decimal_comma: bool, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let mut column = column(data_type, fit, decimal_comma);
        assert_eq!(column.push_text(text), *expected != "NULL", "{text}");
        assert_eq!(shown(column), *expected, "{text}");
    }
}

#[test]
fn an_inferred_type_takes_nothing_that_it_would_change() {
    let integers = [("007", "NULL"), ("+4912", "NULL"), ("1.5", "NULL"), (" 5.0 ", "5"), ("1,234,567", "1234567")];
    check("BIGINT", Fit::Lossless, false, &integers);
    let doubles = [("9007199254740993", "NULL"), ("1e999", "NULL"), ("0.30000000000000004", "0.30000000000000004")];
    check("DOUBLE", Fit::Lossless, false, &doubles);
    check("DATE", Fit::Lossless, false, &[("2024-03-01 10:00:00", "NULL"), ("2024-03-01 00:00", "2024-03-01")]);
    check("TIMESTAMP", Fit::Lossless, false, &[("2024-03-01 10:00:00.123456789", "NULL")]);
    check("TINYINT", Fit::Declared, false, &[("007", "7"), ("-128", "-128"), ("128", "NULL")]);
}

#[test]
fn ambiguous_spellings_do_not_fit() {
    check(
        "DOUBLE",
        Fit::Declared,
        false,
        &[("1,234", "NULL"), ("1,25", "1.25"), ("1,234.5", "1234.5"), ("1,2,3", "NULL")],
    );
    check(
        "DOUBLE",
        Fit::Declared,
        true,
        &[("1,234", "1.234"), ("1.234", "NULL"), ("1.234,5", "1234.5"), ("1.5", "1.5")],
    );
    let dates =
        [("03/04/2024", "NULL"), ("25/03/24", "NULL"), ("04.04.2024", "2024-04-04"), ("Mar 4th, 2024", "2024-03-04")];
    check("DATE", Fit::Declared, false, &dates);
    let times =
        [("3/25/2024 12:05 AM", "2024-03-25 00:05:00"), ("Mon, 04 Mar 2024 10:00:00 +0100", "2024-03-04 09:00:00")];
    check("TIMESTAMP", Fit::Declared, false, &times);
}

#[test]
fn what_has_no_place_is_left_over() {
    let mut column = column("a INT, b STRUCT<c: INT>, d ARRAY<INT>, m MAP<STRING, INT>", Fit::Declared, false);
    let text = r#"{"a":1,"b":{"c":"x","new":2},"d":[1,"y"],"m":{"k":3},"A":4}"#;
    let leftover = column.push_json(Scanner::default().scan(text).unwrap()).unwrap();
    assert_eq!(leftover.json, r#"{"b":{"c":"x","new":2},"d":[1,"y"],"A":4}"#);
    assert_eq!((leftover.misfit.unwrap().path.as_str(), leftover.unknown.as_deref()), ("b.c", Some("b.new")));
    assert_eq!(shown(column), "{a: 1, b: {c: NULL}, d: [1, NULL], m: {k: 3}}");
}
