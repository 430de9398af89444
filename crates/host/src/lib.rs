//! What every side of agentcall needs from the machine it runs on.

mod clock;
pub mod files;
pub mod socket;

pub use clock::Clock;

/// Bytes from a generator that is fit for keys.
pub fn random<const N: usize>() -> [u8; N] {
    rand::random()
}
