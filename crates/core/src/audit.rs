//! The record of who changed what in an org. An event commits with its change.

use serde::{Deserialize, Serialize};

use crate::name::Org;
use crate::time::Timestamp;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Event {
    pub at: Timestamp,
    pub org: Org,
    pub actor: String,
    pub event: Action,
    /// What the action was done to: an org, an invite or an agent.
    pub subject: String,
}

#[derive(
    Clone, Copy, Debug, Eq, PartialEq, Deserialize, Serialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    OrgCreated,
    InviteCreated,
    InviteRevoked,
    MemberJoined,
    MemberReplaced,
    MemberRemoved,
    KeyRotated,
    EncryptionKeyRenewed,
    CardPublished,
    OrgKeyCreated,
    AgentRegistered,
    AgentUpdated,
    AgentWithdrawn,
}
