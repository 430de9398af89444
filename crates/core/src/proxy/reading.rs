//! A target's answer as a person reads it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::verdict::plain_state;

#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub text: String,
    pub failed: bool,
    /// The state of an A2A task that has not completed, such as `input-required`.
    pub state: Option<String>,
    pub thread: Option<Thread>,
}

/// The fields by which an A2A message continues a conversation.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub context_id: String,
    /// Only while the task waits for the caller, since one that has ended takes no message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
}

impl Reading {
    pub fn of_plain(body: &Value) -> Self {
        Self { text: shown(body), ..Self::default() }
    }

    /// In either version.
    pub fn of_a2a(body: &Value) -> Self {
        let Some(result) = body.get("result") else { return Self::of_error(body) };
        let work = result.get("task").or(result.get("message")).unwrap_or(result);
        let state = work["status"]["state"].as_str().map(|state| plain_state(state).to_string());
        let state = state.filter(|state| state != "completed");
        let mut holders: Vec<_> = items(&work["artifacts"]).collect();
        if holders.is_empty() || state.is_some() {
            holders.extend([work, &work["status"]["message"]]);
        }
        let parts = holders.into_iter().flat_map(|holder| items(&holder["parts"]));
        let waits = matches!(state.as_deref(), Some("input-required" | "auth-required"));
        let thread = work["contextId"].as_str().map(|context| Thread {
            context_id: context.to_owned(),
            task_id: work["id"].as_str().filter(|_| waits).map(str::to_owned),
        });
        let failed = matches!(state.as_deref(), Some("failed" | "rejected" | "canceled"));
        Self { text: lines(parts), failed, state, thread }
    }

    /// A tool's result.
    pub fn of_mcp(body: &Value) -> Self {
        let Some(result) = body.get("result") else { return Self::of_error(body) };
        if result["resultType"] == "input_required" {
            let text = "the tool did not finish, as it wants more input than one call gives";
            return Self { text: text.to_owned(), failed: true, ..Self::default() };
        }
        let text = match (lines(items(&result["content"])), result.get("structuredContent")) {
            (text, Some(structured)) if text.is_empty() => shown(structured),
            (text, _) => text,
        };
        Self { text, failed: result["isError"] == true, ..Self::default() }
    }

    fn of_error(body: &Value) -> Self {
        let text = shown(body.pointer("/error/message").unwrap_or(body));
        Self { text, failed: true, ..Self::default() }
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A2A's parts, or MCP's blocks, whose `data` is base64 and never shown.
pub(super) fn lines<'a>(parts: impl Iterator<Item = &'a Value>) -> String {
    let line = |part: &Value| {
        let data = part.get("data").filter(|_| part.get("mimeType").is_none());
        part.get("text").or(part.pointer("/resource/text")).or(data).map(shown).unwrap_or_else(
            || {
                let file = part.get("file").unwrap_or(part);
                let keys = ["filename", "name", "url", "uri", "mediaType", "mimeType"];
                let about: Vec<_> = keys.iter().filter_map(|key| file[key].as_str()).collect();
                format!("[file {}; --json has it]", about.join(" "))
            },
        )
    };
    parts.map(line).collect::<Vec<_>>().join("\n")
}

fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_that_wants_more_input_has_not_answered() {
        let result = json!({"resultType": "input_required", "requestState": "x"});
        let reading = Reading::of_mcp(&json!({"result": result}));
        assert!(reading.failed && reading.text.contains("did not finish"));
    }
}
