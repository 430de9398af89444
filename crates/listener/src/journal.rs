//! The listener's memory on disk: every call it has seen, and its open conversations.
//!
//! A start is synced before the agent gets the message, and an outcome before it is sent. That is
//! what lets any request arrive twice and run once.

use std::time::Duration;

use agentcall_client::Line;
use agentcall_core::answering::context::{Context, IDLE, TURNS};
use agentcall_core::answering::rate::{BUDGET_WINDOW, CALL_WINDOW};
use agentcall_core::id::{CallKey, ContextId};
use agentcall_core::limits::{JOB_AFTERLIFE, JOB_LIFETIME};
use agentcall_core::name::{Address, TaskId};
use agentcall_core::time::Timestamp;
use agentcall_core::wire::{self, Report};
use agentcall_host::files;
use anyhow::{Context as _, Result};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlSafeStr, SqliteConnection};

/// Only ever appended to.
const MIGRATIONS: [(&str, &str); 1] = [("journal", include_str!("../migrations/0001_journal.sql"))];
/// Far longer than any request stays fresh, so a forgotten id can't be replayed.
const HISTORY: Duration = Duration::from_hours(90 * 24);

pub(crate) struct Journal(pub(crate) SqliteConnection);

/// What is known of a call when it arrives.
pub(crate) struct Arrival {
    pub(crate) call: CallKey,
    pub(crate) at: Timestamp,
    pub(crate) counted_at: Option<Timestamp>,
    pub(crate) task: Option<TaskId>,
    pub(crate) message: String,
}

/// What is known of it at its end.
pub(crate) struct Conclusion {
    pub(crate) at: Timestamp,
    pub(crate) status: String,
    pub(crate) reply: Option<String>,
    pub(crate) cause: Option<String>,
    pub(crate) cost_usd: Option<f64>,
    pub(crate) denied_tools: Vec<String>,
    /// The conversation after this turn.
    pub(crate) context: Option<Context>,
    pub(crate) report: Report,
}

impl Journal {
    pub(crate) async fn open(line: &Line) -> Result<Self> {
        let path = line.file("journal.db");
        // Made here so that it is private. Closing a file drops SQLite's locks on it, so only once.
        if !path.exists() {
            files::open(&path)?;
        }
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // In KiB. The default would grow to 2 MiB as calls come, and only the newest are read.
            .pragma("cache_size", "-64")
            .pragma("secure_delete", "ON");
        let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        let lock_file = line.file("journal.lock");
        let _one_migrator =
            tokio::task::spawn_blocking(move || files::Lock::wait(&lock_file)).await??;
        let opened = async {
            let mut db = options.connect().await?;
            Migrator::with_migrations(migrations.collect())
                .run_direct(None, &mut db, false)
                .await?;
            anyhow::Ok(Self(db))
        };
        opened.await.with_context(|| format!("could not open {}", path.display()))
    }

    /// At start-up: whatever was running died with the last listener.
    pub(crate) async fn mark_interrupted(&mut self) -> Result<()> {
        let sql = "UPDATE calls SET status = 'interrupted', cause = 'the listener stopped during the call' WHERE status = 'running'";
        sqlx::query(sql).execute(&mut self.0).await?;
        Ok(())
    }

    /// What to say of a call that is not running now; `None` if it was never seen.
    pub(crate) async fn report(&mut self, call: &CallKey) -> Result<Option<Report>> {
        let sql = "SELECT ended_at, frame FROM calls LEFT JOIN reports ON call = seq WHERE id = $1 AND caller = $2";
        let query = sqlx::query_as(sql).bind(call.id.to_string()).bind(call.from.to_string());
        let row: Option<(Option<i64>, Option<Vec<u8>>)> = query.fetch_optional(&mut self.0).await?;
        Ok(match row {
            None => None,
            Some((_, Some(frame))) => Some(wire::decode(&frame)?),
            Some((None, None)) => Some(Report::Interrupted),
            Some((Some(_), None)) => Some(Report::Unknown),
        })
    }

    pub(crate) async fn start(&mut self, arrival: &Arrival) -> Result<()> {
        insert(&mut self.0, arrival).await
    }

