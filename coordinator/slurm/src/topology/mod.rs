//! topology.conf and topology.yaml: reading them, and what is wrong in them.

pub mod ibnetdiscover;
pub mod placement;
pub mod racks;
mod read;
pub mod review;
pub(crate) mod spans;
mod switch;
pub mod tree;
mod yaml;

pub use read::Topology;
pub use switch::{Span, Switch};
