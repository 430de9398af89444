//! Runs an agent for one turn, confined to what its task grants.

mod agent;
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
mod redact;
mod reply;
mod sandbox;
mod sensitive;
mod setup;
mod stage;
mod survey;

use std::path::PathBuf;

use agentcall_core::message::{Attachment, Usage};
use agentcall_core::name::Address;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

pub use agent::{Agent, Kind};
pub use setup::{Setup, Unfit};

use crate::stage::Stage;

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

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the agent no longer holds the session")]
    SessionLost,
    #[error("the agent was stopped")]
    Stopped,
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

/// Answers one turn, and returns only once the agent's processes have all ended. `deltas` gets
/// redacted pieces of the reply as it is written.
pub async fn run(
    setup: &Setup,
    turn: Turn,
    deltas: UnboundedSender<String>,
    stop: CancellationToken,
) -> Result<Answer, Error> {
    setup.check().map_err(anyhow::Error::from)?;
    let stage = |turn| {
        let setup = setup.clone();
        blocking(move || Stage::prepare(setup, turn))
    };
    match &setup.agent {
        Agent::Files => files::run(setup, turn, deltas, stop).await,
        Agent::Command { command } => {
            command::run(stage(turn).await?, command.clone(), deltas, stop).await
        }
        Agent::Claude { program } => {
            let owner =
                stop.run_until_cancelled(claude::Owner::read()).await.ok_or(Error::Stopped)??;
            let program = program.clone();
            let prepare = move |stage: &Stage| claude::prepare(stage, &program, owner);
            dialogue::run(stage(turn).await?, prepare, deltas, stop).await
        }
        Agent::Codex { program } => {
            let program = program.clone();
            let prepare = move |stage: &Stage| codex::prepare(stage, &program);
            dialogue::run(stage(turn).await?, prepare, deltas, stop).await
        }
    }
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

fn shell_quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
