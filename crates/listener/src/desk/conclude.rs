//! Ending a call: sealing its outcome, journalling it, sending it, and clearing up.

use std::fs;
use std::io::ErrorKind;

use agentcall_agents::{Answer, Error, Standby, Traces, Unanswered};
use agentcall_core::answering::context::Context;
use agentcall_core::answering::task::Listing;
use agentcall_core::delivery::job::Ending;
use agentcall_core::failure::{Code, Failure};
use agentcall_core::id::ContextId;
use agentcall_core::text::terminal;
use agentcall_core::wire::Report;
use agentcall_core::wire::message::{Outcome, Reply};
use agentcall_host::{files, random};
use agentcall_seal::Responder;
use anyhow::{Context as _, Result};

use super::Desk;
use super::standbys::Terms;
use super::verify::Verified;
use crate::journal::{Arrival, Conclusion};
use crate::turn::conversations_dir;

/// How much of a refused message the history keeps, so that refusals can't fill the disk.
const REFUSED_CHARS: usize = 1_000;

pub(super) struct Finished {
    pub(super) arrival: Arrival,
    pub(super) listing: Listing,
    pub(super) terms: Terms,
    /// As it stood before the turn.
    pub(super) context: Context,
    pub(super) responder: Responder,
    pub(super) result: Result<Answer, Unanswered>,
    pub(super) standby: Option<Standby>,
}

/// What the caller is told, and what only the owner is.
pub(super) struct Problem {
    pub(super) failure: Failure,
    pub(super) cause: String,
}

impl Problem {
    pub(super) fn canceled() -> Self {
        Failure::new(Code::Canceled, "the call was canceled").into()
    }

    fn of(error: Error, canceled: bool) -> Self {
        match error {
            Error::TimedOut(_) => Failure::new(Code::Timeout, error.to_string()).into(),
            Error::SessionLost => {
                Self { failure: Failure::context_unknown(), cause: error.to_string() }
            }
            Error::Stopped if canceled => Self::canceled(),
            Error::Stopped => {
                Failure::new(Code::AgentError, "the listener was stopped during the call").into()
            }
            Error::Exposed(_) => Self::agent(
                "the answer was withheld, since the folder's hidden files changed during the turn; ask again in a new conversation",
                error.to_string(),
            ),
            Error::Failed(cause) => Self::agent("the agent failed", cause),
        }
    }

    fn agent(detail: &str, cause: String) -> Self {
        Self { failure: Failure::new(Code::AgentError, detail), cause }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self { cause: failure.detail.clone(), failure }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::agent(
            "the listener could not read or write its own files, and its disk may be full; no agent ran",
            format!("{error:#}"),
        )
    }
}

impl Desk {
    /// Refusals are journalled too, or a relay could replay one when it would be admitted.
    pub(super) async fn refuse(&mut self, request: Verified, problem: Problem) {
        let Verified { header, question, binding, .. } = request;
        let message = question.message.chars().take(REFUSED_CHARS).collect();
        let arrival = Arrival {
            call: header.call(),
            at: self.line.now(),
            counted_at: None,
            task: question.task,
            message,
        };
        let conclusion = self.failed(binding.responder(random()), problem);
        self.conclude(arrival, conclusion).await;
    }

    pub(super) async fn finish(&mut self, finished: Finished) {
        let Finished { arrival, listing, terms, context, responder, result, standby } = finished;
        let canceled = self.running.remove(&arrival.call).is_some_and(|running| running.canceled);
        let id = context.id;
        let was_answered = result.is_ok();
        let (conclusion, stays_open) = match result {
            Ok(answer) => {
                let answered = self.answered(responder, answer, listing.threadable, context);
                let stays_open =
                    answered.context.as_ref().is_some_and(|it| !it.has_ended(answered.at));
                (answered, stays_open)
            }
            Err(Unanswered { error, traces: Traces { cost_usd, session, denied_tools } }) => {
                let stays_open =
                    context.turns > 0 && !matches!(error, Error::SessionLost | Error::Exposed(_));
                let context =
                    (stays_open && session.is_some()).then_some(Context { session, ..context });
                let failed = self.failed(responder, Problem::of(error, canceled));
                (Conclusion { cost_usd, denied_tools, context, ..failed }, stays_open)
            }
        };
        // Before the outcome goes out, so that the caller's next turn finds it ended.
        if !stays_open && let Err(error) = self.end_conversation(id).await {
            tracing::warn!("{}", terminal::cell(&format!("{error:#}")));
        }
        let next = conclusion.context.clone().filter(|_| was_answered && stays_open);
        self.conclude(arrival, conclusion).await;
        if let Some(context) = next {
            self.standbys.keep(context, terms, standby);
        }
    }

