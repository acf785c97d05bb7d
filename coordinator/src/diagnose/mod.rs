//! Turns a record's symptoms into causes.
//!
//! `evidence` sums up each pair, `locate` finds what the bad pairs have in common, each of `rules`
//! names one kind of cause, and `causes` alone decides which cause explains which symptom.

pub mod broadcasts;
mod causes;
pub mod evidence;
mod finding;
mod health;
pub mod locate;
pub mod messages;
mod outcome;
mod rules;
mod scene;
mod silences;
mod slurm_network;
pub mod view;

pub use causes::{Cause, Causes};
pub use finding::{Candidate, Finding, Kind, PartKind, Place, Severity, Verdict};
pub use health::Asymmetry;
pub use outcome::Diagnosis;
pub use rules::most_at_fault;
pub use view::Case;

pub fn diagnose(case: &Case) -> Diagnosis {
    outcome::conclude(case, &Causes::find(case))
}
