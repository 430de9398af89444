//! A coding agent's protocol of JSON lines, with no I/O.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Answer, Error};

const METHOD_NOT_FOUND: i32 = -32601;

/// One process's side of one conversation.
pub trait Dialogue: Send + 'static {
    /// What the command line has to say about the session.
    fn arguments(&self) -> Option<String> {
        None
    }
    /// The first line of whatever can be done before there is a question.
    fn open(&mut self) -> Option<Value>;
    fn is_ready(&self) -> bool;
    /// Starts a turn, once it is ready.
    fn ask(&mut self, question: &str) -> Value;
    fn hear(&mut self, event: &Value) -> Step;
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    Send(Vec<Value>),
    /// The next piece of the reply.
    Write(String),
    /// Not yet redacted or bounded.
    End(Result<Answer, Error>),
}

/// The session of an agent that reports what all of it has cost so far.
#[derive(Default, Deserialize, Serialize)]
pub struct Session {
    pub id: String,
    cost_usd: f64,
}

impl Session {
    pub fn parse(saved: Option<&str>) -> anyhow::Result<Option<Self>> {
        Ok(saved.map(serde_json::from_str).transpose()?)
    }

    pub fn save(&self) -> String {
        json!(self).to_string()
    }

    /// The cost of the turn that brought the session to `total`.
    pub fn charge(&mut self, total: f64) -> f64 {
        let before = std::mem::replace(&mut self.cost_usd, total);
        ((total - before).max(0.0) * 1e9).round() / 1e9
    }
}

/// A JSON-RPC request. One of each method is under way at most, so its id can be its name.
pub fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
}

/// The answer to a request of the agent's own, for which it would otherwise wait for ever.
pub fn refusal(id: &Value) -> Value {
    let error = json!({"code": METHOD_NOT_FOUND, "message": "nobody is there to answer"});
    json!({"jsonrpc": "2.0", "id": id, "error": error})
}

/// The string at a JSON pointer, or an empty one.
pub fn text<'a>(event: &'a Value, pointer: &str) -> &'a str {
    event.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