    fn answered(
        &self,
        responder: Responder,
        answer: Answer,
        threadable: bool,
        context: Context,
    ) -> Conclusion {
        let Answer { text, truncated, session, usage, denied_tools } = answer;
        let at = self.line.now();
        let context_id = threadable.then_some(context.id);
        let reply =
            Reply { text: text.clone(), context_id, task: context.task.clone(), usage, truncated };
        let outcome = responder.finish(&self.line.identity, &Outcome::Reply(reply));
        let context = Context { session, turns: context.turns + 1, last_turn_at: at, ..context };
        Conclusion {
            at,
            status: "answered".to_owned(),
            reply: Some(text),
            cause: None,
            cost_usd: usage.and_then(|usage| usage.cost_usd),
            denied_tools,
            context: threadable.then_some(context),
            report: Report::Ended { ending: Ending::Completed, outcome },
        }
    }

    fn failed(&self, responder: Responder, Problem { failure, cause }: Problem) -> Conclusion {
        let ending = if failure.code == Code::Canceled { Ending::Canceled } else { Ending::Failed };
        Conclusion {
            at: self.line.now(),
            status: failure.code.to_string(),
            reply: None,
            cause: Some(cause),
            cost_usd: None,
            denied_tools: Vec::new(),
            context: None,
            report: Report::Ended {
                ending,
                outcome: responder.finish(&self.line.identity, &Outcome::Failure(failure)),
            },
        }
    }

    /// An outcome that the disk will not take is still sent, since the agent has done the work.
    async fn conclude(&mut self, arrival: Arrival, conclusion: Conclusion) {
        let (call, status) = (&arrival.call, &conclusion.status);
        let saved = self.journal.conclude(&arrival, &conclusion).await;
        self.outlet.report(call, conclusion.report.clone());
        tracing::info!(from = %call.from, call = %call.id, %status, "call ended");
        if let Err(error) = saved {
            tracing::error!(call = %call.id, "the outcome could not be journalled, and will be tried again: {error:#}");
            self.unsaved.push((arrival, conclusion));
        }
    }

    async fn end_conversation(&mut self, id: ContextId) -> Result<()> {
        self.journal.end_context(id).await?;
        self.remove_folders(vec![id]).await
    }

    /// Saves what is unsaved, and deletes what has had its time.
    pub(super) async fn tidy(&mut self) -> Result<()> {
        while let Some((arrival, conclusion)) = self.unsaved.last() {
            self.journal.conclude(arrival, conclusion).await?;
            self.unsaved.pop();
        }
        let now = self.line.now();
        self.recent.retain(|_, calls| !calls.is_spent(now));
        self.journal.prune(now).await?;

        let folders = match fs::read_dir(conversations_dir(&self.line)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            folders => folders.context("could not list the conversations' folders")?,
        };
        let running = self.running.values().map(|running| running.conversation);
        let in_use = Vec::from_iter(running.chain(self.standbys.conversations()));
        let open = self.journal.contexts().await?;
        let ids = folders.flatten().filter_map(|folder| folder.file_name().to_str()?.parse().ok());
        // A first turn that was cut short leaves such a folder too.
        let has_ended = |id: &ContextId| open.binary_search(id).is_err() && !in_use.contains(id);
        self.remove_folders(ids.filter(has_ended).collect()).await
    }

    /// One that can't be removed keeps no other.
    async fn remove_folders(&self, ids: Vec<ContextId>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let dir = conversations_dir(&self.line);
        let removals = ids.into_iter().map(move |id| files::remove(&dir.join(id.to_string())));
        tokio::task::spawn_blocking(|| removals.fold(Ok(()), Result::and)).await?
    }
}
