//! A request from a client that speaks the target's protocol itself.
//!
//! It goes on as it is. It is read only to learn what it asks, for the access rules and the ledger.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, Method, Request, StatusCode};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::headers::A2A_VERSION;
use super::outgoing::label;
use super::{Exchange, Outgoing, Unfit, Withheld, mcp, payment, schema};
use crate::a2a::{self, Operation};
use crate::endpoint::{A2aBinding, A2aInterface, A2aVersion, Endpoint};
use crate::json::{Node, Object, to_bytes};
use crate::name::excerpt;

/// What the relay writes for `/call`, and a native client for itself.
const OWN_HEADERS: [HeaderName; 5] = [
    ACCEPT,
    CONTENT_TYPE,
    A2A_VERSION,
    HeaderName::from_static("mcp-method"),
    HeaderName::from_static("mcp-name"),
];
pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;

#[derive(Debug)]
pub struct Native {
    pub outgoing: Outgoing,
    /// Whether the answer is an agent card, which names the target's URLs.
    pub asks_for_card: bool,
}

/// Not one JSON-RPC message. A target might find in it what the relay could not, so the relay
/// refuses it, in the protocol's own terms.
#[derive(Debug)]
pub struct Malformed {
    pub status: StatusCode,
    pub message: String,
    code: i32,
}

impl Native {
    pub fn mcp(target: &Endpoint, request: &Request<Bytes>) -> Result<Self, Withheld> {
        let mut outgoing = as_it_is(request);
        outgoing.exchange = Exchange::McpUpkeep;
        if request.method() == Method::POST {
            let status = StatusCode::BAD_REQUEST;
            let message = read(request, status)?;
            let Outgoing { exchange, label, payment, .. } = mcp::outgoing(message)
                .map_err(|Unfit(why)| malformed(status, INVALID_REQUEST, why))?;
            schema::check(target, message)?;
            if !matches!(&*label, "server/discover" | "subscriptions/listen") {
                outgoing.exchange = exchange;
            }
            (outgoing.label, outgoing.payment) = (label, payment);
        }
        Ok(Self { outgoing, asks_for_card: false })
    }

    pub fn a2a_rpc(target: &Endpoint, request: &Request<Bytes>) -> Result<Self, Withheld> {
        let interface = interface(target, A2aBinding::JsonRpc, request)?;
        let message = read(request, StatusCode::OK)?;
        let invalid = |why: String| malformed(StatusCode::OK, INVALID_REQUEST, why);
        let envelope = Object::parse(message, &[])
            .map_err(|cause| invalid(format!("send one JSON-RPC request ({cause})")))?;
        let method = field(&envelope, "method").and_then(Node::text);
        let method = method.ok_or_else(|| invalid("a request must name one method".to_owned()))?;
        if let Some(tenant) = interface.tenant.as_ref().filter(|it| !names_tenant(&envelope, it)) {
            return Err(invalid(format!("params.tenant must be {tenant:?}, as on the card")));
        }
        let operation = Operation::named(&method);
        let outgoing = Outgoing {
            at: Some(interface.url.clone()),
            exchange: Exchange::A2a(operation.and_then(Operation::method)),
            label: label(operation.map_or(&method, |operation| operation.name())),
            ..as_it_is(request)
        };
        Self::for_a2a(target, operation, outgoing)
    }

    /// `path` is decoded, and lies under the interface's URL.
    pub fn a2a_http(
        target: &Endpoint,
        request: &Request<Bytes>,
        path: &str,
    ) -> Result<Self, Withheld> {
        let (interface, verb) =
            (interface(target, A2aBinding::HttpJson, request)?, request.method());
        let operation =
            Operation::at(verb, path, interface.tenant.as_deref()).ok_or_else(|| {
                let path = excerpt(path);
                Unfit(format!("{verb} {path:?} is not an A2A operation, such as POST message:send"))
            })?;
        let mut url = interface.url.clone();
        url.set_path(&format!("{}/{path}", interface.url.path().trim_end_matches('/')));
        let outgoing = Outgoing {
            at: Some(url),
            query: request.uri().query().map(str::to_owned),
            exchange: Exchange::A2aHttp(operation.method()),
            label: operation.name().into(),
            ..as_it_is(request)
        };
        Self::for_a2a(target, Some(operation), outgoing)
    }

