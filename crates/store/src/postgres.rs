//! What is particular to PostgreSQL.

use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AnyPool, Connection, Executor};
use url::{Host, Url};

use crate::{Dialect, Result, Store, schema};

/// Changes take turns, across all nodes, as they do in SQLite.
pub(crate) const BEGIN_IN_TURN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(7433, 1)";
pub(crate) const BEGIN_ALONGSIDE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
/// Two transactions that add to the same totals in another order would deadlock.
pub(crate) const LOCK_TOTALS: &str = "SELECT pg_advisory_xact_lock(7433, 2)";

/// A node that stalls loses its turn. Commits are synced, whatever the server's default.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '10s';
    SET tcp_user_timeout = '10s'; SET jit = off; SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";
/// More than one, so that a connection that has died silently does not hold up every change.
const WRITERS: u32 = 3;
const READERS: u32 = 13;
/// Long enough to ride out a restart.
const CONNECT_WITHIN: Duration = Duration::from_secs(5);
/// A connection that has idled longer may have outlived its server.
const TRUSTED_FOR: Duration = Duration::from_millis(100);

impl Store {
    /// Connects, and brings the tables up to date.
    pub async fn postgres(url: &Url) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let url = with_safe_defaults(url.clone());
        // A pool would only say that it timed out.
        AnyConnection::connect(url.as_str()).await?.close().await?;
        let writer = pool(&url, WRITERS).await?;
        schema::migrate(&writer, Dialect::Postgres).await?;
        Ok(Self { dialect: Dialect::Postgres, writer, readers: pool(&url, READERS).await? })
    }
}

/// The driver's default would fall back to plain text, and check no certificate.
fn with_safe_defaults(mut url: Url) -> Url {
    let given = |names: &[&str]| url.query_pairs().find(|(name, _)| names.contains(&&**name));
    let host = given(&["host", "hostaddr"]).map(|(_, host)| host.into_owned());
    let host = host.as_deref().or(url.host_str()).unwrap_or_default();
    let is_local = match Host::parse(host) {
        _ if host.starts_with('/') || host.starts_with("%2F") => true,
        Ok(Host::Domain(name)) => name == "localhost",
        Ok(Host::Ipv4(address)) => address.is_loopback(),
        Ok(Host::Ipv6(address)) => address.is_loopback(),
        Err(_) => false,
    };
    if !is_local && given(&["sslmode", "ssl-mode"]).is_none() {
        url.query_pairs_mut().append_pair("sslmode", "verify-full");
    }
    url
}

async fn pool(url: &Url, size: u32) -> Result<AnyPool> {
    let options = AnyPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(CONNECT_WITHIN)
        .test_before_acquire(false)
        .before_acquire(|connection, about| {
            Box::pin(async move {
                if about.idle_for > TRUSTED_FOR {
                    connection.ping().await?;
                }
                Ok(true)
            })
        })
        // Otherwise, one whose query was given up on is waited for without end.
        .after_release(|connection, _| {
            Box::pin(async move {
                let idle = tokio::time::timeout(CONNECT_WITHIN, connection.flush()).await;
                idle.map_err(std::io::Error::from)?.map(|()| true)
            })
        })
        .after_connect(|connection, _| {
            Box::pin(async move { connection.execute(SESSION).await.map(drop) })
        });
    Ok(options.connect(url.as_str()).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_on_another_machine_must_prove_itself_unless_the_url_says_otherwise() {
        for (url, is_verified) in [
            ("postgres://db.example.com/relay", true),
            ("postgres://10.0.0.5/relay", true),
            ("postgres://localhost/relay?host=db.example.com", true),
            ("postgres://db.example.com/relay?sslmode=disable", false),
            ("postgres://localhost/relay", false),
            ("postgres://me@127.0.0.1:5433/relay", false),
            ("postgres://[::1]/relay", false),
            ("postgres:///relay?host=/run/postgresql", false),
        ] {
            let safe = with_safe_defaults(url.parse().unwrap());
            assert_eq!(safe.as_str().ends_with("sslmode=verify-full"), is_verified, "{url}");
        }
    }
}
