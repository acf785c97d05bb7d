//! netcheck's coordinator. Its modules follow the flow of a check:
//!
//! ```text
//! job -> fleet -> networks -> plan -> measure -> record -> diagnose -> report
//!                              ^___________________________|  retest suspects
//! ```
//!
//! Only `commands`, `fleet`, `history`, `launch`, `pki` and `slurm` touch the system. `measure` drives any
//! [`fleet::Fleet`], real or simulated, and the rest are pure functions of a [`record::Record`].

pub mod commands;
pub mod config;
pub mod diagnose;
mod files;
pub mod fleet;
pub mod history;
pub mod job;
mod launch;
pub mod measure;
pub mod networks;
pub mod pki;
pub mod plan;
pub mod prolog;
pub mod record;
pub mod report;
pub mod review;
mod runtime;
pub mod slurm;
pub mod watch;
mod words;
