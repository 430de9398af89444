use agentcall_core::id::NodeId;

use crate::bulk::Bulk;
use crate::{Connection, Db, Result};

const DISCARD: Bulk = Bulk { before: "DELETE FROM letters WHERE seq IN (", columns: 1, after: ")" };

impl<C: Connection> Db<C> {
    /// False if there is no such node.
    pub async fn post_letter(&mut self, to: NodeId, body: &[u8]) -> Result<bool> {
        let sql = "INSERT INTO letters (node, body)
                   SELECT id, $2 FROM nodes WHERE id = $1 FOR KEY SHARE";
        let query = sqlx::query(sql).bind(to.to_string()).bind(body);
        Ok(query.execute(&mut *self.0).await?.rows_affected() == 1)
    }

    /// The oldest few: up to 256, and none that starts past the first 16 MiB.
    pub async fn letters_to(&mut self, node: NodeId) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT seq, body FROM (
                       SELECT seq, body,
                              SUM(LENGTH(body)) OVER (ORDER BY seq) - LENGTH(body) AS start
                       FROM letters WHERE node = $1 ORDER BY seq LIMIT 256) AS oldest
                   WHERE start < 16 << 20 ORDER BY seq";
        Ok(sqlx::query_as(sql).bind(node.to_string()).fetch_all(&mut *self.0).await?)
    }

    pub async fn discard_letters(&mut self, read: &[i64]) -> Result<()> {
        self.bulk(&DISCARD, read, |query, seq| query.bind(*seq)).await.map(drop)
    }
}
