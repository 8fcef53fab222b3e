use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

#[test]
fn values_keep_their_spelling() {
    let mut scanner = Scanner::default();
    let value = scanner.scan(r#" { "a" : [1.50, null], 'b': "\u00e9\ud83d\ude00\n\ud800", "c": NaN } "#).unwrap();
    assert_eq!(value.get("a").unwrap().text(), "[1.50,null]");
    assert_eq!(value.get("b").unwrap().text(), "é😀\n\u{fffd}");
    assert_eq!(value.compact(), "{\"a\":[1.50,null],\"b\":\"é😀\\n\u{fffd}\",\"c\":\"NaN\"}");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Scanner::default().scan(&nested(MAX_DEPTH)).is_ok());
    assert_eq!(Scanner::default().scan(&nested(100_000)).unwrap_err().at, MAX_DEPTH);
}

#[test]
fn damaged_texts_get_the_verdict_of_serde_json() {
    let sample = r#"{"id":-12.5,"a long name":["x\"y\\",true,false,null,{}],"é":{"n":0,"s":"\u0041 and more text"}}"#;
    let alphabet: Vec<char> = "{}[]\",:\\ 01-.é\n".chars().collect();
    let (mut random, mut scanner) = (StdRng::seed_from_u64(1), Scanner::default());
    for _ in 0..5000 {
        let mut chars: Vec<char> = sample.chars().collect();
        let at = random.random_range(0..chars.len());
        match random.random_range(0..3) {
            0 => chars.truncate(at),
            1 => drop(chars.remove(at)),
            _ => chars[at] = alphabet[random.random_range(0..alphabet.len())],
        }
        let text: String = chars.into_iter().collect();
        let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
        assert_eq!(scanner.scan(&text).ok().map(|value| parse(&value.compact()).unwrap()), parse(&text), "{text}");
    }
}
