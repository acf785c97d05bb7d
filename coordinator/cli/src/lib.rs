//! The `netcheck` binary: flags, config and commands.

pub mod commands;
pub mod config;
mod hooks;
mod infiniband;
mod launch;
mod measure;
mod pacer;
