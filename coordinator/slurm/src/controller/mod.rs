//! How busy slurmctld is, by sdiag, and what to tune.

pub mod review;
pub mod sdiag;
pub mod tuning;
