//! Signing in to the web console. A session acts with the key that asked for its link, for as long
//! as that key is good, and is no credential anywhere else.

use agentcall_core::access::Principal;
use agentcall_core::console::{Kind, Pass, SignInLink};
use agentcall_core::credential::{KeyHash, Purpose, Secret};
use agentcall_core::time::Timestamp;
use agentcall_host::random;

use crate::Relay;
use crate::change::Change;
use crate::error::{Error, Result};

impl Relay {
    pub(crate) async fn sign_in_link(&self, principal: &Principal) -> Result<SignInLink> {
        let key = self.console_key(principal).ok_or_else(|| {
            Error::Forbidden("the console takes a line's key or the admin key".to_owned())
        })?;
        let (secret, expires_at) = self.change().await?.grant(Kind::Link, principal, key).await?;
        let url = SignInLink::url(&self.public_url, &secret);
        Ok(SignInLink { url, signs_in_as: principal.name().to_owned(), expires_at })
    }

    /// Spends a link, and returns a session's secret. `None` if the link is not good.
    pub(crate) async fn sign_in(&self, link: &Secret) -> Result<Option<Secret>> {
        // Read first, so that guesses hold up no writer.
        if self.store.read().await?.pass(Kind::Link, link.hash()).await?.is_none() {
            return Ok(None);
        }
        let mut change = self.change().await?;
        let pass = change.tx.take_pass(Kind::Link, link.hash()).await?;
        let Some((principal, key)) = self.pass_holder(pass, link) else { return Ok(None) };
        Ok(Some(change.grant(Kind::Session, &principal, key).await?.0))
    }

    pub(crate) async fn signed_in(&self, session: &Secret) -> Result<Option<Principal>> {
        let pass = self.store.read().await?.pass(Kind::Session, session.hash()).await?;
        Ok(self.pass_holder(pass, session).map(|(principal, _)| principal))
    }

    pub(crate) async fn sign_out(&self, session: &Secret) -> Result<()> {
        let mut change = self.change().await?;
        change.tx.take_pass(Kind::Session, session.hash()).await?;
        change.commit().await
    }

    fn pass_holder(&self, pass: Option<Pass>, secret: &Secret) -> Option<(Principal, KeyHash)> {
        let pass = pass?;
        let principal = match pass.holder == Principal::Operator.name() {
            true => Principal::Operator,
            false => Principal::Agent(self.directory.agent(&pass.holder)?),
        };
        let key = self.console_key(&principal)?;
        pass.holds(secret, key, self.clock.now()).then_some((principal, key))
    }

    fn console_key(&self, principal: &Principal) -> Option<KeyHash> {
        match principal {
            Principal::Operator => Some(self.admin_key),
            Principal::Agent(agent) => agent.line().and(agent.key),
            Principal::Org(_) => None,
        }
    }
}

impl Change {
    /// Commits a new pass, and returns its secret and its end.
    async fn grant(
        mut self,
        kind: Kind,
        holder: &Principal,
        key: KeyHash,
    ) -> Result<(Secret, Timestamp)> {
        let secret = Secret::new(Purpose::Console, random());
        let pass = Pass::new(kind, &secret, holder.name(), key, self.now);
        self.tx.add_pass(kind, secret.hash(), &pass).await?;
        self.commit().await?;
        Ok((secret, pass.expires_at))
    }
}
