//! The relay: who is who, who is online, and what waits for whom.
//!
//! `http` turns requests into calls of the operations in `ops` and `calls`, which hold the access
//! checks and the transactions. The relay carries sealed calls and has no code that can open one.

mod calls;
mod capacity;
mod change;
mod cluster;
mod console;
mod data;
mod directory;
mod error;
mod gathered;
mod http;
mod json;
mod ledger;
mod limits;
mod metrics;
mod ops;
mod outbound;
mod proxy;
mod retention;
mod server;
mod vault;

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

pub use agentcall_core::access::Openness;
use agentcall_core::credential::{KeyHash, Secret};
use agentcall_core::id::RelayId;
use agentcall_core::proxy::target::Guard;
use agentcall_core::wire::RelayUrl;
use agentcall_host::{Clock, random};
use agentcall_store::Store;
use anyhow::Context;
pub use capacity::LEAST_BUFFER_MIB;
pub use cluster::{Servers, copy};
pub use data::backup::back_up;
pub use data::{DataFolder, Operator};
pub use ipnet::IpNet;
pub use retention::LEAST_RETENTION_DAYS;
pub use server::drain::Patience;
pub use server::tls::Acme;
pub use server::transport::Security;
use tokio::task::JoinSet;

use crate::calls::{Allowances, Mailboxes, Switchboard};
use crate::capacity::Capacity;
use crate::cluster::Node;
use crate::directory::Directory;
use crate::ledger::Ledger;
use crate::limits::Limits;
use crate::metrics::Metrics;
use crate::ops::{PublishedKeys, Warnings};
use crate::outbound::Outbound;
use crate::proxy::Sessions;
use crate::server::drain::Drain;
use crate::server::transport::Transport;
use crate::vault::Vault;

pub struct Config {
    pub listen: SocketAddr,
    pub data: PathBuf,
    /// The base of every URL that the relay hands out. Absent: the address it listens on.
    pub public_url: Option<RelayUrl>,
    /// Absent: the one in the data folder, made on the first run.
    pub admin_key: Option<Secret>,
    /// Absent: the one in the data folder, made on the first run.
    pub vault_key: Option<Secret>,
    /// Absent: the relay is one process, on SQLite.
    pub servers: Option<Servers>,
    pub security: Security,
    pub rate_limits: bool,
    /// The memory for requests and answers under way.
    pub buffer_mib: u32,
    /// Private ranges in which the agents of an org may have their endpoints.
    pub allow_targets: Vec<IpNet>,
    pub openness: Openness,
    /// Where monitors are served without a key.
    pub metrics_listen: Option<SocketAddr>,
    /// Absent: as it was last given, to any node.
    pub retention_days: Option<u32>,
    pub patience: Patience,
}

/// A relay that serves until this is stopped or dropped.
pub struct Running {
    pub id: RelayId,
    /// With the port that the system chose, if it was left to choose.
    pub bound: SocketAddr,
    pub public_url: RelayUrl,
    pub operator: Operator,
    relay: Relay,
    patience: Patience,
    tasks: JoinSet<()>,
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
    node: Option<Node>,
    directory: Directory,
    switchboard: Switchboard,
    mailboxes: Mailboxes,
    ledger: Ledger,
    limits: Limits,
    capacity: Capacity,
    allowances: Allowances,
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
    let listener = server::bind(config.listen).with_context(|| {
        format!("could not listen on {}; choose another address with --listen", config.listen)
    })?;
    let bound = listener.local_addr()?;
    let store = open_store(&config, &data).await?;
    let Transport { public_url, local_url, entry, renewal } =
        Transport::new(config.security, bound, config.public_url, &data, &clock)?;
    let operator = data.record_operator(local_url, config.admin_key)?;
    let vault_key = data.vault_key(config.vault_key.as_ref())?;

    let mut tx = store.begin().await?;
    let id = tx.lasting_setting("relay_id", &RelayId(random()).to_string()).await?.parse()?;
    if config.servers.is_some() {
        cluster::check_keys(&mut tx, &vault_key, Some(&public_url)).await?;
    }
    retention::choose(&mut tx, config.retention_days).await?;
    tx.commit().await?;
    let node = match &config.servers {
        Some(servers) => Some(Node::join(servers, id, &store, data.clone()).await?),
        None => None,
    };
    let shared = node.as_ref().map(|_| store.clone());
    let directory = Directory::default();
    directory.read(&mut store.read().await?).await?;
    let mailboxes = Mailboxes::read(&store, node.is_some()).await?;

    let mut tasks = JoinSet::new();
    let (ledger, ledger_writer) =
        Ledger::recover(&data.journals(), &store, shared.is_some(), &clock).await?;
    let guard = Guard::new(config.allow_targets, bound, &public_url);
    let relay = Relay(Arc::new(Shared {
        id,
        public_url: public_url.clone(),
        outbound: Outbound::new(guard, clock.clone()),
        admin_key: operator.key.hash(),
        allowances: Allowances::new(config.rate_limits, shared.as_ref()),
        limits: Limits::new(config.rate_limits, shared.map(|store| (store, clock.clone()))),
        mcp_sessions: http::McpSessions::new(node.as_ref()),
        capacity: Capacity::new(config.buffer_mib),
        clock,
        store,
        node,
        directory,
        switchboard: Switchboard::default(),
        mailboxes,
        ledger,
        openness: config.openness,
        published_keys: PublishedKeys::default(),
        sessions: Sessions::default(),
        vault: Vault::new(vault_key),
        warnings: Warnings::default(),
        drain: Drain::default(),
        metrics: Metrics::default(),
    }));
    relay.spawn_node_tasks(&mut tasks);
    relay.resettle_visibility().await?;
    tasks.spawn(ledger_writer);
    tasks.spawn(relay.clone().sweep_forever());
    tasks.spawn(relay.clone().sweep_registry_forever());
    tasks.spawn(relay.clone().retain_forever());
    tasks.extend(renewal);
    if let Some(address) = config.metrics_listen {
        tasks.spawn(http::serve_monitors(relay.clone(), address).await?);
    }
    tasks.spawn(server::serve(listener, entry, relay.clone())?);
    let patience = config.patience;
    Ok(Running { id, bound, public_url, operator, relay, patience, tasks, _lock: lock })
}

async fn open_store(config: &Config, data: &DataFolder) -> anyhow::Result<Store> {
    let Some(servers) = &config.servers else {
        data.require_standalone()?;
        let store = Store::sqlite(&data.database()?).await;
        return store.context("could not open the relay's database");
    };
    let store = servers.store().await?;
    cluster::require_keys(config, data, &store).await?;
    Ok(store)
}
