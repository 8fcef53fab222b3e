//! Keeping secrets out of messages.
//!
//! The process remembers every secret that it has held, because a server or a library may repeat one in an error.

use parking_lot::RwLock;

const BLANK: &str = "[secret]";

/// Blanking a shorter text everywhere would garble messages, and so give it away.
const LEAST_LENGTH: usize = 4;

/// S3 answers a wrong signature with the request, and an expired token with the token. Those may be keys that a client
/// library fetched by itself, and that we have never seen.
const ECHOES: &[&str] = &["CanonicalRequest", "CanonicalRequestBytes", "StringToSign", "StringToSignBytes", "Token-0"];

static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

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
        assert_eq!(blank_out(answer.to_owned()), "[secret] <Code>Bad</Code>[secret].");
    }
}
