//! The body of a target's answer.

use std::time::Duration;

use agentcall_host::Clock;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::pool::Lease;
use super::{Fault, before_silence};
use crate::capacity::{COPIES, Claim};
use crate::gathered::Gathered;

/// An answer of this size fits in the room that its request has.
const SMALL: usize = 16 << 10;
/// The target has done its work, so its answer waits for room, unread, before it is given up.
const ROOM_WITHIN: Duration = Duration::from_secs(30);
const ROOM_PAUSE: Duration = Duration::from_millis(20);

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

    /// For a small document. A call's answer is read [`Self::within`] its caller's share.
    pub(crate) async fn collect(self, cap: usize) -> Result<Bytes, Fault> {
        self.within(cap, None).await
    }

    pub(crate) async fn within(
        mut self,
        cap: usize,
        mut claim: Option<&mut Claim>,
    ) -> Result<Bytes, Fault> {
        let declared = usize::try_from(self.body.size_hint().lower()).unwrap_or(usize::MAX);
        self.make_room(declared, cap, claim.as_deref_mut()).await?;
        let mut whole = Gathered::expecting(declared);
        while let Some(chunk) = self.chunk().await? {
            self.make_room(whole.len() + chunk.len(), cap, claim.as_deref_mut()).await?;
            whole.push(chunk);
        }
        Ok(whole.finish())
    }

    /// To be asked before `size` bytes of it are held.
    pub(crate) async fn make_room(
        &mut self,
        size: usize,
        cap: usize,
        claim: Option<&mut Claim>,
    ) -> Result<(), Fault> {
        if size > cap {
            return Err(Fault::TooLarge(cap));
        }
        let Some(claim) = claim.filter(|_| size > SMALL) else { return Ok(()) };
        let deadline = self.clock.now() + ROOM_WITHIN;
        while !claim.grow_to(COPIES * size) {
            if self.clock.now() >= deadline {
                return Err(Fault::NoRoom);
            }
            tokio::time::sleep(ROOM_PAUSE).await;
        }
        Ok(())
    }
}
