//! Errors as the messages of our contracts carry them.

use crate::v1::{Location, Problem, ProblemKind};
use alluvium_core::{Error, Kind, Place};

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let location =
            |Place { file, line, column, text, start, length }| Location { file, line, column, text, start, length };
        Self {
            kind: ProblemKind::from_str_name(error.kind.name()).unwrap_or_default().into(),
            message: error.message.clone(),
            help: error.help.clone().unwrap_or_default(),
            location: error.location.clone().map(location),
            without_values: error.without_values.clone().unwrap_or_default(),
        }
    }
}

/// A `Problem`, in the JSON mapping of Protocol Buffers.
pub fn problem_json(error: Error) -> serde_json::Value {
    let kind = error.kind.name();
    let Problem { message, help, location, .. } = error.into();
    let mut problem = serde_json::json!({"kind": kind, "message": message, "help": help});
    if let Some(location) = location {
        problem["location"] = serde_json::json!(location);
    }
    problem
}

impl Problem {
    pub fn into_error(self) -> Error {
        let error = Error::new(Kind::named(self.kind().as_str_name()), self.message);
        let error = error.or_help(Some(self.help).filter(|help| !help.is_empty()));
        let error = error.or_stored_as(Some(self.without_values).filter(|message| !message.is_empty()));
        match self.location {
            Some(Location { file, line, column, text, start, length }) => {
                error.at(|| Place { file, line, column, text, start, length })
            }
            None => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_the_contract_is_one_of_ours() {
        for kind in (1..).map_while(|number| ProblemKind::try_from(number).ok()) {
            let problem = Problem { kind: kind.into(), message: "no".into(), ..Problem::default() };
            assert_eq!(Problem::from(problem.clone().into_error()), problem);
        }
    }
}
