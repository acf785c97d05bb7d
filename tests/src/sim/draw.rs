//! Draws a cluster and its faults from a seed.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::cluster::{Cluster, LastLeaf, Medium, Net, Subnets};
use super::faults::{Fault, Harm, Place, What};
use super::site::Arp;
use super::timing::{MILLISECOND, Moment, Timing};
use super::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sizes {
    All,
    /// At most 16 hosts and 3 networks, with more faults, and more of them in the traffic.
    Small,
}

impl World {
    pub fn draw(seed: u64, sizes: Sizes) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut world = Self { cluster: Cluster::draw(sizes, &mut rng), faults: Vec::new() };
        let counts = match sizes {
            Sizes::All => [0, 0, 1, 1, 1, 1, 1, 2, 2, 3],
            Sizes::Small => [0, 1, 1, 1, 1, 1, 2, 2, 2, 3],
        };
        for _ in 0..pick(&counts, &mut rng) {
            world.add_fault(sizes, &mut rng, |_| true);
        }
        if one_in(5, &mut rng) {
            world.shrink_job(&mut rng);
        }
        world
    }

    /// Makes the job a few hosts. It holds one of each fault's, if the fault has any.
    pub fn shrink_job(&mut self, rng: &mut Rng) {
        let hosts = self.cluster.hosts;
        let hit = self
            .faults
            .iter()
            .map(|fault| fault.hosts(&self.cluster))
            .filter(|it| !it.is_empty() && it.end <= hosts);
        let mut chosen: BTreeSet<usize> = hit.map(|it| rng.usize(it)).collect();
        let size = rng.usize(2..=hosts.min(6));
        while chosen.len() < size {
            chosen.insert(rng.usize(..hosts));
        }
        self.cluster.job_hosts = chosen;
    }

    /// Adds a fault that is `wanted`, in a new place, if the cluster can have one.
    pub fn add_fault(&mut self, sizes: Sizes, rng: &mut Rng, wanted: impl Fn(&Fault) -> bool) {
        for _ in 0..100 {
            let fault = Fault::draw(&self.cluster, sizes, rng);
            let is_new = self.faults.iter().all(|other| other.place != fault.place);
            if is_new && fault.fits(&self.cluster) && wanted(&fault) {
                return self.faults.push(fault);
            }
        }
    }
}

impl Cluster {
    fn draw(sizes: Sizes, rng: &mut Rng) -> Self {
        let (hosts, per_leaf) = match rng.u32(..200) {
            _ if sizes == Sizes::Small => (rng.usize(2..=16), rng.usize(2..=5)),
            0..16 => (rng.usize(2..=5), rng.usize(2..=8)),
            16..120 => (rng.usize(6..=32), rng.usize(2..=8)),
            120..180 => (rng.usize(33..=96), rng.usize(4..=24)),
            180..192 => (rng.usize(97..=256), rng.usize(8..=32)),
            192..198 => (rng.usize(257..=1023), rng.usize(16..=48)),
            _ => (1024, 32),
        };
        let is_dual_stack = one_in(5, rng);
        let networks = match sizes {
            Sizes::All => pick(&[1, 1, 2, 2, 2, 2, 3, 3, 4, rng.usize(5..=8)], rng),
            Sizes::Small => pick(&[1, 1, 2, 2, 3 - usize::from(is_dual_stack)], rng),
        };
        let has_two_racks = (4..=96).contains(&hosts) && one_in(8, rng);
        let mut cluster = Self {
            per_leaf: if has_two_racks { hosts.div_ceil(2) } else { per_leaf },
            has_topology: rng.u32(..10) < 7,
            has_controller: rng.bool(),
            head_is_on_all_networks: rng.bool(),
            shares_hosts: hosts <= 96 && one_in(12, rng),
            has_docker: one_in(5, rng),
            has_second_addresses: one_in(8, rng),
            has_warm_caches: one_in(4, rng),
            ..Self::plain(hosts, networks)
        };
        if hosts >= 3 && !has_two_racks && one_in(5, rng) {
            cluster.last_leaf = LastLeaf::OneHost;
        }
        cluster.table_size *= pick(&[1, 4], rng);
        cluster.draw_networks(rng);
        if is_dual_stack {
            cluster.nets.push(Net { medium: Medium::Ipv6, ..cluster.nets[0] });
        }
        cluster.without_raw_sockets = match rng.u32(..10) {
            0 => (0..=hosts).collect(),
            1 => (0..=hosts).filter(|_| one_in(3, rng)).collect(),
            _ => Default::default(),
        };
        if one_in(4, rng) {
            cluster.order = shuffled(hosts, rng);
        }
        if one_in(8, rng) {
            cluster.name_numbers = shuffled(hosts, rng);
        }
        if cluster.has_topology && one_in(6, rng) {
            cluster.misplace_hosts(rng);
        }
        cluster.draw_site(rng);
        cluster
    }

