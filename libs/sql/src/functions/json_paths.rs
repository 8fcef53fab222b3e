//! Picking values out of JSON text. Text that is not JSON gives NULL.

use alluvium_core::{Result, rows};
use alluvium_formats::json::{Dialect, Json, Kind, Scanner};
use arrow::datatypes::DataType::Utf8;
use itertools::Itertools;

use super::{Call, Function, Generator, array, function, structure};
use crate::Value;
use crate::lift::{In, Items, Out, Text};

pub(super) const FUNCTIONS: &[Function] = &[
    function("get_json_object", 2..=2, |c| {
        at_path(&c, |json, steps| {
            let mut found = Vec::new();
            gather(json, steps, Style::Bare, &mut found).then(|| found.pop())?
        })
    }),
    function(":", 2..=2, |c| match rows::is_variant(c.type_of(0)) {
        true => super::variants::get(c),
        false => at_path(&c, |json, steps| pick_with_colon(json, steps, false)),
    }),
    function("json_array_length", 1..=1, |c| {
        pick(&c, Value::literal(""), |json, _| Ok((json.kind() == Kind::Array).then(|| json.items().count() as i32)))
    }),
    function("json_object_keys", 1..=1, |c| {
        let keys = |json: Json| Items::from_iter(json.members().map(|(name, _)| name.into_owned()));
        pick(&c, Value::literal(""), move |json, _| Ok((json.kind() == Kind::Object).then(|| keys(json))))
    }),
];

pub(super) fn tuple(call: Call) -> Result<Generator> {
    let column = |index: usize| {
        let member = pick(&call, call.typed(index, &Utf8)?, |json, name| {
            let found = json.members().filter(|(found, value)| found == name && !value.is_null()).last();
            Ok(found.map(|(_, value)| value.java_text().into_owned()))
        });
        Ok((format!("c{}", index - 1), member?))
    };
    let row = structure((1..call.args.len()).map(column).collect::<Result<_>>()?);
    Ok(Generator::of_structs(array(&call.env, vec![row])?))
}

fn at_path(call: &Call, read: fn(Json, &[Step]) -> Option<String>) -> Result<Value> {
    let paths = call.prepared(1, |path| Ok(parse_path(path)))?;
    pick(call, call.typed(1, &Utf8)?, move |json, path| paths.with(path, |steps| read(json, steps.as_ref()?)))
}

/// A function of the JSON in the first argument and of a string.
fn pick<T: Out>(
    call: &Call,
    text: Value,
    read: impl Fn(Json, &str) -> Result<Option<T>> + Send + Sync + 'static,
) -> Result<Value> {
    let dialect =
        if call.name == ":" { Dialect { controls: u32::MAX, ..Dialect::default() } } else { Dialect::OF_PATHS };
    Ok(call.kernel(vec![super::options::document(call)?, text], T::data_type(), move |args| {
        let (documents, (texts, stride), mut scanner) = (args.array(0)?, args.strided(1)?, Scanner::new(dialect));
        let (document, text) = (Text::getter(&documents), Text::getter(&texts));
        T::collect(args.rows, |row| {
            let json = document(row).and_then(|document| scanner.scan_root(document).ok());
            json.zip(text(row * stride)).map_or(Ok(None), |(json, text)| read(json, text))
        })
    }))
}

enum Step {
    /// With whether it was written in quotes.
    Member(String, bool),
    Item(usize),
    EveryItem,
}

fn parse_path(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.trim_start().is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']").map(|(name, after)| (Step::Member(name.to_owned(), true), after))?
        } else if let Some(bracketed) = rest.strip_prefix('[') {
            let (index, after) = bracketed.split_once(']').filter(|(index, _)| !index.starts_with('+'))?;
            (if index == "*" { Step::EveryItem } else { Step::Item(index.trim_start().parse().ok()?) }, after)
        } else {
            let dotted = rest.strip_prefix('.')?;
            let (name, after) =
                dotted.split_at(Some(dotted.find(['.', '[']).unwrap_or(dotted.len())).filter(|end| *end > 0)?);
            (Step::Member(name.to_owned(), false), after)
        };
        steps.push(step);
    }
    Some(steps)
}

/// `:`. A name ignores case unless it is in quotes, and numbers keep their spelling.
fn pick_with_colon(json: Json, steps: &[Step], is_in_array: bool) -> Option<String> {
    match steps {
        [] if is_in_array => Some(json.compact()),
        [] => (!json.is_null()).then(|| json.text().into_owned()),
        [Step::Member(name, is_quoted), rest @ ..] => {
            let in_any_case = || json.members().find(|(found, _)| rows::same_name(found, name)).map(|(_, value)| value);
            let member = json.get(name).or_else(|| (!is_quoted).then(in_any_case)?);
            pick_with_colon(member?, rest, is_in_array)
        }
        [Step::Item(index), rest @ ..] => pick_with_colon(json.items().nth(*index)?, rest, is_in_array),
        [Step::EveryItem, rest @ ..] => (json.kind() == Kind::Array).then(|| {
            let mut found = json.items().map(|item| pick_with_colon(item, rest, true).unwrap_or_else(|| "null".into()));
            format!("[{}]", found.join(","))
        }),
    }
}

/// How `get_json_object` writes what it finds.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// A string has no quotes.
    Bare,
    Quoted,
    /// Arrays give up their items.
    Flat,
}

/// Adds the values at the path to `out`, and returns whether there were any.
fn gather(json: Json, steps: &[Step], style: Style, out: &mut Vec<String>) -> bool {
    let in_each =
        |steps, style, out: &mut Vec<String>| json.items().filter(|item| gather(*item, steps, style, out)).count();
    match (json.kind(), steps) {
        (Kind::Array, []) if style == Style::Flat => in_each(steps, style, out) > 0,
        (kind, []) => {
            let has_quotes = style != Style::Bare && kind == Kind::String;
            out.push(if has_quotes { json.compact() } else { json.java_text().into_owned() });
            true
        }
        // To Spark a star is never a name.
        (Kind::Object, [Step::Member(name, is_quoted), rest @ ..])
            if name != "*" && (*is_quoted || !name.starts_with('*')) =>
        {
            let mut members = json.members().filter(|(found, value)| found == name.trim_start() && !value.is_null());
            members.any(|(_, value)| gather(value, rest, style, out))
        }
        (Kind::Array, [Step::Item(index), rest @ ..]) => {
            let style = if matches!(rest, [Step::EveryItem, ..]) { Style::Quoted } else { style };
            json.items().nth(*index).is_some_and(|item| gather(item, rest, style, out))
        }
        (Kind::Array, [Step::EveryItem, rest @ ..]) => {
            let mut found = Vec::new();
            let (count, keeps_brackets) = match (rest, style) {
                ([Step::EveryItem, rest @ ..], _) => (in_each(rest, Style::Flat, &mut found), true),
                (_, Style::Flat) => (in_each(rest, style, &mut found), false),
                _ => (in_each(rest, Style::Quoted, &mut found), style == Style::Quoted),
            };
            if count > 1 || keeps_brackets {
                out.push(format!("[{}]", found.join(",")));
            } else if count == 1 {
                out.push(found.join(","));
            }
            count > 0
        }
        _ => false,
    }
}
