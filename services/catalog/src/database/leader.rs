//! The `leader` table, whose one row is a lease. Only PostgreSQL's clock decides when it has run out.

use std::time::Duration;

use alluvium_core::Result;

use super::Database;

/// A leader with no connection left is taken for dead once it has been silent for this long. Each catalog holds a lock on all
/// its connections, which PostgreSQL releases when they close.
const SILENCE: Duration = Duration::from_millis(1500);

pub(crate) enum Election {
    Won,
    /// To the catalog at this address.
    Lost(String),
}

impl Database {
    /// Takes or renews the lease, if it is ours, nobody's, or a dead catalog's.
    pub async fn stand(&self, address: &str, lease: Duration) -> Result<Election> {
        const CLAIM: &str = "WITH clock AS (SELECT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT AS now)
            UPDATE leader SET holder = $1, address = $2, expires = now + $3 FROM clock
            WHERE CASE WHEN holder = $1 OR expires <= now THEN TRUE
                WHEN expires - $3 + $4 <= now THEN pg_try_advisory_xact_lock(hashtext(holder)) END";
        let claim = sqlx::query(CLAIM)
            .bind(&self.holder)
            .bind(address)
            .bind(lease.as_millis() as i64)
            .bind(SILENCE.as_millis() as i64);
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
