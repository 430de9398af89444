//! Drives a coding agent that speaks JSON lines on its standard streams.

use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use crate::login::Login;
use crate::process::Process;
use crate::reply::Reply;
use crate::stage::{Launch, Stage};
use crate::{Answer, Error, blocking};

const LONGEST_LINE: usize = 64 << 20;
/// How long an agent that has answered may take to save its session and exit.
const GRACE: Duration = Duration::from_secs(5);

/// One turn of an agent's protocol, with no I/O.
pub trait Dialogue: Send + 'static {
    fn open(&mut self) -> Value;
    fn hear(&mut self, event: &Value) -> Step;
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    Send(Vec<Value>),
    /// The next piece of the reply.
    Write(String),
    /// Not yet redacted or bounded.
    End(Result<Answer, Error>),
}

pub struct Prepared<D> {
    pub launch: Launch,
    pub login: Login,
    pub dialogue: D,
}

pub async fn run<D: Dialogue>(
    stage: Stage,
    prepare: impl FnOnce(&Stage) -> anyhow::Result<Prepared<D>> + Send + 'static,
    deltas: UnboundedSender<String>,
    stop: CancellationToken,
) -> Result<Answer, Error> {
    let start = move || {
        let Prepared { launch, login, dialogue } = prepare(&stage)?;
        Ok((Process::start(&stage, launch)?, login, dialogue))
    };
    let ((mut process, stdin, stdout), mut login, dialogue) = blocking(start).await?;
    let redactor = process.redactor();
    let mut stream = Reply::new(redactor.clone(), Some(deltas));
    let (outbox, lines) = unbounded_channel();
    let mut events = FramedRead::new(stdout, LinesCodec::new_with_max_length(LONGEST_LINE));
    let talk = async {
        let (_, ending) =
            tokio::join!(speak(stdin, lines), listen(dialogue, &mut events, outbox, &mut stream));
        let exit = async { tokio::join!(events.count(), process.exited()) };
        tokio::time::timeout(GRACE, exit).await.ok();
        ending
    };
    let ending = tokio::select! {
        ending = stop.run_until_cancelled(talk) => ending,
        error = login.keep_in_sync() => Some(Err(error)),
    };
    let exit = process.end().await?;
    login.sync()?;
    match ending.ok_or(Error::Stopped)??.ok_or_else(|| exit.failure())? {
        Ok(answer) => {
            stream.finish();
            let mut reply = Reply::new(redactor, None);
            reply.push(&answer.text);
            let Answer { text, truncated, .. } = reply.finish();
            Ok(Answer { text, truncated, ..answer })
        }
        Err(Error::Failed(cause)) => Err(Error::failed(&redactor.redact(&cause))),
        Err(error) => Err(error),
    }
}

/// Apart from the listening, so that neither full pipe can block the other.
async fn speak(mut stdin: ChildStdin, mut lines: UnboundedReceiver<Value>) {
    while let Some(line) = lines.recv().await {
        // An agent that has gone shows on its output.
        stdin.write_all(format!("{line}\n").as_bytes()).await.ok();
    }
}

/// `None` if the output ends before the turn does.
async fn listen(
    mut dialogue: impl Dialogue,
    events: &mut FramedRead<ChildStdout, LinesCodec>,
    outbox: UnboundedSender<Value>,
    stream: &mut Reply,
) -> anyhow::Result<Option<Result<Answer, Error>>> {
    outbox.send(dialogue.open())?;
    while let Some(line) = events.next().await {
        let line = line.context("could not read the agent's output")?;
        // A launcher may print a notice of its own.
        let Ok(event) = serde_json::from_str(&line) else { continue };
        match dialogue.hear(&event) {
            Step::Wait => {}
            Step::Send(lines) => lines.into_iter().try_for_each(|line| outbox.send(line))?,
            Step::Write(piece) => stream.push(&piece),
            Step::End(ending) => return Ok(Some(ending)),
        }
    }
    Ok(None)
}

/// The string at a JSON pointer, or an empty one.
pub fn text<'a>(event: &'a Value, pointer: &str) -> &'a str {
    event.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
