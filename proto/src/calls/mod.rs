//! The calls that a coordinator makes of an agent, one to a QUIC stream.
//!
//! A request is its call's number and then its body; a reply is `Result<Reply, Refusal>`.

mod bandwidth;
mod mesh;
mod neighbours;
mod ports;
mod probes;
mod rdma;
mod search;
mod services;
mod session;

pub use bandwidth::*;
pub use mesh::*;
pub use neighbours::*;
pub use ports::*;
pub use probes::*;
pub use rdma::*;
pub use search::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use services::*;
pub use session::*;

use crate::codec::{self, CodecError};
use crate::inventory::Inventory;

pub trait Call: Serialize + DeserializeOwned {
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
    /// A refusal has the same encoding whichever call it answers.
    pub fn encode(self) -> Vec<u8> {
        codec::encode(&Err::<(), _>(self)).unwrap_or_default()
    }
}

macro_rules! calls {
    ($($number:literal $call:ident -> $reply:ty,)*) => {
        /// A call as an agent receives it.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Request {
            $($call($call),)*
        }

        impl Request {
            pub const NUMBERS: &[u16] = &[$($number),*];

            pub fn decode(bytes: &[u8]) -> Result<Self, Refusal> {
                let malformed = |error: CodecError| Refusal::Failed(error.to_string());
                let (number, body) = codec::decode_prefix::<u16>(bytes).map_err(malformed)?;
                match number {
                    $($number => codec::decode(body).map(Self::$call).map_err(malformed),)*
                    _ => Err(Refusal::Failed(format!("there is no call {number}"))),
                }
            }

            /// Decodes a reply to call `number` and drops its body, for tests and fuzzing.
            pub fn check_reply(
                number: u16,
                bytes: &[u8]
            ) -> Option<Result<Option<Refusal>, CodecError>> {
                match number {
                    $($number => Some($call::decode_reply(bytes).map(Result::err)),)*
                    _ => None,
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
    0 Hello -> Greeting,
    1 Begin -> Begun,
    2 EndRun -> (),
    3 TakeInventory -> Inventory,
    4 CheckNeighbours -> Neighbours,
    5 Probe -> Vec<Echoes>,
    6 CountArrivals -> Tally<Arrivals>,
    7 CountEchoes -> Tally<Echoes>,
    8 ListFlows -> Vec<u16>,
    9 Ping -> Vec<PingResult>,
    10 CountReplies -> u8,
    11 Locate -> Vec<Sighting>,
    12 Relay -> (),
    13 ArpBurst -> BurstAnswers,
    14 Broadcast -> Broadcasted,
    15 Exchange -> Vec<Exchanged>,
    16 Resolve -> Resolved,
    17 TryPorts -> Vec<PortState>,
    18 AskRoutes -> Vec<Option<Routing>>,
    19 ListRdma -> Vec<PortTables>,
    20 OpenRdma -> Vec<Result<Opened, Obstacle>>,
    21 SendDatagrams -> Vec<DatagramCount>,
    22 CountDatagrams -> Vec<DatagramCount>,
    23 MakeLinks -> Vec<Option<RemoteBuffer>>,
    24 ConnectLinks -> Vec<bool>,
    25 WriteLinks -> Vec<Written>,
    26 FillLink -> Option<Throughput>,
    27 FillTcp -> Option<Throughput>,
    28 ReadCounters -> Counters,
    29 BookArp -> Vec<bool>,
    30 HoldBursts -> (),
    31 TryServices -> Services,
    32 Follow -> Vec<PathChange>,
}
