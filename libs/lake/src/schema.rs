//! A table's columns: as the Delta log stores them, as Arrow fields, and how they may change.

use std::collections::HashMap;

use alluvium_api::{Error, Result, rows};
use arrow::datatypes::{DataType, Field, SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Metadata;

const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const COLUMN_ID: &str = "delta.columnMapping.id";
const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";

/// Keys of a column's metadata.
pub const COMMENT: &str = "comment";
pub const GENERATED: &str = "delta.generationExpression";
/// Delta's own keys for these two need table features that keep other engines from writing.
pub const IDENTITY: &str = "alluvium.identity";
pub const DEFAULT: &str = "alluvium.default";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    kind: Type,
    pub nullable: bool,
    #[serde(default)]
    pub metadata: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Type {
    Simple(String),
    Nested(Box<Nested>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Nested {
    Struct { fields: Vec<Column> },
    Array { element_type: Type, contains_null: bool },
    Map { key_type: Type, value_type: Type, value_contains_null: bool },
}

/// What it takes for a column to hold values of another type. The worst of its parts counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It holds them, perhaps with new fields that are NULL in the files there are.
    Holds,
    /// It has been widened, and the files there are must be rewritten.
    Widened,
    Incompatible,
}

const SIMPLE: &[(&str, DataType)] = &[
    ("boolean", DataType::Boolean),
    ("byte", DataType::Int8),
    ("short", DataType::Int16),
    ("integer", DataType::Int32),
    ("long", DataType::Int64),
    ("float", DataType::Float32),
    ("double", DataType::Float64),
    ("string", DataType::Utf8),
    ("binary", DataType::Binary),
    ("date", DataType::Date32),
    ("timestamp_ntz", rows::TIMESTAMP_NTZ),
    ("void", DataType::Null),
];

impl Column {
    pub fn new(name: &str, data_type: &DataType) -> Result<Self> {
        let kind = Type::new(data_type).map_err(|error| error.context(format!("column `{name}`")))?;
        Ok(Self { name: name.to_owned(), kind, nullable: true, metadata: Map::new() })
    }

    pub fn data_type(&self) -> Result<DataType> {
        self.kind.to_arrow(false).map_err(|error| error.context(format!("column `{}`", self.name)))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    pub fn set_text(&mut self, key: &str, text: Option<String>) {
        match text {
            Some(text) => self.metadata.insert(key.to_owned(), text.into()),
            None => self.metadata.shift_remove(key),
        };
    }

    /// For a struct.
    pub fn fields(&mut self) -> Option<&mut Vec<Column>> {
        let Type::Nested(nested) = &mut self.kind else { return None };
        if let Nested::Struct { fields } = &mut **nested { Some(fields) } else { None }
    }

    /// Changes the type, if that is possible without loss, so that it also holds values of `incoming`.
    pub fn admit(&mut self, incoming: &DataType) -> Result<Fit> {
        self.kind.admit(incoming)
    }

    pub fn field(&self) -> Result<Field> {
        self.to_arrow(false)
    }

    fn to_arrow(&self, physical: bool) -> Result<Field> {
        let field = rows::field(
            &self.name,
            self.kind.to_arrow(physical).map_err(|error| error.context(format!("column `{}`", self.name)))?,
        );
        Ok(match (self.text(PHYSICAL_NAME), self.metadata.get(COLUMN_ID)) {
            (Some(name), Some(id)) if physical => {
                field.with_name(name).with_metadata(HashMap::from([("PARQUET:field_id".to_owned(), id.to_string())]))
            }
            _ => field,
        })
    }

    fn assign_ids(&mut self, last: &mut u64) {
        if !self.metadata.contains_key(COLUMN_ID) {
            *last += 1;
            self.metadata.insert(COLUMN_ID.to_owned(), (*last).into());
            self.metadata.insert(PHYSICAL_NAME.to_owned(), format!("col-{}", uuid::Uuid::new_v4()).into());
        }
        self.kind.columns().into_iter().for_each(|column| column.assign_ids(last));
    }

    /// For a table that turns column mapping on: its files use the names that the columns have now.
    fn pin_names(&mut self, last: &mut u64) {
        *last += 1;
        self.metadata.insert(COLUMN_ID.to_owned(), (*last).into());
        self.metadata.insert(PHYSICAL_NAME.to_owned(), self.name.clone().into());
        self.kind.columns().into_iter().for_each(|column| column.pin_names(last));
    }
}

impl Type {
    fn new(data_type: &DataType) -> Result<Self> {
        let nested = match data_type {
            // Few readers take `void`, and a string holds NULLs as well.
            DataType::Null => return Self::new(&DataType::Utf8),
            DataType::Decimal128(..) | DataType::Timestamp(..) => return Ok(Self::Simple(rows::type_name(data_type))),
            DataType::List(item) => Nested::Array { element_type: Self::new(item.data_type())?, contains_null: true },
            DataType::Struct(fields) if !fields.is_empty() => {
                let fields = fields
                    .iter()
                    .map(|field| Column::new(field.name(), field.data_type()))
                    .collect::<Result<Vec<_>>>()?;
                check_names(&fields)?;
                Nested::Struct { fields }
            }
            other => match (rows::map_types(other), SIMPLE.iter().find(|(_, known)| known == other)) {
                (Some((key, value)), _) => {
                    Nested::Map { key_type: Self::new(key)?, value_type: Self::new(value)?, value_contains_null: true }
                }
                (_, Some((name, _))) => return Ok(Self::Simple((*name).to_owned())),
                _ => {
                    let error =
                        Error::invalid(format!("a Delta table cannot store the type {}", rows::type_name(other)));
                    return Err(error.with_help("CAST it to a number or a string"));
                }
            },
        };
        Ok(Self::Nested(Box::new(nested)))
    }

    fn to_arrow(&self, physical: bool) -> Result<DataType> {
        match self {
            Self::Simple(name) => SIMPLE
                .iter()
                .find(|(known, _)| known == name)
                .map(|(_, data_type)| Ok(data_type.clone()))
                .unwrap_or_else(|| {
                    alluvium_pipeline::syntax::parse_type(name)
                        .map_err(|_| Error::failed(format!("the Delta type `{name}` is not supported")))
                }),
            Self::Nested(nested) => Ok(match &**nested {
                Nested::Struct { fields } => {
                    DataType::Struct(fields.iter().map(|field| field.to_arrow(physical)).collect::<Result<_>>()?)
                }
                Nested::Array { element_type, .. } => rows::list(element_type.to_arrow(physical)?),
                Nested::Map { key_type, value_type, .. } => {
                    rows::map(key_type.to_arrow(physical)?, value_type.to_arrow(physical)?)
                }
            }),
        }
    }

    /// The nearest struct fields inside.
    fn columns(&mut self) -> Vec<&mut Column> {
        let Self::Nested(nested) = self else { return Vec::new() };
        match &mut **nested {
            Nested::Struct { fields } => fields.iter_mut().collect(),
            Nested::Array { element_type, .. } => element_type.columns(),
            Nested::Map { key_type, value_type, .. } => {
                key_type.columns().into_iter().chain(value_type.columns()).collect()
            }
        }
    }

    fn admit(&mut self, incoming: &DataType) -> Result<Fit> {
        let Self::Nested(nested) = self else {
            let current = self.to_arrow(false)?;
            return Ok(if holds(&current, incoming) {
                Fit::Holds
            } else if holds(incoming, &current) {
                *self = Self::new(incoming)?;
                Fit::Widened
            } else {
                Fit::Incompatible
            });
        };
        match (&mut **nested, incoming, rows::map_types(incoming)) {
            (_, DataType::Null, _) => Ok(Fit::Holds),
            (Nested::Array { element_type, .. }, DataType::List(item), _) => element_type.admit(item.data_type()),
            (Nested::Map { key_type, value_type, .. }, _, Some((key, value))) => {
                Ok(key_type.admit(key)?.max(value_type.admit(value)?))
            }
            (Nested::Struct { fields }, DataType::Struct(incoming), _) => {
                incoming.iter().try_fold(Fit::Holds, |worst, field| Ok(worst.max(admit(fields, field)?)))
            }
            _ => Ok(Fit::Incompatible),
        }
    }
}

/// Adds `field` to the columns, or makes the column of its name hold it.
pub fn admit(columns: &mut Vec<Column>, field: &Field) -> Result<Fit> {
    match columns.iter_mut().find(|column| rows::same_name(&column.name, field.name())) {
        Some(column) => column.admit(field.data_type()),
        None => {
            columns.push(Column::new(field.name(), field.data_type())?);
            Ok(Fit::Holds)
        }
    }
}

/// Whether every value of `narrow` is exactly a value of `wide`.
fn holds(wide: &DataType, narrow: &DataType) -> bool {
    use DataType::*;
    let digits = |data_type: &DataType| match *data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision as i8 - scale, scale)),
        _ => None,
    };
    match (wide, narrow) {
        (_, Null) | (Float64, Float32 | Int8 | Int16 | Int32) | (Timestamp(_, None), Date32) => true,
        _ if wide.is_integer() && !narrow.is_integer() => false,
        _ => {
            wide == narrow
                || digits(wide)
                    .zip(digits(narrow))
                    .is_some_and(|(wide, narrow)| wide.0 >= narrow.0 && wide.1 >= narrow.1)
        }
    }
}

