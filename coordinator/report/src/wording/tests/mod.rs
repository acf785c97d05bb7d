//! From a made-up record to its findings, probe by probe.

mod broadcasts;
mod inventory;
mod latency;
mod messages;
mod policy;
mod rdma;
