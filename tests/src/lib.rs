//! What netcheck's end-to-end tests, demo and benchmarks share. See `docs/testing.md`.

pub mod lab;
pub mod sim;
