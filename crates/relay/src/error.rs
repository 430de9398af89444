//! Why an operation was refused.

use agentcall_core::failure::{Code, Failure};
use agentcall_core::id::TransactionId;
use agentcall_core::proxy::Unfit;
use agentcall_core::registry::InvalidField;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// A refusal that has one of a call's failure codes.
    #[error(transparent)]
    Call(#[from] Failure),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// A field is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The request could not be read, and the HTTP layer has said why.
    #[error("{detail}")]
    Unreadable { status: u16, detail: String },
    /// The cause is in the log, and is not for callers.
    #[error(
        "the relay could not use its database, which may be down or out of disk, and took no action; tell its operator"
    )]
    Store,
    #[error(
        "the relay lost its database while saving this, which may or may not have taken effect; check before you send it again"
    )]
    Unconfirmed,
    #[error(
        "the relay cannot write its ledger, so it forwards nothing; its disk may be full, tell its operator"
    )]
    Ledger,
    #[error(
        "the call was forwarded, but the relay could not log it and so withholds the answer; tell its operator"
    )]
    Unlogged,
    /// A call's target gave no usable answer.
    #[error("{detail}")]
    Target { status: u16, detail: String, transaction: TransactionId },
}

impl Error {
    pub(crate) fn unauthorized() -> Self {
        Self::unauthenticated("the relay does not accept this key")
    }

    pub(crate) fn unauthenticated(why: impl Into<String>) -> Self {
        Failure::new(Code::Unauthorized, why).into()
    }

    pub(crate) fn bad_request(detail: impl Into<String>) -> Self {
        Self::Unreadable { status: 400, detail: detail.into() }
    }

    pub(crate) fn too_large(what: &str, limit: usize) -> Self {
        let detail = format!("{what} is over the limit of {} MiB; send less", limit >> 20);
        Failure::new(Code::MessageTooLarge, detail).into()
    }

    pub(crate) fn status(&self) -> u16 {
        match self {
            Self::Call(failure) => failure.code.class().status,
            Self::Forbidden(_) => 403,
            Self::NotFound(_) => 404,
            Self::Conflict(_) => 409,
            Self::Invalid(_) => 422,
            Self::Unreadable { status, .. } | Self::Target { status, .. } => *status,
            Self::Store | Self::Unconfirmed | Self::Ledger | Self::Unlogged => 500,
        }
    }
}

impl From<InvalidField> for Error {
    fn from(error: InvalidField) -> Self {
        match error.field {
            // The Aidress contract has a status of its own for this one.
            "public_key" => Self::bad_request(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl From<Unfit> for Error {
    fn from(Unfit(why): Unfit) -> Self {
        Self::Invalid(why)
    }
}

impl From<agentcall_store::Error> for Error {
    fn from(error: agentcall_store::Error) -> Self {
        tracing::error!(%error, "the database failed");
        Self::Store
    }
}
