//! Operations on the directory. Each checks access and commits its own change, so that every front
//! end shares both.

mod auth;
mod invites;
mod lines;
mod members;
mod reminders;

pub(crate) use auth::{Caller, require_agent, require_key};
pub(crate) use reminders::Warnings;
