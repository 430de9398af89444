//! An MCP message goes on as it is, with the headers that its revision asks for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::ACCEPT;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::headers::{JSON, MCP_VERSION};
use super::outgoing::label;
use super::{Exchange, Outgoing, Unfit, payment};
use crate::json::{Node, Object};

/// Where a request of the stateless revision names it, in `params._meta`.
pub const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

const SESSION_REVISION: &str = "2025-11-25";
const STATELESS_REVISION: &str = "2026-07-28";
const LONGEST_NAME: usize = 2_048;
const LISTINGS: [&str; 4] =
    ["tools/list", "prompts/list", "resources/list", "resources/templates/list"];

/// The request with which agentcall opens a session for someone.
pub fn initialize() -> Value {
    let params =
        json!({ "protocolVersion": SESSION_REVISION, "capabilities": {}, "clientInfo": client() });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

/// What stands for that in each request to a server that has no sessions.
pub fn stateless_meta() -> Value {
    json!({
        REVISION_KEY: STATELESS_REVISION,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": client(),
    })
}

fn client() -> Value {
    json!({ "name": "agentcall", "version": env!("CARGO_PKG_VERSION") })
}

/// The headers in which a tool's `schema` wants some of its `arguments` repeated.
pub fn mirrored(schema: &Value, arguments: &Value) -> HeaderMap {
    let mirror = |property: &Value, value: &Value| {
        let name = format!("mcp-param-{}", property["x-mcp-header"].as_str()?);
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            _ => return None,
        };
        HeaderName::try_from(name).ok().zip(header(&text).ok())
    };
    let mut headers = HeaderMap::new();
    for (name, value) in arguments.as_object().into_iter().flatten() {
        let property = &schema["properties"][name];
        headers.extend(mirror(property, value));
        headers.extend(mirrored(property, value));
    }
    headers
}

pub(super) fn outgoing(json: &RawValue) -> Result<Outgoing, Unfit> {
    let unfit = |why: &str| {
        Unfit(format!(
            "this agent speaks MCP, so `message` must be one JSON-RPC 2.0 message, but {why}"
        ))
    };
    let mut message = Object::parse(json, &["params", "_meta"])
        .map_err(|cause| unfit(&format!("it could not be read ({cause})")))?;
    let text = |fields: &Object<'_>, key| fields.get(key)?.text().map(String::from);
    if text(&message, "jsonrpc").as_deref() != Some("2.0") {
        return Err(unfit("it lacks \"jsonrpc\": \"2.0\""));
    }
    let method = text(&message, "method");
    let id = message.get("id").and_then(Node::raw).map(|id| id.get().to_owned());
    let is_response = message.get("result").or(message.get("error")).is_some();
    let exchange = match (method.as_deref(), id) {
        (Some("initialize"), Some(id)) => Exchange::McpOpening(id),
        (Some(_), Some(id)) => Exchange::Mcp(id),
        (Some(method), None) if method.starts_with("notifications/") => Exchange::McpNotice,
        (Some(_), None) => return Err(unfit("it has no id")),
        (None, Some(_)) if is_response => Exchange::McpNotice,
        (None, _) => return Err(unfit("it has no method")),
    };

    let mut outgoing = Outgoing::post(Bytes::copy_from_slice(json.get().as_bytes()), JSON);
    let headers = &mut outgoing.headers;
    headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let mut params = message.take_object("params").unwrap_or_default();
    let meta = params.take_object("_meta").unwrap_or_default();
    // Only the stateless revision puts its version here, and only it wants the rest repeated.
    if let Some((version, method)) = text(&meta, REVISION_KEY).zip(method.as_deref()) {
        headers.insert(MCP_VERSION, header(&version)?);
        headers.insert("mcp-method", header(method)?);
        let name = match method {
            "tools/call" | "prompts/get" => text(&params, "name"),
            "resources/read" => text(&params, "uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => text(&params, "taskId"),
            _ => None,
        };
        if let Some(name) = name {
            headers.insert("mcp-name", header(&name)?);
        }
    }
    let payment = meta.get("x402/payment").and_then(Node::raw);
    Ok(Outgoing {
        exchange,
        label: label(method.as_deref().unwrap_or("response")),
        is_listing: method.as_deref().is_some_and(|method| LISTINGS.contains(&method)),
        payment: payment.map(|signed| Box::new(payment::offered(signed.get().as_bytes()))),
        ..outgoing
    })
}

/// The header that names the revision which an answer to `initialize` chose.
pub(super) fn negotiated(answer: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    #[derive(Deserialize)]
    struct Answer {
        result: Chosen,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Chosen {
        protocol_version: String,
    }
    let answer: Answer = serde_json::from_slice(answer).ok()?;
    Some((MCP_VERSION, header(&answer.result.protocol_version).ok()?))
}

fn header(text: &str) -> Result<HeaderValue, Unfit> {
    if text.len() > LONGEST_NAME {
        return Err(Unfit(format!("an MCP method, name or URI is at most {LONGEST_NAME} bytes")));
    }
    let is_fit = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !text.starts_with("=?base64?");
    let text = if is_fit {
        text.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    };
    Ok(text.try_into().expect("it is printable ASCII"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_about_a_task_is_named_by_that_task() {
        let params = json!({"taskId": "t1", "_meta": stateless_meta()});
        for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
            let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            let request = serde_json::value::to_raw_value(&request).unwrap();
            assert_eq!(outgoing(&request).unwrap().headers["mcp-name"], "t1");
        }
    }

    #[test]
    fn only_the_marked_arguments_that_have_a_value_are_mirrored() {
        let marked = |name| json!({"x-mcp-header": name});
        let schema = json!({"properties": {
            "a": marked("A"), "b": marked("B"), "c": {}, "in": {"properties": {"d": marked("D")}},
        }});
        let headers = mirrored(&schema, &json!({"a": "é", "b": null, "c": 1, "in": {"d": true}}));
        assert_eq!([&headers["mcp-param-a"], &headers["mcp-param-d"]], ["=?base64?w6k=?=", "true"]);
        assert_eq!(headers.len(), 2);
    }

    #[test]
    fn a_name_that_is_unfit_for_a_header_is_encoded() {
        assert_eq!(header("file:///a b").unwrap(), "file:///a b");
        assert_eq!(header("é\n").unwrap(), "=?base64?w6kK?=");
        assert_eq!(header("=?base64?YQ==?=").unwrap(), "=?base64?PT9iYXNlNjQ/WVE9PT89?=");
    }
}
