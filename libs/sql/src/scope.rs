//! What a name in an expression can mean.

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_syntax::Window;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, ExprSchemable};
use itertools::Itertools;

use crate::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Visibility {
    Shown,
    /// Not part of `*`, like `_metadata`.
    Hidden,
    /// Reached only through its table's name, like the two sides of a USING column.
    Qualified,
}

#[derive(Debug, Clone)]
pub(crate) struct Column {
    pub qualifier: Vec<String>,
    pub name: String,
    pub value: Value,
    pub visibility: Visibility,
}

impl Column {
    pub fn new(qualifier: Vec<String>, name: &str, value: Value) -> Self {
        Self { qualifier, name: name.to_owned(), value, visibility: Visibility::Shown }
    }

    pub fn bare(name: &str, value: Value) -> Self {
        Self::new(Vec::new(), name, value)
    }

    pub fn is_shown(&self) -> bool {
        self.visibility == Visibility::Shown
    }

    pub fn is_in(&self, qualifier: &[String]) -> bool {
        let own = self.qualifier.len().checked_sub(qualifier.len()).map(|extra| &self.qualifier[extra..]);
        own.is_some_and(|own| own.iter().zip(qualifier).all(|(own, given)| rows::same_name(own, given)))
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a> {
    pub columns: &'a [Column],
    /// Tried if no column has the name: the select list's aliases, or what a lambda closes over.
    pub fallback: Option<&'a Scope<'a>>,
    /// The query around this subquery.
    pub outer: Option<&'a Scope<'a>>,
    pub windows: &'a [(String, Window)],
    /// How many lambdas this is inside.
    pub depth: usize,
    /// Columns of the plan that no name reaches, but that the values of `columns` are computed from.
    pub behind_values: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    pub fn new(columns: &'a [Column], outer: Option<&'a Scope<'a>>) -> Self {
        Self { columns, outer, ..Self::default() }
    }

    /// A scope in which `columns` come first, and this one second.
    pub fn behind(&'a self, columns: &'a [Column]) -> Self {
        Self { columns, fallback: Some(self), outer: None, ..*self }
    }

    /// The column that the front of `parts` names, and the fields that follow it.
    pub fn find<'p>(&self, parts: &'p [String]) -> Result<Option<(Value, &'p [String])>> {
        for length in (0..parts.len().min(4)).rev() {
            let reachable = |column: &&Column| length > 0 || column.visibility != Visibility::Qualified;
            let named = self
                .columns
                .iter()
                .filter(|column| rows::same_name(&column.name, &parts[length]) && column.is_in(&parts[..length]));
            let best = named.filter(reachable).min_set_by_key(|column| column.visibility == Visibility::Hidden);
            match best[..] {
                [] => {}
                [first, ..] if best.iter().all(|column| column.value.expr == first.value.expr) => {
                    return Ok(Some((first.value.clone(), &parts[length + 1..])));
                }
                _ => {
                    let options = best
                        .iter()
                        .map(|column| {
                            format!("`{}`", column.qualifier.last().into_iter().chain([&column.name]).join("."))
                        })
                        .join(" or ");
                    return Err(Error::invalid(format!("the name `{}` is ambiguous", parts[length]))
                        .with_help(format!("it could be {options}")));
                }
            }
        }
        if let Some(found) = self.fallback.map(|scope| scope.find(parts)).transpose()?.flatten() {
            return Ok(Some(found));
        }
        let Some(outer) = self.outer else { return Ok(None) };
        outer.find(parts)?.map(|(value, fields)| Ok((outer.correlate(value)?, fields))).transpose()
    }

    /// A value of this scope as a subquery sees it.
    pub fn correlate(&self, value: Value) -> Result<Value> {
        let correlated = value.expr.clone().transform_up(|expr| {
            let Expr::Column(column) = &expr else { return Ok(Transformed::no(expr)) };
            let data_type =
                self.type_of(&expr).map_or_else(|| expr.get_type(&datafusion::common::DFSchema::empty()), Ok)?;
            Ok(Transformed::yes(Expr::OuterReferenceColumn(
                rows::field(&column.name, data_type).into(),
                column.clone(),
            )))
        })?;
        Ok(value.with(correlated.data))
    }

    /// The type of one of the plan's columns.
    pub fn type_of(&self, column: &Expr) -> Option<arrow::datatypes::DataType> {
        let own =
            self.columns.iter().find(|known| known.value.expr == *column).map(|known| known.value.data_type.clone());
        own.or_else(|| self.fallback.iter().chain(&self.behind_values).find_map(|scope| scope.type_of(column)))
    }

    fn names(&self) -> Vec<&str> {
        let further = self.fallback.iter().chain(&self.outer).flat_map(|scope| scope.names());
        self.columns.iter().map(|column| column.name.as_str()).chain(further).unique().collect()
    }

    pub fn unknown(&self, parts: &[String]) -> Error {
        let names = self.names();
        let near = parts.iter().rev().find_map(|part| did_you_mean(part, &names));
        let listed = (!names.is_empty())
            .then(|| format!("the columns are {}", names.iter().take(30).map(|name| format!("`{name}`")).join(", ")));
        Error::invalid(format!("there is no column `{}`", parts.join("."))).or_help(near.or(listed))
    }
}
