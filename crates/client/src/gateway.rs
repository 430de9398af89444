//! Carries the MCP tools' requests to a relay, with this machine's credentials, and seals
//! their calls to lines.

use agentcall_core::credential::Secret;
use agentcall_core::http_signature::Keypair;
use agentcall_core::name::Address;
use agentcall_core::signing::Fixed;
use agentcall_host::{Clock, random};
use agentcall_mcp::{Action, Gateway, Reply, Request, Sealed};
use anyhow::{Context, Result, ensure};
use http::HeaderValue;
use http::request::Parts;
use serde_json::{Value, json};

use crate::{Api, CallError, Finish, JobStatus, Line, Options, Progress, Receipt};

/// The first of `agent_key`, a session's key, `keypair` and `line` is who it acts as.
pub struct Remote {
    /// With no key of its own.
    pub relay: Api,
    pub agent_key: Option<Secret>,
    pub keypair: Option<Keypair>,
    /// A line on that same relay.
    pub line: Option<Line>,
    pub org_key: Option<Secret>,
    pub clock: Clock,
}

impl Gateway for Remote {
    async fn send(&self, request: Request, _: Option<&Parts>) -> Result<Reply, String> {
        self.exchange(request).await.map_err(|error| format!("{error:#}"))
    }

    fn holds_line(&self) -> bool {
        self.acting_line().is_some()
    }

    async fn send_sealed(&self, sealed: Sealed) -> Result<Value, Value> {
        self.act(sealed).await.map_err(|error| match error.downcast_ref::<CallError>() {
            Some(error) => json!(Receipt::Error(error)),
            None => json!({ "detail": format!("{error:#}") }),
        })
    }
}

impl Remote {
    fn acting_line(&self) -> Option<&Line> {
        self.line.as_ref().filter(|_| self.agent_key.is_none() && self.keypair.is_none())
    }

    async fn act(&self, sealed: Sealed) -> Result<Value> {
        let Sealed { callee, action, session_key, progress, cancel } = sealed;
        let line = self.acting_line().filter(|_| session_key.is_none()).context(
            "only a line can call a line, and this server acts as none; run `agentcall setup`, \
             and start `agentcall mcp` with no agent key or keypair",
        )?;
        Ok(match action {
            Action::Call { caller, question } => {
                let own = &line.address;
                ensure!(
                    caller.parse().is_ok_and(|caller: Address| caller == *own),
                    "you act as {own}; pass that as caller_agent_id"
                );
                let mut written = 0;
                let tell = |step| {
                    _ = progress.send(match step {
                        Progress::Running(_) => format!("{callee} is answering"),
                        Progress::Reconnecting => format!("Reconnecting to {callee}"),
                        // Not the words themselves, which a notice could not mark as untrusted.
                        Progress::Piece(text) => {
                            written += text.chars().count();
                            format!("{callee} has written {written} characters")
                        }
                    });
                };
                let options = Options { cancel: cancel.clone(), ..Options::default() };
                let called = line.call(&callee, &question, options, tell).await?;
                // A client that cancelled reads no result, and may still want `get_job`.
                if matches!(called.finish, Finish::Reply(_)) && !cancel.is_cancelled() {
                    line.discard(called.id);
                }
                json!(called.receipt(&callee))
            }
            Action::ListJobs => JobStatus::page(&line.jobs(&callee).await?),
            Action::GetJob { id, wait } => {
                let job = cancel.run_until_cancelled(line.job(&callee, id, wait)).await;
                let (job, outcome) = job.context("the client stopped waiting")??;
                job.fetched(outcome.as_ref())
            }
            Action::CancelJob { id } => line.cancel_job(&callee, id).await?.task(),
        })
    }

    async fn exchange(&self, request: Request) -> Result<Reply> {
        let Request { method, target, mut headers, body, session_key } = request;
        if let Some(key) = &self.org_key {
            headers.insert("x-api-key", HeaderValue::from_str(key.expose())?);
        }
        let api = match (self.agent_key.clone().or(session_key), &self.keypair, &self.line) {
            (Some(key), _, _) => self.relay.with_key(key),
            (None, Some(keypair), _) => {
                let route = target.split('?').next().unwrap_or_default();
                let nonce = Fixed::<16>(random()).to_string();
                for (name, value) in
                    keypair.sign(method.as_str(), route, &body, &nonce, self.clock.now())
                {
                    headers.insert(name, value.try_into()?);
                }
                self.relay.clone()
            }
            (None, None, line) => line.as_ref().map_or(&self.relay, |line| &line.api).clone(),
        };
        let (status, body) = api.exchange(method, &target, headers, body).await?;
        Ok(Reply { status: status.as_u16(), body: body.into() })
    }
}
