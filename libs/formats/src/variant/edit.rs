//! Changing a variant at a path.

use alluvium_core::{Error, Result};

use super::{Node, Step, Tree, View};

/// How many nulls may be added to an array to reach an index.
const MAX_PADDING: usize = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// Replaces the value, or adds it.
    Set,
    /// Leaves the variant as it is if the value is not there.
    Replace,
    Insert,
    Append,
    Delete,
}

impl Edit {
    /// The inner error says why the change does not suit the variant's shape.
    pub fn apply<'a>(self, tree: &mut Tree<'a>, steps: &[Step], value: Tree<'a>) -> Result<Result<(), &'static str>> {
        *tree = std::mem::replace(tree, Tree::NULL).open()?;
        let adds = matches!(self, Self::Set | Self::Insert);
        match (tree, steps) {
            (Tree::Array(items), []) if self == Self::Append => items.push(value),
            (_, []) if self == Self::Append => return Ok(Err("the value there is not an array")),
            (tree, []) => *tree = value,
            (Tree::Object(members), [Step::Member(name), rest @ ..]) => {
                match (members.iter().position(|(found, _)| found == name), self, rest) {
                    (Some(_), Self::Insert, []) => return Ok(Err("there is a value already")),
                    (Some(index), Self::Delete, []) => drop(members.remove(index)),
                    (Some(index), ..) => return self.apply(&mut members[index].1, rest, value),
                    (None, ..) if adds => members.push((name.clone().into(), wrapped(value, rest)?)),
                    (None, ..) => {}
                }
            }
            (Tree::Array(items), [Step::Item(index), rest @ ..]) => match (*index < items.len(), self, rest) {
                (true, Self::Insert, []) => items.insert(*index, value),
                (true, Self::Delete, []) => drop(items.remove(*index)),
                (true, ..) => return self.apply(&mut items[*index], rest, value),
                (false, ..) if adds => put(items, *index, wrapped(value, rest)?)?,
                (false, ..) => {}
            },
            _ if self == Self::Delete => {}
            _ => return Ok(Err("it leads through a value of another kind")),
        }
        Ok(Ok(()))
    }
}

/// Adds a value at an index past the array's end.
fn put<'a>(items: &mut Vec<Tree<'a>>, index: usize, value: Tree<'a>) -> Result<()> {
    if index - items.len() > MAX_PADDING {
        return Err(Error::failed("an index lies more than a million places past the end of a VARIANT's array"));
    }
    items.resize_with(index, || Tree::NULL);
    items.push(value);
    Ok(())
}

/// The least that has this value at this path.
fn wrapped<'a>(value: Tree<'a>, steps: &[Step]) -> Result<Tree<'a>> {
    let mut padding = 0;
    steps.iter().rev().try_fold(value, |value, step| match step {
        Step::Member(name) => Ok(Tree::Object(vec![(name.clone().into(), value)])),
        Step::Item(index) => {
            let mut items = Vec::new();
            padding += index;
            put(&mut items, if padding > MAX_PADDING { padding } else { *index }, value).map(|()| Tree::Array(items))
        }
    })
}

pub fn without_nulls(node: Node<'_>, in_arrays: bool) -> Result<Tree<'_>> {
    Ok(match node.view()? {
        View::Scalar(_) => Tree::Stored(node),
        View::Array(items) => {
            let kept = items.into_iter().filter(|item| !(in_arrays && item.is_null()));
            Tree::Array(kept.map(|item| without_nulls(item, in_arrays)).collect::<Result<_>>()?)
        }
        View::Object(members) => {
            let kept = members.into_iter().filter(|(_, value)| !value.is_null());
            let kept = kept.map(|(name, value)| Ok((name.into(), without_nulls(value, in_arrays)?)));
            Tree::Object(kept.collect::<Result<_>>()?)
        }
    })
}
