use std::num::NonZeroU32;
use std::time::Duration;

use agentcall_core::time::Timestamp;

use crate::row::to_number;
use crate::{Connection, Db, Result};

impl<C: Connection> Db<C> {
    /// Takes one from an allowance that regains one `every` so often, and fills in `period`.
    /// False if none is left.
    pub async fn take_rate(
        &mut self,
        key: &str,
        every: Duration,
        period: Duration,
        now: Timestamp,
    ) -> Result<bool> {
        let sql = "INSERT INTO rates VALUES ($1, $2 + $3)
                   ON CONFLICT (key) DO UPDATE SET full_at = GREATEST(rates.full_at, $2) + $3
                   WHERE rates.full_at + $3 <= $4";
        let query = sqlx::query(sql).bind(key).bind(now.0).bind(to_number(every.as_millis()));
        Ok(query.bind((now + period).0).execute(&mut *self.0).await?.rows_affected() == 1)
    }

    pub async fn count_call(&mut self, key: &str, at: Timestamp) -> Result<()> {
        let query = sqlx::query("INSERT INTO recent_calls VALUES ($1, $2)").bind(key).bind(at.0);
        query.execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn nth_newest_call(&mut self, key: &str, n: NonZeroU32) -> Result<Option<Timestamp>> {
        let sql = "SELECT at FROM recent_calls WHERE key = $1 ORDER BY at DESC OFFSET $2 LIMIT 1";
        let query = sqlx::query_scalar(sql).bind(key).bind(i64::from(n.get() - 1));
        Ok(query.fetch_optional(&mut *self.0).await?.map(Timestamp))
    }

    pub async fn forget_rates(&mut self, now: Timestamp, calls_before: Timestamp) -> Result<()> {
        let sql = "WITH refilled AS (DELETE FROM rates WHERE full_at <= $1)
                   DELETE FROM recent_calls WHERE at <= $2";
        sqlx::query(sql).bind(now.0).bind(calls_before.0).execute(&mut *self.0).await?;
        Ok(())
    }
}