    /// The first network carries the names; the others are alike, as rails are.
    fn draw_networks(&mut self, rng: &mut Rng) {
        use Medium::*;
        use Subnets::*;
        self.nets[0].medium = pick(&[Ethernet, Ethernet, Bond], rng);
        self.nets[0].subnets = pick(&[Flat, Flat, Flat, PerRack], rng);
        let rider = pick(&[None, None, None, None, Some(Vlan), Some(SecondSubnet)], rng);
        let rails = self.nets.len().saturating_sub(1 + usize::from(rider.is_some()));
        let medium = pick(&[Ethernet, Infiniband], rng);
        let subnets = match rng.u32(..4) {
            0 if medium == Ethernet => PerRack,
            1 | 2 if rails >= 2 => Shared,
            _ => Flat,
        };
        // Lacking a network that over three quarters of the nodes have is a fault.
        let some = self.members(self.leaves() / 2).start;
        let is_partial = some > 0 && one_in(6, rng) && 4 * some <= 3 * self.hosts;
        let hosts = if is_partial { some } else { self.hosts };
        let mtu = if medium == Infiniband { 2044 } else { pick(&[1500, 9000], rng) };
        for (fabric, net) in self.nets.iter_mut().enumerate().skip(1) {
            *net = match rider.filter(|_| fabric > rails) {
                Some(medium) => Net { medium, fabric: 0, ..*net },
                None => Net { medium, subnets, fabric, hosts, mtu },
            };
        }
    }

    /// Lists some hosts under a wrong leaf. A host that is alone under its leaf is never given
    /// leaf-mates, because a fault of its uplink would then look like one of its port.
    fn misplace_hosts(&mut self, rng: &mut Rng) {
        for _ in 0..rng.usize(1..=(self.hosts / 6).clamp(1, 3)) {
            let (host, listed) = (rng.usize(..self.hosts), rng.usize(..self.leaves()));
            let leaves = [self.leaf(host), listed];
            if leaves[0] != listed && leaves.iter().all(|leaf| self.members(*leaf).len() > 1) {
                self.misplaced.insert(host, listed);
            }
        }
    }

    /// About how long a healthy check takes to sweep the pairs or, half the time, to finish.
    fn draw_span(&self, rng: &mut Rng) -> Moment {
        let peers = (self.hosts.min(128) * self.nets.len()) as Moment;
        (8 * MILLISECOND + peers * MILLISECOND / 4) * pick(&[1, 3], rng)
    }
}

