//! Reviews that are owed: the reminder, the warnings and the penalty.

use std::collections::HashMap;

use agentcall_core::agent::{Agent, AgentId};
use agentcall_core::review::{Debt, Terms};
use agentcall_core::time::Timestamp;
use parking_lot::RwLock;

use crate::Relay;

/// Each caller's oldest owed review, once it is near its deadline.
#[derive(Default)]
pub(crate) struct Warnings(RwLock<HashMap<AgentId, Debt>>);

impl Relay {
    /// Answered from memory, since every proxied call asks.
    pub(crate) fn review_terms(&self, caller: &Agent, target: &Agent, now: Timestamp) -> Terms {
        Terms::new(caller, target, self.warnings.0.read().get(&caller.id).cloned(), now)
    }
}
