//! What can be wrong with a cluster, and where each thing can happen.

use fastrand::Rng;

use super::cluster::{Cluster, Medium, Subnets};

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
    /// That of a leaf.
    Uplink(usize),
    Pair(usize, usize),
    EveryPort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum What {
    NodeDown,
    AgentDown,
    Unplugged,
    /// Nothing passes, although there is a carrier.
    BlackHole,
    /// Nothing passes from the pair's first host to its second.
    OneWay,
    Loss {
        percent: u32,
        inbound: bool,
        outbound: bool,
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
}

impl Fault {
    /// Up to three faults. Each kind is as likely as any other that the cluster can have.
    pub fn draw_some(cluster: &Cluster, rng: &mut Rng) -> Vec<Self> {
        let wanted = [0, 0, 1, 1, 1, 1, 1, 2, 2, 3][rng.usize(..10)];
        let mut faults = Vec::<Self>::new();
        for _ in 0..100 {
            if faults.len() == wanted {
                break;
            }
            let fault = Self::draw(cluster, rng);
            if fault.fits(cluster) && faults.iter().all(|other| other.place != fault.place) {
                faults.push(fault);
            }
        }
        faults
    }

    fn draw(cluster: &Cluster, rng: &mut Rng) -> Self {
        use What::*;
        let net = cluster.nets[rng.usize(..cluster.nets.len())].fabric;
        let hosts = cluster.nets[net].hosts;
        let host = rng.usize(..hosts);
        let peer = (host + rng.usize(1..hosts)) % hosts;
        let (port, uplink) = (Place::Host(host), Place::Uplink(cluster.leaf(host)));
        let (inbound, outbound) = [(true, true), (true, false), (false, true)][rng.usize(..3)];
        let loss = Loss { percent: rng.u32(3..=30), inbound, outbound };
        let hole = MtuHole { passes: rng.u16(1280..cluster.nets[net].mtu) };
        let congestion = Congestion { delay_ms: rng.u32(10..=100) };
        let allowance = rng.usize(2..=(cluster.link(0, net).len() / 2).clamp(2, 100));
        let at = |what, place| Self { what, place, net: Some(net) };
        let of_host = |what| Self { what, place: port, net: None };
        let kinds = [
            of_host(NodeDown),
            of_host(AgentDown),
            at(Unplugged, port),
            at(BlackHole, port),
            at(BlackHole, uplink),
            at(BlackHole, Place::Pair(host, peer)),
            at(OneWay, Place::Pair(host, peer)),
            at(loss, port),
            at(loss, uplink),
            at(DeadLagMember { of: rng.u64(2..=8) }, uplink),
            at(hole, port),
            at(hole, uplink),
            at(MtuSetting, port),
            at(congestion, port),
            at(congestion, uplink),
            of_host(SlowHost { delay_ms: rng.u32(25..=150) }),
            at(StormControl { allowance }, Place::EveryPort),
            of_host(Firewall),
            of_host(ProbePortFiltered),
            at(DuplicateAddress, port),
            at(ArpFlux, port),
            at(Netmask, port),
            at(MissingRoute, port),
            at(AbsentInterface, port),
            at(RenamedInterface, port),
            at(SlowerInterface, port),
            at(BondMemberDown, port),
            at(WrongNeighbour { peer }, port),
            of_host(SmallNeighbourTable),
            of_host(FullConntrack),
            of_host(OwnNameOnLoopback),
            of_host(NameUnknown),
            of_host(StaleHostsFile { peer }),
            of_host(ClockSkew { seconds: rng.i64(200..5000) * [-1, 1][rng.usize(..2)] }),
            at(RdmaDown, port),
            at(RdmaSlower, port),
            at(RdmaPartition, port),
            at(RdmaErrors, port),
        ];
        kinds[rng.usize(..kinds.len())]
    }

    /// The cluster has the part that would be broken.
    fn fits(&self, cluster: &Cluster) -> bool {
        use What::*;
        let (id, host) = (self.net.unwrap_or(0), self.host().unwrap_or(0));
        let net = cluster.nets[id];
        let is_infiniband = net.medium == Medium::Infiniband;
        let has_uplinks = cluster.leaf(net.hosts - 1) > 0;
        match self.what {
            _ if matches!(self.place, Place::Uplink(_)) => has_uplinks,
            RdmaDown | RdmaSlower | RdmaPartition | RdmaErrors => is_infiniband,
            // On InfiniBand the first two are `RdmaDown` and `RdmaSlower`.
            Unplugged | SlowerInterface | DuplicateAddress => !is_infiniband,
            StormControl { .. } => !is_infiniband && cluster.link(0, id).len() >= 8,
            ArpFlux => !is_infiniband && net.subnets == Subnets::Shared,
            Netmask => net.subnets == Subnets::Flat,
            MissingRoute => net.subnets == Subnets::PerRack && has_uplinks,
            AbsentInterface => id > 0,
            BondMemberDown => net.medium == Medium::Bond,
            WrongNeighbour { peer } => cluster.link(host, id).contains(&peer),
            SmallNeighbourTable => cluster.neighbours(host) >= 4,
            _ => true,
        }
    }

    pub fn host(&self) -> Option<usize> {
        if let Place::Host(host) = self.place { Some(host) } else { None }
    }

    /// The hosts that it lies in or cuts off.
    pub fn hosts(&self, cluster: &Cluster) -> std::ops::Range<usize> {
        match self.place {
            Place::Host(host) => host..host + 1,
            Place::Uplink(leaf) => cluster.members(leaf),
            Place::Pair(..) | Place::EveryPort => 0..0,
        }
    }

    /// Nothing at all passes its place.
    pub fn severs(&self) -> bool {
        use What::*;
        matches!(
            self.what,
            NodeDown | Unplugged | BlackHole | AbsentInterface | RdmaDown | RdmaPartition
        )
    }

    /// Its kind and the sort of place, without the particulars.
    pub fn label(&self) -> String {
        let what = format!("{:?}", self.what);
        let place = match self.place {
            Place::Uplink(_) => ", uplink",
            Place::Pair(..) => ", pair",
            Place::Host(_) | Place::EveryPort => "",
        };
        format!("{}{place}", what.split(' ').next().unwrap_or_default())
    }
}
