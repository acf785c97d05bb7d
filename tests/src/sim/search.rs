//! How the simulated agent looks for a silent host: by pinging, and by asking where it is.

use std::net::SocketAddr;

use netcheck_proto::CONTROL_PORT;
use netcheck_proto::calls::{CountReplies, Locate, Ping, PingResult, PingTarget, Sighting};

use super::agent::Work;
use super::faults::What;
use super::probes::SYN_TIMES;
use super::timing::{MILLISECOND, Moment, SECOND};
use super::traffic::{Packet, Path};

const PING_REPEAT: Moment = 250 * MILLISECOND;
const PING_REPEATS: Moment = 8;
/// Once the host has answered, how much longer its agent gets, beyond a few round trips.
const AGENT_GRACE: Moment = 300 * MILLISECOND;
/// When the kernel asks for a link address that it lacks.
const RESOLUTION_TIMES: [Moment; 3] = [0, SECOND, 2 * SECOND];
/// After the first answer to a "where is" query, how long to wait for others.
const LOCATE_LINGER: Moment = 30 * MILLISECOND;

impl Work<'_> {
    pub fn ping_all(&mut self, call: &Ping) -> Vec<PingResult> {
        call.targets.iter().map(|target_host| self.ping(target_host, call.wait_ms)).collect()
    }

    /// Gives up early where every host is asked by ARP, and none answers.
    pub fn ping_briefly(&mut self, call: &Ping) -> Vec<PingResult> {
        let brief_ms = Ping::ARP_WAIT.as_millis() as u32;
        let (world, host, now) = (self.world, self.host, self.started);
        let hears_arp = |target: &PingTarget| {
            world
                .path(host, None, target.target, now)
                .is_some_and(|path| world.cluster.can_send_arp(host, path.net))
        };
        if call.targets.iter().all(hears_arp) {
            let early =
                self.ping_all(&Ping { wait_ms: brief_ms.min(call.wait_ms), ..call.clone() });
            if early.iter().all(|it| {
                it.link_asked == Some(true) && it.answered_us.is_none() || it.agent || it.closed
            }) {
                return early;
            }
        }
        self.ping_all(call)
    }

    pub fn count_replies(&mut self, call: &CountReplies) -> u8 {
        let (world, wait) = (self.world, MILLISECOND * Moment::from(call.wait_ms));
        self.lasts_until(self.started + wait);
        let path = world.path(self.host, None, call.responder.ip(), self.started);
        let answers =
            |peer| world.runs_agent(peer) && !world.suffers(peer, What::ProbePortFiltered);
        let Some(path) = path.filter(|it| answers(it.hosts[1])) else { return 0 };
        (0..CountReplies::QUERIES).map(|_| u8::from(self.ask(&path, [0], wait).is_some())).sum()
    }

    fn ping(&mut self, target_host: &PingTarget, wait_ms: u32) -> PingResult {
        let (world, host, cluster) = (self.world, self.host, &self.world.cluster);
        let source = target_host.source.map(|source| source.address);
        let Some(path) = world.path(host, source, target_host.target, self.started) else {
            return PingResult::default();
        };
        let (net, peer, wait) = (path.net, path.hosts[1], MILLISECOND * Moment::from(wait_ms));
        let is_cached =
            cluster.has_warm_caches || world.suffers_on(host, net, What::WrongNeighbour { peer });
        let sends_arp = source.is_none() && cluster.can_send_arp(host, net);
        let link_asked = cluster
            .shares_link(net, host, peer)
            .then_some((!is_cached || sends_arp) && cluster.carries_broadcasts());
        if !world.is_assigned(path.addresses[0], self.started) {
            return PingResult { link_asked, ..Default::default() };
        }

        let repeats = || (0..PING_REPEATS).map(|number| number * PING_REPEAT);
        let ping = self.ask(&path, repeats(), wait).filter(|_| cluster.has_raw_sockets(host));
        let by_host = ping.into_iter().chain(self.ask(&path, SYN_TIMES, wait)).min();
        let grace = |took: Moment| if source.is_none() { AGENT_GRACE + 3 * took } else { 0 };
        let limit = by_host.map_or(wait, |took| wait.min(took + grace(took)));
        let udp = self
            .ask(&path, repeats(), limit + 1)
            .filter(|_| !world.suffers(peer, What::ProbePortFiltered));
        let resolutions = RESOLUTION_TIMES.into_iter().take(if is_cached { 1 } else { 3 });
        let by_link = world
            .link_path(host, target_host.target, self.started)
            .filter(|_| source.is_none() && link_asked == Some(true))
            .and_then(|link| self.ask(&link, resolutions, limit));
        self.lasts_until(self.started + udp.unwrap_or(limit));
        PingResult {
            tried: true,
            answered_us: [by_host, udp, by_link].into_iter().flatten().min().map(|us| us as u32),
            agent: udp.is_some() && world.runs_agent(peer),
            closed: udp.is_some() && !world.runs_agent(peer),
            link_asked,
        }
    }

    pub fn locate(&mut self, call: &Locate) -> Vec<Sighting> {
        let (world, host, now) = (self.world, self.host, self.started);
        let mut sightings = Vec::new();
        let sources = call.sources.iter().filter(|source| world.is_assigned(source.address, now));
        for (_, net) in sources.filter_map(|source| world.owner(source.address)) {
            for (name, sought) in (0..).zip(&call.names) {
                if let Some(peer) = world.cluster.host_named(sought)
                    && world.cluster.carries_broadcasts()
                    && world.runs_agent(peer)
                    && !world.suffers(peer, What::ProbePortFiltered)
                    && let Some(mut path) =
                        world.link_path(host, world.address_at(peer, net, now), now)
                {
                    // The query is a broadcast, but its answer needs a route.
                    path.routes[1] = world.route(net, peer, host);
                    if let Some(took) = self.ask(&path, [0], Moment::MAX) {
                        self.lasts_until(now + took + LOCATE_LINGER);
                        let control = SocketAddr::new(path.addresses[1], CONTROL_PORT);
                        sightings.push(Sighting { name, control });
                    }
                }
            }
        }
        if sightings.is_empty() {
            self.lasts_until(now + MILLISECOND * Moment::from(call.wait_ms));
        }
        sightings
    }

    /// Sends a request on one flow at each of `times`, and returns how soon the first answer comes.
    fn ask(
        &mut self,
        path: &Path,
        times: impl IntoIterator<Item = Moment>,
        limit: Moment,
    ) -> Option<Moment> {
        let packet = Packet::repeated(self.rng.u64(..));
        self.first_answer(path, packet, self.started, times, limit)
    }
}
