//! Making and dropping the storage's own views and functions.

use alluvium_api::v1::Saved;
use alluvium_core::{Error, Result};
use alluvium_flow::Privilege;
use alluvium_pipeline::TableName;
use alluvium_store::Created;
use alluvium_syntax::{CreateDataset, FlowBody, FunctionBody, Name, Parser, Statement as Definition};
use itertools::Itertools;

use crate::answer::Answer;
use crate::context::Statement;
use crate::statement::{quoted_table, type_in_sql};

fn parse(sql: &str) -> Result<Definition> {
    Parser::fragment("statement", sql, |parser| parser.definition(false))
}

pub(super) fn view_in(saved: &Saved) -> Result<CreateDataset> {
    let Definition::Dataset(view) = parse(&saved.sql)? else {
        return Err(Error::failed(format!("`{}` is no view", saved.name)));
    };
    Ok(*view)
}

/// The query of a CREATE VIEW.
pub(super) fn query_in(sql: &str) -> Option<String> {
    let Definition::Dataset(view) = parse(sql).ok()? else { return None };
    let FlowBody::Query(query) = view.body? else { return None };
    Some(query.span.source().to_owned())
}

fn kind(is_function: bool) -> &'static str {
    if is_function { "function" } else { "view" }
}

impl Statement {
    /// Under any spelling of its name.
    pub(super) async fn find_saved(&self, name: &TableName, is_function: bool) -> Result<Option<Saved>> {
        let spellings = name.spellings();
        let reads = spellings.iter().map(|name| self.worker.lake.saved(name, is_function));
        Ok(futures::future::try_join_all(reads.collect_vec()).await?.into_iter().flatten().next())
    }

    pub(super) async fn functions(&self) -> Result<Vec<TableName>> {
        let names = self.worker.lake.saved_names().await?.into_iter();
        Ok(names
            .filter(|(name, is_function)| *is_function && self.rights.allow(Privilege::Select, name))
            .map(|(name, _)| name)
            .collect())
    }

    /// For a table that is about to get this name.
    pub(crate) async fn check_no_view(&self, name: &TableName) -> Result<()> {
        let Some(view) = self.find_saved(name, false).await? else { return Ok(()) };
        Err(Error::failed(format!("there is already a view `{}`", view.name))
            .with_help("drop it first, or choose another name"))
    }

    pub(super) async fn save(
        &self,
        written: &Name,
        is_function: bool,
        sql: &str,
        replace: bool,
        if_absent: bool,
    ) -> Result<Answer> {
        let (lake, name) = (&self.worker.lake, TableName::qualified(written, &self.context)?);
        self.rights.check(Privilege::Modify, &name)?;
        if name.is_reserved() {
            return Err(written.span.error(format!("`{name}` is in a schema that Alluvium keeps for itself")));
        } else if is_function && alluvium_syntax::is_built_in(name.whole()[2]) {
            return Err(written
                .span
                .error(format!("there is a built-in function `{}`", name.whole()[2]))
                .with_help("choose another name"));
        } else if !is_function && let Some(table) = lake.spelling_of(&name).await? {
            return Err(Error::failed(format!("there is already a table `{table}`"))
                .with_help("drop it first, or choose another name"));
        }
        let name = self.find_saved(&name, is_function).await?.map_or(Ok(name), |old| TableName::parse(&old.name))?;
        let (default_catalog, default_schema) =
            (self.context.default_catalog.clone(), self.context.default_schema.clone());
        let saved = Saved {
            name: name.to_string(),
            is_function,
            sql: sql.to_owned(),
            default_catalog,
            default_schema,
            is_trusted: !self.rights.are_limited(),
        };
        self.try_out(&saved).await?;
        let (place, text) = (lake.place_of_saved(&name, is_function)?, serde_json::to_vec(&saved)?);
        if replace {
            place.write(text).await?;
        } else if !matches!(place.create(text.into()).await?, Created::Ours(_)) && !if_absent {
            let error = Error::failed(format!("there is already a {} `{name}`", kind(is_function)));
            return Err(error.with_help("write CREATE OR REPLACE"));
        }
        Ok(Answer::nothing())
    }

    /// Plans a query that uses it, as any later one would: without this statement's parameters and mounts.
    async fn try_out(&self, saved: &Saved) -> Result<()> {
        let name = quoted_table(&saved.name);
        let sql = match parse(&saved.sql)? {
            Definition::Function(function) => {
                let nulls = function
                    .parameters
                    .iter()
                    .map(|(_, to, _)| format!("CAST(NULL AS {})", type_in_sql(to)))
                    .join(", ");
                let start = if matches!(function.body, FunctionBody::Table(..)) { "SELECT * FROM" } else { "SELECT" };
                format!("{start} {name}({nulls})")
            }
            _ => format!("SELECT * FROM {name}"),
        };
        let mut probe = self.another(sql)?;
        probe.context = Default::default();
        probe.context.saved = self.worker.lake.saved_in([saved.sql.as_str()]).await?;
        probe.context.saved.push(saved.clone());
        match probe.columns().await {
            // NULL will not do for an argument that its body needs as a constant.
            Err(error) if saved.is_function && error.message.contains("constant") => Ok(()),
            Ok(columns) if !saved.is_function => {
                match columns.fields().iter().map(|field| field.name().to_lowercase()).duplicates().next() {
                    Some(twice) => Err(Error::invalid(format!("the view would have two columns `{twice}`"))
                        .with_help("rename one with AS")),
                    None => Ok(()),
                }
            }
            other => other.map(drop),
        }
    }

    pub(super) async fn forget(&self, written: &Name, is_function: bool, if_exists: bool) -> Result<Answer> {
        let (lake, name) = (&self.worker.lake, TableName::qualified(written, &self.context)?);
        self.rights.check(Privilege::Modify, &name)?;
        match self.find_saved(&name, is_function).await? {
            Some(saved) => lake.place_of_saved(&TableName::parse(&saved.name)?, is_function)?.delete().await?,
            None if !is_function && lake.spelling_of(&name).await?.is_some() => {
                return Err(written.span.error(format!("`{name}` is a table")).with_help("write DROP TABLE"));
            }
            None if if_exists => {}
            None => return Err(written.span.error(format!("there is no {} `{name}`", kind(is_function)))),
        }
        Ok(Answer::nothing())
    }
}
