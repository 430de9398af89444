//! Sends a request on, reads its answer, and records both.

use std::net::Ipv4Addr;
use std::time::Duration;

use agentcall_core::credential::KeyHash;
use agentcall_core::endpoint::Protocol;
use agentcall_core::ledger::{Outcome, Payment, Review, Row, Settlement};
use agentcall_core::proxy::headers::{self, CALLER, EVENTS, MCP_SESSION, TRANSACTION};
use agentcall_core::proxy::{Exchange, MESSAGE_BYTES, payment};
use agentcall_core::serving::shares::Holder;
use agentcall_core::trust::review::Terms;
use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::response;
use hyper::{HeaderMap, Request, Response};

use super::answer::{Content, Forwarded};
use super::entry::Entry;
use super::{Passage, stream};
use crate::Relay;
use crate::error::{Error, Result};
use crate::outbound::{Fault, Reply};

/// For an answer that is read whole. A stream lasts as long as both ends keep it going.
const LONGEST_ANSWER: Duration = Duration::from_hours(1);

impl Relay {
    pub(super) async fn forward(
        &self,
        mut passage: Box<Passage>,
        own: &HeaderMap,
    ) -> Result<Forwarded> {
        self.address(&mut passage, own).await?;
        let is_paid = passage.outgoing.payment.is_some();
        let forwarded = if !is_paid {
            self.exchange(passage).await
        } else {
            // What became of a payment is worth learning even if the payer hangs up.
            let relay = self.clone();
            let paid = self.drain.wait_for(async move { relay.exchange(passage).await });
            tokio::spawn(paid).await.ok().flatten().ok_or(Error::Unlogged)?
        };
        // A paid call's row was committed before it left, so its answer is never withheld.
        if matches!(forwarded, Ok(_) | Err(Error::Target { .. }))
            && self.ledger.secure().await.is_err()
            && !is_paid
        {
            return Err(Error::Unlogged);
        }
        forwarded
    }

    /// Gives the request its headers. The caller's `own` go on only where they are named here.
    async fn address(&self, passage: &mut Passage, own: &HeaderMap) -> Result<()> {
        let Passage { stamp, caller, target, outgoing, named, call_ref, .. } = passage;
        let sent = &mut outgoing.headers;
        for (name, value) in own.iter().filter(|(name, _)| headers::is_trace(name)) {
            sent.append(name, value.clone());
        }
        let protocol = own.iter().filter(|(name, _)| headers::is_protocol(name));
        let protocol = protocol.map(|(name, value)| (name.clone(), value.clone()));
        for (name, value) in protocol.chain(named.drain(..)) {
            if !self.is_own_key(&value) {
                sent.insert(name, value);
            }
        }
        if let Some(caller) = caller {
            for (name, value) in self.upstream_headers(&target.agent)? {
                sent.insert(name, value);
            }
            sent.insert(CALLER, caller.id.as_str().parse().expect("an id is ASCII"));
        }
        sent.insert(TRANSACTION, stamp.header());
        if target.endpoint.message_protocol == Protocol::Mcp
            && let Some(session) = own.get(MCP_SESSION).filter(|session| !session.is_empty())
        {
            Box::pin(self.require_session(caller.as_deref(), &target.agent, session)).await?;
            sent.insert(MCP_SESSION, session.clone());
        }
        let offered = payment::pass_on(own, sent).or(outgoing.payment.take().map(|it| *it));
        outgoing.payment = offered.map(|offered| {
            Box::new(Payment { call_ref: *call_ref, ..offered.checked_against(&target.endpoint) })
        });
        Ok(())
    }

    /// Whether a header holds a key to this relay, which a caller may name by mistake.
    fn is_own_key(&self, value: &HeaderValue) -> bool {
        let key =
            KeyHash::of(value.to_str().unwrap_or_default().rsplit(' ').next().unwrap_or_default());
        key == self.admin_key || self.directory.holder(key).is_some()
    }

