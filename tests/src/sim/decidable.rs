//! Where no evidence could name the cause. These rules see the cluster and its faults, never a report.

use netcheck_coordinator::plan::sweep::ALL_PAIRS_NODES;

use super::cluster::LEAVES_PER_SPINE;
use super::faults::{Fault, Place, What};
use super::world::World;

impl World {
    /// The first rule by which one of the faults cannot be decided.
    pub fn undecidable(&self) -> Option<&'static str> {
        self.faults.iter().find_map(|fault| self.doubt(fault))
    }

    fn doubt(&self, fault: &Fault) -> Option<&'static str> {
        let (cluster, net) = (&self.cluster, fault.net.unwrap_or(0));
        let hosts = cluster.nets[net].hosts;
        let sound: Vec<usize> = (0..hosts).filter(|host| self.is_sound(*host, net)).collect();
        let is_about_a_pair = matches!(fault.place, Place::Pair(..))
            || matches!(fault.what, What::WrongNeighbour { .. });
        if sound.len() < 2 {
            return Some("fewer than two sound witnesses");
        } else if self.faults.iter().any(|other| other != fault && self.hides(other, fault)) {
            return Some("one fault cuts off the place of another");
        } else if is_about_a_pair && self.is_sampled() {
            return Some("a fault of one pair, where pairs are sampled");
        } else if fault.what == What::AbsentInterface && 4 * sound.len() <= 3 * cluster.hosts {
            return Some("a missing interface that no more than three quarters have");
        }
        match fault.place {
            Place::Uplink(leaf) => {
                let inside = cluster.members(leaf).filter(|host| self.is_whole(*host, net)).count();
                let is_alone_beside_a_spine =
                    leaf == LEAVES_PER_SPINE && leaf == cluster.leaf(hosts - 1);
                let is_untestable = |host| {
                    let stops_probes = |it: &Fault| {
                        it.severs() && self.touches(it, net) || self.is_out_of_reach(it)
                    };
                    !self.runs_agent(host) || self.faults_of(host).any(stops_probes)
                };
                if cluster.leaf(sound[0]) == cluster.leaf(sound[sound.len() - 1]) {
                    Some("an uplink with fewer than two sound leaves to compare")
                } else if cluster.has_topology && is_alone_beside_a_spine {
                    Some("an uplink that faces one spine, whose own looks the same")
                } else if !cluster.has_topology && cluster.members(leaf).any(is_untestable) {
                    Some("a rack with a host that cannot be probed, and no topology to place it")
                } else if inside < 2 {
                    Some("an uplink with fewer than two sound hosts behind it")
                } else if !cluster.has_topology && self.is_out_of_reach(fault) {
                    Some("a rack out of all reach, with no topology to name it")
                } else {
                    None
                }
            }
            Place::Host(host) if spoils_traffic(fault) => {
                let has_mate =
                    cluster.members(cluster.leaf(host)).any(|mate| self.is_whole(mate, net));
                (!has_mate).then_some("no sound leaf-mate to tell a port from its uplink")
            }
            _ => None,
        }
    }

    /// Neither the host nor its port on `net` has a fault.
    fn is_whole(&self, host: usize, net: usize) -> bool {
        !self.faults_of(host).any(|fault| self.touches(fault, net))
    }

    /// Nor has its uplink, and the coordinator can reach it.
    fn is_sound(&self, host: usize, net: usize) -> bool {
        !self.faults.iter().any(|fault| {
            fault.hosts(&self.cluster).contains(&host)
                && (self.touches(fault, net) || self.is_out_of_reach(fault))
        })
    }

    /// It severs the network that names point to, and no other leads to its hosts from a peer on their link.
    pub fn is_out_of_reach(&self, fault: &Fault) -> bool {
        let (cluster, hosts) = (&self.cluster, fault.hosts(&self.cluster));
        let leads_there = |net: usize| {
            let is_way_in = |peer: usize| {
                !hosts.contains(&peer)
                    && self.runs_agent(peer)
                    && self.round_trip(net, peer, hosts.start).is_some()
            };
            cluster.link(hosts.start, net).any(is_way_in)
        };
        !hosts.is_empty()
            && fault.severs()
            && self.touches(fault, 0)
            && !(1..cluster.nets.len()).any(leads_there)
    }

    /// `cover` takes away the agent, or the path, by which `fault` would show.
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

    /// All pairs would be too many, or would take over half of some neighbour table's room.
    fn is_sampled(&self) -> bool {
        let is_short =
            |host| self.cluster.neighbours(host) > self.neighbour_table(host).room() as usize / 2;
        self.cluster.hosts > ALL_PAIRS_NODES || (0..self.cluster.hosts).any(is_short)
    }
}

/// It shows in the traffic alone, and not in what the host says of itself.
fn spoils_traffic(fault: &Fault) -> bool {
    use What::*;
    matches!(fault.what, BlackHole | Loss { .. } | MtuHole { .. } | Congestion { .. })
}
