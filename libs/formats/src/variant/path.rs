//! Paths into variants, such as `$.items[0]['unit price']`.

use alluvium_core::{Error, Result};

use crate::json::{MAX_DEPTH, excerpt};

#[derive(Debug, Clone)]
pub enum Step {
    Member(String),
    Item(usize),
}

pub fn parse_path(path: &str) -> Result<Vec<Step>> {
    steps(path).filter(|steps| steps.len() <= MAX_DEPTH).ok_or_else(|| {
        Error::invalid(format!("`{}` is not a path into a VARIANT", excerpt(path)))
            .with_help("after `$`, write up to 200 steps such as `.name`, `['name']` and `[0]`")
    })
}

fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = match rest.as_bytes() {
            [b'[', quote @ (b'\'' | b'"'), ..] => {
                let (name, after) = rest[2..].split_once(char::from(*quote))?;
                (Step::Member(name.to_owned()), after.strip_prefix(']')?)
            }
            [b'[', b'0'..=b'9', ..] => {
                let (index, after) = rest[1..].split_once(']')?;
                (Step::Item(index.parse::<i32>().ok()? as usize), after)
            }
            [b'.', first, ..] if !b".[".contains(first) => {
                let (name, after) = rest[1..].split_at(rest[1..].find(['.', '[']).unwrap_or(rest.len() - 1));
                (Step::Member(name.to_owned()), after)
            }
            _ => return None,
        };
        steps.push(step);
    }
    Some(steps)
}
