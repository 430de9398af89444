//! Finds the best few of many agents without looking at each.
//!
//! Every agent has a slot, and every [`Facet`] a bitmap of the slots that have it. Filters, what a
//! requester may see, and the agents that reach each `match_score` are all sums and products of
//! those bitmaps. The rest of an agent's rank does not depend on the query, so it is kept sorted.

mod order;
mod phrase;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use order::Order;
pub use phrase::Phrase;
use roaring::{MultiOps, RoaringBitmap};

use crate::access::Requester;
use crate::agent::{Agent, AgentId};
use crate::endpoint::{Protocol, Rail};
use crate::name::Org;

const FIT_WEIGHT: f64 = 0.45;
const WEIGHTS: [u8; 3] = [1, 2, 3];

#[derive(Default)]
pub struct Index {
    slots: HashMap<AgentId, u32>,
    agents: Vec<Arc<Agent>>,
    facets: HashMap<Facet, RoaringBitmap>,
    by_merit: Order,
    by_trust: Order,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Facet {
    Listed,
    Public,
    Org(Org),
    Rail(Rail),
    Protocol(Protocol),
    /// A phrase's key, and its weight.
    Capability(String, u8),
}

#[derive(Default)]
pub struct Query {
    /// An agent needs one of these, if there are any.
    pub capabilities: Vec<Phrase>,
    /// An agent needs one facet from each list.
    pub filters: Vec<Vec<Facet>>,
    pub limit: usize,
}

pub struct Match {
    pub agent: Arc<Agent>,
    /// The sum of the weights of its capabilities that matched.
    pub score: u32,
}

/// Slots by the weight that they have gathered.
type Levels = BTreeMap<u32, RoaringBitmap>;

impl Index {
    /// Takes in an agent, unless a newer revision of it is here.
    pub fn put(&mut self, agent: Arc<Agent>) {
        let slot = *self.slots.entry(agent.id.clone()).or_insert(self.agents.len() as u32);
        match self.agents.get_mut(slot as usize) {
            Some(held) if held.revision >= agent.revision => return,
            Some(held) => {
                let older = std::mem::replace(held, agent.clone());
                for facet in facets(&older) {
                    let slots = self.facets.entry(facet.clone()).or_default();
                    slots.remove(slot);
                    if slots.is_empty() {
                        self.facets.remove(&facet);
                    }
                }
            }
            None => self.agents.push(agent.clone()),
        }
        for facet in facets(&agent) {
            self.facets.entry(facet).or_default().insert(slot);
        }
        self.by_merit.put(slot, (merit(&agent) * 1e9) as u32, &agent.id);
        self.by_trust.put(slot, agent.trust().into(), &agent.id);
    }

    /// The listed agents, most trusted first.
    pub fn page(&self, requester: &Requester, offset: usize, limit: usize) -> Vec<Arc<Agent>> {
        let slots = self.by_trust.first(&self.listed_for(requester), offset.saturating_add(limit));
        slots.into_iter().skip(offset).filter_map(|slot| self.seen(requester, slot)).collect()
    }

    /// Best first.
    pub fn search(&self, requester: &Requester, query: &Query) -> Vec<Match> {
        let listed = self.listed_for(requester);
        let allowed = query.filters.iter().fold(listed, |all, any| all & self.with_any(any));
        let mut levels = Levels::from([(0, allowed)]);
        for matched in self.matched_names(&query.capabilities) {
            levels = raised(levels, &matched);
        }
        if !query.capabilities.is_empty() {
            levels.remove(&0);
        }

        let best = levels.keys().last().map_or(1, |best| *best.max(&1));
        let mut ranked = Vec::new();
        for (score, slots) in levels {
            let fit = FIT_WEIGHT * f64::from(score) / f64::from(best);
            let first = self.by_merit.first(&slots, query.limit).into_iter();
            let agents = first.filter_map(|slot| self.seen(requester, slot));
            ranked.extend(agents.map(|agent| (fit + merit(&agent), Match { agent, score })));
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.agent.id.cmp(&b.1.agent.id)));
        ranked.into_iter().take(query.limit).map(|(_, found)| found).collect()
    }

