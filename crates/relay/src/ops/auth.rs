use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use agentcall_core::access::Principal;
use agentcall_core::agent::{Agent, AgentId, Line};
use agentcall_core::credential::KeyHash;
use agentcall_core::name::Org;

use crate::Relay;
use crate::change::Change;
use crate::error::{Error, Result};

/// A line, and the key that it proved itself with.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) id: AgentId,
    pub(crate) key: KeyHash,
    line: Arc<Line>,
}

impl Deref for Caller {
    type Target = Line;

    fn deref(&self) -> &Line {
        &self.line
    }
}

impl TryFrom<Principal> for Caller {
    type Error = Error;

    fn try_from(principal: Principal) -> Result<Self> {
        if let Principal::Agent(agent) = &principal
            && let (Some(line), Some(key)) = (agent.line(), agent.key)
        {
            return Ok(Self { id: agent.id.clone(), key, line: line.clone() });
        }
        Err(Error::Forbidden("this takes a line's key".to_owned()))
    }
}

impl Relay {
    /// Only failures count against the client's address, so a noisy neighbour locks nobody out.
    pub(crate) fn authenticate(&self, bearer: Option<&str>, client: IpAddr) -> Result<Principal> {
        let principal = bearer.map(KeyHash::of).and_then(|key| {
            let operator = || (key == self.admin_key).then_some(Principal::Operator);
            self.directory.with_key(key).map(Principal::Agent).or_else(operator)
        });
        principal.ok_or_else(|| {
            self.limits
                .failed_logins
                .take(&client)
                .map_or_else(Error::from, |()| Error::unauthorized())
        })
    }
}

impl Change {
    /// The caller's row, unless its key was revoked while the request waited its turn.
    pub(crate) async fn own_row(&mut self, caller: &Caller) -> Result<(Agent, Line)> {
        let agent = self.tx.agent(&caller.id).await?.filter(|agent| agent.key == Some(caller.key));
        let line = agent.as_ref().and_then(Agent::line).map(|line| Line::clone(line));
        agent.zip(line).ok_or_else(Error::unauthorized)
    }
}

pub(super) fn require_admin(principal: &Principal, org: &Org) -> Result<()> {
    if principal.administers(org) {
        return Ok(());
    }
    Err(Error::Forbidden(format!("only an admin of {org} can do that; ask one")))
}
