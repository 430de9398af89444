//! Reviews that are owed: the reminder, the warnings and the penalty.

use std::collections::HashMap;
use std::time::Duration;

use agentcall_core::access::{Principal, Requester};
use agentcall_core::agent::{Agent, AgentId};
use agentcall_core::ledger::Review;
use agentcall_core::registry::Due;
use agentcall_core::time::Timestamp;
use agentcall_core::trust::review::{Debt, FIRST_WARNING, REVIEW_WITHIN, Terms, waiver};
use parking_lot::RwLock;

use super::require_agent;
use crate::Relay;
use crate::error::Result;

const SWEEP_EVERY: Duration = Duration::from_mins(1);
pub(crate) const DEBTS_SHOWN: u16 = 200;
const DEBTS_PER_COMMIT: u16 = 256;
/// A request that was judged fresh may still be on its way to spend its nonce.
const NONCE_MARGIN: Duration = Duration::from_mins(10);

/// Each caller's oldest owed review, at least once it is near its deadline.
#[derive(Default)]
pub(crate) struct Warnings(RwLock<HashMap<AgentId, Debt>>);

impl Warnings {
    pub(crate) fn set(&self, caller: AgentId, oldest: Option<Debt>) {
        match oldest {
            Some(debt) => self.0.write().insert(caller, debt),
            None => self.0.write().remove(&caller),
        };
    }
}

impl Relay {
    /// Answered from memory, since every proxied call asks.
    pub(crate) fn review_terms(&self, caller: &Agent, target: &Agent, now: Timestamp) -> Terms {
        Terms::new(caller, target, self.warnings.0.read().get(&caller.id).cloned(), now)
    }

    /// Oldest first.
    pub(crate) async fn reviews_due(&self, requester: &Requester) -> Result<Vec<Due>> {
        let caller = &require_agent(requester, None)?.id;
        self.ledger.settle().await?;
        let owed = self.store.read().await?.owed_by(caller, DEBTS_SHOWN).await?;
        let debts = owed.into_iter().map(Debt::from).filter(|debt| !self.is_waived(caller, debt));
        let due = |debt: Debt| Due {
            transaction_id: debt.transaction.to_string(),
            receiver_agent_id: debt.receiver.to_string(),
            due_at: debt.due_at.to_string(),
            within_hours: debt.warning(self.clock.now()),
        };
        Ok(debts.map(due).collect())
    }

    pub(crate) async fn sweep_registry_forever(self) {
        loop {
            let next = self.clock.now() + SWEEP_EVERY;
            // A failure is logged where it becomes an `Error`, and the next round tries again.
            let _ = self.sweep_debts().await;
            let _ = self.sweep_lapsed().await;
            self.clock.sleep_until(next).await;
        }
    }

    async fn sweep_debts(&self) -> Result<()> {
        self.ledger.settle().await?;
        let now = self.clock.now();
        let pressing =
            self.store.read().await?.oldest_owed(now + FIRST_WARNING - REVIEW_WITHIN).await?;
        let mut warnings = HashMap::new();
        for row in pressing {
            let Some(caller) = row.caller.clone() else { continue };
            let mut oldest = Some(Debt::from(row));
            let is_over = |it: &Debt| it.due_at <= self.clock.now() || self.is_waived(&caller, it);
            while oldest.as_ref().is_some_and(is_over) {
                oldest = self.collect(&caller).await?;
            }
            warnings.extend(oldest.map(|debt| (caller, debt)));
        }
        *self.warnings.0.write() = warnings;
        Ok(())
    }

    /// Whether the review could no longer be given, or would no longer add to its receiver's score.
    fn is_waived(&self, caller: &AgentId, debt: &Debt) -> bool {
        let agent = |id: &AgentId| self.directory.agent(id.as_str());
        agent(caller).zip(agent(&debt.receiver)).is_none_or(|(caller, receiver)| {
            caller.removed_at.is_some()
                || waiver(&caller, &receiver).is_some()
                || !Principal::Agent(caller).sees(&receiver)
        })
    }

    /// Settles some of the caller's oldest debts, and returns the oldest that is left.
    async fn collect(&self, caller: &AgentId) -> Result<Option<Debt>> {
        let mut change = self.change().await?;
        let owed = change.tx.owed_by(caller, DEBTS_PER_COMMIT).await?.into_iter().map(Debt::from);
        let (waived, mut missed): (Vec<_>, Vec<_>) =
            owed.partition(|it| self.is_waived(caller, it));
        missed.retain(|debt| debt.due_at <= change.now);
        for (debts, review) in [(&waived, Review::Optional), (&missed, Review::Missed)] {
            let ids = Vec::from_iter(debts.iter().map(|debt| debt.transaction));
            change.tx.end_debts(&ids, review).await?;
        }
        if let Some(mut agent) = change.tx.agent(caller).await?.filter(|_| !missed.is_empty()) {
            missed.iter().for_each(|debt| agent.standing.penalise(debt.due_at));
            agent.standing.lapse(change.now);
            change.save(agent).await?;
        }
        let oldest = change.tx.owed_by(caller, 1).await?.pop();
        change.commit().await?;
        Ok(oldest.map(Debt::from))
    }

    /// Ends the penalties, and forgets the nonces, sessions and totals, whose time is up.
    async fn sweep_lapsed(&self) -> Result<()> {
        loop {
            let mut change = self.change().await?;
            change.tx.forget_nonces(change.now - NONCE_MARGIN).await?;
            change.tx.forget_passes(change.now).await?;
            change.tx.forget_traffic(change.now).await?;
            let agents = change.tx.agents_to_pardon(change.now).await?;
            if agents.is_empty() {
                return change.commit().await;
            }
            for mut agent in agents {
                agent.standing.lapse(change.now);
                change.save(agent).await?;
            }
            change.commit().await?;
        }
    }
}