    /// Records the end of a call, and its arrival too if it was refused before it could start.
    pub(crate) async fn conclude(&mut self, arrival: &Arrival, end: &Conclusion) -> Result<()> {
        let mut tx = self.0.begin_with("BEGIN IMMEDIATE").await?;
        if arrival.counted_at.is_none() {
            insert(&mut tx, arrival).await?;
        }
        let seq: i64 = sqlx::query_scalar(
            "UPDATE calls SET ended_at = $3, status = $4, reply = $5, cause = $6, cost_usd = $7, denied_tools = $8
             WHERE id = $1 AND caller = $2 RETURNING seq",
        )
        .bind(arrival.call.id.to_string())
        .bind(arrival.call.from.to_string())
        .bind(end.at.0)
        .bind(&end.status)
        .bind(&end.reply)
        .bind(&end.cause)
        .bind(end.cost_usd)
        .bind(serde_json::to_string(&end.denied_tools)?)
        .fetch_one(&mut *tx)
        .await?;
        let query = sqlx::query("INSERT INTO reports (call, at, frame) VALUES ($1, $2, $3)");
        query.bind(seq).bind(end.at.0).bind(&*wire::encode(&end.report)).execute(&mut *tx).await?;
        if let Some(context) = &end.context {
            let query = sqlx::query("INSERT OR REPLACE INTO contexts (id, record) VALUES ($1, $2)");
            query
                .bind(context.id.to_string())
                .bind(serde_json::to_string(context)?)
                .execute(&mut *tx)
                .await?;
        }
        Ok(tx.commit().await?)
    }

    pub(crate) async fn context(&mut self, id: ContextId) -> Result<Option<Context>> {
        let query =
            sqlx::query_scalar("SELECT record FROM contexts WHERE id = $1").bind(id.to_string());
        let record: Option<String> = query.fetch_optional(&mut self.0).await?;
        Ok(record.map(|record| serde_json::from_str(&record)).transpose()?)
    }

    /// The open conversations, in order. They come as one row, since each row crosses threads.
    pub(crate) async fn contexts(&mut self) -> Result<Vec<ContextId>> {
        let query = sqlx::query_scalar("SELECT json_group_array(id) FROM contexts");
        let ids: String = query.fetch_one(&mut self.0).await?;
        let mut ids: Vec<ContextId> = serde_json::from_str(&ids)?;
        ids.sort_unstable();
        Ok(ids)
    }

    pub(crate) async fn end_context(&mut self, id: ContextId) -> Result<()> {
        sqlx::query("DELETE FROM contexts WHERE id = $1")
            .bind(id.to_string())
            .execute(&mut self.0)
            .await?;
        Ok(())
    }

    /// The calls that still count against their callers' rates.
    pub(crate) async fn counted(&mut self, now: Timestamp) -> Result<Vec<(Address, Timestamp)>> {
        let sql = "SELECT caller, counted_at FROM calls WHERE received_at > $1 AND counted_at IS NOT NULL ORDER BY received_at";
        let rows: Vec<(String, i64)> =
            sqlx::query_as(sql).bind((now - CALL_WINDOW).0).fetch_all(&mut self.0).await?;
        rows.iter().map(|(caller, at)| Ok((caller.parse()?, Timestamp(*at)))).collect()
    }

    /// The costs that still count against the budget, newest first. A turn that was cut short may
    /// have reported none.
    pub(crate) async fn spent(&mut self, now: Timestamp) -> Result<Vec<(Timestamp, Option<f64>)>> {
        let sql = "SELECT ended_at, cost_usd FROM calls WHERE ended_at > $1 AND cost_usd IS NOT NULL
             UNION ALL SELECT received_at, NULL FROM calls WHERE received_at > $1 AND cost_usd IS NULL
                 AND counted_at IS NOT NULL AND status NOT IN ('running', 'answered')
             ORDER BY 1 DESC";
        let rows: Vec<(i64, Option<f64>)> =
            sqlx::query_as(sql).bind((now - BUDGET_WINDOW).0).fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|(at, usd)| (Timestamp(at), usd)).collect())
    }

    pub(crate) async fn prune(&mut self, now: Timestamp) -> Result<()> {
        let fetchable = now - JOB_LIFETIME - JOB_AFTERLIFE;
        sqlx::query("DELETE FROM reports WHERE at < $1")
            .bind(fetchable.0)
            .execute(&mut self.0)
            .await?;
        sqlx::query("DELETE FROM calls WHERE received_at < $1")
            .bind((now - HISTORY).0)
            .execute(&mut self.0)
            .await?;
        let sql = "DELETE FROM contexts WHERE record ->> 'last_turn_at' <= $1 OR record ->> 'turns' >= $2";
        sqlx::query(sql).bind((now - IDLE).0).bind(TURNS).execute(&mut self.0).await?;
        Ok(())
    }
}

async fn insert(db: &mut SqliteConnection, arrival: &Arrival) -> Result<()> {
    sqlx::query("INSERT INTO calls (caller, id, received_at, counted_at, task, status, message) VALUES ($1, $2, $3, $4, $5, 'running', $6)")
        .bind(arrival.call.from.to_string())
        .bind(arrival.call.id.to_string())
        .bind(arrival.at.0)
        .bind(arrival.counted_at.map(|at| at.0))
        .bind(arrival.task.as_ref().map(TaskId::as_str))
        .bind(&arrival.message)
        .execute(db)
        .await?;
    Ok(())
}
