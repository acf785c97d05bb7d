//! Verbs and filled links. They cross the same cables as IP, and meet a few faults of their own.

use netcheck_proto::calls::*;

use super::agent::Work;
use super::faults::{Fault, Place, What};
use super::timing::{MILLISECOND, Moment};
use super::traffic::{Leg, Packet, Path};
use super::world::World;

/// What a sound port carries, and each host's share of a sound uplink.
const PORT_MBIT: f64 = 97_000.0;
const UPLINK_SHARE: f64 = 0.6;
/// How many times a reliable connection tries to send a packet.
const TRIES: usize = 7;

/// What an agent remembers of RDMA.
#[derive(Default)]
pub struct Verbs {
    /// The network of each open port, and each link's port and peer.
    ends: Vec<usize>,
    links: Vec<(u8, Option<usize>)>,
    counts: std::collections::HashMap<u32, DatagramCount>,
}

fn number_of(device: &str) -> Option<usize> {
    device.strip_prefix("mlx5_")?.parse().ok()
}

impl World {
    fn crossed(&self, net: usize, a: usize, b: usize) -> impl Iterator<Item = &Fault> {
        let separates = move |fault: &&Fault| {
            fault.hosts(&self.cluster).contains(&a) != fault.hosts(&self.cluster).contains(&b)
        };
        self.faults.iter().filter(move |fault| fault.net == Some(net)).filter(separates)
    }
}

