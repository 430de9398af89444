//! A client of the MCP tools, on either transport.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{Client, Person};

pub const ROUTE: &str = "/mcp-http/mcp";

pub enum Transport {
    Http(Client),
    Stdio(Child, BufReader<ChildStdout>),
}

pub struct Session {
    pub transport: Transport,
    pub instructions: String,
}

pub fn accepting(client: &Client) -> Client {
    client.with_header("accept", "application/json, text/event-stream")
}

/// The JSON-RPC answer in a body that is JSON or a stream of events.
pub fn answer_in(body: &str) -> Value {
    let mut messages =
        body.lines().filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok());
    messages.next_back().unwrap_or_else(|| panic!("no answer in {body:?}"))
}

pub fn initialize() -> Value {
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

/// The capabilities of a client with the tasks extension.
pub fn takes_tasks() -> Value {
    json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } })
}

/// As the revision without sessions has them.
pub fn with_meta(mut params: Value, capabilities: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    params
}

/// The answer to a request in that revision, about a tool or a task.
pub fn stateless(client: &Client, method: &str, params: Value, capabilities: Value) -> Value {
    let name = params["name"].as_str().or(params["taskId"].as_str()).unwrap();
    let client = accepting(client).with_header("mcp-protocol-version", "2026-07-28");
    let client = client.with_header("mcp-method", method).with_header("mcp-name", name);
    let params = with_meta(params, capabilities);
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    answer_in(&client.post(ROUTE, request).text)
}

impl Session {
    pub fn http(client: &Client) -> Self {
        let opened = accepting(client).post(ROUTE, initialize());
        let id = opened.headers["mcp-session-id"].to_str().unwrap();
        Self::begin(
            Transport::Http(accepting(client).with_header("mcp-session-id", id)),
            &answer_in(&opened.text),
        )
    }

    pub fn stdio(person: &Person) -> Self {
        let mut command = person.command(&["mcp"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut transport = Transport::Stdio(child, stdout);
        let opened = transport.send(&initialize());
        Self::begin(transport, &answer_in(&opened))
    }

    fn begin(mut transport: Transport, opened: &Value) -> Self {
        transport.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        Self {
            transport,
            instructions: opened["result"]["instructions"].as_str().unwrap().to_owned(),
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        answer_in(&self.transport.send(&request))["result"].take()
    }

    pub fn tool(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    #[track_caller]
    pub fn ok(&mut self, name: &str, arguments: Value) -> Value {
        let mut result = self.tool(name, arguments);
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    #[track_caller]
    pub fn refused(&mut self, name: &str, arguments: Value, words: &str) {
        let result = self.tool(name, arguments);
        assert!(
            result["isError"] == true && result["content"].to_string().contains(words),
            "{result}"
        );
    }

    /// Sends a message on stdio, and waits for nothing.
    pub fn write(&mut self, message: &Value) {
        let Transport::Stdio(child, _) = &mut self.transport else { panic!("not on stdio") };
        writeln!(child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// The server's next message on stdio.
    pub fn read(&mut self) -> Value {
        let Transport::Stdio(_, stdout) = &mut self.transport else { panic!("not on stdio") };
        answer_in(&stdout.lines().next().unwrap().unwrap())
    }
}

impl Transport {
    pub fn send(&mut self, message: &Value) -> String {
        match self {
            Self::Http(client) => client.post(ROUTE, message.clone()).text,
            Self::Stdio(child, stdout) => {
                writeln!(child.stdin.as_mut().unwrap(), "{message}").unwrap();
                let mut line = String::new();
                if message.get("id").is_some() {
                    stdout.read_line(&mut line).unwrap();
                }
                line
            }
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if let Self::Stdio(child, _) = self {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
