//! Debezium change events in JSON. Each becomes the row's columns, `_op` and `_source`.
//!
//! Where an event carries its Kafka Connect schema, that gives the types, and says how decimals, dates and times are encoded.

use std::fmt::Write;

use alluvium_core::{Error, Result, rows};
use alluvium_formats::json::{Json, Kind, Scanner, write_name};
use arrow::datatypes::{DataType, Fields};

use super::connect::{Encoding, Notation, write_members, write_value};
use super::records::Records;
use crate::decode::{Decoded, Members, Piece, Place, Reading, Sink, Target};

const NO_EVENT: &str = "it is not a Debezium change event, with `op` and `before` or `after`; MongoDB needs capture.mode change_streams_update_full_with_pre_image";

pub struct Events<R>(pub R);

/// Rewrites events as flat objects. Neighbouring events nearly always have one schema, so the last is remembered.
#[derive(Default)]
struct Unwrapper {
    schema: String,
    envelope: Option<Encoding>,
    /// For a row whose event has no schema.
    assumed: Option<Encoding>,
    /// The columns that the rows go to.
    columns: Fields,
    /// Reads MongoDB's documents, which are JSON in a string.
    documents: Scanner,
    row: String,
}

enum Event {
    /// A tombstone, or a message that is about no row.
    Nothing,
    /// Its row has been written. With whether its schema differs from the last one's.
    Row(bool),
    /// Its row has only `_op` and `_source`.
    Truncate,
    Foreign,
}

/// The notation that the user has named, by the words of the connector's setting.
pub fn stated_notation(reading: &Reading) -> Result<Option<Notation>> {
    reading.options.choice("decimalHandlingMode", &[("precise", Notation::Base64), ("string", Notation::Text)])
}

fn payload_of(record: Json) -> Json {
    record.get("payload").filter(|_| record.get("op").is_none()).unwrap_or(record)
}

fn schema_of(record: Json) -> Option<Json> {
    record.get("schema").filter(|schema| schema.kind() == Kind::Object)
}

impl<R: Records> Events<R> {
    /// How events without a schema write the declared columns.
    fn assumed(&self, reading: &Reading, fields: &Fields) -> Result<Encoding> {
        let row = DataType::Struct(fields.iter().filter(|field| reading.is_declared(field.name())).cloned().collect());
        let (as_text, mut notation) = (Encoding::assumed(&row, Notation::Text), stated_notation(reading)?);
        if notation.is_none() && rows::holds(&row, &|column| matches!(column, DataType::Decimal128(..))) {
            notation = self.shown_notation(&as_text)?;
        }
        Ok(notation.map_or(as_text, |notation| Encoding::assumed(&row, notation)))
    }

    /// That of the first decimal which only one notation fits.
    fn shown_notation(&self, row: &Encoding) -> Result<Option<Notation>> {
        let (mut shown, mut first_doubt) = (None, None);
        self.0.each(&mut |record, at| {
            let event = record.ok().filter(|record| shown.is_none() && schema_of(*record).is_none()).map(payload_of);
            for side in event.iter().flat_map(|event| [event.get("before"), event.get("after")]).flatten() {
                row.see_notations(side, &mut |notation| match notation {
                    Some(_) => shown = shown.or(notation),
                    None => first_doubt = first_doubt.or(Some(at)),
                });
            }
            Ok(())
        })?;
        let Some((unit, place)) = first_doubt.filter(|_| shown.is_none()).map(|at| self.0.locate(at)) else {
            return Ok(shown);
        };
        Err(Error::failed(format!("{unit} {place} has a decimal that could be a number's digits or base64")).with_help(
            "set `decimalHandlingMode` to the connector's decimal.handling.mode, which is 'precise' or 'string'",
        ))
    }
}

