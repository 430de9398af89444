//! Operations on the directory. Each checks access and commits its own change, so that every front
//! end shares both.

mod audit;
mod auth;
mod browse;
mod endpoints;
mod invites;
mod keys;
mod lines;
mod members;
mod orgs;
mod reminders;
mod reviews;
mod signatures;
mod transactions;

pub(crate) use auth::{Caller, require_agent, require_key};
pub(crate) use reminders::Warnings;
pub(crate) use signatures::PublishedKeys;
pub(crate) use transactions::Page;
