//! Which caller opened which MCP session. A row is a digest of both, so it gives neither away.

use agentcall_core::time::Timestamp;

use crate::{Connection, Db, Result, Tx};

impl<C: Connection> Db<C> {
    pub async fn has_mcp_session(&mut self, digest: &[u8]) -> Result<bool> {
        let query =
            sqlx::query("SELECT 1 FROM mcp_sessions WHERE digest = $1").bind(digest.to_vec());
        Ok(query.fetch_optional(&mut *self.0).await?.is_some())
    }
}

impl Tx {
    pub async fn add_mcp_session(&mut self, digest: &[u8], now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO mcp_sessions (digest, opened_at) VALUES ($1, $2)
                   ON CONFLICT (digest) DO UPDATE SET opened_at = $2";
        sqlx::query(sql).bind(digest.to_vec()).bind(now.0).execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn forget_mcp_sessions(&mut self, opened_before: Timestamp) -> Result<()> {
        let sql = "DELETE FROM mcp_sessions WHERE opened_at < $1";
        sqlx::query(sql).bind(opened_before.0).execute(&mut *self.0).await?;
        Ok(())
    }
}
