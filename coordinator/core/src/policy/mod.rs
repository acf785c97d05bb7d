//! From causes to a verdict and a drain list. Nothing else can say "drain", and nothing here does IO.

pub mod asymmetry;
pub mod drain;
pub mod silences;
pub mod slurm_network;

pub mod verdict;
