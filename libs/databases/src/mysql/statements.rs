//! What the statements that the binlog has as text mean for the tables that are followed.
//!
//! Only those that surely leave the rows alone are taken for harmless. Any other that names a table has it copied again.

use crate::log::Alteration;
use crate::table::Name;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Begin,
    Commit,
    Rollback,
    /// To a savepoint, which is logged only if the rows since then could not be taken out of the log.
    RollbackSome,
    BeginXa,
    CommitXa,
    Alters(Vec<(Name, Alteration)>),
}

/// A word, a name that was in quotes, a sign, or `'` for a string.
#[derive(Debug)]
struct Token {
    text: String,
    is_quoted: bool,
}

fn tokens(mut text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let is_letter = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return tokens };
        // The server runs what stands in a comment that starts with `!`.
        if let Some(rest) = text.strip_prefix("/*!").or(text.strip_prefix("/*M!")).or(text.strip_prefix("*/")) {
            text = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        } else if text.starts_with("/*") {
            text = text.split_once("*/").map_or("", |(_, rest)| rest);
        } else if first == '#' || text.strip_prefix("--").is_some_and(|rest| rest.starts_with(char::is_whitespace)) {
            text = text.split_once('\n').map_or("", |(_, rest)| rest);
        } else if matches!(first, '`' | '"' | '\'') {
            let (mut rest, mut inside) = (text[1..].chars(), String::new());
            while let Some(c) = rest.next() {
                let is_escape = (c == '\\' && first == '\'') || (c == first && rest.as_str().starts_with(first));
                if c == first && !is_escape {
                    break;
                }
                inside.extend(if is_escape { rest.next() } else { Some(c) });
            }
            tokens.push(Token { text: if first == '\'' { "'".to_owned() } else { inside }, is_quoted: first != '\'' });
            text = rest.as_str();
        } else {
            let (word, rest) = text.split_at(text.find(|c| !is_letter(c)).unwrap_or(text.len()).max(1));
            tokens.push(Token { text: word.to_owned(), is_quoted: false });
            text = rest;
        }
    }
}

impl Token {
    fn is_any(&self, words: &str) -> bool {
        !self.is_quoted && words.split(' ').any(|word| word.eq_ignore_ascii_case(&self.text))
    }
}

/// Takes these words off the front, if they are there.
fn eat(tokens: &mut &[Token], words: &str) -> bool {
    let count = words.split(' ').count();
    let is_there = tokens.len() >= count && words.split(' ').zip(*tokens).all(|(word, token)| token.is_any(word));
    *tokens = &tokens[if is_there { count } else { 0 }..];
    is_there
}

/// Takes a table's name off the front, and gives it if it is wanted.
fn table<'a>(tokens: &mut &[Token], schema: &str, wanted: &'a [Name]) -> Option<&'a Name> {
    let (schema, table, rest) = match *tokens {
        [schema, dot, table, rest @ ..] if dot.is_any(".") => (schema.text.as_str(), table, rest),
        [table, rest @ ..] => (schema, table, rest),
        [] => return None,
    };
    *tokens = rest;
    Name { schema: schema.to_owned(), table: table.text.clone() }.among(wanted)
}

/// `schema` is the session's default database.
pub(super) fn meaning(schema: &str, text: &str, wanted: &[Name]) -> Meaning {
    let all = tokens(text);
    let mut rest = &all[..];
    if eat(&mut rest, "SET STATEMENT") {
        rest = &rest[rest.iter().position(|token| token.is_any("FOR")).map_or(0, |place| place + 1)..];
    }
    let of_transactions = [
        ("BEGIN", Meaning::Begin),
        ("COMMIT", Meaning::Commit),
        ("ROLLBACK TO", Meaning::RollbackSome),
        ("ROLLBACK", Meaning::Rollback),
        ("XA START", Meaning::BeginXa),
        ("XA COMMIT", Meaning::CommitXa),
        ("XA ROLLBACK", Meaning::Commit),
    ];
    match of_transactions.into_iter().find(|(words, _)| eat(&mut rest, words)) {
        Some((_, meaning)) => meaning,
        // MySQL logs CREATE TABLE .. SELECT in this way, and then its rows.
        None if all.len() > 2 && eat(&mut &all[all.len() - 2..], "START TRANSACTION") => Meaning::Begin,
        None => Meaning::Alters(
            alterations(rest, schema, wanted).into_iter().map(|(name, it)| (name.clone(), it)).collect(),
        ),
    }
}

