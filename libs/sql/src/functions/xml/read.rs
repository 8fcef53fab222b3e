//! `from_xml` and `schema_of_xml`.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::{Result, rows};
use alluvium_formats::columns::{Column, Fitted, Spelling};
use alluvium_formats::variant::Tree;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::Fields;
use indexmap::IndexMap;

use super::element::{Content, Element, local_name};
use super::{Names, options};
use crate::Value;
use crate::functions::Call;
use crate::functions::documents::Target;
use crate::functions::options::{Options, sample};
use crate::functions::schemas::{common_type, decimal_type, settled, sql_of_type, struct_of};

/// What a value is read from.
#[derive(Clone, Copy)]
enum Source<'a> {
    /// An attribute, or text that stands beside attributes or elements.
    Text(&'a str),
    Element(&'a Element),
}

struct Reader {
    names: Names,
    takes_attributes: bool,
    drops_prefixes: bool,
    trims: bool,
    /// The field for the elements that have none of their own.
    wildcard: String,
    spelling: Spelling,
}

impl Reader {
    fn new(call: &Call, options: &Options, names: Names) -> Result<Self> {
        Ok(Self {
            names,
            takes_attributes: !options.flag("excludeAttribute", false)?,
            drops_prefixes: options.flag("ignoreNamespace", false)?,
            trims: options.flag("ignoreSurroundingSpaces", true)?,
            wildcard: options.get("wildcardColName").unwrap_or("xs_any").to_owned(),
            spelling: options.spelling(call.env.zone)?,
        })
    }

    /// Attributes, elements and pieces of text, each under the name that it has as a field.
    fn members<'a>(&'a self, source: Source<'a>) -> Vec<(Cow<'a, str>, Source<'a>)> {
        let Source::Element(element) = source else { return vec![(Cow::from(&self.names.value_tag), source)] };
        let short = |name: &'a str| if self.drops_prefixes { local_name(name) } else { name };
        let attributes = element.attributes.iter().filter(|_| self.takes_attributes).map(|(name, value)| {
            (format!("{}{}", self.names.attribute_prefix, short(name)).into(), Source::Text(value))
        });
        let content = element.content.iter().filter_map(|content| match content {
            Content::Element(child) => Some((short(&child.name).into(), Source::Element(child))),
            Content::Text(text) if !text.trim_ascii().is_empty() => {
                Some((Cow::from(&self.names.value_tag), Source::Text(text)))
            }
            _ => None,
        });
        attributes.chain(content).collect()
    }

    fn grouped<'a>(&'a self, source: Source<'a>) -> IndexMap<Cow<'a, str>, Vec<Source<'a>>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        self.members(source).into_iter().for_each(|(name, source)| groups.entry(name).or_default().push(source));
        groups
    }

    /// The text, unless there are elements in it.
    fn text<'a>(&self, source: Source<'a>) -> Option<&'a str> {
        let text = match source {
            Source::Text(text) => text,
            Source::Element(element) => element.only_text()?,
        };
        Some(if self.trims { text.trim_ascii() } else { text })
    }

    /// The text, if there is nothing else.
    fn leaf<'a>(&self, source: Source<'a>) -> Option<&'a str> {
        let has_attributes = matches!(source, Source::Element(element) if !element.attributes.is_empty());
        self.text(source).filter(|_| !(has_attributes && self.takes_attributes))
    }

    fn is_null(&self, text: &str) -> bool {
        self.names.null.as_deref() == Some(text)
    }

    /// A value that does not fit is NULL, and takes nothing around it along.
    fn push(&self, column: &mut Column, source: Source) -> Fitted {
        let (data_type, text) = (column.data_type().clone(), self.text(source));
        let fitted = match (&data_type, text, source) {
            _ if rows::is_variant(&data_type) => column.push_variant(self.variant(source)),
            (Struct(fields), ..) => self.push_struct(column, fields, source),
            (List(_), ..) => column.push_items([source], |items, item| self.push(items, item)),
            (Map(..), ..) => match self.leaf(source) {
                Some("") => column.push_missing(),
                Some(_) => column.push_misfit(),
                None => column.push_entries(self.grouped(source), |values, all| self.push_all(values, &all)),
            },
            (_, Some(text), _) if self.is_null(text) || (text.is_empty() && data_type != Utf8) => column.push_missing(),
            (Utf8, None, Source::Element(element)) => {
                let mut text = String::new();
                element.write_content(&mut text);
                column.push_exact_text(if self.trims { text.trim_ascii() } else { &text })
            }
            (Boolean, Some("1"), _) => column.push_exact_text("true"),
            (Boolean, Some("0"), _) => column.push_exact_text("false"),
            (Float32 | Float64, Some(text), _) => column.push_exact_text(&text.replace(',', "")),
            (Date32, Some(text), _) if self.spelling.plain_date(text).is_none() => column.push_misfit(),
            (Binary, ..) | (_, None, _) => column.push_misfit(),
            (_, Some(text), _) => column.push_exact_text(text),
        };
        fitted.min(Fitted::Partly)
    }

    /// An array takes all that have one name, and any other type the last of them.
    fn push_all(&self, column: &mut Column, sources: &[Source]) -> Fitted {
        match (sources.last(), column.data_type()) {
            (None, _) => column.push_missing(),
            (_, List(_)) => column.push_items(sources, |items, item| self.push(items, *item)),
            (Some(last), _) => self.push(column, *last),
        }
    }

    fn push_struct(&self, column: &mut Column, fields: &Fields, source: Source) -> Fitted {
        let mut sources = vec![Vec::new(); fields.len()];
        for (name, member) in self.members(source) {
            let wildcard = || fields.find(&self.wildcard).filter(|_| matches!(member, Source::Element(_)));
            if let Some(index) = rows::position(fields, &name).or_else(|| Some(wildcard()?.0)) {
                sources[index].push(member);
            }
        }
        column.push_fields(|index, field| self.push_all(field, &sources[index]))
    }

    fn variant<'a>(&'a self, source: Source<'a>) -> Tree<'a> {
        let Some(text) = self.leaf(source) else {
            let member = |(name, all): (_, Vec<_>)| match all[..] {
                [only] => (name, self.variant(only)),
                _ => (name, Tree::Array(all.into_iter().map(|item| self.variant(item)).collect())),
            };
            return Tree::Object(self.grouped(source).into_iter().map(member).collect());
        };
        match self.spelling.boolean(text) {
            _ if text.is_empty() || self.is_null(text) => Tree::NULL,
            Some(truth) => Tree::Scalar(truth.into()),
            None => Tree::exact(&text.replace(',', "")).unwrap_or(Tree::Text(text.into())),
        }
    }

    fn struct_type(&self, source: Source, scalar: &dyn Fn(&str) -> DataType) -> DataType {
        let type_of = |source: &Source| match self.leaf(*source) {
            Some(text) if text.is_empty() || self.is_null(text) => Null,
            Some(text) => scalar(text),
            None => self.struct_type(*source, scalar),
        };
        let groups = self.grouped(source);
        let members = groups.iter().map(|(name, all)| {
            let common = all.iter().map(type_of).fold(Null, |a, b| self.common_type(a, b));
            (name.as_ref(), if all.len() > 1 { rows::list(common) } else { common })
        });
        struct_of(members, |first, _| first)
    }

    /// A lone value may be one of an array, and plain text that of a struct.
    fn common_type(&self, a: DataType, b: DataType) -> DataType {
        let item = |data_type: DataType| if let List(item) = data_type { item.data_type().clone() } else { data_type };
        match (a, b) {
            (Null, other) | (other, Null) => other,
            (a @ List(_), b) | (b, a @ List(_)) => rows::list(self.common_type(item(a), item(b))),
            (Struct(a), Struct(b)) => {
                let members = a.iter().chain(&b).map(|field| (field.name().as_str(), field.data_type().clone()));
                struct_of(members, |a, b| self.common_type(a, b))
            }
            (Struct(fields), scalar) | (scalar, Struct(fields)) if fields.find(&self.names.value_tag).is_some() => {
                self.common_type(Struct(fields), Struct(vec![rows::field(&self.names.value_tag, scalar)].into()))
            }
            (a, b) => common_type(a, b, &Utf8),
        }
    }
}

