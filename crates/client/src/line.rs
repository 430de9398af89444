//! One identity on one relay, and the folder that holds its keys.

use std::path::{Path, PathBuf};

use agentcall_core::credential::{KeyHash, Purpose, Secret};
use agentcall_core::id::RelayId;
use agentcall_core::name::Address;
use agentcall_core::time::Timestamp;
use agentcall_core::wire::RelayUrl;
use agentcall_core::wire::api::{LineView, NewKey};
use agentcall_host::files::{self, Lock};
use agentcall_host::random;
use agentcall_seal::{IdentityKey, Keyring};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{Api, Home};

pub(crate) const RECORD: &str = "line.json";
pub(crate) const KEYRING: &str = "keyring.json";

#[derive(Clone)]
pub struct Line {
    pub home: Home,
    pub address: Address,
    pub relay: RelayId,
    pub url: RelayUrl,
    pub identity: IdentityKey,
    pub api: Api,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Record {
    pub(crate) url: RelayUrl,
    pub(crate) relay: RelayId,
    pub(crate) identity: IdentityKey,
    pub(crate) key: Secret,
    /// Saved before the relay hears of it, so that a rotation cut short locks nobody out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) next_key: Option<Secret>,
    /// The invite that made the line, so that `setup` can be run with it again.
    pub(crate) invite: KeyHash,
}

impl Record {
    pub(crate) fn read(file: &Path) -> Result<Self> {
        files::read_json(file)?
            .with_context(|| format!("{} is gone; run `agentcall setup`", file.display()))
    }
}

impl Line {
    pub fn exists(home: &Home, address: &Address) -> bool {
        home.line_dir(address).join(RECORD).exists()
    }

    pub fn open(home: &Home, address: &Address) -> Result<Self> {
        let file = home.line_dir(address).join(RECORD);
        let record = Record::read(&file)?;
        let api = Api::for_line(&record, file)?;
        let Record { url, relay, identity, .. } = record;
        Ok(Self { home: home.clone(), address: address.clone(), relay, url, identity, api })
    }

    /// Where the line keeps `name`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.home.line_dir(&self.address).join(name)
    }

    pub fn now(&self) -> Timestamp {
        self.home.clock.now()
    }

    /// Held by the line's one listener. `None` if a listener is running.
    pub fn lock_listener(&self) -> Result<Option<Lock>> {
        Lock::take(&self.file("listener.lock"))
    }

    /// The line as the relay holds it.
    pub async fn own_view(&self) -> Result<LineView> {
        self.view_of(&self.address).await
    }

    /// On the relay's word alone; [`Self::inspect`] checks it.
    pub async fn view_of(&self, line: &Address) -> Result<LineView> {
        self.api.get(&line_path(line)).await
    }

    /// Replaces the key that the relay knows the line by.
    pub async fn rotate(&self) -> Result<()> {
        let (_lock, mut record) = self.locked_record()?;
        let next =
            record.next_key.get_or_insert_with(|| Secret::new(Purpose::Agent, random())).clone();
        files::write_json(&self.file(RECORD), &record)?;
        self.api.put("/v1/me/key", &NewKey { key: next.hash() }).await?;
        files::write_json(&self.file(RECORD), &Record { key: next, next_key: None, ..record })
    }

    /// Follows the line's relay to a new URL.
    pub fn move_to(&self, url: RelayUrl) -> Result<Self> {
        let (_lock, record) = self.locked_record()?;
        files::write_json(&self.file(RECORD), &Record { url, ..record })?;
        Self::open(&self.home, &self.address)
    }

    /// Deletes its keys, tasks and history from this machine.
    pub fn remove(self) -> Result<()> {
        let _lock = self
            .lock_listener()?
            .with_context(|| format!("a listener is running as {}; stop it first", self.address))?;
        files::remove(&self.home.line_dir(&self.address))
    }

    pub fn keyring(&self) -> Result<Keyring> {
        Ok(files::read_json(&self.file(KEYRING))?.unwrap_or_default())
    }

    /// Renews the encryption key when it is due, and drops keys that nothing can still need.
    pub async fn tend_keys(&self) -> Result<()> {
        let mut published = self.own_view().await?.keys.record;
        let file = self.file(KEYRING);
        let newest = files::update_json(&file, |keyring: &mut Keyring| {
            if keyring.needs_renewal(&published, self.now()) {
                keyring.renew(
                    (&self.identity, self.relay, &self.address),
                    published.number,
                    random(),
                    self.now(),
                );
            }
            keyring.newest().cloned().context("a keyring is never empty after renewal")
        })?;
        if newest != published {
            self.api.put("/v1/me/encryption-key", &newest).await?;
            published = newest;
        }
        files::update_json(&file, |keyring: &mut Keyring| {
            keyring.acknowledge(published.number, self.now());
            Ok(())
        })
    }

    fn locked_record(&self) -> Result<(Lock, Record)> {
        Ok((Lock::wait(&self.file("line.lock"))?, Record::read(&self.file(RECORD))?))
    }
}

pub(crate) fn line_path(address: &Address) -> String {
    format!("/v1/lines/{}/{}", address.org, address.handle)
}
