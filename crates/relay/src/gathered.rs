//! A body put together from its chunks.

use bytes::Bytes;

/// A declared length is believed up to here. Past it, memory is taken only as bytes arrive.
const MOST_RESERVED: usize = 1 << 20;

/// A body that comes in one chunk, as most do, is not copied.
pub(crate) struct Gathered {
    first: Bytes,
    joined: Vec<u8>,
    expected: usize,
}

impl Gathered {
    pub(crate) fn expecting(length: usize) -> Self {
        Self { first: Bytes::new(), joined: Vec::new(), expected: length.min(MOST_RESERVED) }
    }

    pub(crate) fn len(&self) -> usize {
        self.first.len() + self.joined.len()
    }

    pub(crate) fn push(&mut self, chunk: Bytes) {
        if self.len() == 0 {
            self.first = chunk;
            return;
        }
        if self.joined.is_empty() {
            self.joined.reserve(self.expected);
            self.joined.extend_from_slice(&std::mem::take(&mut self.first));
        }
        self.joined.extend_from_slice(&chunk);
    }

    pub(crate) fn finish(self) -> Bytes {
        if self.joined.is_empty() { self.first } else { self.joined.into() }
    }
}
