//! Type names and DDL schemas, such as `id BIGINT, tags ARRAY<STRING>`.

use alluvium_core::{Error, Result, did_you_mean, rows};
use arrow::datatypes::{DataType, Field};

use crate::lexer::Token;
use crate::{Facet, Parser, Unit};

const NAMES: &[&str] = &[
    "ARRAY",
    "BIGINT",
    "BINARY",
    "BOOLEAN",
    "DATE",
    "DECIMAL",
    "DOUBLE",
    "FLOAT",
    "INT",
    "INTEGER",
    "MAP",
    "SMALLINT",
    "STRING",
    "STRUCT",
    "TIME",
    "TIMESTAMP",
    "TIMESTAMP_NTZ",
    "TINYINT",
    "VARCHAR",
    "VARIANT",
];

/// A type, or a list of columns, which is a struct.
pub fn parse_type(text: &str) -> Result<DataType> {
    let text = unwrapped(text);
    Parser::fragment("type", text, Parser::data_type).or_else(|as_type| {
        let starts_as_type =
            ["array<", "map<", "struct<"].iter().any(|name| text.trim().to_lowercase().starts_with(name));
        if starts_as_type { Err(detach(as_type, text)) } else { Ok(DataType::Struct(parse_schema(text)?.into())) }
    })
}

/// A list of columns, with or without `STRUCT<>` around it.
pub fn parse_schema(text: &str) -> Result<Vec<Field>> {
    let text = unwrapped(text);
    let columns = |p: &mut Parser| match p.is("STRUCT <").then(|| p.data_type()).transpose()? {
        Some(DataType::Struct(fields)) => Ok(fields.iter().map(|field| field.as_ref().clone()).collect()),
        _ => p.list(Parser::struct_field),
    };
    Parser::fragment("schema", text, columns).map_err(|error| detach(error, text))
}

/// Schemas are often written in Python's triple quotes, which leave one pair in the string.
fn unwrapped(text: &str) -> &str {
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text)
}

/// The text came out of a string, so the place to show is the string's, which the caller knows.
fn detach(error: Error, text: &str) -> Error {
    let shown: String = text.chars().take(200).collect();
    Error::invalid(format!("in the schema `{shown}`: {}", error.message)).or_help(error.help.clone())
}

impl Parser {
    pub fn data_type(&mut self) -> Result<DataType> {
        Ok(self.full_type()?.0)
    }

