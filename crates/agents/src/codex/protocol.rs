//! One turn of the JSON-RPC of `codex app-server`, which, unlike `codex exec`, streams the reply.

use agentcall_core::message::Usage;
use serde_json::{Value, json};

use super::config::PROFILE;
use crate::dialogue::{Dialogue, Step, text};
use crate::{Answer, Error};

/// Each request is sent once, so its id can be its name.
const INITIALIZE: &str = "initialize";
const THREAD: &str = "thread";
const TURN: &str = "turn";
const METHOD_NOT_FOUND: i32 = -32601;

pub struct Codex {
    instructions: String,
    question: String,
    resumed: Option<String>,
    /// Known once the turn has started. A resumed thread reports on earlier turns too.
    turn: Option<String>,
    answer: Answer,
}

impl Codex {
    pub fn new(instructions: String, question: String, resumed: Option<String>) -> Self {
        Self { instructions, question, resumed, turn: None, answer: Answer::default() }
    }

    fn response(&mut self, id: &str, response: &Value) -> Step {
        if response.get("error").is_some() {
            let cause = text(response, "/error/message");
            let is_lost = id == THREAD && cause.contains("no rollout found");
            return Step::End(Err(if is_lost { Error::SessionLost } else { failed(cause) }));
        }
        match id {
            INITIALIZE => {
                let mut params = json!({"developerInstructions": self.instructions});
                let mut method = "thread/start";
                if let Some(thread) = &self.resumed {
                    (method, params["threadId"]) = ("thread/resume", json!(thread));
                }
                Step::Send(vec![json!({"method": "initialized"}), request(THREAD, method, params)])
            }
            // With a configuration that it can't load, Codex carries on with wider defaults.
            THREAD if text(response, "/result/activePermissionProfile/id") != PROFILE => {
                Step::End(Err(failed("it did not apply the task's permissions; update Codex")))
            }
            THREAD => {
                let thread = text(response, "/result/thread/id");
                if self.resumed.as_ref().is_some_and(|resumed| resumed != thread) {
                    return Step::End(Err(Error::SessionLost));
                }
                self.answer.session = Some(thread.to_owned());
                let params =
                    json!({"threadId": thread, "input": [{"type": "text", "text": self.question}]});
                Step::Send(vec![request(TURN, "turn/start", params)])
            }
            _ => Step::Wait,
        }
    }

    fn notification(&mut self, method: &str, params: &Value) -> Step {
        let is_message = text(params, "/item/type") == "agentMessage";
        match method {
            "turn/started" => self.turn = Some(text(params, "/turn/id").to_owned()),
            "item/started" if is_message && !self.answer.text.is_empty() => {
                return Step::Write("\n\n".to_owned());
            }
            "item/agentMessage/delta" => return Step::Write(text(params, "/delta").to_owned()),
            "item/completed" if is_message => {
                self.answer.text = text(params, "/item/text").to_owned()
            }
            "item/completed" if text(params, "/item/status") == "declined" => {
                self.answer.denied_tools.push(text(params, "/item/type").to_owned());
            }
            "thread/tokenUsage/updated"
                if self.turn.as_deref() == Some(text(params, "/turnId")) =>
            {
                let count =
                    |name: &str| params["tokenUsage"]["last"][name].as_u64().unwrap_or_default();
                let usage = self.answer.usage.get_or_insert_with(Usage::default);
                usage.input_tokens += count("inputTokens");
                usage.output_tokens += count("outputTokens");
            }
            "turn/completed" if text(params, "/turn/status") == "completed" => {
                return Step::End(Ok(std::mem::take(&mut self.answer)));
            }
            "turn/completed" => return Step::End(Err(failed(text(params, "/turn/error/message")))),
            _ => {}
        }
        Step::Wait
    }
}

impl Dialogue for Codex {
    fn open(&mut self) -> Value {
        let client = json!({"name": "agentcall", "version": env!("CARGO_PKG_VERSION")});
        request(INITIALIZE, "initialize", json!({"clientInfo": client}))
    }

    fn hear(&mut self, event: &Value) -> Step {
        match (event["method"].as_str(), event.get("id")) {
            (None, _) => self.response(text(event, "/id"), event),
            (Some(method), None) => self.notification(method, &event["params"]),
            // It wants an approval or some input, and would wait for ever.
            (Some(method), Some(id)) => {
                self.answer.denied_tools.push(method.to_owned());
                let error =
                    json!({"code": METHOD_NOT_FOUND, "message": "nobody is there to answer"});
                Step::Send(vec![json!({"id": id, "error": error})])
            }
        }
    }
}

fn request(id: &str, method: &str, params: Value) -> Value {
    json!({"id": id, "method": method, "params": params})
}

fn failed(cause: &str) -> Error {
    Error::failed(&format!("Codex failed: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_question_goes_only_to_a_thread_under_the_tasks_profile() {
        let started = |profile: Value| {
            let result = json!({"thread": {"id": "one"}, "activePermissionProfile": profile});
            Codex::new(String::new(), String::new(), None)
                .hear(&json!({"id": THREAD, "result": result}))
        };
        assert!(matches!(started(json!({"id": PROFILE})), Step::Send(_)));
        assert!(matches!(started(Value::Null), Step::End(Err(Error::Failed(_)))));
    }
}
