//! Sealed calls: from a caller's request, to the listener's socket or the mailbox, and back.

mod mailbox;
mod session;
mod switchboard;
mod watch;

use agentcall_core::failure::{Code, Failure};
use agentcall_core::id::{CallId, CallKey};
use agentcall_core::ledger::{Protocol, Review, Row};
use agentcall_core::name::Address;
use agentcall_core::time::Timestamp;
use agentcall_core::wire::{CallEvent, Delivery, SealedRequest, ToListener, VERSION};
pub(crate) use switchboard::Switchboard;
pub(crate) use watch::Watch;

use crate::Relay;
use crate::error::Result;
use crate::ops::Caller;

impl Relay {
    /// Delivers a request, or queues it. Sending one twice runs nothing twice.
    pub(crate) async fn call(&self, caller: &Caller, request: SealedRequest) -> Result<Watch> {
        let header = request.header.clone();
        if (header.version, header.relay, &header.from) != (VERSION, self.id, &caller.address) {
            let detail = format!(
                "the request is not version {VERSION}, from {}, for this relay",
                caller.address
            );
            return Err(Failure::new(Code::ProtocolError, detail).into());
        }
        let callee = self.visible_line(&caller.address, &header.to)?;
        let jack = self.switchboard.jack(&header.to);
        let mut watch = Watch::new(jack.clone(), header.call(), &self.clock)?;
        let may_queue = header.may_queue && callee.card.offline;
        let mut older_work_waits = false;
        if may_queue {
            let mut db = self.store.read().await?;
            if let Some(job) = db.job(&header.to, &header.call()).await? {
                return Ok(watch.starting_with(mailbox::receipt(&job)));
            }
            older_work_waits =
                db.unfinished_jobs_for(&header.to).await?.iter().any(mailbox::is_waiting);
        }
        if header.key_id != callee.keys.record.key_id() {
            return Ok(watch.starting_with(CallEvent::StaleKey(callee.keys.clone())));
        }
        if !may_queue {
            jack.socket(&header.to)?;
        }
        if self.limits.enabled {
            jack.allow(&caller.address, callee.card.calls_per_hour, self.clock.now())
                .inspect_err(|_| _ = self.metrics.calls_refused.inc())?;
        }
        if may_queue && (older_work_waits || !jack.is_online()) {
            return Ok(watch.starting_with(self.enqueue(caller, &request).await?));
        }

        let socket = jack.socket(&header.to)?;
        if socket.is_crowded() {
            return Err(Failure::new(
                Code::Busy,
                format!("{} is still receiving other calls", header.to),
            )
            .into());
        }
        self.ledger.admit().await?;
        self.ledger.record(opening(&request, self.clock.now()))?;
        let delivery = Delivery { request, identity: caller.keys.identity, queued: false };
        watch.ask(&socket, &ToListener::Deliver(Box::new(delivery)));
        Ok(watch)
    }

    /// Reports a call's state and then its changes: a job's from the store, and any other's from
    /// the listener's journal. With `cancel`, it first asks for the call to be ended.
    pub(crate) async fn follow(
        &self,
        caller: &Caller,
        callee: &Address,
        id: CallId,
        cancel: bool,
    ) -> Result<Watch> {
        let call = CallKey { from: caller.address.clone(), id };
        // A caller who has lost sight of the callee can still learn how its job ended.
        if self.job_event(callee, &call).await?.is_none() {
            self.visible_line(&caller.address, callee)?;
        }
        let jack = self.switchboard.jack(callee);
        let mut watch = Watch::new(jack.clone(), call.clone(), &self.clock)?;
        if cancel {
            self.cancel_job(callee, &call).await?;
        }
        // Read after the watch began, so that no change falls between the two.
        if let Some(event) = self.job_event(callee, &call).await? {
            return Ok(watch.starting_with(event));
        }
        let ask = if cancel { ToListener::Cancel } else { ToListener::Query };
        watch.ask(&jack.socket(callee)?, &ask(call));
        Ok(watch)
    }
}

fn opening(request: &SealedRequest, now: Timestamp) -> Row {
    let header = &request.header;
    Row {
        id: header.call().transaction(&header.to),
        at: now,
        caller: Some((&header.from).into()),
        caller_org: Some(header.from.org.clone()),
        callee: (&header.to).into(),
        callee_org: Some(header.to.org.clone()),
        protocol: Protocol::Sealed,
        method: None,
        request_bytes: request.ciphertext.len(),
        review: Review::Barred,
        score: None,
        payment: None,
        end: None,
    }
}
