//! The tasks extension: a call that outlasts its request, and whose result is fetched later.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentcall_core::limits::LONGEST_TIMEOUT;
use http::request::Parts;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{CallToolResult, DetailedTask, JsonObject, Task};
use rmcp::task_manager::{TaskContext, TaskExit, TaskManager, TaskOptions};
use tokio_util::sync::CancellationToken;

use crate::Gateway;
use crate::catalog::Tool;
use crate::tools::{Errand, Tools};

const LIFETIME: Duration = LONGEST_TIMEOUT.saturating_mul(2);
const POLL_EVERY_MS: u64 = 500;
const MOST_FOR_ONE: usize = 16;
const MOST_FOR_ALL: usize = 128;

/// One for all of a process's servers, since without a session each request has its own.
#[derive(Clone, Default)]
pub struct Tasks {
    held: Arc<Mutex<Vec<Held>>>,
    mark: Arc<str>,
}

struct Held {
    owner: String,
    id: String,
    since: Instant,
    was_collected: bool,
    /// Its own, because a manager can't be told to forget one of several.
    manager: TaskManager,
}

impl Tasks {
    /// With ids that open with `mark`.
    pub fn marked(mark: &str) -> Self {
        Self { mark: mark.into(), ..Self::default() }
    }

    /// With no room, the arguments come back, for a call that waits for its result.
    pub(crate) fn start<G: Gateway>(
        &self,
        owner: String,
        tools: Arc<Tools<G>>,
        arguments: JsonObject,
        connection: Option<Parts>,
    ) -> Result<Task, JsonObject> {
        let mut held = self.held.lock();
        held.retain(|task| task.since.elapsed() < LIFETIME);
        if !make_room(&mut held, &owner) {
            return Err(arguments);
        }
        let manager = TaskManager::new();
        let options = TaskOptions::new()
            .with_ttl_ms(LIFETIME.as_millis() as u64)
            .with_poll_interval_ms(POLL_EVERY_MS);
        let mut task =
            manager.spawn(options, |task| Box::pin(run(task, tools, arguments, connection)));
        let (id, since) = (task.task_id.clone(), Instant::now());
        held.push(Held { owner, id, since, was_collected: false, manager });
        task.task_id.insert_str(0, &self.mark);
        Ok(task)
    }

    pub(crate) fn get(&self, owner: Option<&str>, id: &str) -> Result<DetailedTask, ErrorData> {
        self.with(owner, id, |held| {
            let mut task = held.manager.get_task(&held.id)?;
            id.clone_into(&mut task.task.task_id);
            held.was_collected = task.status().is_terminal();
            Ok(task)
        })
    }

    pub(crate) fn cancel(&self, owner: Option<&str>, id: &str) -> Result<(), ErrorData> {
        self.with(owner, id, |held| held.manager.cancel_task(&held.id))
    }

    /// No task asks for input, so any that comes answers nothing and is ignored.
    pub(crate) fn update(&self, owner: Option<&str>, id: &str) -> Result<(), ErrorData> {
        self.with(owner, id, |_| Ok(()))
    }

    /// Another agent's task looks absent.
    fn with<T>(
        &self,
        owner: Option<&str>,
        id: &str,
        act: impl FnOnce(&mut Held) -> Result<T, ErrorData>,
    ) -> Result<T, ErrorData> {
        let mut held = self.held.lock();
        let id = id.strip_prefix(&*self.mark);
        let task =
            held.iter_mut().find(|task| Some(&*task.id) == id && Some(&*task.owner) == owner);
        act(task.ok_or_else(|| {
            ErrorData::invalid_params("you have no such task; it may have expired", None)
        })?)
    }
}

/// Only a task whose result has been fetched gives way.
fn make_room(held: &mut Vec<Held>, owner: &str) -> bool {
    let has_most = held.iter().filter(|task| task.owner == owner).count() >= MOST_FOR_ONE;
    if !has_most && held.len() < MOST_FOR_ALL {
        return true;
    }
    let gives_way = |task: &Held| task.was_collected && (!has_most || task.owner == owner);
    held.iter().position(gives_way).map(|oldest| held.remove(oldest)).is_some()
}

async fn run<G: Gateway>(
    task: TaskContext,
    tools: Arc<Tools<G>>,
    arguments: JsonObject,
    connection: Option<Parts>,
) -> Result<CallToolResult, TaskExit> {
    let (progress, mut news) = tokio::sync::mpsc::unbounded_channel();
    let cancel = CancellationToken::new();
    let errand = Errand { connection: connection.as_ref(), progress, cancel: cancel.clone() };
    let mut call = std::pin::pin!(tools.call(Tool::CallAgent, arguments, errand));
    let result = loop {
        tokio::select! {
            result = &mut call => break result,
            Some(message) = news.recv() => task.set_status_message(message),
            () = task.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
        }
    };
    // An answer that beats the cancel is still delivered.
    if cancel.is_cancelled() && result.is_error == Some(true) {
        return Err(TaskExit::Cancelled);
    }
    Ok(result)
}
