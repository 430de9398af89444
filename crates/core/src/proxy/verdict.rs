//! How a call went. A2A and MCP send their errors with HTTP 200, so the body decides.

use std::borrow::Cow;

use http::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::Exchange;
use super::payment::{document, quoted_in};
use crate::a2a::Method;
use crate::endpoint::Endpoint;
use crate::json;
use crate::ledger::{Outcome, Payment};

/// The few fields of a JSON-RPC message that the relay reads.
#[derive(Debug, Default, Deserialize)]
pub struct Rpc<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<Cow<'a, str>>,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    result: Option<Work<'a>>,
}

/// A result, or a task or an update inside one.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Work<'a> {
    #[serde(borrow)]
    status: Option<&'a RawValue>,
    #[serde(borrow, alias = "statusUpdate")]
    task: Option<Box<Work<'a>>>,
    /// An update has one, and a task does not.
    task_id: Option<IgnoredAny>,
    is_error: Option<bool>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<Meta<'a>>,
}

#[derive(Debug, Deserialize)]
struct Meta<'a> {
    #[serde(borrow, rename = "x402/payment-response")]
    receipt: Option<&'a RawValue>,
}

impl<'a> Rpc<'a> {
    /// `None` unless `text` is JSON in about that shape.
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Whether it is the answer to the request whose id has the text `asked`. An error with no id
    /// is about a request that could not be read.
    pub fn answers(&self, asked: &str) -> bool {
        let is_same = |id: &str| {
            id == asked || json::text(id).is_some_and(|id| Some(id) == json::text(asked))
        };
        self.method.is_none() && self.id.map_or(self.error.is_some(), |id| is_same(id.get()))
    }

    /// The method of a server's own request, on which its answer waits.
    pub fn question(&self) -> Option<&str> {
        self.method.as_deref().filter(|method| self.id.is_some() && *method != "ping")
    }

    pub fn reports_failure(&self) -> bool {
        self.error.is_some() || self.result.as_ref().is_some_and(Work::has_failed)
    }

    /// Whether it is an A2A update that the task has ended, or waits for its caller.
    pub fn stops_task(&self) -> bool {
        let work = self.result.as_ref().map(|work| work.task.as_deref().unwrap_or(work));
        let state = work.filter(|work| work.task_id.is_some()).and_then(Work::state);
        state.is_some_and(|state| !is_at_work(state))
    }

    /// What it asks to be paid, inside the message.
    pub fn quote(&self, target: &Endpoint) -> Option<Payment> {
        quoted_in(target, &self.terms()?)
    }

    /// The x402 requirements of a failed MCP tool, or of an A2A task that waits for them to be met.
    pub(super) fn terms(&self) -> Option<Value> {
        let work = self.result.as_ref()?;
        if work.is_error == Some(true) {
            let as_text = || Some(document(read(work.content?)[0]["text"].as_str()?.as_bytes()));
            let are_terms = |terms: &Value| terms.get("x402Version").is_some();
            let structured = work.structured_content.map(read).filter(are_terms);
            return structured.or_else(as_text).filter(are_terms);
        }
        let status = work.status_about_payment()?;
        let waits = plain_state(status["state"].as_str()?) == "input-required";
        status["message"]["metadata"].get("x402.payment.required").filter(|_| waits).cloned()
    }

    /// An MCP tool's is among its terms if it failed to settle. An A2A task lists every attempt's.
    pub fn receipt(&self) -> Option<Value> {
        let work = self.result.as_ref()?;
        let of_task = || {
            let status = work.status_about_payment()?;
            status["message"]["metadata"]["x402.payment.receipts"].as_array()?.last().cloned()
        };
        let of_tool = work.meta.as_ref().and_then(|meta| meta.receipt).map(read);
        of_tool.or_else(|| self.terms()?.get("x402/payment-response").cloned()).or_else(of_task)
    }
}

/// An A2A task's state, of either version and in any case, as 0.3 spells it.
pub(super) fn plain_state(state: &str) -> SmolStr {
    let letters = state.trim_start_matches("TASK_STATE_").chars();
    letters.map(|it| if it == '_' { '-' } else { it.to_ascii_lowercase() }).collect()
}

