//! Flags that contradict each other. One on the command line wins over a variable; two of the same rank are refused.

use alluvium_core::{Error, Result};
use clap::ArgMatches;
use clap::parser::ValueSource;

/// Each pair has the flags' ids, which are their names with underscores.
const CONFLICTS: &[(&str, &str)] = &[
    ("catalog_dir", "database"),
    ("token", "token_file"),
    ("tokens", "allow_unauthenticated"),
    ("refresh", "full_refresh_all"),
];

/// These say where the tables are, as `--server` does.
const LOCAL: &[&str] = &["storage", "catalog_dir", "database"];

/// Where a flag got a value from that is neither its default, nor empty, nor off.
fn source(flags: &ArgMatches, id: &str) -> Option<ValueSource> {
    let is_set = flags.try_get_raw(id).ok()??.any(|value| !value.is_empty())
        && !matches!(flags.try_get_one::<bool>(id), Ok(Some(false)));
    flags.value_source(id).filter(|source| is_set && *source != ValueSource::DefaultValue)
}

/// Returns the ids of the flags whose variables are overruled.
pub fn settle(command: &str, flags: &ArgMatches) -> Result<Vec<&'static str>> {
    // A worker has a storage, and a catalog to call. Containers set both variables for all commands.
    let places = LOCAL.iter().map(|local| (*local, "server")).filter(|_| command != "serve");
    let mut overruled = Vec::new();
    for (one, other) in CONFLICTS.iter().copied().chain(places) {
        match source(flags, one).zip(source(flags, other)) {
            None => {}
            Some((ValueSource::EnvVariable, ValueSource::EnvVariable)) if other == "server" => {}
            Some((own, others))
                if own != others
                    && other != "allow_unauthenticated"
                    && one != "refresh"
                    && (other != "server" || one == "storage" || own < others) =>
            {
                overruled.push(if own < others { one } else { other });
            }
            Some(_) if overruled.contains(&other) => {}
            Some(_) => {
                let [one, other] = [one, other].map(|id| format!("--{}", id.replace('_', "-")));
                return Err(Error::invalid(format!("{one} cannot be used with {other}"))
                    .with_help("leave one of them out, and check the ALLUVIUM_ variables"));
            }
        }
    }
    Ok(overruled)
}
