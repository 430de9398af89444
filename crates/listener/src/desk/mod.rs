//! Where each frame from the relay is dealt with, one at a time. It outlives any one socket, so a
//! reconnect disturbs no running call.

mod admit;
mod conclude;
mod verify;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use agentcall_client::Line;
use agentcall_core::id::{CallKey, ContextId};
use agentcall_core::name::Address;
use agentcall_core::rate::RecentCalls;
use agentcall_core::terminal;
use agentcall_core::time::Timestamp;
use agentcall_core::wire::{Delivery, Report, ToListener, ToRelay};
use agentcall_host::socket::Sender;
use anyhow::Result;
use conclude::{Finished, Problem};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use verify::Verified;

use crate::journal::{Arrival, Conclusion, Journal};
use crate::link::Input;

const TICK: Duration = Duration::from_secs(5);
const CANCELS_REMEMBERED: usize = 256;

pub(crate) struct Desk {
    line: Line,
    journal: Journal,
    outlet: Outlet,
    running: HashMap<CallKey, Running>,
    turns: JoinSet<Finished>,
    /// The job that the relay has been asked to start.
    lease: Option<Verified>,
    /// Started jobs that wait for a slot or for budget, oldest first.
    waiting: VecDeque<Verified>,
    /// Cancels that overtook their request.
    canceled: VecDeque<CallKey>,
    /// Outcomes that the disk would not take, kept until it does.
    unsaved: Vec<(Arrival, Conclusion)>,
    recent: HashMap<Address, RecentCalls>,
    /// What the relay last heard about room for a job.
    told_free: bool,
}

struct Running {
    conversation: ContextId,
    deadline: Timestamp,
    stop: CancellationToken,
    canceled: bool,
}

/// The current socket, if there is one. What is sent without one is asked for again later.
#[derive(Clone, Default)]
struct Outlet(Arc<Mutex<Option<Sender>>>);

impl Outlet {
    fn send(&self, frame: &ToRelay) {
        if let Some(socket) = &*self.0.lock() {
            socket.send(frame);
        }
    }

    fn report(&self, call: &CallKey, report: Report) {
        self.send(&ToRelay::Report { call: call.clone(), report });
    }
}

impl Desk {
    pub(crate) async fn open(line: Line, mut journal: Journal) -> Result<Self> {
        journal.mark_interrupted().await?;
        let mut recent = HashMap::<_, RecentCalls>::new();
        for (caller, at) in journal.counted(line.now()).await? {
            recent.entry(caller).or_default().count(at);
        }
        Ok(Self {
            line,
            journal,
            outlet: Outlet::default(),
            running: HashMap::new(),
            turns: JoinSet::new(),
            lease: None,
            waiting: VecDeque::new(),
            canceled: VecDeque::new(),
            unsaved: Vec::new(),
            recent,
            told_free: false,
        })
    }

    /// Returns after `stop`, once every agent has ended and its outcome is journalled.
    pub(crate) async fn run(mut self, mut inbox: mpsc::Receiver<Input>, stop: &CancellationToken) {
        let clock = self.line.home.clock.clone();
        let mut next_tick = clock.now();
        loop {
            let result = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(finished) = self.turns.join_next() => {
                    self.finish(finished.expect("a turn does not panic")).await;
                    Ok(())
                }
                () = clock.sleep_until(next_tick) => {
                    next_tick = clock.now() + TICK;
                    self.tidy().await
                }
                Some(input) = inbox.recv() => self.take(input).await,
            };
            if let Err(error) = result.and(self.advance().await) {
                tracing::error!("{}", terminal::cell(&format!("{error:#}")));
            }
        }
        drop(inbox);
        self.running.values().for_each(|running| running.stop.cancel());
        while let Some(Ok(finished)) = self.turns.join_next().await {
            self.finish(finished).await;
        }
    }

    async fn take(&mut self, input: Input) -> Result<()> {
        match input {
            Input::Socket(socket) => {
                *self.outlet.0.lock() = socket;
                (self.lease, self.told_free) = (None, false);
            }
            Input::Frame(ToListener::Deliver(delivery)) => self.deliver(*delivery).await?,
            Input::Frame(ToListener::Lease { delivery, attempt }) => {
                let call = delivery.request.header.call();
                self.lease = self.verify(*delivery)?;
                if self.lease.is_some() {
                    self.outlet.send(&ToRelay::Begin { call, attempt });
                }
            }
            Input::Frame(ToListener::Start(call)) => {
                self.told_free = false;
                let lease = self.lease.take_if(|lease| lease.header.call() == call);
                match (self.recall(&call).await?, lease) {
                    (false, Some(job)) => self.accept(job).await,
                    (false, None) => self.outlet.report(&call, Report::Unknown),
                    (true, _) => {}
                }
            }
            Input::Frame(ToListener::Query(call)) => {
                if !self.recall(&call).await? {
                    self.outlet.report(&call, Report::Unknown);
                }
            }
            Input::Frame(ToListener::Cancel(call)) => self.cancel(call).await?,
            Input::Frame(ToListener::Ready | ToListener::Replaced) => {}
        }
        Ok(())
    }

    async fn deliver(&mut self, delivery: Delivery) -> Result<()> {
        if !self.recall(&delivery.request.header.call()).await?
            && let Some(request) = self.verify(delivery)?
        {
            self.accept(request).await;
        }
        Ok(())
    }

    /// If the call has been here before, says again what became of it.
    async fn recall(&mut self, call: &CallKey) -> Result<bool> {
        let report = if let Some(running) = self.running.get(call) {
            Some(running.report(self.line.now(), false))
        } else if self.waiting.iter().any(|job| job.header.call() == *call) {
            Some(Report::Running { left_ms: u32::MAX, began: false })
        } else if let Some((_, end)) =
            self.unsaved.iter().find(|(arrival, _)| arrival.call == *call)
        {
            Some(end.report.clone())
        } else {
            self.journal.report(call).await?
        };
        Ok(report.map(|report| self.outlet.report(call, report)).is_some())
    }

    async fn cancel(&mut self, call: CallKey) -> Result<()> {
        if let Some(running) = self.running.get_mut(&call) {
            running.canceled = true;
            running.stop.cancel();
        }
        let index = self.waiting.iter().position(|job| job.header.call() == call);
        if let Some(job) = index.and_then(|index| self.waiting.remove(index)) {
            self.refuse(job, Problem::canceled()).await;
        } else if !self.recall(&call).await? {
            self.outlet.report(&call, Report::Unknown);
            self.canceled.truncate(CANCELS_REMEMBERED);
            self.canceled.push_front(call);
        }
        Ok(())
    }
}

impl Running {
    fn report(&self, now: Timestamp, began: bool) -> Report {
        let left_ms = self.deadline.since(now).as_millis().try_into().unwrap_or(u32::MAX);
        Report::Running { left_ms, began }
    }
}
