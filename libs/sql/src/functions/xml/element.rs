//! An XML document as a tree. Nothing outside it is read, and no entity that it defines is expanded.

use alluvium_core::{Error, Result};
use alluvium_formats::json::excerpt;
use quick_xml::escape::{resolve_predefined_entity, unescape};
use quick_xml::events::{BytesStart, Event};

const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub(super) struct Element {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub content: Vec<Content>,
}

pub(super) enum Content {
    Element(Element),
    Text(String),
    Comment(String),
}

pub(super) fn local_name(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

pub(super) fn is_name(name: &str) -> bool {
    let is_start = |c: char| c.is_alphabetic() || c == '_' || c == ':';
    name.starts_with(is_start)
        && name.chars().all(|c| is_start(c) || !c.is_ascii() || matches!(c, '0'..='9' | '-' | '.'))
}

impl Element {
    /// The root. Unless the text must be `whole`, what follows the root is not looked at. Comments are kept only then.
    pub fn parse(text: &str, whole: bool) -> Result<Self> {
        let mut reader = quick_xml::Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let (mut open, mut root) = (Vec::<Self>::new(), None);
        loop {
            let depth = open.len();
            match (reader.read_event()?, open.last_mut()) {
                (Event::Start(_), _) if depth >= MAX_DEPTH => {
                    return Err(Error::failed(format!("it nests more than {MAX_DEPTH} levels deep")));
                }
                (Event::Start(tag), _) if root.is_none() => open.push(Self::start(&tag)?),
                (Event::End(_), Some(_)) => match (open.pop().unwrap_or_default(), open.last_mut()) {
                    (element, Some(parent)) => parent.content.push(Content::Element(element)),
                    (element, None) if whole => root = Some(element),
                    (element, None) => return Ok(element),
                },
                (Event::Text(text), Some(element)) => element.add_text(&text.xml10_content()?),
                (Event::CData(text), Some(element)) => element.add_text(&text.xml10_content()?),
                (Event::GeneralRef(reference), Some(element)) => {
                    let (name, character) = (reference.decode()?, reference.resolve_char_ref()?.map(String::from));
                    let unknown =
                        || Error::failed(format!("the entity `&{};` is not one of XML's own", excerpt(&name)));
                    element.add_text(character.as_deref().or(resolve_predefined_entity(&name)).ok_or_else(unknown)?);
                }
                (Event::Comment(text), Some(element)) if whole => {
                    element.content.push(Content::Comment(text.decode()?.into_owned()));
                }
                (Event::Text(text), None) if text.trim_ascii().is_empty() => {}
                (Event::Comment(_) | Event::PI(_), _) | (Event::Decl(_) | Event::DocType(_), None) => {}
                (Event::Eof, _) => return root.ok_or_else(|| Error::failed("it ends too early")),
                _ => return Err(Error::failed("it is not a single element")),
            }
        }
    }

    fn start(tag: &BytesStart) -> Result<Self> {
        let name = |bytes: &[u8]| {
            let name = std::str::from_utf8(bytes).ok().filter(|name| is_name(name));
            name.map(str::to_owned).ok_or_else(|| Error::failed("a name has a character that XML does not allow"))
        };
        let mut element = Self { name: name(tag.name().as_ref())?, ..Self::default() };
        for attribute in tag.attributes() {
            let attribute = attribute?;
            let value = String::from_utf8_lossy(&attribute.value).replace("\r\n", " ").replace(['\t', '\n', '\r'], " ");
            element.attributes.push((name(attribute.key.as_ref())?, unescape(&value)?.into_owned()));
        }
        Ok(element)
    }

    fn add_text(&mut self, more: &str) {
        match self.content.last_mut() {
            Some(Content::Text(text)) => text.push_str(more),
            _ => self.content.push(Content::Text(more.to_owned())),
        }
    }

    /// The text of an element that has no elements in it.
    pub fn only_text(&self) -> Option<&str> {
        match &self.content[..] {
            [] => Some(""),
            [Content::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// What is between the tags, as Spark gives it for a string: without escapes.
    pub fn write_content(&self, out: &mut String) {
        for content in &self.content {
            match content {
                Content::Text(text) => out.push_str(text),
                Content::Element(child) => {
                    out.extend(["<", &child.name]);
                    child.attributes.iter().for_each(|(name, value)| out.extend([" ", name, "=\"", value, "\""]));
                    out.push('>');
                    child.write_content(out);
                    out.extend(["</", &child.name, ">"]);
                }
                Content::Comment(_) => {}
            }
        }
    }
}
