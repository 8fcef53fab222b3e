//! Type names and DDL schemas, such as `id BIGINT, tags ARRAY<STRING>`.

use alluvium_api::{Error, Result, did_you_mean, rows};
use arrow::datatypes::{DataType, Field};

use super::Parser;
use super::lexer::Token;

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
    "TIMESTAMP",
    "TIMESTAMP_NTZ",
    "TINYINT",
    "VARCHAR",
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
        let start = self.here();
        let Token::Word(word) = self.peek(0).clone() else { return self.expected("a type") };
        self.advance();
        Ok(match word.to_uppercase().as_str() {
            "BOOLEAN" | "BOOL" => DataType::Boolean,
            "TINYINT" | "BYTE" => DataType::Int8,
            "SMALLINT" | "SHORT" => DataType::Int16,
            "INT" | "INTEGER" => DataType::Int32,
            "BIGINT" | "LONG" => DataType::Int64,
            "FLOAT" | "REAL" => DataType::Float32,
            "DOUBLE" => DataType::Float64,
            "DATE" => DataType::Date32,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => rows::timestamp(),
            "TIMESTAMP_NTZ" => rows::TIMESTAMP_NTZ,
            "BINARY" => DataType::Binary,
            "VOID" => DataType::Null,
            "STRING" => DataType::Utf8,
            "VARCHAR" | "CHAR" | "CHARACTER" => {
                self.after("(", |p| p.integer().and_then(|_| p.expect(")")))?;
                DataType::Utf8
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "INTERVAL" => self.interval_type(),
            "ARRAY" => rows::list(self.angled(Self::data_type)?),
            "MAP" => self.angled(|p| {
                let key = p.data_type()?;
                p.expect(",")?;
                Ok(rows::map(key, p.data_type()?))
            })?,
            "STRUCT" => DataType::Struct(self.angled(|p| p.list(Self::struct_field))?.into()),
            "VARIANT" | "TIME" | "GEOGRAPHY" | "GEOMETRY" => {
                return Err(start.error(format!("the type {word} is not supported")).with_help("use STRING"));
            }
            _ if super::Parameters::is_unfilled(&word) => DataType::Utf8,
            _ => return Err(start.error(format!("`{word}` is not a type")).or_help(did_you_mean(&word, NAMES))),
        })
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

    fn interval_type(&mut self) -> DataType {
        let units = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
        let first = self.eat_any(&units);
        if self.eat("TO") {
            self.eat_any(&units);
        }
        match first {
            Some("YEAR" | "MONTH") => rows::YEAR_MONTH,
            Some(_) => rows::DAY_TIME,
            None => rows::CALENDAR_INTERVAL,
        }
    }

    fn angled<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("<")?;
        let parsed = self.nested(parse)?;
        self.expect(">").map(|()| parsed)
    }

    fn struct_field(&mut self) -> Result<Field> {
        let name = self.identifier()?;
        self.eat(":");
        let data_type = self.data_type()?;
        self.eat("NOT NULL");
        self.after("COMMENT", Self::string)?;
        Ok(rows::field(name, data_type))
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
