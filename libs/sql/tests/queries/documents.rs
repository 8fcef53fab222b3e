//! What there is no recording of: Avro and Protobuf, which Spark keeps in other packages, and variants as bytes.

use std::sync::Arc;

use alluvium_api::v1::Definition;
use alluvium_core::rows;
use alluvium_formats::columns::{Column, Fit, Spelling};
use alluvium_formats::json::Scanner;
use alluvium_formats::time::Zone;
use alluvium_formats::variant::from_json;
use alluvium_sql::cast::variant::as_text;
use arrow::array::{ArrayRef, AsArray, BinaryArray, StringArray, StructArray};
use arrow::datatypes::DataType;
use itertools::Itertools;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet, MessageOptions,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{Planning, try_answer};

/// The value of an expression, or the message of its error.
fn value(expression: &str) -> String {
    match try_answer(&format!("SELECT {expression}"), &Definition::default(), Planning::Usual).unwrap() {
        Ok(answer) => answer.rows[0][0].clone().unwrap_or_else(|| "NULL".to_owned()),
        Err(error) => error.to_string(),
    }
}

fn fails(expression: &str, with: &str) {
    assert!(value(expression).contains(with), "{}", value(expression));
}

#[test]
fn avro_has_the_bytes_of_its_specification() {
    let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}"#;
    for (expression, schema, bytes) in [
        ("-64", r#""int""#, "7F"),
        ("64L", r#""long""#, "8001"),
        ("'ab'", r#"["null","string"]"#, "02046162"),
        ("array(3, 27)", r#"{"type":"array","items":"long"}"#, "04063600"),
        ("-1.28", decimal, "0280"),
        ("1.3", decimal, "040082"),
        ("string(NULL)", r#""string""#, "NULL"),
    ] {
        assert_eq!(value(&format!("hex(to_avro({expression}, '{schema}'))")), bytes, "{expression}");
    }
    fails(&format!("to_avro(1.234, '{decimal}')"), "does not fit");
    fails(r#"to_avro(array(1, NULL), '{"type":"array","items":"int"}')"#, "allows none");
    fails(r#"to_avro('a', '"int"')"#, "cannot be written");
    fails("to_avro(1)", "needs an Avro schema");
}

#[test]
fn avro_is_read_back() {
    let schema = r#"'{"type":"record","name":"order","fields":[
        {"name":"state","type":{"type":"enum","name":"state","symbols":["NEW","PAID"]}},
        {"name":"before","type":["state","null"]},
        {"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
        {"name":"price","type":{"type":"fixed","name":"money","size":4,"logicalType":"decimal","precision":6,"scale":2}},
        {"name":"tags","type":{"type":"map","values":["null","double"]}},
        {"name":"either","type":["int","string"]},
        {"name":"absent","type":["null","boolean"]}]}'"#;
    let order =
        "named_struct('AT', TIMESTAMP'2024-01-02 03:04:05.678', 'state', 'PAID', 'before', 'NEW', 'price', -1.50,
        'tags', map('a', 1D, 'b', NULL), 'either', named_struct('member0', int(NULL), 'member1', 'x'))";
    assert_eq!(
        value(&format!("from_avro(to_avro({order}, {schema}), {schema})")),
        "{PAID, NEW, 2024-01-02 03:04:05.678, -1.50, {a -> 1.0, b -> null}, {null, x}, null}"
    );
    assert_eq!(
        value(&format!("schema_of_avro({schema}, map())")),
        "STRUCT<state: STRING, before: STRING, at: TIMESTAMP, price: DECIMAL(6,2), tags: MAP<STRING, DOUBLE>, \
         either: STRUCT<member0: INT, member1: STRING>, absent: BOOLEAN>"
    );
    fails(&format!("to_avro(named_struct('other', 1), {schema})"), "no field `other`");
}

/// The message `Order`, as the arguments of a function.
fn order_message() -> String {
    let message = |name: &str, fields: &[(&str, Label, Type, Option<&str>)]| {
        let field =
            |(number, (name, label, kind, of)): (i32, &(&str, Label, Type, Option<&str>))| FieldDescriptorProto {
                name: Some(name.to_string()),
                number: Some(number),
                label: Some(*label as i32),
                r#type: Some(*kind as i32),
                type_name: of.map(str::to_owned),
                ..Default::default()
            };
        DescriptorProto {
            name: Some(name.to_owned()),
            field: (1..).zip(fields).map(field).collect(),
            ..Default::default()
        }
    };
    let (one, many) = (Label::Optional, Label::Repeated);
    let entry = DescriptorProto {
        options: Some(MessageOptions { map_entry: Some(true), ..Default::default() }),
        ..message("TagsEntry", &[("key", one, Type::Int32, None), ("value", one, Type::String, None)])
    };
    let fields = [
        ("id", one, Type::Int64, None),
        ("sizes", many, Type::Sint32, None),
        ("tags", many, Type::Message, Some("TagsEntry")),
        ("at", one, Type::Message, Some("Timestamp")),
        ("raw", one, Type::Bytes, None),
    ];
    let order = DescriptorProto { nested_type: vec![entry], ..message("Order", &fields) };
    let file = FileDescriptorProto {
        name: Some("order.proto".to_owned()),
        package: Some("google.protobuf".to_owned()),
        syntax: Some("proto3".to_owned()),
        message_type: vec![
            order,
            message("Timestamp", &[("seconds", one, Type::Int64, None), ("nanos", one, Type::Int32, None)]),
        ],
        ..Default::default()
    };
    format!("'Order', X'{:02X}'", FileDescriptorSet { file: vec![file] }.encode_to_vec().iter().format(""))
}

#[test]
fn protobuf_is_read_back() {
    let message = order_message();
    assert_eq!(
        value(&format!("hex(to_protobuf(named_struct('sizes', array(-1, 1), 'id', 150), {message}))")),
        "08960112020102"
    );
    let order = "named_struct('tags', map(1, 'a', 2, 'b'), 'at', TIMESTAMP'1969-01-02 03:04:05.000006', 'raw', X'41', 'id', NULL)";
    assert_eq!(
        value(&format!("from_protobuf(to_protobuf({order}, {message}), {message})")),
        "{null, [], {1 -> a, 2 -> b}, 1969-01-02 03:04:05.000006, A}"
    );
    fails(&format!("to_protobuf(named_struct('id', 'x'), {message})"), "does not fit");
    fails(&format!("to_protobuf(named_struct('other', 1), {message})"), "no field `other`");
}

#[test]
fn xml_is_kept_within_limits() {
    let nested = |depth| format!("concat(repeat('<a>', {depth}), 1, repeat('</a>', {depth}))");
    assert_eq!(value(&format!("xpath_int({}, '/')", nested(100))), "1");
    fails(&format!("xpath_int({}, '/')", nested(100_000)), "100 levels");
    assert_eq!(value(&format!("from_xml({}, 'VARIANT')", nested(100_000))), "NULL");
    fails(r#"xpath_string('<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', 'a')"#, "not one of XML's own");
    fails("xpath_string('<a/>', repeat('(', 1000))", "brackets");
}

#[test]
fn no_path_makes_xpath_panic() {
    let pieces =
        "a b p:a p:* * @ / // . .. ( ) [ ] 1 1. .5 - | = != and , $x $p:x ' \" :: text() é name( substring( ancestor::";
    let (pieces, mut random) = (pieces.split(' ').chain([" "]).collect_vec(), StdRng::seed_from_u64(1));
    for _ in 0..1000 {
        let path: String =
            (0..random.random_range(1..5)).map(|_| pieces[random.random_range(0..pieces.len())]).collect();
        value(&format!("xpath_string('<a k=\"1\"><b>é</b></a>', '{}')", path.replace('\'', "\\'")));
    }
}

fn encoded(metadata: &[u8], value: &[u8]) -> ArrayRef {
    let DataType::Struct(fields) = rows::variant() else { unreachable!() };
    let parts = [metadata, value].map(|bytes| Arc::new(BinaryArray::from_vec(vec![bytes])) as ArrayRef);
    Arc::new(StructArray::new(fields, parts.into(), None))
}

#[test]
fn no_damage_makes_a_variant_panic() {
    let sample = r#"{"":[1,300,2.50,1e3,null,true],"long":{"name":"some text here and there","é":[[],{}]}}"#;
    let (whole, mut random) = (from_json(&StringArray::from(vec![sample])).unwrap(), StdRng::seed_from_u64(1));
    let part = |index| whole.as_struct().column(index).as_binary::<i32>().value(0).to_vec();
    for _ in 0..20_000 {
        let mut parts = [part(0), part(1)];
        let bytes = &mut parts[random.random_range(0..2)];
        let at = random.random_range(0..bytes.len());
        if random.random_ratio(1, 10) {
            bytes.truncate(at)
        } else {
            bytes[at] = random.random()
        }
        if let Ok(text) = as_text(&encoded(&parts[0], &parts[1]), Zone::UTC) {
            assert!(Scanner::default().scan(text.as_string::<i32>().value(0)).is_ok());
        }
    }
}

#[test]
fn the_nesting_of_a_variant_is_limited() {
    let nested = |depth: usize| {
        let wrap = |inner: Vec<u8>, _| [&[7, 1, 0, 0][..], &(inner.len() as u16).to_le_bytes(), &inner].concat();
        as_text(&encoded(&[1, 0, 0], &(0..depth).fold(vec![0], wrap)), Zone::UTC)
    };
    assert!(nested(200).is_ok());
    assert!(nested(201).is_err());
    fails(
        "variant_set(parse_json(repeat('[', 200) || repeat(']', 200)), '$' || repeat('[0]', 200), array(1))",
        "200 levels",
    );
}

#[test]
fn members_of_a_large_variant_are_found() {
    let object = "to_variant_object(map_from_entries(transform(sequence(1, 300), n -> struct('k' || n, n))))";
    let found = format!("transform(sequence(0, 301), n -> variant_get({object}, '$.k' || n, 'int'))");
    assert_eq!(value(&format!("array_compact({found}) = sequence(1, 300)")), "true");
}

#[test]
fn a_column_of_variants_takes_any_value() {
    let spelling = Arc::new(Spelling::new(Fit::Declared, Zone::UTC, |_| None).unwrap());
    let mut column = Column::new(&rows::variant(), &spelling, 0).unwrap();
    for (text, fits) in [(r#"{"b":[1.50,null],"a":"x"}"#, true), ("null", true), (r#"{"a":1,"a":2}"#, false)] {
        assert_eq!(column.push_json(Scanner::default().scan(text).unwrap()).is_none(), fits);
    }
    assert!(["7", "2.50", "true", "2024-03-01", "a b"].iter().all(|text| column.push_text(text)));
    let texts = as_text(&column.finish().unwrap(), Zone::UTC).unwrap();
    let texts = texts.as_string::<i32>().iter().map(|text| text.unwrap_or("NULL")).join(" ");
    assert_eq!(texts, r#"{"a":"x","b":[1.5,null]} null NULL 7 2.5 true "2024-03-01" "a b""#);
}
