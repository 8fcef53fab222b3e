//! Values of rows in errors and warnings. The caller is shown them, but events, logs and the catalog's database outlive an
//! erasure, so they get the message without them.
//!
//! Whoever words a message wraps each value with [`value`]. The marks travel with the text until it is shown or stored.

use std::fmt::Display;

/// Unicode reserves these two for a program's own use.
const OPEN: char = '\u{fdd0}';
const CLOSE: char = '\u{fdd1}';

const WITHHELD: &str = "[withheld]";

/// Marks text that comes from a row.
pub fn value(text: impl Display) -> String {
    format!("{OPEN}{}{CLOSE}", shown(&text.to_string()))
}

pub(crate) fn has_values(message: &str) -> bool {
    message.contains(OPEN)
}

/// The message for the caller.
pub fn shown(message: &str) -> String {
    message.replace([OPEN, CLOSE], "")
}

/// The message for whatever is kept.
pub fn stored(message: &str) -> String {
    let mut parts = message.split(OPEN);
    let start = parts.next().unwrap_or_default();
    let rest = parts.flat_map(|part| [WITHHELD, part.split_once(CLOSE).map_or("", |(_, after)| after)]);
    [start].into_iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_close_its_own_mark() {
        let message = format!("line 3: `{}` does not fit {}", value(format!("a{CLOSE}b")), value(7));
        assert_eq!(shown(&message), "line 3: `ab` does not fit 7");
        assert_eq!(stored(&message), "line 3: `[withheld]` does not fit [withheld]");
    }
}
