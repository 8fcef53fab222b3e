//! `to_xml`.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::json::{Json, Kind, Scanner, excerpt};
use alluvium_formats::limits::check_size;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::element::is_name;
use super::{Names, options};
use crate::cast::variant;
use crate::functions::Call;
use crate::functions::options::is_interval;
use crate::functions::serialise::Style;
use crate::lift::{In, Out, Text};
use crate::lists::Lists;
use crate::{Value, kernel};

/// One value, with its scalars as text.
enum Item {
    Null,
    Text(String),
    Repeated(Vec<Item>),
    Members(Vec<(String, Item)>),
}

type Items = Box<dyn Fn(usize) -> Item>;

fn items(values: &ArrayRef, style: &Style) -> Result<Items> {
    let item: Items = match values.data_type() {
        data_type if rows::is_variant(data_type) => {
            let texts = variant::as_text(values, style.zone)?;
            Box::new(move |row| {
                Scanner::default().scan(texts.as_string::<i32>().value(row)).map_or(Item::Null, of_json)
            })
        }
        Struct(fields) => {
            let columns = values.as_struct().columns().iter().map(|column| items(column, style));
            let members: Vec<_> = fields.iter().cloned().zip(columns.collect::<Result<Vec<_>>>()?).collect();
            Box::new(move |row| {
                Item::Members(members.iter().map(|(field, item)| (field.name().clone(), item(row))).collect())
            })
        }
        List(_) => {
            let (lists, item) = (Lists::new(values), items(values.as_list::<i32>().values(), style)?);
            Box::new(move |row| Item::Repeated(lists.get(row).unwrap_or_default().map(&item).collect()))
        }
        Map(..) => {
            let (lists, map) = (Lists::new(values), values.as_map());
            let (keys, item) = (style.texts(map.keys())?, items(map.values(), style)?);
            let member = move |index| (keys.as_string::<i32>().value(index).to_owned(), item(index));
            Box::new(move |row| Item::Members(lists.get(row).unwrap_or_default().map(&member).collect()))
        }
        _ => {
            let texts = style.texts(values)?;
            Box::new(move |row| Text::getter(&texts)(row).map_or(Item::Null, |text| Item::Text(text.to_owned())))
        }
    };
    let Some(nulls) = values.logical_nulls() else { return Ok(item) };
    Ok(Box::new(move |row| if nulls.is_null(row) { Item::Null } else { item(row) }))
}

fn of_json(json: Json) -> Item {
    match json.kind() {
        Kind::Array => Item::Repeated(json.items().map(of_json).collect()),
        Kind::Object | Kind::Null => {
            Item::Members(json.members().map(|(name, value)| (name.into(), of_json(value))).collect())
        }
        _ => Item::Text(json.text().into()),
    }
}

struct Writer {
    names: Names,
    indent: String,
    /// The name for the items of an array that is itself in an array.
    item_name: String,
    checks_names: bool,
}

impl Writer {
    fn text<'a>(&'a self, item: &'a Item) -> Option<&'a str> {
        match item {
            Item::Text(text) => Some(text),
            Item::Null => self.names.null.as_deref(),
            _ => None,
        }
    }

    fn name<'a>(&self, name: &'a str) -> Result<&'a str> {
        let refused = || Error::failed(format!("`{}` cannot be a name in XML", excerpt(name)));
        (!self.checks_names || is_name(name)).then_some(name).ok_or_else(refused)
    }

    fn start_line(&self, depth: usize, out: &mut String) {
        if !self.indent.is_empty() && !out.is_empty() {
            out.extend(["\n", &self.indent.repeat(depth)]);
        }
    }

    /// Writes an element for each value.
    fn write(&self, name: &str, item: &Item, depth: usize, out: &mut String) -> Result<()> {
        match item {
            Item::Null if self.names.null.is_none() => Ok(()),
            Item::Repeated(items) => items.iter().try_for_each(|item| match item {
                Item::Repeated(_) => self.element(name, [(self.item_name.as_str(), item)], depth, out),
                _ => self.write(name, item, depth, out),
            }),
            Item::Members(members) => {
                self.element(name, members.iter().map(|(name, item)| (&**name, item)), depth, out)
            }
            _ => self.element(name, [(self.names.value_tag.as_str(), item)], depth, out),
        }
    }

    fn element<'a>(
        &self,
        name: &str,
        members: impl IntoIterator<Item = (&'a str, &'a Item)>,
        depth: usize,
        out: &mut String,
    ) -> Result<()> {
        let (prefix, value_tag) = (self.names.attribute_prefix.as_str(), self.names.value_tag.as_str());
        let is_attribute = |(name, _): &(&str, _)| !prefix.is_empty() && name.starts_with(prefix) && *name != value_tag;
        let (attributes, content): (Vec<_>, Vec<_>) = members.into_iter().partition(is_attribute);
        self.start_line(depth, out);
        out.extend(["<", self.name(name)?]);
        for (name, item) in attributes {
            if let Some(text) = self.text(item) {
                out.extend([" ", self.name(&name[prefix.len()..])?, "=\"", &escaped(text, true), "\""]);
            } else if !matches!(item, Item::Null) {
                return Err(Error::failed(format!("the attribute `{}` is not a single value", excerpt(name))));
            }
        }
        out.push('>');
        let (start, mut ends_in_text) = (out.len(), false);
        for (name, item) in content {
            let before = out.len();
            match self.text(item).filter(|_| name == value_tag) {
                Some(text) => {
                    out.push_str(&escaped(text, false));
                    ends_in_text = true;
                }
                None => self.write(name, item, depth + 1, out).map(|()| ends_in_text &= out.len() == before)?,
            }
        }
        if !ends_in_text && out.len() == start {
            out.insert(start - 1, '/');
            return Ok(());
        } else if !ends_in_text {
            self.start_line(depth, out);
        }
        out.extend(["</", name, ">"]);
        check_size(out.len())
    }
}

fn escaped(text: &str, is_attribute: bool) -> String {
    let mut out = String::with_capacity(text.len());
    for next in text.chars() {
        match next {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' if !is_attribute && out.ends_with("]]") => out.push_str("&gt;"),
            '"' if is_attribute => out.push_str("&quot;"),
            '\t' | '\n' if !is_attribute => out.push(next),
            ..' ' => out.push_str(&format!("&#x{:x};", u32::from(next))),
            _ => out.push(next),
        }
    }
    out
}

pub(super) fn to_xml(call: Call) -> Result<Value> {
    match call.type_of(0) {
        Null => return Value::null(&Utf8),
        data_type if rows::holds(data_type, &is_interval) => return Err(call.error("cannot write an interval")),
        DataType::Struct(_) => {}
        _ => return Err(call.mismatch(0, "a struct or a variant")),
    }
    let (options, names) = options(&call, 1)?;
    let text = |name, default| options.get(name).unwrap_or(default).to_owned();
    let (style, row_tag, checks_names) =
        (Style::new(&call, &options)?, text("rowTag", "ROW"), options.flag("validateName", true)?);
    let writer =
        Writer { names, indent: text("indent", "    "), item_name: text("arrayElementName", "item"), checks_names };
    Ok(kernel(call.name, (options, style.zone), vec![call.arg(0)], Utf8, move |args| {
        let values = args.array(0)?;
        let item = items(&values, &style)?;
        String::collect(args.rows, |row| {
            let mut out = String::new();
            writer.write(&row_tag, &item(row), 0, &mut out)?;
            out.push_str(if writer.indent.is_empty() { "\n" } else { "" });
            Ok(values.is_valid(row).then_some(out))
        })
    }))
}
