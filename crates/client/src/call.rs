//! Making a sealed call, and seeing it through dropped connections.

use std::future::pending;
use std::time::Duration;

use agentcall_core::delivery::job::Reason;
use agentcall_core::delivery::{Pursuit, Reach, Setback, Step};
use agentcall_core::failure::{Code, Origin};
use agentcall_core::id::{CallId, CallKey, TransactionId};
use agentcall_core::limits::{DEADLINE_MARGIN, JOB_LIFETIME, LONGEST_TIMEOUT};
use agentcall_core::name::Address;
use agentcall_core::peer::PeerKeys;
use agentcall_core::time::Timestamp;
use agentcall_core::wire::message::{Outcome, Question, Reply};
use agentcall_core::wire::{self, CallEvent, Header, SealedPart, VERSION};
use agentcall_host::{backoff, random};
use anyhow::Result;
use bytes::Bytes;
use reqwest::Method;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::outbox::Sent;
use crate::{CallError, Line};

const SLOWEST_RETRY: Duration = Duration::from_secs(3);
/// A call that takes longer has its means of opening the answer synced.
const BRIEF: Duration = Duration::from_millis(100);
/// How long a cancel waits to hear that the agent has ended.
pub(crate) const CANCEL_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Options {
    /// Fail with `offline` rather than wait in the callee's mailbox.
    pub live_only: bool,
    pub timeout: Option<Duration>,
    pub cancel: CancellationToken,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Running(CallId),
    Reconnecting,
    /// The next piece of the reply. After a gap no more come; the final reply is always whole.
    Piece(String),
}

pub struct Called {
    pub id: CallId,
    /// The call's row in the relay's ledger.
    pub transaction: TransactionId,
    pub finish: Finish,
}

pub enum Finish {
    Reply(Reply),
    Queued { submitted_at: Timestamp, expires_at: Timestamp },
}

/// A call's result as scripts and models are given it.
#[derive(Serialize)]
#[serde(tag = "type")]
pub enum Receipt<'a> {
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
    #[serde(rename = "call_error")]
    Error(&'a CallError),
}

impl Called {
    pub fn receipt<'a>(&'a self, address: &'a Address) -> Receipt<'a> {
        let (call_id, correlation_id) = (self.id, self.transaction);
        match self.finish {
            Finish::Reply(ref reply) => Receipt::Reply { call_id, correlation_id, reply },
            Finish::Queued { submitted_at, expires_at } => Receipt::Queued {
                call_id,
                message_id: call_id,
                correlation_id,
                submitted_at,
                expires_at,
                address,
            },
        }
    }
}

struct Call<'a> {
    line: &'a Line,
    question: &'a Question,
    may_queue: bool,
    request: Bytes,
    sent: Sent,
    pursuit: Pursuit,
    resealed: bool,
    next_piece: u32,
    deadline: Timestamp,
}

/// How one exchange with the relay ended.
enum Turn {
    Done(Result<Finish>),
    Again(Setback, anyhow::Error),
}

impl Line {
    /// A failed call is a [`CallError`]; any other error is from this machine, and nothing was sent.
    /// A reply can be fetched again until it is passed to [`Line::discard`].
    pub async fn call(
        &self,
        callee: &Address,
        question: &Question,
        options: Options,
        mut progress: impl FnMut(Progress),
    ) -> Result<Called> {
        question.check().map_err(CallError::from)?;
        let limit = options.timeout.map_or(Timestamp::MAX, |timeout| self.now() + timeout);
        let stopped = async {
            tokio::select! {
                () = options.cancel.cancelled() => CallError::local(Code::Canceled, "you canceled the call"),
                () = self.home.clock.sleep_until(limit) => CallError::local(Code::Timeout, "no answer came within your --timeout"),
            }
        };
        let mut stopped = std::pin::pin!(stopped);
        let keys = tokio::select! {
            keys = self.keys_of(callee) => keys?,
            why = &mut stopped => return Err(why.into()),
        };

        let (id, may_queue) = (CallId::new(self.now(), random()), !options.live_only);
        let (request, sent) = self.seal(callee, &keys, id, question, may_queue)?;
        let mut call = Call {
            line: self,
            question,
            may_queue,
            request,
            sent,
            pursuit: Pursuit::default(),
            resealed: false,
            next_piece: 0,
            deadline: self.now() + LONGEST_TIMEOUT + 2 * DEADLINE_MARGIN,
        };
        let lasts = async {
            tokio::time::sleep(BRIEF).await;
            // The answer may yet come, and will open all the same.
            let _ = self.secure(id);
            pending::<!>().await
        };
        let finish = tokio::select! {
            finish = call.pursue(&mut progress) => finish,
            why = stopped => call.cancel(why).await,
            never = lasts => match never {},
        }?;
        Ok(Called {
            id,
            transaction: CallKey { from: self.address.clone(), id }.transaction(callee),
            finish,
        })
    }

