//! What every side of agentcall needs from the machine it runs on.

mod clock;
pub mod files;
pub mod note;
pub mod socket;
pub mod tls;

use std::time::Duration;

pub use clock::Clock;

/// Bytes from a generator that is fit for keys.
pub fn random<const N: usize>() -> [u8; N] {
    rand::random()
}

/// How long to wait before the `attempt`th retry, from 0: twice as long each time up to `most`, and
/// spread out so that clients that failed together do not return together.
pub fn backoff(attempt: u32, most: Duration) -> Duration {
    let ceiling = Duration::from_millis(50).saturating_mul(2u32.saturating_pow(attempt)).min(most);
    rand::random_range(ceiling / 2..=ceiling)
}
