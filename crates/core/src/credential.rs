//! Bearer secrets: agent keys, the admin key and the secret inside an invite.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::signing::Fixed;

/// A secret that is wiped when dropped and never printed by accident.
#[derive(Clone, Deserialize, Serialize)]
pub struct Secret(Zeroizing<String>);

#[derive(Clone, Copy)]
pub enum Purpose {
    /// Lines and endpoint agents hold the same kind of key.
    Agent,
    Org,
    Admin,
    Invite,
    /// The token in a link that hands over an agent key.
    Claim,
    /// What a local A2A client shows to `bridge`.
    Bridge,
    /// A sign-in link's secret, or a session's.
    Console,
}

impl Purpose {
    pub fn prefix(self) -> &'static str {
        match self {
            // Aidress clients refuse an agent key that starts any other way.
            Self::Agent => "aidress-agent-sk-",
            Self::Admin => "agentcall-admin-sk-",
            Self::Org => "aidress-sk-live-",
            Self::Invite | Self::Claim | Self::Bridge | Self::Console => "",
        }
    }
}

impl Secret {
    pub fn new(purpose: Purpose, random: [u8; 32]) -> Self {
        format!("{}{}", purpose.prefix(), Fixed(random)).into()
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> KeyHash {
        KeyHash::of(&self.0)
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(Zeroizing::new(text))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// All that the relay keeps of a secret. Secrets are random, so a fast hash is enough.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Deserialize, Serialize)]
pub struct KeyHash(pub Fixed<32>);

impl KeyHash {
    pub fn of(secret: &str) -> Self {
        Self(Fixed(Sha256::digest(secret).into()))
    }
}