impl Work<'_> {
    pub fn answer_rdma(&mut self, request: Request) -> Vec<u8> {
        match request {
            Request::ListRdma(call) => call.answer(Ok(self.tables())),
            Request::OpenRdma(call) => {
                self.agents.ledger(self.host).verbs.ends =
                    call.ends.iter().filter_map(|end| number_of(&end.device)).collect();
                call.answer(Ok(vec![
                    Ok(Opened { queue_pair: 2, mtu: 4096, needs_grh: false });
                    call.ends.len()
                ]))
            }
            Request::SendDatagrams(call) => call.answer(Ok(call
                .batches
                .iter()
                .map(|batch| self.datagrams(batch, call.wait_ms))
                .collect())),
            Request::CountDatagrams(call) => {
                let ledger = self.agents.ledger(self.host);
                call.answer(Ok(call
                    .0
                    .iter()
                    .filter_map(|id| ledger.verbs.counts.get(id))
                    .copied()
                    .collect()))
            }
            Request::MakeLinks(call) => {
                self.agents.ledger(self.host).verbs.links =
                    call.0.iter().map(|end| (*end, None)).collect();
                call.answer(Ok(vec![
                    Some(RemoteBuffer { queue_pair: 3, address: 0, key: 0 });
                    call.0.len()
                ]))
            }
            Request::ConnectLinks(call) => {
                let mut ledger = self.agents.ledger(self.host);
                let connected = call.0.iter().map(|it| {
                    let link = ledger.verbs.links.get_mut(usize::from(it.link));
                    link.map(|link| link.1 = Some(usize::from(it.lid) - 1)).is_some()
                });
                call.answer(Ok(connected.collect()))
            }
            Request::WriteLinks(call) => call.answer(Ok(call
                .links
                .iter()
                .map(|link| self.write(*link, call.wait_ms))
                .collect())),
            Request::FillLink(call) => call.answer(Ok(self
                .link(call.link)
                .map(|(net, peer)| self.fill(net, peer, call.millis)))),
            Request::FillTcp(call) => call.answer(Ok(self
                .world
                .owner(call.target.ip())
                .map(|(peer, net)| self.fill(net, peer, call.millis)))),
            _ => Refusal::Failed("relaying is the transport's business".into()).encode(),
        }
    }

    fn tables(&self) -> Vec<PortTables> {
        let ports = self.world.inventory(self.host, 0, self.started).rdma_ports.into_iter();
        let tables = ports.filter(|port| port.is_active()).map(|port| PortTables {
            device: port.device,
            port: 1,
            lid: self.host as u16 + 1,
            manager_lid: 1,
            gids: Vec::new(),
            partitions: port.partitions,
        });
        tables.collect()
    }

    fn link(&self, link: u8) -> Option<(usize, usize)> {
        let ledger = self.agents.ledger(self.host);
        let (end, peer) = *ledger.verbs.links.get(usize::from(link))?;
        Some((ledger.verbs.ends[usize::from(end)], peer?))
    }

    /// `None` for an adapter that carries no IP, whose fabric has no faults.
    fn path(&self, net: usize, peer: usize) -> Option<Path> {
        self.world.cluster.nets.get(net)?;
        let hosts = [self.host, peer];
        let routes = [self.world.wire(net, self.host, peer), self.world.wire(net, peer, self.host)];
        // A new IP address means nothing to InfiniBand.
        Some(Path {
            net,
            hosts,
            addresses: hosts.map(|host| self.world.address_at(host, net, Moment::MAX)),
            routes,
        })
    }

    fn passes(&mut self, path: Option<&Path>, leg: Leg, size: u16) -> bool {
        let Some(path) = path else { return true };
        let loss = |fault: &Fault| match fault.what {
            What::RdmaBlocked => 100,
            What::RdmaLoss { percent } => percent,
            _ => 0,
        };
        let percent: u32 =
            self.world.crossed(path.net, path.hosts[0], path.hosts[1]).map(loss).sum();
        let packet = Packet { size, ..Packet::repeated(0) };
        self.rng.u32(..100) >= percent
            && self.agents.traffic.send(path, leg, packet, self.started, &mut self.rng).is_some()
    }

    fn datagrams(&mut self, batch: &DatagramBatch, wait_ms: u32) -> DatagramCount {
        let (peer, net) = (
            usize::from(batch.peer.lid) - 1,
            self.agents.ledger(self.host).verbs.ends[usize::from(batch.end)],
        );
        let path = self.path(net, peer);
        let arrived =
            (0..batch.count).filter(|_| self.passes(path.as_ref(), Leg::There, 0)).count() as u16;
        let echoed =
            (0..arrived).filter(|_| self.passes(path.as_ref(), Leg::Back, 0)).count() as u16;
        let count = DatagramCount {
            id: batch.id,
            sent: batch.count,
            arrived,
            echoed,
            rtt_us: (echoed > 0).then_some(4),
        };
        if echoed < batch.count {
            self.lasts_until(self.started + Moment::from(wait_ms) * MILLISECOND);
            [self.host, peer]
                .into_iter()
                .for_each(|host| self.agents.ledger(host).verbs.counts.extend([(batch.id, count)]));
        }
        count
    }

    fn write(&mut self, link: u8, wait_ms: u32) -> Written {
        let Some((net, peer)) = self.link(link) else { return Written::Void };
        let (path, mtu) =
            (self.path(net, peer), self.world.cluster.nets.get(net).map_or(0, |own| own.mtu));
        let path = path.as_ref();
        if (0..TRIES).any(|_| self.passes(path, Leg::There, mtu) && self.passes(path, Leg::Back, 0))
        {
            return Written::Intact;
        }
        self.lasts_until(self.started + Moment::from(wait_ms.min(500)) * MILLISECOND);
        Written::Lost
    }

    /// A transfer between leaves is taken to share the uplink with all the sound hosts of its leaf,
    /// as in the rounds that fill uplinks.
    fn fill(&mut self, net: usize, peer: usize, millis: u32) -> Throughput {
        let cluster = &self.world.cluster;
        let leaves = [self.host, peer].map(|host| cluster.leaf(host));
        let is_sound =
            |host: &usize| self.world.faults_of(*host).all(|fault| fault.net != Some(net));
        let width = leaves
            .map(|leaf| cluster.members(leaf).filter(is_sound).count().max(1))
            .into_iter()
            .min()
            .unwrap_or(1) as f64;
        let uplink = if leaves[0] == leaves[1] {
            f64::INFINITY
        } else {
            UPLINK_SHARE * cluster.per_leaf.max(2) as f64 / width
        };
        let limit = |fault: &Fault| match (fault.what, fault.place) {
            (What::Throttled { percent }, Place::Uplink(_)) => {
                Some(uplink * f64::from(percent) / 100.0)
            }
            (What::Throttled { percent }, _) => Some(f64::from(percent) / 100.0),
            _ => None,
        };
        let share = self
            .world
            .crossed(net, self.host, peer)
            .filter_map(limit)
            .fold(uplink.min(1.0), f64::min);
        self.lasts_until(self.started + Moment::from(millis) * MILLISECOND);
        let mbit = PORT_MBIT * share * (1.0 - 0.06 * self.rng.f64());
        Throughput { kilobits_per_second: (1000.0 * mbit) as u64, ..Default::default() }
    }
}
