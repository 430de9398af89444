//! A relay with two orgs: `sellers` lists the targets, and `buyers` has the agent `caller`.

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::harness::{PATIENCE, Relay, World};

pub const LOOPBACK_TARGETS: [&str; 2] = ["--allow-targets", "127.0.0.1/32"];

pub struct Rig {
    pub relay: Relay,
    pub admin: String,
    pub sellers: String,
    pub buyers: String,
    /// The key of the agent `caller`.
    pub key: String,
    pub http: Client,
    pub world: World,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the text is not JSON.
    pub json: Value,
}

impl Rig {
    pub fn new() -> Self {
        let world = World::new();
        Self::on(world.relay(&[&LOOPBACK_TARGETS[..], &["--no-rate-limits"]].concat()), world)
    }

    pub fn on(relay: Relay, world: World) -> Self {
        let admin =
            std::fs::read_to_string(relay.data.join("admin.key")).unwrap().trim().to_owned();
        let http = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        let http = http.redirect(reqwest::redirect::Policy::none()).pool_max_idle_per_host(0);
        let (sellers, buyers, key) = Default::default();
        let mut rig =
            Self { relay, admin, sellers, buyers, key, http: http.build().unwrap(), world };
        [rig.sellers, rig.buyers] = ["sellers", "buyers"].map(|org| rig.org(org));
        rig.key = rig.agent(&rig.buyers, "caller", json!({}));
        rig
    }

    /// Makes an org, and returns its key.
    pub fn org(&self, name: &str) -> String {
        let org = json!({"org_name": name, "org_domain": format!("{name}.example")});
        self.post("/org/create-key", &self.admin, &org).expect(201).text_at("/api_key")
    }

    /// Registers an agent, and returns its key.
    #[track_caller]
    pub fn agent(&self, org_key: &str, id: &str, mut fields: Value) -> String {
        fields["agent_id"] = id.into();
        let link = self.post("/register", org_key, &fields).expect(201).text_at("/claim_link");
        send(self.http.get(link)).expect(200).text_at("/agent_key")
    }

    /// Registers a public agent of `sellers`, and returns its key.
    #[track_caller]
    pub fn list(&self, id: &str, url: &str, mut fields: Value) -> String {
        (fields["endpoint_url"], fields["visibility"]) = (url.into(), "public".into());
        self.agent(&self.sellers, id, fields)
    }

    #[track_caller]
    pub fn list_raw(&self, id: &str, url: &str) -> String {
        self.list(id, url, json!({"message_protocol": "raw"}))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.relay.url))
    }

    pub fn get(&self, path: &str, key: &str) -> Answer {
        send(self.request(Method::GET, path).bearer_auth(key))
    }

    pub fn post(&self, path: &str, key: &str, body: &Value) -> Answer {
        send(self.request(Method::POST, path).bearer_auth(key).json(body))
    }

    /// A request to `/call` from `caller`, with no body yet.
    pub fn to_call(&self) -> RequestBuilder {
        self.request(Method::POST, "/call").bearer_auth(&self.key)
    }

    pub fn calling(&self, id: &str, message: Value) -> RequestBuilder {
        self.to_call().json(&json!({"agent_id": id, "message": message}))
    }

    pub fn call(&self, id: &str, message: Value) -> Answer {
        send(self.calling(id, message))
    }

    /// The ledger's row for the call that gave `headers`.
    #[track_caller]
    pub fn row(&self, headers: &HeaderMap) -> Value {
        let id = headers["x-aidress-transaction-id"].to_str().unwrap();
        self.get(&format!("/transactions/{id}"), &self.admin).expect(200).json
    }

    /// Newest first.
    pub fn rows(&self) -> Vec<Value> {
        serde_json::from_value(self.get("/transactions", &self.admin).expect(200).json).unwrap()
    }
}

pub fn send(request: RequestBuilder) -> Answer {
    let response = request.send().unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().unwrap();
    Answer { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
}

impl Answer {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.2000}", self.text);
        self
    }

    /// The relay's own refusal, which no client may take for a target's answer.
    #[track_caller]
    pub fn refused(self, status: u16, words: &str) -> Self {
        let answer = self.expect(status);
        assert!(answer.text_at("/detail").contains(words), "{}", answer.text);
        assert!(answer.json.get("status_code").or(answer.json.get("transaction_id")).is_none());
        answer
    }

    #[track_caller]
    pub fn text_at(&self, pointer: &str) -> String {
        let text = self.json.pointer(pointer).and_then(Value::as_str);
        text.unwrap_or_else(|| panic!("no text at {pointer} in {}", self.text)).to_owned()
    }
}

/// An A2A request as the Aidress clients write it.
pub fn envelope(method: &str, parts: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": {"message": {"role": "user", "parts": parts}}})
}

pub fn data_message(payload: Value) -> Value {
    let part = json!({"kind": "data", "content_type": "application/json", "content": payload});
    envelope("message/send", json!([part]))
}
