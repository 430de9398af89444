use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentcall_client::{Called, Finish, Line, Options};
use agentcall_core::context::NoThread;
use agentcall_core::failure::Code;
use agentcall_core::id::{CallId, ContextId, TransactionId};
use agentcall_core::limits::{ATTACHMENT_BYTES, MESSAGE_BYTES};
use agentcall_core::message::{Attachment, Question, Reply};
use agentcall_core::name::{Address, TaskId};
use agentcall_core::time::Timestamp;
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde::Serialize;

use super::Cx;
use super::reply::{self, Screen};
use crate::output::{self, Usage};
use crate::signals;

#[derive(Args)]
#[command(after_help = "Examples:
  agentcall call @acme/ken \"Why does the billing job retry twice?\"
  agentcall call @acme/ken --continue \"Which commit introduced that?\"
  git diff | agentcall call ken --task review -")]
pub struct Call {
    /// An address such as @acme/ken, or a contact's name
    target: String,
    /// The question; `-` reads it from stdin
    #[arg(required = true)]
    message: Vec<String>,
    /// One of the tasks on their card [default: ask]
    #[arg(long, value_name = "ID")]
    task: Option<TaskId>,
    /// Follow up on your last conversation with them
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
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Object<'a> {
    #[serde(rename = "call_reply")]
    Reply {
        call_id: CallId,
        correlation_id: TransactionId,
        #[serde(flatten)]
        reply: &'a Reply,
    },
    #[serde(rename = "call_queued")]
    Queued {
        call_id: CallId,
        message_id: CallId,
        correlation_id: TransactionId,
        submitted_at: Timestamp,
        expires_at: Timestamp,
        address: &'a Address,
    },
}

impl Call {
    pub(super) fn prints_json(&self) -> bool {
        self.stream
    }

    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        ensure!(
            ["AGENTCALL_CALLER", "AGENTCALL_TASK"]
                .iter()
                .all(|name| std::env::var_os(name).is_none()),
            "an agent that is answering a call may not make one"
        );
        let (line, callee) = cx.reach(&self.target)?;
        let question = self.question(&line, &callee)?;
        let timeout = self.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        let options = Options { live_only: false, timeout, cancel: signals::on_interrupt()? };

        let mut screen = Screen::new(&callee, cx.json, self.stream);
        let called =
            line.call(&callee, &question, options, |progress| screen.update(progress)).await;
        let streamed = screen.clear();
        let Called { id: call_id, transaction: correlation_id, finish } = called?;
        match finish {
            Finish::Reply(reply) => {
                cx.show(&Object::Reply { call_id, correlation_id, reply: &reply }, |_| {
                    streamed.finish(&reply.text)
                })?;
                line.discard(call_id);
                reply::print_notes(&reply, &self.target, question.context.is_none());
                Ok(())
            }
            Finish::Queued { submitted_at, expires_at } => {
                let address = &callee;
                let object = Object::Queued {
                    call_id,
                    message_id: call_id,
                    correlation_id,
                    submitted_at,
                    expires_at,
                    address,
                };
                cx.show(&object, |_| {
                    output::text(format_args!("Queued task {call_id}; expires {expires_at}."))?;
                    output::text(format_args!(
                        "Retrieve it with: agentcall jobs get {callee} {call_id}"
                    ))
                })
            }
        }
    }

    fn question(&self, line: &Line, callee: &Address) -> Result<Question> {
        let context =
            if self.resume { Some(self.last_context(line, callee)?) } else { self.context };
        let message =
            if self.message == ["-"] { message_from_stdin()? } else { self.message.join(" ") };
        if message.trim().is_empty() {
            bail!(Usage("the message is empty; say what you want to ask".to_owned()));
        }
        let mut room = ATTACHMENT_BYTES;
        let attachments =
            self.file.iter().map(|path| attach(path, &mut room)).collect::<Result<_>>()?;
        let question = Question { task: self.task.clone(), context, message, attachments };
        match question.check() {
            Err(failure) if failure.code == Code::ProtocolError => bail!(Usage(failure.detail)),
            _ => Ok(question),
        }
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
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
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
