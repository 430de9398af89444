//! A call's row, from before its request leaves until its end is recorded.

use agentcall_core::ledger::{Closing, End, Outcome, Payment, Review, Row};
use hyper::StatusCode;

use super::pay::require_unpaid;
use crate::Relay;
use crate::error::{Error, Result};
use crate::ledger::{Line, Note};

/// Dropped before it has ended, it records that the caller hung up.
pub(super) struct Entry {
    pub(super) relay: Relay,
    /// Taken when it ends.
    row: Option<Row>,
    /// Whether the ledger has the row already.
    is_open: bool,
    pub(super) status: Option<StatusCode>,
    pub(super) response_bytes: usize,
}

impl Entry {
    /// A row with a payment is on disk when this returns.
    pub(super) async fn begin(relay: &Relay, row: Row) -> Result<Self> {
        relay.ledger.admit().await?;
        if let Some(payment) = &row.payment {
            Box::pin(open_paid(relay, &row, payment)).await?;
        }
        let is_open = row.payment.is_some();
        Ok(Self { relay: relay.clone(), row: Some(row), is_open, status: None, response_bytes: 0 })
    }

    pub(super) fn has_ended(&self) -> bool {
        self.row.is_none()
    }

    pub(super) fn payment(&mut self) -> &mut Option<Box<Payment>> {
        &mut self.row.as_mut().expect("it has not ended").payment
    }

    /// Puts on disk what became of the payment that the call carried.
    pub(super) async fn settle(&mut self, change: impl FnOnce(&mut Payment)) {
        let is_changed = |payment: &mut Payment| {
            let before = payment.clone();
            change(payment);
            *payment != before
        };
        if self.payment().as_deref_mut().is_some_and(is_changed) {
            Box::pin(self.save(None)).await;
        }
    }

    /// For an open row whose target has asked for payment, and so has done no work to review.
    pub(super) async fn quoted(&mut self, quote: Payment) {
        self.payment().get_or_insert(Box::new(quote));
        self.row.as_mut().expect("it has not ended").review = Review::Barred;
        // The row may still be in the journal. The ledger logs its own failure.
        if self.relay.ledger.settle().await.is_ok() {
            self.save(Some(Review::Barred)).await;
        }
    }

    /// Writes the row's payment, and a new `review`, past the journal.
    async fn save(&self, review: Option<Review>) {
        let row = self.row.as_ref().expect("it has not ended");
        let save = async {
            let mut tx = self.relay.store.begin_alongside().await?;
            tx.save_payments(&Vec::from_iter(row.payment.as_deref().map(|it| (row, it)))).await?;
            if let Some(review) = review {
                tx.set_review(row.id, review, None).await?;
            }
            tx.commit().await
        };
        // The caller may have paid for this answer, and gets it. The row stays as it was.
        if let Err(error) = save.await {
            tracing::error!(%error, transaction = %row.id, "could not record a payment's outcome");
        }
    }

    /// For an answer whose id goes out before its end.
    pub(super) async fn open(&mut self, review: Review) -> Result<()> {
        let row = self.row.as_mut().expect("it has not ended");
        row.review = review;
        if std::mem::replace(&mut self.is_open, true) {
            Box::pin(self.save(Some(review))).await;
            return Ok(());
        }
        self.relay.ledger.record(row.clone()).map_err(|_| Error::Unlogged)
    }

    /// The id may go out once this has succeeded.
    pub(super) fn end(&mut self, outcome: Outcome, review: Option<Review>) -> Result<()> {
        let line = self.note_end(outcome, review);
        self.write(line)
    }

    /// The same, but it lets the other calls that are ready end first, so that one write serves all.
    pub(super) async fn end_in_company(&mut self, outcome: Outcome, review: Review) -> Result<()> {
        let line = self.note_end(outcome, Some(review));
        tokio::task::yield_now().await;
        self.write(line)
    }

    fn note_end(&mut self, outcome: Outcome, review: Option<Review>) -> Option<Line> {
        let row = self.row.take()?;
        let (at, review) = (self.relay.clock.now(), review.unwrap_or(row.review));
        let (status_code, response_bytes) = (self.status.map(u16::from), self.response_bytes);
        Some(self.relay.ledger.note(if self.is_open {
            Note::Closing(Closing { id: row.id, at, outcome, status_code, response_bytes, review })
        } else {
            let duration_ms = at.since(row.at).as_millis().try_into().unwrap_or(u64::MAX);
            let end = Some(End { outcome, status_code, response_bytes, duration_ms });
            Note::Row(Row { review, end, ..row })
        }))
    }

    fn write(&self, line: Option<Line>) -> Result<()> {
        line.map_or(Ok(()), |line| self.relay.ledger.write(line).map_err(|_| Error::Unlogged))
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // The ledger logs its own failure, and nobody is left to tell.
        _ = self.end(Outcome::Canceled, None);
    }
}

async fn open_paid(relay: &Relay, row: &Row, payment: &Payment) -> Result<()> {
    let mut tx = relay.store.begin().await?;
    if let Some(call_ref) = payment.call_ref {
        require_unpaid(&mut tx, call_ref).await?;
    }
    tx.insert_transactions(std::slice::from_ref(row)).await?;
    Ok(tx.commit().await?)
}
