//! Which listeners are connected to this node, and which callers wait on them.
//!
//! None of this outlives a connection: when a listener's socket goes, its callers' streams end and
//! they ask again.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use agentcall_core::agent::AgentId;
use agentcall_core::failure::{Code, Failure};
use agentcall_core::id::CallKey;
use agentcall_core::name::Address;
use agentcall_core::rate::RecentCalls;
use agentcall_core::time::Timestamp;
use agentcall_core::wire::{CallEvent, ToListener};
use agentcall_host::socket::Sender;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

/// Events that a slow caller may fall behind by before its stream is ended.
const BACKLOG: usize = 512;
/// A refusal uses none of a caller's allowance, but the callee must journal each one.
const REFUSALS_PER_HOUR: u32 = 120;
const WATCHERS_PER_CALL: usize = 16;

#[derive(Default)]
pub(crate) struct Switchboard(Mutex<HashMap<AgentId, Arc<Jack>>>);

/// One line's place on the board.
#[derive(Default)]
pub(crate) struct Jack(Mutex<State>);

#[derive(Default)]
struct State {
    plug: Option<Plug>,
    watchers: HashMap<CallKey, Vec<mpsc::Sender<CallEvent>>>,
    recent: HashMap<Address, Recent>,
}

#[derive(Default)]
struct Recent {
    /// Those that started an agent or took a place in the mailbox.
    counted: RecentCalls,
    sent: RecentCalls,
}

struct Plug {
    socket: Sender,
    /// Tells the session to look again at its key, its place and the queue. It also names it.
    bell: Arc<Notify>,
}

impl Switchboard {
    /// `line` must exist, or strangers could grow the board.
    pub(crate) fn jack(&self, line: &Address) -> Arc<Jack> {
        self.0.lock().entry(line.into()).or_default().clone()
    }

    pub(crate) fn wake(&self, agent: &AgentId) {
        if let Some(jack) = self.0.lock().get(agent) {
            jack.wake();
        }
    }

    /// Ends every call that this line is waiting on.
    pub(crate) fn cut_off(&self, caller: &Address) {
        self.0.lock().values().for_each(|jack| jack.cut_off(|from| from == caller));
    }

    pub(crate) fn forget_idle(&self, now: Timestamp) {
        self.0.lock().retain(|_, jack| {
            let mut state = jack.0.lock();
            state
                .recent
                .retain(|_, calls| !(calls.sent.is_spent(now) && calls.counted.is_spent(now)));
            Arc::strong_count(jack) > 1 || !state.recent.is_empty()
        });
    }
}

impl Jack {
    /// A new socket replaces the old.
    pub(crate) fn plug_in(&self, socket: Sender, bell: Arc<Notify>) {
        let mut state = self.0.lock();
        socket.send(&ToListener::Ready);
        if let Some(old) = state.plug.replace(Plug { socket, bell }) {
            old.socket.send(&ToListener::Replaced);
            old.bell.notify_one();
            state.watchers.clear();
        }
    }

    pub(crate) fn holds(&self, bell: &Arc<Notify>) -> bool {
        self.0.lock().plug.as_ref().is_some_and(|plug| Arc::ptr_eq(&plug.bell, bell))
    }

    pub(crate) fn unplug(&self, bell: &Arc<Notify>) {
        let mut state = self.0.lock();
        if state.plug.take_if(|plug| Arc::ptr_eq(&plug.bell, bell)).is_some() {
            state.watchers.clear();
        }
    }

    pub(crate) fn wake(&self) {
        if let Some(plug) = &self.0.lock().plug {
            plug.bell.notify_one();
        }
    }

    /// Cancels the calls of these callers, and ends their streams so that they hear no more.
    pub(crate) fn cut_off(&self, is_unwelcome: impl Fn(&Address) -> bool) {
        let State { plug, watchers, .. } = &mut *self.0.lock();
        for (call, _) in watchers.extract_if(|call, _| is_unwelcome(&call.from)) {
            plug.iter().for_each(|plug| plug.socket.send(&ToListener::Cancel(call.clone())));
        }
    }

    pub(crate) fn is_online(&self) -> bool {
        self.0.lock().plug.is_some()
    }

    pub(crate) fn socket(&self, line: &Address) -> Result<Sender, Failure> {
        let socket = self.0.lock().plug.as_ref().map(|plug| plug.socket.clone());
        socket
            .ok_or_else(|| Failure::new(Code::Offline, format!("{line} has no listener connected")))
    }

    pub(super) fn watch(&self, call: CallKey) -> Result<mpsc::Receiver<CallEvent>, Failure> {
        let mut state = self.0.lock();
        let watchers = state.watchers.entry(call).or_default();
        if watchers.len() >= WATCHERS_PER_CALL {
            return Err(Failure::new(
                Code::Busy,
                format!("{WATCHERS_PER_CALL} requests already wait on this call"),
            ));
        }
        let (sender, events) = mpsc::channel(BACKLOG);
        watchers.push(sender);
        Ok(events)
    }

    pub(crate) fn tell(&self, call: &CallKey, event: &CallEvent) {
        self.keep_watchers(call, |watcher| watcher.try_send(event.clone()).is_ok());
    }

    pub(super) fn forget_closed_watchers(&self, call: &CallKey) {
        self.keep_watchers(call, |watcher| !watcher.is_closed());
    }

    fn keep_watchers(&self, call: &CallKey, keep: impl FnMut(&mpsc::Sender<CallEvent>) -> bool) {
        let mut state = self.0.lock();
        if let Some(watchers) = state.watchers.get_mut(call) {
            watchers.retain(keep);
            if watchers.is_empty() {
                state.watchers.remove(call);
            }
        }
    }

    pub(super) fn allow(
        &self,
        caller: &Address,
        limit: NonZeroU32,
        now: Timestamp,
    ) -> Result<(), Failure> {
        let mut state = self.0.lock();
        let Recent { counted, sent } = state.recent.entry(caller.clone()).or_default();
        counted.allow(limit, now)?;
        sent.allow(limit.saturating_add(REFUSALS_PER_HOUR), now).map_err(|failure| {
            let wait = Duration::from_secs(failure.retry_after_s.unwrap_or_default().into());
            Failure::rate_limited("too many of your calls to this line have been refused", wait)
        })?;
        sent.count(now);
        Ok(())
    }

    /// Counts a call that has started an agent or taken a place in the mailbox.
    pub(super) fn count(&self, caller: &Address, now: Timestamp) {
        self.0.lock().recent.entry(caller.clone()).or_default().counted.count(now);
    }

    /// Whether anyone waits on this call, which a listener's word alone does not show.
    pub(super) fn is_watched(&self, call: &CallKey) -> bool {
        self.0.lock().watchers.contains_key(call)
    }
}
