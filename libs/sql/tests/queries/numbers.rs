//! What recorded answers cannot show of times: how they depend on the day, and extreme values.

use std::sync::Arc;

use alluvium_api::v1::Definition;
use alluvium_core::{Kind, Result, rows};
use alluvium_formats::time::{DAY, Zone};
use alluvium_sql::cast::show;
use alluvium_sql::{Env, RowScope};
use alluvium_syntax::Parser;
use arrow::array::StringArray;
use arrow::datatypes::DataType;

use super::{Planning, try_answer};

/// On 1970-01-11, for a row whose `t` is `10:30`.
fn evaluate(env: Env, text: &str) -> Result<String> {
    let schema = rows::schema([rows::field("t", DataType::Utf8)]);
    let batch = rows::batch(&schema, vec![Arc::new(StringArray::from(vec!["10:30"]))], 1)?;
    let scope = RowScope::new(Env { now: 10 * DAY, ..env }, &schema);
    let values = scope.compile(&scope.bind(&Parser::fragment("test", text, Parser::expr)?)?)?.evaluate(&batch)?;
    Ok(show(&values, 0, Zone::UTC))
}

#[test]
fn a_time_of_day_alone_falls_on_today_but_not_in_a_pipelines_rows() {
    let [query, pipeline] = [Env::new, Env::of_pipeline].map(|new| new(&Default::default()).unwrap());
    assert_eq!(evaluate(query, "timestamp(t)").unwrap(), "1970-01-11 10:30:00");
    assert_eq!(evaluate(pipeline, "TIMESTAMP '10:30'").unwrap(), "1970-01-11 10:30:00");
    assert_eq!(evaluate(pipeline, "DATE 'yesterday'").unwrap(), "1970-01-10");
    assert_eq!(evaluate(pipeline, "hour(t) || date_format(t, '.mm')").unwrap(), "10.30");
    assert!(evaluate(pipeline, "timestamp(t)").unwrap_err().to_string().contains("has no date"));
}

#[test]
fn extreme_times_and_intervals_cause_no_panic() {
    let times =
        ["timestamp_micros(9223372036854775807)", "timestamp_micros(-9223372036854775808)", "DATE '-5877641-06-23'"];
    let lengths = [
        "INTERVAL '-106751991 04:00:54.775808' DAY TO SECOND",
        "INTERVAL '106751991 04:00:54.775807' DAY TO SECOND",
        "INTERVAL -2147483648 MONTHS",
        "INTERVAL 1 MICROSECOND",
        "make_interval(0, 2147483647, 0, 2147483647, 2147483647, 2147483647, 999999999999.999999)",
    ];
    let definition = Definition {
        configuration: [("spark.sql.session.timeZone".to_owned(), "Australia/Sydney".to_owned())].into_iter().collect(),
        ..Default::default()
    };
    let of_lengths =
        ["x * 1e-38BD", "x / 1e-300", "x + x", "-x", "x DIV x", "median(x)", "avg(x)", "histogram_numeric(x, 2)"];
    let of_both = ["t + x", "t - x", "time_bucket(x, t)", "time_bucket(x, t, t)", "date_format(t, 'G yyyy zzzz O')"];
    for length in lengths {
        let pairs = of_both.iter().flat_map(|call| times.map(|time| (call, time)));
        for (call, time) in of_lengths.iter().map(|call| (call, "NULL")).chain(pairs) {
            let query = format!("SELECT {} FROM (SELECT {time} AS t)", call.replace('x', &format!("({length})")));
            let answer = try_answer(&query, &definition, Planning::Usual).expect(&query);
            assert!(answer.err().is_none_or(|error| error.kind != Kind::Internal), "{query}");
        }
    }
}