    pub fn full_type(&mut self) -> Result<(DataType, Facet)> {
        let (start, mut facet) = (self.here(), Facet::Plain);
        let Token::Word(word) = self.peek(0).clone() else { return self.expected("a type") };
        self.advance();
        let size = |p: &mut Self| p.after("(", |p| p.integer().and_then(|size| p.expect(")").map(|()| size)));
        let data_type = match word.to_uppercase().as_str() {
            "BOOLEAN" | "BOOL" => DataType::Boolean,
            "TINYINT" | "BYTE" => DataType::Int8,
            "SMALLINT" | "SHORT" => DataType::Int16,
            "INT" | "INTEGER" => DataType::Int32,
            "BIGINT" | "LONG" => DataType::Int64,
            "FLOAT" | "REAL" => DataType::Float32,
            "DOUBLE" => DataType::Float64,
            "DATE" => DataType::Date32,
            "TIMESTAMP" if self.eat("WITHOUT TIME ZONE") => rows::TIMESTAMP_NTZ,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => {
                self.eat("WITH LOCAL TIME ZONE");
                rows::timestamp()
            }
            "TIMESTAMP_NTZ" => rows::TIMESTAMP_NTZ,
            "BINARY" => DataType::Binary,
            "VOID" => DataType::Null,
            "STRING" => DataType::Utf8,
            "VARCHAR" | "CHAR" | "CHARACTER" => {
                let length = size(self)?.filter(|_| !word.eq_ignore_ascii_case("VARCHAR"));
                facet = length.and_then(|length| length.try_into().ok()).map_or(Facet::Plain, Facet::Char);
                DataType::Utf8
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "INTERVAL" => {
                facet = self.interval_units()?;
                match facet {
                    Facet::Units(Unit::Year | Unit::Month, _) => rows::YEAR_MONTH,
                    Facet::Units(..) => rows::DAY_TIME,
                    _ => rows::CALENDAR_INTERVAL,
                }
            }
            "ARRAY" => {
                let (item, inner) = self.angled(Self::full_type)?;
                facet = Facet::of_parts(vec![inner]);
                rows::list(item)
            }
            "MAP" => {
                let (key, value) =
                    self.angled(|p| Ok((p.full_type()?, p.expect(",").and_then(|()| p.full_type())?)))?;
                facet = Facet::of_parts(vec![key.1, value.1]);
                rows::map(key.0, value.0)
            }
            "STRUCT" if self.eat("<>") => DataType::Struct(Default::default()),
            "STRUCT" => {
                let (fields, facets): (Vec<_>, _) = self.angled(|p| p.list(Self::full_field))?.into_iter().unzip();
                facet = Facet::of_parts(facets);
                DataType::Struct(fields.into())
            }
            "VARIANT" => rows::variant(),
            "TIME" => {
                facet = match size(self)? {
                    None | Some(6) => Facet::Plain,
                    Some(digits @ 0..6) => Facet::Precision(digits as u8),
                    _ => return Err(self.since(&start).error("a TIME has 0 to 6 digits after the seconds")),
                };
                self.eat("WITHOUT TIME ZONE");
                rows::TIME
            }
            "GEOGRAPHY" | "GEOMETRY" => {
                return Err(start.error(format!("the type {word} is not supported")).with_help("use STRING"));
            }
            _ if crate::Parameters::is_unfilled(&word) => DataType::Utf8,
            _ => return Err(start.error(format!("`{word}` is not a type")).or_help(did_you_mean(&word, NAMES))),
        };
        if data_type == DataType::Utf8 && self.eat("COLLATE") {
            facet = Facet::Collation { name: self.name()?.to_string(), is_explicit: false };
        }
        Ok((data_type, facet))
    }

    fn decimal(&mut self) -> Result<DataType> {
        let start = self.here();
        let sizes = if self.is("(") { self.tuple(Self::integer)? } else { vec![10] };
        match sizes[..] {
            [precision @ 1..=38] => Ok(DataType::Decimal128(precision as u8, 0)),
            [precision @ 1..=38, scale] if (0..=precision).contains(&scale) => {
                Ok(DataType::Decimal128(precision as u8, scale as i8))
            }
            _ => Err(self.since(&start).error("a decimal has 1 to 38 digits, and no more than those after the point")),
        }
    }

    fn interval_units(&mut self) -> Result<Facet> {
        let start = self.here();
        let unit = |p: &mut Self| {
            let units = [Unit::Year, Unit::Month, Unit::Day, Unit::Hour, Unit::Minute, Unit::Second];
            units.into_iter().find(|unit| p.is_at(0, &format!("{unit:?}"))).inspect(|_| drop(p.advance()))
        };
        let Some(first) = unit(self) else { return Ok(Facet::Plain) };
        if !self.eat("TO") {
            return Ok(Facet::Units(first, first));
        }
        let last = unit(self).filter(|last| first < *last && (first <= Unit::Month) == (*last <= Unit::Month));
        last.map(|last| Facet::Units(first, last))
            .ok_or_else(|| self.since(&start).error("no interval has these units"))
    }

    fn angled<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("<")?;
        let parsed = self.nested(parse)?;
        self.expect(">").map(|()| parsed)
    }

    fn struct_field(&mut self) -> Result<Field> {
        Ok(self.full_field()?.0)
    }

    fn full_field(&mut self) -> Result<(Field, Facet)> {
        let name = self.identifier()?;
        self.eat(":");
        let (data_type, facet) = self.full_type()?;
        self.eat("NOT NULL");
        self.after("COMMENT", Self::string)?;
        Ok((rows::field(name, data_type), facet))
    }

    /// `path type` pairs, as in the `schemaHints` option. A path may lead into structs, arrays and maps.
    pub fn schema_hints(text: &str) -> Result<Vec<(Vec<String>, DataType)>> {
        let hint = |p: &mut Parser| {
            let path = p.name()?.parts;
            p.eat(":");
            Ok((path, p.data_type()?))
        };
        Self::fragment("schema", unwrapped(text), |p| p.list(hint)).map_err(|error| detach(error, text))
    }
}
