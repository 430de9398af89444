//! A request that only another node can serve, and the parts of its answer.
//!
//! Whatever breaks between the two ends the answer early, and the client asks again.

use std::collections::{HashMap, HashSet};

use agentcall_core::id::NodeId;
use agentcall_host::random;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::{Errand, Letter, Nudge, attempt};
use crate::Relay;

/// Parts that a slow client may fall behind by before its answer is ended.
const BACKLOG: usize = 512;

#[derive(Default)]
pub(super) struct Crossings {
    /// This node's requests, and the node that each waits on.
    waiting: Mutex<HashMap<u64, (NodeId, mpsc::Sender<Bytes>)>>,
    /// The tasks that serve other nodes' requests.
    serving: Mutex<HashMap<u64, AbortHandle>>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Part {
    crossing: u64,
    bytes: Bytes,
    is_last: bool,
}

/// The end that asks.
pub(crate) struct Crossing {
    relay: Relay,
    id: u64,
    parts: mpsc::Receiver<Bytes>,
}

/// The end that answers.
pub(crate) struct Answer {
    pub(super) relay: Relay,
    pub(super) to: NodeId,
    pub(super) crossing: u64,
}

impl Crossing {
    pub(crate) async fn open(relay: &Relay, to: NodeId, errand: Errand) -> Self {
        let (node, id) = (relay.node(), u64::from_be_bytes(random()));
        let (sender, parts) = mpsc::channel(BACKLOG);
        node.crossings.waiting.lock().insert(id, (to, sender));
        let crossing = Self { relay: relay.clone(), id, parts };
        let letter = Letter::Ask { from: node.id(), crossing: id, errand };
        if attempt(node.post(to, &letter)).await != Some(true) {
            node.crossings.hang_up(id);
        }
        crossing
    }

    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        self.parts.recv().await
    }
}

impl Drop for Crossing {
    fn drop(&mut self) {
        let (relay, crossing) = (self.relay.clone(), self.id);
        let waiting = relay.node().crossings.waiting.lock().remove(&crossing);
        if let Some((to, _)) = waiting {
            tokio::spawn(async move { relay.node().post(to, &Letter::Leave { crossing }).await });
        }
    }
}

impl Answer {
    /// `None` if the part may be lost, and so no more may follow.
    pub(crate) async fn send(&self, bytes: Bytes, is_last: bool) -> Option<()> {
        let letter = Letter::Part(Part { crossing: self.crossing, bytes, is_last });
        attempt(self.relay.node().post(self.to, &letter)).await?.then_some(())
    }

    /// For a part that the answer can do without.
    pub(crate) fn send_lightly(&self, bytes: Bytes) {
        let part = Part { crossing: self.crossing, bytes, is_last: false };
        self.relay.node().bus.send(Some(self.to), &Nudge::Part(part));
    }

    /// Runs `work` until the asker leaves. It gives `None` unless it has sent a last part.
    pub(super) fn serve<F>(self, work: impl FnOnce(Self) -> F)
    where
        F: Future<Output = Option<()>> + Send + 'static,
    {
        let (relay, to, crossing) = (self.relay.clone(), self.to, self.crossing);
        let (spawner, work) = (relay.clone(), work(self));
        let mut serving = spawner.node().crossings.serving.lock();
        let task = tokio::spawn(async move {
            if work.await.is_none() {
                relay.node().post_surely(to, &Letter::HangUp { crossing }).await;
            }
            relay.node().crossings.serving.lock().remove(&crossing);
        });
        serving.insert(crossing, task.abort_handle());
    }
}

impl Crossings {
    pub(super) fn pass(&self, Part { crossing, bytes, is_last }: Part) {
        let mut waiting = self.waiting.lock();
        let Some((_, asker)) = waiting.get(&crossing) else { return };
        if asker.try_send(bytes).is_err() || is_last {
            waiting.remove(&crossing);
        }
    }

    pub(super) fn hang_up(&self, crossing: u64) {
        self.waiting.lock().remove(&crossing);
    }

    pub(super) fn awaited_nodes(&self) -> HashSet<NodeId> {
        self.waiting.lock().values().map(|(node, _)| *node).collect()
    }

    pub(super) fn hang_up_on(&self, is_gone: impl Fn(NodeId) -> bool) {
        self.waiting.lock().retain(|_, (node, _)| !is_gone(*node));
    }

    pub(super) fn stop_serving(&self, crossing: u64) {
        self.serving.lock().remove(&crossing).iter().for_each(AbortHandle::abort);
    }
}
