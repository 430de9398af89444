//! Runs an agent for one turn, confined to what its task grants.

mod acp;
mod agent;
mod channel;
mod claude;
mod codex;
mod command;
mod dialogue;
mod environment;
mod files;
mod history;
mod login;
mod process;
mod prompt;
mod recipe;
mod redact;
mod reply;
mod sandbox;
mod sensitive;
mod setup;
mod shell;
mod stage;
mod standby;
mod survey;
mod worker;

use std::path::PathBuf;
use std::time::Duration;

use agentcall_core::message::{Attachment, Usage};
use agentcall_core::name::Address;
use agentcall_core::shell::quote as shell_quote;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

pub use agent::{Agent, Kind};
pub use setup::{Setup, Unfit};
pub use standby::Standby;

use crate::recipe::Recipe;
use crate::worker::Worker;

/// The most that the owner's history keeps about a failure.
const CAUSE_BYTES: usize = 4096;

/// One message to answer.
#[derive(Clone, Debug)]
pub struct Turn {
    pub caller: Address,
    pub message: String,
    /// From 1.
    pub number: u32,
    /// From the conversation's last [`Answer`].
    pub session: Option<String>,
    /// The conversation's own folder, which exists and outlives the turn.
    pub dir: PathBuf,
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    /// Redacted, and no longer than a reply may be.
    pub text: String,
    pub truncated: bool,
    /// What the next turn needs to carry on, if the agent keeps a session.
    pub session: Option<String>,
    /// This turn only.
    pub usage: Option<Usage>,
    pub denied_tools: Vec<String>,
}

/// A turn that ended with no answer.
#[derive(Debug)]
pub struct Unanswered {
    pub error: Error,
    pub traces: Traces,
}

/// What the agent reported of such a turn.
#[derive(Debug, Default, PartialEq)]
pub struct Traces {
    pub cost_usd: Option<f64>,
    /// With that cost in its total, so that the next turn is not charged for it again.
    pub session: Option<String>,
    pub denied_tools: Vec<String>,
}

impl<E: Into<Error>> From<E> for Unanswered {
    fn from(error: E) -> Self {
        Self { error: error.into(), traces: Traces::default() }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the agent no longer holds the session")]
    SessionLost,
    #[error("the agent was stopped")]
    Stopped,
    #[error("the agent did not finish within {} s", .0.as_secs())]
    TimedOut(Duration),
    /// The cause is for the owner only.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    fn failed(cause: &str) -> Self {
        Self::Failed(cause[..cause.floor_char_boundary(CAUSE_BYTES)].to_owned())
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::failed(&format!("{error:#}"))
    }
}

/// Answers one turn. `deltas` gets redacted pieces of the reply as it is written.
///
/// `standby` brings the process that waits for this conversation, and takes away the one that is
/// fit to wait for its next turn. Every other process of the agent has ended on return.
pub async fn run(
    setup: &Setup,
    turn: Turn,
    standby: &mut Option<Standby>,
    deltas: UnboundedSender<String>,
    stop: CancellationToken,
) -> Result<Answer, Unanswered> {
    setup.check().map_err(anyhow::Error::from)?;
    if setup.agent == Agent::Files {
        return Ok(files::run(setup, turn, deltas, stop).await?);
    }
    let hired = stop.run_until_cancelled(hire(setup, turn, standby.take())).await;
    let (worker, question) = hired.ok_or(Error::Stopped)??;
    let (answer, worker) = worker.answer(&question, deltas, &stop).await?;
    *standby = worker.map(Standby::keep);
    Ok(answer)
}

/// The waiting process if it is as good as a new one, or else a new one; and what to ask it.
async fn hire(
    setup: &Setup,
    turn: Turn,
    standby: Option<Standby>,
) -> anyhow::Result<(Worker, String)> {
    let mut waiting = match standby {
        Some(standby) => standby.take().await,
        None => None,
    };
    let session = turn.session.clone();
    let (recipe, dialogue) = Recipe::of(setup.clone(), turn.dir.clone(), session.clone()).await?;
    let files = stage::files_dir(&recipe.dir);
    let question =
        if dialogue.is_some() { prompt::question(&turn, &files) } else { command::input(&turn) };
    if !turn.attachments.is_empty() {
        blocking(move || stage::attach(&turn.attachments, &files)).await?;
    }
    if let Some(stale) = waiting.take_if(|worker| !worker.is_as_good_as(&recipe, &session)) {
        stale.end().await?;
    }
    let worker = match waiting {
        Some(worker) => worker,
        None => Worker::start(recipe, dialogue, session).await?,
    };
    Ok((worker, question))
}

/// Call this first in `main`, before any thread exists. `Some` if this process was started to
/// confine an agent, and has done so.
pub fn helper_main() -> Option<std::process::ExitCode> {
    sandbox::helper::main()
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
