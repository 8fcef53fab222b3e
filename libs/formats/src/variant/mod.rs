//! The VARIANT type: values of any shape, in Parquet's binary encoding.

mod edit;
mod node;
mod path;
mod text;
mod tree;

use alluvium_core::{Result, rows};
use arrow::array::{Array, ArrayRef, StringArray};
use arrow::datatypes::DataType;

use crate::json::{Dialect, Scanner};

pub use edit::{Edit, without_nulls};
pub use node::{Node, Nodes, View, digits, scalar_type};
pub use path::{Step, parse_path};
pub use text::time_text;
pub use tree::{Builder, Tree};

/// Whether the type is VARIANT or has one inside it.
pub fn is_in(data_type: &DataType) -> bool {
    rows::holds(data_type, &rows::is_variant)
}

/// As `try_parse_json`: a text that is not JSON gives NULL.
pub fn from_json(texts: &StringArray) -> Result<ArrayRef> {
    parse(texts, false)
}

pub fn parse(texts: &StringArray, must_fit: bool) -> Result<ArrayRef> {
    let (mut builder, mut scanner) = (Builder::new(texts.len()), Scanner::new(Dialect::STANDARD));
    for text in texts {
        let Some(text) = text else {
            builder.push_null();
            continue;
        };
        let json = scanner.scan_root(text).map_err(|malformed| alluvium_core::Error::failed(malformed.why));
        match json.and_then(|json| builder.push(Tree::Json(json))) {
            Ok(()) => {}
            Err(error) if must_fit => {
                let place = format!("the text `{}` cannot be read as a VARIANT", crate::json::excerpt(text));
                return Err(error.context(place).with_help("use try_parse_json to get NULL"));
            }
            Err(_) => builder.push_null(),
        }
    }
    builder.finish()
}
