//! Letters from one node to another. Each arrives once and in order, unless its node is given up
//! for dead.

use agentcall_core::agent::AgentId;
use agentcall_core::id::NodeId;
use agentcall_core::name::Address;
use agentcall_core::wire::{self, CallEvent};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Node, Nudge, POLL, attempt, persist};
use crate::Relay;
use crate::calls::Ask;
use crate::error::Result;

/// A `watch` names one caller's wait on a listener that another node holds.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Letter {
    Ask(Box<Ask>),
    /// The caller has gone.
    Leave {
        watch: u64,
    },
    Event {
        watch: u64,
        event: CallEvent,
    },
    /// The caller must ask again.
    HangUp {
        watch: u64,
    },
    /// A socket on the sender's node has taken the line from this one.
    Replaced {
        line: Address,
        socket: i64,
    },
    /// These agents' figures have changed.
    Observed(Vec<AgentId>),
}

impl Node {
    /// False if there is no such node.
    pub(crate) async fn post(&self, to: NodeId, letter: &Letter) -> Result<bool> {
        let is_posted = self.store.read().await?.post_letter(to, &wire::encode(letter)).await?;
        self.bus.send(Some(to), &Nudge::Letters);
        Ok(is_posted)
    }

    /// Tries until the database answers, so the letter must be one that can come twice.
    pub(crate) async fn post_surely(&self, to: NodeId, letter: &Letter) {
        persist(|| self.post(to, letter)).await;
    }
}

impl Relay {
    pub(super) async fn read_letters(&self, node: &Node) {
        loop {
            match attempt(self.open_letters(node)).await {
                Some(read) if !read.is_empty() => {
                    persist(async || Ok(self.store.read().await?.discard_letters(&read).await?))
                        .await;
                }
                _ => _ = timeout(POLL, node.mail.notified()).await,
            }
        }
    }

    async fn open_letters(&self, node: &Node) -> Result<Vec<i64>> {
        let (read, bodies): (Vec<_>, Vec<_>) =
            self.store.read().await?.letters_to(node.id()).await?.into_iter().unzip();
        let letters = Vec::from_iter(bodies.into_iter().flat_map(|body| wire::decode(&body)));
        // An ask is a request, and is judged on all that was committed before it.
        if letters.iter().any(|letter| matches!(letter, Letter::Ask(_))) {
            node.catch_up().await?;
        }
        for letter in letters {
            match letter {
                Letter::Ask(ask) => self.serve_ask(node, *ask),
                Letter::Leave { watch } => node.crossings.stop_serving(watch),
                Letter::Event { watch, event } => node.crossings.pass(watch, event),
                Letter::HangUp { watch } => node.crossings.hang_up(watch),
                Letter::Replaced { line, socket } => {
                    let jack = self.switchboard.jack(&line);
                    tokio::spawn(async move { jack.give_way(socket).await });
                }
                Letter::Observed(agents) => self.ledger.observe(&agents),
            }
        }
        Ok(read)
    }
}
