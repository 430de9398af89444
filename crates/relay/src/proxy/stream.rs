//! Answers that come as server-sent events.

use std::sync::Arc;
use std::time::Duration;

use agentcall_core::endpoint::Endpoint;
use agentcall_core::ledger::{Outcome, Payment};
use agentcall_core::name::excerpt;
use agentcall_core::proxy::events::Events;
use agentcall_core::proxy::verdict::Rpc;
use agentcall_core::proxy::{Exchange, MESSAGE_BYTES, payment};
use axum::body::Body;
use bytes::Bytes;
use futures_util::stream::try_unfold;
use hyper::{HeaderMap, StatusCode};

use super::Passage;
use super::entry::Entry;
use crate::capacity::Claim;
use crate::outbound::{Fault, Reply};

/// How long a stream that has given its answer gets to end, so that its connection can be kept.
const WIND_DOWN: Duration = Duration::from_secs(1);
/// A longer event passes all the same, but is not read for a failure.
const LONGEST_READ_EVENT: usize = 1 << 20;

struct Passing {
    reply: Reply,
    entry: Entry,
    exchange: Exchange,
    endpoint: Arc<Endpoint>,
    events: Events,
    outcome: Outcome,
}

/// Passes the bytes on as they come. A fault cuts the caller's stream short too, so that it is not
/// taken for a whole one.
pub(super) fn relay(reply: Reply, entry: Entry, passage: &Passage) -> Body {
    let (exchange, endpoint) = (passage.outgoing.exchange.clone(), passage.target.endpoint.clone());
    let outcome = if exchange.asks_for_work() { Outcome::Completed } else { Outcome::Acknowledged };
    let passing = Passing { reply, entry, exchange, endpoint, events: Events::default(), outcome };
    Body::from_stream(try_unfold(passing, async |mut passing| {
        Ok::<_, Fault>(passing.next().await?.map(|chunk| (chunk, passing)))
    }))
}

impl Passing {
    async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        let next = self.reply.chunk().await;
        let outcome = match &next {
            Ok(Some(chunk)) => {
                self.read(chunk).await;
                return next;
            }
            Ok(None) => self.outcome,
            // A server with no news for a client that listens has not failed.
            Err(_) if self.exchange == Exchange::McpUpkeep => Outcome::Acknowledged,
            Err(Fault::Silent) => Outcome::Timeout,
            Err(_) => Outcome::Failed,
        };
        self.end(outcome).await;
        next
    }

    async fn read(&mut self, chunk: &[u8]) {
        self.entry.response_bytes += chunk.len();
        if matches!(self.exchange, Exchange::Plain | Exchange::McpUpkeep) {
            return;
        }
        for data in self.events.push(chunk) {
            let Some(message) = self.exchange.read(&data) else { continue };
            if message.reports_failure() {
                self.outcome = Outcome::Failed;
            }
            if self.exchange.awaited_id().is_some_and(|id| message.answers(id)) {
                self.conclude(&message).await;
            }
        }
        if self.events.held() > LONGEST_READ_EVENT {
            self.events = Events::default();
        }
    }

    /// An MCP client hangs up once it has its answer, so the row ends before that goes out.
    async fn conclude(&mut self, answer: &Rpc<'_>) {
        if self.entry.has_ended() {
            return;
        }
        if let Some(receipt) = answer.receipt() {
            let (status, receipt) = (StatusCode::OK, Some(receipt.get()));
            self.entry.settle(|it| it.answered(status, &HeaderMap::new(), receipt)).await;
        }
        let terms = answer.tool_error().map(|error| error.get().as_bytes());
        let quote = terms.and_then(|terms| payment::quoted_in(&self.endpoint, terms));
        if quote.is_some() {
            self.outcome = Outcome::PaymentRequired;
            self.entry.settle(Payment::asked_again).await;
        }
        self.end(self.outcome).await;
    }

    async fn end(&mut self, outcome: Outcome) {
        // The row was recorded when the id went out, and the ledger logs its own failure.
        _ = self.entry.end(outcome, None);
        _ = self.entry.relay.ledger.secure().await;
    }
}

/// The event that answers the MCP request whose id has the text `id`.
pub(super) async fn fold(mut reply: Reply, id: &str, claim: &mut Claim) -> Result<Bytes, Fault> {
    let (mut events, mut read) = (Events::default(), 0);
    while let Some(chunk) = reply.chunk().await? {
        read += chunk.len();
        reply.make_room(read, MESSAGE_BYTES, Some(claim)).await?;
        for data in events.push(&chunk) {
            let Some(message) = parse(&data) else { continue };
            if let Some(method) = message.question() {
                return Err(Fault::Asks(excerpt(method)));
            }
            if message.answers(id) {
                tokio::spawn(tokio::time::timeout(WIND_DOWN, reply.collect(LONGEST_READ_EVENT)));
                return Ok(data.into());
            }
        }
    }
    Err(Fault::Unexpected("among the events that it sent"))
}

fn parse(data: &[u8]) -> Option<Rpc<'_>> {
    Rpc::parse(str::from_utf8(data).ok()?)
}
