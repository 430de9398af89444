//! Identifiers that machines make: a prefix and 16 bytes in base64url.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::name::{Address, excerpt};
use crate::signing::Transcript;
use crate::time::Timestamp;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $what:literal $(, $bare:path)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, DeserializeFromStr, SerializeDisplay)]
        pub struct $name(pub [u8; 16]);

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                $(let text = $bare(text);)?
                parse(text, $prefix, $what).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{}", $prefix, BASE64_URL_SAFE_NO_PAD.encode(self.0))
            }
        }
    };
}

id!(
    /// A relay's lasting identity, whatever its URL. Signatures name it, so none is valid elsewhere.
    RelayId,
    "relay_",
    "a relay id"
);
id!(
    /// One node of a relay, from when it joins the others until it stops or is given up for dead.
    NodeId,
    "node_",
    "a node id"
);
id!(InviteId, "inv_", "an invite id");
id!(ContextId, "ctx_", "a context id");
id!(
    /// Chosen by the caller. It names the message, and the job if the message is queued.
    CallId,
    "call_",
    "a call id"
);
id!(
    /// Names a row of the ledger.
    TransactionId,
    "txn_",
    "a transaction id",
    untagged
);

/// Call and transaction ids open with the time, so that an index over them grows at few places.
const TIME_BYTES: usize = 6;

fn timed(now: Timestamp, mut random: [u8; 16]) -> [u8; 16] {
    random[..TIME_BYTES].copy_from_slice(&now.0.to_be_bytes()[8 - TIME_BYTES..]);
    random
}

impl CallId {
    pub fn new(now: Timestamp, random: [u8; 16]) -> Self {
        Self(timed(now, random))
    }

    pub fn made_at(self) -> Timestamp {
        Timestamp(self.0[..TIME_BYTES].iter().fold(0, |time, byte| time << 8 | i64::from(*byte)))
    }
}

impl NodeId {
    /// The half that stays the same for as long as its process runs.
    pub fn mark(self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(&self.0[..8])
    }

    pub fn successor(mut self, random: [u8; 8]) -> Self {
        self.0[8..].copy_from_slice(&random);
        self
    }
}

impl TransactionId {
    pub fn new(now: Timestamp, random: [u8; 16]) -> Self {
        Self(timed(now, random))
    }

    /// The lowest id that can be made at `time`.
    pub fn first_at(time: Timestamp) -> Self {
        Self::new(Timestamp(time.0.clamp(0, (1 << (8 * TIME_BYTES)) - 1)), [0; 16])
    }
}

/// A call as its callee knows it. Callers choose call ids, so one is unique only with its caller.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Deserialize, Serialize)]
pub struct CallKey {
    pub from: Address,
    pub id: CallId,
}

impl CallKey {
    /// Derived, so that a request sent twice is one row of the ledger.
    pub fn transaction(&self, to: &Address) -> TransactionId {
        let digest =
            Transcript::new("transaction").text(&self.from).text(to).bytes(self.id.0).digest();
        let mut id = self.id.0;
        id[TIME_BYTES..].copy_from_slice(&digest[TIME_BYTES..16]);
        TransactionId(id)
    }
}

/// A 402's caller is given its id with a dot and a tag, and names the row by that too.
fn untagged(text: &str) -> &str {
    text.split_once('.').map_or(text, |(id, _)| id)
}

fn parse(text: &str, prefix: &'static str, what: &'static str) -> Result<[u8; 16], InvalidId> {
    text.strip_prefix(prefix)
        .and_then(|rest| BASE64_URL_SAFE_NO_PAD.decode(rest).ok()?.try_into().ok())
        .ok_or_else(|| InvalidId { text: excerpt(text), prefix, what })
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {what}, which is {prefix} and 22 more characters; copy it whole")]
pub struct InvalidId {
    text: String,
    prefix: &'static str,
    what: &'static str,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_its_prefix_and_22_characters() {
        let id = ContextId([0xfb; 16]);
        assert_eq!(id.to_string(), "ctx_-_v7-_v7-_v7-_v7-_v7-w");
        assert_eq!(id.to_string().parse::<ContextId>().unwrap(), id);
        assert!(id.to_string().parse::<CallId>().is_err());
        assert!("ctx_short".parse::<ContextId>().is_err());
    }

    #[test]
    fn two_callers_with_one_call_id_get_two_transactions() {
        let key = |from: &str| CallKey { from: from.parse().unwrap(), id: CallId([1; 16]) };
        let to = "@acme/ken".parse().unwrap();
        assert_ne!(key("@acme/ann").transaction(&to), key("@acme/bob").transaction(&to));
    }
}
