//! Files, brokers and databases as the contract in `proto/` has them.

use alluvium_api::v1::{self, option_part::Part};
use alluvium_core::{Error, Result};
use alluvium_syntax::constant::{Piece, Value};

use crate::options::Options;
use crate::source::FORMATS;
use crate::{Broker, Files, Origin};
use crate::{Database, Read, TableName, TableRef};

const BROKERS: &[(&str, Broker)] = &[("kafka", Broker::Kafka), ("kinesis", Broker::Kinesis), ("sqs", Broker::Sqs)];

const READS: &[(&str, Read)] = &[
    ("log", Read::Log),
    ("events", Read::Events),
    ("mirror", Read::Mirror),
    ("query", Read::Query),
    ("rights", Read::Rights),
];

fn name_of<T: PartialEq>(named: &[(&str, T)], wanted: T) -> String {
    named.iter().find(|(_, own)| *own == wanted).map(|(name, _)| (*name).to_owned()).unwrap_or_default()
}

fn called<T: Copy>(named: &[(&str, T)], wanted: &str) -> Result<T> {
    let found = named.iter().find(|(name, _)| *name == wanted).map(|(_, own)| *own);
    found.ok_or_else(|| Error::invalid(format!("`{wanted}` is no kind of source")))
}

impl Origin {
    /// What the ingest service finds the code by that reads it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Files(_) => "files",
            Self::Broker(..) => "broker",
            Self::Database(_) => "database",
            Self::Python(_) => "python",
            Self::Table { .. } | Self::Changes { .. } | Self::System(_) => "table",
        }
    }

    pub fn to_message(&self) -> Result<v1::OutsideSource> {
        let (source, options) = match self {
            Self::Files(Files { written, path, format, options }) => {
                let format = format.map(|format| name_of(FORMATS, format));
                (
                    v1::OutsideSource { written: written.clone(), path: path.clone(), format, ..Default::default() },
                    options,
                )
            }
            Self::Broker(broker, options) => {
                (v1::OutsideSource { broker: Some(name_of(BROKERS, *broker)), ..Default::default() }, options)
            }
            Self::Database(Database { read, options, journal }) => {
                let written = journal.as_ref().map(TableRef::to_string).unwrap_or_default();
                (v1::OutsideSource { database: Some(name_of(READS, *read)), written, ..Default::default() }, options)
            }
            Self::Python(source) => {
                return Ok(v1::OutsideSource { python: Some((*source.packed).clone()), ..Default::default() });
            }
            _ => return Err(Error::internal("a table is not read by the ingest service")),
        };
        let part = |piece: &Piece| v1::OptionPart {
            part: Some(match piece.clone() {
                Piece::Text(text) => Part::Text(text),
                Piece::Secret { scope, key } => Part::Secret(v1::SecretName { scope, key }),
            }),
        };
        let value = |value: &Value| v1::OptionValue { parts: value.0.iter().map(part).collect() };
        Ok(v1::OutsideSource {
            options: options.0.iter().map(|(name, it)| (name.clone(), value(it))).collect(),
            ..source
        })
    }

    pub fn from_message(source: v1::OutsideSource) -> Result<Self> {
        let piece = |part: Part| match part {
            Part::Text(text) => Piece::Text(text),
            Part::Secret(v1::SecretName { scope, key }) => Piece::Secret { scope, key },
        };
        let value =
            |value: v1::OptionValue| Value(value.parts.into_iter().filter_map(|it| it.part).map(piece).collect());
        let options = Options(source.options.into_iter().map(|(name, it)| (name, value(it))).collect());
        if let Some(broker) = source.broker {
            return Ok(Self::Broker(called(BROKERS, &broker)?, options));
        } else if let Some(function) = source.python {
            return crate::python::PythonSource::new(function).map(Self::Python);
        } else if let Some(read) = source.database {
            let journal = TableName::parse(&source.written).ok().map(TableRef::Named);
            return Ok(Self::Database(Database { read: called(READS, &read)?, options, journal }));
        }
        let format = source.format.map(|format| called(FORMATS, &format)).transpose()?;
        Ok(Self::Files(Files { written: source.written, path: source.path, format, options }))
    }
}
