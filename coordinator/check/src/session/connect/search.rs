//! Asks the agents that answered to look for those that did not.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::FutureExt;
use netcheck_core::model::{HostId, Layout, WitnessPing};
use netcheck_proto::calls::{Locate, Ping, PingResult, PingTarget, Source};
use netcheck_proto::{limits, transport};
use tokio::time::Instant;

use super::state::{Dialler, Event};
use crate::fleet::{Fleet, Link};
use crate::session::agents::millis;

const WITNESSES: usize = 3;
/// The hosts on its own link that one witness pings: its kernel asks for each once a second.
const ARP_PINGS: usize = 10;
/// "Where is" queries in a round, so that a mass outage causes no storm.
const QUERIES: usize = 64;
/// The most relayed paths that are tried to one host.
const PATHS_PER_HOST: usize = 8;
/// Several relays are tried: one may be at fault, or cross the same dead LAG member.
const PEERS_PER_ADDRESS: usize = 4;
const TUNNELS_PER_PEER: usize = transport::STREAMS as usize - 8;

impl<F: Fleet> Dialler<'_, F> {
    pub(super) fn send_out_searchers(&mut self) {
        let began = *self.search.began.get_or_insert_with(Instant::now);
        let round = self.search.rounds as usize;
        self.search.rounds += 1;
        let wait = (began + self.job.reply_timeout())
            .saturating_duration_since(Instant::now())
            .max(self.job.reply_timeout() / 4);

        let layout = Layout::of(self.record, None);
        let leaves = layout.by_leaf(self.record.hosts.keys());
        let places: HashMap<HostId, usize> = leaves.iter().flatten().copied().zip(0..).collect();
        let present: Vec<HostId> =
            leaves.iter().flatten().copied().filter(|host| self.links[*host].is_some()).collect();
        // Neighbours in rack order share a leaf and a subnet with the missing host, if anyone does.
        let near = |host: HostId, step: isize| {
            let place = present.partition_point(|other| places[other] < places[&host]);
            present[(place as isize + step).rem_euclid(present.len() as isize) as usize]
        };
        let sought = |host: &&HostId| self.job.needs(**host);
        let missing = layout.by_leaf(self.missing.iter().filter(sought).copied());

        let mut asks = BTreeMap::<HostId, Vec<HostId>>::new();
        for (turn, host) in missing.iter().flatten().copied().enumerate() {
            let known = &self.record.hosts[host];
            if known.address().is_none_or(|address| address.is_loopback())
                || known.answered_by.is_some()
            {
                continue;
            }
            let far = (present.len() / 2 + turn) as isize;
            // A live host may be behind a dead LAG member, which other peers' flows avoid.
            let is_alive = known.peer_pings.iter().any(|ping| ping.host_answered)
                && !self.search.closed.contains(&host);
            let most = if is_alive { WITNESSES * (round + 1) } else { WITNESSES };
            let steps = [-1, 0, far, 1, -2, 2, -3, far + 1, 3].into_iter();
            for (rank, witness) in steps.map(|step| near(host, step)).enumerate() {
                let (asked, load) = (
                    self.search.witnesses.entry(host).or_default(),
                    asks.entry(witness).or_default(),
                );
                // Always ask a neighbour: one that connected late may be the only peer on the
                // host's side of a cut.
                let is_neighbour = rank < 2;
                let agent = self.record.hosts[witness].agent.as_ref();
                let needs_arp = agent
                    .zip(known.address())
                    .is_some_and(|(it, address)| it.inventory.arp_link_to(address).is_some());
                let arp_load = self.search.arp_loads.entry(witness).or_default();
                let has_room =
                    load.len() < limits::PINGS_PER_CALL && (!needs_arp || *arp_load < ARP_PINGS);
                if (is_neighbour || asked.len() < most) && has_room && asked.insert(witness) {
                    load.push(host);
                    *arp_load += usize::from(needs_arp);
                }
            }
        }
        let mut queries = Vec::new();
        for hosts in
            missing.iter().flat_map(|leaf| leaf.chunks(limits::NAMES_PER_QUERY)).take(QUERIES / 2)
        {
            let (before, after) =
                (near(hosts[0], -1 - round as isize), near(hosts[hosts.len() - 1], round as isize));
            queries.push((before, hosts.to_vec()));
            queries.extend((after != before).then(|| (after, hosts.to_vec())));
        }
        for (witness, hosts) in asks.into_iter().filter(|(_, hosts)| !hosts.is_empty()) {
            self.ping(witness, hosts, wait);
        }
        for (searcher, hosts) in queries {
            if round == 0 {
                self.test_broadcasts(
                    searcher,
                    &hosts,
                    [-2, -1, 0, 1].map(|step| near(hosts[0], step)),
                    wait,
                );
            }
            self.locate(searcher, hosts, wait);
        }
    }

    fn ping(&mut self, witness: HostId, hosts: Vec<HostId>, wait: Duration) {
        let Some(link) = self.links[witness].clone() else { return };
        let (probe_port, control_port) = (self.job.probe_port, self.job.control_port);
        let targets = hosts.iter().filter_map(|host| self.record.hosts[*host].address());
        let targets = targets
            .map(|target| PingTarget { source: None, target, probe_port, control_port })
            .collect();
        let call = Ping {
            targets,
            wait_ms: millis(wait),
            slurmd_port: Some(self.job.policy.slurm.slurmd_port),
        };
        let pinging = async move {
            Event::Pinged(witness, hosts, link.call(&call).await.unwrap_or_default())
        };
        self.events.push(pinging.boxed_local());
    }

    pub(super) fn is_gone(&self, host: HostId) -> bool {
        let pings = &self.record.hosts[host].peer_pings;
        let asked = self.search.witnesses.get(&host).map(|witnesses| witnesses.len());
        !pings.is_empty()
            && asked == Some(pings.len())
            && pings.iter().all(|ping| !ping.host_answered)
    }

    /// Has the searcher also look for peers that are known to be on the missing hosts' link.
    /// If it finds none, it would not find a host that has moved to another address either.
    fn test_broadcasts(
        &mut self,
        searcher: HostId,
        hosts: &[HostId],
        peers: [HostId; 4],
        wait: Duration,
    ) {
        let known = &self.record.hosts;
        let (Some(link), Some(agent)) = (self.links[searcher].clone(), &known[searcher].agent)
        else {
            return;
        };
        let on_link = |host: &HostId| {
            let address = known[*host].address()?;
            agent.inventory.interfaces.iter().find_map(|it| {
                let own = it.addresses.iter().find(|own| own.contains(&address))?;
                Some(Source { interface: it.index, address: own.addr(), pinned: true })
            })
        };
        let Some(source) = hosts.iter().find_map(on_link) else { return };
        let hosts: Vec<HostId> =
            hosts.iter().copied().filter(|host| on_link(host) == Some(source)).collect();
        let peers = peers.iter().filter(|peer| **peer != searcher && on_link(peer) == Some(source));
        let names: Vec<String> = peers
            .filter_map(|peer| Some(known[*peer].agent.as_ref()?.greeting.name.clone()))
            .collect();
        let call = Locate {
            names,
            sources: vec![source],
            probe_port: self.job.probe_port,
            wait_ms: millis(wait),
        };
        let testing = async move {
            let works = call.names.is_empty()
                || link.call(&call).await.is_ok_and(|found| !found.is_empty());
            Event::Sought(if works { hosts } else { Vec::new() })
        };
        self.events.push(testing.boxed_local());
    }

    fn locate(&mut self, searcher: HostId, hosts: Vec<HostId>, wait: Duration) {
        let (Some(link), Some(agent)) =
            (self.links[searcher].clone(), &self.record.hosts[searcher].agent)
        else {
            return;
        };
        let interfaces = agent
            .inventory
            .interfaces
            .iter()
            .filter(|it| it.is_live() && !self.job.naming.ignores(it));
        let sources = interfaces.filter_map(|interface| {
            let address = interface
                .addresses
                .iter()
                .map(|own| own.addr())
                .min_by_key(|address| address.is_ipv6())?;
            Some(Source { interface: interface.index, address, pinned: true })
        });
        let name = |host: &HostId| {
            let host = &self.job.hosts[*host];
            host.hostname.as_ref().unwrap_or(&host.name).chars().take(63).collect()
        };
        let names = hosts.iter().map(name).collect();
        let call = Locate {
            names,
            sources: sources.take(16).collect(),
            probe_port: self.job.probe_port,
            wait_ms: millis(wait),
        };
        self.events.push(
            async move {
                Event::Located(searcher, hosts, link.call(&call).await.unwrap_or_default())
            }
            .boxed_local()
        );
    }

    pub(super) fn on_pings(&mut self, witness: HostId, hosts: &[HostId], results: &[PingResult]) {
        for (host, result) in hosts.iter().copied().zip(results).filter(|(_, result)| result.tried)
        {
            let ping = WitnessPing {
                witness,
                host_answered: result.answered_us.is_some(),
                agent_answered: result.agent,
                link_asked: result.link_asked,
                slurmd_tried: true,
                port_closed: result.closed,
                at_ms: millis(self.started.elapsed()),
            };
            self.record.hosts[host].peer_pings.push(ping);
            self.search.closed.extend(result.closed.then_some(host));
            if let Some(address) = self.record.hosts[host].address().filter(|_| result.agent) {
                self.dial_through(
                    host,
                    SocketAddr::new(address, self.job.control_port_of(host)),
                    witness,
                );
            } else if let Some(answered_us) =
                result.answered_us.filter(|_| !result.closed && self.missing.contains(&host))
            {
                // On a slow path the handshake and the first call need a few round trips more.
                self.search.extend(
                    Instant::now()
                        + 3 * Duration::from_micros(answered_us.into())
                            .min(self.job.reply_timeout()),
                );
            }
        }
    }

    /// Tries to reach `host`, whose agent is known to be alive, through `peer`.
    pub(super) fn dial_through(&mut self, host: HostId, address: SocketAddr, peer: HostId) {
        let paths = self.search.paths.entry(host).or_default();
        let tunnels = self.search.tunnels.entry(peer).or_default();

        let tried = paths.iter().filter(|(known, _)| *known == address).count();
        if !self.missing.contains(&host)
            || tried >= PEERS_PER_ADDRESS
            || paths.contains(&(address, peer))
            || paths.len() >= PATHS_PER_HOST
            || *tunnels >= TUNNELS_PER_PEER
        {
            return;
        }
        paths.push((address, peer));
        *tunnels += 1;
        self.search.extend(Instant::now() + self.job.reply_timeout());
        self.dial(host, address, Some(peer));
    }
}
