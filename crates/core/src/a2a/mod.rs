//! The A2A protocol, in its versions 0.3 and 1.0.

mod card;
mod part;
mod request;

pub use card::{AgentCard, Provider, Skill, card_locations};
pub use part::{Content, Part};
pub use request::{Method, Request};