/// Whether an A2A task in this state has neither ended nor waits for its caller.
pub(super) fn is_at_work(state: &str) -> bool {
    matches!(&*plain_state(state), "submitted" | "working" | "unknown" | "unspecified")
}

fn read(json: &RawValue) -> Value {
    document(json.get().as_bytes())
}

impl Work<'_> {
    /// No tree is built for any other status.
    fn status_about_payment(&self) -> Option<Value> {
        let status = self.task.as_deref().unwrap_or(self).status?;
        status.get().contains("x402.payment.").then(|| read(status))
    }

    fn state(&self) -> Option<&str> {
        #[derive(Deserialize)]
        struct Status<'a> {
            state: &'a str,
        }
        Some(serde_json::from_str::<Status<'_>>(self.status?.get()).ok()?.state)
    }

    fn has_failed(&self) -> bool {
        self.is_error == Some(true)
            || matches!(self.state().map(plain_state).as_deref(), Some("failed" | "rejected"))
            || self.task.as_ref().is_some_and(|task| task.has_failed())
    }
}

impl Exchange {
    /// Reads an answer, or one event of it.
    pub fn read<'a>(&self, answer: &'a [u8]) -> Option<Rpc<'a>> {
        let text = || str::from_utf8(answer).ok();
        match self {
            Self::Plain => None,
            Self::A2aHttp(_) => {
                let text = text()?;
                Some(Rpc { result: serde_json::from_str(text).ok(), ..Rpc::parse(text)? })
            }
            _ => Rpc::parse(text()?),
        }
    }

    /// `rpc` is the whole answer, if it could be read as one.
    pub fn outcome(&self, status: StatusCode, rpc: Option<&Rpc<'_>>) -> Outcome {
        let has_result = rpc.is_some_and(|rpc| rpc.result.is_some() && !rpc.reports_failure());
        match self {
            _ if status == StatusCode::PAYMENT_REQUIRED => Outcome::PaymentRequired,
            Self::McpUpkeep if !status.is_server_error() => Outcome::Acknowledged,
            _ if !status.is_success() => Outcome::Failed,
            Self::A2aHttp(_) if rpc.is_some_and(Rpc::reports_failure) => Outcome::Failed,
            Self::Plain | Self::A2aHttp(_) => Outcome::Completed,
            Self::McpNotice | Self::McpUpkeep => Outcome::Acknowledged,
            _ if !has_result => Outcome::Failed,
            Self::McpOpening(_) => Outcome::Acknowledged,
            Self::A2a(_) | Self::Mcp(_) => Outcome::Completed,
        }
    }

    /// The text of the id that the answer will carry, for MCP.
    pub fn awaited_id(&self) -> Option<&str> {
        match self {
            Self::Mcp(id) | Self::McpOpening(id) => Some(id),
            _ => None,
        }
    }

    pub fn asks_for_work(&self) -> bool {
        !matches!(self, Self::McpOpening(_) | Self::McpNotice | Self::McpUpkeep)
    }

    pub fn lists_tasks(&self) -> bool {
        matches!(self, Self::A2a(Some(Method::ListTasks)) | Self::A2aHttp(Some(Method::ListTasks)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_under_200_is_a_failure() {
        let judge = |body| {
            Exchange::A2a(Some(Method::Send)).outcome(StatusCode::OK, Rpc::parse(body).as_ref())
        };
        for body in [
            r#"{"error": {"code": -32601}}"#,
            r#"{"result": {"kind": "task", "status": {"state": "failed"}}}"#,
            r#"{"result": {"task": {"status": {"state": "TASK_STATE_REJECTED"}}}}"#,
            r#"{"result": {"statusUpdate": {"status": {"state": "TASK_STATE_FAILED"}}}}"#,
            r#"{"result": {"status": {"state": "FAILED"}}}"#,
            r#"{"result": {"isError": true}}"#,
            r#"{"hello": 1}"#,
            "<html>",
        ] {
            assert_eq!(judge(body), Outcome::Failed, "{body}");
        }
        for body in [
            r#"{"result": {"status": {"state": "input-required"}}, "error": null}"#,
            r#"{"result": {"status": "working", "structuredContent": {"state": "failed"}}}"#,
        ] {
            assert_eq!(judge(body), Outcome::Completed, "{body}");
        }
    }
}
