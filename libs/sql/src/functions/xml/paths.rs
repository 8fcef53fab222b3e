//! XPath 1.0. As in Spark, a name in a path matches an element of that name in any namespace.

use alluvium_core::{Error, Result};
use alluvium_formats::json::excerpt;
use arrow::datatypes::DataType;
use sxd_document::{Package, dom};
use sxd_xpath::context::Evaluation;
use sxd_xpath::function::{self, Args};
use sxd_xpath::nodeset::{Node, Nodeset};
use sxd_xpath::{Context, Factory, Value as Found, XPath};

use super::element::{Content, Element, local_name};
use crate::functions::Call;
use crate::lift::{In, Items, Out, Text};
use crate::{Value, kernel};

const MAX_PATH_BYTES: usize = 2000;
const MAX_BRACKETS: usize = 100;

fn compile(path: &str) -> Result<XPath> {
    if path.len() > MAX_PATH_BYTES || path.matches(['(', '[']).count() > MAX_BRACKETS {
        return Err(Error::invalid(format!("an XPath may have {MAX_PATH_BYTES} bytes and {MAX_BRACKETS} brackets")));
    }
    let compiled = Factory::new().build(&with_differs(path.trim())).ok().flatten();
    compiled.ok_or_else(|| Error::invalid(format!("`{}` is not an XPath", excerpt(path))))
}

/// The library takes `a != b` for `not(a = b)`, which is wrong for no nodes and for several. So it becomes a call of [`Differs`].
fn with_differs(mut path: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || !c.is_ascii() || "_-.".contains(c);
    // Where in `out` the comparison starts and whether its call is open, and the same for each bracket around it.
    let (mut out, mut start, mut is_open, mut outer) = (String::new(), 0, false, Vec::new());
    let mut follows_operand = false;
    while let Some(first) = path.chars().next() {
        let length = match first {
            '"' | '\'' => path[1..].find(first).map_or(path.len(), |end| end + 2),
            '!' | '<' | '>' if path[1..].starts_with('=') => 2,
            _ if first != '-' && is_in_word(first) => path.find(|c| !is_in_word(c)).unwrap_or(path.len()),
            _ => 1,
        };
        let token;
        (token, path) = path.split_at(length);
        let separates = token == "," || (follows_operand && matches!(token, "and" | "or"));
        if (separates || matches!(token, ")" | "]" | "=" | "!=")) && std::mem::take(&mut is_open) {
            out.push(')');
        }
        out.push_str(if token == "!=" { "," } else { token });
        match token {
            "!=" => {
                out.insert_str(start, " differs(");
                is_open = true;
            }
            "(" | "[" => outer.push((std::mem::replace(&mut start, out.len()), std::mem::take(&mut is_open))),
            ")" | "]" => (start, is_open) = outer.pop().unwrap_or_default(),
            _ if separates => start = out.len(),
            _ => {}
        }
        follows_operand = match first {
            ')' | ']' | '"' | '\'' => true,
            _ if first.is_ascii_whitespace() => follows_operand,
            // After an operand, a word or a star is an operator.
            _ => !follows_operand && (first == '*' || (first != '-' && is_in_word(first))),
        };
    }
    out.trim_start().to_owned() + if is_open { ")" } else { "" }
}

struct Differs;

impl function::Function for Differs {
    fn evaluate<'c, 'd>(&self, _: &Evaluation<'c, 'd>, args: Vec<Found<'d>>) -> Result<Found<'d>, function::Error> {
        let args = Args(args);
        args.exactly(2)?;
        let has = |test: fn(&Found) -> bool| args.0.iter().any(test);
        let [left, right] = [&args.0[0], &args.0[1]].map(|side| match side {
            Found::Nodeset(nodes) => nodes.iter().map(|node| node.string_value().into()).collect(),
            other => vec![other.clone()],
        });
        let any_pair = |test: fn(&Found, &Found) -> bool| left.iter().any(|a| right.iter().any(|b| test(a, b)));
        Ok(Found::Boolean(if has(|side| matches!(side, Found::Boolean(_))) {
            args.0[0].boolean() != args.0[1].boolean()
        } else if has(|side| matches!(side, Found::Number(_))) {
            any_pair(|a, b| number(a) != number(b))
        } else {
            any_pair(|a, b| a.string() != b.string())
        }))
    }
}

pub(super) fn evaluate<T: Out + 'static>(call: &Call, read: fn(Found) -> Result<T>) -> Result<Value> {
    let path = call.constant::<Option<Text>, _>(1, |path| path.unwrap_or_default().to_owned())?;
    if path.is_empty() {
        return Value::null(&T::data_type());
    }
    compile(&path)?;
    Ok(kernel(call.name, path.clone(), vec![call.typed(0, &DataType::Utf8)?], T::data_type(), move |args| {
        let (texts, compiled) = (args.array(0)?, compile(&path)?);
        T::collect(args.rows, |row| {
            let Some(text) = Text::getter(&texts)(row).filter(|text| !text.is_empty()) else { return Ok(None) };
            let root = Element::parse(text, true).map_err(|error| {
                Error::failed(format!("the text `{}` is not XML: {}", excerpt(text), error.message))
            })?;
            let package = Package::new();
            let document = package.as_document();
            document.root().append_child(copy(document, &root));
            let found = compiled.evaluate(&context(&path), document.root());
            read(found.map_err(|error| Error::failed(format!("the XPath `{}` fails: {error}", excerpt(&path))))?)
                .map(Some)
        })
    }))
}

