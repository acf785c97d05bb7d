//! Slurm's own files.

pub mod lexer;
mod spans;
pub mod topology;
