//! Tests of the real binary, over real sockets and databases. One binary keeps rebuilds short.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod calling;
mod harness;
