//! Every sentence about a fault. No code parses these sentences.

mod agents;
mod bandwidth;
mod broadcasts;
mod class_peers;
mod describe;
mod finding;
mod hardware;
mod host;
mod interfaces;
mod jobs;
mod latency;
mod messages;
mod names;
pub mod places;
mod rdma;
mod reachability;
mod routing;
mod slurm_ports;
#[cfg(test)]
mod tests;

pub use finding::finding;
