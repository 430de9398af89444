//! How an endpoint agent gets a bearer key: from a link that works once, or by signing for it.

use std::time::Duration;

use agentcall_core::access::{Rejected, Requester};
use agentcall_core::agent::{Agent, AgentId};
use agentcall_core::audit::Action;
use agentcall_core::credential::{KeyHash, Purpose, Secret};
use agentcall_core::failure::Failure;
use agentcall_core::registry::Handover;
use agentcall_core::time::Timestamp;
use agentcall_host::random;

use super::auth::require_key;
use super::endpoints::not_yours;
use crate::Relay;
use crate::change::Change;
use crate::error::{Error, Result};

const LINK_LASTS: Duration = Duration::from_hours(24);
const BETWEEN_LINKS: Duration = Duration::from_mins(1);

impl Relay {
    pub(crate) async fn rotate_endpoint(
        &self,
        requester: &Requester,
        id: &str,
    ) -> Result<Handover> {
        if matches!(requester.rejected, Some(Rejected::Signature(_))) {
            require_key(requester)?;
        } else if requester.is_anonymous() {
            // The Aidress SDK would take a 401 from this route for a success.
            return Err(not_yours(id));
        }
        let (agent, actor) = self.own_endpoint(requester, id)?;
        let mut change = self.change().await?;
        let (held, endpoint) = change.endpoint(requester, &agent).await?;
        if requester.signed && requester.agent().is_some_and(|own| own.id == held.id) {
            return change.hand_over(held).await;
        }
        if !actor.owns(&held) && !endpoint.has_contact() {
            return Err(Error::bad_request(format!(
                "{id} has no contact_email, so its bearer key cannot ask for the next; sign the \
                 request, or send the org's key"
            )));
        }
        let wait = change.tx.claim_renews_at(&held.id).await?.map(|at| at.since(change.now));
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            return Err(Failure::rate_limited("an agent gets one link a minute", wait).into());
        }
        let handover = self.open_claim(change.now + BETWEEN_LINKS, &mut change, &held.id).await?;
        change.commit().await?;
        Ok(handover)
    }

    pub(crate) async fn claim(&self, token: &str) -> Result<Handover> {
        let mut change = self.change().await?;
        let agent = match change.tx.claimant(KeyHash::of(token), change.now).await? {
            Some(id) => change.tx.agent(&id).await?,
            None => None,
        };
        let why =
            "this link is unknown, used or over 24 hours old; ask for another with POST /rotate";
        change.hand_over(agent.ok_or_else(|| Error::bad_request(why))?).await
    }

    pub(super) async fn open_claim(
        &self,
        renew_at: Timestamp,
        change: &mut Change,
        id: &AgentId,
    ) -> Result<Handover> {
        let token = Secret::new(Purpose::Claim, random());
        change.tx.open_claim(id, token.hash(), change.now + LINK_LASTS, renew_at).await?;
        let link = format!("{}/rotate?token={}", self.public_url, token.expose());
        Ok(Handover::pending_claim(id, link.into()))
    }
}

impl Change {
    /// Gives the agent a new key, which ends its old one and any open link.
    async fn hand_over(mut self, agent: Agent) -> Result<Handover> {
        let (id, key) = (agent.id.clone(), Secret::new(Purpose::Agent, random()));
        self.tx.close_claim(&id).await?;
        let agent = Agent { key: Some(key.hash()), ..agent };
        self.record(id.as_str(), Action::KeyRotated, agent).await?;
        self.commit().await?;
        Ok(Handover::rotated(&id, key))
    }
}
