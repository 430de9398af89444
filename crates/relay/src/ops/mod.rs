//! Operations on the directory. Each checks access and commits its own change, so that every front
//! end shares both.

mod auth;
mod invites;
mod lines;
mod members;

pub(crate) use auth::Caller;
