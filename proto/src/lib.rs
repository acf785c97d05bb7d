//! What netcheck's agent and coordinator agree on: messages, framing and identities.
//!
//! Wire types are frozen once released, because bincode cannot skip or default a field.
//! The protocol grows by new calls, which an agent lists in its [`calls::Greeting`].

pub mod calls;
pub mod codec;
pub mod description;
pub mod hostlist;
pub mod identity;
pub mod inventory;
pub mod limits;
mod released;
pub mod transport;

/// UDP port of the QUIC control channel.
pub const CONTROL_PORT: u16 = 7817;
/// UDP and TCP port of the responder.
pub const PROBE_PORT: u16 = 7818;
