//! What netcheck's agent and coordinator agree on: messages, framing and identities.
//!
//! bincode cannot skip or default a field, so a release that changes a message takes a new
//! [`transport::PROTOCOL`].

pub mod arp;
pub mod calls;
pub mod codec;

pub mod hostlist;
pub mod identity;
pub mod inventory;
pub mod limits;

pub mod transport;

/// UDP port of the QUIC control channel.
pub const CONTROL_PORT: u16 = 7817;
/// UDP and TCP port of the responder.
pub const PROBE_PORT: u16 = 7818;
