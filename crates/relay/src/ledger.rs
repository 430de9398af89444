//! Writes ledger rows, many to a commit.

use agentcall_core::ledger::{Closing, Opening};
use agentcall_store::Store;
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};

const BATCH: usize = 1_024;

pub(crate) struct Ledger(mpsc::Sender<(Write, oneshot::Sender<()>)>);

enum Write {
    Open(Opening),
    Close(Closing),
}

impl Ledger {
    /// The ledger, and the task that must run for it to be written.
    pub(crate) fn new(store: Store) -> (Self, impl Future<Output = ()>) {
        let (sender, mut queue) = mpsc::channel(BATCH);
        let writer = async move {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, BATCH).await > 0 {
                let (writes, waiters): (Vec<_>, Vec<oneshot::Sender<()>>) = batch.drain(..).unzip();
                if commit(&store, writes).await.is_ok() {
                    waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
                }
            }
        };
        (Self(sender), writer)
    }

    pub(crate) async fn open(&self, opening: Opening) -> Result<()> {
        self.write(Write::Open(opening)).await
    }

    pub(crate) async fn close(&self, closing: Closing) -> Result<()> {
        self.write(Write::Close(closing)).await
    }

    async fn write(&self, write: Write) -> Result<()> {
        let (done, written) = oneshot::channel();
        self.0.send((write, done)).await.map_err(|_| Error::Store)?;
        written.await.map_err(|_| Error::Store)
    }
}

async fn commit(store: &Store, writes: Vec<Write>) -> Result<()> {
    let mut tx = store.begin().await?;
    for write in &writes {
        match write {
            Write::Open(opening) => tx.open_transaction(opening).await?,
            Write::Close(closing) => tx.close_transaction(closing).await?,
        }
    }
    Ok(tx.commit().await?)
}
