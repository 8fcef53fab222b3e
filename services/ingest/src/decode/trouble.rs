//! Counts the faulty records of one scan, and words one warning for each kind of fault.

use std::collections::{BTreeMap, BTreeSet};

use alluvium_api::v1::Flaw;
use alluvium_core::rows;
use alluvium_formats::columns::{Misfit, Moment, read_moment};
use alluvium_pipeline::options::SNAPSHOT;
use alluvium_worker::Notes;
use arrow::datatypes::DataType;
use parking_lot::Mutex;

use super::{Mode, Reading};

#[derive(Debug, Clone)]
pub enum Fault {
    /// The record cannot be parsed, for this reason.
    Corrupt(&'static str),
    Misfit(Misfit),
    /// It has this column, which the schema lacks.
    Unknown(String),
    /// A CSV row has the first number of fields, and should have the second.
    Width(usize, usize),
}

/// How many records had each kind of fault, and the first of them: its place in the input, where it is, and the fault.
pub(super) type Counts = BTreeMap<u8, (u64, (usize, u64), String, Fault)>;

#[derive(Debug, Default)]
pub struct Trouble(Mutex<Counts>, Mutex<Vec<Flaw>>);

impl Fault {
    pub(super) fn kind(&self) -> u8 {
        match self {
            Self::Corrupt(_) => 0,
            Self::Misfit(misfit) if misfit.wanted.is_temporal() => 1,
            Self::Misfit(_) => 2,
            Self::Unknown(_) => 3,
            Self::Width(has, wanted) => 4 + u8::from(has < wanted),
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Corrupt(why) => format!("the record cannot be parsed: {why}"),
            Self::Misfit(Misfit { path, text, wanted }) => {
                let is_ambiguous = wanted.is_temporal() && matches!(read_moment(text), Some(Moment::Ambiguous));
                let problem = if is_ambiguous { "can be read two ways as" } else { "does not fit" };
                format!(
                    "`{}` {problem} {}, the type of `{}`",
                    alluvium_core::private::value(excerpt(text)),
                    excerpt(&rows::type_name(wanted)),
                    excerpt(path)
                )
            }
            Self::Unknown(name) => format!("the column `{}` is not in the schema", excerpt(name)),
            Self::Width(has, wanted) => format!("the row has {has} fields, and {wanted} are expected"),
        }
    }

    pub(super) fn remedy(&self) -> &'static str {
        match self {
            Self::Corrupt(_) => "check `format`, and for CSV `quote` and `escape`",
            Self::Misfit(Misfit { wanted: DataType::Date32, .. }) => "say how dates are written with `dateFormat`",
            Self::Misfit(Misfit { wanted: DataType::Timestamp(..), .. }) => {
                "say how times are written with `timestampFormat` or `dateFormat`"
            }
            Self::Misfit(Misfit { text, .. }) if text.contains(',') || text.contains('.') => {
                "choose another type with `schemaHints` or `schema`, or set `decimalSeparator`"
            }
            Self::Misfit(_) => "choose another type with `schemaHints` or `schema`, or set `nullValue`",
            Self::Unknown(_) => "add it to `schemaHints` or `schema`, or set schemaEvolutionMode => 'addNewColumns'",
            Self::Width(..) => "check `sep`, `quote` and `schema`",
        }
    }
}

impl Trouble {
    /// `flawed` are the columns in which `file` lost a value. The empty name stands for a whole record.
    pub(super) fn add(&self, more: Counts, file: &str, flawed: BTreeSet<String>) {
        self.1.lock().extend(flawed.into_iter().map(|column| Flaw { file: file.to_owned(), column }));
        let mut all = self.0.lock();
        for (kind, more) in more {
            let count = more.0 + all.get(&kind).map_or(0, |known| known.0);
            let first = all.remove(&kind).filter(|known| known.1 <= more.1).unwrap_or(more);
            all.insert(kind, (count, first.1, first.2, first.3));
        }
    }

    pub fn report(&self, reading: &Reading, notes: &Notes) {
        notes.add_flaws(
            std::mem::take(&mut *self.1.lock()).into_iter().filter(|_| reading.options.text(SNAPSHOT).is_some()),
        );
        for (count, _, place, fault) in self.0.lock().values() {
            let outcome = match (fault, &reading.rescued_column) {
                (Fault::Corrupt(_) | Fault::Misfit(_) | Fault::Width(..), _) if reading.mode == Mode::Drop => {
                    "dropped".to_owned()
                }
                (Fault::Width(has, wanted), _) if has < wanted => "filled up with NULLs".to_owned(),
                (_, Some(column)) => format!("rescued into `{column}`"),
                (Fault::Misfit(_) | Fault::Corrupt(_), None) => {
                    "read with NULLs (`rescuedDataColumn` would keep the text)".to_owned()
                }
                (_, None) => "read in part (`rescuedDataColumn` would keep the rest)".to_owned(),
            };
            let records = if *count == 1 { "1 record was".to_owned() } else { format!("{count} records were") };
            notes.warn(format!("{records} {outcome}, first at {place}: {}; {}", fault.describe(), fault.remedy()));
        }
    }
}

/// Text from a file, short and on one line, for a message.
pub fn excerpt(text: &str) -> String {
    let short = text[..text.floor_char_boundary(100)].replace(char::is_control, " ");
    if text.len() > 100 { short + "..." } else { short }
}
