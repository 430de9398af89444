use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use agentcall_core::time::Timestamp;

/// The one source of time.
///
/// Tests move it through `AGENTCALL_CLOCK_FILE`, a file holding the milliseconds to add.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    offset_file: Option<Arc<Path>>,
}

impl Clock {
    pub fn from_env() -> Self {
        let path = std::env::var_os("AGENTCALL_CLOCK_FILE");
        Self { offset_file: path.map(|path| Path::new(&path).into()) }
    }

    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    pub fn now(&self) -> Timestamp {
        let offset = self
            .offset_file
            .as_ref()
            .and_then(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
        let elapsed = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Timestamp(offset.unwrap_or(0)) + elapsed
    }

    /// Follows the wall clock, which unlike the runtime's timers keeps going while a laptop sleeps.
    pub async fn sleep_until(&self, deadline: Timestamp) {
        let step = Duration::from_millis(if self.offset_file.is_some() { 10 } else { 5_000 });
        loop {
            let left = deadline.since(self.now());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left.min(step)).await;
        }
    }

    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> {
        self.sleep_until(self.now() + duration)
    }
}
