//! The `pipelines` table. Each of its fields but the name is JSON.

use alluvium_api::v1;
use alluvium_core::{Error, Result};
use serde::Serialize;
use sqlx::AssertSqlSafe;

use super::Database;
use crate::timetable::Timetable;

/// A deployed pipeline, without its definition.
pub(crate) struct Record {
    pub name: String,
    pub schedule: Option<Timetable>,
    /// What to start again if the update that is under way is cut short.
    pub running: Option<v1::StartUpdateRequest>,
    /// How the last update ended.
    pub outcome: Option<v1::WatchUpdateResponse>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Field {
    Schedule,
    Running,
    Outcome,
}

impl Database {
    pub async fn store_pipeline(&self, definition: &v1::Definition) -> Result<()> {
        let upsert = "INSERT INTO pipelines (name, definition) SELECT $1, $3 FROM leader WHERE holder = $2
            ON CONFLICT (name) DO UPDATE SET definition = $3";
        self.change(upsert.to_owned(), &definition.name, Some(serde_json::to_string(definition)?)).await
    }

    pub async fn set(&self, name: &str, field: Field, value: Option<&(impl Serialize + Sync)>) -> Result<()> {
        let update =
            format!("UPDATE pipelines SET {field:?} = $3 WHERE name = $1 AND $2 IN (SELECT holder FROM leader)");
        self.change(update, name, Some(serde_json::to_string(&value)?)).await
    }

    pub async fn delete_pipeline(&self, name: &str) -> Result<()> {
        self.change(
            "DELETE FROM pipelines WHERE name = $1 AND $2 IN (SELECT holder FROM leader)".to_owned(),
            name,
            None,
        )
        .await
    }

    /// `statement` takes the name, this catalog's id and the value, and must change a row only if this catalog leads.
    async fn change(&self, statement: String, name: &str, value: Option<String>) -> Result<()> {
        let query = sqlx::query(AssertSqlSafe(statement)).bind(name).bind(&self.holder);
        let query = value.into_iter().fold(query, |query, value| query.bind(value));
        match self.call(|pool| async move { Ok(Some(query.execute(&pool).await?.rows_affected())) }).await? {
            Some(0) => Err(Error::unavailable("another catalog has taken over")),
            _ => Ok(()),
        }
    }

    pub async fn pipeline(&self, name: &str) -> Result<Option<v1::Definition>> {
        let query = sqlx::query_scalar("SELECT definition FROM pipelines WHERE name = $1").bind(name);
        let text: Option<String> = self.call(|pool| async move { query.fetch_optional(&pool).await }).await?;
        Ok(text.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        self.call(|pool| async move {
            sqlx::query_scalar("SELECT name FROM pipelines ORDER BY name").fetch_all(&pool).await
        })
        .await
    }

    /// In order of name.
    pub async fn records(&self) -> Result<Vec<Record>> {
        self.select("SELECT name, schedule, running, outcome FROM pipelines").await
    }

    /// Those that have a schedule, without their outcomes.
    pub async fn scheduled(&self) -> Result<Vec<Record>> {
        self.select("SELECT name, schedule, running, 'null' AS outcome FROM pipelines WHERE schedule <> 'null'").await
    }

    async fn select(&self, query: &'static str) -> Result<Vec<Record>> {
        let mut rows: Vec<(String, String, String, String)> =
            self.call(|pool| async move { sqlx::query_as(query).fetch_all(&pool).await }).await?;
        rows.sort();
        let record = |(name, schedule, running, outcome): (String, String, String, String)| {
            Ok(Record {
                name,
                schedule: serde_json::from_str(&schedule)?,
                running: serde_json::from_str(&running)?,
                outcome: serde_json::from_str(&outcome)?,
            })
        };
        rows.into_iter().map(record).collect()
    }
}
