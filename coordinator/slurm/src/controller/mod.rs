//! How busy slurmctld is, by sdiag, and what to tune.

pub mod review;
pub mod sdiag;
mod sdiag_json;
pub mod tuning;
