//! Extreme input gets an answer or an error, never a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use alluvium_api::v1::Definition;
use alluvium_core::{Kind, Result, rows};
use alluvium_pipeline::Settings;
use alluvium_sql::cast::show;
use alluvium_sql::{Env, RowScope, function_names};
use alluvium_syntax::{AGGREGATES, MAX_DEPTH, MAX_NESTING, Parser};
use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Planning, try_answer};

/// Values of each family of types, with `;` between them.
const FAMILIES: &[&str] = &[
    "0; 1; -1; 2; 64; 2147483647; -2147483648; 9223372036854775807; -9223372036854775808; -128Y; int(NULL); NULL",
    "0.5; -1D; 1e308; -1e-320; double('NaN'); float('-Inf'); 99999999999999999999999999999999999999; -1e-38BD",
    r#"''; 'a'; 'é😀 x'; '%s%'; '('; '\\'; '$1'; '1'; '9,9.9'; '#.0'; 'yyyy'; 'month'; 'UTC'; '{"a":[1]}'; '$.a[*]'; 'a INT'; X'FF'"#,
    "DATE '0001-01-01'; TIMESTAMP '9999-12-31 23:59:59'; date_from_unix_date(2147483647); date_from_unix_date(-2147483648); \
     timestamp_micros(9223372036854775807); timestamp_micros(-9223372036854775808); TIMESTAMP_NTZ '2024-03-10 02:30:00'",
    "make_dt_interval(); make_dt_interval(0, 0, 0, -0.000001); make_dt_interval(100000000); make_ym_interval(0, -2147483648); \
     make_interval(0, 2147483647, 0, -1)",
    "array(); array(1, NULL); array('a', 'a'); array(array(1), NULL); array(struct(1, NULL)); map(); map('a', array(1)); struct(); struct(1); TRUE",
];

const OPERATORS: &[&str] = &["+", "-", "*", "/", "%", "DIV", "=", "<", "&", "<<", "||"];
const TYPES: &[&str] =
    &["INT", "DOUBLE", "DECIMAL(38, 30)", "STRING", "DATE", "TIMESTAMP", "TIMESTAMP_NTZ", "INTERVAL DAY"];

fn evaluate(env: Env, text: &str, batch: &RecordBatch) -> Result<ArrayRef> {
    let scope = RowScope::new(env, batch.schema_ref());
    scope.compile(&scope.bind(&Parser::fragment("test", text, Parser::expr)?)?)?.evaluate(batch)
}

fn one_row() -> RecordBatch {
    rows::batch(&rows::schema([]), Vec::new(), 1).unwrap()
}

