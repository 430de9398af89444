//! The outside of the envelope: all that the relay sees of a call.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::id::{CallId, CallKey, RelayId};
use crate::name::Address;
use crate::signing::{Fixed, Hash, Transcript};
use crate::time::Timestamp;

pub const VERSION: u16 = 1;

#[derive(Clone, Debug, Eq, PartialEq, Deserialize, Serialize)]
pub struct Header {
    pub version: u16,
    pub relay: RelayId,
    pub from: Address,
    pub to: Address,
    /// The recipient's encryption key.
    pub key_id: Hash,
    pub id: CallId,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
    pub may_queue: bool,
}

#[derive(Clone, Debug, Eq, PartialEq, Deserialize, Serialize)]
pub struct SealedRequest {
    pub header: Header,
    /// HPKE's encapsulated key.
    pub encapsulation: Bytes,
    pub ciphertext: Bytes,
}

/// One piece of a streamed reply, or the outcome that follows the pieces.
#[derive(Clone, Debug, Eq, PartialEq, Deserialize, Serialize)]
pub struct SealedPart {
    /// Fresh for each response, since one request can draw two.
    pub salt: Fixed<32>,
    pub index: u32,
    pub ciphertext: Bytes,
}

impl Header {
    pub fn call(&self) -> CallKey {
        CallKey { from: self.from.clone(), id: self.id }
    }

    pub fn transcript(&self, domain: &str) -> Transcript {
        let Self { version, relay, from, to, key_id, id, issued_at, expires_at, may_queue } = self;
        Transcript::new(domain)
            .number(*version)
            .text(relay)
            .text(from)
            .text(to)
            .bytes(key_id.0)
            .text(id)
            .number(issued_at.0)
            .number(expires_at.0)
            .number(*may_queue)
    }
}