    fn for_a2a(
        target: &Endpoint,
        operation: Option<Operation>,
        mut outgoing: Outgoing,
    ) -> Result<Self, Withheld> {
        if operation.and_then(Operation::method).is_some_and(a2a::Method::sends_message) {
            if target.payload_schema.is_some()
                && let Ok(message) = serde_json::from_slice(&outgoing.body)
            {
                schema::check(target, message)?;
            }
            outgoing.payment =
                metadata(&outgoing.body).and_then(payment::in_a2a_metadata).map(Box::new);
        }
        Ok(Self { outgoing, asks_for_card: operation == Some(Operation::ExtendedCard) })
    }
}

impl Malformed {
    pub fn to_json(&self) -> Bytes {
        let error = json!({ "code": self.code, "message": self.message });
        to_bytes(&json!({ "jsonrpc": "2.0", "id": null, "error": error }), 0)
    }
}

/// Of the A2A message that a request sends, in either binding.
fn metadata(request: &[u8]) -> Option<&RawValue> {
    #[derive(Deserialize)]
    struct Holder<'a> {
        #[serde(borrow, rename = "params", alias = "message")]
        inner: Option<Box<Holder<'a>>>,
        #[serde(borrow)]
        metadata: Option<&'a RawValue>,
    }
    let mut holder: Holder<'_> = serde_json::from_slice(request).ok()?;
    while let Some(inner) = holder.inner {
        holder = *inner;
    }
    holder.metadata
}

fn as_it_is(request: &Request<Bytes>) -> Outgoing {
    let own = request.headers().iter().filter(|(name, _)| OWN_HEADERS.contains(name));
    let headers = HeaderMap::from_iter(own.map(|(name, value)| (name.clone(), value.clone())));
    // Any other body would go on unread.
    let body = if request.method() == Method::POST { request.body().clone() } else { Bytes::new() };
    Outgoing { headers, ..Outgoing::new(request.method().clone(), None, body) }
}

fn interface<'a>(
    target: &'a Endpoint,
    binding: A2aBinding,
    request: &Request<Bytes>,
) -> Result<&'a A2aInterface, Unfit> {
    let version = request.headers().get(A2A_VERSION).and_then(|version| version.to_str().ok());
    target.a2a_interface(binding, A2aVersion::named(version)).ok_or_else(|| {
        Unfit(format!(
            "the relay knows no {binding} interface of this agent; use one on its card, or /call"
        ))
    })
}

fn read(request: &Request<Bytes>, status: StatusCode) -> Result<&RawValue, Withheld> {
    serde_json::from_slice(request.body()).map_err(|cause| {
        malformed(status, PARSE_ERROR, format!("the request is not JSON: {cause}"))
    })
}

/// `None` if it is also spelt in another case, which some servers would read in its place.
fn field<'o, 'a>(object: &'o Object<'a>, name: &str) -> Option<&'o Node<'a>> {
    let spellings = object.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
    object.get(name).filter(|_| spellings.count() == 1)
}

/// Another tenant at the same URL is another agent.
fn names_tenant(envelope: &Object<'_>, tenant: &str) -> bool {
    let params = field(envelope, "params").and_then(Node::raw);
    let params = params.and_then(|params| Object::parse(params, &[]).ok()).unwrap_or_default();
    field(&params, "tenant").and_then(Node::text).is_some_and(|named| named == tenant)
}

fn malformed(status: StatusCode, code: i32, message: String) -> Withheld {
    Withheld::Malformed(Malformed { status, message, code })
}
