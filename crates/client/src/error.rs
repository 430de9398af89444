//! The errors that callers of this crate look for inside an `anyhow::Error`.

use agentcall_core::failure::{Code, Failure, Origin};
use serde::Serialize;

/// A failure with one of a call's codes.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{failure}")]
pub struct CallError {
    #[serde(flatten)]
    pub failure: Failure,
    pub origin: Origin,
    /// Whether the request may have arrived although no answer did.
    #[serde(skip)]
    pub(crate) in_doubt: bool,
}

impl CallError {
    pub fn new(origin: Origin, failure: Failure) -> Self {
        Self { failure, origin, in_doubt: false }
    }

    pub fn local(code: Code, detail: impl Into<String>) -> Self {
        Self::new(Origin::Local, Failure::new(code, detail))
    }

    pub(crate) fn dropped(cause: impl std::fmt::Display) -> Self {
        let detail = format!("the connection to the relay was lost: {cause}");
        Self { in_doubt: true, ..Self::local(Code::ConnectionFailed, detail) }
    }

    /// Whether the call is known to be over. After any other error its agent may still answer.
    pub fn is_final(&self) -> bool {
        self.origin == Origin::Callee || self.failure.code == Code::Canceled
    }

    pub fn code_of(error: &anyhow::Error) -> Option<Code> {
        error.downcast_ref::<Self>().map(|error| error.failure.code)
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self::new(Origin::Local, failure)
    }
}

/// Any other no from the relay, which did nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub(crate) String);
