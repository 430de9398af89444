//! Puts the events of an A2A stream together, into the answer that a plain send would have had.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::reading::{items, lines};
use super::verdict::is_at_work;

/// Where A2A 1.0 puts each kind of event. 0.3 puts it in the result itself.
const KINDS: [&str; 4] = ["task", "message", "statusUpdate", "artifactUpdate"];

#[derive(Debug, Default)]
pub struct Streamed {
    /// The task, or the one message. Its artifacts are kept apart.
    work: Map<String, Value>,
    artifacts: Vec<Value>,
    /// Where each artifact is, by its id.
    places: HashMap<Value, usize>,
    error: Option<Value>,
    has_stopped: bool,
}

impl Streamed {
    /// Returns the words that the event adds to the task's artifacts.
    pub fn take_in(&mut self, response: Value) -> String {
        let Some(result) = response.get("result") else {
            if response.get("error").is_some() {
                self.error = Some(response);
            }
            return String::new();
        };
        let event = KINDS.iter().find_map(|kind| result.get(kind)).unwrap_or(result);
        let is_update = event.get("parts").is_none() && event.get("taskId").is_some();
        if !is_update {
            self.work = event.as_object().cloned().unwrap_or_default();
            let artifacts = self.work.remove("artifacts").unwrap_or_default();
            self.artifacts = items(&artifacts).cloned().collect();
            self.places =
                self.artifacts.iter().map(|it| it["artifactId"].clone()).zip(0..).collect();
            return String::new();
        }
        for (ours, theirs) in [("id", "taskId"), ("contextId", "contextId"), ("status", "status")] {
            self.work.extend(event.get(theirs).map(|value| (ours.to_owned(), value.clone())));
        }
        self.has_stopped |= event["status"]["state"].is_string() && !self.is_at_work();
        let artifact = event.get("artifact");
        artifact.map(|artifact| self.add(artifact, event["append"] == true)).unwrap_or_default()
    }

    /// Whether an update has said that the task has ended, or waits for its caller.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// `None` if the events stopped while the agent was still at work.
    pub fn finish(mut self) -> Option<Value> {
        if self.error.is_some() {
            return self.error;
        }
        let has_said = self.work.contains_key("status") || self.work.contains_key("parts");
        let is_whole = has_said && !self.is_at_work();
        if !self.artifacts.is_empty() {
            self.work.insert("artifacts".to_owned(), self.artifacts.into());
        }
        is_whole.then(|| json!({ "result": self.work }))
    }

    fn is_at_work(&self) -> bool {
        let state = self.work.get("status").and_then(|status| status["state"].as_str());
        state.is_some_and(is_at_work)
    }

    fn add(&mut self, artifact: &Value, appends: bool) -> String {
        let words = lines(items(&artifact["parts"]));
        let gap = if self.artifacts.is_empty() { "" } else { "\n" };
        let place =
            self.places.entry(artifact["artifactId"].clone()).or_insert(self.artifacts.len());
        match self.artifacts.get_mut(*place) {
            Some(held) if appends => {
                if let Some(Value::Array(parts)) = held.get_mut("parts") {
                    append(parts, &artifact["parts"]);
                }
                return words;
            }
            Some(held) => held.clone_from(artifact),
            None => self.artifacts.push(artifact.clone()),
        }
        format!("{gap}{words}")
    }
}

/// A piece of text goes on from the one before, which may have ended inside a word.
fn append(parts: &mut Vec<Value>, more: &Value) {
    let mut more = items(more).peekable();
    if let Some(Value::String(held)) = parts.last_mut().and_then(|part| part.get_mut("text"))
        && let Some(piece) = more.next_if(|part| part["text"].is_string())
    {
        held.extend(piece["text"].as_str());
    }
    parts.extend(more.cloned());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::reading::Reading;
    use crate::proxy::verdict::Rpc;

    fn fold(results: &[Value]) -> (String, Option<Reading>) {
        let mut streamed = Streamed::default();
        let words = results.iter().map(|it| streamed.take_in(json!({"result": it}))).collect();
        (words, streamed.finish().as_ref().map(Reading::of_a2a))
    }

    #[test]
    fn pieces_are_appended_or_replaced_and_only_an_end_finishes() {
        let piece = |id, text, append| {
            let artifact = json!({"artifactId": id, "parts": [{"text": text}]});
            json!({"taskId": "t", "artifact": artifact, "append": append})
        };
        let status = |state| json!({"taskId": "t", "contextId": "c", "status": {"state": state}});
        let events = [
            status("working"),
            piece("a", "Ki", false),
            json!({"artifactUpdate": piece("a", "el", true)}),
            piece("b", "draft", false),
            piece("b", "Oslo", false),
            json!({"statusUpdate": status("TASK_STATE_INPUT_REQUIRED")}),
        ];
        let (words, reading) = fold(&events);
        let Reading { text, thread, .. } = reading.unwrap();
        assert_eq!([words, text], ["Kiel\ndraft\nOslo", "Kiel\nOslo"]);
        assert_eq!(thread.unwrap().task_id.unwrap(), "t");
        assert_eq!((fold(&events[..5]).1, fold(&[]).1), (None, None));

        let message = json!({"message": {"taskId": "t", "parts": [{"text": "hi"}]}});
        assert_eq!(fold(&[message]).1.unwrap().text, "hi");
    }

    #[test]
    fn the_caller_and_the_relay_agree_on_when_a_task_has_stopped() {
        let stopped = ["completed", "input-required", "TASK_STATE_FAILED"].map(|it| (it, true));
        let going =
            ["submitted", "WORKING", "unknown", "TASK_STATE_UNSPECIFIED"].map(|it| (it, false));
        for (state, stops) in going.into_iter().chain(stopped) {
            let event = json!({"result": {"taskId": "t", "status": {"state": state}}});
            let by_relay = Rpc::parse(&event.to_string()).unwrap().stops_task();
            let mut streamed = Streamed::default();
            streamed.take_in(event);
            let said = [by_relay, streamed.has_stopped(), streamed.finish().is_some()];
            assert_eq!(said, [stops; 3], "{state}");
        }
    }
}
