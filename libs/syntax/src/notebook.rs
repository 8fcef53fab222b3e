//! Notebooks exported as SQL: cells between `-- COMMAND ----------` lines, some of them in other languages.

use std::ops::Range;
use std::sync::Arc;

use crate::{Span, Text};

const MAGIC: &str = "-- MAGIC";

pub struct Cell {
    pub text: Arc<Text>,
    pub range: Range<usize>,
    /// The cell's magic command, such as `python`, and where it stands.
    pub magic: Option<(String, Span)>,
}

/// Splits a file into cells; a plain file is one cell. In a `%sql` cell the SQL is uncommented, and keeps its place.
pub fn cells(name: &str, content: &str) -> Vec<Cell> {
    let mut found = vec![(0..content.len(), None)];
    let (mut rewritten, mut in_sql) = (String::with_capacity(content.len()), false);
    for line in content.split_inclusive('\n') {
        let (start, last) = (rewritten.len(), found.len() - 1);
        let mut hidden = 0;
        if line.trim_end().starts_with("-- COMMAND --") {
            found[last].0.end = start;
            found.push((start + line.len()..content.len(), None));
            in_sql = false;
        } else if let Some(rest) = line.strip_prefix(MAGIC) {
            let command = rest.trim_start().strip_prefix('%').filter(|_| found[last].1.is_none());
            hidden = MAGIC.len();
            if let Some(command) = command {
                let word = command.split(char::is_whitespace).next().unwrap_or_default();
                hidden = line.len() - command.len() + word.len();
                in_sql = word == "sql";
                found[last].1 = Some((word.to_owned(), start..start + hidden));
            }
        }
        let hidden = if in_sql { hidden } else { 0 };
        rewritten.extend(std::iter::repeat_n(' ', hidden));
        rewritten += &line[hidden..];
    }
    let text = Text::new(name, rewritten);
    let magic = |(word, at): (String, Range<usize>)| (word, Span::new(&text, at.start, at.end));
    found.into_iter().map(|(range, found)| Cell { text: text.clone(), range, magic: found.map(magic) }).collect()
}
