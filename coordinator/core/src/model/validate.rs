//! Checks that a record from a file meets the invariants that diagnosis relies on.

use anyhow::{Result, ensure};

use super::hosts::Contact;
use super::ids::{HostId, NetId};
use super::record::Record;

/// Twice what a check can have. Bounded because diagnosis visits every host on every network.
const NETWORKS: usize = 128;

impl Record {
    pub fn check(&self) -> Result<()> {
        ensure!(self.all_networks().count() <= NETWORKS, "it has over {NETWORKS} networks");
        let is_host = |host: &HostId| host.0 < self.hosts.len();
        let is_ordered =
            |hosts: &[HostId]| hosts.is_sorted_by(|a, b| a < b) && hosts.iter().all(is_host);
        let is_path = |net: NetId, a: HostId, b: HostId| {
            self.networks.get(net).is_some_and(|network| {
                a != b && network.end(a).is_some() && network.end(b).is_some()
            })
        };
        let hosts = self.hosts.iter().all(|host| {
            let keeper =
                if let Contact::SameHost(keeper) = host.contact { Some(keeper) } else { None };
            let others = host
                .peer_pings
                .iter()
                .map(|it| it.witness)
                .chain(keeper)
                .chain(host.agent.as_ref().and_then(|agent| agent.via));
            others.into_iter().all(|other| is_host(&other))
        });
        let networks = self.all_networks().all(|network| {
            !network.ends.is_empty()
                && is_ordered(&network.hosts().collect::<Vec<_>>())
                && network.controller.iter().all(|end| is_host(&end.host))
        });
        let bursts = self.bursts.iter().all(|burst| {
            let mut others =
                burst.targets.iter().chain(burst.strangers.iter().map(|(host, _)| host));
            !burst.targets.is_empty()
                && others.all(|to| is_path(burst.net, burst.from, *to))
                && burst.missed.iter().all(|frame| *frame < burst.targets.len())
        });
        let is_on = |net: NetId, host| {
            self.all_networks().nth(net.0).is_some_and(|it| it.end(host).is_some())
        };
        let is_on_rail = |net: NetId, a: HostId, b: HostId| {
            a != b && self.rail(net).is_some_and(|it| it.end(a).and(it.end(b)).is_some())
        };
        let rdma = self.rdma.rails.is_sorted_by(|a, b| a.net < b.net)
            && self.rdma.rails.iter().all(|rail| {
                !rail.ends.is_empty()
                    && is_ordered(&rail.hosts().collect::<Vec<_>>())
                    && rail.hosts().all(|host| is_on(rail.net, host))
            })
            && self.rdma.batches.iter().all(|it| is_on_rail(it.net, it.from, it.to))
            && self.rdma.writes.iter().all(|it| is_on_rail(it.net, it.from, it.to))
            && self.rdma.unchecked.iter().all(is_host)
            && self.rdma.cables.iter().all(|it| is_host(&it.host));
        let parts = [
            ("hosts", hosts && self.controller.iter().all(is_host)),
            ("networks", networks),
            (
                "switches",
                self.switches
                    .iter()
                    .all(|switch| !switch.members.is_empty() && is_ordered(&switch.members)),
            ),
            ("left_out", self.left_out.iter().all(|it| it.hosts.iter().all(is_host))),
            ("samples", self.samples.iter().all(|it| is_path(it.net, it.from, it.to))),
            ("pings", self.pings.iter().all(|it| is_path(it.net, it.from, it.to))),
            (
                "wrong_entries",
                self.wrong_entries.iter().all(|it| is_path(it.net, it.host, it.peer)),
            ),
            ("messages", self.messages.iter().all(|it| is_path(it.net, it.from, it.to))),
            ("bursts", bursts),
            ("rdma", rdma),
            (
                "transfers",
                self.transfers.iter().all(|it| is_on(it.net, it.from) && is_on(it.net, it.to)),
            ),
            ("ramps", self.ramps.iter().all(|it| is_path(it.net, it.from, it.to))),
            (
                "tries",
                self.tries
                    .iter()
                    .all(|it| is_host(&it.path.from) && it.path.to.host().iter().all(is_host)),
            ),
            ("routes", self.routes.iter().all(|it| is_path(it.net, it.host, it.peer))),
            ("port_loads", self.port_loads.iter().all(|it| is_on(it.net, it.host))),
            ("arp_requests", self.arp_requests.iter().all(|it| is_path(it.net, it.from, it.to))),
            (
                "shut_ports",
                self.shut_ports
                    .iter()
                    .all(|(net, host)| self.networks.get(*net).is_some() && is_on(*net, *host)),
            ),
            ("services", self.services.iter().all(|it| is_host(&it.host))),
            ("name_lookups", self.name_lookups.iter().all(|it| is_host(&it.by) && is_host(&it.of))),
            ("rechecks", self.rechecks.iter().all(|it| is_host(&it.host))),
            ("lookups", self.lookups.iter().all(|it| is_host(&it.by) && is_host(&it.of))),
        ];
        for (part, holds) in parts {
            ensure!(holds, "`{part}` refers to a host or network that is not there");
        }
        Ok(())
    }
}
