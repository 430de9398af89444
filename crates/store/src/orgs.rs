use agentcall_core::name::Org;
use agentcall_core::time::Timestamp;

use crate::{Connection, Db, Result, Tx};

impl<C: Connection> Db<C> {
    pub async fn has_org(&mut self, org: &Org) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM orgs WHERE slug = $1").bind(org.as_str());
        Ok(query.fetch_optional(&mut *self.0).await?.is_some())
    }
}

impl Tx {
    pub async fn insert_org(&mut self, org: &Org, now: Timestamp) -> Result<()> {
        let query = sqlx::query("INSERT INTO orgs (slug, created_at) VALUES ($1, $2)");
        query.bind(org.as_str()).bind(now.0).execute(&mut *self.0).await?;
        Ok(())
    }
}
