//! A pattern as a tree of pieces in the Rust engine's syntax.

use std::collections::BTreeMap;

use itertools::Itertools;

/// How large a look-behind may grow when it is written out for each of its lengths.
const MAX_SPELLED_BYTES: usize = 100_000;
const MAX_LENGTHS: usize = 1000;

pub(super) enum Node {
    /// Matches one character.
    One(String),
    /// Matches a position.
    Place(String),
    /// Matches text of any length.
    Any(String),
    Group {
        captures: bool,
        branches: Vec<Vec<Node>>,
    },
    /// `manner` is `?` or `+` for a lazy or a possessive one.
    Repeat {
        node: Box<Node>,
        least: usize,
        most: Option<usize>,
        manner: &'static str,
    },
}

/// For each length in characters, a pattern for the matches of that length.
type Lengths = BTreeMap<usize, String>;

pub(super) fn write(branches: &[Vec<Node>]) -> String {
    branches.iter().map(|branch| branch.iter().map(Node::write).join("")).join("|")
}

/// For each of so many groups, how many characters of every match lie before it and after it, if that never varies.
pub(super) fn margins(branches: &[Vec<Node>], groups: usize) -> Vec<Option<(usize, usize)>> {
    let [nodes] = branches else { return Vec::new() };
    let places = nodes.iter().positions(|node| matches!(node, Node::Group { captures: true, .. })).collect_vec();
    let around = |place: usize| length(&nodes[..place]).zip(length(&nodes[place + 1..]));
    if places.len() == groups { places.into_iter().map(around).collect() } else { Vec::new() }
}

/// The characters of every match.
fn length(nodes: &[Node]) -> Option<usize> {
    nodes.iter().try_fold(0, |before: usize, node| {
        before.checked_add(match node {
            Node::One(_) => 1,
            Node::Place(_) => 0,
            Node::Group { branches, .. } => branches.iter().map(|branch| length(branch)).all_equal_value().ok()??,
            Node::Repeat { node, least, most, .. } if *most == Some(*least) => {
                length(std::slice::from_ref(node))?.checked_mul(*least)?
            }
            _ => return None,
        })
    })
}

/// The engine looks behind only by fixed lengths, so this gives one branch for each length.
pub(super) fn write_by_length(mut branches: Vec<Vec<Node>>) -> Option<String> {
    for branch in &mut branches {
        // More repeats at the far end change nothing.
        if let Some(Node::Repeat { least, most, .. }) = branch.first_mut() {
            *most = Some(*least);
        }
    }
    let spell = |branch: &Vec<Node>| {
        let lengths = of_sequence(branch)?;
        (lengths.len() == 1 || !branch.iter().any(Node::captures)).then(|| lengths.into_values().join("|"))
    };
    Some(branches.iter().map(spell).collect::<Option<Vec<_>>>()?.join("|"))
}

fn of_sequence(nodes: &[Node]) -> Option<Lengths> {
    nodes.iter().try_fold(Lengths::from([(0, String::new())]), |before, node| {
        let after = node.lengths()?;
        let pairs = before.iter().cartesian_product(&after);
        either(pairs.map(|((a, first), (b, second))| (a.saturating_add(*b), format!("{first}{second}"))))
    })
}

fn either(options: impl Iterator<Item = (usize, String)>) -> Option<Lengths> {
    let (mut all, mut size) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for (length, pattern) in options {
        size += pattern.len() + 1;
        if size > MAX_SPELLED_BYTES {
            return None;
        }
        all.entry(length).or_default().push(pattern);
    }
    let join = |mut same: Vec<String>| if same.len() == 1 { same.remove(0) } else { format!("(?:{})", same.join("|")) };
    Some(all.into_iter().map(|(length, same)| (length, join(same))).collect())
}

impl Node {
    fn write(&self) -> String {
        match self {
            Self::One(text) | Self::Place(text) | Self::Any(text) => text.clone(),
            Self::Group { captures, branches } => format!("({}{})", if *captures { "" } else { "?:" }, write(branches)),
            Self::Repeat { node, least, most, manner } => {
                let most = most.map(|most| most.to_string()).unwrap_or_default();
                format!("(?:{}){{{least},{most}}}{manner}", node.write())
            }
        }
    }

    fn captures(&self) -> bool {
        match self {
            Self::Group { captures, branches } => *captures || branches.iter().flatten().any(Self::captures),
            Self::Repeat { node, .. } => node.captures(),
            _ => false,
        }
    }

    fn lengths(&self) -> Option<Lengths> {
        match self {
            Self::One(text) => Some([(1, text.clone())].into()),
            Self::Place(text) => Some([(0, text.clone())].into()),
            Self::Any(_) => None,
            Self::Group { branches, .. } => {
                let all = either(
                    branches
                        .iter()
                        .map(|branch| of_sequence(branch))
                        .collect::<Option<Vec<_>>>()?
                        .into_iter()
                        .flatten(),
                )?;
                Some(if let Ok(length) = all.keys().exactly_one() { [(*length, self.write())].into() } else { all })
            }
            Self::Repeat { node, least, most, .. } => {
                let (once, most) = (node.lengths()?, most.filter(|most| *most <= MAX_LENGTHS)?);
                if let Ok((length, text)) = once.iter().exactly_one() {
                    return either(
                        (*least..=most).map(|times| (length.saturating_mul(times), format!("(?:{text}){{{times}}}"))),
                    );
                }
                let (mut repeated, mut all) = (Lengths::from([(0, String::new())]), Vec::new());
                for times in 0..=most {
                    if times > 0 {
                        let pairs = repeated.iter().cartesian_product(&once);
                        repeated = either(pairs.map(|((a, x), (b, y))| (a.saturating_add(*b), format!("{x}{y}"))))?;
                    }
                    all.extend((times >= *least).then(|| repeated.clone()).into_iter().flatten());
                }
                either(all.into_iter()).filter(|_| !node.captures())
            }
        }
    }
}