    async fn exchange(&self, mut passage: Box<Passage>) -> Result<Forwarded> {
        let mut entry = Entry::begin(self, passage.row()).await?;
        let opens_session = matches!(passage.outgoing.exchange, Exchange::McpOpening(_));
        let completes_handshake = opens_session && passage.completes_handshake;
        // An MCP request may need another after it, in the same session and with the same credentials.
        let is_mcp_request = passage.outgoing.exchange.awaited_id().is_some();
        let mut sent = is_mcp_request.then(|| Box::new(passage.outgoing.headers.clone()));
        let (head, reply) = match self.send(&mut passage).await {
            Ok(response) => response.into_parts(),
            Err(fault) => return Err(passage.give_up(&mut entry, fault).await),
        };
        entry.status = Some(head.status);
        if opens_session
            && head.status.is_success()
            && let Some(session) = head.headers.get(MCP_SESSION)
        {
            Box::pin(self.open_session(&passage, session)).await?;
            sent.iter_mut().for_each(|sent| _ = sent.insert(MCP_SESSION, session.clone()));
        }
        let has_events =
            head.status.is_success() && headers::names(head.headers.get(CONTENT_TYPE), &EVENTS);
        if has_events && passage.streams && !completes_handshake {
            let (review, terms) = self.review_of(&passage, Outcome::Completed);
            entry.open(review).await?;
            entry.settle(|payment| payment.answered(head.status, &head.headers, None)).await;
            let is_transaction =
                passage.outgoing.exchange.asks_for_work() || entry.payment().is_some();
            let content = Content::Stream(stream::relay(reply, entry, &passage, &head.headers));
            let (claim, quote) = (None, None);
            return Ok(Forwarded { passage, head, content, claim, terms, quote, is_transaction });
        }

        let mut claim = self.capacity.answers.claim(passage.holder());
        let folds = has_events && is_mcp_request;
        let whole = async {
            match sent.as_deref().filter(|_| folds) {
                Some(sent) => Box::pin(self.fold(&passage, sent, reply, &mut claim)).await,
                None => reply.within(MESSAGE_BYTES, Some(&mut claim)).await,
            }
        };
        let body = tokio::select! {
            biased;
            body = whole => body,
            () = self.clock.sleep_until(passage.stamp.at + LONGEST_ANSWER) => Err(Fault::Slow(LONGEST_ANSWER)),
        };
        let body = match body {
            Ok(body) => body,
            Err(fault) => {
                entry.settle(|payment| payment.answered(head.status, &head.headers, None)).await;
                return Err(passage.give_up(&mut entry, fault).await);
            }
        };
        let mut head = head;
        if folds {
            head.headers.insert(CONTENT_TYPE, headers::JSON);
        }
        let (mut forwarded, outcome) =
            self.conclude(passage, &mut entry, head, body.clone()).await?;
        if let Some(sent) = sent.filter(|_| completes_handshake && outcome == Outcome::Acknowledged)
        {
            Box::pin(self.complete_handshake(&forwarded.passage.target, *sent, &body)).await;
        }
        forwarded.claim = Some(claim);
        Ok(forwarded)
    }

    async fn send(&self, passage: &mut Passage) -> std::result::Result<Response<Reply>, Fault> {
        let Passage { target, outgoing, .. } = passage;
        let mut request = Request::new(std::mem::take(&mut outgoing.body));
        *request.method_mut() = outgoing.method.clone();
        *request.headers_mut() = std::mem::take(&mut outgoing.headers);
        self.outbound.send(&outgoing.url(target.url()), target.reach(), request).await
    }

