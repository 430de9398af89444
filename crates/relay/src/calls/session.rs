//! The relay's end of one listener's socket. One task owns it.

use std::collections::HashSet;
use std::sync::Arc;

use agentcall_core::id::CallKey;
use agentcall_core::job::{Event, Reason, State};
use agentcall_core::ledger::Closing;
use agentcall_core::limits::PIECE_BYTES;
use agentcall_core::wire::{CallEvent, Delivery, Report, SealedPart, ToListener, ToRelay};
use agentcall_host::socket::{Sender, Socket};
use agentcall_store::{Connection, Db, StoredJob};
use tokio::sync::Notify;

use super::mailbox::is_waiting;
use super::switchboard::Jack;
use crate::Relay;
use crate::error::{Error, Result};
use crate::ops::Caller;

struct Session {
    relay: Relay,
    line: Caller,
    jack: Arc<Jack>,
    socket: Sender,
    /// Whether the listener has a slot and budget for a job.
    free: bool,
    /// The calls on this socket that are jobs. Any other call never touches the job store.
    jobs: HashSet<CallKey>,
}

impl Relay {
    /// Serves a listener until its socket closes, is replaced, or its key stops working. A store
    /// failure ends it too: the listener reconnects, and is asked again for what was not stored.
    pub(crate) async fn attend(self, line: Caller, mut socket: Socket) {
        let (jack, bell) = (self.switchboard.jack(&line.address), Arc::new(Notify::new()));
        let sender = socket.sender().clone();
        jack.plug_in(sender.clone(), bell.clone());
        tracing::info!(line = %line.address, "listener connected");

        let mut session =
            Session { relay: self, line, jack, socket: sender, free: false, jobs: HashSet::new() };
        let reason =
            session.run(&mut socket, &bell).await.unwrap_or_else(|error| error.to_string());
        session.jack.unplug(&bell);
        tracing::info!(line = %session.line.address, %reason, "listener disconnected");
        Box::pin(socket.close()).await;
    }
}

impl Session {
    /// Steps are boxed so that an idle listener holds none of their state.
    async fn run(&mut self, socket: &mut Socket, bell: &Arc<Notify>) -> Result<String> {
        Box::pin(self.resume_jobs()).await?;
        // The key may have changed between the handshake and now.
        bell.notify_one();
        loop {
            tokio::select! {
                biased;
                () = bell.notified() => {
                    if !self.jack.holds(bell) {
                        return Ok("a newer socket holds the line".to_owned());
                    }
                    self.relay.directory.with_key(self.line.key).ok_or_else(Error::unauthorized)?;
                    Box::pin(self.offer_job()).await?;
                }
                frame = socket.next() => match frame {
                    Ok(frame) => Box::pin(self.take(frame)).await?,
                    Err(closed) => return Ok(closed.to_string()),
                },
            }
        }
    }

    async fn take(&mut self, frame: ToRelay) -> Result<()> {
        match frame {
            ToRelay::Free(free) => {
                self.free = free;
                self.offer_job().await
            }
            ToRelay::Begin { call, attempt } => self.begin(call, attempt).await,
            ToRelay::Report { call, report: Report::Piece(part) } => {
                if part.ciphertext.len() <= 2 * PIECE_BYTES {
                    self.jack.tell(&call, &CallEvent::Piece(part));
                }
                Ok(())
            }
            ToRelay::Report { call, report } if self.jobs.contains(&call) => {
                self.on_job(call, report).await
            }
            ToRelay::Report { call, report } => self.on_live(call, report).await,
        }
    }

    /// Asks after the jobs that were started on an earlier socket.
    async fn resume_jobs(&mut self) -> Result<()> {
        for stored in self.relay.store.read().await?.unfinished_jobs_for(&self.line.address).await?
        {
            if let State::Started { canceling } = stored.job().state {
                let ask = if canceling { ToListener::Cancel } else { ToListener::Query };
                self.socket.send(&ask(stored.call.clone()));
                self.jobs.insert(stored.call);
            }
        }
        Ok(())
    }

