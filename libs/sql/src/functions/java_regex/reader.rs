//! Reads a pattern in Java's syntax, and writes it for the Rust engine. Flags are applied here, piece by piece.

use super::classes::{self, LINE_ENDS};
use super::tree::{self, Node};

const MAX_DEPTH: usize = 30;

type Read<T> = Result<T, &'static str>;

pub(super) struct Translated {
    pub pattern: String,
    /// The name of each group from the first, if it has one.
    pub names: Vec<Option<String>>,
    /// Whether `^` or `$` matches at each line.
    pub has_lines: bool,
    /// See [`tree::margins`].
    pub margins: Vec<Option<(usize, usize)>>,
}

struct Reader<'a> {
    rest: &'a str,
    /// The letters of the flags that are on.
    flags: String,
    is_quoting: bool,
    is_exact: bool,
    depth: usize,
    names: Vec<Option<String>>,
    has_lines: bool,
}

/// What an escape or a member of a class stands for.
enum Member {
    Code(u32),
    Set(String),
}

/// Without `is_exact`, `^` and `$` are right only for a text whose lines end in `\n`, and whose last line is not empty.
pub(super) fn translate(pattern: &str, is_exact: bool) -> Read<Translated> {
    let (flags, names) = Default::default();
    let mut reader = Reader { rest: pattern, flags, is_quoting: false, is_exact, depth: 0, names, has_lines: false };
    let branches = reader.branches()?;
    if !reader.rest.is_empty() {
        return Err("a `)` closes nothing");
    }
    let margins = tree::margins(&branches, reader.names.len());
    Ok(Translated { pattern: tree::write(&branches), names: reader.names, has_lines: reader.has_lines, margins })
}