fn context<'d>(path: &str) -> Context<'d> {
    let mut context = Context::new();
    context.set_function("differs", Differs);
    context.set_function("name", Own::Name);
    context.set_function("number", Own::Number);
    context.set_function("sum", Own::Sum);
    // The library panics on a prefix that it has not been given. With one, a name matches nothing.
    for (colon, _) in path.match_indices(':') {
        let word = path[..colon].char_indices().rev().take_while(|(_, c)| !" /:([@".contains(*c));
        word.for_each(|(start, _)| context.set_namespace(&path[start..colon], "none"));
    }
    context
}

fn copy<'d>(document: dom::Document<'d>, element: &Element) -> dom::Element<'d> {
    let prefix = |name| str::rsplit_once(name, ':').map(|(prefix, _)| prefix);
    let made = document.create_element(local_name(&element.name));
    made.set_preferred_prefix(prefix(&element.name));
    for (name, value) in element.attributes.iter().filter(|(name, _)| name != "xmlns" && !name.starts_with("xmlns:")) {
        made.set_attribute_value(local_name(name), value).set_preferred_prefix(prefix(name));
    }
    for content in &element.content {
        match content {
            Content::Element(child) => made.append_child(copy(document, child)),
            Content::Text(text) => made.append_child(document.create_text(text)),
            Content::Comment(text) => made.append_child(document.create_comment(text)),
        }
    }
    made
}

/// The functions for which the library has other answers.
enum Own {
    Name,
    Number,
    Sum,
}

impl function::Function for Own {
    fn evaluate<'c, 'd>(
        &self,
        context: &Evaluation<'c, 'd>,
        args: Vec<Found<'d>>,
    ) -> Result<Found<'d>, function::Error> {
        let mut args = Args(args);
        if args.is_empty() && !matches!(self, Self::Sum) {
            let mut here = Nodeset::new();
            here.add(context.node);
            args.0.push(here.into());
        }
        args.exactly(1)?;
        Ok(match self {
            Self::Number => number(&args.0[0]).into(),
            Self::Sum => args
                .pop_nodeset()?
                .document_order()
                .iter()
                .fold(0.0, |sum, node| sum + parse_number(&node.string_value()))
                .into(),
            Self::Name => {
                let node = args.pop_nodeset()?.document_order_first();
                let prefix = match node {
                    Some(Node::Element(element)) => element.preferred_prefix(),
                    Some(Node::Attribute(attribute)) => attribute.preferred_prefix(),
                    _ => None,
                };
                let local = node.and_then(|node| node.expanded_name()).map_or("", |name| name.local_part());
                prefix.map_or(local.to_owned(), |prefix| format!("{prefix}:{local}")).into()
            }
        })
    }
}

/// XPath's numbers have neither a plus sign nor an exponent.
fn parse_number(text: &str) -> f64 {
    let is_plain = |text: &&str| text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'));
    Some(text.trim_ascii()).filter(is_plain).and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

pub(super) fn number(found: &Found) -> f64 {
    match found {
        Found::Boolean(_) | Found::Number(_) => found.number(),
        _ => parse_number(&found.string()),
    }
}

pub(super) fn text(found: Found) -> Result<String> {
    Ok(if found == 0.0 { "0".to_owned() } else { found.into_string() })
}

/// What is not a number is 0.
pub(super) fn integer(call: &Call, to: &DataType) -> Result<Value> {
    call.env
        .cast(evaluate(call, |found| Ok(Some(number(&found)).filter(|number| !number.is_nan()).unwrap_or(0.0)))?, to)
}

/// An element has no text of its own, and gives NULL.
pub(super) fn texts(found: Found) -> Result<Items<String>> {
    let Found::Nodeset(nodes) = found else {
        return Err(Error::failed("the path gives a single value, and no nodes").with_help("use xpath_string"));
    };
    let text = |node: Node| (!matches!(node, Node::Element(_) | Node::Root(_))).then(|| node.string_value());
    Ok(Items(nodes.document_order().into_iter().map(text).collect()))
}
