//! Tests of the real binary, over real sockets and databases. One binary keeps rebuilds short.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod calling;
#[cfg(target_os = "linux")]
mod confinement;
mod files_agent;
mod harness;
#[cfg(target_os = "linux")]
mod peers;
mod proxy;
mod registry;
