//! Slurm's own files and commands.

pub mod client;
pub mod conf;
pub(crate) mod jobs;
pub mod lexer;
#[cfg(test)]
mod properties;
pub mod sdiag;
mod site;
mod spans;
mod switch;
pub mod topology;
mod topology_yaml;
pub(crate) mod version;

pub use site::{Settings, Site};
