//! Which listeners are connected to this node, and which callers wait on them.
//!
//! None of this outlives a connection: when a listener's socket goes, its callers' streams end and
//! they ask again.

use std::collections::HashMap;
use std::sync::Arc;

use agentcall_core::agent::AgentId;
use agentcall_core::failure::{Code, Failure};
use agentcall_core::id::CallKey;
use agentcall_core::name::Address;
use agentcall_core::wire::{CallEvent, ToListener};
use agentcall_host::socket::Sender;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

/// Events that a slow caller may fall behind by before its stream is ended.
const BACKLOG: usize = 512;
const WATCHERS_PER_CALL: usize = 16;

#[derive(Default)]
pub(crate) struct Switchboard(Mutex<HashMap<AgentId, Arc<Jack>>>);

/// One line's place on the board.
#[derive(Default)]
pub(crate) struct Jack {
    state: Mutex<State>,
    /// Held while the database is told of a new socket, so that it and the plug agree on the last.
    pub(super) claiming: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    plug: Option<Plug>,
    watchers: HashMap<CallKey, Vec<mpsc::Sender<CallEvent>>>,
}

struct Plug {
    id: i64,
    socket: Sender,
    /// Tells the session to look again at its key, its place and the queue.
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

    /// Lets every listener and caller go. They come back by themselves.
    pub(crate) fn clear(&self) {
        self.0.lock().values().for_each(|jack| jack.state.lock().release());
    }

    pub(crate) fn forget_idle(&self) {
        self.0.lock().retain(|_, jack| Arc::strong_count(jack) > 1);
    }
}

impl State {
    fn holds(&self, socket: i64) -> bool {
        self.plug.as_ref().is_some_and(|plug| plug.id == socket)
    }

    fn release(&mut self) {
        self.plug.take().iter().for_each(|plug| plug.bell.notify_one());
        self.watchers.clear();
    }

    fn replace(&mut self) {
        if let Some(old) = &self.plug {
            old.socket.send(&ToListener::Replaced);
            self.release();
        }
    }
}

impl Jack {
    /// A new socket replaces the old.
    pub(super) fn plug_in(&self, id: i64, socket: Sender, bell: Arc<Notify>) {
        let mut state = self.state.lock();
        state.replace();
        socket.send(&ToListener::Ready);
        state.plug = Some(Plug { id, socket, bell });
    }

    /// A socket on another node has replaced this one.
    pub(crate) async fn give_way(&self, socket: i64) {
        let _claimed = self.claiming.lock().await;
        let mut state = self.state.lock();
        if state.holds(socket) {
            state.replace();
        }
    }

    pub(super) fn holds(&self, socket: i64) -> bool {
        self.state.lock().holds(socket)
    }

    pub(super) fn unplug(&self, socket: i64) {
        let mut state = self.state.lock();
        if state.holds(socket) {
            state.release();
        }
    }

    pub(crate) fn wake(&self) {
        if let Some(plug) = &self.state.lock().plug {
            plug.bell.notify_one();
        }
    }

    /// Cancels the calls of these callers, and ends their streams so that they hear no more.
    pub(crate) fn cut_off(&self, is_unwelcome: impl Fn(&Address) -> bool) {
        let State { plug, watchers, .. } = &mut *self.state.lock();
        for (call, _) in watchers.extract_if(|call, _| is_unwelcome(&call.from)) {
            plug.iter().for_each(|plug| plug.socket.send(&ToListener::Cancel(call.clone())));
        }
    }

    pub(crate) fn socket(&self) -> Option<Sender> {
        self.state.lock().plug.as_ref().map(|plug| plug.socket.clone())
    }

    pub(super) fn watch(&self, call: CallKey) -> Result<mpsc::Receiver<CallEvent>, Failure> {
        let mut state = self.state.lock();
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
        let mut state = self.state.lock();
        if let Some(watchers) = state.watchers.get_mut(call) {
            watchers.retain(keep);
            if watchers.is_empty() {
                state.watchers.remove(call);
            }
        }
    }

    /// Whether anyone waits on this call, which a listener's word alone does not show.
    pub(crate) fn is_watched(&self, call: &CallKey) -> bool {
        self.state.lock().watchers.contains_key(call)
    }
}
