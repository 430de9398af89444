//! Answers that come as server-sent events.

use std::time::Duration;

use agentcall_core::ledger::Outcome;
use agentcall_core::name::excerpt;
use agentcall_core::proxy::events::Events;
use agentcall_core::proxy::verdict::Rpc;
use agentcall_core::proxy::{Exchange, MESSAGE_BYTES};
use axum::body::Body;
use bytes::Bytes;
use futures_util::stream::try_unfold;

use super::entry::Entry;
use crate::outbound::{Fault, Reply};

/// How long a stream that has given its answer gets to end, so that its connection can be kept.
const WIND_DOWN: Duration = Duration::from_secs(1);
/// A longer event passes all the same, but is not read for a failure.
const LONGEST_READ_EVENT: usize = 1 << 20;

struct Passing {
    reply: Reply,
    entry: Entry,
    /// Absent where events are not JSON-RPC.
    events: Option<Events>,
    outcome: Outcome,
}

/// Passes the bytes on as they come. A fault cuts the caller's stream short too, so that it is not
/// taken for a whole one.
pub(super) fn relay(reply: Reply, entry: Entry, exchange: Exchange) -> Body {
    let events = (exchange != Exchange::Plain).then(Events::default);
    let passing = Passing { reply, entry, events, outcome: Outcome::Completed };
    Body::from_stream(try_unfold(passing, async |mut passing| {
        Ok::<_, Fault>(passing.next().await?.map(|chunk| (chunk, passing)))
    }))
}

impl Passing {
    async fn next(&mut self) -> Result<Option<Bytes>, Fault> {
        let next = self.reply.chunk().await;
        let outcome = match &next {
            Ok(Some(chunk)) => {
                self.read(chunk);
                return next;
            }
            Ok(None) => self.outcome,
            Err(Fault::Silent) => Outcome::Timeout,
            Err(_) => Outcome::Failed,
        };
        // The row was recorded when the id went out, and the ledger logs its own failure.
        _ = self.entry.end(outcome, None);
        next
    }

    fn read(&mut self, chunk: &[u8]) {
        self.entry.response_bytes += chunk.len();
        let Some(events) = &mut self.events else { return };
        if events.push(chunk).iter().filter_map(|data| parse(data)).any(|it| it.reports_failure()) {
            self.outcome = Outcome::Failed;
        }
        if events.held() > LONGEST_READ_EVENT {
            *events = Events::default();
        }
    }
}

/// The event that answers the MCP request whose id has the text `id`.
pub(super) async fn fold(mut reply: Reply, id: &str) -> Result<Bytes, Fault> {
    let (mut events, mut read) = (Events::default(), 0);
    while let Some(chunk) = reply.chunk().await? {
        read += chunk.len();
        if read > MESSAGE_BYTES {
            return Err(Fault::TooLarge(MESSAGE_BYTES));
        }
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
