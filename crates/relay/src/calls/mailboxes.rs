//! Which lines may have jobs, so that the rest connect and take calls without asking the store.

use std::collections::HashSet;

use agentcall_core::name::Address;
use agentcall_store::Store;
use parking_lot::Mutex;

/// `None` among several nodes, where another may be storing a job.
pub(crate) struct Mailboxes(Option<Mutex<HashSet<Address>>>);

impl Mailboxes {
    pub(crate) async fn read(store: &Store, is_shared: bool) -> agentcall_store::Result<Self> {
        if is_shared {
            return Ok(Self(None));
        }
        Ok(Self(Some(Mutex::new(store.read().await?.callees_with_jobs().await?))))
    }

    /// Before the job is committed, so that no job is ever in a mailbox that seems empty.
    pub(super) fn mark_used(&self, callee: &Address) {
        if let Some(used) = &self.0 {
            used.lock().insert(callee.clone());
        }
    }

    pub(super) fn may_hold_jobs(&self, callee: &Address) -> bool {
        self.0.as_ref().is_none_or(|used| used.lock().contains(callee))
    }
}
