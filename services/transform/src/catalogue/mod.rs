//! What the storage holds, as far as the caller may read it: its lists, its views and functions, and the rights to its tables.

mod information;
mod listing;
mod rights;
mod saved;
mod show;

use alluvium_core::{Error, Result};
use alluvium_syntax::Catalogue;
use futures::FutureExt;
use futures::future::BoxFuture;

pub(crate) use self::listing::{Entry, Kind, Link, schemas};
use crate::answer::Answer;
use crate::context::Statement;

impl Statement {
    pub(crate) fn catalogue<'a>(&'a self, statement: &'a Catalogue) -> BoxFuture<'a, Result<Answer>> {
        async move {
            match statement {
                Catalogue::Show { what, within, pattern } => {
                    self.show(*what, within.as_ref(), pattern.as_deref()).await
                }
                Catalogue::DescribeQuery(query) => show::columns(&self.bind(query.clone(), None).await?.0.schema, &[]),
                Catalogue::Save { name, is_function, sql, replace, if_absent } => {
                    self.save(name, *is_function, sql, *replace, *if_absent).await
                }
                Catalogue::Forget { name, is_function, if_exists } => self.forget(name, *is_function, *if_exists).await,
                Catalogue::Grant { is_given, privileges, on, to } => self.grant(*is_given, privileges, on, to).await,
                Catalogue::ShowGrants { to, on } => self.show_grants(to.as_ref(), on.as_ref()).await,
            }
        }
        .boxed()
    }

    /// The rows of a DESCRIBE or a SHOW that stands inside a query.
    pub(crate) fn described<'a>(&'a self, sql: &'a str) -> BoxFuture<'a, Result<Answer>> {
        async move {
            let statement = self.another(sql.to_owned())?;
            if !statement.command.only_reads() {
                return Err(Error::invalid("only DESCRIBE and SHOW can stand for a query"));
            }
            statement.run().await
        }
        .boxed()
    }
}
