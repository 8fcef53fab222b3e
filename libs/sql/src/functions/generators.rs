//! Functions that give rows. Each is an array whose elements become the rows.

use std::sync::Arc;

use alluvium_core::{Error, Result, rows};
use alluvium_syntax::{Facet, Interval};
use arrow::array::AsArray;
use arrow::datatypes::{DataType, Fields, Int64Type};
use datafusion::catalog::TableProvider;
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};

use super::access::field;
use super::generator::Generator;
use super::{Call, Function, Kind, MANY, array, function, maps, structure};
use crate::Value;
use crate::binding::Binding;
use crate::lists::{self, Lists, Shape};
use crate::scope::Scope;

/// The hidden column that `window()` stands for.
pub(crate) const TIME_WINDOW: &str = "__alluvium_window";

/// How many sliding windows one row may fall in.
const MAX_OVERLAP: i64 = 10_000;

const GENERATORS: &[Function<Generator>] = &[
    function("explode, explode_outer", 1..=1, explode),
    function("posexplode, posexplode_outer", 1..=1, position_explode),
    function("inline, inline_outer", 1..=1, |c| match c.list(0)? {
        (list, item @ DataType::Struct(_)) if !rows::is_variant(&item) => Ok(Generator::of_structs(list)),
        _ => Err(c.mismatch(0, "an array of structs")),
    }),
    function("variant_explode, variant_explode_outer", 1..=1, super::variants::explode),
    function("stack", 2..=MANY, stack),
    function("json_tuple", 2..=MANY, super::json_paths::tuple),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("window, session_window", 2..=4, |c| match c.scope.find(&[TIME_WINDOW.to_owned()])? {
        Some((window, _)) => Ok(window),
        None => Err(c.error("can only be used in GROUP BY or in a SELECT list")),
    }),
    function("window_time", 1..=1, |c| {
        let end = field(c.arg(0), "end")?;
        c.with(vec![end]).map::<(crate::lift::Instant,), _>(|(end,)| crate::lift::Instant(end.0.saturating_sub(1)))
    }),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    GENERATORS.iter().flat_map(Function::names)
}

pub(crate) fn is_generator(name: &str) -> bool {
    names().any(|known| known == name)
}

pub(crate) fn generator(binder: &dyn Binding, call: &alluvium_syntax::Call, scope: &Scope) -> Result<Generator> {
    let Some(function) = GENERATORS.iter().find(|function| function.names().any(|name| name == call.name)) else {
        return Err(Error::invalid(format!("`{}` is not a function that gives rows", call.name))
            .or_help(alluvium_core::did_you_mean(&call.name, names())));
    };
    let generator = function.apply(Kind::Scalar, binder, call, scope)?;
    Ok(Generator { outer: call.name.ends_with("_outer"), ..generator })
}

fn explode(call: Call) -> Result<Generator> {
    match call.type_of(0) {
        DataType::Map(..) => {
            let facet = Facet::of_parts(vec![call.args[0].facet.clone()]);
            Ok(Generator::of_structs(Value { facet, ..maps::entries(&call)? }))
        }
        DataType::List(_) => Ok(Generator { list: call.arg(0), outer: false, is_spread: false }),
        _ => Err(call.mismatch(0, "an array or a map")),
    }
}

fn position_explode(call: Call) -> Result<Generator> {
    let mut fields = vec![rows::field("pos", DataType::Int32)];
    match (call.type_of(0), rows::map_types(call.type_of(0))) {
        (DataType::List(item), _) => fields.push(rows::field("col", item.data_type().clone())),
        (_, Some((key, value))) => {
            fields.extend([rows::field("key", key.clone()), rows::field("value", value.clone())])
        }
        _ => return Err(call.mismatch(0, "an array or a map")),
    }
    let fields = Fields::from(fields);
    let returns = rows::list(DataType::Struct(fields.clone()));
    let facets = (1..fields.len()).map(|index| call.args[0].facet.part(index - 1));
    let facet = Facet::of_parts(vec![Facet::of_parts([Facet::Plain].into_iter().chain(facets).collect())]);
    let list = call.kernel(vec![call.arg(0)], returns, move |args| {
        let flat = Lists::new(&args.array(0)?).flatten()?;
        let mut columns = vec![flat.positions];
        match fields.len() {
            2 => columns.push(flat.values),
            _ => columns.extend_from_slice(flat.values.as_struct().columns()),
        }
        flat.shape.list(lists::structure(fields.clone(), columns, None, flat.parents.len())?)
    });
    Ok(Generator::of_structs(Value { facet, ..list }))
}

