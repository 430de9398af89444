//! Turns a caller's message into the HTTP request that its target takes.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use url::Url;

use super::headers::{A2A_VERSION, EVENTS, JSON};
use super::{Unfit, Withheld, mcp, payment, plain, schema};
use crate::a2a::{self, Content};
use crate::endpoint::{A2aVersion, Endpoint, HttpMethod, Protocol};
use crate::json;
use crate::ledger::Payment;
use crate::trust::review::Asked;

/// What translation may add to the length of a message.
const ENVELOPE_ROOM: usize = 256;
const LONGEST_LABEL: usize = 64;

#[derive(Debug)]
pub struct Outgoing {
    pub method: Method,
    /// Where it goes, if not to the target's usual URL.
    pub at: Option<Url>,
    /// Added to the endpoint's own.
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub exchange: Exchange,
    /// Whether it asks for events as they come.
    pub streams: bool,
    /// The ledger's name for what is asked.
    pub label: SmolStr,
    /// Whether it only asks what an MCP server offers.
    pub is_listing: bool,
    /// A payment that travels inside the message.
    pub payment: Option<Box<Payment>>,
}

/// What kind of answer a request should get.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Exchange {
    /// Anything; the status tells how it went.
    Plain,
    /// A2A over JSON-RPC, with the method if it is one that the relay knows.
    A2a(Option<a2a::Method>),
    /// A2A over HTTP+JSON, whose results come with no envelope.
    A2aHttp(Option<a2a::Method>),
    /// An MCP request for work, with the text of its id.
    Mcp(String),
    /// `initialize`, with the text of its id.
    McpOpening(String),
    /// A notification, or an answer to the server's own request. Nothing comes back.
    McpNotice,
    /// A client probes for a revision, listens or ends its session. A server may decline each.
    McpUpkeep,
}

impl Outgoing {
    /// `fresh_id` stands in for ids that A2A needs and the caller left out.
    pub fn for_call(
        target: &Endpoint,
        message: &RawValue,
        method: Option<HttpMethod>,
        fresh_id: &str,
    ) -> Result<Self, Withheld> {
        if !json::is_object(message) {
            return Err(Unfit::new("`message` must be a JSON object").into());
        }
        let outgoing = match target.message_protocol {
            Protocol::A2a => {
                let (request, size) = (a2a::Request::parse(message)?, message.get().len());
                return Self::for_a2a(target, request, size, method, fresh_id);
            }
            protocol if is_a2a_send(message) => {
                return Err(Unfit(format!(
                    "this agent speaks {protocol}, and `message` is an A2A envelope; send the \
                     payload itself, with message_protocol \"{protocol}\""
                ))
                .into());
            }
            Protocol::Mcp => mcp::outgoing(message)?,
            Protocol::Raw => Self::post(Bytes::copy_from_slice(message.get().as_bytes()), JSON),
        };
        schema::check(target, message)?;
        Ok(outgoing)
    }

    /// A wallet sends the payload that `call_agent` took, which for an A2A target is not wrapped yet.
    pub fn for_wallet(
        target: &Endpoint,
        request: &http::Request<Bytes>,
        quoted: Option<HttpMethod>,
        fresh_id: &str,
    ) -> Result<Self, Withheld> {
        let body = request.body();
        let payload = serde_json::from_slice::<&RawValue>(body).ok();
        let needs_json = target.a2a.is_some() || target.message_protocol == Protocol::Mcp;
        let mut outgoing = match payload {
            Some(payload) if target.message_protocol == Protocol::A2a && !is_a2a_send(payload) => {
                let post = Some(HttpMethod::Post).filter(|post| target.http_methods.contains(post));
                let method = quoted.or(post);
                Self::for_a2a(
                    target,
                    a2a::Request::wrapping(payload),
                    body.len(),
                    method,
                    fresh_id,
                )?
            }
            Some(payload) if target.message_protocol != Protocol::Raw => {
                Self::for_call(target, payload, quoted, fresh_id)?
            }
            None if needs_json => {
                return Err(
                    Unfit::new("this agent takes a POST of JSON; send the call's payload").into()
                );
            }
            _ if request.method() == Method::GET => Self::get(String::new()),
            _ => {
                payload.map_or(Ok(()), |payload| schema::check(target, payload))?;
                Self::post(
                    body.clone(),
                    request.headers().get(CONTENT_TYPE).cloned().unwrap_or(JSON),
                )
            }
        };
        let own = request.uri().query().into_iter().flat_map(|query| query.split('&'));
        let own = own.filter(|pair| pair.split('=').next() != Some("call_ref"));
        let pairs: Vec<_> = outgoing.query.as_deref().into_iter().chain(own).collect();
        outgoing.query = Some(pairs.join("&").trim_matches('&').to_owned());
        Ok(outgoing)
    }

