//! An agent's card as the relay serves it. Clients follow a card, so it must lead to the relay.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::AgentCard;
use super::card::{binding_named, host_of};
use crate::endpoint::{A2aVersion, Endpoint};
use crate::json::{Node, Object, to_bytes};

const SCHEME: &str = "agentcall";

type Fields = Map<String, Value>;

/// `base` is the agent's route on the relay. `None` if `card` is not a card.
pub fn relayed_card(card: &[u8], target: &Endpoint, base: &str) -> Option<Bytes> {
    let (size, mut card) = (card.len(), serde_json::from_slice::<Value>(card).ok()?);
    let mut hosts = AgentCard::deserialize(&card).ok()?.hosts();
    hosts.extend(target.url.as_ref().and_then(|url| host_of(url.as_str())));
    let fields = card.as_object_mut()?;
    lead_to(base, target, fields);
    hide(&hosts, base, fields);
    ask_for_a_key(fields);
    // They signed other URLs.
    fields.remove("signatures");
    Some(to_bytes(&card, size))
}

/// The same for an extended card, which may come as a JSON-RPC result. `None` for an error.
pub fn relayed_answer(answer: &[u8], target: &Endpoint, base: &str) -> Option<Bytes> {
    let mut envelope = Object::parse(serde_json::from_slice(answer).ok()?, &[]).ok()?;
    let Some(result) = envelope.get("result").and_then(Node::raw) else {
        return relayed_card(answer, target, base);
    };
    let card = relayed_card(result.get().as_bytes(), target, base)?;
    envelope.set("result", Node::Raw(serde_json::from_slice::<&RawValue>(&card).ok()?));
    Some(to_bytes(&envelope, answer.len()))
}

/// Points the interfaces that the relay carries at `base`, and drops the others.
fn lead_to(base: &str, target: &Endpoint, card: &mut Fields) {
    let is_carried = |name: Option<&Value>| {
        let binding = binding_named(name.and_then(Value::as_str));
        binding.is_some_and(|binding| target.a2a_interface(binding, A2aVersion::V1_0).is_some())
    };
    for list in ["supportedInterfaces", "additionalInterfaces"] {
        let Some(Value::Array(interfaces)) = card.get_mut(list) else { continue };
        interfaces.retain_mut(|interface| {
            let Some(interface) = interface.as_object_mut() else { return false };
            interface.insert("url".to_owned(), base.into());
            is_carried(interface.get("protocolBinding").or(interface.get("transport")))
        });
    }
    if let Some(url) = card.get_mut("url") {
        *url = base.into();
        if !is_carried(card.get("preferredTransport")) {
            let other = card.get("additionalInterfaces").and_then(|it| it.pointer("/0/transport"));
            let other = other.cloned().unwrap_or_else(|| "JSONRPC".into());
            card.insert("preferredTransport".to_owned(), other);
        }
    }
}

/// Callers are not told where an agent is.
fn hide(hosts: &[String], base: &str, card: &mut Fields) {
    let tells = |url: &Value| url.as_str().and_then(host_of).is_some_and(|it| hosts.contains(&it));
    card.retain(|name, url| !(matches!(&**name, "documentationUrl" | "iconUrl") && tells(url)));
    let provider = card.get_mut("provider").and_then(|provider| provider.get_mut("url"));
    if let Some(url) = provider.filter(|url| tells(url)) {
        *url = base.into();
    }
}

/// The agent's own schemes would have a client send its credential where the relay wants a key.
fn ask_for_a_key(card: &mut Fields) {
    let forget = |fields: &mut Fields| {
        fields.retain(|name, _| !matches!(&**name, "security" | "securityRequirements"));
    };
    forget(card);
    let skills = card.get_mut("skills").and_then(Value::as_array_mut).into_iter().flatten();
    skills.filter_map(Value::as_object_mut).for_each(forget);

    let mut scheme = json!({});
    if card.contains_key("url") {
        scheme = json!({ "type": "http", "scheme": "bearer" });
        card.insert("security".to_owned(), json!([{ SCHEME: [] }]));
    }
    if card.contains_key("supportedInterfaces") {
        scheme["httpAuthSecurityScheme"] = json!({ "scheme": "bearer" });
        card.insert("securityRequirements".to_owned(), json!([{ "schemes": { SCHEME: {} } }]));
    }
    card.insert("securitySchemes".to_owned(), json!({ SCHEME: scheme }));
}
