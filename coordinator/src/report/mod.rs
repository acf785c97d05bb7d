//! The report: what a check concluded, and one module for each way of showing it.

mod conclusions;
pub mod diff;
pub(crate) mod explain;
mod figures;
mod finding;
pub mod html;
pub mod json;
mod migrate;
mod networks;
pub mod prometheus;
pub mod saved;
mod schema;
#[cfg(test)]
pub(crate) mod tests;
pub mod text;
mod ticket;
mod wording;

pub use conclusions::{Report, SlurmNetwork, UnreachablePair};
pub use finding::{Candidate, Finding, PartKind, Place};
pub use networks::NetworkSummary;
pub use schema::SCHEMA;
pub use ticket::{Command, Culprit};

pub use crate::policy::asymmetry::Asymmetry;
