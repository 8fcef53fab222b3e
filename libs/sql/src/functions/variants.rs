//! Functions of VARIANT.

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::json::{Json, Kind, Scanner, excerpt, write_name, write_string};
use alluvium_formats::variant::{self, Builder, Edit, Node, Nodes, Step, Tree, View, parse_path};
use arrow::array::{ArrayRef, AsArray, Int32Array, StringArray};
use arrow::datatypes::DataType::{self, Int32, List, Null, Struct, Utf8};
use arrow::datatypes::Fields;
use datafusion::common::ScalarValue;

use super::schemas::{common_type, sql_of_type, struct_of, written_type};
use super::sketches::fold::{Fold, fold};
use super::{Call, Function, Generator, MANY, function};
use crate::lift::{In, Out, Text};
use crate::lists::{self, Shape};
use crate::{Value, cast, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("parse_json, try_parse_json", 1..=1, |c| {
        let (text, must_fit) = (super::options::document(&c)?, must_fit(&c));
        Ok(c.kernel(vec![text], rows::variant(), move |args| variant::parse(args.array(0)?.as_string(), must_fit)))
    }),
    function("to_variant_object", 1..=1, to_object),
    function("is_variant_null", 1..=1, |c| of_each(&c, |node| Ok(Some(node.is_some_and(Node::is_null))))),
    function("is_valid_variant", 1..=1, |c| of_each(&c, |node| Ok(node.map(Node::is_valid)))),
    function("schema_of_variant", 1..=1, |c| {
        of_each(&c, |node| node.map(|node| Ok(schema_text(&type_of(node)?))).transpose())
    }),
    function("variant_get, try_variant_get", 2..=3, get),
    function("variant_set, try_variant_set", 3..=4, |c| {
        let c = c.or(3, true);
        match c.constant::<Option<bool>, _>(3, |creates| creates)? {
            Some(creates) => edit(&c, if creates { Edit::Set } else { Edit::Replace }),
            None => Value::null(&rows::variant()),
        }
    }),
    function("variant_insert, try_variant_insert", 3..=3, |c| edit(&c, Edit::Insert)),
    function("variant_array_append, try_variant_array_append", 3..=3, |c| edit(&c, Edit::Append)),
    function("variant_delete", 2..=MANY, delete),
    function("variant_strip_nulls", 1..=2, |c| strip_nulls(c.or(1, true))),
];

pub(super) const AGGREGATES: &[Function] =
    &[function("schema_of_variant_agg", 1..=1, |c| fold(&c, subject(&c)?, CommonType(Null)))];

fn must_fit(call: &Call) -> bool {
    !call.name.starts_with("try_")
}

/// The first argument.
fn subject(call: &Call) -> Result<Value> {
    match call.type_of(0) {
        Utf8 => Err(call.mismatch(0, "a variant").with_help("make one with parse_json")),
        data_type if data_type.is_null() || rows::is_variant(data_type) => call.env.cast(call.arg(0), &rows::variant()),
        _ => Err(call.mismatch(0, "a variant")),
    }
}

fn of_each<T: Out + 'static>(call: &Call, read: fn(Option<Node>) -> Result<Option<T>>) -> Result<Value> {
    Ok(call.kernel(vec![subject(call)?], T::data_type(), move |args| {
        let variants = args.array(0)?;
        let nodes = Nodes::new(&variants);
        T::collect(args.rows, |row| read(nodes.get(row)))
    }))
}

fn to_object(call: Call) -> Result<Value> {
    let data_type = call.type_of(0);
    if !data_type.is_nested() || rows::is_variant(data_type) || !cast::variant::check_source(data_type, true) {
        return Err(call.mismatch(0, "a struct, an array or a map with string keys, of values that a variant can hold"));
    }
    Ok(call.kernel(vec![call.arg(0)], rows::variant(), |args| Builder::of_column(&args.array(0)?)))
}

