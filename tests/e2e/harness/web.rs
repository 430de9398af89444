//! The relay's JSON routes, as any HTTP client sees them.

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{PATIENCE, Relay};

#[derive(Clone)]
pub struct Client {
    pub base: String,
    /// The bearer key, if it has one.
    pub key: String,
    headers: Vec<(String, String)>,
    http: reqwest::blocking::Client,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Relay {
    /// With no credential.
    pub fn client(&self) -> Client {
        let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]);
        // A kept connection would not survive a restart of the relay.
        let http = http.pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap();
        Client { base: self.url.clone(), key: String::new(), headers: Vec::new(), http }
    }

    pub fn admin(&self) -> Client {
        let key = std::fs::read_to_string(self.data.join("admin.key")).unwrap();
        self.client().with_key(key.trim())
    }

    /// With a new key of the org, which is made if need be.
    pub fn org(&self, slug: &str) -> Client {
        self.client().with_key(&self.operator.ok(&["org", "key", slug]))
    }
}

impl Client {
    #[must_use]
    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }

    #[must_use]
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(Method::GET, path, Vec::new())
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send(Method::DELETE, path, Vec::new())
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send(Method::POST, path, body.to_string())
    }

    /// `path` may also be a whole URL that the relay handed out.
    pub fn send(&self, method: Method, path: &str, body: impl Into<Vec<u8>>) -> Answer {
        let url = format!("{}{}", self.base, path.trim_start_matches(&self.base));
        let mut request = self.http.request(method, url).header("content-type", "application/json");
        if !self.key.is_empty() {
            request = request.bearer_auth(&self.key);
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = request.body(body.into()).send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answer { status, headers, text: response.text().unwrap() }
    }

    /// Registers an endpoint agent and claims its key.
    #[track_caller]
    pub fn enrol(&self, fields: Value) -> Self {
        self.claim(&self.post("/register", fields).ok())
    }

    /// With the key behind the `claim_link` of a registration or a rotation.
    #[track_caller]
    pub fn claim(&self, pending: &Value) -> Self {
        let (_, token) = pending["claim_link"].as_str().unwrap().split_once("/rotate").unwrap();
        let claimed = self.get(&format!("/rotate{token}")).ok();
        Self { headers: Vec::new(), ..self.with_key(claimed["agent_key"].as_str().unwrap()) }
    }

    pub fn verify(&self, id: &str) -> Answer {
        self.post("/verify", json!({ "agent_id": id }))
    }
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:#?}");
        self.json()
    }

    /// The relay refused with `status`, and its `detail` has `words`.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) {
        let says = self.json()["detail"].as_str().is_some_and(|detail| detail.contains(words));
        assert!(self.status == status && says, "expected {status} with {words:?}: {self:#?}");
    }
}
