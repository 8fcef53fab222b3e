//! Credentials that are written out. A definition is stored, and shown to every reader, so they are refused.
//! No error from here quotes its line.

use alluvium_core::{Error, Result};
use alluvium_syntax::constant::{self, Value};
use alluvium_syntax::{Parameters, Parser};

/// How the names of options and settings end that hold one.
const NAMES: &[&str] = &[
    "awssecretkey",
    "awssessiontoken",
    "password",
    "jaas.config",
    "secret",
    "ssl.key.pem",
    "connectionstring",
    "privatekey",
    "secret.key",
    "secretaccesskey",
    "session.token",
    "private.key",
    "basic.auth.user.info",
];

/// Azure's settings end in the name of an account.
const PARTS: &[&str] = &["fs.azure.account.key", "fs.azure.sas.", "oauth2.client.secret"];

/// Parameters of an address that sign it.
const SIGNATURES: &[&str] =
    &["sig", "signature", "x-amz-signature", "x-amz-security-token", "x-goog-signature", "password"];

pub(crate) fn is_name(name: &str) -> bool {
    let name = name.to_lowercase();
    NAMES.iter().any(|end| name.ends_with(end))
        || (PARTS.iter().any(|part| name.contains(part)) && !name.contains("provider"))
}

/// `place` says where it stands.
pub(crate) fn check(name: &str, value: &Value, place: &dyn std::fmt::Display) -> Result<()> {
    let Some(text) = value.text().filter(|text| !text.is_empty() && !Parameters::is_unfilled(text)) else {
        return Ok(());
    };
    if is_name(name) {
        let error = Error::invalid(format!("{place}: `{name}` holds a credential as plain text"));
        return Err(error.with_help("write secret('scope', 'key') for it, so that it is never stored"));
    }
    check_address(text, place)
}

pub(crate) fn check_address(text: &str, place: &dyn std::fmt::Display) -> Result<()> {
    let Some((_, rest)) = text.split_once("://") else { return Ok(()) };
    // A key may hold slashes, so the part before the `@` is not cut at the first one.
    let is_login = |(user, password): (&str, &str)| {
        let port = password.split('/').next().unwrap_or_default();
        !user.contains('/') && port.parse::<u16>().is_err()
    };
    let has_password = rest.split_once('@').and_then(|(login, _)| login.split_once(':')).is_some_and(is_login);
    let parameters = rest.split(['?', '&']).skip(1).filter_map(|parameter| parameter.split_once('='));
    if !has_password && !parameters.into_iter().any(|(name, _)| SIGNATURES.contains(&name.to_lowercase().as_str())) {
        return Ok(());
    }
    let error = Error::invalid(format!("{place}: an address holds a password or a signature"));
    Err(error.with_help("give it in the environment or as secret('scope', 'key'), so that it is never stored"))
}

/// A setting may be `secret('scope', 'key')`, or hold `{{secrets/scope/key}}`.
pub(crate) fn with_secrets(value: &str) -> Value {
    let call = without_prefix(value, "secret(").and_then(|_| Parser::fragment("setting", value, Parser::expr).ok());
    call.and_then(|call| constant::value(&call).ok()).unwrap_or_else(|| Value::with_secrets(value))
}

pub(crate) fn without_prefix<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// A name without a dot is a parameter, and is judged by where it is used.
pub(crate) fn check_setting(key: &str, value: &str, place: &dyn std::fmt::Display) -> Result<()> {
    if key.eq_ignore_ascii_case("alluvium.notify.webhook") && value.contains("://") {
        let error = Error::invalid(format!(
            "{place}: `{key}` holds an address as plain text, and whoever knows it can post to it"
        ));
        return Err(error.with_help("write {{secrets/scope/key}} for it, so that it is never stored"));
    }
    check(if key.contains('.') { key } else { "" }, &with_secrets(value), place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_with_keys_are_refused() {
        for address in ["s3a://id:ab/cd@bucket/in", "https://u:p@registry:8081", "abfss://c@a.dfs.test/in?sv=1&sig=abc"]
        {
            assert!(check_address(address, &"here").is_err(), "{address}");
        }
        for address in
            ["abfss://c@a.dfs.test/in", "s3://b/at=12:30/a@b", "http://host:9000/a@b", "s3://b/file?.csv", "a:b@c"]
        {
            assert!(check_address(address, &"here").is_ok(), "{address}");
        }
    }
}
