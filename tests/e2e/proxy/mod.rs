//! Calls to endpoint agents, against targets that each test scripts.

mod a2a;
mod boundaries;
mod faults;
mod headers;
mod ledger;
mod mcp;
mod payments;
pub mod rig;
pub mod target;
