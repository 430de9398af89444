use agentcall_core::name::Org;
use agentcall_core::org::OrgRecord;
use agentcall_core::time::Timestamp;

use crate::row::{Columns, to_json};
use crate::{Connection, Db, Result, Tx};

impl<C: Connection> Db<C> {
    pub async fn org(&mut self, org: &Org) -> Result<Option<OrgRecord>> {
        let query = sqlx::query("SELECT record FROM orgs WHERE slug = $1").bind(org.as_str());
        query.fetch_optional(&mut *self.0).await?.map(|row| row.json("record")).transpose()
    }

    pub async fn orgs(&mut self) -> Result<Vec<OrgRecord>> {
        let rows = sqlx::query("SELECT record FROM orgs").fetch_all(&mut *self.0).await?;
        rows.iter().map(|row| row.json("record")).collect()
    }
}

impl Tx {
    pub async fn save_org(&mut self, org: &OrgRecord, now: Timestamp) -> Result<()> {
        sqlx::query(
            "INSERT INTO orgs (slug, created_at, record) VALUES ($1, $2, $3)
             ON CONFLICT (slug) DO UPDATE SET record = $3",
        )
        .bind(org.slug.as_str())
        .bind(now.0)
        .bind(to_json(org))
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }
}
