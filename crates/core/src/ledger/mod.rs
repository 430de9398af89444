//! The ledger's rows: who called whom, when and how much, and never what was said.

pub mod observed;
pub mod sift;
pub mod traffic;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use strum::{EnumString, IntoStaticStr};

use crate::agent::AgentId;
use crate::delivery::job::Reason;
use crate::endpoint::{self, Rail};
use crate::id::TransactionId;
use crate::ledger::traffic::Parties;
use crate::name::Org;
use crate::time::Timestamp;

/// Thousands wait for the database at once, so the usual one holds no memory but its own.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Row {
    pub id: TransactionId,
    pub at: Timestamp,
    /// Absent for a wallet that came to `/pay` with no key and no `call_ref`.
    pub caller: Option<AgentId>,
    pub caller_org: Option<Org>,
    pub callee: AgentId,
    pub callee_org: Option<Org>,
    pub protocol: Protocol,
    /// The JSON-RPC method, or for a raw call the HTTP one.
    pub method: Option<SmolStr>,
    pub request_bytes: usize,
    pub review: Review,
    /// What the caller gave, once the review is [`Review::Given`].
    pub score: Option<u8>,
    pub payment: Option<Box<Payment>>,
    /// Absent while the call is under way, and for good if the relay stopped meanwhile.
    pub end: Option<End>,
}

impl Row {
    pub fn parties(&self) -> Parties<'_> {
        Parties {
            caller: self.caller.as_ref(),
            caller_org: self.caller_org.as_ref(),
            callee: &self.callee,
            callee_org: self.callee_org.as_ref(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct End {
    pub outcome: Outcome,
    /// The target's own, if it answered.
    pub status_code: Option<u16>,
    pub response_bytes: usize,
    pub duration_ms: u64,
}

/// Ends a row that was recorded open. The first closing of a row is the one that stands.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Closing {
    pub id: TransactionId,
    pub at: Timestamp,
    pub outcome: Outcome,
    pub status_code: Option<u16>,
    pub response_bytes: usize,
    /// Replaces [`Review::Barred`] and no other state.
    pub review: Review,
}

impl Closing {
    pub fn sealed(id: TransactionId, at: Timestamp, reason: Reason, response_bytes: usize) -> Self {
        let (outcome, review) = match reason {
            Reason::Completed => (Outcome::Completed, Review::Optional),
            Reason::Failed => (Outcome::Failed, Review::Optional),
            Reason::Canceled => (Outcome::Canceled, Review::Barred),
            Reason::Expired => (Outcome::Expired, Review::Barred),
            Reason::Revoked => (Outcome::Revoked, Review::Barred),
            Reason::DeliveryFailed => (Outcome::DeliveryFailed, Review::Barred),
            Reason::IndeterminateExecution => (Outcome::IndeterminateExecution, Review::Barred),
        };
        Self { id, at, outcome, status_code: None, response_bytes, review }
    }
}

/// A row that a [`Closing`] has ended.
#[derive(Clone, Debug)]
pub struct Ended {
    pub at: Timestamp,
    pub caller: Option<AgentId>,
    pub callee: AgentId,
    pub protocol: Protocol,
    pub end: End,
}

/// A row as the API shows it. What tells of the call's end is null until it has one.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Transaction {
    pub transaction_id: String,
    pub created_at: String,
    pub caller_agent_id: Option<String>,
    pub receiver_agent_id: String,
    pub protocol: Protocol,
    pub method: Option<String>,
    pub status_code: Option<u16>,
    pub outcome: Option<Outcome>,
    pub request_bytes: usize,
    pub response_bytes: Option<usize>,
    pub duration_ms: Option<u64>,
    pub payment: Option<Payment>,
    pub review: Reviewed,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Reviewed {
    pub state: Review,
    pub score: Option<u8>,
}

impl From<Row> for Transaction {
    fn from(row: Row) -> Self {
        Self {
            transaction_id: row.id.to_string(),
            created_at: row.at.to_string(),
            caller_agent_id: row.caller.map(|caller| caller.to_string()),
            receiver_agent_id: row.callee.to_string(),
            protocol: row.protocol,
            method: row.method.map(String::from),
            status_code: row.end.and_then(|end| end.status_code),
            outcome: row.end.map(|end| end.outcome),
            request_bytes: row.request_bytes,
            response_bytes: row.end.map(|end| end.response_bytes),
            duration_ms: row.end.map(|end| end.duration_ms),
            payment: row.payment.map(|payment| *payment),
            review: Reviewed { state: row.review, score: row.score },
        }
    }
}

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variants:tt)* }) => {
        #[derive(Clone, Copy, Debug, Eq, PartialEq, Deserialize, Serialize, JsonSchema, EnumString, IntoStaticStr)]
        $(#[$doc])*
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($variants)* }
    };
}

words!(
    #[schemars(rename = "CallProtocol")]
    Protocol {
        Sealed,
        #[strum(serialize = "a2a")]
        A2a,
        Mcp,
        Raw,
    }
);

impl From<endpoint::Protocol> for Protocol {
    fn from(protocol: endpoint::Protocol) -> Self {
        match protocol {
            endpoint::Protocol::A2a => Self::A2a,
            endpoint::Protocol::Mcp => Self::Mcp,
            endpoint::Protocol::Raw => Self::Raw,
        }
    }
}

words!(Outcome {
    Completed,
    /// The target answered with an error, or with something that could not be read.
    Failed,
    PaymentRequired,
    /// An MCP handshake or notification, which asks for no work.
    Acknowledged,
    /// The request never left.
    Unreachable,
    Timeout,
    Canceled,
    Expired,
    Revoked,
    DeliveryFailed,
    IndeterminateExecution,
});

impl Outcome {
    /// `None` for the outcomes that say nothing of how well the agent works.
    pub fn is_success(self) -> Option<bool> {
        use Outcome::*;
        match self {
            Completed => Some(true),
            Failed | Unreachable | Timeout | DeliveryFailed | IndeterminateExecution => Some(false),
            PaymentRequired | Acknowledged | Canceled | Expired | Revoked => None,
        }
    }
}

words!(
    /// Where a row stands with its caller's review.
    #[schemars(rename = "ReviewState")]
    Review {
        /// No work was done that its caller could judge.
        Barred,
        Optional,
        Owed,
        Given,
        /// It was owed, and the penalty has been counted.
        Missed,
    }
);

/// What a target asked for, or what it was sent. Never the signed payment itself.
#[derive(Clone, Debug, Eq, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Payment {
    pub outcome: Settlement,
    pub rail: Rail,
    /// In the asset's smallest unit.
    pub amount: Option<String>,
    pub asset: Option<String>,
    pub network: Option<String>,
    pub pay_to: Option<String>,
    pub payer: Option<String>,
    /// The receipt's name for the transfer.
    pub transaction: Option<String>,
    /// The call whose 402 this answers.
    #[schemars(with = "Option<String>")]
    pub call_ref: Option<TransactionId>,
    /// The terms are not among those that the agent lists.
    pub price_mismatch: bool,
}

words!(Settlement {
    /// Asked for in a 402, and not paid in this call.
    Quoted,
    /// The target's receipt says so.
    Settled,
    Refused,
    /// It was sent, and no answer says what became of it.
    Unknown,
});
