use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fields::MOST_BY_WEIGHT;
use crate::a2a::AgentCard;
use crate::agent::AgentId;
use crate::credential::Secret;
use crate::endpoint::Visibility;
use crate::search::Phrase;

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    PendingClaim,
    PendingSignature,
    Rotated,
    Withdrawn,
}

/// Where an agent's key stands: it is here, or behind a link, or waits for a signature.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Handover {
    pub agent_id: String,
    pub status: Status,
    /// Shown this once.
    #[schemars(with = "Option<String>")]
    pub agent_key: Option<Secret>,
    /// Gives the key to whoever opens it first, within 24 hours.
    #[schemars(with = "Option<String>")]
    pub claim_link: Option<Secret>,
}

impl Handover {
    pub fn pending_signature(id: &AgentId) -> Self {
        let status = Status::PendingSignature;
        Self { agent_id: id.to_string(), status, agent_key: None, claim_link: None }
    }

    pub fn pending_claim(id: &AgentId, link: Secret) -> Self {
        Self { status: Status::PendingClaim, claim_link: Some(link), ..Self::pending_signature(id) }
    }

    pub fn rotated(id: &AgentId, key: Secret) -> Self {
        Self { status: Status::Rotated, agent_key: Some(key), ..Self::pending_signature(id) }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Registration {
    #[serde(flatten)]
    pub handover: Handover,
    pub message: &'static str,
    pub trust_score: u8,
    pub verified: bool,
    pub visibility: Visibility,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Withdrawal {
    pub agent_id: String,
    pub status: Status,
}

/// A review that its caller owes.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Due {
    pub transaction_id: String,
    pub receiver_agent_id: String,
    pub due_at: String,
    /// 18, 12 or 6, once it is due within that many hours.
    pub within_hours: Option<u64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct OrgView {
    pub org_id: String,
    pub org_name: String,
    pub org_domain: Option<String>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct IssuedOrgKey {
    pub org_id: String,
    /// Shown this once.
    #[schemars(with = "String")]
    pub api_key: Secret,
}

/// What an agent card would put in a registration.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Imported {
    pub source_url: String,
    pub preview: Preview,
    pub missing_fields: Vec<&'static str>,
    pub note: &'static str,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Preview {
    pub org_name: String,
    pub specialty: Option<String>,
    pub endpoint_url: Option<String>,
    pub capabilities: Vec<String>,
}

impl Imported {
    pub fn new(source_url: String, card: AgentCard) -> Self {
        let endpoint_url = card.endpoint_url();
        let names =
            card.skills.iter().filter_map(|skill| skill.id.as_ref().or(skill.name.as_ref()));
        let names = names.chain(card.skills.iter().flat_map(|skill| &skill.tags));
        let capabilities = first_capabilities(names);
        let missing = [
            Some("agent_id"),
            Some("contact_email"),
            endpoint_url.is_none().then_some("endpoint_url"),
            capabilities.is_empty().then_some("capabilities"),
        ];
        let org_name = card.provider.and_then(|provider| provider.organization);
        Self {
            source_url,
            preview: Preview {
                org_name: org_name.unwrap_or(card.name),
                specialty: card.description,
                endpoint_url,
                capabilities,
            },
            missing_fields: missing.into_iter().flatten().collect(),
            note: "Nothing was stored. Check the preview, add the missing fields and register it. \
                   Without an org key, leave out org_name.",
        }
    }
}

/// As many different names as may be registered with no weights.
pub fn first_capabilities<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut kept: Vec<(Phrase, &String)> = Vec::new();
    for (phrase, name) in names.filter_map(|name| Some((Phrase::new(name)?, name))) {
        if kept.len() == MOST_BY_WEIGHT[0] {
            break;
        }
        if !kept.iter().any(|(other, _)| other.is_same_as(&phrase)) {
            kept.push((phrase, name));
        }
    }
    kept.into_iter().map(|(_, name)| name.clone()).collect()
}
