//! The calls that a coordinator makes of an agent, one to a QUIC stream.
//!
//! A request is its call's number and then its body; a reply is `Result<Reply, Refusal>`.

mod bandwidth;
mod probes;
mod rdma;
mod search;
mod session;
mod ways;

pub use bandwidth::*;
pub use probes::*;
pub use rdma::*;
pub use search::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use session::*;
pub use ways::*;

use crate::codec::{self, CodecError};
use crate::inventory::Inventory;
pub use crate::released::calls::*;

pub trait Call: Serialize + DeserializeOwned {
    /// Never reused, and never given another body or reply.
    const NUMBER: u16;
    type Reply: Serialize + DeserializeOwned;

    fn encode(&self) -> Result<Vec<u8>, CodecError> {
        codec::encode(&(Self::NUMBER, self))
    }

    fn decode_reply(bytes: &[u8]) -> Result<Result<Self::Reply, Refusal>, CodecError> {
        codec::decode(bytes)
    }

    /// The bytes that answer this call.
    fn answer(&self, reply: Result<Self::Reply, Refusal>) -> Vec<u8> {
        codec::encode(&reply).unwrap_or_else(|error| Refusal::Failed(error.to_string()).encode())
    }
}

/// Why an agent did not do as it was asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("the agent is too old for this request")]
    Unsupported,
    #[error("the agent is busy with other runs")]
    Busy,
    #[error("not allowed: {0}")]
    Forbidden(String),
    #[error("over the agent's cap: {0}")]
    OverCap(String),
    #[error("{0}")]
    Failed(String),
}

impl Refusal {
    /// A refusal reads the same whichever call it answers.
    pub fn encode(self) -> Vec<u8> {
        codec::encode(&Err::<(), _>(self)).unwrap_or_default()
    }
}

macro_rules! calls {
    ($(#[$note:meta])* $name:ident: $($number:literal $variant:ident($call:ty) -> $reply:ty,)*) => {
        $(#[$note])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name {
            $($variant($call),)*
        }

        impl $name {
            pub const NUMBERS: &[u16] = &[$($number),*];

            pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
                let malformed = |error: CodecError| Refusal::Failed(error.to_string());
                let (number, body) = codec::decode_prefix::<u16>(bytes).map_err(malformed)?;
                match number {
                    $($number => codec::decode(body).map(Self::$variant).map_err(malformed),)*
                    _ => Err(Refusal::Unsupported),
                }
            }
        }

        $(impl Call for $call {
            const NUMBER: u16 = $number;
            type Reply = $reply;
        })*
    };
}

calls! {
    /// The calls that every agent takes, as it receives them.
    Request:
    0 Hello(Hello) -> Greeting,
    1 Begin(Begin) -> Begun,
    2 End(EndRun) -> (),
    3 TakeInventory(TakeInventory) -> Inventory,
    4 Introduce(Introduce) -> Introduced,
    5 Probe(Probe) -> Vec<Echoes>,
    6 CountArrivals(CountArrivals) -> Tally<Arrivals>,
    7 CountEchoes(CountEchoes) -> Tally<Echoes>,
    8 Knock(Ping) -> Vec<PingResult>,
    9 Locate(Locate) -> Vec<Sighting>,
    10 Relay(Relay) -> (),
    11 ArpBurst(ArpBurst) -> Vec<ArpAnswers>,
    12 Broadcast(Broadcast) -> Broadcasted,
    13 Exchange(Exchange) -> Vec<Exchanged>,
    14 Resolve(Resolve) -> Resolved,
}

calls! {
    /// The calls that an agent may be too old for.
    #[non_exhaustive]
    AddedRequest:
    15 Join(Join) -> Joined,
    16 PingSlurmd(PingSlurmd) -> Vec<PingResult>,
    17 PatientBurst(PatientBurst) -> PatientAnswers,
    18 Hail(Hail) -> u8,
    19 TryPorts(TryPorts) -> Vec<PortState>,
    20 AskRoutes(AskRoutes) -> Vec<Option<Routing>>,
    21 ListRdma(ListRdma) -> Vec<PortTables>,
    22 OpenRdma(OpenRdma) -> Vec<Result<Opened, Obstacle>>,
    23 SendDatagrams(SendDatagrams) -> Vec<DatagramCount>,
    24 CountDatagrams(CountDatagrams) -> Vec<DatagramCount>,
    25 MakeLinks(MakeLinks) -> Vec<Option<Scratch>>,
    26 ConnectLinks(ConnectLinks) -> Vec<bool>,
    27 WriteLinks(WriteLinks) -> Vec<Written>,
    28 FillLink(FillLink) -> Option<Throughput>,
    29 FillTcp(FillTcp) -> Option<Throughput>,
    30 ListFlows(ListFlows) -> Vec<u16>,
}
