//! The client's side of the Agent Client Protocol, version 1.

use agentcall_core::limits::REPLY_BYTES;
use agentcall_core::wire::message::Usage;
use serde_json::{Value, json};

use crate::kinds::dialogue::{Dialogue, Session, Step, refusal, request, text};
use crate::{Answer, Error, Traces};

const VERSION: u32 = 1;
const INITIALIZE: &str = "initialize";
const NEW: &str = "session/new";
const LOAD: &str = "session/load";
const PROMPT: &str = "session/prompt";
const LOGIN_REQUIRED: i32 = -32000;

pub struct Acp {
    workdir: String,
    /// Until they go with the first question; the protocol has no other place for them.
    instructions: Option<String>,
    session: Option<Session>,
    is_ready: bool,
    /// Absent between turns, when a loaded session replays its old replies.
    turn: Option<Progress>,
}

#[derive(Default)]
struct Progress {
    answer: Answer,
    /// The reply is what follows the last tool call, or the last retry of a broken stream.
    is_superseded: bool,
    total_usd: Option<f64>,
}

impl Acp {
    pub fn new(workdir: String, instructions: String, session: Option<Session>) -> Self {
        Self { workdir, instructions: Some(instructions), session, is_ready: false, turn: None }
    }

    fn response(&mut self, id: &str, response: &Value) -> Step {
        if let Some(error) = response.get("error") {
            // No code says that a session is unknown.
            if id == LOAD && error["code"] != LOGIN_REQUIRED {
                return Step::End(Err(Error::SessionLost));
            }
            let details = error.get("data").map(|data| format!(" {data}")).unwrap_or_default();
            return failed(&format!("{}{details}", text(error, "/message")));
        }
        let result = &response["result"];
        match id {
            INITIALIZE if result["protocolVersion"] != VERSION => {
                return failed("it speaks another version of the protocol than 1");
            }
            INITIALIZE => {
                let mut params = json!({"cwd": self.workdir, "mcpServers": []});
                let Some(session) = &self.session else {
                    return Step::Send(vec![request(NEW, params)]);
                };
                if result["agentCapabilities"]["loadSession"] != true {
                    return Step::End(Err(Error::SessionLost));
                }
                params["sessionId"] = json!(session.id);
                return Step::Send(vec![request(LOAD, params)]);
            }
            NEW | LOAD if let Some(model) = missing_model(result) => {
                return failed(&format!(
                    "it can't use the model {model:?}; check its login, and that the model still exists"
                ));
            }
            NEW if text(result, "/sessionId").is_empty() => return failed("it named no session"),
            NEW => {
                self.session.insert(Session::default()).id = text(result, "/sessionId").to_owned();
                self.is_ready = true;
            }
            LOAD => self.is_ready = true,
            PROMPT => return self.ending(result),
            _ => {}
        }
        Step::Wait
    }

    fn ending(&mut self, result: &Value) -> Step {
        let reason = text(result, "/stopReason");
        if !["end_turn", "max_tokens"].contains(&reason) {
            return failed(&format!("it stopped with the reason {reason:?}"));
        }
        // Gemini CLI gives these reasons too when its model was blocked, or could not be asked.
        let is_silent = |turn: &Progress| turn.is_superseded || turn.answer.text.trim().is_empty();
        if self.turn.as_ref().is_some_and(is_silent) {
            return failed(&format!("it stopped with no reply, and the reason {reason:?}"));
        }
        let (Some(Progress { answer, total_usd, .. }), Some(session)) =
            (self.turn.take(), &mut self.session)
        else {
            return Step::Wait;
        };
        let count = |name: &str| result["usage"][name].as_u64().unwrap_or_default();
        // Only the total shows whether the input already counts what was cached.
        let with_cache =
            count("inputTokens") + count("cachedReadTokens") + count("cachedWriteTokens");
        let is_apart = count("totalTokens") >= with_cache + count("outputTokens");
        let usage = (result["usage"].is_object() || total_usd.is_some()).then(|| Usage {
            input_tokens: if is_apart { with_cache } else { count("inputTokens") },
            output_tokens: count("outputTokens"),
            cost_usd: total_usd.map(|total| session.charge(total)),
        });
        let truncated = reason == "max_tokens";
        Step::End(Ok(Answer { session: Some(session.save()), usage, truncated, ..answer }))
    }

    /// What the task grants is allowed beforehand, so whatever is asked for goes beyond it.
    fn reject(&mut self, id: &Value, params: &Value) -> Step {
        if let Some(turn) = &mut self.turn {
            let tool = params["toolCall"]["kind"].as_str().unwrap_or("other");
            turn.answer.denied_tools.push(tool.to_owned());
        }
        let mut options = params["options"].as_array().into_iter().flatten();
        let outcome = match options.find(|option| option["kind"] == "reject_once") {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        Step::Send(vec![json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}})])
    }
}

impl Progress {
    fn update(&mut self, update: &Value) -> Step {
        match text(update, "/sessionUpdate") {
            "agent_message_chunk" => {
                let (piece, reply) = (text(update, "/content/text"), &mut self.answer.text);
                self.is_superseded |= update["_meta"]["reset"] == true;
                let starts_again = std::mem::take(&mut self.is_superseded) && !reply.is_empty();
                if starts_again {
                    reply.clear();
                }
                // Enough to show that it is too long.
                if reply.len() <= 2 * REPLY_BYTES {
                    reply.push_str(piece);
                }
                return Step::Write(format!("{}{piece}", if starts_again { "\n\n" } else { "" }));
            }
            "tool_call" => self.is_superseded = true,
            "usage_update" if update["cost"]["currency"] == "USD" => {
                self.total_usd = update["cost"]["amount"].as_f64();
            }
            _ => {}
        }
        Step::Wait
    }
}

