//! A reply as it is written: redacted, bounded, and passed on piece by piece.

use agentcall_core::limits::REPLY_BYTES;
use tokio::sync::mpsc::UnboundedSender;

use crate::Answer;
use crate::redact::{Redactor, settled};

/// Up to this much held text is examined again with each piece; more, only once it has doubled.
const EAGER_BYTES: usize = 4096;

pub struct Reply {
    redactor: Redactor,
    deltas: Option<UnboundedSender<String>>,
    /// What may yet turn out to be part of a credential.
    held: String,
    examined: usize,
    answer: Answer,
}

impl Reply {
    pub fn new(redactor: Redactor, deltas: Option<UnboundedSender<String>>) -> Self {
        Self { redactor, deltas, held: String::new(), examined: 0, answer: Answer::default() }
    }

    pub fn push(&mut self, piece: &str) {
        if self.answer.truncated {
            return;
        }
        self.held.push_str(piece);
        if self.held.len() > 2 * REPLY_BYTES {
            self.release(self.held.len());
            self.answer.truncated = true;
        } else if self.examined < EAGER_BYTES || self.held.len() >= 2 * self.examined {
            self.release(settled(&self.held));
        }
    }

    pub fn finish(mut self) -> Answer {
        if !self.answer.truncated {
            self.release(self.held.len());
        }
        self.answer
    }

    fn release(&mut self, length: usize) {
        let mut piece = self.redactor.redact(&self.held[..length]);
        self.held.drain(..length);
        self.examined = self.held.len();
        let room = REPLY_BYTES - self.answer.text.len();
        self.answer.truncated = piece.len() > room;
        piece.truncate(piece.floor_char_boundary(room));
        self.answer.text.push_str(&piece);
        if let Some(deltas) = self.deltas.as_ref().filter(|_| !piece.is_empty()) {
            // Nobody may be watching; the answer holds the text all the same.
            deltas.send(piece).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tokio::sync::mpsc::unbounded_channel;

    use super::*;

    const FRAGMENTS: &[&str] = &[
        "sk-ant-",
        "Bearer",
        " ",
        "\n",
        "健",
        "QkQkQkQkQkQkQkQkQkQkQkQk",
        "-----BEGIN EC PRIVATE KEY-----",
        "-----END EC PRIVATE KEY-----",
        "redis://:pw@",
        "plain-looking",
    ];

    proptest! {
        #[test]
        fn where_the_pieces_break_makes_no_difference(
            fragments in prop::collection::vec(prop::sample::select(FRAGMENTS), 0..16),
            size in 1..40usize,
        ) {
            let redactor = Redactor::new(&["plain-looking".to_owned()]);
            let text = fragments.concat();
            let (deltas, mut pieces) = unbounded_channel();
            let mut reply = Reply::new(redactor.clone(), Some(deltas));
            for piece in text.chars().collect::<Vec<_>>().chunks(size) {
                reply.push(&String::from_iter(piece));
            }
            let answer = reply.finish();
            let streamed: String = std::iter::from_fn(|| pieces.try_recv().ok()).collect();
            prop_assert_eq!(&answer.text, &redactor.redact(&text));
            prop_assert_eq!(answer.text, streamed);
        }
    }

    #[test]
    fn finished_words_go_out_at_once() {
        let (deltas, mut pieces) = unbounded_channel();
        Reply::new(Redactor::default(), Some(deltas)).push("the key is sk-a");
        assert_eq!(pieces.try_recv().unwrap(), "the key is ");
    }
}
