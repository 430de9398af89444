//! The ledger: one append to a journal before a reply, and the database filled in batches behind it.
//!
//! An append reaches the kernel, so it outlives this process. A batch is synced, so it outlives
//! the machine. No reply waits for the database, its syncs or its checkpoints.
//!
//! With several nodes, another may be asked about a call at once, so a reply does wait for its
//! batch: the rows that gather during one commit share the next.

mod journal;
mod observer;

use std::collections::HashSet;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use agentcall_core::agent::AgentId;
use agentcall_core::ledger::observed::Observed;
use agentcall_core::ledger::{Closing, Ended, Row};
use agentcall_host::Clock;
use agentcall_store::Store;
use anyhow::Context;
use journal::{Batch, Journal};
pub(crate) use journal::{Line, Note};
use observer::Observer;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::error::{Error, Result};
use crate::metrics::Calls;

/// How long a batch gathers. With the time to commit it, well under the second that is promised.
const GATHER: Duration = Duration::from_millis(200);
/// A batch of this many entries gathers no longer, so that memory does not follow the rate. A commit
/// costs as much CPU as some 50 calls, so it is not much smaller.
const FULL: usize = 3_072;
/// A batch that has taken this long to commit is late.
const LATE: Duration = Duration::from_millis(500);
/// How long a node waits for its database. A commit that takes longer may have lost its connection.
const OUTAGE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(250);
/// When this many entries wait for the database, calls wait too.
const BACKLOG: usize = 16_384;

#[derive(Clone)]
pub(crate) struct Ledger(Arc<Shared>);

struct Shared {
    store: Store,
    is_shared: bool,
    journal: Journal,
    observer: Observer,
    /// The callees of batches that the other nodes have not been told of.
    untold: Mutex<HashSet<AgentId>>,
    progress: watch::Sender<Progress>,
    /// A batch has its first entry.
    begun: Notify,
    /// The batch that is gathering is full, or somebody is waiting for it.
    wanted: Notify,
    calls: Calls,
    /// How many entries are on their way into the database.
    writing: AtomicUsize,
    /// Held while the journal is synced, so that a stalled disk keeps only one thread waiting.
    syncing: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
struct Progress {
    /// The last batch that the database has.
    committed: u64,
    health: Health,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Health {
    Sound,
    /// Calls wait for it.
    Late,
    /// Calls are refused.
    Failing,
}

impl Ledger {
    /// Takes in what the last run left in the journal. Returns the ledger, and the task that must
    /// run for it to be written.
    pub(crate) async fn recover(
        paths: &[PathBuf; 2],
        store: &Store,
        is_shared: bool,
        clock: &Clock,
    ) -> anyhow::Result<(Self, impl Future<Output = ()> + use<>)> {
        take_in_journals(paths, store).await?;
        let ledger = Self(Arc::new(Shared {
            store: store.clone(),
            is_shared,
            journal: Journal::create(paths)?,
            observer: Observer::new(store.clone(), clock.clone()),
            untold: Mutex::default(),
            progress: watch::Sender::new(Progress { committed: 0, health: Health::Sound }),
            begun: Notify::new(),
            wanted: Notify::new(),
            calls: Calls::default(),
            writing: AtomicUsize::new(0),
            syncing: Arc::new(Semaphore::new(1)),
        }));
        let shared = ledger.0.clone();
        let writer = async move {
            tokio::join!(shared.write_forever(), shared.observer.refresh_forever());
        };
        Ok((ledger, writer))
    }

    /// To be asked before anything is forwarded: fails while the ledger does.
    pub(crate) async fn admit(&self) -> Result<()> {
        let health = self.0.progress.borrow().health;
        match (self.0.journal.backlog(), health) {
            (None, _) | (_, Health::Failing) => Err(Error::Ledger),
            (Some(..BACKLOG), Health::Sound) => Ok(()),
            _ => self.settle().await,
        }
    }

    /// Records a row: a whole one, or an open one that [`Self::close`] will end.
    pub(crate) fn record(&self, row: Row) -> Result<()> {
        self.write(self.note(Note::Row(row)))
    }

    pub(crate) fn close(&self, closing: Closing) -> Result<()> {
        self.write(self.note(Note::Closing(closing)))
    }

    /// The first half of recording. No id may go out before the second, [`Self::write`].
    pub(crate) fn note(&self, note: Note) -> Line {
        let (entries, line) = self.0.journal.note(note);
        match entries {
            1 => self.0.begun.notify_one(),
            FULL => self.0.wanted.notify_one(),
            _ => {}
        }
        line
    }

    pub(crate) fn write(&self, line: Line) -> Result<()> {
        if self.0.journal.write(line) { Ok(()) } else { Err(Error::Ledger) }
    }

    /// Returns once all that has been recorded is in the database. That takes the database's one
    /// writer, so this must not be called inside a change.
    pub(crate) async fn settle(&self) -> Result<()> {
        self.await_commit(|health| health == Health::Failing).await
    }

    /// To be awaited after recording and before replying: every node can then read the row. It
    /// waits out a restart of the database, since the work that the reply tells of is done.
    pub(crate) async fn secure(&self) -> Result<()> {
        if !self.0.is_shared {
            return Ok(());
        }
        let waited = Box::pin(timeout(OUTAGE, self.await_commit(|_| false)));
        waited.await.unwrap_or(Err(Error::Ledger))
    }

    async fn await_commit(&self, is_hopeless: impl Fn(Health) -> bool) -> Result<()> {
        let last = self.0.journal.last_batch();
        let mut progress = self.0.progress.subscribe();
        if progress.borrow().committed < last {
            self.0.wanted.notify_one();
        }
        match progress.wait_for(|now| now.committed >= last || is_hopeless(now.health)).await {
            Ok(now) if now.committed >= last => Ok(()),
            _ => Err(Error::Ledger),
        }
    }

