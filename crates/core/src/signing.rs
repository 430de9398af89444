//! The public half of signing: what is signed, and how anyone checks it.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

/// A line's lasting Ed25519 public key.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Deserialize, Serialize)]
pub struct Identity(pub Fixed<32>);

pub type Signature = Fixed<64>;
pub type Hash = Fixed<32>;

impl Identity {
    pub fn signed(&self, transcript: &impl AsRef<[u8]>, signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0.0)
            .and_then(|key| key.verify_strict(transcript.as_ref(), &signature))
            .is_ok()
    }

    /// What two people read to each other to check a pin.
    pub fn fingerprint(&self) -> String {
        let digest = Transcript::new("fingerprint").bytes(self.0.0).digest();
        let groups = digest[..20].chunks(2).map(|pair| format!("{:02x}{:02x}", pair[0], pair[1]));
        groups.collect::<Vec<_>>().join(" ")
    }
}

/// Bytes to sign or hash: a domain label, then fields that each follow their length, so that no
/// two different lists of fields read the same.
#[derive(Clone)]
pub struct Transcript(Vec<u8>);

impl Transcript {
    pub fn new(domain: &str) -> Self {
        Self(Vec::with_capacity(512)).text(format_args!("agentcall/1/{domain}"))
    }

    pub fn bytes(mut self, field: impl AsRef<[u8]>) -> Self {
        let field = field.as_ref();
        self.0.extend((field.len() as u64).to_be_bytes());
        self.0.extend(field);
        self
    }

    pub fn text(self, field: impl fmt::Display) -> Self {
        self.bytes(field.to_string())
    }

    pub fn number(self, field: impl Into<i128>) -> Self {
        self.bytes(field.into().to_be_bytes())
    }

    /// A large field, which stands in the transcript as its SHA-256.
    pub fn hashed(self, field: impl AsRef<[u8]>) -> Self {
        self.bytes(Sha256::digest(field))
    }

    /// A count, then each item's fields. An `Option` is a list of at most one.
    pub fn list<I>(self, items: I, item: impl Fn(Self, I::Item) -> Self) -> Self
    where
        I: IntoIterator<IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        let counted = self.number(items.len() as u64);
        items.fold(counted, item)
    }

    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest(&self.0).into()
    }
}

impl AsRef<[u8]> for Transcript {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A fixed number of bytes: base64url in JSON, raw in a binary frame.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Fixed<const N: usize>(pub [u8; N]);

impl<const N: usize> fmt::Display for Fixed<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl<const N: usize> fmt::Debug for Fixed<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<const N: usize> std::str::FromStr for Fixed<N> {
    type Err = NotFixed;

    fn from_str(text: &str) -> Result<Self, NotFixed> {
        Self::try_from(&*BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| NotFixed(N))?)
    }
}

impl<const N: usize> TryFrom<&[u8]> for Fixed<N> {
    type Error = NotFixed;

    fn try_from(bytes: &[u8]) -> Result<Self, NotFixed> {
        bytes.try_into().map(Self).map_err(|_| NotFixed(N))
    }
}

impl<const N: usize> Serialize for Fixed<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de, const N: usize> Deserialize<'de> for Fixed<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse()
        } else {
            Self::try_from(&*Bytes::deserialize(deserializer)?)
        };
        parsed.map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected {0} bytes, written as unpadded base64url")]
pub struct NotFixed(usize);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_boundary_changes_the_transcript() {
        let of = |a: &str, b: &str| Transcript::new("test").text(a).text(b).digest();
        assert_ne!(of("ab", "c"), of("a", "bc"));
    }

    #[test]
    fn an_absent_field_differs_from_an_empty_one() {
        let of =
            |field: Option<&str>| Transcript::new("test").list(field, Transcript::text).digest();
        assert_ne!(of(None), of(Some("")));
    }
}
