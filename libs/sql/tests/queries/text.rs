//! What recorded answers cannot show of strings: CHAR columns, and the limits of patterns.

use std::sync::Arc;

use alluvium_api::v1::Definition;
use alluvium_core::rows;
use alluvium_sql::{Env, RowScope, Value};
use alluvium_syntax::Facet;
use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;

use super::{Planning, try_answer};

#[test]
fn chars_are_compared_at_one_length() {
    let env = Env::new(&Default::default()).unwrap();
    let schema = rows::schema(["two", "four"].map(|name| rows::field(name, DataType::Utf8)));
    let columns = [["a ", "ab"], ["a   ", "abc "]].map(|values| Arc::new(StringArray::from(values.to_vec())) as _);
    let (batch, scope) = (rows::batch(&schema, columns.to_vec(), 2).unwrap(), RowScope::new(env, &schema));
    let [two, four] =
        [(0, 2), (1, 4)].map(|(index, length)| Value { facet: Facet::Char(length), ..scope.column(index) });
    let equals = |other: Value| {
        let test = scope.compile(&env.compare(two.clone(), Operator::Eq, other).unwrap()).unwrap();
        test.evaluate(&batch).unwrap().as_boolean().values().iter().collect::<Vec<_>>()
    };
    assert_eq!(equals(four), [true, false]);
    assert_eq!(equals(Value::literal("a")), [true, false]);
    assert_eq!(equals(Value::literal("ab   ")), [false, true]);
    assert_eq!(equals(scope.column(1)), [false, false]);
}

#[test]
fn large_patterns_are_refused() {
    let patterns = [
        "repeat('(', 5000)",
        "repeat('[', 5000)",
        "concat('(?<=a', repeat('(?:b|cc|ddd)', 40), ')')",
        "'(?<=a(?:b{1,900}){1,900})'",
        "concat('a', repeat('{2}', 5000))",
        "repeat('.', 100001)",
    ];
    for pattern in patterns {
        let answer = try_answer(&format!("SELECT 'a' RLIKE {pattern}"), &Definition::default(), Planning::Usual);
        assert!(matches!(answer, Some(Err(_))), "{pattern}");
    }
}