    /// From memory, and about a second behind the ledger.
    pub(crate) fn observed(&self, agent: &AgentId) -> Observed {
        self.0.observer.figures(agent)
    }

    /// Tells of rows that were ended by a transaction other than the ledger's own.
    pub(crate) fn observe(&self, callees: &[AgentId]) {
        self.0.observer.touch(callees);
    }

    /// The agents whose rows this node has committed since it was last asked.
    pub(crate) fn take_observed(&self) -> Vec<AgentId> {
        self.0.untold.lock().drain().collect()
    }

    pub(crate) fn calls(&self) -> &Calls {
        &self.0.calls
    }

    pub(crate) fn is_up(&self) -> bool {
        self.0.journal.backlog().is_some() && self.0.progress.borrow().health != Health::Failing
    }

    /// How many entries the database does not have yet.
    pub(crate) fn backlog(&self) -> i64 {
        (self.0.journal.backlog().unwrap_or(0) + self.0.writing.load(Relaxed)) as i64
    }
}

impl Shared {
    async fn write_forever(self: &Arc<Self>) {
        loop {
            self.begun.notified().await;
            _ = timeout(GATHER, self.wanted.notified()).await;
            let batch = self.journal.turn();
            self.writing.store(batch.rows.len() + batch.closings.len(), Relaxed);
            let mut may_be_in = false;
            while let Err(error) = self.write_watched(&batch, may_be_in).await {
                may_be_in = true;
                if self.worsen(Health::Failing) {
                    tracing::error!(%error, "the ledger is failing, so nothing is forwarded");
                }
                sleep(RETRY).await;
            }
            let progress = Progress { committed: batch.number, health: Health::Sound };
            if self.progress.send_replace(progress).health == Health::Failing {
                tracing::info!("the ledger is being written again");
            }
        }
    }

    async fn write_watched(self: &Arc<Self>, batch: &Batch, may_be_in: bool) -> anyhow::Result<()> {
        let (mut write, began) = (pin!(self.write(batch, may_be_in)), Instant::now());
        loop {
            match timeout(LATE, &mut write).await {
                Ok(written) => return written,
                Err(hung) if self.is_shared && began.elapsed() > OUTAGE => return Err(hung.into()),
                Err(_) => _ = self.worsen(Health::Late),
            }
        }
    }

    /// Returns whether that is news. Until the database takes them, the journal is all that holds
    /// the newest rows, so it is synced in the database's place.
    fn worsen(self: &Arc<Self>, health: Health) -> bool {
        if let Ok(turn) = self.syncing.clone().try_acquire_owned() {
            let shared = self.clone();
            tokio::task::spawn_blocking(move || {
                let _turn = turn;
                shared.journal.sync()
            });
        }
        self.progress.send_if_modified(|progress| {
            let is_worse = health > progress.health;
            progress.health = progress.health.max(health);
            is_worse
        })
    }

    async fn write(&self, batch: &Batch, may_be_in: bool) -> anyhow::Result<()> {
        let closed = commit(&self.store, batch, may_be_in).await?;
        let callees = batch.rows.iter().map(|row| &row.callee);
        let callees = callees.chain(closed.iter().map(|row| &row.callee));
        self.observer.touch(callees.clone());
        if self.is_shared {
            self.untold.lock().extend(callees.cloned());
        }
        self.journal.release(batch)?;
        let whole = batch.rows.iter().filter_map(|row| Some((row.protocol, row.end?)));
        self.calls.count(whole.chain(closed.iter().map(|row| (row.protocol, row.end))));
        self.writing.store(0, Relaxed);
        Ok(())
    }
}

pub(crate) async fn take_in_journals(paths: &[PathBuf; 2], store: &Store) -> anyhow::Result<()> {
    for batch in Journal::leftovers(paths)? {
        commit(store, &batch, true)
            .await
            .context("could not recover the ledger from its journal")?;
    }
    Ok(())
}

/// Returns the rows that it closed.
async fn commit(
    store: &Store,
    batch: &Batch,
    may_be_in: bool,
) -> agentcall_store::Result<Vec<Ended>> {
    let mut tx = store.begin_alongside().await?;
    // A batch goes in whole. Only its ended rows would count twice, and no other batch has them.
    if let Some(ended) = batch.rows.iter().find(|row| may_be_in && row.end.is_some())
        && tx.has_counted(ended.id).await?
    {
        return Ok(Vec::new());
    }
    tx.insert_transactions(&batch.rows).await?;
    let closed = tx.close_transactions(&batch.closings).await?;
    tx.commit().await?;
    Ok(closed)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use agentcall_core::delivery::job::Reason;
    use agentcall_core::id::TransactionId;
    use agentcall_core::time::Timestamp;

    use super::*;

    #[tokio::test]
    async fn a_full_batch_gathers_no_longer() {
        let folder = tempfile::tempdir().unwrap();
        let [database, journals @ ..] = ["relay.db", "a", "b"].map(|name| folder.path().join(name));
        std::fs::write(&database, "").unwrap();
        let store = Store::sqlite(&database).await.unwrap();
        let (ledger, writer) =
            Ledger::recover(&journals, &store, false, &Clock::default()).await.unwrap();
        tokio::time::pause();
        // Paused time moves by itself, unless a blocking task is under way.
        let (_release, held) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv_timeout(OUTAGE));
        tokio::spawn(writer);

        let start = Instant::now();
        let closing = Closing::sealed(TransactionId([0; 16]), Timestamp(0), Reason::Completed, 0);
        (0..FULL).for_each(|_| ledger.close(closing.clone()).unwrap());
        ledger.0.progress.subscribe().wait_for(|now| now.committed == 1).await.unwrap();
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}
