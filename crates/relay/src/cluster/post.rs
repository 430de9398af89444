//! Letters from one node to another. Each arrives once and in order, unless its node is given up
//! for dead.

use agentcall_core::agent::AgentId;
use agentcall_core::id::NodeId;
use agentcall_core::name::Address;
use agentcall_core::wire;
use axum::Router;
use bytes::Bytes;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::crossing::Part;
use super::{Answer, Node, Nudge, POLL, attempt, persist};
use crate::Relay;
use crate::calls::Ask;
use crate::error::Result;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Letter {
    Ask {
        from: NodeId,
        crossing: u64,
        errand: Errand,
    },
    /// The asker has gone.
    Leave {
        crossing: u64,
    },
    Part(Part),
    /// The answer ends early.
    HangUp {
        crossing: u64,
    },
    /// A socket on the sender's node has taken the line from this one.
    Replaced {
        line: Address,
        socket: i64,
    },
    /// These agents' figures have changed.
    Observed(Vec<AgentId>),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Errand {
    Call(Box<Ask>),
    /// An HTTP request, encrypted.
    Request(Bytes),
}

impl Node {
    /// False if there is no such node.
    pub(super) async fn post(&self, to: NodeId, letter: &Letter) -> Result<bool> {
        let is_posted = self.store.read().await?.post_letter(to, &wire::encode(letter)).await?;
        self.bus.send(Some(to), &Nudge::Letters);
        Ok(is_posted)
    }

    /// Tries until the database answers, so the letter must be one that can come twice.
    pub(super) async fn post_surely(&self, to: NodeId, letter: &Letter) {
        persist(|| self.post(to, letter)).await;
    }
}

impl Relay {
    pub(super) async fn read_letters(&self, node: &Node) {
        let router = crate::http::router(self.clone());
        loop {
            match attempt(self.open_letters(node, &router)).await {
                Some(read) if !read.is_empty() => {
                    persist(async || Ok(self.store.read().await?.discard_letters(&read).await?))
                        .await;
                }
                _ => _ = timeout(POLL, node.mail.notified()).await,
            }
        }
    }

    async fn open_letters(&self, node: &Node, router: &Router) -> Result<Vec<i64>> {
        let (read, bodies): (Vec<_>, Vec<_>) =
            self.store.read().await?.letters_to(node.id()).await?.into_iter().unzip();
        let letters = Vec::from_iter(bodies.into_iter().flat_map(|body| wire::decode(&body)));
        // An ask is judged on all that was committed before it. A caller may have left because it
        // was shut out, and its call is canceled only if it is still watched when that is learnt.
        if letters.iter().any(|it| matches!(it, Letter::Ask { .. } | Letter::Leave { .. })) {
            node.catch_up().await?;
        }
        for letter in letters {
            match letter {
                Letter::Ask { from, crossing, errand } => {
                    let answer = Answer { relay: self.clone(), to: from, crossing };
                    match errand {
                        Errand::Call(ask) => answer.serve(|it| self.serve_ask(*ask, it)),
                        // A stop waits for it. A call needs no such wait, since it can be asked after.
                        Errand::Request(sent) => answer.serve(|it| {
                            let served = self.clone().serve_tunnel(router.clone(), sent, it);
                            self.drain.wait_for(served).map(Option::flatten)
                        }),
                    }
                }
                Letter::Leave { crossing } => node.crossings.stop_serving(crossing),
                Letter::Part(part) => node.crossings.pass(part),
                Letter::HangUp { crossing } => node.crossings.hang_up(crossing),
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
