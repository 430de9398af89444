//! What Prometheus is told. Every label is one of a fixed set of words, and names nobody.

use agentcall_core::ledger::{End, Protocol};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::Relay;

/// From a proxied call on a LAN to the longest that an agent may take.
const SECONDS: [f64; 14] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// What is counted as it happens. The rest is read when it is asked for.
#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) listeners: Gauge,
    /// Sealed calls that were over their callee's allowance.
    pub(crate) calls_refused: Counter,
}

/// Counted as their rows reach the database, so a call itself pays nothing for it.
pub(crate) struct Calls {
    ended: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
}

impl Default for Calls {
    fn default() -> Self {
        let durations = Family::new_with_constructor((|| Histogram::new(SECONDS)) as fn() -> _);
        Self { ended: Family::default(), durations }
    }
}

impl Calls {
    pub(crate) fn count(&self, calls: impl IntoIterator<Item = (Protocol, End)>) {
        let calls = Vec::from_iter(calls);
        for alike in calls.chunk_by(|a, b| (a.0, a.1.outcome) == (b.0, b.1.outcome)) {
            let protocol = ("protocol", alike[0].0.into());
            let outcome = ("outcome", alike[0].1.outcome.into());
            self.ended.get_or_create(&[protocol, outcome]).inc_by(alike.len() as u64);
            let durations = self.durations.get_or_create(&[protocol]);
            alike.iter().for_each(|(_, end)| durations.observe(end.duration_ms as f64 / 1e3));
        }
    }
}

impl Relay {
    /// In the OpenMetrics text format. It answers while the database does not.
    pub(crate) async fn scrape(&self) -> String {
        let mut registry = Registry::with_prefix("agentcall");
        let Calls { ended, durations } = self.ledger.calls();
        registry.register("calls", "Calls that have ended", ended.clone());
        registry.register("call_duration_seconds", "How long they took", durations.clone());

        let refused = Family::<Labels<1>, Counter>::default();
        let allowance = ("calls_per_hour", self.metrics.calls_refused.get());
        let limits = self.limits.refusals().into_iter().chain(self.capacity.refusals());
        for (limit, count) in limits.chain([allowance]) {
            refused.get_or_create(&[("limit", limit)]).inc_by(count);
        }
        registry.register("rate_limited", "Requests that a rate limit refused", refused);

        let jobs = self.probe(async { self.store.read().await?.count_unfinished_jobs().await });
        let jobs = jobs.await.ok();
        let gauges = [
            ("listeners", "Listeners connected to this node", Some(self.metrics.listeners.get())),
            ("jobs_queued", "Jobs that wait or run, on all nodes", jobs),
            ("database_up", "Whether the database answers", Some(jobs.is_some().into())),
            ("ledger_up", "Whether the ledger is written", Some(self.ledger.is_up().into())),
            ("ledger_backlog", "Entries that wait for the database", Some(self.ledger.backlog())),
            ("stopping", "Whether this node is draining", Some(self.drain.has_begun().into())),
        ];
        for (name, help, value) in gauges {
            value.into_iter().for_each(|it| registry.register(name, help, ConstGauge::new(it)));
        }

        let mut text = String::new();
        encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
