//! netcheck's coordinator. Its modules follow the flow of a check:
//!
//! ```text
//! job -> session -> networks -> probes -> model -> infer -> policy -> report
//!                                 ^__________________|  while a cause is in doubt
//! ```
//!
//! [`check::check`] drives any [`fleet::Fleet`], real or simulated, and returns a [`model::Record`].
//! [`report::Report::new`] is a pure function of that.

pub mod check;
pub mod commands;
pub mod config;
mod files;
pub mod fleet;
pub mod history;
mod infer;
pub mod job;
mod launch;
pub mod model;
pub mod networks;
pub mod pki;
mod policy;
mod probes;
pub mod prolog;

pub mod report;
pub mod review;
mod runtime;
mod session;
mod silences;
pub mod slurm;
pub mod watch;
mod words;