    fn seal(
        &self,
        callee: &Address,
        keys: &PeerKeys,
        id: CallId,
        question: &Question,
        may_queue: bool,
    ) -> Result<(Bytes, Sent)> {
        let now = self.now();
        let header = Header {
            version: VERSION,
            relay: self.relay,
            from: self.address.clone(),
            to: callee.clone(),
            key_id: keys.record.key_id(),
            id,
            issued_at: now,
            expires_at: if may_queue { now + JOB_LIFETIME } else { now },
            may_queue,
        };
        let (request, binding) =
            agentcall_seal::seal(&self.identity, &keys.record, header, question).map_err(|_| {
                CallError::local(Code::ProtocolError, format!("the key of {callee} is not usable"))
            })?;
        let sent = Sent {
            id,
            callee: callee.clone(),
            identity: keys.identity,
            binding,
            context: question.context,
        };
        self.keep(&sent)?;
        Ok((wire::encode(&request), sent))
    }
}

impl Call<'_> {
    async fn pursue(&mut self, progress: &mut impl FnMut(Progress)) -> Result<Finish> {
        let mut attempt = 0;
        loop {
            let (setback, error) = match self.exchange(progress).await {
                Ok(None) => continue,
                Ok(Some(Turn::Done(finish))) => return finish,
                Ok(Some(Turn::Again(setback, error))) => (setback, error),
                Err(error) => (setback_of(&error), error),
            };
            if !self.pursuit.recover(setback, self.line.now()) {
                return Err(self.give_up(error));
            }
            progress(Progress::Reconnecting);
            tokio::time::sleep(backoff(attempt, SLOWEST_RETRY)).await;
            attempt += 1;
        }
    }

    /// `None` when the request has been sealed again and is ready to send.
    async fn exchange(&mut self, progress: &mut impl FnMut(Progress)) -> Result<Option<Turn>> {
        let (line, callee) = (self.line, self.sent.callee.clone());
        let mut events = match self.pursuit.step {
            Step::Send => line.api.events(Method::POST, "/v1/calls", self.request.clone()).await?,
            Step::Follow => line.follow(Method::GET, &callee, self.sent.id).await?,
        };
        let turn = loop {
            match events.next().await? {
                CallEvent::StaleKey(keys) => return self.reseal(&keys).map(|()| None),
                CallEvent::Queued { submitted_at, expires_at } => {
                    let queued = Finish::Queued { submitted_at, expires_at };
                    break Turn::Done(self.secure_job().map(|()| queued));
                }
                CallEvent::Ended { reason, outcome, .. } => {
                    break Turn::Done(self.finish(reason, outcome).map(Finish::Reply));
                }
                CallEvent::Running { left_ms, .. } => {
                    let left =
                        left_ms.map_or(LONGEST_TIMEOUT, |ms| Duration::from_millis(ms.into()));
                    self.deadline = self.deadline.min(line.now() + left + 2 * DEADLINE_MARGIN);
                    self.pursuit.heard_running();
                    progress(Progress::Running(self.sent.id));
                }
                CallEvent::Piece(part) if part.index == self.next_piece => {
                    if let Ok(text) = self.sent.binding.open_piece(&part) {
                        self.next_piece += 1;
                        progress(Progress::Piece(text));
                    }
                }
                CallEvent::Piece(_) | CallEvent::Heartbeat => {}
                CallEvent::Unknown => {
                    let error = CallError::local(
                        Code::ConnectionFailed,
                        format!("{callee} has no record of the call"),
                    );
                    break Turn::Again(Setback::Unknown, error.into());
                }
                CallEvent::Failed(failure) => {
                    self.pursuit.reach = self.pursuit.reach.max(Reach::Perhaps);
                    return Err(CallError::new(Origin::Relay, failure).into());
                }
            }
            // Judged only while the relay is talking: a laptop that slept past it still gets its answer.
            if line.now() > self.deadline {
                return Err(CallError::local(
                    Code::Timeout,
                    "no answer came by the task's deadline",
                )
                .into());
            }
        };
        Ok(Some(turn))
    }

    /// The id stays the same, so that a relay that lied and passes on both runs only one.
    fn reseal(&mut self, keys: &PeerKeys) -> Result<()> {
        let (line, callee) = (self.line, &self.sent.callee);
        line.edit_pin(callee, |pin| pin.accept_keys(line.relay, callee, keys))?;
        // A request that may have arrived is answered under its own binding, which must be kept.
        if self.pursuit.reach != Reach::Nowhere {
            return Err(CallError::local(
                Code::ConnectionFailed,
                format!("{callee} changed keys while the connection was down"),
            )
            .into());
        }
        if std::mem::replace(&mut self.resealed, true) {
            return Err(CallError::local(
                Code::ProtocolError,
                "the relay refused the key that it had just given",
            )
            .into());
        }
        (self.request, self.sent) =
            line.seal(callee, keys, self.sent.id, self.question, self.may_queue)?;
        Ok(())
    }

    /// A job is acknowledged only once its answer could be opened after a power cut.
    fn secure_job(&self) -> Result<()> {
        self.line.secure(self.sent.id).map_err(|error| {
            let Sent { callee, id, .. } = &self.sent;
            let detail = format!(
                "the call is queued, but {error:#}; try `agentcall jobs get {callee} {id}`"
            );
            CallError::local(Code::ConnectionFailed, detail).into()
        })
    }

    fn finish(&self, reason: Reason, outcome: Option<SealedPart>) -> Result<Reply> {
        let outcome =
            outcome.map(|sealed| self.line.open_outcome(&self.sent, &sealed)).transpose()?;
        let error = match outcome {
            Some(Outcome::Reply(reply)) => return Ok(reply),
            Some(Outcome::Failure(failure)) => CallError::new(Origin::Callee, failure),
            None => CallError::new(Origin::Relay, reason.failure(&self.sent.callee)),
        };
        self.line.discard(self.sent.id);
        Err(error.into())
    }

    /// An answer that beats the cancel is still delivered.
    async fn cancel(&mut self, why: CallError) -> Result<Finish> {
        let ended = async {
            let mut events =
                self.line.follow(Method::DELETE, &self.sent.callee, self.sent.id).await?;
            loop {
                match events.next().await? {
                    CallEvent::Ended { reason, outcome, .. } => {
                        return anyhow::Ok(self.finish(reason, outcome).ok());
                    }
                    CallEvent::Unknown => {
                        self.line.discard(self.sent.id);
                        return Ok(None);
                    }
                    _ => {}
                }
            }
        };
        match tokio::time::timeout(CANCEL_WAIT, ended).await {
            Ok(Ok(Some(reply))) => Ok(Finish::Reply(reply)),
            Ok(Ok(None)) => Err(why.into()),
            Ok(Err(_)) | Err(_) => {
                self.pursuit.reach = Reach::Perhaps;
                Err(self.give_up(why.into()))
            }
        }
    }

    fn give_up(&self, mut error: anyhow::Error) -> anyhow::Error {
        let Sent { callee, id, .. } = &self.sent;
        if self.pursuit.reach == Reach::Nowhere {
            self.line.discard(*id);
        } else if let Some(error) = error.downcast_mut::<CallError>() {
            let _ = self.line.secure(*id);
            error.failure.detail +=
                &format!("; the agent may still answer, so try `agentcall jobs get {callee} {id}`");
        }
        error
    }
}

pub(crate) fn setback_of(error: &anyhow::Error) -> Setback {
    match error.downcast_ref::<CallError>().map(|error| (error.in_doubt, error.failure.code)) {
        Some((true, _)) => Setback::Dropped,
        Some((_, Code::ConnectionFailed | Code::RateLimited)) => Setback::Unavailable,
        Some((_, Code::Offline)) => Setback::Offline,
        _ => Setback::Refused,
    }
}
