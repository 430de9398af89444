//! Several nodes as one relay.
//!
//! PostgreSQL holds all that the nodes must agree on, and all that one sends another. NATS only
//! makes that prompt: it tells a node to look now rather than at its next poll, and it carries the
//! pieces of a streamed reply, which the whole reply repeats.

mod bus;
mod copy;
mod crossing;
mod feed;
mod keys;
mod post;
mod roll;

use std::time::Duration;

use agentcall_core::id::{NodeId, RelayId};
use agentcall_store::Store;
use anyhow::anyhow;
use bus::{Bus, Nudge};
pub use copy::copy;
use crossing::Crossings;
pub(crate) use crossing::{Answer, Crossing};
use feed::Feed;
pub(crate) use keys::{check_keys, require_keys};
use parking_lot::Mutex;
pub(crate) use post::Errand;
use post::Letter;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use url::Url;

use crate::error::Result;
use crate::{DataFolder, Relay};

/// How long a node goes without looking, when nothing tells it to.
const POLL: Duration = Duration::from_millis(250);
/// A query that has taken this long has lost its connection.
const HUNG: Duration = Duration::from_secs(20);

/// The servers that a relay's nodes share. Either URL may hold a password.
pub struct Servers {
    database: Url,
    nats: Vec<Url>,
}

/// This process, as one node among others.
pub(crate) struct Node {
    id: Mutex<NodeId>,
    store: Store,
    data: DataFolder,
    bus: Bus,
    feed: Feed,
    /// There are letters for this node.
    mail: Notify,
    crossings: Crossings,
}

impl Servers {
    /// A URL is never repeated in an error.
    pub fn new(database: &str, nats: &[String]) -> std::result::Result<Self, &'static str> {
        let parse = |url: &str, schemes: [&str; 2]| {
            url.trim().parse().ok().filter(|url: &Url| schemes.contains(&url.scheme()))
        };
        Ok(Self {
            database: parse(database, ["postgres", "postgresql"]).ok_or(
                "--database takes a URL like postgres://user:password@host/name; percent-encode \
                 any punctuation in the password",
            )?,
            nats: nats.iter().map(|url| parse(url, ["nats", "tls"])).collect::<Option<_>>().ok_or(
                "--nats takes URLs like nats://host:4222 or tls://user:password@host:4222",
            )?,
        })
    }

    pub(crate) async fn store(&self) -> anyhow::Result<Store> {
        // The driver's message already ends with its cause.
        Store::postgres(&self.database).await.map_err(|error| {
            anyhow!(
                "could not open the database that --database names ({error}); check its address, \
                 user and sslmode, and that the database has been created"
            )
        })
    }
}

impl Node {
    pub(crate) fn id(&self) -> NodeId {
        *self.id.lock()
    }

    /// Must come before the directory is read, so that the feed misses nothing.
    pub(crate) async fn join(
        servers: &Servers,
        relay: RelayId,
        store: &Store,
        data: DataFolder,
    ) -> anyhow::Result<Self> {
        let id = NodeId(agentcall_host::random());
        let node = Self {
            id: Mutex::new(id),
            bus: Bus::connect(&servers.nats, relay, id).await?,
            feed: Feed::after(store.read().await?.last_news().await?),
            store: store.clone(),
            data,
            mail: Notify::new(),
            crossings: Crossings::default(),
        };
        node.enrol(id).await?;
        Ok(node)
    }
}

impl Relay {
    pub(crate) fn node(&self) -> &Node {
        self.node.as_ref().expect("only a node is led to another")
    }

    pub(crate) fn spawn_node_tasks(&self, tasks: &mut JoinSet<()>) {
        let relay = self.clone();
        tasks.spawn(async move {
            let Some(node) = &relay.node else { return };
            tokio::join!(
                relay.follow_feed(node),
                relay.read_letters(node),
                relay.keep_roll(node),
                node.bus.run(|nudge| match nudge {
                    Nudge::News => node.feed.wake(),
                    Nudge::Letters => node.mail.notify_one(),
                    Nudge::Part(part) => node.crossings.pass(part),
                }),
            );
        });
    }
}

/// For a write that others wait on, and that nobody else would make.
async fn persist<T, F: Future<Output = Result<T>>>(write: impl Fn() -> F) -> T {
    loop {
        if let Some(done) = attempt(write()).await {
            return done;
        }
        tokio::time::sleep(POLL).await;
    }
}

/// A failure is logged where it becomes an `Error`.
async fn attempt<T>(work: impl Future<Output = Result<T>>) -> Option<T> {
    tokio::time::timeout(HUNG, work).await.ok()?.ok()
}
