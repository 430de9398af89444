//! Keeps a node's memory in step with what any node has committed.
//!
//! A request is served only after a read of the feed that began after it arrived. So a revoked key
//! is refused everywhere at once, and a node that is cut off from the database serves nothing.
//! All the requests that arrive during one read share the next.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use agentcall_core::agent::AgentId;
use agentcall_core::id::CallKey;
use agentcall_core::name::{Address, Org};
use agentcall_core::wire;
use agentcall_store::Tx;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::{Node, Nudge, POLL, attempt};
use crate::Relay;
use crate::change::News;
use crate::error::{Error, Result};

/// How long a request waits for the database to come back.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_RELOAD: Duration = Duration::from_mins(5);

pub(super) struct Feed {
    /// The last news that the directory had when the node joined.
    joined_after: i64,
    wanted: Notify,
    /// How many reads have begun.
    begun: AtomicU64,
    /// The number of the last read that succeeded.
    done: watch::Sender<u64>,
    is_doubted: AtomicBool,
}

/// [`News`] by reference. What it names is read afresh, so a late notice does no harm.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Notice {
    Agent(AgentId),
    Org(Org),
    Retired(Address),
    Card(Address),
    Debts(AgentId),
    Cancel { callee: Address, call: CallKey },
    Job { callee: Address, call: CallKey, has_moved: bool },
}

impl From<&News> for Notice {
    fn from(news: &News) -> Self {
        match news {
            News::Agent(agent) => Self::Agent(agent.id.clone()),
            News::Org(org) => Self::Org(org.slug.clone()),
            News::Retired(line) => Self::Retired(line.clone()),
            News::Card(line) => Self::Card(line.address.clone()),
            News::Debts { caller, .. } => Self::Debts(caller.clone()),
            News::Cancel { callee, call } => {
                Self::Cancel { callee: callee.clone(), call: call.clone() }
            }
            News::Job { callee, call, event } => {
                Self::Job { callee: callee.clone(), call: call.clone(), has_moved: event.is_some() }
            }
        }
    }
}

impl Feed {
    pub(super) fn after(joined_after: i64) -> Self {
        Self {
            joined_after,
            wanted: Notify::new(),
            begun: AtomicU64::new(0),
            done: watch::Sender::new(0),
            is_doubted: AtomicBool::new(false),
        }
    }

    pub(super) fn wake(&self) {
        self.wanted.notify_one();
    }

    /// Has everything read afresh, since the database may not be the one that it was.
    pub(super) fn doubt(&self) {
        self.is_doubted.store(true, SeqCst);
        self.wake();
    }
}

impl Node {
    /// Returns once memory holds every change that was committed before this was called.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let (begun, mut done) = (self.feed.begun.load(SeqCst), self.feed.done.subscribe());
        self.feed.wake();
        match timeout(PATIENCE, done.wait_for(|done| *done > begun)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Error::Store),
        }
    }

    /// This node learns of its own change from the feed, as the others do. So it does even when
    /// the database made the commit and could not say so.
    pub(crate) async fn commit(&self, mut tx: Tx, news: &[News]) -> Result<()> {
        if !news.is_empty() {
            tx.add_news(&wire::encode(&Vec::from_iter(news.iter().map(Notice::from)))).await?;
        }
        attempt(async { Ok(tx.commit().await?) }).await.ok_or(Error::Unconfirmed)?;
        if !news.is_empty() {
            self.bus.send(None, &Nudge::News);
            _ = self.catch_up().await;
        }
        Ok(())
    }
}

impl Relay {
    pub(super) async fn follow_feed(&self, Node { feed, .. }: &Node) {
        let mut last = Some(feed.joined_after);
        loop {
            _ = timeout(POLL, feed.wanted.notified()).await;
            let read = feed.begun.fetch_add(1, SeqCst) + 1;
            last = last.filter(|_| !feed.is_doubted.swap(false, SeqCst));
            match self.read_feed(&mut last).await {
                Some(()) => _ = feed.done.send_replace(read),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    async fn read_feed(&self, last: &mut Option<i64>) -> Option<()> {
        if let Some(after) = *last {
            let read = async { Ok(self.store.read().await?.news_after(after).await?) };
            for (seq, notices) in attempt(read).await? {
                let is_next = Some(seq - 1) == *last;
                // A gap, or a newer version's word: either way, memory can't be patched.
                let Some(notices) = wire::decode(&notices).ok().filter(|_| is_next) else {
                    *last = None;
                    break;
                };
                attempt(self.take_in_notices(notices)).await?;
                *last = Some(seq);
            }
        }
        if last.is_none() {
            *last = Some(timeout(LONGEST_RELOAD, self.start_afresh()).await.ok()?.ok()?);
        }
        Some(())
    }

    async fn take_in_notices(&self, notices: Vec<Notice>) -> Result<()> {
        for notice in notices {
            self.look_up(notice).await?.into_iter().for_each(|news| self.take_in(news));
        }
        Ok(())
    }

    async fn look_up(&self, notice: Notice) -> Result<Option<News>> {
        let db = || self.store.read();
        Ok(match notice {
            Notice::Agent(id) => db().await?.agent(&id).await?.map(News::Agent),
            Notice::Org(org) => db().await?.org(&org).await?.map(News::Org),
            Notice::Retired(line) => Some(News::Retired(line)),
            Notice::Card(line) => {
                let agent = db().await?.agent(&(&line).into()).await?;
                agent.and_then(|agent| agent.line().cloned()).map(News::Card)
            }
            Notice::Debts(caller) => {
                let oldest = db().await?.owed_by(&caller, 1).await?.pop().map(Into::into);
                Some(News::Debts { caller, oldest })
            }
            Notice::Cancel { callee, call } => Some(News::Cancel { callee, call }),
            Notice::Job { callee, call, has_moved } => {
                let is_awaited = has_moved && self.switchboard.jack(&callee).is_watched(&call);
                let event = if is_awaited { self.job_event(&callee, &call).await? } else { None };
                Some(News::Job { callee, call, event })
            }
        })
    }

    /// Listeners and callers that are cut off come back, and learn what they missed.
    async fn start_afresh(&self) -> Result<i64> {
        let mut db = self.store.read().await?;
        let last = db.last_news().await?;
        self.directory.read(&mut db).await?;
        self.switchboard.clear();
        Ok(last)
    }
}
