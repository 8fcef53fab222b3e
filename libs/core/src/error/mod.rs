//! The one error type. Its kind tells the caller what to do next; its text tells the user what, where and what to do.

#[cfg(feature = "grpc")]
mod status;

use std::error::Error as StdError;
use std::{fmt, io};

use arrow::error::ArrowError;

use crate::{private, secrets};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    Failed,
    Conflict,
    Unavailable,
    Internal,
    NotFound,
    Unauthenticated,
    Forbidden,
    Busy,
}

impl Kind {
    /// In the order of the variants.
    const NAMES: [(Self, &str); 9] = [
        (Self::Invalid, "PROBLEM_KIND_INVALID"),
        (Self::Failed, "PROBLEM_KIND_FAILED"),
        (Self::Conflict, "PROBLEM_KIND_CONFLICT"),
        (Self::Unavailable, "PROBLEM_KIND_UNAVAILABLE"),
        (Self::Internal, "PROBLEM_KIND_INTERNAL"),
        (Self::NotFound, "PROBLEM_KIND_NOT_FOUND"),
        (Self::Unauthenticated, "PROBLEM_KIND_UNAUTHENTICATED"),
        (Self::Forbidden, "PROBLEM_KIND_FORBIDDEN"),
        (Self::Busy, "PROBLEM_KIND_BUSY"),
    ];

    /// As clients and events know it.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|(_, known)| *known == name).map_or(Self::Internal, |(kind, _)| *kind)
    }
}

/// A place in the user's SQL or Python. Lines and columns count from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
    /// The line, or a part of a long one.
    pub text: String,
    /// The bytes of `text` that are meant.
    pub start: u32,
    pub length: u32,
}

/// The content of an [`Error`]. It is what travels inside other libraries' errors, and is found there again.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
    /// The message without the values of rows, if it shows any. See [`private`].
    pub without_values: Option<String>,
    pub help: Option<String>,
    pub location: Option<Place>,
}

/// Any library's error converts into this with `?`, and is given a kind on the way.
#[derive(Debug, Clone)]
pub struct Error(Box<Failure>);

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let marked = message.into();
        let without_values = private::has_values(&marked).then(|| private::stored(&marked));
        Self(Box::new(Failure { kind, message: private::shown(&marked), without_values, help: None, location: None }))
    }

    /// Gives the message that is stored in place of this one, unless the error has one.
    pub fn or_stored_as(mut self, message: Option<String>) -> Self {
        self.0.without_values = self.0.without_values.or(message);
        self
    }

    /// The error as events, logs and the catalog's database get it.
    pub fn stored(mut self) -> Self {
        self.0.message = self.0.without_values.take().unwrap_or(self.0.message);
        self
    }

    /// For an error that a library or a server worded, and that may repeat what it was given.
    pub fn without_secrets(mut self) -> Self {
        self.0.message = secrets::blank_out(self.0.message);
        self.0.without_values = self.0.without_values.map(secrets::blank_out);
        self
    }

    /// The SQL or the request is wrong.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    /// The data or the tables do not allow it until someone steps in.
    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Failed, message)
    }

    /// Someone else got there first.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Kind::Conflict, message)
    }

    /// A passing fault.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unavailable, message)
    }

    /// The caller's role, or the server's configuration, does not allow it.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Kind::Forbidden, message)
    }

    /// Our bug.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Kind::Internal, message).with_help("this is a bug in Alluvium; please report it")
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Adds help unless the error has some.
    pub fn or_help(mut self, help: Option<String>) -> Self {
        self.0.help = self.0.help.or(help);
        self
    }

    /// Adds a location unless the error has one, which is then the more exact.
    pub fn at(mut self, location: impl FnOnce() -> Place) -> Self {
        self.0.location.get_or_insert_with(location);
        self
    }

    /// Renames the file of the location, if it is called `from`.
    pub fn in_file(mut self, from: &str, to: &str) -> Self {
        self.0.location.iter_mut().filter(|at| at.file == from).for_each(|at| to.clone_into(&mut at.file));
        self
    }

    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Says what was being done, in front of the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self.0.without_values = self.0.without_values.map(|message| format!("{context}: {message}"));
        self
    }

    /// Whether the same work may succeed if it is simply tried again.
    pub fn is_passing(&self) -> bool {
        matches!(self.kind, Kind::Conflict | Kind::Unavailable | Kind::Busy)
    }

    /// For wrapping in another library's error.
    pub fn boxed(self) -> Box<dyn StdError + Send + Sync> {
        self.0
    }
}

impl std::ops::Deref for Error {
    type Target = Failure;

    fn deref(&self) -> &Failure {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = &self.location {
            write!(f, "{}:{}:{}: ", at.file, at.line, at.column)?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

impl<E: StdError + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        let mut classified = Error::failed(error.to_string()).without_secrets();
        let mut cause: Option<&(dyn StdError + 'static)> = Some(&error);
        while let Some(current) = cause {
            if let Some(ours) = recognise(current) {
                return ours;
            }
            cause = current.source();
            if let Some(store) = current.downcast_ref::<object_store::Error>() {
                let passing = matches!(store, object_store::Error::Generic { .. });
                classified.0.kind = if passing { Kind::Unavailable } else { Kind::Failed };
            } else if let Some(
                ArrowError::CastError(_)
                | ArrowError::ParseError(_)
                | ArrowError::ArithmeticOverflow(_)
                | ArrowError::InvalidArgumentError(_),
            ) = current.downcast_ref()
            {
                classified.0.without_values = Some("a value could not be converted or computed".to_owned());
            } else if let Some(io) = current.downcast_ref::<io::Error>() {
                classified = classify_io(classified, io.kind());
                cause = io.get_ref().map(|inner| inner as _);
            }
        }
        classified
    }
}

fn recognise(error: &(dyn StdError + 'static)) -> Option<Error> {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return Some(Error(Box::new(failure.clone())));
    }
    if let Some(join) = error.downcast_ref::<tokio::task::JoinError>() {
        let cancelled = || Error::unavailable("the work was cancelled");
        return Some(if join.is_panic() { Error::internal(join.to_string()) } else { cancelled() });
    }
    #[cfg(feature = "grpc")]
    if let Some(ours) = status::recognise(error) {
        return Some(ours);
    }
    None
}

fn classify_io(error: Error, kind: io::ErrorKind) -> Error {
    use io::ErrorKind::*;
    match kind {
        StorageFull | QuotaExceeded => error
            .with_kind(Kind::Busy)
            .with_help("the disk is full; the tables are intact, so free some space and run again"),
        PermissionDenied | ReadOnlyFilesystem | NotADirectory | InvalidFilename => error.with_kind(Kind::Failed),
        TimedOut | Interrupted | ConnectionReset | ConnectionRefused | ConnectionAborted | BrokenPipe => {
            error.with_kind(Kind::Unavailable)
        }
        _ => error,
    }
}

/// Help that names the known spelling nearest to `typed`, if one is near enough to be what was meant.
pub fn did_you_mean<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    let distance = |name: &S| strsim::damerau_levenshtein(&typed, &name.as_ref().to_lowercase());
    let nearest = known.into_iter().min_by_key(distance)?;
    (distance(&nearest) <= (typed.len() / 3).max(2)).then(|| format!("did you mean `{}`?", nearest.as_ref()))
}
