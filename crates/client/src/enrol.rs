//! Turning an invite into a line.

use agentcall_core::credential::{Purpose, Secret};
use agentcall_core::invite::Token;
use agentcall_core::name::{Address, Handle};
use agentcall_core::peer::PeerKeys;
use agentcall_core::wire::api::{Enrolment, Member};
use agentcall_host::files::{self, Lock};
use agentcall_host::random;
use agentcall_seal::{IdentityKey, Keyring};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::line::{KEYRING, RECORD, Record};
use crate::{Api, Home, Line};

/// Keys that are on disk before the relay hears of them, so that a lost answer loses no invite.
#[derive(Deserialize, Serialize)]
struct Draft {
    record: Record,
    keyring: Keyring,
}

impl Home {
    /// Safe to run again with the same invite, however far the last run got.
    pub async fn enrol(&self, token: &Token, handle: Handle) -> Result<Line> {
        let address = Address { org: token.org.clone(), handle };
        let _lock = Lock::wait(&self.path().join("enrol.lock"))?;
        let held: Option<Record> = files::read_json(&self.line_dir(&address).join(RECORD))?;
        if let Some(held) = &held {
            ensure!(
                held.relay == token.relay,
                "you already have {address} on another relay, {}; choose another handle, or run `agentcall line remove {address}`",
                held.url
            );
        }
        let had_team_line =
            self.primary()?.is_some_and(|primary| primary.org.as_str() != Self::LOCAL_ORG);
        if held.is_none_or(|held| held.invite != token.secret.hash()) {
            self.join(token, &address).await?;
        }
        if !had_team_line && address.org.as_str() != Self::LOCAL_ORG {
            self.set_primary(&address)?;
        }
        let line = Line::open(self, &address)?;
        if let Some((inviter, identity)) =
            token.inviter.as_ref().filter(|(inviter, _)| *inviter != address)
        {
            line.edit_pin(inviter, |pin| pin.accept_identity(inviter, *identity))?;
        }
        Ok(line)
    }

    async fn join(&self, token: &Token, address: &Address) -> Result<()> {
        let draft_file =
            self.path().join("enrolling").join(format!("{}.{}.json", address.org, address.handle));
        let saved: Option<Draft> = files::read_json(&draft_file)?;
        let draft = saved
            .filter(|draft| draft.record.invite == token.secret.hash())
            .unwrap_or_else(|| self.draft(token, address));
        files::write_json(&draft_file, &draft)?;

        let record = draft.keyring.newest().context("the saved keys are damaged")?.clone();
        let enrolment = Enrolment {
            secret: token.secret.clone(),
            handle: address.handle.clone(),
            key: draft.record.key.hash(),
            keys: PeerKeys { identity: draft.record.identity.identity(), record },
        };
        let _: Member = Api::new(token.url.clone(), None)?.post("/v1/enrol", &enrolment).await?;

        let dir = self.line_dir(address);
        files::write_json(&dir.join(KEYRING), &draft.keyring)?;
        files::write_json(&dir.join(RECORD), &draft.record)?;
        files::remove(&draft_file)
    }

    fn draft(&self, token: &Token, address: &Address) -> Draft {
        let identity = IdentityKey::new(random());
        let mut keyring = Keyring::default();
        keyring.renew((&identity, token.relay, address), 0, random(), self.clock.now());
        let record = Record {
            url: token.url.clone(),
            relay: token.relay,
            identity,
            key: Secret::new(Purpose::Agent, random()),
            next_key: None,
            invite: token.secret.hash(),
        };
        Draft { record, keyring }
    }
}
