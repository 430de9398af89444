//! The helper's word that its command has succeeded, and that nothing of it runs any more.
//!
//! The helper's exit says the same, but only once the kernel has taken the namespaces apart, which
//! takes longer than a quick command does. The word goes through a named pipe beside the plan.

use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::stat::Mode;
use tempfile::TempPath;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{OpenOptions, Receiver};

use super::{Lease, Mechanism, Plan, Role};

pub struct AllClear {
    pipe: Receiver,
    _path: TempPath,
}

impl AllClear {
    /// `None` where only the exit will do: after a turn that could write, the helper has work left.
    pub fn expect(plan: &Plan, lease: &Lease) -> Result<Option<Self>> {
        if (plan.mechanism, plan.role) != (Mechanism::Namespaces, Role::Command)
            || plan.baseline.is_some()
        {
            return Ok(None);
        }
        let path = beside(lease.0.path());
        nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let path = TempPath::try_from_path(path)?;
        Ok(Some(Self { pipe: OpenOptions::new().open_receiver(&path)?, _path: path }))
    }

    /// False if the helper ended without giving it.
    pub async fn given(&mut self) -> bool {
        self.pipe.read_u8().await.is_ok()
    }
}

pub(super) fn beside(plan: &Path) -> PathBuf {
    plan.with_added_extension("clear")
}
