use crate::{Connection, Db, Result, Tx};

/// A node that falls further behind reads everything afresh.
const KEPT: i64 = 10_000;

impl<C: Connection> Db<C> {
    /// What was committed after `seq`, in order.
    pub async fn news_after(&mut self, seq: i64) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT seq, notices FROM news WHERE seq > $1 ORDER BY seq";
        Ok(sqlx::query_as(sql).bind(seq).fetch_all(&mut *self.0).await?)
    }

    pub async fn last_news(&mut self) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT COALESCE(MAX(seq), 0) FROM news");
        Ok(query.fetch_one(&mut *self.0).await?)
    }
}

impl Tx {
    /// The transaction must be one that has taken its turn.
    pub async fn add_news(&mut self, notices: &[u8]) -> Result<()> {
        let sql = "WITH next AS (SELECT COALESCE(MAX(seq), 0) + 1 AS seq FROM news),
                        old AS (DELETE FROM news WHERE seq = (SELECT seq FROM next) - $2)
                   INSERT INTO news SELECT seq, $1 FROM next";
        sqlx::query(sql).bind(notices).bind(KEPT).execute(&mut *self.0).await?;
        Ok(())
    }
}