pub(super) fn from_xml(call: Call) -> Result<Value> {
    let (options, names) = options(&call, 2)?;
    let (target, reader) = (Target::new(&call, &options)?, Arc::new(Reader::new(&call, &options, names)?));
    if !matches!(target.parsed, Struct(_)) {
        return Err(call.error("needs a struct or a variant as its schema"));
    }
    let is_single_variant = target.is_single_variant;
    target.read(&call, options, reader.spelling.clone(), move || {
        let reader = reader.clone();
        move |column: &mut Column, text: &str| {
            let root = Element::parse(text, false).ok()?;
            let push = |_, column: &mut Column| reader.push(column, Source::Element(&root));
            Some(if is_single_variant { column.push_fields(push) } else { push(0, column) })
        }
    })
}

pub(super) fn schema_of_xml(call: Call) -> Result<Value> {
    let (text, (options, names)) = (sample(&call)?, options(&call, 1)?);
    let (reader, infers) = (Reader::new(&call, &options, names)?, options.flag("inferSchema", true)?);
    let (decimals, dates) = (options.flag("prefersDecimal", false)?, options.flag("preferDate", true)?);
    let scalar = |text: &str| match decimal_type(text).filter(|_| decimals) {
        _ if !infers => Utf8,
        _ if text.parse::<i64>().is_ok() => Int64,
        Some(decimal) => decimal,
        _ if alluvium_formats::columns::Digits::of(text).is_some() => Float64,
        _ if reader.spelling.boolean(text).is_some() => Boolean,
        _ if dates && reader.spelling.plain_date(text).is_some() => Date32,
        _ if reader.spelling.is_timestamp(text) => rows::timestamp(),
        _ => Utf8,
    };
    let data_type = match Element::parse(&text, false) {
        Ok(root) => settled(&reader.struct_type(Source::Element(&root), &scalar), false),
        Err(error) if options.fails_fast()? => return Err(call.error(format!("needs XML, but {}", error.message))),
        Err(_) => {
            let name = options.get("columnNameOfCorruptRecord").unwrap_or(rows::CORRUPT_RECORD);
            Some(Struct(vec![rows::field(name, Utf8)].into()))
        }
    };
    Ok(Value::literal(sql_of_type(&data_type.unwrap_or(Struct(Fields::empty())), "STRUCT").as_str()))
}
