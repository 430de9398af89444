//! `/call`: a message from an agent, and its target's answer wrapped in JSON.

use agentcall_core::access::Requester;
use agentcall_core::proxy::headers::{self, EVENTS, JSON};
use agentcall_core::proxy::{CallRequest, MESSAGE_BYTES, Outgoing};
use hyper::HeaderMap;
use hyper::header::ACCEPT;

use super::{Answer, Passage, Target};
use crate::Relay;
use crate::error::{Error, Result};
use crate::ops::require_agent;

impl Relay {
    /// `headers` are the request's own, of which only payments and those of A2A and MCP go on.
    pub(crate) async fn proxy_call(
        &self,
        requester: &Requester,
        request: CallRequest<'_>,
        headers: &HeaderMap,
    ) -> Result<Answer> {
        let caller = require_agent(requester, request.caller_agent_id.as_deref())?;
        let target = Target::new(self.visible_agent(requester, &request.agent_id)?)?;
        request.message_protocol.map_or(Ok(()), |claimed| target.require_protocol(claimed))?;
        if request.message.get().len() > MESSAGE_BYTES {
            return Err(Error::too_large("`message`", MESSAGE_BYTES));
        }

        let stamp = self.stamp();
        let outgoing = match Outgoing::for_call(
            &target.endpoint,
            request.message,
            request.method,
            &stamp.text,
        ) {
            Ok(outgoing) => outgoing,
            Err(withheld) => return withheld.try_into(),
        };
        target.permit(requester, &outgoing)?;
        let accept = headers.get(ACCEPT);
        let streams =
            outgoing.streams || (headers::names(accept, &EVENTS) && !headers::names(accept, &JSON));
        let passage = Passage {
            stamp,
            caller: Some(caller.clone()),
            target,
            outgoing,
            named: request
                .forwarded_headers
                .map(headers::named_in)
                .transpose()?
                .unwrap_or_default(),
            call_ref: None,
            streams,
            reminds: true,
            completes_handshake: true,
        };
        Ok(self.forward(passage, headers).await?.wrapped(&self.public_url))
    }
}
