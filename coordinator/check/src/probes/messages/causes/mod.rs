//! The causes that TCP exchanges can name.

pub mod broken_stream;
pub mod message_timeout;
pub mod probe_blocked;
pub mod stalled;
pub mod tcp_blocked;
