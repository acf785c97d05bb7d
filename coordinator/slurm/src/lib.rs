//! Slurm's files and commands, what they show by themselves, and what its hooks do with a report.

pub mod accounting;
pub mod allocation;
pub mod client;
pub mod conf;
pub mod controller;
pub mod hooks;
pub mod job;
pub mod jobs;
mod lexer;
#[cfg(test)]
mod properties;
pub mod requeue;
pub mod reservations;
mod site;
pub mod text_file;
pub mod topology;
pub mod version;

pub use site::{Settings, Site};
