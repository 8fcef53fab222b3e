//! `secret(scope, key)`. Only the worker that needs a secret looks it up, so it reaches neither the catalog nor the lake.

use std::path::PathBuf;

use alluvium_api::{Error, Result};
use alluvium_pipeline::options::{Options, Piece};

const DEFAULT_FOLDER: &str = "/run/secrets";

/// A source's options with their secrets filled in. It has no `Debug`.
#[derive(Clone)]
pub struct Revealed {
    pub values: Vec<(String, String)>,
    secrets: Vec<String>,
}

impl Revealed {
    pub fn new(options: &Options) -> Result<Self> {
        let mut revealed = Self { values: Vec::new(), secrets: Vec::new() };
        for (name, value) in &options.0 {
            let mut text = String::new();
            for piece in &value.0 {
                match piece {
                    Piece::Text(part) => text += part,
                    Piece::Secret { scope, key } => text += revealed.secrets.push_mut(look_up(scope, key)?),
                }
            }
            revealed.values.push((name.clone(), text));
        }
        Ok(revealed)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// For an error that a client library or a server worded, and that may repeat what it was given.
    pub fn redact(&self, error: Error) -> Error {
        let secrets = self.secrets.iter().filter(|secret| !secret.is_empty());
        let message = secrets.fold(error.message.clone(), |text, secret| text.replace(secret, "[secret]"));
        Error::new(error.kind, message).or_help(error.help.clone())
    }
}

fn look_up(scope: &str, key: &str) -> Result<String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c != '.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
    };
    if !is_name(scope) || !is_name(key) {
        return Err(Error::invalid(
            "a secret's scope and key may hold only letters, digits and `-_.@`, and cannot start with a dot",
        ));
    }
    alluvium_api::reach::check_secret(scope, key)?;
    let variable = format!("ALLUVIUM_SECRET_{scope}_{key}").to_uppercase().replace(['-', '.', '@'], "_");
    if let Ok(value) = std::env::var(&variable) {
        return Ok(value);
    }
    let file =
        PathBuf::from(std::env::var_os("ALLUVIUM_SECRETS_DIR").unwrap_or(DEFAULT_FOLDER.into())).join(scope).join(key);
    let missing = |error| {
        Error::failed(format!("secret('{scope}', '{key}') cannot be read from {}: {error}", file.display()))
            .with_help(format!("put it in that file or in the variable {variable}, where the ingest service runs"))
    };
    std::fs::read_to_string(&file).map(|text| text.trim_end_matches(['\r', '\n']).to_owned()).map_err(missing)
}
