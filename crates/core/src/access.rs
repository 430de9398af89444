//! Who may see and do what on a relay. Every front end asks here.

use std::sync::Arc;

use crate::agent::{Agent, Line, Role};
use crate::card::Entry;
use crate::name::{Address, Org};

/// Whoever a request's credential proves it to be from.
#[derive(Clone, Debug)]
pub enum Principal {
    /// Holds the admin key.
    Operator,
    Agent(Arc<Agent>),
}

impl Principal {
    pub fn line(&self) -> Option<&Arc<Line>> {
        match self {
            Self::Agent(agent) => agent.line(),
            Self::Operator => None,
        }
    }

    /// Whether it may invite to the org and remove its members.
    pub fn administers(&self, org: &Org) -> bool {
        matches!(self, Self::Operator)
            || self.line().is_some_and(|line| line.role == Role::Admin && line.address.org == *org)
    }

    /// Its name in the audit log.
    pub fn name(&self) -> &str {
        match self {
            Self::Operator => "operator",
            Self::Agent(agent) => agent.id.as_str(),
        }
    }
}

impl Line {
    /// The entries of the card that are offered to `caller`.
    pub fn entries_for<'a>(&'a self, caller: &'a Address) -> impl Iterator<Item = &'a Entry> {
        let offers = self.card.offers.iter();
        offers
            .filter(|offer| offer.audience.admits(&self.address.org, caller))
            .map(|offer| &offer.entry)
    }

    /// To a caller for whom this is false, the line must look as if it did not exist.
    pub fn is_visible_to(&self, caller: &Address) -> bool {
        !self.card.blocked.contains(caller)
            && (caller.org == self.address.org || self.entries_for(caller).next().is_some())
    }
}
