//! Keys that a store allows and our client cannot name, such as `day//b.json`. One of them would fail every listing that
//! meets it, so they are given stand-ins before the client parses the answer.

use std::sync::LazyLock;

use data_encoding::HEXLOWER;
use object_store::path::Path;
use regex::{Captures, Regex};

const MARK: &str = "~odd-key~";

static KEY: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new("<(Key|Name|Prefix)>([^<]+)"));

/// The folders that can be named stay as they are, and the rest becomes one name.
fn stand_in(key: &str) -> Option<String> {
    Path::parse(key).err()?;
    let ends = key.match_indices('/').map(|(at, _)| at + 1);
    let end = ends.take_while(|end| Path::parse(&key[..*end]).is_ok()).last().unwrap_or(0);
    Some(format!("{}{MARK}{}", &key[..end], HEXLOWER.encode(&key.as_bytes()[end..])))
}

/// The key that a stand-in is for.
pub(crate) fn original(path: &str) -> Option<String> {
    let (folders, rest) = path.rsplit_once(MARK)?;
    Some(format!("{folders}{}", String::from_utf8(HEXLOWER.decode(rest.as_bytes()).ok()?).ok()?))
}

pub(crate) fn with_stand_ins(listing: &str) -> String {
    let replace = |found: &Captures| {
        let other = quick_xml::escape::unescape(&found[2]).ok().and_then(|key| stand_in(&key));
        other.map_or_else(|| found[0].to_owned(), |key| format!("<{}>{}", &found[1], quick_xml::escape::escape(key)))
    };
    KEY.as_ref().map_or(listing.into(), |key| key.replace_all(listing, replace)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_can_be_named_and_gives_its_key_back() {
        for key in ["in/day//b.json", "in/../x", "in/a\u{1}&b", "./a", "in//"] {
            let other = stand_in(key).unwrap();
            assert_eq!(original(Path::parse(&other).unwrap().as_ref()).unwrap(), key);
        }
        let listing = with_stand_ins("<Prefix>in/</Prefix><Key>in/a&amp;b//c</Key><Key>in/d</Key>");
        assert_eq!(listing, "<Prefix>in/</Prefix><Key>in/a&amp;b/~odd-key~2f63</Key><Key>in/d</Key>");
    }
}
