//! What a check concluded: its wording, and one module for each format.

pub mod cabling;
mod conclusions;
pub mod diff;
pub mod explain;
mod figures;
mod finding;
pub mod history;
pub mod html;
pub mod inventory;
pub mod json;
mod networks;
pub mod prometheus;
mod review;
pub mod status;
pub mod timeline;

mod schema;
#[cfg(test)]
pub mod tests;
pub mod text;
mod ticket;
pub mod topology_conf;
mod wording;

pub use conclusions::{Report, SlurmNetwork, UnreachablePair};
pub use finding::{Candidate, Finding, PartKind, Place};
pub use networks::NetworkSummary;
pub use review::Review;
pub use schema::SCHEMA;
pub use ticket::{Command, Culprit};
