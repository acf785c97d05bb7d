//! Every fault, as a variant of [`Fault`] with its own figures. `report::wording` describes them.

mod agents;
mod bandwidth;
mod broadcasts;
mod hardware;
mod host;
mod interfaces;
mod jobs;
mod latency;
mod messages;
mod names;
mod properties;
mod rdma;
mod reachability;
mod routing;
mod slurm_ports;

pub use agents::*;
pub use bandwidth::*;
pub use broadcasts::*;
pub use hardware::*;
pub use host::*;
pub use interfaces::*;
pub use jobs::*;
pub use latency::*;
pub use messages::*;
pub use names::*;
pub use properties::Scope;
pub use rdma::*;
pub use reachability::*;
pub use routing::*;
pub use slurm_ports::*;

macro_rules! faults {
    ($($name:ident,)*) => {
        #[derive(Clone, Debug)]
        pub enum Fault {
            $($name($name),)*
        }

        impl Fault {
            fn variant(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name),)*
                }
            }
        }

        $(impl From<$name> for Fault {
            fn from(fault: $name) -> Self {
                Self::$name(fault)
            }
        })*
    };
}

faults! {
    Stalled, AgentState, LossyPath,
    LowBandwidth,
    DuplicateAddress, NoBroadcast, StormControl,
    ShutPort,
    NoArpReply,
    ArpFlux,
    MissingAdapters, BadRdmaPorts, AdapterMismatch, UnmetExpectation,
    ClockSkew, Intended, BadChoice,
    ClosedJobPorts,
    BrokenStream,
    NoLoopback,
    ServerOutOfReach,
    DaemonDown,
    NotResponding,
    PeerName, NeighbourTableFull, ConntrackFull, NoFreePort,
    MissingInterface, CarrierDropped, AddressChanged, NoCarrier, DeadMember, UnstableLink,
    Renamed, SlowerLink,
    Flapping, DeadFlows, HighLatency, UnplacedLoss, Loss, MtuHole, MtuMismatch, SlowHost,
    MessageTimeout, ProbePortFiltered, HostFirewall, PathFirewall,
    NameAtCoordinator, ResolverHangs, OwnName, NamesDisagree, ControllerName,
    RdmaPath, RdmaIndex,
    NodeDown, Unreachable,
    WrongNetmask, NoRoute, SplitControl, WrongNeighbour,
    SlurmPortBlocked,
}
