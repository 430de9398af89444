use agentcall_core::ledger::{Closing, Opening};

use crate::row::to_number;
use crate::{Result, Tx};

impl Tx {
    pub async fn open_transaction(&mut self, opening: &Opening) -> Result<()> {
        sqlx::query(
            "INSERT INTO ledger (id, at, caller, callee, protocol, request_bytes)
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO NOTHING",
        )
        .bind(opening.id.to_string())
        .bind(opening.at.0)
        .bind(opening.caller.as_str())
        .bind(opening.callee.as_str())
        .bind(opening.protocol)
        .bind(to_number(opening.request_bytes))
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }

    pub async fn close_transaction(&mut self, closing: &Closing) -> Result<()> {
        sqlx::query(
            "UPDATE ledger SET outcome = $2, response_bytes = $3, duration_ms = $4 - at
             WHERE id = $1 AND outcome IS NULL",
        )
        .bind(closing.id.to_string())
        .bind(closing.outcome)
        .bind(to_number(closing.response_bytes))
        .bind(closing.at.0)
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }
}