fn alterations<'a>(mut rest: &[Token], schema: &str, wanted: &'a [Name]) -> Vec<(&'a Name, Alteration)> {
    let named_in = |mut tokens: &[Token]| {
        let mut found = Vec::new();
        while !tokens.is_empty() {
            found.extend(table(&mut tokens, schema, wanted).map(|name| (name, Alteration::Rewritten)));
        }
        found
    };
    if eat(&mut rest, "TRUNCATE") {
        eat(&mut rest, "TABLE");
        table(&mut rest, schema, wanted).map(|name| (name, Alteration::Truncated)).into_iter().collect()
    } else if eat(&mut rest, "DROP DATABASE")
        || eat(&mut rest, "DROP SCHEMA")
        || eat(&mut rest, "CREATE OR REPLACE DATABASE")
    {
        let is_in_it = |name: &&Name| rest.iter().any(|token| token.text.eq_ignore_ascii_case(&name.schema));
        wanted.iter().filter(is_in_it).map(|name| (name, Alteration::Rewritten)).collect()
    } else if eat(&mut rest, "CREATE OR REPLACE TABLE") {
        table(&mut rest, schema, wanted).map(|name| (name, Alteration::Rewritten)).into_iter().collect()
    } else if eat(&mut rest, "ALTER TABLE") || eat(&mut rest, "ALTER ONLINE TABLE") {
        eat(&mut rest, "IF EXISTS");
        let own = table(&mut rest, schema, wanted);
        let moves_rows = |clause: &&[Token]| {
            let of_columns = clause.get(1).is_some_and(|token| token.is_any("COLUMN INDEX KEY"));
            clause.first().is_some_and(|token| token.is_any("EXCHANGE CONVERT RENAME")) && !of_columns
        };
        let others = clauses(rest).filter(moves_rows).flat_map(named_in);
        others
            .chain(own.into_iter().flat_map(|name| clauses(rest).flat_map(clause).map(move |it| (name, it))))
            .collect()
    } else {
        let is_harmless = |[first, second]: &[Token; 2]| {
            first.is_any("CREATE ANALYZE OPTIMIZE GRANT REVOKE FLUSH SAVEPOINT SET XA RELEASE")
                || (first.is_any("DROP ALTER RENAME") && !second.is_any("TABLE TABLES IGNORE ONLINE"))
        };
        if rest.first_chunk().is_none_or(is_harmless) { Vec::new() } else { named_in(rest) }
    }
}

/// The parts between the commas that are not in parentheses.
fn clauses(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut depth = 0;
    tokens.split(move |token| {
        depth += i32::from(token.is_any("(")) - i32::from(token.is_any(")"));
        depth == 0 && token.is_any(",")
    })
}

fn clause(tokens: &[Token]) -> Vec<Alteration> {
    const NOT_COLUMNS: &str = "INDEX KEY UNIQUE FULLTEXT SPATIAL CONSTRAINT FOREIGN CHECK PRIMARY";
    const FILLS: &str = "DEFAULT NOT AS AUTO_INCREMENT GENERATED SERIAL TIMESTAMP PARTITION SYSTEM";
    let [verb, rest @ ..] = tokens else { return Vec::new() };
    let (mut rest, is_no_column) = (rest, rest.first().is_some_and(|next| next.is_any(NOT_COLUMNS)));
    let is_column = eat(&mut rest, "COLUMN");
    eat(&mut rest, "IF EXISTS");
    let renamed = |from: &Token, to: &Token| Alteration::RenamedColumn(from.text.clone(), to.text.clone());
    match rest {
        _ if verb.is_any("ADD DROP RENAME") && is_no_column => vec![Alteration::Described],
        _ if verb.is_any("ALTER ALGORITHM LOCK COMMENT AUTO_INCREMENT FORCE ROW_FORMAT DISABLE ENABLE") => {
            vec![Alteration::Described]
        }
        [from, _, to] if verb.is_any("RENAME") && is_column => vec![renamed(from, to)],
        [from, to, ..] if verb.is_any("CHANGE") => vec![renamed(from, to), Alteration::Refilled],
        [name] if verb.is_any("DROP") => vec![Alteration::DroppedColumn(name.text.clone()), Alteration::Refilled],
        _ if verb.is_any("ADD") && !rest.iter().any(|token| token.is_any(FILLS)) => vec![Alteration::Described],
        _ if verb.is_any("ADD MODIFY") => vec![Alteration::Refilled],
        _ => vec![Alteration::Rewritten],
    }
}

#[cfg(test)]
mod tests {
    use Alteration::*;

    use super::*;

    #[test]
    fn only_what_is_surely_harmless_spares_a_copy() {
        let wanted = [Name { schema: "shop".to_owned(), table: "a`b".to_owned() }];
        let renamed = RenamedColumn("x".to_owned(), "y z".to_owned());
        for (text, expected) in [
            ("/* truncate */ TRUNCATE `shop` . `a``b`", vec![Truncated]),
            ("TRUNCATE TABLE other.`a``b`", vec![]),
            (
                "alter table `a``b` add x decimal(9, 2), add index (x), rename column x to `y z`",
                vec![Described, Described, renamed],
            ),
            ("ALTER TABLE `a``b` ADD `default` int COMMENT 'not, \\' default'", vec![Described]),
            ("ALTER TABLE `a``b` ADD x int NOT NULL", vec![Refilled]),
            ("ALTER TABLE `a``b` /*!50100 DROP PARTITION p */", vec![Rewritten]),
            ("ALTER TABLE t EXCHANGE PARTITION p WITH TABLE `a``b`", vec![Rewritten]),
            ("ALTER TABLE t ADD FOREIGN KEY (x) REFERENCES `a``b` (x)", vec![]),
            ("CREATE INDEX i ON `a``b` (x)", vec![]),
            ("RENAME TABLE `a``b` TO old, new TO `a``b`", vec![Rewritten, Rewritten]),
            ("DELETE FROM `a``b`", vec![Rewritten]),
            ("DROP DATABASE shop", vec![Rewritten]),
        ] {
            let expected = expected.into_iter().map(|change| (wanted[0].clone(), change)).collect();
            assert_eq!(meaning("shop", text, &wanted), Meaning::Alters(expected), "{text}");
        }
    }
}
