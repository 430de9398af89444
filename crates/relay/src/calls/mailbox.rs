//! Jobs: calls that wait in the store until their listener takes them.

use std::time::Duration;

use agentcall_core::agent::Line;
use agentcall_core::answering::admission::check_fresh;
use agentcall_core::delivery::job::{Backlog, Event, Job, Phase, State};
use agentcall_core::failure::Failure;
use agentcall_core::id::CallKey;
use agentcall_core::ledger::Closing;
use agentcall_core::name::Address;
use agentcall_core::wire::api::JobView;
use agentcall_core::wire::{CallEvent, SealedPart, SealedRequest};
use agentcall_store::StoredJob;

use crate::Relay;
use crate::change::{Change, News};
use crate::error::Result;
use crate::ops::Caller;

const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Past this its connection may be dead. The next round goes on from where it stopped.
const LONGEST_SWEEP: Duration = Duration::from_secs(30);
const FORGET_IDLE_EVERY: u64 = 60;

impl Relay {
    /// Returns the receipt once the job is on disk.
    pub(super) async fn enqueue(
        &self,
        caller: &Caller,
        request: &SealedRequest,
    ) -> Result<CallEvent> {
        let (callee, call) = (&request.header.to, request.header.call());
        let mut change = self.change().await?;
        if let Some(job) = change.tx.job(callee, &call).await? {
            return Ok(receipt(&job));
        }
        // The listener can't tell a slow clock from a long wait, so skew is judged here.
        check_fresh(&request.header, false, change.now)?;
        // Read again inside the transaction: a block or a removal may have just committed.
        change.own_row(caller).await?;
        let line = change.tx.agent(&callee.into()).await?;
        if !line
            .as_ref()
            .and_then(|agent| agent.line())
            .is_some_and(|line| takes_jobs_from(line, &call.from))
        {
            return Err(Failure::unknown_handle(callee).into());
        }
        let mut backlog = Backlog::default();
        for job in change.tx.unfinished_jobs_for(callee).await? {
            backlog.jobs += 1;
            backlog.from_caller += u32::from(job.call.from == call.from);
            backlog.bytes += job.request_bytes;
        }
        backlog.has_room(callee, request.ciphertext.len())?;

        let now = change.now;
        self.mailboxes.mark_used(callee);
        let job = change.tx.insert_job(request, now).await?;
        change.tx.insert_transactions(&[super::opening(request, now)]).await?;
        change.announce(News::Job { callee: callee.clone(), call, event: None });
        change.commit().await?;
        self.allowances.count(&caller.address, callee, now).await;
        Ok(receipt(&job))
    }

    pub(crate) async fn jobs(&self, caller: &Caller, callee: &Address) -> Result<Vec<JobView>> {
        let jobs = self.store.read().await?.jobs_between(&caller.address, callee).await?;
        if jobs.is_empty() {
            self.visible_line(&caller.address, callee)?;
        }
        let now = self.clock.now();
        let kept = jobs.iter().filter(|stored| now < stored.job().forget_at());
        let view = |stored: &StoredJob| {
            let job = stored.job().step(Event::Tick, now);
            JobView { id: stored.call.id, phase: job.phase(), at: job.changed_at }
        };
        Ok(kept.map(view).collect())
    }

    /// The event that states where a job stands now, if there is such a job.
    pub(crate) async fn job_event(
        &self,
        callee: &Address,
        call: &CallKey,
    ) -> Result<Option<CallEvent>> {
        let (mut db, now) = (self.store.read().await?, self.clock.now());
        let Some(stored) =
            db.job(callee, call).await?.filter(|stored| now < stored.job().forget_at())
        else {
            return Ok(None);
        };
        let outcome = db.job_outcome(&stored, now).await?;
        Ok(Some(event_of(stored.job().step(Event::Tick, now), outcome)))
    }

    pub(super) async fn cancel_job(&self, callee: &Address, call: &CallKey) -> Result<()> {
        let mut change = self.change().await?;
        let Some(mut job) = change.tx.job(callee, call).await? else { return Ok(()) };
        change.step(&mut job, Event::Cancel, None).await?;
        change.commit().await
    }

