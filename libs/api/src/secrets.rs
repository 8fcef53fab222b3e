//! `secret(scope, key)`, and keeping secrets out of messages.
//!
//! Only the worker that needs a secret looks it up, so it reaches neither the catalog nor the lake. The process remembers
//! every secret that it has held, because a server or a library may repeat one in an error.

use std::path::PathBuf;

use parking_lot::RwLock;

use crate::{Error, Result};

const DEFAULT_FOLDER: &str = "/run/secrets";
const BLANK: &str = "[secret]";

/// Blanking a shorter text everywhere would garble messages, and so give it away.
const LEAST_LENGTH: usize = 4;

/// S3 answers a wrong signature with the request, and an expired token with the token. Those may be keys that a client
/// library fetched by itself, and that we have never seen.
const ECHOES: &[&str] = &["CanonicalRequest", "CanonicalRequestBytes", "StringToSign", "StringToSignBytes", "Token-0"];

static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

pub fn look_up(scope: &str, key: &str) -> Result<String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c != '.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
    };
    if !is_name(scope) || !is_name(key) {
        return Err(Error::invalid(
            "a secret's scope and key may hold only letters, digits and `-_.@`, and cannot start with a dot",
        ));
    }
    crate::reach::check_secret(scope, key)?;
    let variable = format!("ALLUVIUM_SECRET_{scope}_{key}").to_uppercase().replace(['-', '.', '@'], "_");
    let file =
        PathBuf::from(std::env::var_os("ALLUVIUM_SECRETS_DIR").unwrap_or(DEFAULT_FOLDER.into())).join(scope).join(key);
    let missing = |error| {
        Error::failed(format!("secret('{scope}', '{key}') cannot be read from {}: {error}", file.display()))
            .with_help(format!("put it in that file or in the variable {variable}, where the workers run"))
    };
    let from_file = || std::fs::read_to_string(&file).map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
    let value = std::env::var(&variable).or_else(|_| from_file()).map_err(missing)?;
    remember(&value);
    Ok(value)
}

/// From now on, no message of this process shows the text.
pub fn remember(secret: &str) {
    let mut known = KNOWN.write();
    if secret.len() >= LEAST_LENGTH && !known.iter().any(|other| other == secret) {
        known.push(secret.to_owned());
        // One secret may be a part of another.
        known.sort_by_key(|secret| usize::MAX - secret.len());
    }
}

/// For text that a library or a server worded.
pub fn blank_out(mut text: String) -> String {
    for element in ECHOES {
        if let Some(start) = text.find(&format!("<{element}>")) {
            let end = text.rfind(&format!("</{element}>")).filter(|end| *end > start);
            text.replace_range(start..end.map_or(text.len(), |end| end + element.len() + 3), BLANK);
        }
    }
    KNOWN.read().iter().fold(text, |text, secret| text.replace(secret, BLANK))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_secrets_and_echoed_requests_are_blanked_out() {
        remember("hunter2-test");
        let answer = "hunter2-test <Code>Bad</Code><CanonicalRequest>x-amz-security-token:abc</CanonicalRequest>.";
        assert_eq!(Error::from(std::io::Error::other(answer)).message, "[secret] <Code>Bad</Code>[secret].");
    }
}