fn check_names(columns: &[Column]) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for column in columns {
        if !seen.insert(column.name.to_lowercase()) {
            return Err(Error::invalid(format!("there are two columns called `{}`", column.name))
                .with_help("give one another name with AS"));
        } else if column.name.to_lowercase().starts_with(rows::HIDDEN_PREFIX) {
            return Err(Error::invalid(format!("the column name `{}` is reserved", column.name))
                .with_help("give it another name with AS"));
        }
    }
    Ok(())
}

/// A table's metadata, decoded.
#[derive(Debug)]
pub struct Shape {
    pub metadata: Metadata,
    pub columns: Vec<Column>,
    /// The columns as queries see them.
    pub schema: SchemaRef,
    /// The same columns under the names that they have in files.
    pub(crate) physical: SchemaRef,
    pub partition_columns: Vec<usize>,
}

impl Shape {
    pub fn new(metadata: Metadata) -> Result<Self> {
        let Ok(Nested::Struct { fields: columns }) = serde_json::from_str(&metadata.schema_string) else {
            return Err(Error::failed("the table's schema cannot be read"));
        };
        let fields = |physical| {
            columns.iter().map(|column| column.to_arrow(physical)).collect::<Result<Vec<_>>>().map(rows::schema)
        };
        let (schema, physical) = (fields(false)?, fields(maps_columns(&metadata))?);
        let index = |name: &String| {
            let index =
                rows::position(schema.fields(), name).filter(|index| !schema.field(*index).data_type().is_nested());
            index.ok_or_else(|| {
                Error::invalid(format!("cannot partition by `{name}`: there is no such column of a simple type"))
            })
        };
        let partition_columns = metadata.partition_columns.iter().map(index).collect::<Result<_>>()?;
        Ok(Self { metadata, columns, schema, physical, partition_columns })
    }

