//! Keeps the card and the encryption key current while the listener runs.

use std::collections::BTreeMap;
use std::time::Duration;

use agentcall_client::Line;
use agentcall_core::text::terminal;
use agentcall_core::time::Timestamp;
use anyhow::Result;
use tokio::sync::watch;

use crate::{Offerings, card};

const LOOK_EVERY: Duration = Duration::from_secs(3);
const TEND_KEYS_EVERY: Duration = Duration::from_hours(1);

#[derive(Default)]
struct Upkeep {
    disabled: BTreeMap<String, String>,
    keys_due_at: Timestamp,
}

pub(crate) async fn run(line: &Line, online: watch::Receiver<bool>) -> ! {
    let mut upkeep = Upkeep::default();
    let mut last_problem = None;
    loop {
        let (next, is_online) = (line.now() + LOOK_EVERY, *online.borrow());
        let problem = upkeep
            .round(line, is_online)
            .await
            .err()
            .map(|error| terminal::cell(&format!("{error:#}")));
        if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!("the card and keys could not be kept up to date: {problem}");
        }
        last_problem = problem;
        line.home.clock.sleep_until(next).await;
    }
}

impl Upkeep {
    async fn round(&mut self, line: &Line, online: bool) -> Result<()> {
        let offerings = Offerings::load(line)?;
        for (task, why) in
            offerings.disabled.iter().filter(|(task, why)| self.disabled.get(*task) != Some(why))
        {
            tracing::warn!("{}", terminal::cell(&format!("the task {task} is disabled: {why}")));
        }
        self.disabled.clone_from(&offerings.disabled);
        if online && card::is_stale(line, &offerings)? {
            card::publish_card(line).await?;
        }
        if online && line.now() >= self.keys_due_at {
            line.tend_keys().await?;
            self.keys_due_at = line.now() + TEND_KEYS_EVERY;
        }
        Ok(())
    }
}
