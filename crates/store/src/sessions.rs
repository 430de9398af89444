//! Which caller opened which MCP session. A row is a digest of both, so it gives neither away.

use agentcall_core::time::Timestamp;

use crate::{Connection, Db, Result, Tx};

const FORGOTTEN_AT_ONCE: i64 = 64;

impl<C: Connection> Db<C> {
    pub async fn mcp_session_opened_at(&mut self, digest: &[u8]) -> Result<Option<Timestamp>> {
        let query = sqlx::query_scalar("SELECT opened_at FROM mcp_sessions WHERE digest = $1");
        Ok(query.bind(digest.to_vec()).fetch_optional(&mut *self.0).await?.map(Timestamp))
    }
}

impl Tx {
    pub async fn add_mcp_session(&mut self, digest: &[u8], now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO mcp_sessions (digest, opened_at) VALUES ($1, $2)
                   ON CONFLICT (digest) DO UPDATE SET opened_at = $2";
        sqlx::query(sql).bind(digest.to_vec()).bind(now.0).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Some of the oldest, so that the first call after a lull does not wait for them all.
    pub async fn forget_mcp_sessions(&mut self, opened_before: Timestamp) -> Result<()> {
        let sql = "DELETE FROM mcp_sessions WHERE digest IN (
                       SELECT digest FROM mcp_sessions WHERE opened_at < $1
                       ORDER BY opened_at LIMIT $2)";
        sqlx::query(sql)
            .bind(opened_before.0)
            .bind(FORGOTTEN_AT_ONCE)
            .execute(&mut *self.0)
            .await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;

    #[tokio::test]
    async fn only_so_many_of_the_oldest_are_forgotten_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("relay.db");
        std::fs::write(&path, "").unwrap();
        let mut tx = Store::sqlite(&path).await.unwrap().begin().await.unwrap();
        for n in 0..100 {
            tx.add_mcp_session(&[n], Timestamp(n.into())).await.unwrap();
        }
        for oldest_left in [FORGOTTEN_AT_ONCE as u8, 90] {
            tx.forget_mcp_sessions(Timestamp(90)).await.unwrap();
            assert!(tx.mcp_session_opened_at(&[oldest_left - 1]).await.unwrap().is_none());
            assert!(tx.mcp_session_opened_at(&[oldest_left]).await.unwrap().is_some());
        }
    }
}
