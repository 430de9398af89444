//! Carries the MCP tools' requests to a relay, with this machine's credentials.

use agentcall_core::credential::Secret;
use agentcall_core::http_signature::Keypair;
use agentcall_core::signing::Fixed;
use agentcall_host::{Clock, random};
use agentcall_mcp::{Gateway, Reply, Request};
use anyhow::Result;
use http::HeaderValue;
use http::request::Parts;

use crate::Api;

/// The first of `agent_key`, a session's key, `keypair` and `line` is who it acts as.
pub struct Remote {
    /// With no key of its own.
    pub relay: Api,
    pub agent_key: Option<Secret>,
    pub keypair: Option<Keypair>,
    /// A line's own way to that same relay.
    pub line: Option<Api>,
    pub org_key: Option<Secret>,
    pub clock: Clock,
}

impl Gateway for Remote {
    async fn send(&self, request: Request, _: Option<&Parts>) -> Result<Reply, String> {
        self.exchange(request).await.map_err(|error| format!("{error:#}"))
    }
}

impl Remote {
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
            (None, None, line) => line.as_ref().unwrap_or(&self.relay).clone(),
        };
        let (status, body) = api.exchange(method, &target, headers, body).await?;
        Ok(Reply { status: status.as_u16(), body: body.into() })
    }
}