impl Reader<'_> {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn next(&mut self) -> Read<char> {
        let c = self.rest.chars().next().ok_or("it ends too early")?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        !self.is_quoting && self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Read<String> {
        let (text, rest) = self.rest.split_once(end).ok_or("a bracket is not closed")?;
        self.rest = rest;
        Ok(text.to_owned())
    }

    /// Passes `\Q` and `\E`, and in comments mode white space and comments.
    fn skip(&mut self) {
        loop {
            if self.is_quoting {
                let Some(rest) = self.rest.strip_prefix(r"\E").or(self.rest.is_empty().then_some("")) else { return };
                (self.rest, self.is_quoting) = (rest, false);
            } else if self.eat(r"\Q") {
                self.is_quoting = true;
            } else if self.has('x') && self.eat("#") {
                self.rest = self.rest.trim_start_matches(|c| c != '\n' && c != '\r');
            } else if !(self.has('x') && [" ", "\t", "\n", "\x0B", "\x0C", "\r"].iter().any(|space| self.eat(space))) {
                return;
            }
        }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.depth == MAX_DEPTH {
            return Err("it nests more than 30 levels deep");
        }
        self.depth += 1;
        read(self).inspect(|_| self.depth -= 1)
    }

    fn branches(&mut self) -> Read<Vec<Vec<Node>>> {
        let (mut branches, mut branch) = (Vec::new(), Vec::new());
        loop {
            self.skip();
            if self.rest.is_empty() || (!self.is_quoting && self.rest.starts_with(')')) {
                branches.push(branch);
                return Ok(branches);
            } else if self.eat("|") {
                branches.push(std::mem::take(&mut branch));
            } else if let Some(node) = self.atom()? {
                branch.push(self.repeated(node)?);
            }
        }
    }

    fn repeated(&mut self, node: Node) -> Read<Node> {
        self.skip();
        let (least, most) = match () {
            _ if self.eat("*") => (0, None),
            _ if self.eat("+") => (1, None),
            _ if self.eat("?") => (0, Some(1)),
            _ if self.eat("{") => self.counts()?,
            _ => return Ok(node),
        };
        let manner = ["?", "+"].into_iter().find(|manner| self.eat(manner)).unwrap_or_default();
        Ok(match node {
            Node::Place(place) if least == 0 => Node::Place(format!("(?:{place}|)")),
            Node::Place(_) => node,
            _ => Node::Repeat { node: Box::new(node), least, most, manner },
        })
    }

    fn counts(&mut self) -> Read<(usize, Option<usize>)> {
        let counts = self.until('}')?;
        let (least, most) = counts.split_once(',').unwrap_or((&counts, &counts));
        let number = |text: &str| text.parse::<u32>().map(|number| number as usize).map_err(|_| "`{` needs a count");
        let (least, most) = (number(least)?, (!most.is_empty()).then(|| number(most)).transpose()?);
        if most.is_some_and(|most| most < least) { Err("a count runs backwards") } else { Ok((least, most)) }
    }

    /// `None` for a change of flags.
    fn atom(&mut self) -> Read<Option<Node>> {
        let line_ends = if self.has('d') { r"\n" } else { LINE_ENDS };
        Ok(Some(match self.next()? {
            c if self.is_quoting => self.single(Member::Code(c.into())),
            '(' => return self.nested(Self::group),
            '[' => self.nested(Self::class).map(|class| self.cased(class))?,
            '.' if self.has('s') => Node::One("(?s:.)".to_owned()),
            '.' => Node::One(format!("[^{line_ends}]")),
            '^' => self.line_start(),
            '$' => self.line_end(self.has('m')),
            '\\' => self.escaped_atom()?,
            '*' | '+' | '?' | '{' => return Err("there is nothing to repeat"),
            c => self.single(Member::Code(c.into())),
        }))
    }

    fn line_start(&mut self) -> Node {
        self.has_lines |= self.has('m');
        Node::Place(match () {
            _ if !self.has('m') => r"\A".to_owned(),
            _ if !self.is_exact => "(?m:^)".to_owned(),
            _ if self.has('d') => r"(?m:^)(?!\z)".to_owned(),
            _ => format!(r"(?<![^{LINE_ENDS}])(?!(?<=\r)\n|\z)"),
        })
    }

    fn line_end(&mut self, of_any_line: bool) -> Node {
        self.has_lines |= of_any_line;
        Node::Place(match (of_any_line, self.is_exact, self.has('d')) {
            (true, false, _) | (true, _, true) => "(?m:$)".to_owned(),
            (true, true, false) => format!(r"(?![^{LINE_ENDS}]|(?<=\r)\n)"),
            (false, false, _) => r"\z".to_owned(),
            (false, true, true) => r"(?=\n?\z)".to_owned(),
            (false, true, false) => format!(r"(?=(?:\r\n|[{LINE_ENDS}])?\z)(?!(?<=\r)\n)"),
        })
    }

    fn group(&mut self) -> Read<Option<Node>> {
        let outer = self.flags.clone();
        let opening = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|opening| self.eat(opening));
        let mut captures = opening.is_none();
        if captures && self.eat("?<") {
            let name = self.until('>')?;
            let is_valid =
                name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(|c| c.is_ascii_alphanumeric());
            if !is_valid || self.names.contains(&Some(name.clone())) {
                return Err("each group's name must be different, and of letters and digits");
            }
            self.names.push(Some(name));
        } else if captures && self.eat("?") {
            captures = false;
            if self.change_flags()? == ')' {
                return Ok(None);
            }
        } else if captures {
            self.names.push(None);
        }
        let branches = self.branches()?;
        self.flags = outer;
        if !self.eat(")") {
            return Err("a `(` is not closed");
        }
        Ok(Some(match opening {
            None => Node::Group { captures, branches },
            Some("?>") => Node::Any(format!("(?>{})", tree::write(&branches))),
            Some(opening @ ("?=" | "?!")) => Node::Place(format!("({opening}{})", tree::write(&branches))),
            Some(opening) => {
                let why = "a look-behind must be short, and of one length if it has a group";
                Node::Place(format!("({opening}{})", tree::write_by_length(branches).ok_or(why)?))
            }
        }))
    }

    /// Returns the character that ends the flags.
    fn change_flags(&mut self) -> Read<char> {
        let mut turns_on = true;
        loop {
            match self.next()? {
                end @ (')' | ':') => return Ok(end),
                '-' => turns_on = false,
                flag @ ('i' | 'd' | 'm' | 's' | 'u' | 'x' | 'U') => {
                    let changed = [flag, if flag == 'U' { 'u' } else { flag }];
                    self.flags.retain(|known| !changed.contains(&known));
                    self.flags.extend(changed.into_iter().filter(|_| turns_on));
                }
                _ => return Err("it has an unknown flag"),
            }
        }
    }

    fn escaped_atom(&mut self) -> Read<Node> {
        let start = self.rest;
        let number = match self.next()? {
            c @ ('A' | 'b' | 'B' | 'G' | 'z') => return Ok(Node::Place(format!(r"\{c}"))),
            'Z' => return Ok(self.line_end(false)),
            'R' => {
                let one = |text: &str| Node::One(text.to_owned());
                let branches = vec![vec![one(r"\r"), one(r"\n")], vec![one(&format!(r"[\x0B\f{LINE_ENDS}]"))]];
                return Ok(Node::Group { captures: false, branches });
            }
            'k' if self.eat("<") => {
                let name = Some(self.until('>')?);
                self.names.iter().position(|known| *known == name).ok_or("it refers to an unknown group")? + 1
            }
            first @ '1'..='9' => {
                let mut number = first as usize - '0' as usize;
                while let Some(digit) = self.rest.chars().next().and_then(|c| c.to_digit(10))
                    && number * 10 + digit as usize <= self.names.len()
                {
                    (number, _) = (number * 10 + digit as usize, self.next()?);
                }
                number
            }
            _ => {
                self.rest = start;
                return self.escape().map(|member| self.single(member));
            }
        };
        Ok(Node::Any(format!(r"(?{}:\{number})", if self.has('i') { "i" } else { "" })))
    }

    /// What follows a backslash, in a class or outside.
    fn escape(&mut self) -> Read<Member> {
        let c = self.next()?;
        let set = |members: &str| Member::Set(format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" }));
        Ok(match c {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.has('U') => Member::Set(format!(r"\{c}")),
            'd' | 'D' => set("0-9"),
            'w' | 'W' => set("0-9A-Za-z_"),
            's' | 'S' => set(r" \t-\r"),
            'h' | 'H' => set(r"\t\x{180E}\p{Zs}"),
            'v' | 'V' => set(&format!(r"\x0B\f{LINE_ENDS}")),
            'p' | 'P' => {
                let name = if self.eat("{") { self.until('}')? } else { self.next()?.to_string() };
                set(&classes::property(&name, self.has('U'), self.has('i')).ok_or("it names an unknown block")?)
            }
            _ => Member::Code(self.code(c)?),
        })
    }

    fn code(&mut self, escape: char) -> Read<u32> {
        Ok(match escape {
            'a' => 7,
            't' => 9,
            'n' => 10,
            'f' => 12,
            'r' => 13,
            'e' => 27,
            'c' => u32::from(self.next()?) ^ 64,
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                self.digits(self.rest.chars().take(most).take_while(|c| c.is_digit(8)).count(), 8)?
            }
            'x' if self.eat("{") => {
                let code = u32::from_str_radix(&self.until('}')?, 16).ok();
                code.filter(|code| *code <= char::MAX.into()).ok_or("a character's number is wrong")?
            }
            'x' => self.digits(2, 16)?,
            'u' => {
                let (high, after) = (self.digits(4, 16)?, self.rest);
                if (0xD800..0xDC00).contains(&high)
                    && self.eat(r"\u")
                    && let low @ 0xDC00..0xE000 = self.digits(4, 16)?
                {
                    return Ok(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00));
                }
                self.rest = after;
                high
            }
            _ if escape.is_ascii_alphanumeric() => return Err("it has an escape that is not supported"),
            _ => escape.into(),
        })
    }

    fn digits(&mut self, count: usize, radix: u32) -> Read<u32> {
        let wrong = "a character's number is wrong";
        let (digits, rest) = self.rest.split_at_checked(count).ok_or(wrong)?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).map_err(|_| wrong)
    }

    /// Reads from behind the `[`.
    fn class(&mut self) -> Read<String> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        let (mut sides, mut members) = (Vec::new(), String::new());
        loop {
            self.skip();
            // A bracket that comes first stands for itself.
            let is_end = !(members.is_empty() && sides.is_empty()) && self.eat("]");
            if is_end || self.eat("&&") {
                sides.push(std::mem::take(&mut members));
                if is_end {
                    sides.retain(|side| !side.is_empty());
                    return Ok(format!("{opening}{}]", sides.join("&&")));
                }
            } else if self.eat("[") {
                members += &self.nested(Self::class)?;
            } else {
                members += &match self.member()? {
                    Member::Set(set) => set,
                    Member::Code(first) => self.range_from(first)?,
                };
            }
        }
    }

    fn member(&mut self) -> Read<Member> {
        if self.eat(r"\") { self.escape() } else { Ok(Member::Code(self.next()?.into())) }
    }

    fn range_from(&mut self, first: u32) -> Read<String> {
        self.skip();
        if self.rest.starts_with("-]") || self.rest.starts_with("-[") || !self.eat("-") {
            return Ok(self.range(first, first));
        }
        self.skip();
        match self.member()? {
            Member::Code(last) if first <= last => Ok(self.range(first, last)),
            _ => Err("a range of characters is wrong"),
        }
    }

    fn range(&self, first: u32, last: u32) -> String {
        classes::range(first, last) + &if self.has('i') { classes::other_case(first, last) } else { String::new() }
    }

    fn single(&self, member: Member) -> Node {
        match member {
            Member::Set(set) => Node::One(set),
            Member::Code(code)
                if let Some(c) = char::from_u32(code).filter(|c| !(self.has('i') && c.is_ascii_alphabetic())) =>
            {
                self.cased(fancy_regex::escape(c.encode_utf8(&mut [0; 4])).into_owned())
            }
            Member::Code(code) => self.cased(format!("[{}]", self.range(code, code))),
        }
    }

    /// Case is ignored beyond ASCII only with the flag `u`.
    fn cased(&self, one: String) -> Node {
        Node::One(if self.has('i') && self.has('u') { format!("(?i:{one})") } else { one })
    }
}
