//! Every agent and key, in memory, so that no request waits on the database to learn who it is.

use std::collections::HashMap;
use std::sync::Arc;

use agentcall_core::access::Principal;
use agentcall_core::agent::{Agent, AgentId, Line};
use agentcall_core::credential::KeyHash;
use agentcall_core::name::{Address, Org};
use agentcall_core::org::OrgRecord;
use agentcall_core::search;
use agentcall_store::Reader;
use parking_lot::RwLock;

#[derive(Default)]
pub(crate) struct Directory {
    index: RwLock<Index>,
    /// Under its own lock, so that no search holds up a call.
    pub(crate) search: RwLock<search::Index>,
}

#[derive(Default)]
struct Index {
    by_id: HashMap<AgentId, Arc<Agent>>,
    by_key: HashMap<KeyHash, Principal>,
    orgs: HashMap<Org, Arc<OrgRecord>>,
}

impl Directory {
    /// Replaces all that it holds with what the database has, which after a failover may be less.
    pub(crate) async fn read(&self, db: &mut Reader) -> agentcall_store::Result<()> {
        let (orgs, agents) = (db.orgs().await?, db.agents().await?);
        let fresh = tokio::task::spawn_blocking(|| {
            let fresh = Self::default();
            orgs.into_iter().for_each(|org| fresh.put_org(org));
            agents.into_iter().for_each(|agent| fresh.put(agent));
            fresh
        });
        let Self { index, search } = fresh.await.expect("indexing does not panic");
        (*self.index.write(), *self.search.write()) = (index.into_inner(), search.into_inner());
        Ok(())
    }

    pub(crate) fn holder(&self, key: KeyHash) -> Option<Principal> {
        self.index.read().by_key.get(&key).cloned()
    }

    pub(crate) fn with_key(&self, key: KeyHash) -> Option<Arc<Agent>> {
        self.index.read().by_key.get(&key)?.agent().cloned()
    }

    /// Any agent that there has been, whoever may see it.
    pub(crate) fn agent(&self, id: &str) -> Option<Arc<Agent>> {
        self.index.read().by_id.get(id).cloned()
    }

    pub(crate) fn org(&self, org: &Org) -> Option<Arc<OrgRecord>> {
        self.index.read().orgs.get(org).cloned()
    }

    pub(crate) fn orgs_called(&self, name: &str) -> Vec<Org> {
        let index = self.index.read();
        index.orgs.values().filter(|org| org.is_called(name)).map(|org| org.slug.clone()).collect()
    }

    pub(crate) fn line(&self, address: &Address) -> Option<Arc<Line>> {
        self.index.read().by_id.get(&AgentId::from(address))?.line().cloned()
    }

    /// Takes in a committed change. Commits can be announced out of order; the newest wins.
    pub(crate) fn put(&self, agent: Agent) {
        let agent = Arc::new(agent);
        self.put_keys(agent.clone());
        self.search.write().put(agent);
    }

    fn put_keys(&self, agent: Arc<Agent>) {
        let Index { by_id, by_key, .. } = &mut *self.index.write();
        if let Some(held) = by_id.get(&agent.id) {
            if held.revision >= agent.revision {
                return;
            }
            if let Some(key) = &held.key {
                by_key.remove(key);
            }
        }
        if let Some(key) = agent.key {
            by_key.insert(key, Principal::Agent(agent.clone()));
        }
        by_id.insert(agent.id.clone(), agent);
    }

    pub(crate) fn put_org(&self, org: OrgRecord) {
        let Index { orgs, by_key, .. } = &mut *self.index.write();
        if let Some(held) = orgs.get(&org.slug) {
            if held.revision >= org.revision {
                return;
            }
            held.keys.iter().for_each(|key| _ = by_key.remove(key));
        }
        by_key.extend(org.keys.iter().map(|key| (*key, Principal::Org(org.slug.clone()))));
        orgs.insert(org.slug.clone(), Arc::new(org));
    }
}
