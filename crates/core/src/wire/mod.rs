//! What crosses the network between a line and its relay.
//!
//! Calls travel as MessagePack with named fields, which carries ciphertext as it is and lets
//! either end add a field. Everything else is JSON.

pub mod api;
mod envelope;
mod frames;
pub mod message;
mod relay_url;

use bytes::Bytes;
pub use envelope::{Header, SealedPart, SealedRequest, VERSION};
pub use frames::{CallEvent, Delivery, Report, ToListener, ToRelay};
pub use relay_url::{InvalidUrl, RelayUrl, is_loopback_host};
use serde::Serialize;
use serde::de::DeserializeOwned;

const DEEPEST: usize = 16;
/// Room for all of a frame but its ciphertext.
const USUAL_BYTES: usize = 512;

pub fn encode(value: &impl Serialize) -> Bytes {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    rmp_serde::encode::write_named(&mut bytes, value).expect("wire types always encode");
    bytes.into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(DEEPEST);
    T::deserialize(&mut decoder).map_err(|_| Malformed)
}

/// Says nothing of the input, which may be secret.
#[derive(Debug, thiserror::Error)]
#[error("a frame could not be understood")]
pub struct Malformed;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::{CallId, CallKey};

    #[test]
    fn the_format_is_pinned() {
        let call = CallKey { from: "@acme/ann".parse().unwrap(), id: CallId([0; 16]) };
        let expected =
            b"\x81\xa6cancel\x82\xa4from\xa9@acme/ann\xa2id\xbbcall_AAAAAAAAAAAAAAAAAAAAAA";
        assert_eq!(encode(&ToListener::Cancel(call)), &expected[..]);
    }

    #[test]
    fn deep_nesting_under_an_unknown_field_is_refused() {
        let nested = [&b"\x81\xa1x"[..], &[0x91; 100_000]].concat();
        assert!(decode::<SealedRequest>(&nested).is_err());
    }
}
