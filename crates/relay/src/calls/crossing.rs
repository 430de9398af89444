//! A call whose caller is on one node, and whose listener is on another.
//!
//! The listener's node watches the call as if the caller were its own, and sends on what it sees.
//! Whatever breaks between the two ends the caller's stream, and the caller asks again.

use std::collections::{HashMap, HashSet};

use agentcall_core::id::{CallKey, NodeId};
use agentcall_core::job::Reason;
use agentcall_core::ledger::Closing;
use agentcall_core::name::Address;
use agentcall_core::wire::{CallEvent, SealedPart, ToListener};
use agentcall_host::random;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use super::Watch;
use super::switchboard::BACKLOG;
use crate::Relay;
use crate::cluster::{Letter, Node, Nudge};

/// A frame for a listener, and who waits for its answer.
#[derive(Deserialize, Serialize)]
pub(crate) struct Ask {
    from: NodeId,
    watch: u64,
    callee: Address,
    call: CallKey,
    frame: ToListener,
}

#[derive(Default)]
pub(crate) struct Crossings {
    /// This node's callers, and the node that each waits on.
    waiting: Mutex<HashMap<u64, (NodeId, mpsc::Sender<CallEvent>)>>,
    /// The tasks that watch for other nodes' callers.
    serving: Mutex<HashMap<u64, AbortHandle>>,
}

/// The caller's end.
pub(super) struct Crossing {
    relay: Relay,
    watch: u64,
    pub(super) events: mpsc::Receiver<CallEvent>,
}

impl Crossing {
    pub(super) async fn open(
        relay: &Relay,
        to: NodeId,
        (callee, call): (Address, CallKey),
        frame: ToListener,
    ) -> Self {
        let (node, watch) = (relay.node(), u64::from_be_bytes(random()));
        let (sender, events) = mpsc::channel(BACKLOG);
        node.crossings.waiting.lock().insert(watch, (to, sender));
        let crossing = Self { relay: relay.clone(), watch, events };
        let ask = Ask { from: node.id(), watch, callee, call, frame };
        if !matches!(node.post(to, &Letter::Ask(Box::new(ask))).await, Ok(true)) {
            node.crossings.hang_up(watch);
        }
        crossing
    }
}

impl Drop for Crossing {
    fn drop(&mut self) {
        let (relay, watch) = (self.relay.clone(), self.watch);
        let waiting = relay.node().crossings.waiting.lock().remove(&watch);
        if let Some((to, _)) = waiting {
            tokio::spawn(async move { relay.node().post(to, &Letter::Leave { watch }).await });
        }
    }
}

impl Crossings {
    pub(crate) fn pass(&self, watch: u64, event: CallEvent) {
        let mut waiting = self.waiting.lock();
        let Some((_, caller)) = waiting.get(&watch) else { return };
        let is_last = event.is_last();
        if caller.try_send(event).is_err() || is_last {
            waiting.remove(&watch);
        }
    }

    pub(crate) fn pass_piece(&self, watch: u64, part: SealedPart) {
        self.pass(watch, CallEvent::Piece(part));
    }

    pub(crate) fn hang_up(&self, watch: u64) {
        self.waiting.lock().remove(&watch);
    }

    pub(crate) fn awaited_nodes(&self) -> HashSet<NodeId> {
        self.waiting.lock().values().map(|(node, _)| *node).collect()
    }

    pub(crate) fn hang_up_on(&self, gone: HashSet<NodeId>) {
        self.waiting.lock().retain(|_, (node, _)| !gone.contains(node));
    }

    pub(crate) fn stop_serving(&self, watch: u64) {
        self.serving.lock().remove(&watch).iter().for_each(AbortHandle::abort);
    }
}

impl Relay {
    /// The listener's end. The frame is on the socket when this returns, so frames keep their order.
    pub(crate) fn serve_ask(&self, node: &Node, ask: Ask) {
        let (relay, to, id) = (self.clone(), ask.from, ask.watch);
        let watch = self.watch_for(ask);
        let mut serving = node.crossings.serving.lock();
        let task = tokio::spawn(async move {
            send_on(relay.node(), watch, to, id).await;
            relay.node().crossings.serving.lock().remove(&id);
        });
        serving.insert(id, task.abort_handle());
    }

    fn watch_for(&self, Ask { callee, call, frame, .. }: Ask) -> Option<Watch> {
        // The caller may have been shut out since its own node let it in.
        self.directory.line(&call.from)?;
        self.visible_line(&call.from, &callee).ok()?;
        let jack = self.switchboard.jack(&callee);
        let mut watch = Watch::new(jack.clone(), call.clone(), &self.clock).ok()?;
        let socket = jack.socket()?;
        if matches!(frame, ToListener::Deliver(_)) && socket.is_crowded() {
            let (id, now) = (call.transaction(&callee), self.clock.now());
            _ = self.ledger.close(Closing::sealed(id, now, Reason::DeliveryFailed, 0));
            return Some(watch.starting_with(CallEvent::Failed(super::crowded(&callee))));
        }
        watch.ask(&socket, &frame);
        Some(watch)
    }
}

async fn send_on(node: &Node, mut source: Option<Watch>, to: NodeId, watch: u64) {
    while let Some(source) = &mut source
        && let Some(event) = source.next().await
    {
        match event {
            CallEvent::Heartbeat => {}
            CallEvent::Piece(part) => node.bus.send(Some(to), &Nudge::Piece { watch, part }),
            event if event.is_last() => {
                return node.post_surely(to, &Letter::Event { watch, event }).await;
            }
            event => node.post_surely(to, &Letter::Event { watch, event }).await,
        }
    }
    node.post_surely(to, &Letter::HangUp { watch }).await;
}
