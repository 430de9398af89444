//! The body of a target's answer.

use agentcall_host::Clock;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::pool::Lease;
use super::{Fault, before_silence};
use crate::gathered::Gathered;

/// Dropping it before its end closes the connection, which tells the target to stop.
pub(crate) struct Reply {
    body: Incoming,
    lease: Option<Lease>,
    clock: Clock,
}

impl Reply {
    pub(super) fn new(body: Incoming, lease: Lease, clock: Clock) -> Self {
        Self { body, lease: Some(lease), clock }
    }

    /// The next bytes as they came, or `None` at the end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        while !self.body.is_end_stream()
            && let Some(frame) = before_silence(&self.clock, self.body.frame()).await?
        {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        self.lease.take().into_iter().for_each(Lease::give_back);
        Ok(None)
    }

    pub(crate) async fn collect(mut self, cap: usize) -> Result<Bytes, Fault> {
        let declared = usize::try_from(self.body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > cap {
            return Err(Fault::TooLarge(cap));
        }
        let mut whole = Gathered::expecting(declared);
        while let Some(chunk) = self.chunk().await? {
            if whole.len() + chunk.len() > cap {
                return Err(Fault::TooLarge(cap));
            }
            whole.push(chunk);
        }
        Ok(whole.finish())
    }
}
