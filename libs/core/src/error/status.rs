//! Errors to gRPC statuses and back, with nothing lost on the way.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{Error, Kind, Place};

const DOMAIN: &str = "alluvium";

/// A status travels in HTTP headers, which peers limit to some kilobytes.
const MAX_MESSAGE_BYTES: usize = 2000;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            Kind::Invalid => Code::InvalidArgument,
            Kind::Failed => Code::FailedPrecondition,
            Kind::Conflict => Code::Aborted,
            Kind::Unavailable => Code::Unavailable,
            Kind::NotFound => Code::NotFound,
            Kind::Unauthenticated => Code::Unauthenticated,
            Kind::Forbidden => Code::PermissionDenied,
            Kind::Busy => Code::ResourceExhausted,
            Kind::Internal => Code::Internal,
        };
        let mut fields = vec![("help", error.help.as_deref().map(shorten).unwrap_or_default())];
        fields.extend(error.without_values.as_deref().map(|message| ("without_values", shorten(message))));
        if let Some(at) = &error.location {
            fields.extend([("file", at.file.clone()), ("text", at.text.clone())]);
            let numbers = [("line", at.line), ("column", at.column), ("start", at.start), ("length", at.length)];
            fields.extend(numbers.map(|(name, number)| (name, number.to_string())));
        }
        let fields: HashMap<_, _> = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let details = ErrorDetails::with_error_info(error.kind.name(), DOMAIN, fields);
        Status::with_error_details(code, shorten(&error.message), details)
    }
}

fn shorten(text: &str) -> String {
    if text.len() <= MAX_MESSAGE_BYTES {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)])
}

pub(super) fn recognise(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    match error.downcast_ref() {
        Some(arrow_flight::error::FlightError::Tonic(status)) => Some(to_error(status)),
        _ => error.downcast_ref().map(to_error),
    }
}

fn to_error(status: &Status) -> Error {
    let Some(info) = status.get_details_error_info().filter(|info| info.domain == DOMAIN) else {
        // It came from the transport, not from one of our handlers.
        return match status.code() {
            Code::InvalidArgument | Code::OutOfRange | Code::Unimplemented => Error::invalid(status.message()),
            _ => {
                let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
                let cause = causes.last().map(ToString::to_string).filter(|cause| !status.message().contains(cause));
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                Error::unavailable(format!("a service did not answer: {}{cause}", status.message()))
                    .with_help("check that `alluvium serve` is running, and can be reached at that address")
            }
        };
    };
    let text = |name: &str| info.metadata.get(name).cloned().unwrap_or_default();
    let number = |name: &str| text(name).parse().unwrap_or_default();
    let location = info.metadata.contains_key("file").then(|| Place {
        file: text("file"),
        line: number("line"),
        column: number("column"),
        text: text("text"),
        start: number("start"),
        length: number("length"),
    });
    let error = Error::new(Kind::named(&info.reason), status.message());
    let given = |name| Some(text(name)).filter(|text| !text.is_empty());
    let error = error.or_help(given("help")).or_stored_as(given("without_values"));
    location.into_iter().fold(error, |error, place| error.at(|| place))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_the_wire() {
        let at = Place { file: "a.sql".into(), line: 3, column: 9, text: "é x".into(), start: 3, length: 1 };
        let sent = Error::invalid(format!("no such key {}", crate::private::value(7)))
            .with_help("did you mean `t`?")
            .at(|| at);
        let status = Status::from(sent.clone());
        assert_eq!(status.code(), Code::InvalidArgument);
        assert_eq!(*Error::from(status), *sent);
    }

    #[test]
    fn a_broken_connection_is_worth_a_retry_and_a_full_disk_is_a_limit() {
        assert!(Error::from(Status::unknown("transport error")).is_passing());
        let source = Box::new(std::io::Error::from(std::io::ErrorKind::StorageFull));
        let full = Error::from(object_store::Error::Generic { store: "local", source });
        assert_eq!(full.kind, Kind::Busy);
        assert!(full.to_string().contains("free some space"));
    }
}
