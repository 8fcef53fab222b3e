//! JSON and CSV text to typed values.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::{Error, Result, did_you_mean, rows};
use alluvium_pipeline::options::parse_flag;
use alluvium_pipeline::syntax::{parse_schema, parse_type};
use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::DataType::{self, Struct, Utf8};
use itertools::Itertools;

use super::{Call, Function, function};
use crate::columns::{Column, Fit, Record, Spelling};
use crate::json::{Json, Kind, Scanner};
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] = &[
    function("from_json", 2..=3, from_json),
    function("from_csv", 2..=3, from_csv),
    function("schema_of_json", 1..=1, |c| {
        let (text, mut scanner) = (c.constant_text(0)?, Scanner::default());
        let json = scanner.scan(&text).map_err(|malformed| c.error(format!("needs JSON, but {}", malformed.why)))?;
        Ok(Value::literal(sql_of_type(&type_of(json)).as_str()))
    }),
];

/// A function's last argument: a constant map of strings, whose names ignore case.
#[derive(Debug, Default)]
pub(super) struct Options(BTreeMap<String, String>);

impl Options {
    /// `known` has a space between the names.
    pub fn of(call: &Call, index: usize, known: &str) -> Result<Self> {
        let Some(value) = call.args.get(index) else { return Ok(Self::default()) };
        let map = call.env.cast(value.clone(), &rows::map(Utf8, Utf8)).ok().map(|map| map.constant()).transpose()?;
        let map =
            map.flatten().ok_or_else(|| call.error("takes its options as a constant, like map('name', 'value')"))?;
        let (names, values) = (map.as_map().keys().as_string::<i32>(), map.as_map().values().as_string::<i32>());
        let option = |(name, value): (&str, Option<&str>)| match known
            .split(' ')
            .any(|known| rows::same_name(known, name))
        {
            true => Ok((name.to_lowercase(), value.unwrap_or_default().to_owned())),
            false => Err(call.error(format!("has no option `{name}`")).or_help(did_you_mean(name, known.split(' ')))),
        };
        Ok(Self(names.iter().flatten().zip(values).map(option).collect::<Result<_>>()?))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        self.get(name).map_or(Ok(default), |value| parse_flag(name, value))
    }

    /// The separator, the quote and the escape of CSV.
    pub fn marks(&self) -> Result<[u8; 3]> {
        let mark = |given: Option<&str>, default| match given.map(str::as_bytes) {
            None => Ok(default),
            Some([byte]) => Ok(*byte),
            Some(br"\t") => Ok(b'\t'),
            _ => Err(Error::invalid("a separator, quote or escape must be one ASCII character")),
        };
        Ok([
            mark(self.get("sep").or(self.get("delimiter")), b',')?,
            mark(self.get("quote"), b'"')?,
            mark(self.get("escape"), b'\\')?,
        ])
    }

    fn fails_fast(&self) -> Result<bool> {
        match self.get("mode").unwrap_or("PERMISSIVE").to_uppercase().as_str() {
            "PERMISSIVE" => Ok(false),
            "FAILFAST" => Ok(true),
            other => Err(Error::invalid(format!("the mode `{other}` is not PERMISSIVE or FAILFAST"))),
        }
    }
}

fn schema(call: &Call) -> Result<DataType> {
    let text = call.constant_text(1)?;
    let data_type = parse_type(&text).or_else(|_| parse_schema(&text).map(|fields| Struct(fields.into())))?;
    if data_type.is_nested() {
        Ok(rows::canonical(&data_type))
    } else {
        Err(call.error("needs a struct, array or map as its schema"))
    }
}

fn malformed(text: &str) -> Error {
    Error::failed(format!(
        "the text `{}` does not fit the schema",
        &text[..text.floor_char_boundary(200)].escape_debug()
    ))
    .with_help("without the mode FAILFAST, what does not fit is NULL")
}

fn from_json(call: Call) -> Result<Value> {
    let known = "mode dateFormat timestampFormat timeZone multiLine primitivesAsString";
    let (returns, options) = (schema(&call)?, Options::of(&call, 2, known)?);
    let spelling = Arc::new(Spelling::new(Fit::Spark, call.env.zone, |name| options.get(name))?);
    let fails_fast = options.fails_fast()?;
    Column::new(&returns, &spelling, 0)?;
    let item = if let DataType::List(item) = &returns {
        Some(item.data_type())
    } else {
        rows::map_types(&returns).map(|types| types.1)
    };
    let (is_struct, has_structs) = (item.is_none(), matches!(item, Some(Struct(_))));
    let takes_lone_object = has_structs && matches!(returns, DataType::List(_));
    Ok(kernel(call.name, (options, call.env.zone), vec![call.typed(0, &Utf8)?], returns.clone(), move |args| {
        let (mut column, mut scanner) = (Column::new(&returns, &spelling, args.rows)?, Scanner::default());
        let mut is_lost = Vec::new();
        for text in args.array(0)?.as_string::<i32>() {
            let text = text.unwrap_or_default().trim();
            let wrapped = (takes_lone_object && text.starts_with('{')).then(|| format!("[{text}]"));
            let scanned = scanner.scan_first(wrapped.as_deref().unwrap_or(text)).ok();
            let fits = match scanned.filter(|(json, _)| !is_struct || json.kind() == Kind::Object) {
                Some((json, _)) => column.push_json(json).is_none(),
                None => {
                    // A broken text gives a struct of NULLs, and only a blank one gives NULL.
                    match scanner.scan("{}") {
                        Ok(empty) if is_struct && !text.is_empty() => drop(column.push_json(empty)),
                        _ => column.push_null(),
                    }
                    text.is_empty()
                }
            };
            if !fits && fails_fast {
                return Err(malformed(text));
            }
            is_lost.push(!fits && !is_struct && !has_structs);
        }
        Ok(arrow::compute::nullif(&column.finish()?, &BooleanArray::from(is_lost))?)
    }))
}

