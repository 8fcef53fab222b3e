//! ALTER TABLE and COMMENT ON.

use std::sync::Arc;

use alluvium_core::{Error, Result, did_you_mean, rows};
use alluvium_delta::schema::{self, Column, Fit};
use alluvium_delta::{Metadata, Part, Shape, Snapshot};
use alluvium_flow::state::State;
use alluvium_flow::{Change, Isolation};
use alluvium_syntax::{Alteration, ColumnDef, Name};
use alluvium_worker::{Completer, Declared, Job, Outcome};
use arrow::datatypes::DataType;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::context::Statement;

struct Draft {
    metadata: Metadata,
    columns: Vec<Column>,
    state: State,
    widened: bool,
}

impl Statement {
    pub(super) async fn alter(&self, job: &Job, snapshot: &Snapshot, alteration: &Alteration) -> Result<Outcome> {
        let (metadata, columns) = (snapshot.shape.metadata.clone(), snapshot.shape.columns.clone());
        let mut draft = Draft { metadata, columns, state: job.checkpoint.state.clone(), widened: false };
        let operation = draft.apply(alteration)?;
        if let Alteration::SetProperties(pairs) = alteration {
            self.warn_of_unknown(&alluvium_pipeline::properties::of(pairs)?);
        }
        if job.checkpoint.is_view
            && operation.contains("COLUMN")
            && !matches!(alteration, Alteration::CommentOnColumn(..))
        {
            return Err(Error::failed(format!(
                "`{}` is a materialized view, so its query gives its columns",
                job.table.name
            )));
        }
        let shape = Arc::new(Shape::with_columns(draft.metadata, draft.columns, Some(&snapshot.shape))?);
        // Binding shows that every constraint, default and generated column still has what it names.
        let completer = Completer::new(self.env, &shape, &draft.state, &rows::schema([]))?;
        let declared = Declared { shape, state: draft.state, widened: draft.widened };
        if declared.widened {
            return Ok(Outcome { more: false, ..declared.widen(job).await? });
        }
        let is_stricter = matches!(alteration, Alteration::AddCheck(..) | Alteration::SetNullable(_, false));
        if is_stricter {
            let parts = snapshot.files().into_iter().map(Part::live).collect();
            let mut batches = job.reader(&declared.shape).read(parts, declared.shape.schema.clone(), Vec::new());
            while let Some(batch) = batches.try_next().await? {
                completer.check(&batch)?;
            }
        }
        let change = declared.change(job, operation, if is_stricter { Isolation::Table } else { Isolation::Files });
        Ok(job.outcome(Some(change).filter(Change::does_something), Default::default()))
    }
}

