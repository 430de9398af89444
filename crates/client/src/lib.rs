//! A person's side of agentcall: their lines on disk, their relay's API, and making a call.

mod api;
mod call;
mod colleagues;
pub mod endpoint;
mod enrol;
mod error;
mod gateway;
mod home;
mod job_json;
mod jobs;
mod line;
mod outbox;
mod peers;

pub use api::Api;
pub use call::{Called, Finish, Options, Progress, Receipt};
pub use error::{CallError, Refusal};
pub use gateway::Remote;
pub use home::{Contact, Home};
pub use jobs::JobStatus;
pub use line::Line;
