//! Why a call failed, whose word that is, and what to do first.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::name::{Address, TaskId};

/// A failed call, as the relay, the callee or the caller's own machine reports it.
#[derive(Clone, Debug, Eq, PartialEq, Deserialize, Serialize, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub code: Code,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offered: Option<Vec<TaskId>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_s: Option<u32>,
}

impl Failure {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), offered: None, retry_after_s: None }
    }

    /// One wording for absent, removed, hidden and blocking, so that none can be told from another.
    pub fn unknown_handle(address: &Address) -> Self {
        Self::new(Code::UnknownHandle, format!("there is no {address} that you can call"))
    }

    /// One wording for every way to miss a context.
    pub fn context_unknown() -> Self {
        Self::new(Code::ContextUnknown, "that conversation has ended, or never was")
    }

    pub fn rate_limited(why: &str, wait: Duration) -> Self {
        let seconds = u32::try_from(wait.as_millis().div_ceil(1000)).unwrap_or(u32::MAX).max(1);
        let detail = format!("{why}; retry in {seconds} s");
        Self { retry_after_s: Some(seconds), ..Self::new(Code::RateLimited, detail) }
    }
}

#[derive(
    Clone, Copy, Debug, Eq, PartialEq, Deserialize, Serialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    UnknownHandle,
    Offline,
    Busy,
    Timeout,
    AgentError,
    Unauthorized,
    RateLimited,
    TaskNotOffered,
    ContextUnknown,
    Canceled,
    MessageTooLarge,
    ProtocolError,
    IdentityChanged,
    ConnectionFailed,
}

/// What goes with a code. A new code does not compile until it has both.
pub struct Class {
    /// The HTTP status when the relay gives this code.
    pub status: u16,
    pub first_action: &'static str,
}

impl Code {
    pub fn class(self) -> Class {
        let (status, first_action) = match self {
            Self::UnknownHandle => (404, "Check the address."),
            Self::Offline => (
                503,
                "Ask the owner to run `agentcall doctor`, or to accept queued work with \
                 `agentcall access --offline enabled`.",
            ),
            Self::Busy => (429, "Retry later."),
            Self::Timeout => (504, "Narrow the request."),
            Self::AgentError => (502, "Ask the owner to look in `agentcall history`."),
            Self::Unauthorized => {
                (401, "Ask an admin for a new invite, and run `agentcall setup` with it.")
            }
            Self::RateLimited => (429, "Wait, then call again."),
            Self::TaskNotOffered => {
                (403, "See the card with `agentcall inspect`, or ask the owner.")
            }
            Self::ContextUnknown => (404, "Start a fresh call."),
            Self::Canceled => (409, "Call again if you still want the answer."),
            Self::MessageTooLarge => (413, "Shorten the message, or attach less."),
            Self::ProtocolError => (
                400,
                "Check that both clocks are right and both sides are up to date; \
                 if they are, tell the relay's operator.",
            ),
            Self::IdentityChanged => (
                409,
                "Compare fingerprints with the other person, outside agentcall, \
                 before either of you runs `agentcall trust <address> --reset`.",
            ),
            Self::ConnectionFailed => (503, "Check your network, and that the relay is running."),
        };
        Class { status, first_action }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Relay,
    /// Sealed and signed by the callee.
    Callee,
    Local,
}
