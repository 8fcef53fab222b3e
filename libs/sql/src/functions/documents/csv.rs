//! `from_csv`, `to_csv` and `schema_of_csv`.

use alluvium_core::{Result, rows};
use alluvium_formats::columns::{Column, Fitted, Spelling, csv_variant};
use alluvium_formats::limits::check_size;
use alluvium_formats::variant::{self, Tree};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::Target;
use super::cells::Marks;
use crate::functions::Call;
use crate::functions::options::{Options, sample};
use crate::functions::schemas::{decimal_type, sql_of_type};
use crate::functions::serialise::{Style, without_intervals};
use crate::lift::{In, Out, Text};
use crate::lists::Lists;
use crate::{Value, kernel};

const OPTIONS: &str = "sep delimiter quote escape comment nullValue emptyValue nanValue positiveInf negativeInf \
    ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace quoteAll escapeQuotes preferDate header inferSchema enforceSchema \
    unescapedQuoteHandling";

fn options(call: &Call, index: usize) -> Result<Options> {
    let options = Options::of_format(call, index, OPTIONS)?;
    options.only("unescapedQuoteHandling", &["STOP_AT_DELIMITER"]).map(|()| options)
}

fn spelling(call: &Call, options: &Options) -> Result<Spelling> {
    let words =
        [("nanValue", "NaN", f64::NAN), ("positiveInf", "Inf", f64::INFINITY), ("negativeInf", "-Inf", -f64::INFINITY)];
    let float_words = words.map(|(name, word, value)| (options.get(name).unwrap_or(word).to_owned(), value)).into();
    Ok(Spelling { float_words, ..options.spelling(call.env.zone)? })
}

pub(super) fn from_csv(call: Call) -> Result<Value> {
    let options = options(&call, 2)?;
    let (target, marks) = (Target::new(&call, &options)?, Marks::new(&options, false)?);
    let fields = target.fields().ok_or_else(|| call.error("needs a struct as its schema"))?;
    let (width, is_single_variant, spelling) = (fields.len(), target.is_single_variant, spelling(&call, &options)?);
    let is_flat = |data_type: &DataType| !data_type.is_nested() || rows::is_variant(data_type);
    if let Some(nested) = fields.iter().find(|field| !is_flat(field.data_type())) {
        return Err(call.error(format!("cannot read {}", rows::type_name(nested.data_type()))));
    }
    let fails_fast = options.fails_fast()?;
    target.read(&call, options, spelling.clone(), move || {
        let (marks, spelling) = (marks.clone(), spelling.clone());
        move |column: &mut Column, text: &str| {
            if text.is_empty() && !fails_fast {
                return Some(column.push_fields(|_, field| field.push_missing()));
            }
            let cells = Some(marks.split(text)).filter(|cells| !cells.is_empty())?;
            if is_single_variant {
                let value =
                    |index: usize| cells[index].as_ref().map_or(Tree::NULL, |cell| csv_variant(&spelling, cell));
                let object = || (0..cells.len()).map(|index| (format!("_c{index}").into(), value(index))).collect();
                return Some(column.push_fields(|_, field| field.push_variant(Tree::Object(object()))));
            }
            let fitted = column.push_fields(|index, field| match cells.get(index) {
                Some(Some(cell)) => field.push_exact_text(cell),
                Some(None) if rows::is_variant(field.data_type()) => field.push_variant(Tree::NULL),
                _ => field.push_missing(),
            });
            Some(if cells.len() == width { fitted } else { Fitted::Partly })
        }
    })
}

pub(super) fn schema_of_csv(call: Call) -> Result<Value> {
    let (text, options) = (sample(&call)?, options(&call, 1)?);
    let (marks, spelling) = (Marks::new(&options, false)?, spelling(&call, &options)?);
    let prefers_date = options.flag("preferDate", true)?;
    let type_of = |cell: &str| match decimal_type(cell) {
        _ if cell.parse::<i32>().is_ok() => Int32,
        _ if cell.parse::<i64>().is_ok() => Int64,
        Some(whole @ Decimal128(_, 0)) => whole,
        _ if spelling.is_java_number(cell) && spelling.double(cell).is_some() => Float64,
        _ if prefers_date && spelling.plain_date(cell).is_some() => Date32,
        _ if spelling.is_timestamp(cell) => rows::timestamp(),
        _ if spelling.boolean(cell).is_some() => Boolean,
        _ => Utf8,
    };
    let cells = marks.split(&text);
    if cells.is_empty() {
        return Err(call.error("needs a line that has cells"));
    }
    let field = |index: usize| rows::field(format!("_c{index}"), cells[index].as_deref().map_or(Utf8, type_of));
    Ok(Value::literal(sql_of_type(&Struct((0..cells.len()).map(field).collect()), "STRUCT").as_str()))
}

pub(super) fn to_csv(call: Call) -> Result<Value> {
    match call.type_of(0) {
        Null => return Value::null(&Utf8),
        data_type if variant::is_in(data_type) => return Err(call.error("cannot write a VARIANT")),
        Struct(_) => {}
        _ => return Err(call.mismatch(0, "a struct")),
    }
    let options = options(&call, 1)?;
    let (style, marks) = (Style::new(&call, &options)?, Marks::new(&options, true)?);
    let null = options.get("nullValue").map(|null| format!(" {null}")).unwrap_or_default();
    Ok(kernel(call.name, (options, style.zone), vec![without_intervals(&call)?], Utf8, move |args| {
        let values = args.array(0)?;
        let columns = fields(&values, &style, &null)?;
        String::collect(args.rows, |row| {
            let mut line = String::new();
            for (index, column) in columns.iter().enumerate() {
                line.push_str(if index > 0 { &marks.separator } else { "" });
                marks.write(Text::getter(column)(row), index == 0, &mut line);
            }
            check_size(line.len()).map(|()| (values.is_valid(row) && !line.is_empty()).then_some(line))
        })
    }))
}

fn fields(values: &ArrayRef, style: &Style, null: &str) -> Result<Vec<ArrayRef>> {
    values.as_struct().columns().iter().map(|column| texts(column, style, null)).collect()
}

/// `null` is what a NULL inside an array, a map or a struct is written as, with the space before it.
fn texts(values: &ArrayRef, style: &Style, null: &str) -> Result<ArrayRef> {
    let part = |texts: &ArrayRef, index: usize, is_first: bool| match Text::getter(texts)(index) {
        Some(text) => format!("{}{text}", if is_first { "" } else { " " }),
        None => null.to_owned(),
    };
    let each = |write: &dyn Fn(usize) -> String| {
        String::collect(values.len(), |row| Ok(values.is_valid(row).then(|| write(row))))
    };
    match values.data_type() {
        Struct(_) => {
            let fields = fields(values, style, null)?;
            each(&|row| format!("{{{}}}", (0..fields.len()).map(|at| part(&fields[at], row, at == 0)).join(",")))
        }
        List(_) => {
            let lists = Lists::new(values);
            let items = texts(&lists.values, style, null)?;
            let item = |(at, index)| part(&items, index, at == 0);
            each(&|row| format!("[{}]", lists.get(row).unwrap_or_default().enumerate().map(item).join(",")))
        }
        Map(..) => {
            let lists = Lists::new(values);
            let pair = fields(&lists.values, style, null)?;
            let entry = |(at, index)| format!("{} ->{}", part(&pair[0], index, at == 0), part(&pair[1], index, false));
            each(&|row| format!("{{{}}}", lists.get(row).unwrap_or_default().enumerate().map(entry).join(",")))
        }
        _ => style.texts(values),
    }
}
