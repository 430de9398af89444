//! Tests of the real binary, over real sockets and databases. One binary keeps rebuilds short.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod access;
mod agent_kinds;
mod bridge;
mod calling;
#[cfg(target_os = "linux")]
mod confinement;
mod connections;
mod console;
mod contexts;
mod crashes;
mod directory;
mod doctor;
mod failures;
mod files_agent;
mod harness;
mod jobs;
#[cfg(target_os = "linux")]
mod leaks;
mod manual;
mod membership;
mod offers;
mod operations;
#[cfg(target_os = "linux")]
mod peers;
mod privacy;
mod proxy;
mod registry;
mod rogue_relay;
#[cfg(target_os = "linux")]
mod service;
mod starting;
mod stored;
mod transport;
