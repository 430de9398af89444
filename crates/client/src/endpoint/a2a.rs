//! A message to an A2A agent, and its answer, whole or as it comes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentcall_core::endpoint::Protocol;
use agentcall_core::failure::{Code, Failure, Origin};
use agentcall_core::json::has_rounded_number;
use agentcall_core::ledger::{Review, Transaction};
use agentcall_core::limits::LONGEST_TIMEOUT;
use agentcall_core::proxy::answer::HowToPay;
use agentcall_core::proxy::events::Events;
use agentcall_core::proxy::headers::{self, EVENTS, TRANSACTION};
use agentcall_core::proxy::reading::{Reading, Thread};
use agentcall_core::proxy::streamed::Streamed;
use agentcall_core::trust::review::{OWED, WAIVED};
use agentcall_core::wire::message::Attachment;
use agentcall_host::files;
use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use reqwest::Response;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Answer, Endpoint, rpc};
use crate::CallError;
use crate::api::JSON_BYTES;

/// Data stays as text, so that a large number keeps its digits.
pub enum Part {
    Text(String),
    Data(Box<RawValue>),
    File(Attachment),
}

impl Endpoint<'_> {
    /// The conversation of the last A2A answer.
    pub fn thread(&self) -> Result<Option<Thread>> {
        files::read_json(&self.thread_file())
    }

    /// `show` is given each piece of the answer as it comes, if the agent streams.
    pub async fn send(
        &self,
        parts: Vec<Part>,
        thread: Option<Thread>,
        show: Option<fn(String)>,
    ) -> Result<(Answer, Reading)> {
        #[derive(Serialize)]
        struct Message {
            parts: Vec<Box<RawValue>>,
            #[serde(flatten)]
            thread: Option<Thread>,
        }
        let parts = parts.into_iter().map(Part::spelt).collect::<Result<_, _>>()?;
        let message = to_raw_value(&Message { parts, thread })?;
        let params = format!(r#"{{"message":{message},"configuration":{{"blocking":true}}}}"#);
        let answer = match show {
            Some(show) if self.streams().await => self.stream(&params, show).await?,
            _ => self.post(rpc(1, "message/send", &params)?, HeaderMap::new()).await?,
        };
        let read = if self.profile.a2a_compliant { Reading::of_a2a } else { Reading::of_plain };
        let reading = read(&answer.body);
        if let Some(thread) = &reading.thread {
            // An answer in hand is worth more than a note of its conversation.
            let _ = files::write_json(&self.thread_file(), thread);
        }
        Ok((answer, reading))
    }

    /// By its card, since a call that it refused would count against it.
    async fn streams(&self) -> bool {
        let route = format!("/a2a/{}/.well-known/agent-card.json", self.id);
        self.profile.a2a_compliant
            && (self.line.api.get::<Value>(&route).await)
                .is_ok_and(|card| card["capabilities"]["streaming"] == true)
    }

    async fn stream(&self, params: &str, show: fn(String)) -> Result<Answer> {
        let mut response = self.begin(rpc(1, "message/stream", params)?, HeaderMap::new()).await?;
        if !headers::names(response.headers().get(CONTENT_TYPE), &EVENTS) {
            return self.unwrap_answer(response).await;
        }
        let id = response.headers().get(TRANSACTION).and_then(|id| id.to_str().ok());
        let id = id.unwrap_or_default().to_owned();
        let gathered = gather(&mut response, show).await;
        // A stream has no room for what a wrapped answer adds, so that is read from its row.
        let row = self.line.api.get::<Transaction>(&format!("/transactions/{id}")).await.ok();
        let may_owe = row.as_ref().is_none_or(|row| row.review.state == Review::Owed);
        let (body, exact_body) = gathered.map_err(|why| {
            let mut detail = format!("{} gave no whole answer to {id}: {why}", self.id);
            if may_owe {
                detail += &format!("; review it within 24 hours: agentcall review {id} --score N");
            }
            CallError::new(Origin::Callee, Failure::new(Code::AgentError, detail))
        })?;
        let how = |quote| json!(HowToPay::new(&quote, Protocol::A2a, &HeaderMap::new(), None));
        Ok(Answer {
            status_code: response.status().as_u16(),
            body,
            exact_body,
            body_encoding: None,
            transaction_id: Some(id),
            review_reminder: if may_owe { OWED } else { WAIVED }.to_owned(),
            payment: row.and_then(|row| row.payment).map(how),
            mcp_session_id: None,
        })
    }

    fn thread_file(&self) -> PathBuf {
        self.line.file("endpoints").join(format!("{}.json", self.id))
    }
}

/// The answer that the events make up; and the events themselves, if it would round a number.
async fn gather(
    response: &mut Response,
    show: fn(String),
) -> Result<(Value, Option<Box<RawValue>>)> {
    let (mut events, mut streamed) = (Events::default(), Streamed::default());
    let (mut size, mut exact) = (0, Vec::new());
    // However the stream ends, its last event tells whether the answer is whole.
    while !streamed.has_stopped()
        && let Ok(Ok(Some(chunk))) = timeout(LONGEST_TIMEOUT, response.chunk()).await
    {
        size += chunk.len();
        ensure!(size <= JSON_BYTES, "it is over {} MiB", JSON_BYTES >> 20);
        for data in events.push(&chunk) {
            let Ok(event) = serde_json::from_slice(&data) else { continue };
            exact.push(str::from_utf8(&data)?.replace('\n', " "));
            let words = streamed.take_in(event);
            if !words.is_empty() {
                show(words);
            }
        }
    }
    let body = streamed.finish().context("its stream ended before its task did")?;
    let exact = has_rounded_number(&body).then(|| format!("[{}]", exact.join(",")));
    Ok((body, exact.map(RawValue::from_string).transpose()?))
}

impl Part {
    /// As A2A 1.0 has it. The relay respells it for the target.
    fn spelt(self) -> serde_json::Result<Box<RawValue>> {
        match self {
            Self::Text(text) => to_raw_value(&json!({ "text": text })),
            Self::Data(data) => to_raw_value(&BTreeMap::from([("data", data)])),
            Self::File(file) => to_raw_value(&json!({
                "raw": BASE64_STANDARD.encode(&file.content),
                "mediaType": media_type(&file),
                "filename": file.name,
            })),
        }
    }
}

fn media_type(Attachment { name, content }: &Attachment) -> &'static str {
    match &*name.rsplit('.').next().unwrap_or_default().to_lowercase() {
        "csv" => "text/csv",
        "gif" => "image/gif",
        "jpeg" | "jpg" => "image/jpeg",
        "json" => "application/json",
        "pdf" => "application/pdf",
        "png" => "image/png",
        "webp" => "image/webp",
        _ if str::from_utf8(content).is_ok() => "text/plain",
        _ => "application/octet-stream",
    }
}
