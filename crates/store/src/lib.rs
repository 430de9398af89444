//! The relay's database.
//!
//! Queries go through sqlx's `Any` driver and keep to text, integers and bytes, so that each is
//! written once for every dialect. Each module adds one table's queries to [`Db`].

mod agents;
mod audit;
mod bulk;
mod credentials;
mod invites;
mod jobs;
mod ledger;
mod observed;
mod orgs;
mod reviews;
mod row;
mod sessions;
mod snapshot;
mod sqlite;

use std::ops::{Deref, DerefMut};

pub use jobs::StoredJob;
pub use ledger::Party;
pub use snapshot::snapshot;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Transaction};

#[derive(Clone)]
pub struct Store {
    /// SQLite has one writer at a time. Queueing for it here is fair; its own retries are not.
    writer: AnyPool,
    readers: AnyPool,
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

    pub async fn begin(&self) -> Result<Tx> {
        Ok(Db(self.writer.begin_with("BEGIN IMMEDIATE").await?))
    }
}

impl Tx {
    /// Returns once the change is on disk.
    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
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
