//! The trust score: what reviews and missed reviews add up to.
//!
//! Each group of raters holds a share of an agent's score, and fills that share with the mean of
//! its ratings. The rest stays at the agent's start value. Shares are capped, so the score cannot be
//! bought with volume or with invented identities.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::{Agent, AgentId};
use crate::name::Org;
use crate::time::Timestamp;

const VERIFIED_START: f64 = 75.0;
const UNVERIFIED_START: f64 = 40.0;

/// Shares are whole ten-thousandths, so that a cap is reached exactly.
const WHOLE: u32 = 10_000;
const SHARE_PER_TRUST_POINT: u32 = 5;
/// For one org, and for all lone agents together.
const ORG_CAP: u32 = 2_000;
const LONE_CAP: u32 = 1_000;
/// Far more than it takes to fill their cap. The one who rated longest ago makes way.
const LONE_RATERS_KEPT: usize = 50;
const RATINGS_KEPT: usize = 20;
const BEST_FAILURE: f64 = 40.0;
const FAILURES_FLAGGED: u32 = 3;

const PENALTY: u8 = 2;
const MOST_PENALTIES: usize = 10;
const PENALTY_LASTS: Duration = Duration::from_hours(30 * 24);

/// All that an agent's score is computed from, bar its start value.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Standing {
    /// The one that rated last is last.
    groups: Vec<Group>,
    pub reviews: u32,
    pub successes: u32,
    failures_running: u32,
    /// When each lapses, soonest first.
    penalties: VecDeque<Timestamp>,
    /// When it last tried to review itself or its own org.
    pub colluded_at: Option<Timestamp>,
}

/// An org, or one lone agent.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct Group {
    org: Option<Org>,
    last_rater: AgentId,
    share: u32,
    ratings: VecDeque<Rating>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Rating {
    /// From 1 to 10.
    pub score: u8,
    pub success: bool,
}

/// A score taken apart: `start × start_share + Σ share × value − penalties`.
pub struct Basis<'a> {
    pub start: f64,
    pub start_share: f64,
    pub parts: Vec<Part<'a>>,
    pub penalties: u8,
}

pub struct Part<'a> {
    /// The org and its latest rater. Absent: all lone agents.
    pub org: Option<(&'a Org, &'a AgentId)>,
    pub share: f64,
    pub value: f64,
}

impl Agent {
    pub fn trust(&self) -> u8 {
        self.trust_basis().score()
    }

    pub fn trust_basis(&self) -> Basis<'_> {
        self.standing.basis(if self.is_verified() { VERIFIED_START } else { UNVERIFIED_START })
    }
}

impl Basis<'_> {
    pub fn score(&self) -> u8 {
        (self.before_penalties().round() - f64::from(self.penalties)).clamp(1.0, 100.0) as u8
    }

    fn before_penalties(&self) -> f64 {
        let rated: f64 = self.parts.iter().map(|part| part.share * part.value).sum();
        self.start * self.start_share + rated
    }
}

impl Standing {
    pub fn rate(&mut self, rater: &Agent, rating: Rating) {
        let held = self.groups.iter().position(|group| group.includes(rater));
        let (share, mut ratings) = held
            .map(|at| self.groups.remove(at))
            .map_or_else(Default::default, |group| (group.share, group.ratings));
        if ratings.len() == RATINGS_KEPT {
            ratings.pop_front();
        }
        ratings.push_back(rating);
        let mut group =
            Group { org: rater.voice().cloned(), last_rater: rater.id.clone(), share, ratings };
        group.share = group.cap().min(share + SHARE_PER_TRUST_POINT * u32::from(rater.trust()));
        self.groups.push(group);
        if self.lone().count() > LONE_RATERS_KEPT
            && let Some(oldest) = self.groups.iter().position(|group| group.org.is_none())
        {
            self.groups.remove(oldest);
        }

        self.reviews = self.reviews.saturating_add(1);
        self.successes = self.successes.saturating_add(rating.success.into());
        self.failures_running = if rating.success { 0 } else { self.failures_running + 1 };
    }

    /// Whether another review from `rater` would add no share.
    pub fn is_capped_for(&self, rater: &Agent) -> bool {
        self.groups.iter().any(|group| group.includes(rater) && group.share >= group.cap())
            || (rater.voice().is_none() && self.lone_share() >= ORG_CAP)
    }

    pub fn keeps_failing(&self) -> bool {
        self.failures_running >= FAILURES_FLAGGED
    }

    /// For a review that was due at `due_at`. Past the limit, it replaces the oldest penalty.
    pub fn penalise(&mut self, due_at: Timestamp) {
        let lapse = due_at + PENALTY_LASTS;
        self.penalties.insert(self.penalties.partition_point(|other| *other <= lapse), lapse);
        if self.penalties.len() > MOST_PENALTIES {
            self.penalties.pop_front();
        }
    }

    pub fn next_lapse(&self) -> Option<Timestamp> {
        self.penalties.front().copied()
    }

    pub fn lapse(&mut self, now: Timestamp) {
        self.penalties.retain(|lapse| *lapse > now);
    }

    fn lone(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| group.org.is_none())
    }

    fn lone_share(&self) -> u32 {
        self.lone().map(|group| group.share).sum()
    }

    fn basis(&self, start: f64) -> Basis<'_> {
        let orgs = self.groups.iter().filter_map(|group| {
            Some((Some((group.org.as_ref()?, &group.last_rater)), group.share, group.value()))
        });
        let lone = Some(self.lone_share()).filter(|share| *share > 0).map(|share| {
            let sum: f64 = self.lone().map(|group| f64::from(group.share) * group.value()).sum();
            (None, share.min(ORG_CAP), sum / f64::from(share))
        });
        let parts: Vec<_> = orgs.chain(lone).collect();
        let held: u32 = parts.iter().map(|(_, share, _)| share).sum();
        let fraction = |share: u32| f64::from(share) / f64::from(held.max(WHOLE));
        let part = |(org, share, value)| Part { org, share: fraction(share), value };
        Basis {
            start,
            start_share: fraction(WHOLE.saturating_sub(held)),
            parts: parts.into_iter().map(part).collect(),
            penalties: PENALTY * self.penalties.len() as u8,
        }
    }
}

impl Agent {
    /// The org in whose share its reviews count. That includes the third parties that an org lists,
    /// or listing them would win it a second share.
    fn voice(&self) -> Option<&Org> {
        self.org.as_ref()
    }
}

impl Group {
    fn includes(&self, rater: &Agent) -> bool {
        self.org.as_ref() == rater.voice() && (self.org.is_some() || self.last_rater == rater.id)
    }

    fn cap(&self) -> u32 {
        if self.org.is_some() { ORG_CAP } else { LONE_CAP }
    }

    fn value(&self) -> f64 {
        self.ratings.iter().map(Rating::value).sum::<f64>() / self.ratings.len() as f64
    }
}

impl Rating {
    fn value(&self) -> f64 {
        let value = (f64::from(self.score) - 1.0) / 9.0 * 100.0;
        if self.success { value } else { value.min(BEST_FAILURE) }
    }
}