    /// Leases the oldest waiting job. While that one is out on lease, none passes it.
    async fn offer_job(&mut self) -> Result<()> {
        let address = &self.line.address;
        if !self.free || !self.relay.directory.line(address).is_some_and(|line| line.card.offline) {
            return Ok(());
        }
        let jobs = self.relay.store.read().await?.unfinished_jobs_for(address).await?;
        let Some(oldest) =
            jobs.into_iter().find(is_waiting).filter(|job| job.job().state == State::Queued)
        else {
            return Ok(());
        };
        let mut change = self.relay.change().await?;
        let Some(mut job) = change.tx.job(address, &oldest.call).await? else { return Ok(()) };
        let before = job.job().attempt;
        change.step(&mut job, Event::Lease, None).await?;
        let attempt = job.job().attempt;
        let delivery =
            if attempt > before { self.delivery(&mut change.tx, &job).await? } else { None };
        change.commit().await?;
        if let Some(delivery) = delivery {
            self.socket.send(&ToListener::Lease { delivery, attempt });
            self.jobs.insert(job.call);
        }
        Ok(())
    }

    async fn begin(&mut self, call: CallKey, attempt: u32) -> Result<()> {
        if !self.jobs.contains(&call) {
            return Ok(());
        }
        let job = self
            .relay
            .step(&self.line.address, &call, Event::Start { attempt }, None)
            .await?
            .map(|job| job.job());
        match job.map(|job| job.state) {
            Some(State::Started { .. }) => {
                self.free = false;
                self.socket.send(&ToListener::Start(call));
            }
            Some(State::Queued | State::Leased { .. }) => {}
            Some(State::Ended(_)) | None => _ = self.jobs.remove(&call),
        }
        Ok(())
    }

    async fn on_job(&mut self, call: CallKey, report: Report) -> Result<()> {
        let (event, outcome) = match report {
            Report::Running { .. } | Report::Piece(_) => return Ok(()),
            Report::Ended { ending, outcome } => (Event::Outcome(ending), Some(outcome)),
            Report::Interrupted => (Event::Interrupted, None),
            Report::Unknown => (Event::Unknown, None),
            Report::Unreadable => (Event::Unreadable, None),
        };
        let mut change = self.relay.change().await?;
        let mut again = None;
        let mut job = change.tx.job(&self.line.address, &call).await?;
        if let Some(job) = &mut job {
            change.step(job, event, outcome).await?;
            // The start was committed, but the listener never heard of it, so nothing has run.
            if event == Event::Unknown && matches!(job.job().state, State::Started { .. }) {
                again = self.delivery(&mut change.tx, job).await?;
                if again.is_none() {
                    change.step(job, Event::Unreadable, None).await?;
                }
            }
        }
        change.commit().await?;
        if let Some(delivery) = again {
            self.socket.send(&ToListener::Deliver(delivery));
        }
        if job.is_none_or(|job| job.job().has_ended()) {
            self.jobs.remove(&call);
        }
        Ok(())
    }

    async fn on_live(&mut self, call: CallKey, report: Report) -> Result<()> {
        let at = self.relay.clock.now();
        let event = match report {
            Report::Running { left_ms, began } => {
                if began && self.relay.limits.enabled && self.jack.is_watched(&call) {
                    self.jack.count(&call.from, at);
                }
                CallEvent::Running { at, left_ms: Some(left_ms) }
            }
            Report::Piece(part) => CallEvent::Piece(part),
            Report::Unknown => CallEvent::Unknown,
            Report::Ended { ending, outcome } => {
                self.end_live(&call, ending.into(), Some(outcome))?
            }
            Report::Interrupted => self.end_live(&call, Reason::IndeterminateExecution, None)?,
            Report::Unreadable => self.end_live(&call, Reason::DeliveryFailed, None)?,
        };
        self.jack.tell(&call, &event);
        Ok(())
    }

    fn end_live(
        &self,
        call: &CallKey,
        reason: Reason,
        outcome: Option<SealedPart>,
    ) -> Result<CallEvent> {
        let (id, at) = (call.transaction(&self.line.address), self.relay.clock.now());
        let response_bytes = outcome.as_ref().map_or(0, |part| part.ciphertext.len());
        self.relay.ledger.close(Closing::sealed(id, at, reason, response_bytes))?;
        Ok(CallEvent::Ended { at, reason, outcome })
    }

    /// `None` if the job's caller has been removed.
    async fn delivery(
        &self,
        db: &mut Db<impl Connection>,
        job: &StoredJob,
    ) -> Result<Option<Box<Delivery>>> {
        let Some(caller) = self.relay.directory.line(&job.call.from) else { return Ok(None) };
        let request = db.job_request(job).await?;
        Ok(Some(Box::new(Delivery { request, identity: caller.keys.identity, queued: true })))
    }
}
