use agentcall_core::agent::AgentId;
use agentcall_core::credential::KeyHash;
use agentcall_core::time::Timestamp;

use crate::row::Columns;
use crate::{Result, Tx};

impl Tx {
    /// Replaces the agent's earlier link, if it had one. It may ask for another at `renew_at`.
    pub async fn open_claim(
        &mut self,
        agent: &AgentId,
        token: KeyHash,
        expires_at: Timestamp,
        renew_at: Timestamp,
    ) -> Result<()> {
        sqlx::query(
            "INSERT INTO claims (agent, token_hash, expires_at, renew_at) VALUES ($1, $2, $3, $4)
             ON CONFLICT (agent) DO UPDATE SET token_hash = $2, expires_at = $3, renew_at = $4",
        )
        .bind(agent.as_str())
        .bind(token.0.to_string())
        .bind(expires_at.0)
        .bind(renew_at.0)
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }

    pub async fn claim_renews_at(&mut self, agent: &AgentId) -> Result<Option<Timestamp>> {
        let query =
            sqlx::query("SELECT renew_at FROM claims WHERE agent = $1").bind(agent.as_str());
        query.fetch_optional(&mut *self.0).await?.map(|row| row.time("renew_at")).transpose()
    }

    /// The agent whose open link has this token.
    pub async fn claimant(&mut self, token: KeyHash, now: Timestamp) -> Result<Option<AgentId>> {
        let sql = "SELECT agent FROM claims WHERE token_hash = $1 AND expires_at > $2";
        let query = sqlx::query_scalar(sql).bind(token.0.to_string()).bind(now.0);
        let agent: Option<String> = query.fetch_optional(&mut *self.0).await?;
        Ok(agent.as_deref().map(AgentId::stored))
    }

    pub async fn close_claim(&mut self, agent: &AgentId) -> Result<()> {
        let query = sqlx::query("UPDATE claims SET token_hash = NULL WHERE agent = $1");
        query.bind(agent.as_str()).execute(&mut *self.0).await?;
        Ok(())
    }

    /// False if it was already spent.
    pub async fn spend_nonce(
        &mut self,
        agent: &AgentId,
        nonce: &str,
        stale_at: Timestamp,
    ) -> Result<bool> {
        let sql = "INSERT INTO nonces (agent, nonce, stale_at) VALUES ($1, $2, $3)
                   ON CONFLICT DO NOTHING";
        let query = sqlx::query(sql).bind(agent.as_str()).bind(nonce).bind(stale_at.0);
        Ok(query.execute(&mut *self.0).await?.rows_affected() == 1)
    }

    pub async fn forget_nonces(&mut self, stale_before: Timestamp) -> Result<()> {
        let query = sqlx::query("DELETE FROM nonces WHERE stale_at < $1");
        query.bind(stale_before.0).execute(&mut *self.0).await?;
        Ok(())
    }
}
