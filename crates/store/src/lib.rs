//! The relay's database.
//!
//! Queries go through sqlx's `Any` driver and keep to text, integers and bytes, so that each is
//! written once for every dialect. Each module adds one table's queries to [`Db`].

mod agents;
mod audit;
mod bulk;
mod cluster;
mod console;
mod copy;
mod credentials;
mod invites;
mod jobs;
mod ledger;
mod observed;
mod orgs;
mod postgres;
mod retention;
mod reviews;
mod row;
mod schema;
mod sessions;
mod snapshot;
mod sqlite;
mod status;
mod traffic;

use std::ops::{Deref, DerefMut};

pub use cluster::Place;
pub use console::OpenJob;
pub use jobs::StoredJob;
pub use ledger::Party;
pub use retention::Totals;
pub use snapshot::snapshot;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Transaction};

#[derive(Clone)]
pub struct Store {
    dialect: Dialect,
    /// SQLite has one writer at a time. Queueing for it here is fair; its own retries are not.
    writer: AnyPool,
    readers: AnyPool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Dialect {
    Sqlite,
    Postgres,
}

/// A connection: [`Reader`] to look, [`Tx`] to change.
pub struct Db<C>(C);

pub type Reader = Db<PoolConnection<Any>>;
/// Rolled back if it is dropped before [`Tx::commit`].
pub type Tx = Db<Transaction<'static, Any>>;

pub trait Connection: DerefMut + Deref<Target = AnyConnection> + Send {}
impl<C: DerefMut + Deref<Target = AnyConnection> + Send> Connection for C {}

impl Store {
    pub async fn read(&self) -> Result<Reader> {
        Ok(Db(self.readers.acquire().await?))
    }

    /// Waits its turn, so that no other such transaction changes what this one reads.
    pub async fn begin(&self) -> Result<Tx> {
        let begin = match self.dialect {
            Dialect::Sqlite => "BEGIN IMMEDIATE",
            Dialect::Postgres => postgres::BEGIN_IN_TURN,
        };
        Ok(Db(self.writer.begin_with(begin).await?))
    }

    /// For writes that rest on no read, which PostgreSQL can take many of at once.
    pub async fn begin_alongside(&self) -> Result<Tx> {
        match self.dialect {
            Dialect::Sqlite => self.begin().await,
            Dialect::Postgres => Ok(Db(self.readers.begin_with(postgres::BEGIN_ALONGSIDE).await?)),
        }
    }
}

impl<C: Connection> Db<C> {
    pub async fn setting(&mut self, name: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT value FROM settings WHERE name = $1").bind(name);
        Ok(query.fetch_optional(&mut *self.0).await?)
    }

    fn dialect(&self) -> Dialect {
        if self.0.backend_name() == "SQLite" { Dialect::Sqlite } else { Dialect::Postgres }
    }
}

impl Tx {
    /// Returns once the change is on disk.
    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }

    pub async fn set_setting(&mut self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO settings (name, value) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = $2";
        sqlx::query(sql).bind(name).bind(value).execute(&mut *self.0).await?;
        Ok(())
    }

    /// The value of a setting that is chosen once: `first`, unless there already is one.
    pub async fn lasting_setting(&mut self, name: &str, first: &str) -> Result<String> {
        let sql = "INSERT INTO settings (name, value) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = settings.value RETURNING value";
        Ok(sqlx::query_scalar(sql).bind(name).bind(first).fetch_one(&mut *self.0).await?)
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("the database could not be brought up to date; was it written by a newer version? {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("the database holds a damaged `{column}`: {cause}")]
    Damaged { column: &'static str, cause: String },
}
