//! Picking values out of JSON text. Text that is not JSON gives NULL.

use std::borrow::Cow;

use alluvium_api::{Result, rows};
use arrow::datatypes::DataType::Utf8;

use super::{Call, Function, Generator, array, function, structure};
use crate::Value;
use crate::json::{Json, Kind, Scanner};
use crate::lift::{In, Items, Out, Text};

pub(super) const FUNCTIONS: &[Function] = &[
    function("get_json_object, :", 2..=2, |c| {
        let is_colon = c.name == ":";
        let paths = c.prepared(1, |path| Ok(parse_path(path)))?;
        pick(&c, c.typed(1, &Utf8)?, move |json, path| {
            paths.with(path, |steps| extract(json, steps.as_ref()?, is_colon))
        })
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

/// A function of the JSON in the first argument and of a string.
fn pick<T: Out>(
    call: &Call,
    text: Value,
    read: impl Fn(Json, &str) -> Result<Option<T>> + Send + Sync + 'static,
) -> Result<Value> {
    Ok(call.kernel(vec![call.typed(0, &Utf8)?, text], T::data_type(), move |args| {
        let (documents, (texts, stride), mut scanner) = (args.array(0)?, args.strided(1)?, Scanner::default());
        let (document, text) = (Text::getter(&documents), Text::getter(&texts));
        T::collect(args.rows, |row| {
            let json = document(row).and_then(|document| scanner.scan_first(document).ok());
            json.zip(text(row * stride)).map_or(Ok(None), |((json, _), text)| read(json, text))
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
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']").map(|(name, after)| (Step::Member(name.to_owned(), true), after))?
        } else if let Some(bracketed) = rest.strip_prefix('[') {
            let (index, after) = bracketed.split_once(']')?;
            (if index == "*" { Step::EveryItem } else { Step::Item(index.parse().ok()?) }, after)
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

enum Found<'a> {
    Missing,
    One(Json<'a>),
    Several(Vec<Found<'a>>),
}

/// With `:`, a name ignores case unless it is in quotes, and numbers keep their spelling.
fn extract(json: Json, steps: &[Step], is_colon: bool) -> Option<String> {
    match follow(json, steps, is_colon)? {
        Found::One(value) if is_colon => (!value.is_null()).then(|| value.text().into_owned()),
        Found::One(value) => Some(value.java_text().into_owned()),
        Found::Several(found) if found.is_empty() && !is_colon => None,
        // Spark leaves out the brackets around a lone match.
        Found::Several(found) if found.len() == 1 && !is_colon => Some(found[0].to_json(is_colon).into_owned()),
        several => Some(several.to_json(is_colon).into_owned()),
    }
}

fn follow<'a>(json: Json<'a>, steps: &[Step], is_colon: bool) -> Option<Found<'a>> {
    let Some((step, rest)) = steps.split_first() else { return Some(Found::One(json)) };
    match step {
        Step::Member(name, is_quoted) => {
            let in_any_case = || json.members().find(|(found, _)| rows::same_name(found, name)).map(|(_, value)| value);
            let member = json.get(name).or_else(|| (is_colon && !is_quoted).then(in_any_case)?);
            follow(member.filter(|member| !member.is_null())?, rest, is_colon)
        }
        Step::Item(index) => follow(json.items().nth(*index)?, rest, is_colon),
        Step::EveryItem => (json.kind() == Kind::Array).then(|| {
            let found = json.items().map(|item| follow(item, rest, is_colon));
            let missing = || is_colon.then_some(Found::Missing);
            Found::Several(found.filter_map(|found| found.or_else(missing)).collect())
        }),
    }
}

impl Found<'_> {
    fn to_json(&self, keeps_spelling: bool) -> Cow<'_, str> {
        match self {
            Self::Missing => "null".into(),
            Self::One(value) if keeps_spelling || value.kind() == Kind::String => value.compact().into(),
            Self::One(value) => value.java_text(),
            Self::Several(all) => {
                format!("[{}]", all.iter().map(|found| found.to_json(keeps_spelling)).collect::<Vec<_>>().join(","))
                    .into()
            }
        }
    }
}
