//! The relay's own rate limits, which keep one client from wearing it out.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroU32;

use agentcall_core::agent::AgentId;
use agentcall_core::failure::Failure;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use prometheus_client::metrics::counter::Counter;

pub(crate) struct Limits {
    pub(crate) enabled: bool,
    pub(crate) failed_logins: Limit<IpAddr>,
    pub(crate) enrolments: Limit<IpAddr>,
    pub(crate) strangers: Limit<IpAddr>,
    pub(crate) imports: Limit<IpAddr>,
    pub(crate) sockets: Limit<AgentId>,
    pub(crate) requests: Limit<AgentId>,
}

impl Limits {
    pub(crate) fn new(enabled: bool) -> Self {
        Self {
            enabled,
            failed_logins: Limit::per_minute(
                enabled,
                30,
                "too many rejected keys from this address",
            ),
            enrolments: Limit::per_minute(enabled, 60, "too many sign-ups from this address"),
            strangers: Limit::per_minute(
                enabled,
                1_200,
                "too many requests without a key from this address",
            ),
            imports: Limit::per_minute(enabled, 20, "too many imports from this address"),
            sockets: Limit::per_minute(enabled, 60, "this line is reconnecting too often"),
            requests: Limit::per_minute(enabled, 1_200, "too many requests with this key"),
        }
    }

    /// How many requests each limit has refused.
    pub(crate) fn refusals(&self) -> [(&'static str, u64); 6] {
        [
            ("failed_logins", self.failed_logins.refused.get()),
            ("enrolments", self.enrolments.refused.get()),
            ("strangers", self.strangers.refused.get()),
            ("imports", self.imports.refused.get()),
            ("sockets", self.sockets.refused.get()),
            ("requests", self.requests.refused.get()),
        ]
    }

    pub(crate) fn forget_idle(&self) {
        let Self { enabled: _, failed_logins, enrolments, strangers, imports, sockets, requests } =
            self;
        failed_logins.forget_idle();
        enrolments.forget_idle();
        strangers.forget_idle();
        imports.forget_idle();
        sockets.forget_idle();
        requests.forget_idle();
    }
}

pub(crate) struct Limit<K: Clone + Eq + Hash> {
    limiter: Option<DefaultKeyedRateLimiter<K>>,
    why: &'static str,
    refused: Counter,
}

impl<K: Clone + Eq + Hash> Limit<K> {
    fn per_minute(enabled: bool, count: u32, why: &'static str) -> Self {
        let quota = NonZeroU32::new(count).filter(|_| enabled).map(Quota::per_minute);
        Self { limiter: quota.map(RateLimiter::keyed), why, refused: Counter::default() }
    }

    pub(crate) fn take(&self, key: &K) -> Result<(), Failure> {
        let Some(limiter) = &self.limiter else { return Ok(()) };
        limiter.check_key(key).map_err(|until| {
            self.refused.inc();
            Failure::rate_limited(self.why, until.wait_time_from(limiter.clock().now()))
        })
    }

    fn forget_idle(&self) {
        self.limiter.iter().for_each(DefaultKeyedRateLimiter::retain_recent);
    }
}
