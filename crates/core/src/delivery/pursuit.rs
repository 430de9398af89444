//! What a caller does when an exchange with the relay ends and the call has not.

use std::time::Duration;

use crate::time::Timestamp;

/// How long a caller keeps trying to hear of its call again. Shorter than the clock skew, so that a
/// request that is sent again is still fresh.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, Default)]
pub struct Pursuit {
    pub step: Step,
    pub reach: Reach,
    lost_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Step {
    #[default]
    Send,
    /// Ask after the call by its id.
    Follow,
}

/// How far the request is known to have gone.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Reach {
    #[default]
    Nowhere,
    /// It was sent, and no word came back.
    Perhaps,
    Agent,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Setback {
    /// Nothing was done, and trying later might work: no connection, or a relay in trouble.
    Unavailable,
    /// The relay has no listener for the callee.
    Offline,
    /// The connection ended in the middle.
    Dropped,
    /// Neither the relay nor the listener has heard of the call.
    Unknown,
    /// The relay said no, and would again.
    Refused,
}

impl Pursuit {
    pub fn heard_running(&mut self) {
        self.reach = Reach::Agent;
        self.lost_at = None;
    }

    /// Whether to go on, with `self.step`.
    pub fn recover(&mut self, setback: Setback, now: Timestamp) -> bool {
        use {Reach::*, Setback::*};
        self.step = match (setback, self.reach) {
            // A listener that has forgotten a call that it started would start it again.
            (Refused, _) | (Unavailable | Offline, Nowhere) | (Unknown, Agent) => return false,
            (Dropped, reach) => {
                self.reach = reach.max(Perhaps);
                Step::Follow
            }
            // Sending again is safe, and lets the relay queue it.
            (Unknown, _) | (Offline, Perhaps) => Step::Send,
            (Unavailable | Offline, _) => Step::Follow,
        };
        now < *self.lost_at.get_or_insert(now) + PATIENCE
    }
}
