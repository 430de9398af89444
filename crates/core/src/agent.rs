//! An agent as the relay's directory holds it.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use smol_str::{SmolStr, ToSmolStr};

use crate::answering::card::Card;
use crate::credential::KeyHash;
use crate::endpoint::Endpoint;
use crate::name::{Address, Org};
use crate::peer::PeerKeys;
use crate::time::Timestamp;
use crate::trust::Standing;

#[derive(Clone, Debug)]
pub struct Agent {
    pub id: AgentId,
    pub org: Option<Org>,
    pub key: Option<KeyHash>,
    pub created_at: Timestamp,
    /// A removed agent keeps its row, so that its id is never given to someone else.
    pub removed_at: Option<Timestamp>,
    /// Rises with every change, so that a cache can tell newer from older.
    pub revision: i64,
    pub profile: Profile,
    pub standing: Standing,
}

/// What is particular to each kind of agent.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Profile {
    Line(Arc<Line>),
    Endpoint(Arc<Endpoint>),
}

/// One person's identity, answered by a listener on their machine.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Line {
    pub address: Address,
    pub role: Role,
    pub keys: PeerKeys,
    pub card: Card,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Eq,
    PartialEq,
    Deserialize,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Member,
    Admin,
}

impl Agent {
    /// Its line, if it is one and has not been removed.
    pub fn line(&self) -> Option<&Arc<Line>> {
        let Profile::Line(line) = &self.profile else { return None };
        self.removed_at.is_none().then_some(line)
    }

    /// Its endpoint, if it is an endpoint agent and has not been withdrawn.
    pub fn endpoint(&self) -> Option<&Arc<Endpoint>> {
        let Profile::Endpoint(endpoint) = &self.profile else { return None };
        self.removed_at.is_none().then_some(endpoint)
    }

    /// Whether an org, and so the operator, vouches for it.
    pub fn is_verified(&self) -> bool {
        match &self.profile {
            Profile::Line(_) => true,
            Profile::Endpoint(endpoint) => endpoint.verified && !endpoint.third_party,
        }
    }
}

/// A line's id is its address.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Deserialize, Serialize)]
pub struct AgentId(SmolStr);

impl AgentId {
    pub const LONGEST: usize = 128;

    /// An id that was checked before it was stored.
    pub fn stored(id: &str) -> Self {
        Self(id.into())
    }

    /// An id that an endpoint agent may take. Clients put it in URLs unescaped.
    pub fn chosen(id: &str) -> Option<Self> {
        let valid = id.len() <= Self::LONGEST
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
            && // The last is how the audit log names the admin key.
            !matches!(id, "" | "." | ".." | "operator");
        valid.then(|| Self(id.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&Address> for AgentId {
    fn from(address: &Address) -> Self {
        Self(address.to_smolstr())
    }
}

impl Borrow<str> for AgentId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
