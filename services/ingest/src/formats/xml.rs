//! XML. Each row element is rewritten as a JSON object, and then read as JSON is.

use std::io::{BufReader, Read, Take};

use alluvium_core::{Error, Result};
use alluvium_formats::json::{write_name, write_string};
use indexmap::IndexMap;
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::blocks::{BLOCK_BYTES, MAX_RECORD_BYTES, too_long};
use super::input::{self, Input};
use super::json::{Objects, Separate};
use super::{Cutter, Opening, decoding};
use crate::decode::{Reading, excerpt};

/// Each level may become an object in an array.
const MAX_DEPTH: usize = alluvium_formats::json::MAX_DEPTH / 2;

pub struct Names {
    row_tag: String,
    /// `None` if attributes are left out.
    attribute_prefix: Option<String>,
    value_tag: String,
    null_value: Option<String>,
}

impl Names {
    pub fn new(reading: &Reading) -> Result<Self> {
        let options = &reading.options;
        let prefix = options.text("attributePrefix").unwrap_or("_").to_owned();
        Ok(Self {
            row_tag: options
                .require("rowTag")
                .map_err(|error| error.with_help("it names the element that is a row"))?
                .to_owned(),
            attribute_prefix: (!options.is_on("excludeAttribute")?).then_some(prefix),
            value_tag: reading.spelling.value_tag.clone().unwrap_or_default(),
            null_value: options.text("nullValue").map(str::to_owned),
        })
    }
}

/// An element that is still open, with its attributes and children as JSON.
#[derive(Default)]
struct Element {
    name: String,
    members: IndexMap<String, Vec<String>>,
    text: String,
}

struct Document {
    /// Its limit is set anew for each row.
    reader: quick_xml::Reader<BufReader<Take<Input>>>,
    names: Names,
    buffer: Vec<u8>,
    /// How many elements are open around the rows.
    outer: usize,
    rows: u64,
}

pub fn open(opening: Opening) -> Result<Cutter> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(decoding::text(&opening)?.take(0)));
    reader.config_mut().expand_empty_elements = true;
    let mut document = Document { reader, names: Names::new(&opening.reading)?, buffer: Vec::new(), outer: 0, rows: 0 };
    Ok(Box::new(move || {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while bytes < BLOCK_BYTES {
            let row = document
                .next_row()
                .map_err(|error| error.context(format!("near byte {}", document.reader.buffer_position())));
            let Some(row) = row? else { break };
            bytes += row.len();
            document.rows += 1;
            records.push((document.rows, row));
        }
        if document.rows == 0 {
            opening
                .notes
                .warn(format!("{} has no element `{}`; check `rowTag`", opening.location, document.names.row_tag));
        }
        Ok((!records.is_empty()).then(|| Box::new(Objects(Separate { unit: "row", records })) as _))
    }))
}

impl Document {
    fn next_row(&mut self) -> Result<Option<String>> {
        let mut open: Vec<Element> = Vec::new();
        loop {
            if open.is_empty() {
                self.reader.get_mut().get_mut().set_limit(MAX_RECORD_BYTES as u64);
            }
            self.buffer.clear();
            let event = self.reader.read_event_into(&mut self.buffer);
            if self.reader.get_ref().get_ref().limit() == 0 {
                return Err(too_long("a row"));
            }
            let (is_inside, row_tag) = (!open.is_empty(), self.names.row_tag.as_bytes());
            match (event?, open.last_mut()) {
                (Event::Start(tag), _)
                    if is_inside || tag.name().as_ref() == row_tag || tag.local_name().as_ref() == row_tag =>
                {
                    open.push(self.names.start(&tag)?);
                }
                (Event::Start(_), _) => self.outer += 1,
                (Event::End(_), None) => self.outer = self.outer.saturating_sub(1),
                (Event::End(_), Some(element)) => {
                    let element = std::mem::take(element);
                    open.pop();
                    let Some(parent) = open.last_mut() else { return Ok(Some(self.names.json(element, true))) };
                    parent.members.entry(element.name.clone()).or_default().push(self.names.json(element, false));
                }
                (Event::Text(text), Some(element)) => element.text += &to_text(&text)?.replace("\r\n", "\n"),
                (Event::CData(text), Some(element)) => element.text += to_text(&text)?,
                (Event::GeneralRef(reference), Some(element)) => element.text += &resolve(&reference)?,
                (Event::Eof, None) if self.outer == 0 => return Ok(None),
                (Event::Eof, _) => return Err(Error::failed("the XML ends before its elements are closed")),
                _ => {}
            }
            if open.len() > MAX_DEPTH {
                return Err(Error::failed(format!("a row nests more than {MAX_DEPTH} levels deep")));
            }
        }
    }
}

fn to_text(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|_| input::undecodable("an element"))
}

/// Entities that a document defines for itself are never expanded.
fn resolve(reference: &BytesRef) -> Result<String> {
    let name = to_text(reference)?;
    let known = reference.resolve_char_ref()?.map(String::from);
    let known = known.or_else(|| quick_xml::escape::resolve_predefined_entity(name).map(str::to_owned));
    known.ok_or_else(|| Error::failed(format!("the entity `&{};` is not one of XML's own", excerpt(name))))
}

impl Names {
    fn start(&self, tag: &BytesStart) -> Result<Element> {
        let mut element = Element { name: to_text(tag.name().as_ref())?.to_owned(), ..Element::default() };
        let Some(prefix) = &self.attribute_prefix else { return Ok(element) };
        for attribute in tag.attributes() {
            let attribute = attribute?;
            let name = to_text(attribute.key.as_ref())?;
            if attribute.key.as_namespace_binding().is_none() && name != "xsi:nil" {
                let value = self.scalar(&quick_xml::escape::unescape(to_text(&attribute.value)?)?);
                element.members.entry(format!("{prefix}{name}")).or_default().push(value);
            }
        }
        Ok(element)
    }

    fn scalar(&self, text: &str) -> String {
        let mut json = String::new();
        match text.trim() {
            text if text.is_empty() || self.null_value.as_deref() == Some(text) => json.push_str("null"),
            text => write_string(&mut json, text),
        }
        json
    }

    fn json(&self, mut element: Element, is_row: bool) -> String {
        if element.members.is_empty() && !is_row {
            return self.scalar(&element.text);
        } else if !element.text.trim().is_empty() {
            element.members.entry(self.value_tag.clone()).or_default().push(self.scalar(&element.text));
        }
        let mut json = "{".to_owned();
        for (name, values) in &element.members {
            write_name(&mut json, name);
            match &values[..] {
                [only] => json.push_str(only),
                _ => json.extend(["[", &values.join(","), "]"]),
            }
        }
        json + "}"
    }
}
