//! Writes to the ledger. Each keeps the running totals of `observed` in step.

mod insert;
mod read;

use std::collections::BTreeMap;

use agentcall_core::agent::AgentId;
use agentcall_core::id::TransactionId;
use agentcall_core::ledger::observed::Tally;
use agentcall_core::ledger::traffic::Parties;
use agentcall_core::ledger::{Closing, Ended, Payment, Review, Row};
use agentcall_core::name::Org;
pub use read::Party;

use crate::bulk::{Bulk, Statement};
use crate::row::{Columns, to_json, to_number};
use crate::{Dialect, Result, Tx, postgres};

const CLOSE: Bulk = Bulk {
    before: "WITH closing (row_id, ended_at, ending, status, bytes, reviewable) AS (",
    columns: 6,
    after: ") UPDATE ledger
            SET outcome = ending, status_code = status, response_bytes = bytes,
                duration_ms = CASE WHEN ended_at > at THEN ended_at - at ELSE 0 END,
                review = CASE WHEN review = 'barred' THEN reviewable ELSE review END
            FROM closing WHERE id = row_id AND outcome IS NULL
            RETURNING at, caller, caller_org, callee, callee_org, protocol, outcome, status_code,
                      response_bytes, duration_ms",
};
const SAVE_PAYMENTS: Bulk = Bulk {
    before: "INSERT INTO payments (id, payee_org, call_ref, outcome, record)",
    columns: 5,
    after: "ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, record = excluded.record",
};
const END_DEBTS: Bulk = Bulk {
    before: "UPDATE ledger SET review = ? WHERE score IS NULL AND id IN (",
    columns: 1,
    after: ")",
};

impl Tx {
    /// An open row may be inserted twice. One that has ended may not: it would be counted twice.
    pub async fn insert_transactions(&mut self, rows: &[Row]) -> Result<()> {
        self.insert_rows(rows).await?;
        let payments = rows.iter().filter_map(|row| Some((row, row.payment.as_deref()?)));
        self.save_payments(&Vec::from_iter(payments)).await?;
        let mut tally = Tally::default();
        for (row, end) in rows.iter().filter_map(|row| Some((row, row.end?))) {
            tally.add(row.parties(), row.at, end);
        }
        self.add_to_totals(tally).await
    }

    /// Returns the rows that were still open.
    pub async fn close_transactions(&mut self, closings: &[Closing]) -> Result<Vec<Ended>> {
        let first: BTreeMap<_, _> = closings.iter().rev().map(|first| (first.id, first)).collect();
        let first = Vec::from_iter(first.into_values());
        let closed = self.bulk(&CLOSE, &first, |query, closing| bind_closing(query, closing));
        let (mut ended, mut orgs) = (Vec::new(), Vec::new());
        for row in closed.await? {
            if let Some(end) = read::end(&row)? {
                let (caller, callee) = read::parties(&row)?;
                let (at, protocol) = (row.time("at")?, row.parsed("protocol")?);
                ended.push(Ended { at, caller, callee, protocol, end });
                orgs.push([row.optional("caller_org")?, row.optional("callee_org")?]);
            }
        }
        let mut tally = Tally::default();
        for (Ended { callee, caller, at, end, .. }, orgs) in ended.iter().zip(&orgs) {
            let [caller_org, callee_org] = orgs.each_ref().map(Option::as_ref);
            let parties = Parties { caller: caller.as_ref(), caller_org, callee, callee_org };
            tally.add(parties, *at, *end);
        }
        self.add_to_totals(tally).await?;
        Ok(ended)
    }

    pub async fn save_payments(&mut self, payments: &[(&Row, &Payment)]) -> Result<()> {
        let saved = self.bulk(&SAVE_PAYMENTS, payments, |query, (row, payment)| {
            query
                .bind(row.id.0.to_vec())
                .bind(row.callee_org.as_ref().map(Org::as_str))
                .bind(payment.call_ref.map(|id| id.0.to_vec()))
                .bind(<&str>::from(payment.outcome))
                .bind(to_json(payment))
        });
        saved.await.map(drop)
    }

    /// A review that was given stays.
    pub async fn set_review(
        &mut self,
        id: TransactionId,
        review: Review,
        score: Option<u8>,
    ) -> Result<()> {
        sqlx::query("UPDATE ledger SET review = $2, score = $3 WHERE id = $1 AND score IS NULL")
            .bind(id.0.to_vec())
            .bind(<&str>::from(review))
            .bind(score.map(i64::from))
            .execute(&mut *self.0)
            .await?;
        Ok(())
    }

    /// Ends the debts of these calls, as `review`.
    pub async fn end_debts(&mut self, ids: &[TransactionId], review: Review) -> Result<()> {
        let shared = |query: Statement| query.bind(<&str>::from(review));
        self.bulk_sharing(&END_DEBTS, ids, shared, |query, id| query.bind(id.0.to_vec())).await?;
        Ok(())
    }

    /// Makes optional every review that `caller` owes of `callee`.
    pub async fn waive_reviews(&mut self, caller: &AgentId, callee: &AgentId) -> Result<()> {
        let sql = "UPDATE ledger SET review = 'optional'
                   WHERE review = 'owed' AND caller = $1 AND callee = $2";
        sqlx::query(sql).bind(caller.as_str()).bind(callee.as_str()).execute(&mut *self.0).await?;
        Ok(())
    }

    /// Whether a row is in. It waits for a commit that is still under way.
    pub async fn has_counted(&mut self, id: TransactionId) -> Result<bool> {
        self.lock_totals().await?;
        Ok(self.transaction(id).await?.is_some())
    }

    async fn add_to_totals(&mut self, tally: Tally<'_>) -> Result<()> {
        if !tally.flow.is_empty() {
            self.lock_totals().await?;
        }
        self.add_observations(tally).await
    }

    async fn lock_totals(&mut self) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            sqlx::raw_sql(postgres::LOCK_TOTALS).execute(&mut *self.0).await?;
        }
        Ok(())
    }
}

fn bind_closing(query: Statement, closing: &Closing) -> Statement {
    query
        .bind(closing.id.0.to_vec())
        .bind(closing.at.0)
        .bind(<&str>::from(closing.outcome))
        .bind(closing.status_code.map(i64::from))
        .bind(to_number(closing.response_bytes))
        .bind(<&str>::from(closing.review))
}