fn from_csv(call: Call) -> Result<Value> {
    let known = "mode dateFormat timestampFormat timeZone sep delimiter quote escape nullValue \
                 ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace";
    let (Struct(fields), options) = (schema(&call)?, Options::of(&call, 2, known)?) else {
        return Err(call.error("needs a struct as its schema"));
    };
    let spelling = Arc::new(Spelling::new(Fit::Spark, call.env.zone, |name| options.get(name))?);
    let (fails_fast, marks, null) =
        (options.fails_fast()?, options.marks()?, options.get("nullValue").unwrap_or("").to_owned());
    let trims = (options.flag("ignoreLeadingWhiteSpace", false)?, options.flag("ignoreTrailingWhiteSpace", false)?);
    Ok(kernel(call.name, (options, call.env.zone), vec![call.typed(0, &Utf8)?], Struct(fields.clone()), move |args| {
        let columns = fields.iter().map(|field| Column::new(field.data_type(), &spelling, args.rows));
        let mut record = Record::new(fields.clone(), columns.collect::<Result<_>>()?);
        let [separator, quote, escape] = marks;
        let mut reader = csv_core::ReaderBuilder::new().delimiter(separator).quote(quote).escape(Some(escape)).build();
        for text in args.array(0)?.as_string::<i32>() {
            let Some(text) = text else {
                record.push_null();
                continue;
            };
            let cells = split_line(&mut reader, text);
            let mut fits = cells.len() == fields.len();
            for (index, column) in record.columns().iter_mut().enumerate() {
                let cell = cells.get(index).map(|cell| if trims.0 { cell.trim_start() } else { cell });
                match cell.map(|cell| if trims.1 { cell.trim_end() } else { cell }) {
                    Some(cell) if !cell.is_empty() && cell != null => fits &= column.push_text(cell),
                    _ => column.push_null(),
                }
            }
            if !fits && fails_fast {
                return Err(malformed(text));
            }
            record.end_row();
        }
        Ok(Arc::new(record.finish()?))
    }))
}

fn split_line(reader: &mut csv_core::Reader, line: &str) -> Vec<String> {
    use csv_core::ReadFieldResult::{Field, InputEmpty};
    let (mut input, mut buffer, mut filled, mut cells) = (line.as_bytes(), vec![0; line.len() + 1], 0, Vec::new());
    reader.reset();
    loop {
        let (result, read, written) = reader.read_field(input, &mut buffer[filled..]);
        (input, filled) = (&input[read..], filled + written);
        if let Field { .. } = result {
            cells.push(String::from_utf8_lossy(&buffer[..std::mem::take(&mut filled)]).into_owned());
        }
        if !matches!(result, InputEmpty | Field { record_end: false }) {
            return cells;
        }
    }
}

fn type_of(json: Json) -> DataType {
    match json.kind() {
        Kind::Null => DataType::Null,
        Kind::Boolean => DataType::Boolean,
        Kind::String => Utf8,
        Kind::Number => match json.raw().trim_start_matches('-') {
            _ if json.raw().parse::<i64>().is_ok() => DataType::Int64,
            digits if digits.len() <= 38 && digits.parse::<u128>().is_ok() => {
                DataType::Decimal128(digits.len() as u8, 0)
            }
            _ => DataType::Float64,
        },
        Kind::Array => rows::list(json.items().map(type_of).fold(DataType::Null, common_type)),
        Kind::Object => struct_of(json.members().map(|(name, value)| (name.into_owned(), type_of(value)))),
    }
}

fn struct_of(members: impl Iterator<Item = (String, DataType)>) -> DataType {
    let types = members.into_grouping_map().reduce(|a, _, b| common_type(a, b));
    Struct(types.into_iter().sorted().map(|(name, data_type)| rows::field(name, data_type)).collect())
}

fn common_type(a: DataType, b: DataType) -> DataType {
    match (a, b) {
        (DataType::Null, other) | (other, DataType::Null) => other,
        (a, b) if a == b => a,
        (a, b) if a.is_numeric() && b.is_numeric() => DataType::Float64,
        (DataType::List(a), DataType::List(b)) => rows::list(common_type(a.data_type().clone(), b.data_type().clone())),
        (Struct(a), Struct(b)) => {
            struct_of(a.iter().chain(&b).map(|field| (field.name().clone(), field.data_type().clone())))
        }
        _ => Utf8,
    }
}

fn sql_of_type(data_type: &DataType) -> String {
    let quoted = |name: &str| match name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        true => name.to_owned(),
        false => format!("`{}`", name.replace('`', "``")),
    };
    match data_type {
        DataType::Null => "STRING".to_owned(),
        DataType::List(item) => format!("ARRAY<{}>", sql_of_type(item.data_type())),
        Struct(fields) => {
            format!(
                "STRUCT<{}>",
                fields
                    .iter()
                    .map(|field| format!("{}: {}", quoted(field.name()), sql_of_type(field.data_type())))
                    .join(", ")
            )
        }
        other => rows::type_name(other).to_uppercase(),
    }
}