    /// The shape of `metadata` with other columns. `before` is the table as it is, if its files stay.
    pub fn with_columns(mut metadata: Metadata, mut columns: Vec<Column>, before: Option<&Shape>) -> Result<Self> {
        check_names(&columns)?;
        if columns.len() <= metadata.partition_columns.len() {
            return Err(Error::invalid("a table needs at least one column that it is not partitioned by"));
        }
        let was_mapped = before.map(|shape| maps_columns(&shape.metadata));
        if maps_columns(&metadata) {
            let mut last = metadata.configuration.count(MAX_COLUMN_ID).unwrap_or(0);
            for column in &mut columns {
                if was_mapped == Some(false) { column.pin_names(&mut last) } else { column.assign_ids(&mut last) }
            }
            metadata.configuration.0.insert(MAX_COLUMN_ID.to_owned(), last.to_string());
        } else if was_mapped == Some(true) {
            return Err(
                Error::failed("column mapping cannot be turned off").with_help("run a full refresh of the table")
            );
        }
        for name in &mut metadata.partition_columns {
            *name = columns
                .iter()
                .find(|column| rows::same_name(&column.name, name))
                .map_or(name.clone(), |column| column.name.clone());
        }
        metadata.schema_string = serde_json::to_string(&Nested::Struct { fields: columns })?;
        Self::new(metadata)
    }

    pub fn properties(&self) -> &alluvium_pipeline::Properties {
        &self.metadata.configuration
    }

    /// Whether the files know the columns by names that were chosen at random.
    pub fn has_mapping(&self) -> bool {
        self.properties().get("delta.columnMapping.mode").is_some_and(|mode| mode != "none")
    }

    pub fn has_change_feed(&self) -> bool {
        self.properties().flag("delta.enableChangeDataFeed") == Some(true)
    }

    /// The columns that the table's files should be ordered by.
    pub fn clustering(&self) -> Vec<String> {
        let listed = self.properties().get(CLUSTER_BY).or(self.properties().get("pipelines.autoOptimize.zOrderCols"));
        let names =
            listed.into_iter().flat_map(|names| names.split(',')).map(|name| name.trim().trim_matches('`').to_owned());
        names.filter(|name| rows::position(self.schema.fields(), name).is_some()).collect()
    }
}

/// The property that holds the columns of CLUSTER BY.
pub const CLUSTER_BY: &str = "alluvium.clusterBy";

pub(crate) fn maps_columns(metadata: &Metadata) -> bool {
    metadata.configuration.get("delta.columnMapping.mode").is_some_and(|mode| !mode.eq_ignore_ascii_case("none"))
}
