//! The ledger's rows: who called whom, when and how much, and never what was said.

use crate::agent::AgentId;
use crate::id::TransactionId;
use crate::time::Timestamp;

/// Recorded before a call goes on.
#[derive(Clone, Debug)]
pub struct Opening {
    pub id: TransactionId,
    pub at: Timestamp,
    pub caller: AgentId,
    pub callee: AgentId,
    pub protocol: &'static str,
    pub request_bytes: usize,
}

/// Recorded before its outcome goes back. The first closing of a row is the one that stands.
#[derive(Clone, Debug)]
pub struct Closing {
    pub id: TransactionId,
    pub at: Timestamp,
    pub outcome: &'static str,
    pub response_bytes: usize,
}
