//! What the rules' tests share.

use proptest::test_runner::{Config, RngSeed};

use crate::agent::{Agent, AgentId, Profile};
use crate::endpoint::Endpoint;
use crate::time::Timestamp;
use crate::trust::Standing;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Verified if it has an org.
pub(crate) fn endpoint_agent(id: &str, org: Option<&str>, edit: impl Fn(&mut Endpoint)) -> Agent {
    let mut endpoint = Endpoint { verified: org.is_some(), ..Endpoint::default() };
    edit(&mut endpoint);
    Agent {
        id: AgentId::stored(id),
        org: org.map(|org| org.parse().unwrap()),
        key: None,
        created_at: Timestamp(0),
        removed_at: None,
        revision: 1,
        profile: Profile::Endpoint(endpoint.into()),
        standing: Standing::default(),
    }
}
