//! What netcheck's end-to-end tests, demo and benchmarks share. See `tests/README.md`.

pub mod lab;
pub mod sim;
