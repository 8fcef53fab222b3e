//! JSON and CSV text to typed values.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium_api::{Error, Result, did_you_mean, rows};
use alluvium_pipeline::options::parse_flag;
use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::DataType::{self, Struct, Utf8};

use super::schemas::schema;
use super::{Call, Function, function};
use crate::columns::{Column, Fit, Record, Spelling};
use crate::json::{Kind, Scanner};
use crate::{Value, kernel};

pub(super) const FUNCTIONS: &[Function] =
    &[function("from_json", 2..=3, from_json), function("from_csv", 2..=3, from_csv)];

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

    pub fn fails_fast(&self) -> Result<bool> {
        match self.get("mode").unwrap_or("PERMISSIVE").to_uppercase().as_str() {
            "PERMISSIVE" => Ok(false),
            "FAILFAST" => Ok(true),
            other => Err(Error::invalid(format!("the mode `{other}` is not PERMISSIVE or FAILFAST"))),
        }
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
            let lone = (takes_lone_object && text.starts_with('{')).then(|| scanner.scan_first(text).ok()).flatten();
            let wrapped = lone.map(|(object, _)| format!("[{}]", object.raw()));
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
                let cell = cells
                    .get(index)
                    .and_then(Option::as_deref)
                    .map(|cell| if trims.0 { cell.trim_start() } else { cell });
                match cell.map(|cell| if trims.1 { cell.trim_end() } else { cell }) {
                    Some(cell) if cell != null => fits &= column.push_text(cell),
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

/// A cell that is empty and has no quotes is `None`.
fn split_line(reader: &mut csv_core::Reader, line: &str) -> Vec<Option<String>> {
    use csv_core::ReadFieldResult::{Field, InputEmpty};
    let (mut input, mut buffer, mut filled, mut cells) = (line.as_bytes(), vec![0; line.len() + 1], 0, Vec::new());
    let mut taken = 0;
    reader.reset();
    loop {
        let (result, read, written) = reader.read_field(input, &mut buffer[filled..]);
        (input, filled, taken) = (&input[read..], filled + written, taken + read);
        if let Field { .. } = result {
            cells.push((filled > 0 || taken > 1).then(|| String::from_utf8_lossy(&buffer[..filled]).into_owned()));
            (filled, taken) = (0, 0);
        }
        if !matches!(result, InputEmpty | Field { record_end: false }) {
            return cells;
        }
    }
}