pub(super) fn get(call: Call) -> Result<Value> {
    let to = if call.args.len() > 2 { written_type(&call.constant_text(2)?)?.0 } else { rows::variant() };
    if !cast::variant::check_target(&to) {
        return Err(call.error(format!("cannot read a variant as {}", rows::type_name(&to))));
    }
    let (env, must_fit, paths) = (call.env, must_fit(&call), call.prepared(1, parse_path)?);
    Ok(call.kernel(vec![subject(&call)?, call.typed(1, &Utf8)?], to.clone(), move |args| {
        let (variants, (texts, stride)) = (args.array(0)?, args.strided(1)?);
        let (nodes, path) = (Nodes::new(&variants), Text::getter(&texts));
        let find = |row: usize| match nodes.get(row).zip(path(row * stride)) {
            Some((node, path)) => paths.with(path, |steps| node.follow(steps))?,
            None => Ok(None),
        };
        cast::variant::extract(&env, &(0..args.rows).map(find).collect::<Result<Vec<_>>>()?, &to, must_fit)
    }))
}

fn inner_path(path: &str) -> Result<Vec<Step>> {
    let steps = Some(parse_path(path)?).filter(|steps| !steps.is_empty());
    steps.ok_or_else(|| Error::invalid("the path `$` names no place inside a VARIANT"))
}

fn edit(call: &Call, edit: Edit) -> Result<Value> {
    let paths = call.prepared(1, if edit == Edit::Append { parse_path } else { inner_path })?;
    let args = vec![subject(call)?, call.typed(1, &Utf8)?, call.env.cast(call.arg(2), &rows::variant())?];
    let must_fit = must_fit(call);
    Ok(kernel(call.name, edit, args, rows::variant(), move |args| {
        let columns = args.arrays()?;
        let (nodes, path, values) = (Nodes::new(&columns[0]), Text::getter(&columns[1]), Nodes::new(&columns[2]));
        Builder::collect((0..args.rows).map(|row| {
            let (Some(node), Some(path), Some(value)) = (nodes.get(row), path(row), values.get(row)) else {
                return Ok(None);
            };
            let mut tree = Tree::Stored(node);
            match paths.with(path, |steps| edit.apply(&mut tree, steps, Tree::Stored(value)))?? {
                Err(why) if must_fit => {
                    Err(Error::failed(format!("the path `{}` cannot be used: {why}", excerpt(path)))
                        .with_help("use the `try_` form to get NULL"))
                }
                outcome => Ok(outcome.ok().map(|()| tree)),
            }
        }))
    }))
}

fn delete(call: Call) -> Result<Value> {
    let (mut args, mut paths) = (vec![subject(&call)?], Vec::new());
    for index in 1..call.args.len() {
        args.push(call.typed(index, &Utf8)?);
        paths.push(call.prepared(index, inner_path)?);
    }
    Ok(call.kernel(args, rows::variant(), move |args| {
        let columns = args.arrays()?;
        let nodes = Nodes::new(&columns[0]);
        Builder::collect((0..args.rows).map(|row| {
            let Some(mut tree) = nodes.get(row).map(Tree::Stored) else { return Ok(None) };
            for (paths, texts) in paths.iter().zip(&columns[1..]) {
                if let Some(path) = Text::getter(texts)(row) {
                    paths
                        .with(path, |steps| Edit::Delete.apply(&mut tree, steps, Tree::NULL))??
                        .map_err(Error::internal)?;
                }
            }
            Ok(Some(tree))
        }))
    }))
}

fn strip_nulls(call: Call) -> Result<Value> {
    let in_arrays = call.constant::<Option<bool>, _>(1, |in_arrays| in_arrays)?;
    Ok(kernel(call.name, in_arrays, vec![subject(&call)?], rows::variant(), move |args| {
        let variants = args.array(0)?;
        let strip =
            |node| Option::zip(node, in_arrays).map(|(node, all)| variant::without_nulls(node, all)).transpose();
        Builder::collect(Nodes::new(&variants).iter().map(strip))
    }))
}

