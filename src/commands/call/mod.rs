pub(super) mod endpoint;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use agentcall_client::{Finish, Line, Options};
use agentcall_core::answering::context::NoThread;
use agentcall_core::failure::Code;
use agentcall_core::id::ContextId;
use agentcall_core::limits::{ATTACHMENT_BYTES, MESSAGE_BYTES};
use agentcall_core::name::{Address, TaskId};
use agentcall_core::wire::message::{Attachment, Question};
use anyhow::{Context, Result, bail};
use clap::Args;

use self::endpoint::{EndpointFlags, PREFIX};
use super::Cx;
use crate::output::{self, Usage};
use crate::reply::{self, Screen};
use crate::signals;

#[derive(Args)]
#[command(after_help = "Examples:
  agentcall call @acme/ken \"Why does the billing job retry twice?\"
  agentcall call @acme/ken --continue \"Which commit introduced that?\"
  git diff | agentcall call ken --task review -
  agentcall call agent:freight_01 \"Oslo to Kiel?\" --data '{\"weight_kg\": 12}'
  agentcall call agent:adder --tool add --data '{\"a\": 1, \"b\": 2}'")]
pub struct Call {
    /// An address such as @acme/ken or a contact's name; or agent:ID, for a call that is not sealed
    target: String,
    /// The question; `-` reads it from stdin
    message: Vec<String>,
    /// One of the tasks on their card [default: ask]
    #[arg(long, value_name = "ID")]
    task: Option<TaskId>,
    /// Follow up on your conversation with them; if you have several, add --task
    #[arg(long = "continue", conflicts_with = "context")]
    resume: bool,
    /// Follow up on this conversation
    #[arg(long, value_name = "ID")]
    context: Option<ContextId>,
    /// Attach a file for the agent to read; repeat for more
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Cancel the call after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Print JSON lines: each piece of the reply as it comes, then the result
    #[arg(long)]
    stream: bool,
    #[command(flatten)]
    endpoint: EndpointFlags,
}

impl Call {
    pub(super) fn prints_json(&self) -> bool {
        self.stream
    }

    pub(super) async fn run(self, cx: &Cx) -> Result<ExitCode> {
        super::require_no_call_in_hand()?;
        if self.target.starts_with(PREFIX) {
            return self.run_for_endpoint(cx).await;
        }
        if self.endpoint.are_given() {
            bail!(Usage(
                "--data, --tool and --header are for agent:ID; a line takes text and --file"
                    .to_owned()
            ));
        }
        if self.message.is_empty() {
            // An endpoint agent's bare id needs no message, and is the likelier mistake.
            cx.home.resolve(&self.target)?;
            bail!(Usage("add a <MESSAGE>: what you want to ask".to_owned()));
        }
        let (line, callee) = cx.reach(&self.target)?;
        let question = self.question(&line, &callee)?;
        let timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        let options = Options { live_only: false, timeout, cancel: signals::on_interrupt()? };

        let mut screen = Screen::new(&callee, cx.json, self.stream);
        let called =
            line.call(&callee, &question, options, |progress| screen.update(progress)).await;
        let streamed = screen.clear();
        let called = called?;
        cx.show(&called.receipt(&callee), |_| match &called.finish {
            Finish::Reply(reply) => streamed.finish(&reply.text),
            Finish::Queued { expires_at, .. } => {
                reply::print_queued(&callee, called.id, *expires_at)
            }
        })?;
        if let Finish::Reply(reply) = &called.finish {
            line.discard(called.id);
            reply::print_notes(reply, &self.target, question.context.is_none());
        }
        Ok(ExitCode::SUCCESS)
    }

    fn question(&self, line: &Line, callee: &Address) -> Result<Question> {
        let context =
            if self.resume { Some(self.last_context(line, callee)?) } else { self.context };
        let message = message(&self.message)?;
        let attachments = self.attachments()?;
        let question = Question { task: self.task.clone(), context, message, attachments };
        match question.check() {
            Err(failure) if failure.code == Code::ProtocolError => bail!(Usage(failure.detail)),
            _ => Ok(question),
        }
    }

    fn attachments(&self) -> Result<Vec<Attachment>> {
        let mut room = ATTACHMENT_BYTES;
        self.file.iter().map(|path| attach(path, &mut room)).collect()
    }

    fn last_context(&self, line: &Line, callee: &Address) -> Result<ContextId> {
        match line.threads(callee)?.resume(self.task.as_ref()) {
            Ok(id) => Ok(id),
            Err(NoThread::None) => bail!(
                "you have no open conversation with {callee} to continue; call without --continue"
            ),
            Err(NoThread::Several(tasks)) => {
                bail!(
                    "you have several conversations with {callee} ({}); choose one with --task",
                    output::joined(tasks)
                )
            }
        }
    }
}

/// The words as typed, or stdin for `-`.
pub(super) fn message(words: &[String]) -> Result<String> {
    let message = if words == ["-"] { message_from_stdin()? } else { words.join(" ") };
    if message.trim().is_empty() {
        bail!(Usage("the message is empty; say what you want to ask".to_owned()));
    }
    Ok(message)
}

/// One byte past `limit` at most, which is enough for the limit to be noticed.
fn read_within(input: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn message_from_stdin() -> Result<String> {
    let bytes = read_within(io::stdin(), MESSAGE_BYTES).context("could not read stdin")?;
    if bytes.len() > MESSAGE_BYTES {
        // It may have been cut inside a character, and is refused for its size either way.
        return Ok(String::from_utf8_lossy_owned(bytes));
    }
    String::from_utf8(bytes).context("stdin is not UTF-8 text; convert it, or send it with --file")
}

fn attach(path: &Path, room: &mut usize) -> Result<Attachment> {
    let content = File::open(path)
        .and_then(|file| read_within(file, *room))
        .with_context(|| format!("could not read {}", path.display()))?;
    *room = room.saturating_sub(content.len());
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Attachment { name, content: content.into() })
}
