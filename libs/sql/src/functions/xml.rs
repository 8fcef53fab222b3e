//! XML.

mod element;
mod paths;
mod read;
mod write;

use arrow::datatypes::DataType::{Float32, Int16, Int32, Int64};

use super::options::Options;
use super::{Call, Function, function};

pub(super) const FUNCTIONS: &[Function] = &[
    function("from_xml", 2..=3, read::from_xml),
    function("schema_of_xml", 1..=2, read::schema_of_xml),
    function("to_xml", 1..=2, write::to_xml),
    function("xpath", 2..=2, |c| paths::evaluate(&c, paths::texts)),
    function("xpath_string", 2..=2, |c| paths::evaluate(&c, paths::text)),
    function("xpath_boolean", 2..=2, |c| paths::evaluate(&c, |found| Ok(found.boolean()))),
    function("xpath_double, xpath_number", 2..=2, |c| paths::evaluate(&c, |found| Ok(paths::number(&found)))),
    function("xpath_float", 2..=2, |c| c.env.cast(paths::evaluate(&c, |found| Ok(paths::number(&found)))?, &Float32)),
    function("xpath_short", 2..=2, |c| paths::integer(&c, &Int16)),
    function("xpath_int", 2..=2, |c| paths::integer(&c, &Int32)),
    function("xpath_long", 2..=2, |c| paths::integer(&c, &Int64)),
];

const OPTIONS: &str = "rowTag rootTag declaration arrayElementName excludeAttribute attributePrefix valueTag nullValue \
    ignoreSurroundingSpaces wildcardColName ignoreNamespace inferSchema preferDate prefersDecimal indent validateName";

/// How an element's parts are told apart among the fields of a struct.
#[derive(Clone)]
struct Names {
    attribute_prefix: String,
    value_tag: String,
    null: Option<String>,
}

fn options(call: &Call, index: usize) -> alluvium_core::Result<(Options, Names)> {
    let options = Options::of_format(call, index, OPTIONS)?;
    let names = Names {
        attribute_prefix: options.get("attributePrefix").unwrap_or("_").to_owned(),
        value_tag: options.get("valueTag").unwrap_or("_VALUE").to_owned(),
        null: options.get("nullValue").map(str::to_owned),
    };
    if names.value_tag.is_empty() || names.value_tag == names.attribute_prefix {
        return Err(call.error("needs a `valueTag` that is neither empty nor the `attributePrefix`"));
    }
    Ok((options, names))
}
