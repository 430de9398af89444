use agentcall_core::agent::{Agent, AgentId};
use agentcall_core::credential::KeyHash;
use agentcall_core::name::Org;
use agentcall_core::time::Timestamp;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::any::AnyRow;

use crate::row::{Columns, to_json};
use crate::{Connection, Db, Result, Tx};

impl<C: Connection> Db<C> {
    pub async fn agent(&mut self, id: &AgentId) -> Result<Option<Agent>> {
        let query = sqlx::query("SELECT * FROM agents WHERE id = $1").bind(id.as_str());
        query.fetch_optional(&mut *self.0).await?.as_ref().map(agent).transpose()
    }

    /// Every agent there has been, removed ones included.
    pub async fn agents(&mut self) -> Result<Vec<Agent>> {
        let rows = sqlx::query("SELECT * FROM agents").fetch(&mut *self.0);
        rows.map(|row| agent(&row?)).try_collect().await
    }

    /// Some of the agents that have a penalty whose time is up.
    pub async fn agents_to_pardon(&mut self, now: Timestamp) -> Result<Vec<Agent>> {
        let query = sqlx::query("SELECT * FROM agents WHERE lapses_at <= $1 LIMIT 500").bind(now.0);
        query.fetch_all(&mut *self.0).await?.iter().map(agent).collect()
    }

    pub async fn agents_of(&mut self, org: &Org) -> Result<Vec<Agent>> {
        let query =
            sqlx::query("SELECT * FROM agents WHERE org = $1 ORDER BY id").bind(org.as_str());
        query.fetch_all(&mut *self.0).await?.iter().map(agent).collect()
    }
}

impl Tx {
    pub async fn save_agent(&mut self, agent: &Agent) -> Result<()> {
        sqlx::query(
            "INSERT INTO agents
                 (id, org, key_hash, created_at, removed_at, revision, profile, standing, lapses_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
             ON CONFLICT (id) DO UPDATE
             SET org = $2, key_hash = $3, removed_at = $5, revision = $6, profile = $7,
                 standing = $8, lapses_at = $9",
        )
        .bind(agent.id.as_str())
        .bind(agent.org.as_ref().map(Org::as_str))
        .bind(agent.key.map(|key| key.0.to_string()))
        .bind(agent.created_at.0)
        .bind(agent.removed_at.map(|at| at.0))
        .bind(agent.revision)
        .bind(to_json(&agent.profile))
        .bind(to_json(&agent.standing))
        .bind(agent.standing.next_lapse().map(|at| at.0))
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }
}

pub(crate) fn agent(row: &AnyRow) -> Result<Agent> {
    Ok(Agent {
        id: AgentId::stored(&row.parsed::<String>("id")?),
        org: row.optional("org")?,
        key: row.optional("key_hash")?.map(KeyHash),
        created_at: row.time("created_at")?,
        removed_at: row.optional_time("removed_at")?,
        revision: row.number("revision")?,
        profile: row.json("profile")?,
        standing: row.json("standing")?,
    })
}
