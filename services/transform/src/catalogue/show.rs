//! The lists of SHOW, with Spark's column names, and DESCRIBE of what is no Delta table.

use alluvium_core::{Result, rows};
use alluvium_flow::Privilege;
use alluvium_pipeline::{TableName, TableRef};
use alluvium_syntax::{Name, Query, Relation, Shown, Verb};
use arrow::datatypes::Schema;
use itertools::Itertools;
use serde_json::json;

use crate::answer::Answer;
use crate::context::Statement;

impl Statement {
    pub(super) async fn show(&self, what: Shown, within: Option<&Name>, pattern: Option<&str>) -> Result<Answer> {
        let (pattern, within) = (pattern.map(str::to_lowercase), within.map(|name| format!(".{name}").to_lowercase()));
        let is_like = |name: &str| {
            pattern.as_ref().is_none_or(|pattern| pattern.split('|').any(|option| matches_stars(option.trim(), name)))
        };
        let is_within =
            |place: &[&str]| within.as_ref().is_none_or(|within| format!(".{}", place.join(".")).ends_with(within));
        let column = |column: &str, names: Vec<&str>| {
            Answer::of(
                &format!("{column} STRING"),
                names.into_iter().filter(|name| is_like(name)).sorted().dedup().map(|name| json!({column: name})),
            )
        };
        if let Shown::Functions { built_in, saved } = what {
            let own = if saved { self.functions().await? } else { Vec::new() };
            let own = own.iter().filter(|name| is_within(&name.whole()[..2])).map(TableName::as_str);
            return column(
                "function",
                alluvium_syntax::built_in_functions()
                    .filter(|_| built_in)
                    .map(|name| name as &str)
                    .chain(own)
                    .collect(),
            );
        }
        let names = self.names().await?;
        let schemas = super::schemas(&names).into_iter();
        let tables = names.iter().filter(|(name, is_view)| {
            (*is_view || what == Shown::Tables) && is_within(&name.whole()[..2]) && is_like(name.whole()[2])
        });
        let tables =
            tables.map(|(name, _)| name.as_str().rsplit_once('.').unwrap_or((TableName::DEFAULTS[1], name.as_str())));
        match what {
            Shown::Catalogs => column("catalog", schemas.map(|[catalog, _]| catalog).collect()),
            Shown::Schemas => {
                let own = Some(self.context.default_catalog.to_lowercase())
                    .filter(|name| !name.is_empty())
                    .unwrap_or(TableName::DEFAULTS[0].to_owned());
                let is_shown = |catalog: &str| if within.is_some() { is_within(&[catalog]) } else { catalog == own };
                column(
                    "databaseName",
                    schemas.filter(|[catalog, _]| is_shown(catalog)).map(|[_, schema]| schema).collect(),
                )
            }
            Shown::Views => Answer::of(
                "namespace STRING, viewName STRING, isTemporary BOOLEAN",
                tables.map(|(schema, name)| json!({"namespace": schema, "viewName": name, "isTemporary": false})),
            ),
            _ => Answer::of(
                "database STRING, tableName STRING, isTemporary BOOLEAN",
                tables.map(|(schema, name)| json!({"database": schema, "tableName": name, "isTemporary": false})),
            ),
        }
    }

    /// `None` unless the statement describes a view or a system table.
    pub(crate) async fn describe_view(&self, written: &Name, verb: &Verb) -> Result<Option<Answer>> {
        if !matches!(verb, Verb::Describe | Verb::ShowColumns | Verb::ShowCreate) {
            return Ok(None);
        }
        let is_system = match &written.parts[..] {
            [schema, _] if schema.eq_ignore_ascii_case("system") => true,
            parts => matches!(parts, [.., schema, _] if schema.eq_ignore_ascii_case("information_schema")),
        };
        let mut comments = Vec::new();
        if !is_system {
            let TableRef::Named(name) = TableRef::of(written, &self.context)? else { return Ok(None) };
            self.rights.check(Privilege::Select, &name)?;
            let is_table = self.worker.lake.spelling_of(&name).await?.is_some();
            let Some(view) = self.find_saved(&name, false).await?.filter(|_| !is_table) else { return Ok(None) };
            comments = super::saved::view_in(&view)?.table.columns.into_iter().map(|column| column.comment).collect();
            if let Verb::ShowCreate = verb {
                return Answer::of("createtab_stmt STRING", [json!({"createtab_stmt": view.sql})]).map(Some);
            }
        }
        let schema = self.bind(Query::all_of(Relation::named(written.clone())), None).await?.0.schema;
        match verb {
            Verb::ShowColumns => {
                Answer::of("col_name STRING", schema.fields().iter().map(|field| json!({"col_name": field.name()})))
            }
            Verb::Describe => columns(&schema, &comments),
            _ => Err(written.span.error("a system table is made by no statement")),
        }
        .map(Some)
    }
}

pub(super) fn columns(schema: &Schema, comments: &[Option<String>]) -> Result<Answer> {
    let line = |(index, field): (_, &arrow::datatypes::FieldRef)| json!({"col_name": field.name(), "data_type": rows::type_name(field.data_type()), "comment": comments.get::<usize>(index)});
    let lines = schema.fields().iter().enumerate().map(line);
    Answer::of("col_name STRING, data_type STRING, comment STRING", lines)
}

/// `*` stands for any text.
fn matches_stars(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    middle.split('*').try_fold(inner, |inner, part| Some(Some(inner?.split_once(part)?.1))).is_some()
}