pub(super) fn explode(call: Call) -> Result<Generator> {
    let columns = [("pos", Int32), ("key", Utf8), ("value", rows::variant())];
    let fields: Fields = columns.into_iter().map(|(name, data_type)| rows::field(name, data_type)).collect();
    Ok(Generator::of_structs(call.kernel(vec![subject(&call)?], rows::list(Struct(fields.clone())), move |args| {
        let (variants, mut shape) = (args.array(0)?, Shape::default());
        let (mut positions, mut keys, mut values) = (Vec::new(), Vec::new(), Builder::new(args.rows));
        for node in Nodes::new(&variants).iter() {
            let members = match node.map(Node::view).transpose()? {
                Some(View::Array(items)) => items.into_iter().map(|item| (None, item)).collect(),
                Some(View::Object(members)) => members.into_iter().map(|(name, value)| (Some(name), value)).collect(),
                _ => Vec::new(),
            };
            for (position, (key, value)) in (0..).zip(members) {
                positions.push(position);
                keys.push(key);
                values.push(Tree::Stored(value))?;
            }
            shape.end_row(keys.len(), true)?;
        }
        let count = keys.len();
        let columns =
            vec![Arc::new(Int32Array::from(positions)) as _, Arc::new(StringArray::from(keys)) as _, values.finish()?];
        shape.list(lists::structure(fields.clone(), columns, None, count)?)
    })))
}

fn merged(a: DataType, b: DataType) -> DataType {
    if a == b { a } else { common_type(a, b, &rows::variant()) }
}

fn type_of(node: Node) -> Result<DataType> {
    Ok(match node.view()? {
        View::Scalar(scalar) => variant::scalar_type(&scalar),
        View::Array(items) => {
            rows::list(items.into_iter().try_fold(Null, |all, item| type_of(item).map(|one| merged(all, one)))?)
        }
        View::Object(members) => {
            let types = members.into_iter().map(|(name, value)| Ok((name, type_of(value)?)));
            struct_of(types.collect::<Result<Vec<_>>>()?.into_iter(), merged)
        }
    })
}

fn schema_text(data_type: &DataType) -> String {
    sql_of_type(data_type, "OBJECT")
}

/// The type of all variants so far. It is saved as JSON of the same shape, with the name of each scalar type.
#[derive(Debug, Clone)]
struct CommonType(DataType);

impl CommonType {
    fn include(&mut self, other: DataType) {
        self.0 = merged(std::mem::replace(&mut self.0, Null), other);
    }

    fn write(data_type: &DataType, out: &mut String) {
        match data_type {
            _ if rows::is_variant(data_type) => out.push_str("null"),
            List(item) => {
                out.push('[');
                Self::write(item.data_type(), out);
                out.push(']');
            }
            Struct(fields) => {
                out.push('{');
                for field in fields {
                    write_name(out, field.name());
                    Self::write(field.data_type(), out);
                }
                out.push('}');
            }
            scalar => write_string(out, &scalar.to_string()),
        }
    }

    fn read(json: Json) -> Option<DataType> {
        match json.kind() {
            Kind::Null => Some(rows::variant()),
            Kind::Array => Self::read(json.items().next()?).map(rows::list),
            Kind::Object => {
                let fields = json.members().map(|(name, value)| Some(rows::field(name, Self::read(value)?)));
                fields.collect::<Option<_>>().map(Struct)
            }
            _ => json.text().parse().ok(),
        }
    }
}

impl Fold for CommonType {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        Nodes::new(values).iter().flatten().try_for_each(|node| type_of(node).map(|found| self.include(found)))
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let found = Scanner::default().scan(&String::from_utf8_lossy(saved)).ok().and_then(Self::read);
        found.map(|found| self.include(found)).ok_or_else(|| Error::failed("the schema of a VARIANT nests too deeply"))
    }

    fn save(&self) -> Vec<u8> {
        let mut out = String::new();
        Self::write(&self.0, &mut out);
        out.into_bytes()
    }

    fn finish(&self) -> ScalarValue {
        schema_text(&self.0).into()
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