/// `call` writes the expression for the given arguments. It must mean the same for constants as for part of a column.
fn check(env: Env, call: &dyn Fn(&[&str]) -> String, args: &[&(&str, ArrayRef)]) {
    let text = call(&args.iter().map(|arg| arg.0).collect_vec());
    let expected = match evaluate(env, &text, &one_row()) {
        Ok(value) => value,
        Err(error) => return assert_ne!(error.kind, Kind::Internal, "{error}"),
    };
    let names = &["a", "b", "c", "d"][..args.len()];
    let padded =
        |value: &ArrayRef| arrow::compute::concat(&[value, value, &new_null_array(value.data_type(), 1)]).unwrap();
    let columns = names.iter().zip(args).map(|(name, arg)| (name, padded(&arg.1).slice(1, 2), true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let Ok(found) = evaluate(env, &call(names), &batch) else { return };
    assert_eq!(evaluate(env, &call(names), &batch.slice(0, 0)).unwrap().len(), 0);
    if found.data_type() == expected.data_type()
        && !["aes_encrypt", "shuffle", "rand", "struct", "typeof"].iter().any(|name| text.starts_with(name))
    {
        assert_eq!(show(&found, 0, env.zone), show(&expected, 0, env.zone));
    }
}

#[test]
fn functions_survive_extreme_arguments() {
    let env = Env::new(&Settings { time_zone: "America/New_York".to_owned(), ..Settings::default() }).unwrap();
    let value = |text| (text, evaluate(env, text, &one_row()).unwrap());
    let families = FAMILIES.iter().map(|family| family.split("; ").map(value).collect_vec()).collect_vec();
    let rounds = std::env::var("ALLUVIUM_TEST_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap());
    let (mut random, mut failures) = (StdRng::seed_from_u64(1), Vec::new());
    let mut try_calls = |arity: std::ops::RangeInclusive<usize>, call: &dyn Fn(&[&str]) -> String| {
        for _ in 0..rounds {
            let count = random.random_range(arity.clone());
            let args =
                (0..count).map(|_| families.choose(&mut random).unwrap().choose(&mut random).unwrap()).collect_vec();
            if catch_unwind(AssertUnwindSafe(|| check(env, call, &args))).is_err() {
                failures.push(call(&args.iter().map(|arg| arg.0).collect_vec()));
            }
        }
    };
    for name in function_names().into_iter().filter(|name| !AGGREGATES.contains(name)) {
        try_calls(1..=3, &|args| format!("{name}({})", args.join(", ")));
    }
    for operator in OPERATORS.iter().cycle().take(OPERATORS.len() * 5) {
        try_calls(2..=2, &|args| format!("({}) {operator} ({})", args[0], args[1]));
    }
    for to in TYPES {
        try_calls(1..=1, &|args| format!("CAST({} AS {to})", args[0]));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[track_caller]
fn assert_refused(query: &str, words: &str) {
    let error = try_answer(query, &Definition::default(), Planning::Usual).expect("a panic").expect_err("an answer");
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn huge_results_are_refused() {
    for call in [
        "repeat('ab', 2147483647)",
        "space(2000000000)",
        "lpad('', 2000000000, 'x')",
        "replace(space(99999), ' ', space(99999))",
    ] {
        assert_refused(&format!("SELECT {call}"), "too large");
    }
    for call in ["sequence(1, 9000000000)", "array_repeat(1, 2000000000)", "array_insert(array(1), 2000000000, 1)"] {
        assert_refused(&format!("SELECT {call}"), "100 million");
    }
    assert_refused("SELECT array_repeat(space(1000000), 10000)", "too large");
    assert_refused("SELECT format_string('%2000000000d', 1)", "9999");
    assert_refused("SELECT regexp_like(repeat('a', 40), '(a*)*\\\\1b')", "takes too long");
}

#[test]
fn integers_never_wrap() {
    for expression in [
        "2147483647 + x",
        "-2147483648 - x",
        "abs(-2147483647 - x)",
        "CAST(300 * x AS TINYINT)",
        "sum(9223372036854775807 * x)",
    ] {
        assert_refused(&format!("SELECT {expression} FROM VALUES (1), (1) AS t(x)"), "integer overflow");
    }
}

#[test]
fn mistakes_are_named() {
    assert_refused("SELECT date_formt(1)", "1:8: there is no function `date_formt` (did you mean `date_format`?)");
    assert_refused("SELECT to_hex(1)", "there is no function `to_hex`");
    assert_refused("SELECT upper('a', 'b')", "`upper` takes 1 argument, but has 2");
    assert_refused("SELECT year(array(1))", "argument 1 of `year`: expected date, but this is array<int>");
    assert_refused("SELECT upper('a') OVER ()", "`upper` cannot have OVER");
}

#[test]
fn the_deepest_queries_that_parse_are_answered_or_refused() {
    let nested = |open: &str, close: &str| open.repeat(MAX_NESTING - 5) + "x" + &close.repeat(MAX_NESTING - 5);
    let query = |expression: String| format!("SELECT {expression} FROM VALUES (1) AS t(x)");
    let answered = [nested("abs(", ")"), nested("coalesce(", ", 1)"), vec!["x"; MAX_DEPTH - 5].join(" + ")];
    for expression in answered {
        assert_eq!(
            try_answer(&query(expression), &Definition::default(), Planning::Usual).unwrap().unwrap().rows.len(),
            1
        );
    }
    assert_refused(&query(nested("nullif(", ", 2)")), "too large");
}

/// If it did, none of these would ever end.
#[test]
fn planning_does_not_double_with_each_level() {
    let cases = format!("{}id{}", "CASE ".repeat(60), " WHEN 1 THEN 2 WHEN 2 THEN 3 ELSE 1 END".repeat(60));
    assert_refused(&format!("SELECT {cases} FROM range(3)"), "too large");
    let absent = "id NOT IN (SELECT id FROM range(3) WHERE ".repeat(25) + "true" + &")".repeat(25);
    assert_refused(&format!("SELECT * FROM range(3) WHERE {absent}"), "too large");
    let steps = (0..40).map(|n| format!("c{} AS (SELECT if(id > {n}, id, id + 1) AS id FROM c{n})", n + 1)).join(", ");
    let query = format!("WITH c0 AS (SELECT id FROM range(9)), {steps} SELECT count(*) FROM c40 WHERE id = 40");
    let answer = try_answer(&query, &Definition::default(), Planning::Usual).unwrap().unwrap();
    assert_eq!(answer.rows, [[Some("9".to_owned())]]);
}