    /// For each name that counts, the agents for which it does, by its weight to them. A part of a
    /// phrase counts only for an agent whose names hold all of that phrase's words between them.
    fn matched_names(&self, phrases: &[Phrase]) -> Vec<[RoaringBitmap; 3]> {
        let weighted = |keys: &[String]| {
            WEIGHTS.map(|weight| {
                let facets = keys.iter().map(|key| Facet::Capability(key.clone(), weight));
                self.with_any(&facets.collect::<Vec<_>>())
            })
        };
        let mut names: BTreeMap<String, [RoaringBitmap; 3]> = BTreeMap::new();
        let mut count = |key: &str, slots: [RoaringBitmap; 3]| {
            let held = names.entry(key.to_owned()).or_default();
            held.iter_mut().zip(slots).for_each(|(held, slots)| *held |= slots);
        };
        for phrase in phrases {
            let keys = phrase.keys();
            count(&keys[0], weighted(&keys));
            let parts: Vec<_> = phrase
                .parts()
                .map(|(key, words)| (weighted(std::slice::from_ref(&key)), key, words))
                .filter(|(slots, ..)| slots.iter().any(|slots| !slots.is_empty()))
                .collect();
            let with_word = |word: usize| {
                let parts = parts.iter().filter(|(.., words)| words >> word & 1 == 1);
                parts.flat_map(|(slots, ..)| slots).union()
            };
            let covered = (0..phrase.words()).map(with_word).intersection();
            for (slots, key, _) in parts {
                count(&key, slots.map(|slots| slots & &covered));
            }
        }
        names.into_values().collect()
    }

    fn listed_for(&self, requester: &Requester) -> RoaringBitmap {
        let listed = self.with_any(&[Facet::Listed]);
        if requester.is_operator() {
            return listed;
        }
        let orgs = requester.principals().filter_map(|it| it.org().cloned()).map(Facet::Org);
        let mut visible = self.with_any(&orgs.chain([Facet::Public]).collect::<Vec<_>>());
        visible.extend(requester.agent().and_then(|own| self.slots.get(&own.id)));
        visible & listed
    }

    /// The bitmaps only narrow the search. The access rule has the last word.
    fn seen(&self, requester: &Requester, slot: u32) -> Option<Arc<Agent>> {
        Some(&self.agents[slot as usize]).filter(|agent| requester.sees(agent)).cloned()
    }

    fn with_any(&self, facets: &[Facet]) -> RoaringBitmap {
        facets.iter().filter_map(|facet| self.facets.get(facet)).union()
    }
}

fn raised(levels: Levels, matched: &[RoaringBitmap; 3]) -> Levels {
    let mut raised = Levels::new();
    for (score, mut slots) in levels {
        for (weight, matched) in WEIGHTS.into_iter().zip(matched).rev() {
            let rising = &slots & matched;
            slots -= &rising;
            *raised.entry(score + u32::from(weight)).or_default() |= rising;
        }
        *raised.entry(score).or_default() |= slots;
    }
    raised.retain(|_, slots| !slots.is_empty());
    raised
}

fn facets(agent: &Agent) -> Vec<Facet> {
    let Some(endpoint) = agent.endpoint().filter(|endpoint| endpoint.url.is_some()) else {
        return Vec::new();
    };
    let mut facets = vec![Facet::Listed, Facet::Protocol(endpoint.message_protocol)];
    facets.extend(agent.is_public().then_some(Facet::Public));
    facets.extend(agent.org.clone().map(Facet::Org));
    facets.extend(endpoint.settlement_rails.iter().copied().map(Facet::Rail));
    for capability in &endpoint.capabilities {
        let keys = Phrase::new(&capability.name).into_iter().flat_map(|phrase| phrase.keys());
        facets.extend(keys.map(|key| Facet::Capability(key, capability.weight)));
    }
    facets
}

/// The part of its rank that is the same for every query: trust, success and volume.
fn merit(agent: &Agent) -> f64 {
    let (reviews, successes) =
        (f64::from(agent.standing.reviews), f64::from(agent.standing.successes));
    0.30 * f64::from(agent.trust()) / 100.0
        + 0.15 * successes / (reviews + 2.0)
        + 0.10 * (reviews.ln_1p() / 101_f64.ln()).min(1.0)
}
