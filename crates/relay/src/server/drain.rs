//! Stopping without cutting off what is under way.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Running;

/// For the database to take the last of the ledger.
const SETTLE_WITHIN: Duration = Duration::from_secs(4);
/// A drain that takes longer says what it is waiting for.
const PROMPT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Patience {
    /// How long it serves on after it has said that it is not ready, for a balancer to notice.
    pub unready: Duration,
    /// How long it then waits for what is under way.
    pub drain: Duration,
}

/// The steps of a stop, in order, and the work that it waits for.
#[derive(Clone, Default)]
pub(crate) struct Drain {
    unready: CancellationToken,
    closed: CancellationToken,
    cut: CancellationToken,
    work: TaskTracker,
}

impl Drain {
    pub(crate) fn has_begun(&self) -> bool {
        self.unready.is_cancelled()
    }

    /// Ends when no more requests are to be taken. Each waiter has a token of its own, since
    /// polling one takes its lock.
    pub(crate) fn closed(&self) -> impl Future<Output = ()> + use<> {
        self.closed.child_token().cancelled_owned()
    }

    /// Makes a stop wait for `work`. `None` if it would not wait that long.
    pub(crate) fn wait_for<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        self.work.track_future(self.cut.child_token().run_until_cancelled_owned(Box::pin(work)))
    }
}

impl Running {
    /// Serves until `work` ends, and then stops. If background work crashes first, it fails at
    /// once: with no writer of the ledger, say, it would look ready while every call hung.
    pub async fn serve_during(mut self, work: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            done = work => done?,
            crash = first_crash(&mut self.tasks) => return Err(crash),
        }
        self.stop().await
    }

    /// Listeners' sockets are not waited for, and carry their calls' answers until the end.
    async fn stop(self) -> Result<()> {
        let (drain, clock, patience) = (&self.relay.drain, &self.relay.clock, self.patience);
        let unready_until = clock.now() + patience.unready;
        drain.unready.cancel();
        tracing::info!("relay stopping");
        clock.sleep_until(unready_until).await;

        let (limit_s, deadline) = (patience.drain.as_secs(), clock.now() + patience.drain);
        drain.closed.cancel();
        drain.work.close();
        let finished = async {
            if timeout(PROMPT, drain.work.wait()).await.is_err() {
                let open = drain.work.len();
                tracing::warn!(open, limit_s, "waiting for requests; signal again to stop at once");
                drain.work.wait().await;
            }
        };
        tokio::select! {
            biased;
            () = finished => {}
            () = clock.sleep_until(deadline) => {
                tracing::warn!(open = drain.work.len(), "cutting off the requests that are left");
                // A call that is cut off ends its row, so that comes before the ledger is settled.
                drain.cut.cancel();
                drain.work.wait().await;
            }
        }

        let settled = timeout(SETTLE_WITHIN, self.relay.ledger.settle()).await;
        if let Some(node) = &self.relay.node {
            _ = timeout(PROMPT, node.leave()).await;
        }
        settled.ok().and_then(Result::ok).context(
            "the database did not take the ledger's last rows; they are in the data folder, so start the relay on it again",
        )?;
        tracing::info!("relay stopped");
        Ok(())
    }
}

async fn first_crash(tasks: &mut JoinSet<()>) -> anyhow::Error {
    while let Some(ended) = tasks.join_next().await {
        if let Err(crash) = ended {
            return anyhow::Error::new(crash).context(
                "the relay has met a bug; nothing that it acknowledged is lost, so start it again",
            );
        }
    }
    std::future::pending().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_panics_is_a_crash_and_work_that_ends_is_not() {
        let mut tasks = JoinSet::new();
        tasks.spawn(async {});
        assert!(timeout(PROMPT, first_crash(&mut tasks)).await.is_err());
        tasks.spawn(std::future::pending());
        tasks.spawn(async { panic!("a broken invariant") });
        let crash = timeout(PROMPT, first_crash(&mut tasks)).await.unwrap();
        assert!(format!("{crash:#}").contains("a broken invariant"));
    }
}
