//! Connections to the agents. The simulator has its own fleet, so checks can be
//! tested without a network.

mod quic;

use netcheck_proto::inventory::Inventory;
use std::cell::Cell;
use std::net::SocketAddr;

use netcheck_core::model::Resolution;
use netcheck_proto::calls::{Call, Refusal};
use netcheck_proto::identity::Holder;
pub use quic::QuicFleet;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CallError {
    #[error("no answer")]
    Silent,
    /// One side does not accept the other's identity.
    #[error("{0}")]
    Rejected(String),
    /// The agent speaks another protocol, and has this version.
    #[error("it is of netcheck {0}")]
    OtherVersion(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    Broken(String),
}

pub trait Fleet {
    type Link: Link + 'static;

    /// Who this coordinator is.
    fn holder(&self) -> &Holder;

    /// Looks up a host name. May never return.
    fn resolve(&self, host: &str) -> impl Future<Output = Resolution>;

    /// Connects to the agent at `address`, through the agent `via` if there is one.
    /// May never return.
    fn dial(
        &self,
        address: SocketAddr,
        via: Option<&Self::Link>,
    ) -> impl Future<Output = Result<Self::Link, CallError>>;

    /// Offers a working link, which a long-lived fleet may reuse in the next check.
    fn keep(&self, _address: SocketAddr, _link: &Self::Link) {}

    /// Whether the next dial would take a link that was kept.
    fn has_kept(&self, _address: SocketAddr) -> bool {
        false
    }

    /// Called when a node has been silent for longer than a healthy one would be.
    fn on_silence(&self) {}
}

/// A connection to one agent. It closes with its last clone.
pub trait Link: Clone {
    /// Whom the agent's certificate names.
    fn holder(&self) -> &Holder;

    /// Where a long-lived link keeps its host's last inventory, so that only changes are sent.
    fn last_inventory(&self) -> Option<&Cell<Option<Inventory>>> {
        None
    }

    /// Sends one request and returns the reply. May never return.
    fn exchange(&self, request: Vec<u8>) -> impl Future<Output = Result<Vec<u8>, CallError>>;

    fn call<C: Call>(&self, call: &C) -> impl Future<Output = Result<C::Reply, CallError>> {
        async {
            let reply = self.exchange(call.encode().map_err(broken)?).await?;
            Ok(C::decode_reply(&reply).map_err(broken)?.map_err(tame)?)
        }
    }
}

/// Cuts an agent's refusal to one short line, because it goes into reports.
fn tame(mut refusal: Refusal) -> Refusal {
    const CHARACTERS: usize = 200;
    if let Refusal::Forbidden(why) | Refusal::OverCap(why) | Refusal::Failed(why) = &mut refusal {
        *why = why.chars().take(CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    }
    refusal
}

fn broken(error: impl ToString) -> CallError {
    CallError::Broken(error.to_string())
}
