//! The relay: who is who, who is online, and what waits for whom.
//!
//! `http` turns requests into calls of the operations in `ops` and `calls`, which hold the access
//! checks and the transactions. The relay carries sealed calls and has no code that can open one.

mod backup;
mod calls;
mod change;
mod connection;
mod data;
mod directory;
mod drain;
mod error;
mod gathered;
mod http;
mod ledger;
mod limits;
mod metrics;
mod ops;
mod outbound;
mod proxy;
mod retention;
mod server;
mod tls;
mod transport;
mod vault;

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

pub use agentcall_core::access::Openness;
use agentcall_core::credential::{KeyHash, Secret};
use agentcall_core::id::RelayId;
use agentcall_core::target::Guard;
use agentcall_core::wire::RelayUrl;
use agentcall_host::{Clock, random};
use agentcall_store::Store;
use anyhow::Context;
pub use backup::back_up;
pub use data::{DataFolder, Operator};
pub use drain::Patience;
pub use ipnet::IpNet;
pub use retention::LEAST_RETENTION_DAYS;
pub use tls::Acme;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
pub use transport::Security;

use crate::calls::Switchboard;
use crate::directory::Directory;
use crate::drain::Drain;
use crate::ledger::Ledger;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::ops::{PublishedKeys, Warnings};
use crate::outbound::Outbound;
use crate::proxy::Sessions;
use crate::transport::Transport;
use crate::vault::Vault;

pub struct Config {
    pub listen: SocketAddr,
    pub data: PathBuf,
    /// The base of every URL that the relay hands out. Absent: the address it listens on.
    pub public_url: Option<RelayUrl>,
    /// Absent: the one in the data folder, made on the first run.
    pub admin_key: Option<Secret>,
    pub security: Security,
    pub rate_limits: bool,
    /// Private ranges in which the agents of an org may have their endpoints.
    pub allow_targets: Vec<IpNet>,
    pub openness: Openness,
    /// Where monitors are served without a key.
    pub metrics_listen: Option<SocketAddr>,
    pub retention_days: u32,
    pub patience: Patience,
}

/// A relay that serves until this is stopped or dropped.
pub struct Running {
    pub id: RelayId,
    pub public_url: RelayUrl,
    pub operator: Operator,
    relay: Relay,
    patience: Patience,
    _tasks: JoinSet<()>,
    _lock: agentcall_host::files::Lock,
}

/// The state that every request shares.
#[derive(Clone)]
struct Relay(Arc<Shared>);

struct Shared {
    id: RelayId,
    public_url: RelayUrl,
    admin_key: KeyHash,
    clock: Clock,
    store: Store,
    directory: Directory,
    switchboard: Switchboard,
    ledger: Ledger,
    limits: Limits,
    outbound: Outbound,
    mcp_sessions: http::McpSessions,
    openness: Openness,
    published_keys: PublishedKeys,
    sessions: Sessions,
    vault: Vault,
    warnings: Warnings,
    drain: Drain,
    metrics: Metrics,
}

impl Deref for Relay {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// Returns once requests are being answered. Background work runs on the caller's runtime.
pub async fn start(config: Config, clock: Clock) -> anyhow::Result<Running> {
    let data = DataFolder::at(&config.data)?;
    let lock = data.lock()?;
    let listener = TcpListener::bind(config.listen).await.with_context(|| {
        format!("could not listen on {}; choose another address with --listen", config.listen)
    })?;
    let Transport { public_url, local_url, entry, renewal } =
        Transport::new(config.security, listener.local_addr()?, config.public_url, &data, &clock)?;
    let operator = data.record_operator(local_url, config.admin_key)?;

    let store =
        Store::sqlite(&data.database()?).await.context("could not open the relay's database")?;
    let mut tx = store.begin().await?;
    let id = tx.lasting_setting("relay_id", &RelayId(random()).to_string()).await?.parse()?;
    let directory = Directory::of(tx.orgs().await?, tx.agents().await?);
    tx.commit().await?;

    let mut tasks = JoinSet::new();
    let (ledger, ledger_writer) = Ledger::recover(&data.journals(), &store, &clock).await?;
    let guard = Guard::new(config.allow_targets, listener.local_addr()?, &public_url);
    let relay = Relay(Arc::new(Shared {
        id,
        public_url: public_url.clone(),
        outbound: Outbound::new(guard, clock.clone()),
        admin_key: operator.key.hash(),
        clock,
        store,
        directory,
        switchboard: Switchboard::default(),
        ledger,
        limits: Limits::new(config.rate_limits),
        mcp_sessions: http::McpSessions::default(),
        openness: config.openness,
        published_keys: PublishedKeys::default(),
        sessions: Sessions::default(),
        vault: Vault::new(data.vault_key()?),
        warnings: Warnings::default(),
        drain: Drain::default(),
        metrics: Metrics::default(),
    }));
    relay.resettle_visibility().await?;
    tasks.spawn(ledger_writer);
    tasks.spawn(relay.clone().sweep_forever());
    tasks.spawn(relay.clone().sweep_registry_forever());
    tasks.spawn(relay.clone().retain_forever(config.retention_days));
    tasks.extend(renewal);
    if let Some(address) = config.metrics_listen {
        tasks.spawn(http::serve_monitors(relay.clone(), address).await?);
    }
    let served = relay.clone();
    tasks.spawn(server::serve(listener, entry, relay.drain.clone(), move || {
        http::router(served.clone())
    })?);
    Ok(Running {
        id,
        public_url,
        operator,
        relay,
        patience: config.patience,
        _tasks: tasks,
        _lock: lock,
    })
}
