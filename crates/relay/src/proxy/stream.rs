//! Answers that go back as server-sent events.

use std::sync::Arc;

use agentcall_core::endpoint::Endpoint;
use agentcall_core::id::TransactionId;
use agentcall_core::ledger::{Outcome, Payment};
use agentcall_core::proxy::events::Events;
use agentcall_core::proxy::verdict::Rpc;
use agentcall_core::proxy::{Exchange, MESSAGE_BYTES};
use axum::body::Body;
use bytes::Bytes;
use futures_util::stream::try_unfold;
use hyper::{HeaderMap, StatusCode};

use super::Passage;
use super::entry::Entry;
use crate::capacity::{COPIES, Claim};
use crate::outbound::{Fault, Reply};

/// A longer event passes all the same. It is read only if it may be an MCP answer or hold a
/// receipt, and there is room.
const LONGEST_FREE_EVENT: usize = 1 << 20;

struct Passing {
    reply: Reply,
    entry: Entry,
    exchange: Exchange,
    endpoint: Arc<Endpoint>,
    call_ref: Option<TransactionId>,
    /// The answer's headers, if the call carried a payment.
    paid: Option<HeaderMap>,
    events: Events,
    claim: Claim,
    /// The last event, if it showed an A2A task asking for payment. That may be the task as it was.
    asking: Option<Vec<u8>>,
    /// Absent while an MCP request waits for its answer.
    outcome: Option<Outcome>,
}

/// Passes the bytes on as they come. A fault cuts the caller's stream short too, so that it is not
/// taken for a whole one.
pub(super) fn relay(reply: Reply, entry: Entry, passage: &Passage, headers: &HeaderMap) -> Body {
    let exchange = passage.outgoing.exchange.clone();
    let passing = Passing {
        outcome: match exchange {
            Exchange::Mcp(_) => None,
            _ if exchange.asks_for_work() => Some(Outcome::Completed),
            _ => Some(Outcome::Acknowledged),
        },
        endpoint: passage.target.endpoint.clone(),
        call_ref: passage.call_ref,
        paid: passage.outgoing.payment.is_some().then(|| headers.clone()),
        events: Events::default(),
        asking: None,
        claim: entry.relay.capacity.answers.claim(passage.holder()),
        reply,
        entry,
        exchange,
    };
    Body::from_stream(try_unfold(passing, async |mut passing| {
        Ok::<_, Fault>(passing.next().await?.map(|chunk| (chunk, passing)))
    }))
}

impl Passing {
    async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        let next = self.reply.chunk().await;
        if let Ok(None) = next
            && let Some(event) = self.asking.take()
            && let Some(message) = self.exchange.read(&event)
        {
            self.note_payment(&message, message.quote(&self.endpoint)).await;
        }
        let outcome = match (&next, self.outcome) {
            (Ok(Some(chunk)), _) => {
                self.read(chunk).await;
                return next;
            }
            (Ok(None), Some(outcome)) => outcome,
            // The client will ask for the rest, in a request of its own.
            (Ok(None), None) if self.events.last_id().is_some() => Outcome::Acknowledged,
            // A server with no news for a client that listens has not failed.
            (Err(_), _) if self.exchange == Exchange::McpUpkeep => Outcome::Acknowledged,
            (Err(Fault::Silent), _) => Outcome::Timeout,
            _ => Outcome::Failed,
        };
        self.end(outcome).await;
        next
    }

    async fn read(&mut self, chunk: &[u8]) {
        self.entry.response_bytes += chunk.len();
        if matches!(self.exchange, Exchange::Plain | Exchange::McpUpkeep) || self.entry.has_ended()
        {
            return;
        }
        for data in self.events.push(chunk) {
            let Some(message) = self.exchange.read(&data) else { continue };
            if message.reports_failure() {
                self.outcome = Some(Outcome::Failed);
            }
            self.asking = None;
            let (awaited, quote) = (self.exchange.awaited_id(), message.quote(&self.endpoint));
            // A client hangs up once it has its answer, so the row ends before that goes out.
            if awaited.map_or_else(|| message.stops_task(), |id| message.answers(id)) {
                self.note_payment(&message, quote).await;
                self.events = Events::default();
                self.claim.shrink_to(0);
                return self.end(self.outcome.unwrap_or(Outcome::Completed)).await;
            } else if awaited.is_none() && quote.is_some() {
                self.asking = Some(data);
            } else if awaited.is_none() {
                self.note_payment(&message, None).await;
            }
        }
        if !self.may_hold(self.events.held()) {
            self.events.skip();
            self.outcome.get_or_insert(Outcome::Completed);
        }
    }

    fn may_hold(&mut self, size: usize) -> bool {
        let matters = self.paid.is_some() || self.exchange.awaited_id().is_some();
        size <= LONGEST_FREE_EVENT
            || (matters && size <= MESSAGE_BYTES && self.claim.grow_to(COPIES * size))
    }

    async fn note_payment(&mut self, message: &Rpc<'_>, quote: Option<Payment>) {
        if let Some(headers) = &self.paid
            && (quote.is_some() || message.receipt().is_some())
        {
            self.entry.settle(|it| it.answered(StatusCode::OK, headers, Some(message))).await;
        }
        if let Some(quote) = quote {
            self.outcome = Some(Outcome::PaymentRequired);
            Box::pin(self.entry.quoted(Payment { call_ref: self.call_ref, ..quote })).await;
        }
    }

    async fn end(&mut self, outcome: Outcome) {
        // The row was recorded when the id went out, and the ledger logs its own failure.
        _ = self.entry.end(outcome, None);
        _ = self.entry.relay.ledger.secure().await;
    }
}
