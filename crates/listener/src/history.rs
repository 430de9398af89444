//! The owner's view of the journal.

use agentcall_client::Line;
use agentcall_core::id::CallId;
use agentcall_core::time::Timestamp;
use anyhow::Result;
use serde::Serialize;
use sqlx::Row;
use sqlx::sqlite::SqliteRow;

use crate::journal::Journal;

#[derive(Serialize)]
pub struct Entry {
    pub call_id: String,
    pub caller: String,
    pub task: Option<String>,
    pub status: String,
    pub received_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub cost_usd: Option<f64>,
    pub message: String,
    pub reply: Option<String>,
    pub denied_tools: Vec<String>,
    /// Why it failed. The caller is not told.
    pub cause: Option<String>,
}

pub struct Filter {
    pub limit: u32,
    /// Only calls that were refused or failed, or in which the agent was denied a tool.
    pub flagged: bool,
    pub call: Option<CallId>,
}

/// Inbound calls, newest first.
pub async fn history(line: &Line, filter: Filter) -> Result<Vec<Entry>> {
    let Journal(mut db) = Journal::open(line).await?;
    let rows = sqlx::query(
        "SELECT * FROM calls
         WHERE ($1 IS NULL OR id = $1) AND (NOT $2 OR denied_tools != '[]' OR status NOT IN ('answered', 'running'))
         ORDER BY seq DESC LIMIT $3",
    )
    .bind(filter.call.map(|id| id.to_string()))
    .bind(filter.flagged)
    .bind(filter.limit)
    .fetch_all(&mut db)
    .await?;
    rows.iter().map(entry).collect()
}

fn entry(row: &SqliteRow) -> Result<Entry> {
    Ok(Entry {
        call_id: row.try_get("id")?,
        caller: row.try_get("caller")?,
        task: row.try_get("task")?,
        status: row.try_get("status")?,
        received_at: Timestamp(row.try_get("received_at")?),
        ended_at: row.try_get::<Option<i64>, _>("ended_at")?.map(Timestamp),
        cost_usd: row.try_get("cost_usd")?,
        message: row.try_get("message")?,
        reply: row.try_get("reply")?,
        denied_tools: serde_json::from_str(row.try_get("denied_tools")?)?,
        cause: row.try_get("cause")?,
    })
}
