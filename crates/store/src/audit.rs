use agentcall_core::audit::Event;
use agentcall_core::name::Org;
use sqlx::any::AnyRow;

use crate::row::Columns;
use crate::{Connection, Db, Result, Tx};

impl<C: Connection> Db<C> {
    /// Oldest first.
    pub async fn audit_of(&mut self, org: &Org) -> Result<Vec<Event>> {
        let query =
            sqlx::query("SELECT * FROM audit WHERE org = $1 ORDER BY seq").bind(org.as_str());
        query.fetch_all(&mut *self.0).await?.iter().map(event).collect()
    }
}

impl Tx {
    pub async fn audit(&mut self, event: &Event) -> Result<()> {
        sqlx::query(
            "INSERT INTO audit (at, org, actor, event, subject) VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(event.at.0)
        .bind(event.org.as_str())
        .bind(&event.actor)
        .bind(event.event.to_string())
        .bind(&event.subject)
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }
}

fn event(row: &AnyRow) -> Result<Event> {
    Ok(Event {
        at: row.time("at")?,
        org: row.parsed("org")?,
        actor: row.parsed("actor")?,
        event: row.parsed("event")?,
        subject: row.parsed("subject")?,
    })
}
