//! Rules for when no evidence could name a fault's cause. They see the cluster and its faults,
//! never a report.

use netcheck_check::job::ALL_PAIRS_NODES;

use super::cluster::LEAVES_PER_SPINE;
use super::faults::{Fault, Place, What};
use super::timing::Timing;
use super::world::World;
use crate::sim::cluster::Medium;

impl World {
    /// The first rule by which one of the faults cannot be decided.
    pub fn undecidable(&self) -> Option<&'static str> {
        // A fault that starts during the check and stays hides as much as a steady one.
        let world = self.steadied(|fault| matches!(fault.timing(), Some(Timing::Starts { .. })));
        world.faults.iter().find_map(|fault| world.doubt(fault))
    }

    /// The same for exactness. A part of a cluster borrows witnesses only for a failure.
    pub fn inexact(&self) -> Option<&'static str> {
        let is_part = !self.cluster.job_hosts.is_empty() && !self.faults.is_empty();
        self.undecidable().or(is_part.then_some("a job that is a small part of the cluster"))
    }

    fn doubt(&self, fault: &Fault) -> Option<&'static str> {
        let (cluster, net) = (&self.cluster, fault.net.unwrap_or(0));
        if fault.host() == Some(cluster.head()) {
            return Some("a fault of the controller, which is only a witness");
        }
        let hosts = cluster.nets[net].hosts;
        let is_cut_from_it = |peer: &usize| {
            let joins = |a, b| fault.host() == Some(a) && *peer == b;
            self.faults.iter().any(|other| {
                self.touches(other, net)
                    && matches!(other.place, Place::Pair(a, b) if joins(a, b) || joins(b, a))
            })
        };
        let sound = (0..hosts).filter(|host| self.is_sound(*host, net) && !is_cut_from_it(host));
        let sound: Vec<usize> = sound.collect();
        // The controller is in no node's hardware class, so it can only witness traffic.
        let controller_helps = spoils_traffic(fault) && self.controller_sees(fault);
        let is_about_a_pair = matches!(fault.place, Place::Pair(..))
            || matches!(fault.what, What::WrongNeighbour { .. });
        if sound.len() + usize::from(controller_helps) < 2 {
            return Some("fewer than two sound witnesses");
        } else if self.faults.iter().any(|other| other != fault && self.hides(other, fault)) {
            return Some("one fault cuts off the place of another");
        } else if is_about_a_pair && self.is_sampled() {
            return Some("a fault of one pair, where pairs are sampled");
        } else if self.lacks_class_peers(fault, &sound) {
            return Some("a difference from fewer than two nodes of its class");
        } else if fault.what == What::AbsentInterface
            && cluster.site.gpu_nodes.is_none()
            && 4 * sound.len() <= 3 * cluster.hosts
        {
            return Some("a missing interface that no more than three quarters have");
        }
        match fault.place {
            Place::Uplink(leaf) => self.doubt_about_uplink(fault, leaf, &sound),
            Place::Host(host) => self.doubt_about_host(fault, host),
            _ => None,
        }
    }

    /// Whether the controller can witness the fault. It takes no part in the RDMA probe.
    fn controller_sees(&self, fault: &Fault) -> bool {
        self.cluster.has_witness_above_the_leaves(fault.net.unwrap_or(0))
            && !matches!(fault.what, What::RdmaBlocked | What::RdmaLoss { .. })
    }

    /// Whether the fault shows only by comparison within a hardware class, and fewer than two nodes
    /// of that class are sound.
    fn lacks_class_peers(&self, fault: &Fault, sound: &[usize]) -> bool {
        use What::*;
        let is_a_difference = matches!(
            fault.what,
            AbsentInterface
                | RenamedInterface
                | SlowerInterface
                | RdmaSlower
                | MissingAdapter
                | NarrowPcie
                | OtherFirmware
        );
        let class_of =
            fault.host().filter(|_| is_a_difference).map(|host| self.cluster.class_of(host));
        class_of
            .is_some_and(|class_of| sound.iter().filter(|host| class_of.contains(host)).count() < 2)
    }

    fn doubt_about_uplink(
        &self,
        fault: &Fault,
        leaf: usize,
        sound: &[usize],
    ) -> Option<&'static str> {
        let (cluster, net) = (&self.cluster, fault.net.unwrap_or(0));
        let inside = cluster.members(leaf).filter(|host| self.is_whole(*host, net)).count();
        let is_alone_beside_a_spine =
            leaf == LEAVES_PER_SPINE && leaf == cluster.leaf(cluster.nets[net].hosts - 1);
        let has_one_side = cluster.leaf(sound[0]) == cluster.leaf(sound[sound.len() - 1]);
        let lacks_controller = !self.controller_sees(fault);
        let is_unlisted = !cluster.is_listed_truly(leaf);
        if fault.cuts_power() && is_unlisted {
            Some("a leaf without power, and no true topology to name it")
        } else if lacks_controller && has_one_side {
            Some("an uplink with one sound leaf to compare, and no controller")
        } else if lacks_controller && cluster.has_topology && is_alone_beside_a_spine {
            Some("an uplink that faces one spine, and no controller")
        } else if is_unlisted && !cluster.members(leaf).all(|host| self.can_be_probed(host, net)) {
            Some("a rack with a host that cannot be probed, and no true topology to place it")
        } else if inside < 2 {
            Some("an uplink with fewer than two sound hosts behind it")
        } else if is_unlisted && self.is_out_of_reach(fault) {
            Some("a rack out of all reach, with no true topology to name it")
        } else {
            None
        }
    }

    fn doubt_about_host(&self, fault: &Fault, host: usize) -> Option<&'static str> {
        let (cluster, net) = (&self.cluster, fault.net.unwrap_or(0));
        let is_whole = |mate: usize| self.is_whole(mate, net);
        let has_mate = cluster.members(cluster.leaf(host)).any(is_whole)
            && cluster.listed_under(cluster.listed_leaf(host)).any(is_whole);
        // Without a topology, a host that is alone under its leaf looks like any other.
        let seems_ordinary =
            !cluster.has_topology && cluster.members(cluster.leaf(host)).len() == 1;
        let is_silent = self.is_out_of_reach(fault);
        let could_be_uplink = spoils_traffic(fault) || is_silent && self.hangs_on_one_uplink(host);
        let mut askers =
            cluster.link(host, net).filter(|peer| *peer != host && self.can_be_probed(*peer, net));
        let has_arp = askers.any(|peer| cluster.can_send_arp(peer, net));
        let is_confined = matches!(fault.what, What::Netmask | What::MissingRoute) && net == 0;
        let leads_in = |(net, peer): (usize, usize)| {
            cluster.carries_broadcasts()
                && peer != host
                && self.runs_agent(peer)
                && self.connects(net, peer, host)
        };
        let mut routes = (0..cluster.nets.len())
            .flat_map(|net| cluster.link(host, net).map(move |peer| (net, peer)));
        if is_confined && !routes.any(leads_in) {
            Some("a host whose routes lead to no peer, so that it cannot be asked for them")
        } else if could_be_uplink && !has_mate && !seems_ordinary {
            Some("no sound leaf-mate to tell a port from its uplink")
        } else if !has_arp && matches!(fault.what, What::DuplicateAddress | What::ArpFlux) {
            Some("a wrong answer to ARP, where no peer can send a request")
        } else {
            None
        }
    }

    /// A dead uplink alone would put the host out of all reach.
    fn hangs_on_one_uplink(&self, host: usize) -> bool {
        let place = Place::Uplink(self.cluster.leaf(host));
        let cut = Fault { what: What::BlackHole, place, net: Some(0) };
        Self { cluster: self.cluster.clone(), faults: vec![cut] }.is_out_of_reach(&cut)
    }

    /// No fault of its own keeps the host out of the probing of `net` for good.
    pub fn can_be_probed(&self, host: usize, net: usize) -> bool {
        let stops_probes = |fault: &Fault| {
            let stays = matches!(fault.timing(), Some(Timing::Starts { .. }));
            let fault = if stays { fault.at_worst() } else { *fault };
            fault.severs() && self.touches(&fault, net) || self.is_out_of_reach(&fault)
        };
        self.runs_agent(host) && !self.faults_of(host).any(stops_probes)
    }

    /// Neither the host nor its port on `net` has a fault.
    pub fn is_whole(&self, host: usize, net: usize) -> bool {
        !self.faults_of(host).any(|fault| self.touches(fault, net))
    }

    /// Whether the host, its port and its uplink have no fault, and the coordinator can reach it.
    fn is_sound(&self, host: usize, net: usize) -> bool {
        !self.faults.iter().any(|fault| {
            fault.hosts(&self.cluster).contains(&host)
                && (self.touches(fault, net) || self.is_out_of_reach(fault))
        })
    }

    /// Whether the fault cuts its hosts off the network that names point to, and no peer on their
    /// link can reach them over another network.
    pub fn is_out_of_reach(&self, fault: &Fault) -> bool {
        let (cluster, hosts) = (&self.cluster, fault.hosts(&self.cluster));
        let leads_there = |net: usize| {
            let leads_in = |peer: usize| {
                !hosts.contains(&peer)
                    && self.runs_agent(peer)
                    && self.connects(net, peer, hosts.start)
            };
            cluster.link(hosts.start, net).any(leads_in)
        };
        !hosts.is_empty()
            && fault.severs()
            && self.touches(fault, 0)
            && !(cluster.carries_broadcasts() && (1..cluster.nets.len()).any(leads_there))
    }

    /// Whether `cover` takes away the agent, or the path, by which `fault` would show.
    fn hides(&self, cover: &Fault, fault: &Fault) -> bool {
        let covered = cover.hosts(&self.cluster);
        let ends = match (fault.place, fault.what) {
            (Place::Pair(a, b), _) => [a, b],
            (Place::Host(host), What::WrongNeighbour { peer } | What::StaleHostsFile { peer }) => {
                [host, peer]
            }
            (Place::Host(host), _) => [host, host],
            _ => return false,
        };
        let inside = ends.map(|end| covered.contains(&end));
        let is_silenced = cover.what == What::AgentDown || self.is_out_of_reach(cover);
        let blocks = cover.severs() || matches!(cover.what, What::Netmask | What::MissingRoute);
        let is_cut = blocks && fault.net.is_some_and(|net| self.touches(cover, net));
        is_silenced && inside.contains(&true) || is_cut && inside[0] != inside[1]
    }

    /// Whether the check samples pairs: all would be too many, or would take over half of some
    /// neighbour table's room.
    fn is_sampled(&self) -> bool {
        let by_kernel = |net: usize| {
            self.cluster.nets[net].medium == Medium::Infiniband
                || (0..self.cluster.hosts).any(|host| !self.cluster.has_raw_sockets(host))
        };
        let is_short = |host| {
            (0..self.cluster.nets.len()).any(by_kernel)
                && self.cluster.neighbours(host) > self.neighbour_table(host).room() as usize / 2
        };
        self.cluster.hosts > ALL_PAIRS_NODES || (0..self.cluster.hosts).any(is_short)
    }
}

/// Whether the fault shows in the traffic alone, and not in the host's inventory.
fn spoils_traffic(fault: &Fault) -> bool {
    use What::*;
    matches!(
        fault.at_worst().what,
        BlackHole
            | DeadLagMember { .. }
            | MtuHole { .. }
            | Congestion { .. }
            | RdmaBlocked
            | RdmaLoss { .. }
    ) || fault.loss_per_mille() != [0, 0]
}
