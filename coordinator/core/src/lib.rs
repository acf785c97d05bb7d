//! From what a check measured to its causes and its verdict. Nothing here does IO: this crate has
//! no runtime, and `clippy.toml` bars the standard library's files, sockets and clocks.

pub mod attribution;
pub mod faults;
pub mod infer;
pub mod model;
pub mod networks;
pub mod policy;
pub mod words;