impl Draft {
    /// Returns the operation's name in the table's history.
    fn apply(&mut self, alteration: &Alteration) -> Result<&'static str> {
        let properties = &mut self.metadata.configuration.0;
        let check_key = |name: &str| format!("delta.constraints.{}", name.to_lowercase());
        match alteration {
            Alteration::AddColumns(added) => {
                return added
                    .iter()
                    .try_for_each(|(parents, column)| self.add(parents, column))
                    .map(|()| "ADD COLUMNS");
            }
            Alteration::DropColumns(names) => {
                for name in names {
                    let index = self.find_unbound(name)?;
                    self.columns.remove(index);
                }
                return Ok("DROP COLUMNS");
            }
            Alteration::RenameColumn(name, to) => {
                let index = self.find_unbound(name)?;
                self.columns[index].name.clone_from(to);
                return Ok("RENAME COLUMN");
            }
            Alteration::CommentOnColumn(name, text) => {
                return self.change(name, |column| column.set_text(schema::COMMENT, text.clone()));
            }
            Alteration::SetNullable(name, nullable) => return self.change(name, |column| column.nullable = *nullable),
            Alteration::SetDefault(name, value) => {
                return self.change(name, |column| {
                    column.set_text(schema::DEFAULT, value.as_ref().map(|value| value.text.clone()))
                });
            }
            Alteration::Widen(name, to) => return self.widen(name, to).map(|()| "CHANGE COLUMN"),
            Alteration::Comment(text) => self.metadata.description.clone_from(text),
            Alteration::SetProperties(pairs) => properties.extend(alluvium_pipeline::properties::of(pairs)?.0),
            Alteration::UnsetProperties { keys, if_exists } => {
                for key in keys {
                    let stored =
                        properties.keys().find(|stored| stored.eq_ignore_ascii_case(&key.to_string())).cloned();
                    if stored.and_then(|stored| properties.remove(&stored)).is_none() && !if_exists {
                        return Err(key
                            .span
                            .error(format!("the table has no property `{key}`"))
                            .with_help("write IF EXISTS"));
                    }
                }
                return Ok("UNSET TBLPROPERTIES");
            }
            Alteration::AddCheck(name, check) => match properties.insert(check_key(name), check.text.clone()) {
                Some(_) => return Err(Error::failed(format!("there is already a constraint `{name}`"))),
                None => return Ok("ADD CONSTRAINT"),
            },
            Alteration::DropCheck { name, if_exists } => match properties.remove(&check_key(name)) {
                None if !if_exists => return Err(Error::failed(format!("there is no constraint `{name}`"))),
                _ => return Ok("DROP CONSTRAINT"),
            },
            Alteration::ClusterBy(names) if names.is_empty() => drop(properties.remove(schema::CLUSTER_BY)),
            Alteration::ClusterBy(names) => {
                properties.insert(schema::CLUSTER_BY.to_owned(), names.iter().join(","));
                names.iter().try_for_each(|name| self.find(name).map(drop))?;
            }
            Alteration::SkipFile(path) => {
                self.state.skipped.extend((!self.state.skipped.contains(path)).then(|| path.clone()));
                return Ok("SKIP FILE");
            }
        }
        Ok("SET TBLPROPERTIES")
    }

    fn find(&self, name: &Name) -> Result<usize> {
        self.columns.iter().position(|column| rows::same_name(&column.name, &name.to_string())).ok_or_else(|| {
            let help = did_you_mean(&name.to_string(), self.columns.iter().map(|column| &column.name));
            name.span.error(format!("the table has no column `{name}`")).or_help(help)
        })
    }

    /// A column whose name no file and no state rests on.
    fn find_unbound(&self, name: &Name) -> Result<usize> {
        let index = self.find(name)?;
        if self.metadata.configuration.get("delta.columnMapping.mode").is_none_or(|mode| mode == "none") {
            let error = Error::failed(
                "a column can be dropped or renamed only with column mapping, which not every reader knows",
            );
            return Err(error.with_help(
                "use CREATE OR REPLACE TABLE .. AS, or first SET TBLPROPERTIES (delta.columnMapping.mode = 'name')",
            ));
        }
        let mut bound =
            self.metadata.partition_columns.iter().chain(&self.state.keys).chain(self.state.identities.keys());
        if bound.any(|bound| rows::same_name(bound, &self.columns[index].name)) {
            return Err(Error::failed(format!(
                "`{name}` is a key, an identity or a partition column, so it must stay as it is"
            )));
        }
        Ok(index)
    }

    fn change(&mut self, name: &Name, change: impl FnOnce(&mut Column)) -> Result<&'static str> {
        let index = self.find(name)?;
        change(&mut self.columns[index]);
        Ok("CHANGE COLUMN")
    }

    fn widen(&mut self, name: &Name, to: &DataType) -> Result<()> {
        let index = self.find(name)?;
        let (column, from) = (&mut self.columns[index], self.metadata.name.as_deref().unwrap_or("the table"));
        self.widened = column.admit(to)? == Fit::Widened;
        if column.data_type()? != *to {
            let error = Error::failed(format!("`{name}` of {from} cannot become {} without loss", rows::type_name(to)));
            return Err(error.with_help("use CREATE OR REPLACE TABLE .. AS with a CAST"));
        }
        Ok(())
    }

    fn add(&mut self, parents: &[String], added: &ColumnDef) -> Result<()> {
        let mut column = Column::new(&added.name, added.data_type.as_ref().unwrap_or(&DataType::Null))?;
        column.set_text(schema::COMMENT, added.comment.clone());
        column.set_text(rows::SIZED, added.sized.clone());
        let collations = alluvium_sql::stored::collations(&added.facet).map_err(|error| added.span.blame(error))?;
        column.set_text(rows::COLLATIONS, collations);
        let mut siblings = &mut self.columns;
        for parent in parents {
            let found =
                siblings.iter_mut().find(|column| rows::same_name(&column.name, parent)).and_then(Column::fields);
            siblings = found.ok_or_else(|| added.span.error(format!("the table has no struct `{parent}`")))?;
        }
        if siblings.iter().any(|other| rows::same_name(&other.name, &added.name)) {
            return Err(added.span.error(format!("there is already a column `{}`", added.name)));
        }
        siblings.push(column);
        Ok(())
    }
}
