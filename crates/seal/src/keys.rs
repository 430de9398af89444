use std::time::Duration;

use agentcall_core::id::RelayId;
use agentcall_core::limits::{CLOCK_SKEW, JOB_LIFETIME};
use agentcall_core::name::Address;
use agentcall_core::peer::{KeyRecord, Suite};
use agentcall_core::signing::{Fixed, Hash, Identity, Signature, Transcript};
use agentcall_core::time::Timestamp;
use ed25519_dalek::{Signer, SigningKey};
use hpke::kem::XWing;
use hpke::{Kem, Serializable};
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

const RENEW_AFTER: Duration = Duration::from_hours(7 * 24);

/// A line's lasting signing key.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct IdentityKey(Seed);

impl IdentityKey {
    pub fn new(random: [u8; 32]) -> Self {
        Self(Seed(Fixed(random)))
    }

    pub fn identity(&self) -> Identity {
        Identity(Fixed(self.key().verifying_key().to_bytes()))
    }

    pub fn sign(&self, transcript: &Transcript) -> Signature {
        Fixed(self.key().sign(transcript.as_ref()).to_bytes())
    }

    fn key(&self) -> SigningKey {
        SigningKey::from_bytes(self.0.bytes())
    }
}

/// A line's encryption keys, oldest first. Dropping old ones is what keeps recorded calls private
/// when a laptop is later stolen.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Keyring(Vec<EncryptionKey>);

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct EncryptionKey {
    seed: Seed,
    record: KeyRecord,
    created_at: Timestamp,
    /// When the relay acknowledged a successor.
    replaced_at: Option<Timestamp>,
}

impl Keyring {
    pub fn newest(&self) -> Option<&KeyRecord> {
        self.0.last().map(|key| &key.record)
    }

    pub fn holds(&self, record: &KeyRecord) -> bool {
        self.0.iter().any(|key| key.record == *record)
    }

    /// Whether to make a new key, given the record that the relay hands out.
    pub fn needs_renewal(&self, published: &KeyRecord, now: Timestamp) -> bool {
        self.0.last().is_none_or(|key| {
            let is_behind = key.record != *published && key.record.number <= published.number;
            is_behind || now >= key.created_at + RENEW_AFTER
        })
    }

    /// Adds a key whose number is above `published` and above every key held.
    pub fn renew(
        &mut self,
        owner: (&IdentityKey, RelayId, &Address),
        published: u32,
        random: [u8; 32],
        now: Timestamp,
    ) -> &KeyRecord {
        let (identity, relay, address) = owner;
        let number =
            self.newest().map_or(0, |record| record.number).max(published).saturating_add(1);
        let public_key = Box::new(Fixed(XWing::derive_keypair(&random).1.to_bytes().into()));
        let suite = Suite::XWing;
        let signature =
            identity.sign(&KeyRecord::transcript(relay, address, number, suite, &public_key));
        let record = KeyRecord { number, suite, public_key, signature };
        let key =
            EncryptionKey { seed: Seed(Fixed(random)), record, created_at: now, replaced_at: None };
        &self.0.push_mut(key).record
    }

    /// Notes that the relay hands out key `number`, and drops each older key once no request
    /// sealed to it can still be waiting.
    pub fn acknowledge(&mut self, number: u32, now: Timestamp) {
        self.0.retain_mut(|key| {
            key.record.number >= number
                || now < *key.replaced_at.get_or_insert(now) + JOB_LIFETIME + CLOCK_SKEW
        });
    }

    pub(crate) fn private_key(&self, key_id: Hash) -> Option<<XWing as Kem>::PrivateKey> {
        let key = self.0.iter().rfind(|key| key.record.key_id() == key_id)?;
        Some(XWing::derive_keypair(key.seed.bytes()).0)
    }
}

/// Secret bytes that are wiped when dropped and have no `Debug`.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Seed(pub(crate) Fixed<32>);

impl Seed {
    pub(crate) fn bytes(&self) -> &[u8; 32] {
        &self.0.0
    }
}

impl Drop for Seed {
    fn drop(&mut self) {
        self.0.0.zeroize();
    }
}
