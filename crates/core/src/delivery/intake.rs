//! What a listener does with each thing that the relay asks of it.

use std::collections::VecDeque;

const CANCELS_REMEMBERED: usize = 256;

/// The requests that a listener holds and has not started. `K` names a call, and `R` is a request
/// that has been verified.
#[derive(Debug)]
pub struct Intake<K, R> {
    /// The job that the relay has been asked to start.
    lease: Option<(K, R)>,
    /// Started jobs that wait for a slot or for budget, oldest first.
    waiting: VecDeque<(K, R)>,
    /// Cancels that overtook their request.
    canceled: VecDeque<K>,
    /// What the relay believes about room for a job.
    told_free: bool,
}

pub enum Ask<R> {
    Live(R),
    /// A job whose start the relay has committed.
    Job(R),
    /// The same, for the job on lease.
    Start,
    Query,
    Cancel,
}

#[derive(Debug, PartialEq)]
pub enum Action<R> {
    /// Say again what the journal says.
    Repeat,
    /// End the agent if it is running, and say what the journal says.
    Stop,
    SayWaiting,
    SayUnknown,
    /// Start it now or refuse it, and journal which.
    Attempt(R),
    /// Journal it as canceled.
    Refuse(R),
}

impl<K, R> Default for Intake<K, R> {
    fn default() -> Self {
        Self { lease: None, waiting: VecDeque::new(), canceled: VecDeque::new(), told_free: false }
    }
}

impl<K: Clone + Eq, R> Intake<K, R> {
    /// The socket has changed, and the relay's memory of this listener with it.
    pub fn reconnect(&mut self) {
        (self.lease, self.told_free) = (None, false);
    }

    pub fn hold_lease(&mut self, call: K, request: R) {
        self.lease = Some((call, request));
    }

    pub fn on(&mut self, call: &K, ask: Ask<R>, is_journalled: bool) -> Action<R> {
        let ask = match ask {
            Ask::Start => {
                self.told_free = false;
                self.lease
                    .take_if(|(leased, _)| leased == call)
                    .map_or(Ask::Query, |(_, job)| Ask::Job(job))
            }
            other => other,
        };
        let place = self.waiting.iter().position(|(waiting, _)| waiting == call);
        match ask {
            Ask::Cancel if is_journalled => Action::Stop,
            _ if is_journalled => Action::Repeat,
            Ask::Cancel => match place.and_then(|place| self.waiting.remove(place)) {
                Some((_, job)) => Action::Refuse(job),
                None => {
                    self.canceled.truncate(CANCELS_REMEMBERED);
                    self.canceled.push_front(call.clone());
                    Action::SayUnknown
                }
            },
            _ if place.is_some() => Action::SayWaiting,
            Ask::Live(request) | Ask::Job(request) if self.canceled.contains(call) => {
                Action::Refuse(request)
            }
            Ask::Live(request) => Action::Attempt(request),
            Ask::Job(job) => {
                self.waiting.push_back((call.clone(), job));
                Action::SayWaiting
            }
            Ask::Start | Ask::Query => Action::SayUnknown,
        }
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The job that is next to start. If it can't yet, it must be put back.
    pub fn take_next(&mut self) -> Option<(K, R)> {
        self.waiting.pop_front()
    }

    pub fn put_back(&mut self, call: K, job: R) {
        self.waiting.push_front((call, job));
    }

    /// What to tell the relay about room for a job, if it believes otherwise.
    pub fn free_news(&mut self, has_room: bool) -> Option<bool> {
        let free = has_room && !self.has_waiting();
        (std::mem::replace(&mut self.told_free, free) != free).then_some(free)
    }
}
