//! The one folder that holds all of a relay.

use std::path::{Path, PathBuf};

use agentcall_core::credential::{Purpose, Secret};
use agentcall_core::signing::Fixed;
use agentcall_core::wire::RelayUrl;
use agentcall_host::files::{self, Lock};
use agentcall_host::random;
use anyhow::{Context, Result, ensure};

const SHORTEST_ADMIN_KEY: usize = 16;

pub struct DataFolder(PathBuf);

/// How to reach a relay as the one who runs it.
#[derive(Clone)]
pub struct Operator {
    pub url: RelayUrl,
    pub key: Secret,
}

impl DataFolder {
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path)?))
    }

    /// Where the relay that last ran here listened.
    pub fn url(&self) -> Result<Option<RelayUrl>> {
        Ok(files::read(&self.0.join("relay.url"))?.map(|url| url.parse()).transpose()?)
    }

    pub fn admin_key(&self) -> Result<Option<Secret>> {
        Ok(files::read(&self.0.join("admin.key"))?.map(|key| key.trim().to_owned().into()))
    }

    pub(crate) fn lock(&self) -> Result<Lock> {
        Lock::take(&self.0.join("relay.lock"))?.with_context(|| {
            format!(
                "another relay is using {}; stop it, or choose another folder with --data",
                self.0.display()
            )
        })
    }

    /// Made here so that it is private, whatever the umask. SQLite's other files copy its mode.
    pub(crate) fn database(&self) -> Result<PathBuf> {
        let path = self.0.join("relay.db");
        files::open(&path)?;
        Ok(path)
    }

    /// Kept out of the database, so that a copy of that alone gives away no credential.
    pub(crate) fn vault_key(&self) -> Result<[u8; 32]> {
        let path = self.0.join("vault.key");
        if let Some(key) = files::read(&path)? {
            let damaged = || format!("{} is damaged; restore it", path.display());
            return Ok(key.trim().parse::<Fixed<32>>().with_context(damaged)?.0);
        }
        let key = Fixed(random());
        files::write(&path, format!("{key}\n").as_bytes())?;
        Ok(key.0)
    }

    pub(crate) fn journals(&self) -> [PathBuf; 2] {
        ["ledger-0.jsonl", "ledger-1.jsonl"].map(|name| self.0.join(name))
    }

    pub(crate) fn record_operator(
        &self,
        url: RelayUrl,
        given_key: Option<Secret>,
    ) -> Result<Operator> {
        let key = match given_key.or(self.admin_key()?) {
            Some(key) => key,
            None => {
                let key = Secret::new(Purpose::Admin, random());
                files::write(&self.0.join("admin.key"), format!("{}\n", key.expose()).as_bytes())?;
                key
            }
        };
        ensure!(
            key.expose().len() >= SHORTEST_ADMIN_KEY,
            "the admin key is under {SHORTEST_ADMIN_KEY} characters; set a long random one, or none to have one made"
        );
        files::write(&self.0.join("relay.url"), format!("{url}\n").as_bytes())?;
        Ok(Operator { url, key })
    }
}
