use agentcall_core::credential::KeyHash;
use agentcall_core::invite::Invite;
use agentcall_core::name::Org;

use crate::row::{Columns, to_json};
use crate::{Connection, Db, Result, Tx};

impl<C: Connection> Db<C> {
    pub async fn invite_with(&mut self, secret: KeyHash) -> Result<Option<Invite>> {
        let query = sqlx::query("SELECT record FROM invites WHERE secret_hash = $1")
            .bind(secret.0.to_string());
        query.fetch_optional(&mut *self.0).await?.map(|row| row.json("record")).transpose()
    }

    /// Newest first.
    pub async fn invites_of(&mut self, org: &Org) -> Result<Vec<Invite>> {
        let query =
            sqlx::query("SELECT record FROM invites WHERE org = $1 ORDER BY created_at DESC");
        query
            .bind(org.as_str())
            .fetch_all(&mut *self.0)
            .await?
            .iter()
            .map(|row| row.json("record"))
            .collect()
    }
}

impl Tx {
    pub async fn insert_invite(&mut self, invite: &Invite, secret: KeyHash) -> Result<()> {
        sqlx::query("INSERT INTO invites (id, org, secret_hash, created_at, record) VALUES ($1, $2, $3, $4, $5)")
            .bind(invite.id.to_string())
            .bind(invite.org.as_str())
            .bind(secret.0.to_string())
            .bind(invite.created_at.0)
            .bind(to_json(invite))
            .execute(&mut *self.0)
            .await?;
        Ok(())
    }

    pub async fn update_invite(&mut self, invite: &Invite) -> Result<()> {
        let query = sqlx::query("UPDATE invites SET record = $2 WHERE id = $1");
        query.bind(invite.id.to_string()).bind(to_json(invite)).execute(&mut *self.0).await?;
        Ok(())
    }
}