fn stack(call: Call) -> Result<Generator> {
    let count = call.constant::<i32, _>(0, |count| count as usize)?;
    if !(1..=10_000).contains(&count) {
        return Err(call.error("gives between 1 and 10,000 rows"));
    }
    let (values, null) = (&call.args[1..], Value::null(&DataType::Null)?);
    let width = values.len().div_ceil(count);
    let row = |row: usize| {
        let cell = |column: usize| (format!("col{column}"), values.get(row * width + column).unwrap_or(&null).clone());
        structure((0..width).map(cell).collect())
    };
    Ok(Generator::of_structs(array(&call.env, (0..count).map(row).collect())?))
}

/// The windows that each row falls in, as an array of structs of `start` and `end`.
pub(crate) fn time_windows(binder: &dyn Binding, call: &alluvium_syntax::Call, scope: &Scope) -> Result<Value> {
    function("window", 2..=4, windows).apply(Kind::Scalar, binder, call, scope)
}

fn windows(call: Call) -> Result<Value> {
    let length = |index: usize| match call.type_of(index) {
        DataType::Duration(_) => call.constant::<crate::lift::Micros, _>(index, |length| length.0),
        _ => Interval::parse(&call.constant_text(index)?)?.micros().ok_or_else(|| call.error("cannot count in months")),
    };
    let lengths = (1..call.args.len()).map(length).collect::<Result<Vec<_>>>()?;
    let (size, slide, offset) = (lengths[0], *lengths.get(1).unwrap_or(&lengths[0]), *lengths.get(2).unwrap_or(&0));
    if slide <= 0 || slide > size || offset.saturating_abs() >= slide || size / slide > MAX_OVERLAP {
        return Err(call.error("needs a slide between a 10,000th of its length and its length, and a smaller offset"));
    }
    let time_type = if *call.type_of(0) == rows::TIMESTAMP_NTZ { rows::TIMESTAMP_NTZ } else { rows::timestamp() };
    let fields: Fields = ["start", "end"].map(|name| rows::field(name, time_type.clone())).into_iter().collect();
    let (times, returns) = (call.typed(0, &time_type)?, rows::list(DataType::Struct(fields.clone())));
    Ok(crate::kernel("window", lengths, vec![times], returns, move |args| {
        let times = arrow::compute::cast(&args.array(0)?, &DataType::Int64)?;
        let (mut shape, mut starts) = (Shape::default(), Vec::new());
        for time in times.as_primitive::<Int64Type>() {
            if let Some(time) = time {
                let past_latest = time.saturating_sub(offset).rem_euclid(slide);
                starts.extend((past_latest..size).step_by(slide as usize).map(|past| time.saturating_sub(past)));
            }
            shape.end_row(starts.len(), true)?;
        }
        let shifted = |by: i64| {
            let micros: arrow::array::Int64Array = starts.iter().map(|start| start.saturating_add(by)).collect();
            crate::cast::relabel(&(Arc::new(micros) as _), &time_type)
        };
        shape.list(lists::structure(fields.clone(), vec![shifted(0)?, shifted(size)?], None, starts.len())?)
    }))
}

/// The start and end of the session that a row would have to itself.
pub(crate) fn lone_session(binder: &dyn Binding, call: &alluvium_syntax::Call, scope: &Scope) -> Result<[Value; 2]> {
    let bounds = |call: Call| {
        let time =
            if *call.type_of(0) == rows::TIMESTAMP_NTZ { call.arg(0) } else { call.typed(0, &rows::timestamp())? };
        let gap =
            if *call.type_of(1) == DataType::Utf8 { call.env.cast(call.arg(1), &rows::DAY_TIME)? } else { call.arg(1) };
        if gap.constant()?.is_some_and(|gap| gap.null_count() > 0) || !super::intervals::is_interval(&gap.data_type) {
            return Err(call.mismatch(1, "an interval such as '5 minutes'"));
        }
        Ok([
            time.clone(),
            super::intervals::arithmetic(call.with(vec![time, gap]), crate::arithmetic::Arithmetic::Add)?,
        ])
    };
    function("session_window", 2..=2, bounds).apply(Kind::Scalar, binder, call, scope)
}

pub(crate) fn range_table([start, end, step]: [i64; 3]) -> Result<Arc<dyn TableProvider>> {
    let schema = rows::schema([arrow::datatypes::Field::new("value", DataType::Int64, false)]);
    let numbers = GenSeriesArgs::Int64Args { start, end, step, include_end: false, name: "range" };
    Ok(Arc::new(GenerateSeriesTable::new(schema, numbers)))
}
