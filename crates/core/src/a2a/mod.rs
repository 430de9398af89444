//! The A2A protocol, in its versions 0.3 and 1.0.

mod card;

pub use card::{AgentCard, Provider, Skill, card_locations};
