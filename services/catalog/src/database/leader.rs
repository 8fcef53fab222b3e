//! The `leader` table, whose one row is a lease. Only PostgreSQL's clock decides when it has run out.

use std::time::Duration;

use alluvium_core::Result;

use super::Database;

pub(crate) enum Election {
    Won,
    /// To the catalog at this address.
    Lost(String),
}

impl Database {
    /// Takes or renews the lease, if it is ours or nobody's.
    pub async fn stand(&self, address: &str, lease: Duration) -> Result<Election> {
        const CLAIM: &str = "WITH clock AS (SELECT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT AS now)
            UPDATE leader SET holder = $1, address = $2, expires = now + $3 FROM clock WHERE holder = $1 OR expires <= now";
        let claim = sqlx::query(CLAIM).bind(&self.holder).bind(address).bind(lease.as_millis() as i64);
        let leader = self.call(|pool| async move {
            if claim.execute(&pool).await?.rows_affected() > 0 {
                return Ok(None);
            }
            sqlx::query_scalar("SELECT address FROM leader").fetch_one(&pool).await.map(Some)
        });
        Ok(leader.await?.map_or(Election::Won, Election::Lost))
    }

    pub async fn step_down(&self) -> Result<()> {
        let query = sqlx::query("UPDATE leader SET holder = '', expires = 0 WHERE holder = $1").bind(&self.holder);
        self.call(|pool| async move { query.execute(&pool).await.map(drop) }).await
    }
}