impl Fault {
    fn draw(cluster: &Cluster, sizes: Sizes, rng: &mut Rng) -> Self {
        use What::*;
        let net = pick(&cluster.nets, rng).fabric;
        let hosts = cluster.nets[net].hosts;
        // A lone host is where a port and an uplink are confused, so it gets more than its share.
        let is_lone = cluster.last_leaf != LastLeaf::Ordinary && one_in(4, rng);
        let host = if is_lone { hosts - 1 } else { rng.usize(..hosts) };
        let peer = (host + rng.usize(1..hosts)) % hosts;
        let (port, uplink) = (Place::Host(host), Place::Uplink(cluster.leaf(host)));
        let (inbound, outbound) = pick(&[(true, true), (true, false), (false, true)], rng);
        let loss = Loss { percent: rng.u32(3..=30), inbound, outbound };
        let slight = SlightLoss { per_mille: rng.u32(5..30), inbound, outbound };
        let bursty = BurstyLoss { per_mille: rng.u32(5..=200), burst: rng.u32(2..=12) };
        let hole = MtuHole { passes: rng.u16(1280..cluster.nets[net].mtu) };
        let congestion = Congestion { delay_ms: rng.u32(10..=100) };
        let allowance = rng.usize(2..=(cluster.link(0, net).len() / 2).clamp(2, 100));
        let span = cluster.draw_span(rng);
        let timing = Timing::draw(span, rng);
        let unsteady = |harm| Unsteady { harm, timing };
        let unsteady_loss = unsteady(Harm::Loss { percent: rng.u32(5..=50) });
        let at = |what, place| Self { what, place, net: Some(net) };
        let of_host = |what| Self { what, place: port, net: None };
        let in_traffic = [
            of_host(NodeDown),
            at(Unplugged, port),
            at(BlackHole, port),
            at(BlackHole, uplink),
            at(SwitchOff, uplink),
            Self { what: RackOff, place: uplink, net: None },
            at(BusyPort { percent: rng.u32(5..=30) }, port),
            Self { what: loss, place: Place::Host(cluster.head()), net: Some(0) },
            at(BlackHole, Place::Pair(host, peer)),
            at(OneWay, Place::Pair(host, peer)),
            at(loss, port),
            at(loss, uplink),
            at(slight, port),
            at(slight, uplink),
            at(SlightLoss { per_mille: 20, inbound, outbound: !inbound }, port),
            at(bursty, port),
            at(bursty, uplink),
            at(DeadLagMember { of: rng.u64(2..=8) }, uplink),
            at(hole, port),
            at(hole, uplink),
            at(congestion, port),
            at(congestion, uplink),
            at(unsteady(Harm::Unplugged), port),
            at(unsteady(Harm::BlackHole), port),
            at(unsteady(Harm::BlackHole), uplink),
            at(unsteady_loss, port),
            at(unsteady_loss, uplink),
            at(AddressChange { at: rng.i64(MILLISECOND..span) }, port),
        ];
        let others = [
            of_host(AgentDown),
            at(MtuSetting, port),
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
            of_host(ClockSkew { seconds: rng.i64(200..5000) * pick(&[-1, 1], rng) }),
            at(RdmaDown, port),
            at(RdmaSlower, port),
            at(RdmaPartition, port),
            at(RdmaErrors, port),
            at(RdmaBlocked, port),
            at(RdmaBlocked, uplink),
            at(RdmaLoss { percent: rng.u32(5..=20) }, port),
            of_host(MissingAdapter),
            of_host(NarrowPcie),
            of_host(OtherFirmware),
        ];
        let is_other = one_in(if sizes == Sizes::Small { 4 } else { 2 }, rng);
        if is_other { pick(&others, rng) } else { pick(&in_traffic, rng) }
    }

    /// Whether the cluster has the part that this fault would break.
    fn fits(&self, cluster: &Cluster) -> bool {
        use What::*;
        let (id, host) = (self.net.unwrap_or(0), self.host().unwrap_or(0));
        let net = cluster.nets[id];
        let is_infiniband = net.medium == Medium::Infiniband;
        let has_uplinks = cluster.leaf(net.hosts - 1) > 0;
        match self.at_worst().what {
            _ if host == cluster.head() => cluster.has_controller,
            // A cloud gives a host its address, and tells Slurm of a new one.
            _ if matches!(self.what, AddressChange { .. }) && cluster.site.arp == Arp::Proxied => {
                false
            }
            RdmaBlocked | RdmaLoss { .. } if !is_infiniband => false,
            _ if matches!(self.place, Place::Uplink(_)) => has_uplinks,
            RdmaDown | RdmaSlower | RdmaPartition | RdmaErrors => is_infiniband,
            MissingAdapter | NarrowPcie | OtherFirmware => cluster.is_gpu_node(host),
            // These faults need hosts to hear each other's ARP requests, and here they do not.
            StormControl { .. } | DuplicateAddress | ArpFlux
                if cluster.site.arp != Arp::Plain || net.subnets == Subnets::PerHost =>
            {
                false
            }
            SmallNeighbourTable if cluster.site.arp == Arp::Static => false,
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
}

pub fn shuffled(hosts: usize, rng: &mut Rng) -> Vec<usize> {
    let mut order: Vec<_> = (0..hosts).collect();
    rng.shuffle(&mut order);
    order
}

pub(super) fn pick<T: Copy>(choices: &[T], rng: &mut Rng) -> T {
    choices[rng.usize(..choices.len())]
}

pub(super) fn one_in(chances: u32, rng: &mut Rng) -> bool {
    rng.u32(..chances) == 0
}
