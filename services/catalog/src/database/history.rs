//! The `history` table, which holds rows of several kinds as JSON: those of three system tables, past updates, deployments and open alerts.

use alluvium_core::{Result, world};

use super::Database;

const PAGE_ROWS: i64 = 1000;

/// One row of a history table. Storing the same id twice stores it once, and storing NULL takes it away.
pub(crate) struct Entry {
    pub kind: &'static str,
    pub id: String,
    pub pipeline: String,
    pub content: serde_json::Value,
}

impl Database {
    pub async fn append(&self, entries: &[Entry]) -> Result<()> {
        const INSERT: &str = "INSERT INTO history (kind, id, pipeline, millis, content) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING";
        self.call(|pool| async move {
            let mut transaction = pool.begin().await?;
            for Entry { kind, id, pipeline, content } in entries {
                if content.is_null() {
                    sqlx::query("DELETE FROM history WHERE id = $1").bind(id).execute(&mut *transaction).await?;
                    continue;
                }
                let insert = sqlx::query(INSERT).bind(*kind).bind(id).bind(pipeline);
                insert.bind(world::now_millis()).bind(content.to_string()).execute(&mut *transaction).await?;
            }
            transaction.commit().await
        })
        .await
    }

    /// The next rows of a history table after `position`, each with its own. An empty `pipeline` means all.
    pub async fn page(&self, kind: &str, pipeline: &str, position: i64) -> Result<Vec<(i64, String)>> {
        let query = sqlx::query_as(
            "SELECT position, content FROM history WHERE kind = $1 AND $2 IN ('', pipeline) AND position > $3 ORDER BY position LIMIT $4",
        );
        let query = query.bind(kind).bind(pipeline).bind(position).bind(PAGE_ROWS);
        self.call(|pool| async move { query.fetch_all(&pool).await }).await
    }

    /// A pipeline's newest rows of a kind, newest first.
    pub async fn latest<T: serde::de::DeserializeOwned>(
        &self,
        kind: &str,
        pipeline: &str,
        count: i64,
    ) -> Result<Vec<T>> {
        let query = sqlx::query_scalar(
            "SELECT content FROM history WHERE kind = $1 AND pipeline = $2 ORDER BY position DESC LIMIT $3",
        );
        let query = query.bind(kind).bind(pipeline).bind(count);
        let rows: Vec<String> = self.call(|pool| async move { query.fetch_all(&pool).await }).await?;
        Ok(rows.iter().map(|row| serde_json::from_str(row)).collect::<Result<_, _>>()?)
    }

    pub async fn forget_all(&self, kind: &str, pipeline: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM history WHERE kind = $1 AND pipeline = $2").bind(kind).bind(pipeline);
        self.call(|pool| async move { query.execute(&pool).await.map(drop) }).await
    }

    /// The position that the newest `count` rows come after.
    pub async fn position_before(&self, kind: &str, pipeline: &str, count: u32) -> Result<i64> {
        let query = sqlx::query_scalar(
            "SELECT position FROM history WHERE kind = $1 AND $2 IN ('', pipeline) ORDER BY position DESC LIMIT 1 OFFSET $3",
        );
        let query = query.bind(kind).bind(pipeline).bind(i64::from(count));
        self.call(|pool| async move { Ok(query.fetch_optional(&pool).await?.unwrap_or(0)) }).await
    }

    /// A part at a time, so that no one statement takes long.
    pub async fn forget_before(&self, millis: i64) -> Result<()> {
        const DELETE: &str = "DELETE FROM history WHERE position IN (SELECT position FROM history WHERE millis < $1 AND kind <> 'deployments' LIMIT 10000)";
        while self
            .call(|pool| async move { Ok(sqlx::query(DELETE).bind(millis).execute(&pool).await?.rows_affected()) })
            .await?
            > 0
        {}
        Ok(())
    }
}
