use agentcall_core::agent::AgentId;
use agentcall_core::observed::{Count, Observed, Tally};

use crate::bulk::Bulk;
use crate::row::{Columns, to_number};
use crate::{Connection, Db, Result, Tx};

const ADD_CALLS: Bulk = Bulk {
    before: "INSERT INTO observed_calls (callee, day, band, calls, successes)",
    columns: 5,
    after: "ON CONFLICT (callee, day, band) DO UPDATE
            SET calls = observed_calls.calls + excluded.calls,
                successes = observed_calls.successes + excluded.successes",
};
const ADD_CALLERS: Bulk = Bulk {
    before: "INSERT INTO observed_callers (callee, caller, last_day)",
    columns: 3,
    after: "ON CONFLICT (callee, caller) DO UPDATE SET last_day = excluded.last_day
            WHERE observed_callers.last_day < excluded.last_day",
};

impl<C: Connection> Db<C> {
    pub async fn observed(&mut self, callee: &AgentId, first_day: i64) -> Result<Observed> {
        let sql = "SELECT band, CAST(SUM(calls) AS BIGINT) AS calls,
                          CAST(SUM(successes) AS BIGINT) AS successes,
                          (SELECT COUNT(*) FROM observed_callers
                           WHERE callee = $1 AND last_day >= $2) AS callers
                   FROM observed_calls WHERE callee = $1 AND day >= $2 GROUP BY band ORDER BY band";
        let query = sqlx::query(sql).bind(callee.as_str()).bind(first_day);
        let (mut bands, mut callers) = (Vec::new(), 0);
        for row in query.fetch_all(&mut *self.0).await? {
            let count = Count { calls: row.number("calls")?, successes: row.number("successes")? };
            bands.push((row.number("band")?, count));
            callers = row.number("callers")?;
        }
        Ok(Observed::of(&bands, callers))
    }

    /// The agents that have been called since the start of `first_day`.
    pub async fn observed_agents(&mut self, first_day: i64) -> Result<Vec<AgentId>> {
        let sql = "SELECT DISTINCT callee FROM observed_calls WHERE day >= $1";
        let ids: Vec<String> =
            sqlx::query_scalar(sql).bind(first_day).fetch_all(&mut *self.0).await?;
        Ok(ids.iter().map(|id| AgentId::stored(id)).collect())
    }
}

impl Tx {
    pub(crate) async fn add_observations(&mut self, tally: Tally<'_>) -> Result<()> {
        let calls = Vec::from_iter(tally.calls);
        self.bulk(&ADD_CALLS, &calls, |query, ((callee, day, band), count)| {
            let query = query.bind(callee.as_str()).bind(day).bind(to_number(*band));
            query.bind(to_number(count.calls)).bind(to_number(count.successes))
        })
        .await?;
        let callers = Vec::from_iter(tally.callers);
        self.bulk(&ADD_CALLERS, &callers, |query, ((callee, caller), day)| {
            query.bind(callee.as_str()).bind(caller.as_str()).bind(day)
        })
        .await?;
        Ok(())
    }
}