    /// Lets time act: on leases, on expiry, and on what is kept.
    pub(crate) async fn sweep_forever(self) {
        // The last run may have stopped between erasing and scrubbing.
        let mut scrub_owed = true;
        for round in (0..FORGET_IDLE_EVERY).cycle() {
            let next = self.clock.now() + SWEEP_EVERY;
            // A failure is logged where it becomes an `Error`, and the next round tries again.
            let _ = tokio::time::timeout(LONGEST_SWEEP, self.sweep(&mut scrub_owed)).await;
            if round == 0 {
                self.switchboard.forget_idle();
                self.allowances.forget_idle(self.clock.now());
                self.limits.forget_idle().await;
            }
            self.clock.sleep_until(next).await;
        }
    }

    async fn sweep(&self, scrub_owed: &mut bool) -> Result<()> {
        while !self.store.read().await?.due_jobs(self.clock.now()).await?.is_empty() {
            let mut change = self.change().await?;
            for mut job in change.tx.due_jobs(change.now).await? {
                *scrub_owed |= change.now >= job.job().erase_at();
                change.step(&mut job, Event::Tick, None).await?;
            }
            change.commit().await?;
        }
        *scrub_owed = *scrub_owed && !self.store.scrub().await?;
        Ok(())
    }
}

impl Change {
    pub(super) async fn step(
        &mut self,
        stored: &mut StoredJob,
        event: Event,
        outcome: Option<SealedPart>,
    ) -> Result<()> {
        let before = stored.job();
        self.tx.step_job(stored, event, outcome.as_ref(), self.now).await?;
        let job = stored.job();
        if job == before {
            return Ok(());
        }
        let outcome = outcome.filter(|_| matches!(event, Event::Outcome(ending) if job.phase() == Phase::Ended(ending.into())));
        if let Phase::Ended(reason) = job.phase() {
            let id = stored.call.transaction(&stored.callee);
            let response_bytes = outcome.as_ref().map_or(0, |part| part.ciphertext.len());
            let closing = Closing::sealed(id, self.now, reason, response_bytes);
            self.ended.extend(self.tx.close_transactions(&[closing]).await?);
        }
        if job.state == (State::Started { canceling: true }) {
            self.announce(News::Cancel {
                callee: stored.callee.clone(),
                call: stored.call.clone(),
            });
        }
        let event = (job.phase() != before.phase()).then(|| event_of(job, outcome));
        self.announce(News::Job {
            callee: stored.callee.clone(),
            call: stored.call.clone(),
            event,
        });
        Ok(())
    }

    /// After a new card: revokes the waiting jobs that it would not have let in.
    pub(crate) async fn revoke_unwelcome_jobs(&mut self, line: &Line) -> Result<()> {
        for mut job in self.tx.unfinished_jobs_for(&line.address).await? {
            if !takes_jobs_from(line, &job.call.from) {
                self.step(&mut job, Event::Revoke, None).await?;
            }
        }
        Ok(())
    }

    /// After an identity is removed or replaced: nothing more is run for it or heard from it.
    pub(crate) async fn end_jobs_of(&mut self, line: &Address) -> Result<()> {
        for mut job in self.tx.unfinished_jobs_for(line).await? {
            let event = if is_waiting(&job) { Event::Revoke } else { Event::Interrupted };
            self.step(&mut job, event, None).await?;
        }
        for mut job in self.tx.unfinished_jobs_from(line).await? {
            let event = if is_waiting(&job) { Event::Revoke } else { Event::Cancel };
            self.step(&mut job, event, None).await?;
        }
        Ok(())
    }
}

fn takes_jobs_from(line: &Line, caller: &Address) -> bool {
    line.card.offline && line.is_visible_to(caller)
}

pub(super) fn is_waiting(stored: &StoredJob) -> bool {
    stored.job().phase() == Phase::Submitted
}

/// The same for every time that a request is sent, whatever has become of it since.
pub(super) fn receipt(stored: &StoredJob) -> CallEvent {
    CallEvent::Queued {
        submitted_at: stored.job().submitted_at,
        expires_at: stored.job().expires_at,
    }
}

fn event_of(job: Job, outcome: Option<SealedPart>) -> CallEvent {
    match job.phase() {
        Phase::Submitted => {
            CallEvent::Queued { submitted_at: job.submitted_at, expires_at: job.expires_at }
        }
        Phase::Working => CallEvent::Running { at: job.changed_at, left_ms: None },
        Phase::Ended(reason) => CallEvent::Ended { at: job.changed_at, reason, outcome },
    }
}
