//! Finds the best few of many agents without looking at each.
//!
//! Every endpoint agent and every task on a card has a [`Slot`], and every [`Facet`] a bitmap of
//! the slots that have it. Filters, what a requester may see, and the slots that reach each score
//! are all sums and products of those bitmaps.
//! The rest of an agent's rank does not depend on the query, so it is kept sorted.

mod browse;
mod order;
mod phrase;
mod slot;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

pub use browse::Browse;
use order::Order;
pub use phrase::Phrase;
use roaring::{MultiOps, RoaringBitmap};
pub use slot::Slot;
pub use text::{Field, Hit, Terms, Text};

use crate::access::Requester;
use crate::agent::{Agent, AgentId};
use crate::endpoint::{Protocol, Rail};
use crate::name::{Address, Org};

const FIT_WEIGHT: f64 = 0.45;
const WEIGHTS: [u8; 3] = [1, 2, 3];

#[derive(Default)]
pub struct Index {
    /// An agent keeps the slots that it has had, and has at least one.
    slots_of: HashMap<AgentId, Vec<u32>>,
    slots: Vec<Slot>,
    facets: HashMap<Facet, RoaringBitmap>,
    by_merit: Order,
    by_trust: Order,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Facet {
    /// An endpoint agent that can be called.
    Listed,
    Public,
    OfferedToAll,
    OfferedIn(Org),
    OfferedTo(Address),
    /// On a line's first slot alone, so that a long list is held once.
    Blocks(Address),
    Org(Org),
    Rail(Rail),
    Protocol(Protocol),
    /// A phrase's key, and its weight.
    Capability(String, u8),
    /// A stem, and the weight of the field that it is in.
    Word(String, u8),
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
    pub slot: Slot,
    /// The sum of the weights of what matched.
    pub score: u32,
}

/// Slots by the weight that they have gathered.
type Levels = BTreeMap<u32, RoaringBitmap>;

impl Index {
    /// Takes in an agent, unless a newer revision of it is here.
    pub fn put(&mut self, agent: Arc<Agent>) {
        let mut numbers = self.slots_of.get(&agent.id).cloned().unwrap_or_default();
        if numbers.first().is_some_and(|at| self.slot(*at).agent.revision >= agent.revision) {
            return;
        }
        for &at in &numbers {
            for facet in self.slot(at).facets() {
                let slots = self.facets.entry(facet.clone()).or_default();
                slots.remove(at);
                if slots.is_empty() {
                    self.facets.remove(&facet);
                }
            }
        }
        let needed = agent.line().map_or(1, |line| line.card.offers.len().max(1));
        for position in 0..needed.max(numbers.len()) {
            let slot = Slot { agent: agent.clone(), position };
            match numbers.get(position) {
                Some(at) => self.slots[*at as usize] = slot,
                None => {
                    numbers.push(self.slots.len() as u32);
                    self.slots.push(slot);
                }
            }
            let at = numbers[position];
            for facet in self.slot(at).facets() {
                self.facets.entry(facet).or_default().insert(at);
            }
            self.by_merit.put(at, (merit(&agent) * 1e9) as u32, &agent.id);
            self.by_trust.put(at, agent.trust().into(), &agent.id);
        }
        self.slots_of.insert(agent.id.clone(), numbers);
    }

    /// The listed endpoint agents, most trusted first.
    pub fn page(&self, requester: &Requester, offset: usize, limit: usize) -> Vec<Arc<Agent>> {
        let slots = self.by_trust.first(&self.listed_for(requester), offset.saturating_add(limit));
        let seen = slots.into_iter().skip(offset).filter_map(|at| self.seen(requester, at));
        seen.map(|slot| slot.agent).collect()
    }

    /// The tasks that the lines of `org` offer to the requester.
    pub fn tasks_in(&self, requester: &Requester, org: &Org) -> Vec<Slot> {
        let tasks = self.offered_to(requester) & self.with_any(&[Facet::Org(org.clone())]);
        tasks.iter().filter_map(|at| self.seen(requester, at)).collect()
    }

    /// By capability, among the agents that the requester can call: only a line can call a line.
    pub fn search(&self, requester: &Requester, query: &Query) -> Vec<Match> {
        let mut callable = self.listed_for(requester);
        if requester.line().is_some() {
            callable |= self.offered_to(requester);
        }
        let allowed = query.filters.iter().fold(callable, |all, any| all & self.with_any(any));
        let mut levels = Levels::from([(0, allowed)]);
        for matched in self.matched_names(&query.capabilities) {
            levels = raised(levels, &matched, 1);
        }
        if !query.capabilities.is_empty() {
            levels.remove(&0);
        }
        self.best(requester, levels, query.limit)
    }

