//! A table's columns: as the Delta log stores them, as Arrow fields, and how they may change.

use std::collections::HashMap;

use alluvium_core::rows::{self, COLLATIONS, SIZED};
use alluvium_core::{Error, Result, world};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Metadata;
use crate::widening::{self, Leeway};

const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const COLUMN_ID: &str = "delta.columnMapping.id";
const FIELD_ID: &str = "PARQUET:field_id";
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
        self.widen(incoming, Leeway::Exact)
    }

    pub fn widen(&mut self, incoming: &DataType, leeway: Leeway) -> Result<Fit> {
        self.kind.admit(incoming, leeway)
    }

    /// The first row that is NULL where the column, or a part of it, may not be.
    pub fn first_null(&self, values: &ArrayRef) -> Option<usize> {
        if self.nullable && self.kind.takes_nulls() || !values.data_type().is_nested() && values.null_count() == 0 {
            return None;
        }
        (0..values.len()).find(|row| !self.kind.allows(values, *row, self.nullable))
    }

    /// The first row that is longer than the column's VARCHAR or CHAR. As in Spark, spaces at the end do not count.
    pub fn first_too_long(&self, values: &ArrayRef) -> Option<usize> {
        let most: usize = self.text(SIZED)?.split_once('(')?.1.strip_suffix(')')?.parse().ok()?;
        let is_long = |text: &str| text.len() > most && text.trim_end_matches(' ').chars().count() > most;
        values.as_string_opt::<i32>()?.iter().position(|text| text.is_some_and(is_long))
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
                field.with_name(name).with_metadata(HashMap::from([(FIELD_ID.to_owned(), id.to_string())]))
            }
            _ => field,
        })
    }

    fn assign_ids(&mut self, last: &mut u64) {
        if !self.metadata.contains_key(COLUMN_ID) {
            *last += 1;
            self.metadata.insert(COLUMN_ID.to_owned(), (*last).into());
            self.metadata.insert(PHYSICAL_NAME.to_owned(), format!("col-{}", world::uuid()).into());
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
            variant if rows::is_variant(variant) => return Ok(Self::Simple(rows::type_name(variant))),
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
                    alluvium_syntax::parse_type(name)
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

    /// Whether all its parts may be NULL.
    fn takes_nulls(&self) -> bool {
        let Self::Nested(nested) = self else { return true };
        match &**nested {
            Nested::Struct { fields } => fields.iter().all(|field| field.nullable && field.kind.takes_nulls()),
            Nested::Array { element_type: inner, contains_null: nullable }
            | Nested::Map { value_type: inner, value_contains_null: nullable, .. } => *nullable && inner.takes_nulls(),
        }
    }

    fn allows(&self, values: &ArrayRef, row: usize, nullable: bool) -> bool {
        let (Self::Nested(nested), true) = (self, values.is_valid(row)) else {
            return nullable || values.is_valid(row);
        };
        let all =
            |inner: &Self, items: &ArrayRef, nullable| (0..items.len()).all(|item| inner.allows(items, item, nullable));
        match &**nested {
            Nested::Struct { fields } => fields
                .iter()
                .zip(values.as_struct().columns())
                .all(|(field, values)| field.kind.allows(values, row, field.nullable)),
            Nested::Array { element_type, contains_null } => {
                all(element_type, &values.as_list::<i32>().value(row), *contains_null)
            }
            Nested::Map { value_type, value_contains_null, .. } => {
                all(value_type, values.as_map().value(row).column(1), *value_contains_null)
            }
        }
    }

    fn admit(&mut self, incoming: &DataType, leeway: Leeway) -> Result<Fit> {
        let current = self.to_arrow(false)?;
        if rows::is_variant(&current) || (rows::is_variant(incoming) && current.is_nested()) {
            return Ok(if current == *incoming || incoming.is_null() { Fit::Holds } else { Fit::Incompatible });
        }
        if leeway == Leeway::Inference
            && matches!(incoming, DataType::List(_))
            && (!current.is_nested() || matches!(current, DataType::Struct(_)))
        {
            *self = Self::Nested(Box::new(Nested::Array { element_type: self.clone(), contains_null: true }));
            return Ok(self.admit(incoming, leeway)?.max(Fit::Widened));
        }
        let Self::Nested(nested) = self else {
            return Ok(match widening::common(&current, incoming, leeway) {
                Some(common) if common == current => Fit::Holds,
                Some(common) => {
                    *self = Self::new(&common)?;
                    Fit::Widened
                }
                None => Fit::Incompatible,
            });
        };
        match (&mut **nested, incoming, rows::map_types(incoming)) {
            (_, DataType::Null, _) => Ok(Fit::Holds),
            (Nested::Array { element_type, .. }, DataType::List(item), _) => {
                element_type.admit(item.data_type(), leeway)
            }
            (Nested::Map { key_type, value_type, .. }, _, Some((key, value))) => {
                Ok(key_type.admit(key, leeway)?.max(value_type.admit(value, leeway)?))
            }
            (Nested::Struct { fields }, DataType::Struct(incoming), _) => {
                incoming.iter().try_fold(Fit::Holds, |worst, field| Ok(worst.max(admit(fields, field, leeway)?)))
            }
            _ => Ok(Fit::Incompatible),
        }
    }
}

/// Adds `field` to the columns, or makes the column of its name hold it.
pub fn admit(columns: &mut Vec<Column>, field: &Field, leeway: Leeway) -> Result<Fit> {
    match columns.iter_mut().find(|column| rows::same_name(&column.name, field.name())) {
        Some(column) => column.widen(field.data_type(), leeway),
        None => {
            let mut column = Column::new(field.name(), field.data_type())?;
            [SIZED, COLLATIONS].into_iter().for_each(|key| column.set_text(key, field.metadata().get(key).cloned()));
            columns.push(column);
            Ok(Fit::Holds)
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
        // The first version of a table that Delta Live Tables made has no schema.
        let text = if metadata.schema_string.is_empty() {
            r#"{"type":"struct","fields":[]}"#
        } else {
            &metadata.schema_string
        };
        let Ok(Nested::Struct { fields: columns }) = serde_json::from_str(text) else {
            return Err(Error::failed("the table's schema cannot be read"));
        };
        let fields = |physical| {
            columns.iter().map(|column| column.to_arrow(physical)).collect::<Result<Vec<_>>>().map(rows::schema)
        };
        let (schema, physical) = (fields(false)?, fields(maps_columns(&metadata))?);
        let written = |field: &FieldRef| {
            field.as_ref().clone().with_data_type(crate::file::variant::as_written(field.data_type()))
        };
        let physical = rows::schema(physical.fields().iter().map(written));
        let with_facets = |(field, column): (&FieldRef, &Column)| {
            let said =
                [SIZED, COLLATIONS].into_iter().filter_map(|key| Some((key.to_owned(), column.text(key)?.to_owned())));
            field.as_ref().clone().with_metadata(said.collect())
        };
        let schema = rows::schema(schema.fields().iter().zip(&columns).map(with_facets));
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
        let is_taken = |column: &&Column| {
            ["_change_type", "_commit_version", "_commit_timestamp"]
                .iter()
                .any(|name| rows::same_name(&column.name, name))
        };
        if let Some(column) = columns
            .iter()
            .find(is_taken)
            .filter(|_| metadata.configuration.flag("delta.enableChangeDataFeed") == Some(true))
        {
            let error =
                Error::invalid(format!("a table with a change feed cannot have a column called `{}`", column.name));
            return Err(error.with_help("give the column another name, or turn delta.enableChangeDataFeed off"));
        }
        if maps_by_id(&metadata) && before.is_some_and(|before| !maps_by_id(&before.metadata)) {
            let error = Error::failed("column mapping by `id` can be chosen only when a table is created");
            return Err(error.with_help("set delta.columnMapping.mode to `name`"));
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

    pub fn properties(&self) -> &alluvium_syntax::Properties {
        &self.metadata.configuration
    }

    /// Whether the files know the columns by names that were chosen at random.
    pub fn has_mapping(&self) -> bool {
        self.properties().get("delta.columnMapping.mode").is_some_and(|mode| mode != "none")
    }

    /// A file's columns under their physical names, if the table finds them by their ids and the file has other names.
    pub(crate) fn names_by_id(&self, stored: &Fields) -> Option<Fields> {
        maps_by_id(&self.metadata).then(|| by_id(stored, self.physical.fields())).filter(|named| named != stored)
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

fn maps_by_id(metadata: &Metadata) -> bool {
    metadata.configuration.get("delta.columnMapping.mode").is_some_and(|mode| mode.eq_ignore_ascii_case("id"))
}

fn by_id(stored: &Fields, physical: &Fields) -> Fields {
    fn inside(stored: &DataType, physical: &DataType) -> DataType {
        let retyped = |item: &FieldRef, own: &FieldRef| {
            FieldRef::new(item.as_ref().clone().with_data_type(inside(item.data_type(), own.data_type())))
        };
        match (stored, physical, rows::map_types(stored).zip(rows::map_types(physical))) {
            (DataType::Struct(stored), DataType::Struct(physical), _) => DataType::Struct(by_id(stored, physical)),
            (DataType::List(item), DataType::List(own), _) => DataType::List(retyped(item, own)),
            (_, _, Some((stored, own))) => rows::map(inside(stored.0, own.0), inside(stored.1, own.1)),
            _ => stored.clone(),
        }
    }
    let rename = |field: &FieldRef| {
        let (renamed, id) = (field.as_ref().clone(), field.metadata().get(FIELD_ID));
        match (id, physical.iter().find(|own| own.metadata().get(FIELD_ID) == id)) {
            (None, _) => renamed,
            (_, Some(own)) => renamed.with_name(own.name()).with_data_type(inside(field.data_type(), own.data_type())),
            (Some(id), None) => renamed.with_name(format!("{}dropped_{id}", rows::HIDDEN_PREFIX)),
        }
    };
    stored.iter().map(rename).collect()
}

impl Metadata {
    /// A column's id is never used again, not even after a RESTORE.
    pub fn keep_column_ids_of(&mut self, earlier: &Self) {
        let (own, before) = (self.configuration.count(MAX_COLUMN_ID), earlier.configuration.count(MAX_COLUMN_ID));
        if let Some(before) = before.filter(|before| own.is_some_and(|own| own < *before)) {
            self.configuration.0.insert(MAX_COLUMN_ID.to_owned(), before.to_string());
        }
    }
}
