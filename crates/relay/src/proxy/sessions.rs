//! An MCP session belongs to the caller that opened it.
//!
//! A target sees every caller come from the relay, often with the same credential, so it can't
//! keep them apart itself.

use std::collections::HashMap;
use std::time::Duration;

use agentcall_core::agent::Agent;
use agentcall_core::proxy::Outgoing;
use agentcall_core::signing::Transcript;
use agentcall_core::time::Timestamp;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use parking_lot::RwLock;

use super::{Passage, Target};
use crate::Relay;
use crate::error::{Error, Result};

const LIFETIME: Duration = Duration::from_hours(30 * 24);
const MOST_REMEMBERED: usize = 100_000;
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);
const NOTICE_ANSWER_BYTES: usize = 64 << 10;

type Digest = [u8; 32];

/// The sessions that were used lately, and when each was opened. The database has them all.
#[derive(Default)]
pub(crate) struct Sessions(RwLock<HashMap<Digest, Timestamp>>);

impl Relay {
    /// Another caller's session gets the answer that tells a client to start again.
    pub(super) async fn require_session(
        &self,
        caller: Option<&Agent>,
        target: &Agent,
        session: &HeaderValue,
    ) -> Result<()> {
        let digest = digest(caller, target, session);
        let is_live = |opened_at: &Timestamp| self.clock.now() < *opened_at + LIFETIME;
        if self.sessions.0.read().get(&digest).is_some_and(is_live) {
            return Ok(());
        }
        let opened_at = self.store.read().await?.mcp_session_opened_at(&digest).await?;
        let Some(opened_at) = opened_at.filter(is_live) else {
            return Err(Error::NotFound(format!(
                "you have no such MCP session with {}; send `initialize` to open one",
                target.id
            )));
        };
        let mut recent = self.sessions.0.write();
        if recent.len() >= MOST_REMEMBERED {
            recent.clear();
        }
        recent.insert(digest, opened_at);
        Ok(())
    }

    /// Records whose session an answer to `initialize` opened.
    pub(super) async fn open_session(
        &self,
        passage: &Passage,
        session: &HeaderValue,
    ) -> Result<()> {
        let Passage { caller, target, stamp, .. } = passage;
        let mut tx = self.store.begin_alongside().await?;
        tx.forget_mcp_sessions(stamp.at - LIFETIME).await?;
        tx.add_mcp_session(&digest(caller.as_deref(), &target.agent, session), stamp.at).await?;
        Ok(tx.commit().await?)
    }

    /// Follows the `answer` to `initialize`, with the headers that were `sent` for it.
    pub(super) async fn complete_handshake(&self, target: &Target, sent: HeaderMap, answer: &[u8]) {
        let request = Outgoing::mcp_initialized(sent, answer);
        let notice = async {
            let answer = self.outbound.send(target.url(), target.reach(), request).await?;
            answer.into_body().collect(NOTICE_ANSWER_BYTES).await
        };
        // A server that minds the lack of it will say so to the caller's next request.
        _ = tokio::time::timeout(NOTICE_TIMEOUT, notice).await;
    }
}

fn digest(caller: Option<&Agent>, target: &Agent, session: &HeaderValue) -> Digest {
    let caller = caller.map_or("", |caller| caller.id.as_str());
    Transcript::new("mcp session").text(caller).text(&target.id).bytes(session).digest()
}