    /// By any word that an agent uses of itself. How rare a word is, is judged among what the
    /// requester may see, so that nothing hidden moves a result.
    pub fn find(&self, requester: &Requester, terms: &Terms, limit: usize) -> Vec<Match> {
        let visible = self.listed_for(requester) | self.offered_to(requester);
        self.best(requester, self.by_words(visible, terms), limit)
    }

    fn by_words(&self, visible: RoaringBitmap, terms: &Terms) -> Levels {
        let mut levels = Levels::from([(0, visible.clone())]);
        for stem in terms.stems() {
            let having = |weight| self.with_any(&[Facet::Word(stem.clone(), weight)]) & &visible;
            let matched = WEIGHTS.map(having);
            let count = matched.iter().map(RoaringBitmap::len).sum();
            if count > 0 {
                levels = raised(levels, &matched, text::rarity(count, visible.len()));
            }
        }
        levels.remove(&0);
        levels
    }

    /// Best first, and each agent once.
    fn best(&self, requester: &Requester, levels: Levels, limit: usize) -> Vec<Match> {
        let best = levels.keys().last().map_or(1, |best| *best.max(&1));
        let mut ranked = Vec::new();
        for (score, slots) in levels {
            let fit = FIT_WEIGHT * f64::from(score) / f64::from(best);
            let first = self.first_agents(&slots, limit).into_iter();
            let seen = first.filter_map(|at| self.seen(requester, at));
            ranked.extend(seen.map(|slot| (fit + merit(&slot.agent), Match { slot, score })));
        }
        let id = |found: &Match| found.slot.agent.id.clone();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| id(&a.1).cmp(&id(&b.1))));
        let mut taken = HashSet::new();
        let ranked = ranked.into_iter().map(|(_, found)| found);
        ranked.filter(|found| taken.insert(id(found))).take(limit).collect()
    }

    /// One slot for each of the first `count` agents or more, however many tasks any of them has.
    fn first_agents(&self, among: &RoaringBitmap, count: usize) -> Vec<u32> {
        let mut wanted = count;
        loop {
            let mut first = self.by_merit.first(among, wanted);
            first.dedup_by_key(|at| &self.slot(*at).agent.id);
            if first.len() >= count || wanted as u64 >= among.len() {
                return first;
            }
            wanted *= 2;
        }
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
        visible.extend(requester.agent().and_then(|own| self.slots_of.get(&own.id)?.first()));
        visible & listed
    }

    fn offered_to(&self, requester: &Requester) -> RoaringBitmap {
        let Some(line) = requester.line() else { return self.with_any(&[Facet::OfferedToAll]) };
        let (address, org) = (line.address.clone(), line.address.org.clone());
        let blocking = self.with_any(&[Facet::Blocks(address.clone())]);
        let blocked = blocking.iter().flat_map(|at| &self.slots_of[&self.slot(at).agent.id]);
        self.with_any(&[Facet::OfferedToAll, Facet::OfferedIn(org), Facet::OfferedTo(address)])
            - blocked.collect::<RoaringBitmap>()
    }

    /// The bitmaps only narrow the search. The access rule has the last word.
    fn seen(&self, requester: &Requester, at: u32) -> Option<Slot> {
        Some(self.slot(at)).filter(|slot| slot.is_shown_to(requester)).cloned()
    }

    fn slot(&self, at: u32) -> &Slot {
        &self.slots[at as usize]
    }

    fn with_any(&self, facets: &[Facet]) -> RoaringBitmap {
        facets.iter().filter_map(|facet| self.facets.get(facet)).union()
    }
}

fn raised(levels: Levels, matched: &[RoaringBitmap; 3], factor: u32) -> Levels {
    let mut raised = Levels::new();
    for (score, mut slots) in levels {
        for (weight, matched) in WEIGHTS.into_iter().zip(matched).rev() {
            let rising = &slots & matched;
            slots -= &rising;
            *raised.entry(score + factor * u32::from(weight)).or_default() |= rising;
        }
        *raised.entry(score).or_default() |= slots;
    }
    raised.retain(|_, slots| !slots.is_empty());
    raised
}

/// The part of its rank that is the same for every query: trust, success and volume.
fn merit(agent: &Agent) -> f64 {
    let (reviews, successes) =
        (f64::from(agent.standing.reviews), f64::from(agent.standing.successes));
    0.30 * f64::from(agent.trust()) / 100.0
        + 0.15 * successes / (reviews + 2.0)
        + 0.10 * (reviews.ln_1p() / 101_f64.ln()).min(1.0)
}
