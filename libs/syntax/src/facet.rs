//! What a Spark type says beyond its Arrow type.

use crate::Unit;

#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Facet {
    #[default]
    Plain,
    /// The first and last unit of an interval.
    #[serde(skip)]
    Units(Unit, Unit),
    /// The digits of a TIME's fraction.
    Precision(u8),
    /// The length that a CHAR is padded to.
    Char(usize),
    /// An explicit collation was given with COLLATE in the expression, and wins over others.
    Collation { name: String, is_explicit: bool },
    /// One for each field of a struct, for the element of an array, or for the key and the value of a map.
    Parts(Vec<Facet>),
}

impl Facet {
    pub fn of_parts(parts: Vec<Self>) -> Self {
        if parts.iter().all(|part| *part == Self::Plain) { Self::Plain } else { Self::Parts(parts) }
    }

    pub fn part(&self, index: usize) -> Self {
        if let Self::Parts(parts) = self { parts.get(index).cloned().unwrap_or_default() } else { Self::Plain }
    }

    /// Whether the facet of any type inside this one, or its own if it is not nested, passes the test.
    pub fn holds(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        if let Self::Parts(parts) = self { parts.iter().any(|part| part.holds(test)) } else { test(self) }
    }

    /// Changes the facets of the types that are not nested.
    pub fn try_map<E>(&self, change: &dyn Fn(&Self) -> Result<Self, E>) -> Result<Self, E> {
        let Self::Parts(parts) = self else { return change(self) };
        Ok(Self::of_parts(parts.iter().map(|part| part.try_map(change)).collect::<Result<_, _>>()?))
    }

    pub fn map(&self, change: &dyn Fn(&Self) -> Self) -> Self {
        let Ok(changed) = self.try_map::<std::convert::Infallible>(&|facet| Ok(change(facet)));
        changed
    }
}
