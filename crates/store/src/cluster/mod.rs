//! What the nodes of one relay tell each other. These tables are in PostgreSQL only.

mod letters;
mod news;
mod nodes;
mod rates;

pub use nodes::Place;