    /// Judges an answer that has been read whole, and ends its row.
    async fn conclude(
        &self,
        passage: Box<Passage>,
        entry: &mut Entry,
        head: response::Parts,
        body: Bytes,
    ) -> Result<(Forwarded, Outcome)> {
        let (exchange, endpoint) = (&passage.outgoing.exchange, &passage.target.endpoint);
        let rpc = exchange.read(&body);
        let mut outcome = exchange.outcome(head.status, rpc.as_ref());
        let quote = rpc.as_ref().and_then(|rpc| rpc.quote(endpoint)).map(Box::new).or_else(|| {
            let quote = || Box::new(payment::quoted(endpoint, &head.headers, &body));
            (outcome == Outcome::PaymentRequired).then(quote)
        });
        if quote.is_some() {
            outcome = Outcome::PaymentRequired;
        }

        entry.settle(|payment| payment.answered(head.status, &head.headers, rpc.as_ref())).await;
        let is_transaction =
            exchange.asks_for_work() || quote.is_some() || entry.payment().is_some();
        let quote = quote.filter(|_| entry.payment().is_none());
        if let Some(quote) = &quote {
            *entry.payment() =
                Some(Box::new(Payment { call_ref: passage.call_ref, ..Payment::clone(quote) }));
        }
        let (review, terms) = self.review_of(&passage, outcome);
        entry.response_bytes = body.len();
        entry.end_in_company(outcome, review).await?;
        let content = Content::Whole { is_json: rpc.is_some(), body };
        Ok((
            Forwarded { passage, head, content, claim: None, terms, quote, is_transaction },
            outcome,
        ))
    }

    fn review_of(&self, passage: &Passage, outcome: Outcome) -> (Review, Option<Terms>) {
        let Some(caller) = &passage.caller else { return (Review::Barred, None) };
        // Whoever is lent a call_ref must not choose which call its caller reviews.
        if passage.call_ref.is_some() && passage.outgoing.payment.is_none() {
            return (Review::Barred, None);
        }
        let terms = self.review_terms(caller, &passage.target.agent, passage.stamp.at);
        let (review, terms) = terms.after(outcome, passage.outgoing.asks(), passage.reminds);
        (review, Some(terms))
    }
}

impl Passage {
    pub(super) fn holder(&self) -> Holder {
        // Wallets that have no key are not told apart.
        let wallet = Holder::Stranger(Ipv4Addr::UNSPECIFIED.into());
        self.caller.as_ref().map_or(wallet, |caller| Holder::Agent(caller.id.clone()))
    }

    fn row(&mut self) -> Row {
        let caller = self.caller.as_deref();
        Row {
            id: self.stamp.id,
            at: self.stamp.at,
            caller: caller.map(|caller| caller.id.clone()),
            caller_org: caller.and_then(|caller| caller.org.clone()),
            callee: self.target.agent.id.clone(),
            callee_org: self.target.agent.org.clone(),
            protocol: self.target.endpoint.message_protocol.into(),
            method: Some(std::mem::take(&mut self.outgoing.label)),
            request_bytes: self.outgoing.body.len(),
            review: Review::Barred,
            score: None,
            payment: self.outgoing.payment.clone(),
            end: None,
        }
    }

    /// Ends the row of a call that got no usable answer, and says what the caller can do.
    async fn give_up(&self, entry: &mut Entry, fault: Fault) -> Error {
        let (outcome, status) = match fault {
            Fault::Silent | Fault::Slow(_) => (Outcome::Timeout, 504),
            // It must not count against the target.
            Fault::NoRoom => (Outcome::Canceled, 502),
            _ if fault.may_have_run() => (Outcome::Failed, 502),
            _ => (Outcome::Unreachable, 502),
        };
        let (review, advice) = if fault.may_have_run() {
            let is_work = self.caller.is_some() && self.outgoing.exchange.asks_for_work();
            let review = if is_work { Review::Optional } else { Review::Barred };
            (review, "It may have acted on the request, which was not sent again")
        } else {
            entry.settle(|payment| payment.outcome = Settlement::Refused).await;
            (Review::Barred, "Nothing was sent; try again later, or tell its owner")
        };
        if let Err(unlogged) = entry.end(outcome, Some(review)) {
            return unlogged;
        }
        let detail = format!("{} gave no usable answer: {fault}. {advice}", self.target.agent.id);
        Error::Target { status, detail, transaction: self.stamp.id }
    }
}
