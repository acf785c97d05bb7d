//! What can be wrong with a cluster, and where each thing can happen.

use netcheck_proto::hostlist;

use super::cluster::Cluster;
use super::timing::{Moment, Timing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub what: What,
    pub place: Place,
    /// `None` for a fault of the whole host.
    pub net: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Host(usize),
    /// The uplink of this leaf.
    Uplink(usize),
    Pair(usize, usize),
    EveryPort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum What {
    NodeDown,
    AgentDown,
    Unplugged,
    /// A leaf has no power, so its hosts have no carrier. Its place is the leaf's uplink.
    SwitchOff,
    /// A rack's hosts and leaves have no power.
    RackOff,
    /// Another job's traffic overflows the queue of a sound port.
    BusyPort {
        percent: u32,
    },
    /// Nothing passes, although there is a carrier.
    BlackHole,
    /// Nothing passes from the pair's first host to its second.
    OneWay,
    Loss {
        percent: u32,
        inbound: bool,
        outbound: bool,
    },
    /// Loss below 3%.
    SlightLoss {
        per_mille: u32,
        inbound: bool,
        outbound: bool,
    },
    /// Loss in each direction, in runs of `burst` packets on average.
    BurstyLoss {
        per_mille: u32,
        burst: u32,
    },
    Unsteady {
        harm: Harm,
        timing: Timing,
    },
    /// The interface gets another address in its subnet, and its name keeps the old one.
    AddressChange {
        at: Moment,
    },
    DeadLagMember {
        of: u64,
    },
    MtuHole {
        passes: u16,
    },
    MtuSetting,
    Congestion {
        delay_ms: u32,
    },
    SlowHost {
        delay_ms: u32,
    },
    /// Only so many broadcasts pass at once.
    StormControl {
        allowance: usize,
    },
    Firewall,
    ProbePortFiltered,
    DuplicateAddress,
    ArpFlux,
    Netmask,
    MissingRoute,
    AbsentInterface,
    RenamedInterface,
    SlowerInterface,
    BondMemberDown,
    WrongNeighbour {
        peer: usize,
    },
    SmallNeighbourTable,
    FullConntrack,
    OwnNameOnLoopback,
    NameUnknown,
    StaleHostsFile {
        peer: usize,
    },
    ClockSkew {
        seconds: i64,
    },
    RdmaDown,
    RdmaSlower,
    RdmaPartition,
    RdmaErrors,
    /// This fault and `RdmaLoss` leave IP traffic alone.
    RdmaBlocked,
    RdmaLoss {
        percent: u32,
    },
    /// The link carries this share of its rate. Used only with a check that measures bandwidth.
    Throttled {
        percent: u32,
    },
    /// This fault and the next two are in a GPU node's adapters.
    MissingAdapter,
    NarrowPcie,
    OtherFirmware,
}

/// What an unsteady fault does while it is there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Unplugged,
    BlackHole,
    /// Loss in each direction.
    Loss {
        percent: u32,
    },
}

impl Fault {
    pub fn host(&self) -> Option<usize> {
        if let Place::Host(host) = self.place { Some(host) } else { None }
    }

    /// The hosts that the fault lies in or cuts off.
    pub fn hosts(&self, cluster: &Cluster) -> std::ops::Range<usize> {
        match self.place {
            Place::Host(host) => host..host + 1,
            Place::Uplink(leaf) => cluster.members(leaf),
            Place::Pair(..) | Place::EveryPort => 0..0,
        }
    }

    /// When the fault comes and goes. `None` for a steady fault.
    pub fn timing(&self) -> Option<Timing> {
        match self.what {
            What::Unsteady { timing, .. } => Some(timing),
            What::AddressChange { at } => Some(Timing::Starts { at }),
            _ => None,
        }
    }

    /// The steady fault that does to traffic what this one does while it is there.
    pub fn at_worst(&self) -> Self {
        let what = match self.what {
            What::Unsteady { harm: Harm::Unplugged, .. } => What::Unplugged,
            What::Unsteady { harm: Harm::BlackHole, .. } | What::AddressChange { .. } => {
                What::BlackHole
            }
            What::Unsteady { harm: Harm::Loss { percent }, .. } => {
                What::Loss { percent, inbound: true, outbound: true }
            }
            steady => steady,
        };
        Self { what, ..*self }
    }

    /// The fault's random loss while it is active, inbound and outbound.
    pub fn loss_per_mille(&self) -> [u32; 2] {
        let (per_mille, directions) = match self.at_worst().what {
            What::Loss { percent, inbound, outbound } => (10 * percent, [inbound, outbound]),
            What::SlightLoss { per_mille, inbound, outbound } => (per_mille, [inbound, outbound]),
            What::BurstyLoss { per_mille, .. } => (per_mille, [true, true]),
            What::BusyPort { percent } => (10 * percent, [true, false]),
            _ => (0, [false, false]),
        };
        directions.map(|loses| if loses { per_mille } else { 0 })
    }

    /// Whether the fault stops all traffic through its place, all the time.
    pub fn severs(&self) -> bool {
        use What::*;
        matches!(
            self.what,
            NodeDown | Unplugged | BlackHole | AbsentInterface | RdmaDown | RdmaPartition
        ) || self.cuts_power()
    }

    pub fn cuts_power(&self) -> bool {
        matches!(self.what, What::SwitchOff | What::RackOff)
    }

    /// The fault's kind and its sort of place, without the particulars.
    pub fn label(&self) -> String {
        let (adjective, what) = match self.what {
            What::Unsteady { harm, .. } => ("Unsteady", format!("{harm:?}")),
            what => ("", format!("{what:?}")),
        };
        let place = match self.place {
            Place::Uplink(_) => ", uplink",
            Place::Pair(..) => ", pair",
            Place::Host(_) | Place::EveryPort => "",
        };
        format!("{adjective}{}{place}", what.split(' ').next().unwrap_or_default())
    }

    /// The fault in full, with the names that a report uses.
    pub fn describe(&self, cluster: &Cluster) -> String {
        let what = match (self.what, self.timing()) {
            (What::Unsteady { harm, timing }, _) => format!("{harm:?} {timing:?}"),
            (_, Some(timing)) => format!("{} {timing:?}", self.label()),
            (what, None) => format!("{what:?}"),
        };
        let place = match self.place {
            Place::Host(host) => format!("{} of leaf{}", cluster.name(host), cluster.leaf(host)),
            Place::Uplink(leaf) => {
                let names: Vec<_> = cluster.members(leaf).map(|host| cluster.name(host)).collect();
                format!("the uplink of leaf{leaf} ({})", hostlist::fold(&names))
            }
            Place::Pair(a, b) => format!("{} to {}", cluster.name(a), cluster.name(b)),
            Place::EveryPort => "every port".into(),
        };
        let net = self.net.map(|net| format!(", network {net}")).unwrap_or_default();
        format!("{what} at {place}{net}")
    }
}