    /// `size` is about how long the request is.
    pub fn for_a2a<'a>(
        target: &'a Endpoint,
        request: a2a::Request<'a>,
        size: usize,
        method: Option<HttpMethod>,
        fresh_id: &'a str,
    ) -> Result<Self, Withheld> {
        for part in request.parts.iter().filter(|part| part.content == Content::Data) {
            schema::check(target, part.value)?;
        }
        let asked = request.method;
        let Some(interface) = &target.a2a else {
            let outgoing = plain::outgoing(target, &request, method)?;
            return Ok(Self { streams: asked.streams(), ..outgoing });
        };
        let metadata = request.metadata();
        let body = json::to_bytes(&request.spelt(interface, fresh_id)?, size + ENVELOPE_ROOM);
        let mut outgoing = Self::post(body, JSON);
        outgoing.headers.insert(ACCEPT, if asked.streams() { EVENTS } else { JSON });
        if interface.version == A2aVersion::V1_0 {
            outgoing.headers.insert(A2A_VERSION, HeaderValue::from_static("1.0"));
        }
        outgoing.payment = metadata.and_then(payment::in_a2a_metadata).map(Box::new);
        outgoing.label = asked.name(A2aVersion::V0_3).into();
        Ok(Self { exchange: Exchange::A2a(Some(asked)), streams: asked.streams(), ..outgoing })
    }

    pub(super) fn post(body: Bytes, content_type: HeaderValue) -> Self {
        let mut outgoing = Self::new(Method::POST, None, body);
        outgoing.headers.insert(CONTENT_TYPE, content_type);
        outgoing
    }

    pub(super) fn get(query: String) -> Self {
        Self::new(Method::GET, Some(query), Bytes::new())
    }

    pub(super) fn new(method: Method, query: Option<String>, body: Bytes) -> Self {
        let (label, headers) = (method.as_str().into(), HeaderMap::with_capacity(12));
        Self {
            method,
            at: None,
            query,
            headers,
            body,
            exchange: Exchange::Plain,
            streams: false,
            label,
            is_listing: false,
            payment: None,
        }
    }

    /// What follows a successful `initialize`.
    pub fn mcp_initialized(mut headers: HeaderMap, answer: &[u8]) -> http::Request<Bytes> {
        payment::strip(&mut headers);
        headers.extend(mcp::negotiated(answer));
        let body = br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        let mut request = http::Request::new(Bytes::from_static(body));
        (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers);
        request
    }

    /// Asks for the rest of an answer whose stream ended after `last_event`. It runs nothing again.
    pub fn mcp_resumption(sent: &HeaderMap, last_event: &[u8]) -> Option<http::Request<Bytes>> {
        let mut request = http::Request::new(Bytes::new());
        let headers = request.headers_mut();
        headers.clone_from(sent);
        payment::strip(headers);
        headers.remove(CONTENT_TYPE);
        headers.insert(ACCEPT, EVENTS);
        headers.insert("last-event-id", HeaderValue::from_bytes(last_event).ok()?);
        Some(request)
    }

    pub fn asks(&self) -> Asked {
        match (self.exchange.asks_for_work(), self.is_listing) {
            (false, _) => Asked::Nothing,
            (true, true) => Asked::Listing,
            (true, false) => Asked::Work,
        }
    }

    pub fn url<'a>(&'a self, usual: &'a Url) -> Cow<'a, Url> {
        let endpoint = self.at.as_ref().unwrap_or(usual);
        let Some(added) = self.query.as_deref().filter(|query| !query.is_empty()) else {
            return Cow::Borrowed(endpoint);
        };
        let mut url = endpoint.clone();
        let own = endpoint.query().map(|own| format!("{own}&")).unwrap_or_default();
        url.set_query(Some(&(own + added)));
        Cow::Owned(url)
    }
}

/// A method's name, as far as it is fit for the ledger.
pub(super) fn label(method: &str) -> SmolStr {
    method.chars().filter(char::is_ascii_graphic).take(LONGEST_LABEL).collect()
}

fn is_a2a_send(message: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Named<'a> {
        #[serde(borrow)]
        method: Cow<'a, str>,
    }
    let named = serde_json::from_str::<Named<'_>>(message.get());
    named.ok().and_then(|it| a2a::Method::named(&it.method)).is_some_and(a2a::Method::sends_message)
}
