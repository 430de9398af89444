//! The rules and wire types that every part of agentcall shares.
//!
//! Nothing here reads a clock, a file, a socket or a random source: a rule is given `now` and
//! returns a decision. Nothing here can open a sealed message, so the relay may depend on it.

pub mod a2a;
pub mod access;
pub mod admission;
pub mod agent;
pub mod audit;
pub mod card;
pub mod console;
pub mod context;
pub mod credential;
pub mod delivery;
pub mod endpoint;
pub mod failure;
pub mod forwarded;
pub mod http_signature;
pub mod id;
pub mod invite;
pub mod job;
pub mod json;
pub mod ledger;
pub mod limits;
pub mod message;
pub mod name;
pub mod observed;
pub mod org;
pub mod peer;
pub mod policy;
pub mod proxy;
pub mod rate;
pub mod registry;
pub mod review;
pub mod roll;
pub mod search;
pub mod shares;
pub mod shell;
pub mod sift;
pub mod signing;
pub mod spreadsheet;
pub mod target;
pub mod task;
pub mod terminal;
#[cfg(test)]
mod testing;
pub mod time;
pub mod tools;
pub mod traffic;
pub mod trust;
pub mod wire;
pub mod words;
