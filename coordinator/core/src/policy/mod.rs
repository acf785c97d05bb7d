//! From causes to a verdict and a drain list. Only this module decides drains; it does no IO.

pub mod asymmetry;
pub mod avoid;
pub mod drain;
pub mod silences;
pub mod slurm_network;

pub mod verdict;
