//! One turn of Claude Code's `stream-json`.

use agentcall_core::message::Usage;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::dialogue::{Dialogue, Step, text};
use crate::{Answer, Error};

#[derive(Deserialize, Serialize)]
pub struct Session {
    pub id: String,
    /// Claude Code reports the cost of the whole session, so a turn's is a difference.
    cost_usd: f64,
}

pub struct Claude {
    question: String,
    resumed: Option<Session>,
    has_written: bool,
}

impl Claude {
    pub fn new(question: String, resumed: Option<Session>) -> Self {
        Self { question, resumed, has_written: false }
    }

    fn ending(&self, result: &Value) -> Result<Answer, Error> {
        // An API failure still has the subtype `success`.
        if result["is_error"] != false {
            let errors =
                result["errors"].as_array().into_iter().flatten().chain([&result["result"]]);
            let cause = errors.filter_map(Value::as_str).collect::<Vec<_>>().join("; ");
            if cause.starts_with("No conversation found") {
                return Err(Error::SessionLost);
            }
            return Err(Error::failed(&format!("Claude Code failed: {cause}")));
        }
        let id = text(result, "/session_id").to_owned();
        if self.resumed.as_ref().is_some_and(|session| session.id != id) {
            return Err(Error::SessionLost);
        }
        let count = |name: &str| result["usage"][name].as_u64().unwrap_or_default();
        let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        let total = result["total_cost_usd"].as_f64();
        let before = self.resumed.as_ref().map_or(0.0, |session| session.cost_usd);
        let denials = result["permission_denials"].as_array().into_iter().flatten();
        Ok(Answer {
            text: text(result, "/result").to_owned(),
            truncated: false,
            session: Some(json!(Session { id, cost_usd: total.unwrap_or(before) }).to_string()),
            usage: Some(Usage {
                input_tokens: input.map(count).iter().sum(),
                output_tokens: count("output_tokens"),
                cost_usd: total.map(|total| ((total - before).max(0.0) * 1e9).round() / 1e9),
            }),
            denied_tools: denials.map(|denial| text(denial, "/tool_name").to_owned()).collect(),
        })
    }
}

impl Dialogue for Claude {
    fn open(&mut self) -> Value {
        // `client_composed` turns off `/command` and `@path`.
        json!({"type": "user", "client_composed": true, "message": {"role": "user", "content": self.question}})
    }

    fn hear(&mut self, event: &Value) -> Step {
        match text(event, "/type") {
            "result" => Step::End(self.ending(event)),
            "stream_event" if text(event, "/event/delta/type") == "text_delta" => {
                self.has_written = true;
                Step::Write(text(event, "/event/delta/text").to_owned())
            }
            "stream_event"
                if self.has_written && text(event, "/event/content_block/type") == "text" =>
            {
                Step::Write("\n\n".to_owned())
            }
            _ => Step::Wait,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resumed() -> Claude {
        Claude::new(String::new(), Some(Session { id: "one".into(), cost_usd: 0.25 }))
    }

    #[test]
    fn an_error_dressed_as_success_is_no_answer() {
        let result = json!({"type": "result", "subtype": "success", "is_error": true, "result": "API Error"});
        assert_eq!(
            resumed().hear(&result),
            Step::End(Err(Error::failed("Claude Code failed: API Error")))
        );
    }

    #[test]
    fn an_answer_from_another_session_is_a_lost_session() {
        let result =
            json!({"type": "result", "is_error": false, "result": "hi", "session_id": "two"});
        assert_eq!(resumed().hear(&result), Step::End(Err(Error::SessionLost)));
    }
}
