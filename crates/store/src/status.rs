//! What monitors ask of the database.

use crate::{Connection, Db, Result};

impl<C: Connection> Db<C> {
    /// Reads a row that every relay has.
    pub async fn ping(&mut self) -> Result<()> {
        let query = sqlx::query("SELECT value FROM settings WHERE name = 'relay_id'");
        Ok(query.fetch_one(&mut *self.0).await.map(drop)?)
    }

    pub async fn count_unfinished_jobs(&mut self) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT COUNT(*) FROM jobs WHERE finished = 0");
        Ok(query.fetch_one(&mut *self.0).await?)
    }
}
