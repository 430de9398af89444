//! A line's private keys, and the envelope that only the two ends of a call can open.
//!
//! A request is signed, then sealed with HPKE. Its response is sealed under a secret exported from
//! the request's context. The relay does not depend on this crate.

mod keys;
mod request;
mod response;

pub use keys::{IdentityKey, Keyring};
pub use request::{Opened, open, seal};
pub use response::{Binding, Responder};

/// Says nothing of why, since whoever altered the input may be listening.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
#[error("it was altered on the way, or is not from whom it claims")]
pub struct Unverified;

#[cfg(test)]
mod tests;
