//! A coding agent's process, which speaks JSON lines and serves one conversation.

use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;

use crate::dialogue::{Dialogue, Step};
use crate::login::Login;
use crate::process::{Exit, Process};
use crate::recipe::Recipe;
use crate::reply::Reply;
use crate::sandbox::Role;
use crate::{Answer, Error, blocking};

const LONGEST_LINE: usize = 64 << 20;
/// How long an agent that has answered may take to save its session and exit.
const GRACE: Duration = Duration::from_secs(5);
const SYNC_IN_A_TURN: Duration = Duration::from_millis(200);
const SYNC_WHILE_IDLE: Duration = Duration::from_secs(5);

pub struct Worker {
    recipe: Recipe,
    /// What it was started on, or last answered in.
    session: Option<String>,
    /// Whether it has ended a turn, and so may have something to save.
    is_between_turns: bool,
    process: Process,
    login: Login,
    channel: Channel,
}

struct Channel {
    dialogue: Box<dyn Dialogue>,
    outbox: UnboundedSender<Value>,
    events: FramedRead<ChildStdout, LinesCodec>,
}

impl Worker {
    pub async fn start(
        recipe: Recipe,
        mut dialogue: Box<dyn Dialogue>,
        session: Option<String>,
    ) -> anyhow::Result<Self> {
        blocking(move || {
            let Recipe { setup, dir, launch, plan, .. } = &recipe;
            let login = Login::lend(launch.login.clone())?;
            let mut launch = launch.clone();
            launch.args(dialogue.arguments());
            let (process, stdin, stdout) = Process::start(&launch, plan, dir, &setup.workdir)?;
            let (outbox, lines) = unbounded_channel();
            dialogue.open().into_iter().try_for_each(|line| outbox.send(line))?;
            tokio::spawn(speak(stdin, lines));
            let events = FramedRead::new(stdout, LinesCodec::new_with_max_length(LONGEST_LINE));
            let channel = Channel { dialogue, outbox, events };
            Ok(Self { recipe, session, is_between_turns: false, process, login, channel })
        })
        .await
    }

    pub fn id(&self) -> Option<u32> {
        self.process.id()
    }

    /// Whether it is what a start from this recipe and session would give.
    pub fn is_as_good_as(&self, recipe: &Recipe, session: &Option<String>) -> bool {
        self.recipe == *recipe && self.session == *session
    }

    /// Lets it get ready, and returns only if it has ended or failed. Safe to cancel.
    pub async fn idle(&mut self) {
        let mut unheard = Reply::new(self.process.redactor(), None);
        tokio::select! {
            _ = self.channel.listen(None, &mut unheard) => {}
            _ = self.login.keep_in_sync(SYNC_WHILE_IDLE) => {}
        }
    }

    /// Answers one turn. Unless it comes back with the answer, all its processes have ended.
    pub async fn answer(
        mut self,
        question: &str,
        deltas: UnboundedSender<String>,
        stop: &CancellationToken,
    ) -> Result<(Answer, Option<Self>), Error> {
        let redactor = self.process.redactor();
        let mut stream = Reply::new(redactor.clone(), Some(deltas));
        let ending = tokio::select! {
            ending = stop.run_until_cancelled(self.channel.listen(Some(question), &mut stream)) => ending,
            error = self.login.keep_in_sync(SYNC_IN_A_TURN) => Some(Err(error)),
        };
        // One whose output has ended gets the time to show its own exit status.
        self.is_between_turns = matches!(ending, Some(Ok(_)));
        let answer = match ending {
            Some(Ok(Some(Ok(answer)))) => answer,
            ending => {
                let exit = self.end().await?;
                return Err(match ending.ok_or(Error::Stopped)?? {
                    Some(Err(Error::Failed(cause))) => Error::failed(&redactor.redact(&cause)),
                    Some(Err(error)) => error,
                    _ => exit.failure(),
                });
            }
        };
        stream.finish();
        let mut reply = Reply::new(redactor, None);
        reply.push(&answer.text);
        let Answer { text, truncated, .. } = reply.finish();
        let answer = Answer { text, truncated, ..answer };

        // A command left in the background would see the secrets that appear between turns.
        if self.recipe.launch.role == Role::Agent && self.recipe.setup.can_stand_by() {
            self.login.sync()?;
            self.session.clone_from(&answer.session);
            return Ok((answer, Some(self)));
        }
        self.end().await?;
        Ok((answer, None))
    }

    /// Ends it with no time to save its session.
    pub async fn kill(mut self) -> anyhow::Result<Exit> {
        self.is_between_turns = false;
        self.end().await
    }

    pub async fn end(self) -> anyhow::Result<Exit> {
        let Self { mut process, mut login, channel: Channel { outbox, events, .. }, .. } = self;
        drop(outbox);
        if self.is_between_turns {
            let exit = async { tokio::join!(events.count(), process.exited()) };
            tokio::time::timeout(GRACE, exit).await.ok();
        }
        let exit = process.end().await?;
        login.sync()?;
        Ok(exit)
    }
}

impl Channel {
    /// Asks the question as soon as the agent is ready. `None` if the output ends before the turn.
    async fn listen(
        &mut self,
        mut question: Option<&str>,
        stream: &mut Reply,
    ) -> anyhow::Result<Option<Result<Answer, Error>>> {
        loop {
            if let Some(question) = question.take_if(|_| self.dialogue.is_ready()) {
                self.outbox.send(self.dialogue.ask(question))?;
            }
            let Some(line) = self.events.next().await else { return Ok(None) };
            let line = line.context("could not read the agent's output")?;
            // A launcher may print a notice of its own.
            let Ok(event) = serde_json::from_str(&line) else { continue };
            match self.dialogue.hear(&event) {
                Step::Wait => {}
                Step::Send(lines) => lines.into_iter().try_for_each(|it| self.outbox.send(it))?,
                Step::Write(piece) => stream.push(&piece),
                Step::End(ending) => return Ok(Some(ending)),
            }
        }
    }
}

/// Apart from the listening, so that neither full pipe can block the other.
async fn speak(mut stdin: ChildStdin, mut lines: UnboundedReceiver<Value>) {
    while let Some(line) = lines.recv().await {
        // An agent that has gone shows on its output.
        stdin.write_all(format!("{line}\n").as_bytes()).await.ok();
    }
}