impl Unwrapper {
    fn unwrap(&mut self, record: Json) -> Event {
        let payload = payload_of(record);
        let part = |name| payload.get(name).filter(|part| !part.is_null());
        let is_notice = part("ddl").is_some()
            || part("tableChanges").is_some()
            || (part("op").is_none() && part("status").is_some() && payload.get("event_count").is_some())
            || payload.members().map(|(name, _)| name).eq(["ts_ms"]);
        let op = part("op").map(Json::text);
        let side = if op.as_deref() == Some("d") && part("before").is_some() { "before" } else { "after" };
        let document = part(side).filter(|row| row.kind() == Kind::String).map(Json::text);
        let row = document
            .as_ref()
            .map_or(part(side), |text| self.documents.scan(text).ok())
            .filter(|row| row.kind() == Kind::Object);
        let op = match op.as_deref() {
            _ if payload.is_null() || is_notice => return Event::Nothing,
            Some("m") => return Event::Nothing,
            Some(op @ ("c" | "r" | "u" | "d" | "t")) if row.is_some() || op == "t" => op,
            _ => return Event::Foreign,
        };
        let schema = schema_of(record);
        let is_new = self.schema != schema.map_or("", Json::raw);
        if is_new {
            (self.schema, self.envelope) = (schema.map_or("", Json::raw).to_owned(), schema.map(Encoding::new));
            if let Some(Encoding::Struct(parts)) = &mut self.envelope {
                parts
                    .iter_mut()
                    .filter(|(name, _)| name == "before" || name == "after")
                    .for_each(|(_, row)| row.follow(&self.columns));
            }
        }
        let encoding = |name| self.envelope.as_ref().and_then(|envelope| envelope.field(name));
        self.row.replace_range(.., "{");
        let own = if document.is_some() { Some(&Encoding::Document) } else { encoding(side).or(self.assumed.as_ref()) };
        row.inspect(|row| write_members(&mut self.row, *row, own));
        write_name(&mut self.row, "_op");
        let _ = write!(self.row, "\"{op}\"");
        if let Some(source) = part("source") {
            write_name(&mut self.row, "_source");
            write_value(&mut self.row, source, encoding("source"));
        }
        self.row.push('}');
        if op == "t" { Event::Truncate } else { Event::Row(is_new) }
    }

    /// The columns that the last event's schema states.
    fn fields(&self) -> Option<Fields> {
        let envelope = self.envelope.as_ref()?;
        let DataType::Struct(row) = envelope.field("after").or(envelope.field("before"))?.data_type() else {
            return None;
        };
        let source = envelope.field("source").map(|source| rows::field("_source", source.data_type()));
        Some(
            row.iter()
                .cloned()
                .chain([rows::field("_op", DataType::Utf8)].into_iter().chain(source).map(Into::into))
                .collect(),
        )
    }
}

impl<R: Records> Piece for Events<R> {
    fn guess(&self, reading: &Reading, found: &mut Members) -> Result<()> {
        let (mut unwrapper, mut scanner) = (Unwrapper::default(), Scanner::default());
        // `_source` has to be a struct, so types are inferred whatever the options say.
        let (reading, mut schema, mut is_stated) =
            (Reading { infers_types: true, ..reading.clone() }, String::new(), false);
        self.0.each(&mut |record, _| {
            match record.map(|record| unwrapper.unwrap(record)) {
                Ok(Event::Row(_) | Event::Truncate) if schema != unwrapper.schema => {
                    is_stated =
                        unwrapper.fields().map(|fields| found.merge(Members::of_fields(&fields), None)).is_some();
                    schema.clone_from(&unwrapper.schema);
                }
                Ok(Event::Row(_) | Event::Truncate) => {}
                Ok(Event::Nothing) => return Ok(()),
                Ok(Event::Foreign) | Err(_) => {
                    found.has_corrupt = true;
                    return Ok(());
                }
            }
            scanner
                .scan(&unwrapper.row)
                .into_iter()
                .filter(|_| !is_stated)
                .for_each(|row| found.see_json(row, &reading, 0));
            Ok(())
        })
    }

    fn decode(&self, target: &Target, place: &Place) -> Result<Decoded> {
        let (locate, mut scanner) = (|at| self.0.locate(at), Scanner::default());
        let assumed = Some(self.assumed(&target.reading, &target.fields)?);
        let mut unwrapper = Unwrapper { assumed, columns: target.fields.clone(), ..Unwrapper::default() };
        let mut sink = Sink::new(target, place, &locate, false, self.0.count())?;
        self.0.each(&mut |record, at| match record.map(|record| (unwrapper.unwrap(record), record.raw())) {
            Ok((Event::Nothing, _)) => Ok(()),
            Ok((event @ (Event::Row(_) | Event::Truncate), text)) => {
                if let Some(stated) = (!matches!(event, Event::Row(false))).then(|| unwrapper.fields()).flatten() {
                    target.meet_types(&stated)?;
                    target.meet_absence(|index| rows::position(&stated, target.fields[index].name()).is_some())?;
                }
                match scanner.scan(&unwrapper.row) {
                    Ok(row) => sink.push_object(row, at),
                    Err(malformed) => sink.push_corrupt(text, malformed.why, at),
                }
            }
            Ok((Event::Foreign, text)) => sink.push_corrupt(text, NO_EVENT, at),
            Err((text, why)) => sink.push_corrupt(text, why, at),
        })?;
        sink.finish()
    }
}