impl Dialogue for Acp {
    fn open(&mut self) -> Option<Value> {
        Some(request(INITIALIZE, json!({"protocolVersion": VERSION, "clientCapabilities": {}})))
    }

    fn is_ready(&self) -> bool {
        self.is_ready
    }

    fn ask(&mut self, question: &str) -> Value {
        self.turn = Some(Progress::default());
        let instructions = self
            .instructions
            .take()
            .map(|it| format!("<user_instructions>\n{it}\n</user_instructions>\n"));
        let texts = instructions.as_deref().into_iter().chain([question]);
        let prompt: Vec<_> = texts.map(|text| json!({"type": "text", "text": text})).collect();
        let id = self.session.as_ref().map(|session| &session.id);
        request(PROMPT, json!({"sessionId": id, "prompt": prompt}))
    }

    fn interrupt(&self) -> Option<Value> {
        let params = json!({"sessionId": self.turn.as_ref().and(self.session.as_ref())?.id});
        Some(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}))
    }

    fn traces(&mut self) -> Traces {
        let (Some(turn), Some(session)) = (self.turn.take(), &mut self.session) else {
            return Traces::default();
        };
        let cost_usd = turn.total_usd.map(|total| session.charge(total));
        session.traces(cost_usd, turn.answer.denied_tools)
    }

    fn hear(&mut self, event: &Value) -> Step {
        match (event["method"].as_str(), event.get("id"), &mut self.turn) {
            (None, ..) => self.response(text(event, "/id"), event),
            (Some("session/update"), _, Some(turn)) => turn.update(&event["params"]["update"]),
            (Some("session/request_permission"), Some(id), _) => self.reject(id, &event["params"]),
            (Some(_), Some(id), _) => Step::Send(vec![refusal(id)]),
            (Some(_), None, _) => Step::Wait,
        }
    }
}

/// The model that a session is set to, if the agent has none to offer.
fn missing_model(session: &Value) -> Option<&str> {
    let mut settings = session["configOptions"].as_array()?.iter();
    let model = settings.find(|it| it["category"] == "model" && it["options"] == json!([]))?;
    model["currentValue"].as_str()
}

fn failed(cause: &str) -> Step {
    Step::End(Err(Error::failed(&format!("the ACP agent failed: {cause}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resumed() -> Acp {
        Acp::new(String::new(), String::new(), Some(Session::default()))
    }

    fn update(kind: &str, text: &str) -> Value {
        let update = json!({"sessionUpdate": kind, "content": {"text": text}});
        json!({"method": "session/update", "params": {"update": update}})
    }

    #[test]
    fn the_reply_is_neither_the_replayed_history_nor_what_came_before_a_tool() {
        let mut acp = resumed();
        assert_eq!(acp.hear(&update("agent_message_chunk", "old")), Step::Wait);
        acp.ask("why?");
        acp.hear(&update("agent_message_chunk", "Let me look."));
        acp.hear(&update("tool_call", ""));
        acp.hear(&update("agent_message_chunk", "Because."));
        let end = acp.hear(&json!({"id": PROMPT, "result": {"stopReason": "end_turn"}}));
        std::assert_matches!(end, Step::End(Ok(answer)) if answer.text == "Because.");
    }

    fn turn(updates: &[Value], result: Value) -> Result<Answer, Error> {
        let mut acp = resumed();
        acp.ask("why?");
        updates.iter().for_each(|update| _ = acp.hear(update));
        let Step::End(end) = acp.hear(&json!({"id": PROMPT, "result": result})) else { panic!() };
        end
    }

    #[test]
    fn a_turn_with_no_reply_fails_and_one_that_is_cut_off_says_so() {
        let said = [update("agent_message_chunk", "Let me look."), update("tool_call", "")];
        for reason in ["end_turn", "max_tokens"] {
            let end = |updates| turn(updates, json!({"stopReason": reason}));
            assert!(end(&[]).is_err() && end(&said).is_err(), "{reason}");
            assert_eq!(end(&said[..1]).unwrap().truncated, reason == "max_tokens");
        }
    }

    #[test]
    fn a_retry_replaces_the_half_that_was_abandoned() {
        let mut said = ["It is 80", "It is 8080."].map(|it| update("agent_message_chunk", it));
        said[1]["params"]["update"]["_meta"] = json!({"reset": true});
        assert_eq!(turn(&said, json!({"stopReason": "end_turn"})).unwrap().text, "It is 8080.");
    }

    #[test]
    fn cached_input_counts_once() {
        let (gemini, opencode) = (9010, 10);
        for input in [gemini, opencode] {
            let usage = json!({"inputTokens": input, "cachedReadTokens": 9000, "outputTokens": 5, "totalTokens": 9015});
            let result = json!({"stopReason": "end_turn", "usage": usage});
            let answer = turn(&[update("agent_message_chunk", "Hi.")], result).unwrap();
            assert_eq!(answer.usage.unwrap().input_tokens, 9010);
        }
    }

    #[test]
    fn an_agent_that_cannot_load_a_session_is_not_asked_to() {
        let step = resumed().hear(&json!({"id": INITIALIZE, "result": {"protocolVersion": 1}}));
        assert_eq!(step, Step::End(Err(Error::SessionLost)));
    }

    #[test]
    fn being_logged_out_does_not_lose_the_session() {
        let load = |code: i32| resumed().hear(&json!({"id": LOAD, "error": {"code": code}}));
        assert_eq!(load(-32603), Step::End(Err(Error::SessionLost)));
        std::assert_matches!(load(LOGIN_REQUIRED), Step::End(Err(Error::Failed(_))));
    }
}
