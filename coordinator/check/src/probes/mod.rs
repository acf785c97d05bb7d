//! One folder for each probe: what it sends next, how to read the answers, and the
//! causes that it can name.

mod agenda;
pub mod agents;
mod all;
pub mod bandwidth;
pub mod broadcasts;

pub mod inventory;
pub mod latency;
pub mod messages;
pub mod names;

mod probe;
pub mod rdma;
mod services;
mod slurm_ports;

pub use agenda::Agenda;
pub use all::diagnose;
