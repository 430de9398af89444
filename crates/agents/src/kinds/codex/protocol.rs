//! The JSON-RPC of `codex app-server`, which, unlike `codex exec`, streams the reply.

use agentcall_core::wire::message::Usage;
use serde_json::{Value, json};

use super::config::PROFILE;
use crate::kinds::dialogue::{Dialogue, Step, refusal, request, text};
use crate::{Answer, Error, Traces};

const INITIALIZE: &str = "initialize";
const START: &str = "thread/start";
const RESUME: &str = "thread/resume";

pub struct Codex {
    instructions: String,
    thread: Option<String>,
    is_ready: bool,
    /// Known once the turn has started. A resumed thread reports on earlier turns too.
    turn: Option<String>,
    answer: Answer,
}

impl Codex {
    pub fn new(instructions: String, thread: Option<String>) -> Self {
        Self { instructions, thread, is_ready: false, turn: None, answer: Answer::default() }
    }

    fn response(&mut self, id: &str, response: &Value) -> Step {
        if response.get("error").is_some() {
            let cause = text(response, "/error/message");
            let is_lost = id == RESUME && cause.contains("no rollout found");
            return Step::End(Err(if is_lost { Error::SessionLost } else { failed(cause) }));
        }
        match id {
            INITIALIZE => {
                let mut params = json!({"developerInstructions": self.instructions});
                let mut method = START;
                if let Some(thread) = &self.thread {
                    (method, params["threadId"]) = (RESUME, json!(thread));
                }
                Step::Send(vec![json!({"method": "initialized"}), request(method, params)])
            }
            // With a configuration that it can't load, Codex carries on with wider defaults.
            START | RESUME if text(response, "/result/activePermissionProfile/id") != PROFILE => {
                Step::End(Err(failed("it did not apply the task's permissions; update Codex")))
            }
            START | RESUME => {
                let thread = text(response, "/result/thread/id");
                if self.thread.as_ref().is_some_and(|resumed| resumed != thread) {
                    return Step::End(Err(Error::SessionLost));
                }
                (self.thread, self.is_ready) = (Some(thread.to_owned()), true);
                Step::Wait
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
    fn open(&mut self) -> Option<Value> {
        let client = json!({"name": "agentcall", "version": env!("CARGO_PKG_VERSION")});
        Some(request(INITIALIZE, json!({"clientInfo": client})))
    }

    fn is_ready(&self) -> bool {
        self.is_ready
    }

    fn ask(&mut self, question: &str) -> Value {
        self.answer = Answer { session: self.thread.clone(), ..Answer::default() };
        let input = json!([{"type": "text", "text": question}]);
        request("turn/start", json!({"threadId": self.thread, "input": input}))
    }

    fn traces(&mut self) -> Traces {
        Traces { denied_tools: std::mem::take(&mut self.answer.denied_tools), ..Traces::default() }
    }

    fn hear(&mut self, event: &Value) -> Step {
        match (event["method"].as_str(), event.get("id")) {
            (None, _) => self.response(text(event, "/id"), event),
            (Some(method), None) => self.notification(method, &event["params"]),
            // It wants an approval or some input.
            (Some(method), Some(id)) => {
                self.answer.denied_tools.push(method.to_owned());
                Step::Send(vec![refusal(id)])
            }
        }
    }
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
            let mut codex = Codex::new(String::new(), None);
            (codex.hear(&json!({"id": START, "result": result})), codex.is_ready())
        };
        assert_eq!(started(json!({"id": PROFILE})), (Step::Wait, true));
        std::assert_matches!(started(Value::Null), (Step::End(Err(Error::Failed(_))), false));
    }
}
