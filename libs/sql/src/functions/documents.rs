//! Documents to typed values: what `from_json`, `from_csv` and `from_xml` share, and the first of them.

mod cells;
mod csv;

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::columns::{Column, Fitted, Spelling, with_strings};
use alluvium_formats::json::{Kind, Scanner, excerpt};
use alluvium_formats::time::Pattern;
use alluvium_syntax::Facet;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType::{self, Struct, Utf8};
use arrow::datatypes::Fields;

use super::options::{JSON_OPTIONS, Options, document, is_interval};
use super::schemas::schema;
use super::{Call, Function, function};
use crate::{Value, kernel, lists};

pub(super) const FUNCTIONS: &[Function] = &[
    function("from_json", 2..=3, from_json),
    function("from_csv", 2..=3, csv::from_csv),
    function("to_csv", 1..=2, csv::to_csv),
    function("schema_of_csv", 1..=2, csv::schema_of_csv),
];

/// What a call reads its documents into, and what it does with one that does not fit.
pub(super) struct Target {
    returns: DataType,
    facet: Facet,
    /// Without the column for corrupt records, and with intervals as text.
    pub parsed: DataType,
    /// The place of that column.
    corrupt: Option<usize>,
    /// The whole document goes into the struct's one variant.
    pub is_single_variant: bool,
}

impl Target {
    pub fn new(call: &Call, options: &Options) -> Result<Self> {
        let (returns, facet) = schema(call)?;
        let parsed = with_strings(&returns, &is_interval);
        let mut target = Self { returns, facet, parsed, corrupt: None, is_single_variant: false };
        let Some(mut fields) = target.fields().map(|fields| fields.to_vec()) else { return Ok(target) };
        let name = options.get("columnNameOfCorruptRecord").unwrap_or(rows::CORRUPT_RECORD);
        target.corrupt = fields.iter().position(|field| field.name() == name);
        if target.corrupt.is_some_and(|index| *fields.remove(index).data_type() != Utf8) {
            return Err(call.error(format!("needs the column `{name}` for corrupt records to be a STRING")));
        } else if target.corrupt.is_some() && rows::holds(&target.returns, &is_interval) {
            return Err(call.error("cannot have both intervals and a column for corrupt records"));
        }
        target.is_single_variant = options.get("singleVariantColumn").is_some();
        if target.is_single_variant && !matches!(&fields[..], [only] if rows::is_variant(only.data_type())) {
            return Err(call.error("needs a schema of one VARIANT for the option `singleVariantColumn`"));
        }
        Ok(Self { parsed: Struct(fields.into()), ..target })
    }

    pub fn fields(&self) -> Option<&Fields> {
        if let (Struct(fields), false) = (&self.parsed, rows::is_variant(&self.parsed)) { Some(fields) } else { None }
    }

    /// `reader` gives, for each batch, a function that adds one value to the column. That returns `None` if it added nothing,
    /// since the text is malformed.
    pub fn read<R: FnMut(&mut Column, &str) -> Option<Fitted>>(
        self,
        call: &Call,
        options: Options,
        spelling: Spelling,
        reader: impl Fn() -> R + Send + Sync + 'static,
    ) -> Result<Value> {
        let with_format = |name| {
            let timestamp_format = options.get(name).map(Pattern::new).transpose()?;
            Ok::<_, Error>(Arc::new(Spelling { timestamp_format, ..spelling.clone() }))
        };
        let spellings =
            [with_format("timestampFormat")?, with_format("timestampNTZFormat")?, with_format("timeFormat")?];
        let (parsed, is_struct, corrupt) = (self.parsed.clone(), self.fields().is_some(), self.corrupt);
        let column = move |rows| {
            let place = |part: &DataType| [rows::TIMESTAMP_NTZ, rows::TIME].iter().position(|other| other == part);
            Column::spelled(&parsed, &|part| &spellings[place(part).map_or(0, |place| place + 1)], rows)
        };
        column(0)?;
        let (fails_fast, returns) = (options.fails_fast()?, with_strings(&self.returns, &is_interval));
        let value = kernel(call.name, (options, call.env.zone), vec![document(call)?], returns.clone(), move |args| {
            let (texts, mut column, mut read) = (args.array(0)?, column(args.rows)?, reader());
            let mut is_sound = Vec::with_capacity(args.rows);
            for text in texts.as_string::<i32>() {
                let fitted = match text.map(|text| read(&mut column, text)) {
                    None => column.push_missing(),
                    Some(Some(fitted)) => fitted,
                    Some(None) if is_struct => column.push_fields(|_, field| field.push_missing()).max(Fitted::Partly),
                    Some(None) => column.push_misfit(),
                };
                if fails_fast && fitted != Fitted::Wholly {
                    let message = format!("the text `{}` does not fit the schema", excerpt(text.unwrap_or_default()));
                    return Err(
                        Error::failed(message).with_help("without the mode FAILFAST, what does not fit is NULL")
                    );
                }
                is_sound.push(fitted == Fitted::Wholly);
            }
            let values = column.finish()?;
            let (Some(index), Struct(fields)) = (corrupt, &returns) else { return Ok(values) };
            let mut columns: Vec<ArrayRef> = values.as_struct().columns().to_vec();
            columns.insert(index, arrow::compute::nullif(&texts, &BooleanArray::from(is_sound))?);
            lists::structure(fields.clone(), columns, values.nulls().cloned(), values.len())
        });
        if value.data_type == self.returns && self.facet == Facet::Plain {
            return Ok(value);
        }
        crate::Env { ansi: fails_fast, ..call.env }.cast_to(value, &self.returns, &self.facet, !fails_fast)
    }
}

fn from_json(call: Call) -> Result<Value> {
    let options = Options::of_format(&call, 2, JSON_OPTIONS)?;
    let (target, (dialect, repairs)) = (Target::new(&call, &options)?, options.json_syntax()?);
    let float_words = dialect.words.iter().filter_map(|word| Some((word.to_string(), word.parse().ok()?))).collect();
    let spelling = Spelling { float_words, ..options.spelling(call.env.zone)? };
    let (is_struct, is_single_variant) = (target.fields().is_some(), target.is_single_variant);
    let is_variant = rows::is_variant(&target.parsed);
    let takes_lone_object = matches!(&target.parsed, DataType::List(item)
        if matches!(item.data_type(), Struct(_)) && !rows::is_variant(item.data_type()));
    target.read(&call, options, spelling, move || {
        let mut scanner = Scanner::new(dialect);
        move |column: &mut Column, text: &str| {
            let text = repairs.apply(text);
            if text.trim_ascii().is_empty() {
                return Some(column.push_missing());
            }
            let json = scanner.scan_root(&text).ok()?;
            Some(match json.kind() {
                _ if is_single_variant => column.push_fields(|_, field| field.push_exact_json(json)),
                Kind::Object if takes_lone_object => column.push_items([json], Column::push_exact_json),
                kind if (is_struct && kind != Kind::Object) || (kind == Kind::Null && !is_variant) => return None,
                _ => column.push_exact_json(json),
            })
        }
    })
}
