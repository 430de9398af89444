//! The A2A protocol, in its versions 0.3 and 1.0.

mod card;
mod operation;
mod part;
mod relayed;
mod request;

pub use card::{AgentCard, Provider, Skill, card_locations};
pub use operation::Operation;
pub use part::{Content, Part};
pub use relayed::{relayed_answer, relayed_card};
pub use request::{Envelope, Method, Request};
