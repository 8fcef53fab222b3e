//! The options that say how records become rows, checked once.

use alluvium_core::{Error, Result, rows};
use alluvium_formats::columns::{Fit, Spelling};
use alluvium_formats::time::Zone;
use alluvium_pipeline::Format;
use alluvium_pipeline::options::Options;
use alluvium_syntax::{Parser, parse_schema};
use arrow::datatypes::{DataType, Field};

/// What happens when a record has a column that the schema lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evolution {
    Add,
    Rescue,
    Fail,
    Ignore,
}

/// What happens to a record that is broken, or has a value of the wrong type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Keep,
    Drop,
    Fail,
}

const EVOLUTIONS: &[(&str, Evolution)] = &[
    ("addNewColumns", Evolution::Add),
    ("addNewColumnsWithTypeWidening", Evolution::Add),
    ("rescue", Evolution::Rescue),
    ("failOnNewColumns", Evolution::Fail),
    ("none", Evolution::Ignore),
];
const MODES: &[(&str, Mode)] = &[("PERMISSIVE", Mode::Keep), ("DROPMALFORMED", Mode::Drop), ("FAILFAST", Mode::Fail)];

#[derive(Debug, Clone)]
pub struct Reading {
    pub format: Format,
    pub options: Options,
    /// The user's schema, or the one that the format always has.
    pub given: Option<Vec<Field>>,
    pub hints: Vec<(Vec<String>, DataType)>,
    pub evolution: Evolution,
    pub mode: Mode,
    pub rescued_column: Option<String>,
    /// A column that takes the whole text of a faulty record, as in Spark.
    pub corrupt_column: Option<String>,
    /// Without this, values that are text stay strings.
    pub infers_types: bool,
    /// JSON strings may be inferred to be dates and times.
    pub infers_times: bool,
    /// For inferred columns.
    pub spelling: Spelling,
    pub traits: super::Traits,
}

impl Reading {
    pub fn new(format: Format, options: &Options, zone: Zone) -> Result<Self> {
        let mut given = options.text("schema").map(parse_schema).transpose()?;
        if let Some(fixed) = fixed_columns(format, given.as_deref())? {
            given = Some(fixed);
        }
        if let Some(name) = options.text("singleVariantColumn") {
            let is_other =
                |field: &Field| !(rows::same_name(field.name(), name) && rows::is_variant(field.data_type()));
            if format != Format::Json || given.iter().flatten().any(is_other) {
                let error = Error::invalid("`singleVariantColumn` is for JSON, and takes no `schema` of other columns");
                return Err(error.with_help("for other formats, use to_variant_object(struct(*))"));
            }
            given = Some(vec![rows::field(name, rows::variant())]);
        }
        let default = if given.is_some() { Evolution::Ignore } else { Evolution::Add };
        let evolution = options.choice("schemaEvolutionMode", EVOLUTIONS)?.unwrap_or(default);
        let is_given = |name: &str| given.iter().flatten().any(|field| rows::same_name(field.name(), name));
        let named = options.text("rescuedDataColumn");
        let rescues = given.is_none() || evolution == Evolution::Rescue || is_given(rows::RESCUED_DATA);
        let rescued_column = named.or(rescues.then_some(rows::RESCUED_DATA)).filter(|name| !name.is_empty());
        let corrupt_column =
            options.text("columnNameOfCorruptRecord").or(Some("_corrupt_record").filter(|name| is_given(name)));
        let keeps_unknown = evolution != Evolution::Ignore || named.is_some_and(|name| !name.is_empty());
        let value_tag = (format == Format::Xml).then(|| options.text("valueTag").unwrap_or("_VALUE").to_owned());
        let spelling = Spelling::new(Fit::Lossless, zone, |name| options.text(name))?;
        let reading = Self {
            format,
            options: options.clone(),
            hints: options
                .text("schemaHints")
                .filter(|text| !text.trim().is_empty())
                .map(Parser::schema_hints)
                .transpose()?
                .unwrap_or_default(),
            evolution,
            mode: options.choice("mode", MODES)?.unwrap_or(if options.text("badRecordsPath").is_some() {
                Mode::Drop
            } else {
                Mode::Keep
            }),
            traits: Default::default(),
            rescued_column: rescued_column.map(str::to_owned),
            corrupt_column: corrupt_column.map(str::to_owned),
            infers_types: options.flag("inferColumnTypes")?.unwrap_or(true) && !options.is_on("primitivesAsString")?,
            infers_times: options.is_on("inferTimestamp")?,
            spelling: Spelling { keeps_unknown, value_tag, ..spelling },
            given,
        };
        reading.check().map(|()| reading)
    }

    fn check(&self) -> Result<()> {
        let given = self.given.as_deref().unwrap_or_default();
        for (index, field) in given.iter().enumerate() {
            if given[..index].iter().any(|other| rows::same_name(other.name(), field.name())) {
                return Err(Error::invalid(format!("the schema names `{}` twice", field.name())));
            }
        }
        self.options.flag("ignoreCorruptFiles").map(drop)
    }

    /// Whether the user chose this column's type.
    pub fn is_declared(&self, name: &str) -> bool {
        self.given.iter().flatten().any(|field| rows::same_name(field.name(), name))
            || self.hints.iter().any(|(path, _)| matches!(&path[..], [only] if rows::same_name(only, name)))
    }

    /// Names that we fill in ourselves, so that a source's column of that name has no place.
    pub fn is_reserved(&self, name: &str) -> bool {
        let ours = [Some("_metadata"), self.rescued_column.as_deref(), self.corrupt_column.as_deref()];
        name.to_lowercase().starts_with(rows::HIDDEN_PREFIX)
            || name.contains('\0')
            || ours.into_iter().flatten().any(|ours| rows::same_name(ours, name))
    }

    /// Whether a stream shows the flow which records are faulty, in a hidden column, since no other column keeps them.
    pub fn shows_losses(&self) -> bool {
        let has_schema = ["schema", "singleVariantColumn"].iter().any(|name| self.options.text(name).is_some());
        self.options.text("badRecordsPath").is_some()
            || (has_schema && self.mode == Mode::Keep && self.rescued_column.is_none() && self.corrupt_column.is_none())
    }

    /// Whether the records must be looked at before there is a schema.
    pub fn needs_inference(&self) -> bool {
        self.given.is_none() || self.format == Format::Debezium
    }
}

pub fn text_columns(given: Option<&[Field]>) -> Result<Vec<Field>> {
    match given {
        None => Ok(vec![rows::field("value", DataType::Utf8)]),
        Some(given @ [first, ..]) if *first.data_type() == DataType::Utf8 => Ok(given.to_vec()),
        Some(_) => {
            Err(Error::invalid("the schema of text files must start with a STRING column, which takes the text"))
        }
    }
}

pub fn binary_columns() -> Vec<Field> {
    let types = [DataType::Utf8, rows::timestamp(), DataType::Int64, DataType::Binary];
    ["path", "modificationTime", "length", "content"]
        .into_iter()
        .zip(types)
        .map(|(name, it)| rows::field(name, it))
        .collect()
}

/// The columns of a format whose files have none of their own.
pub fn fixed_columns(format: Format, given: Option<&[Field]>) -> Result<Option<Vec<Field>>> {
    match format {
        Format::Text => self::text_columns(given).map(Some),
        Format::Binary => Ok(Some(self::binary_columns())),
        _ => Ok(None),
    }
}
