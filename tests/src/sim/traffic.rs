//! Carries each packet through the world as it is at that moment, and counts what faults destroy.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;

use super::faults::What;
use super::timing::{MILLISECOND, Moment};
use super::world::{Route, World};

/// The share of packets that a healthy path loses, in each direction.
const BACKGROUND_LOSS: f64 = 0.0001;
/// After this long without a packet, a link forgets whether it was in a burst of loss.
const BURST_MEMORY: Moment = 5 * MILLISECOND;

pub struct Traffic {
    world: Arc<World>,
    /// One for each fault.
    states: Vec<Mutex<FaultState>>,
}

/// The test packets that one fault destroyed.
#[derive(Clone, Debug, Default)]
pub struct Damage {
    pub packets: usize,
    /// The pairs of hosts that lost those packets, the lower host first.
    pub pairs: BTreeSet<[usize; 2]>,
}

#[derive(Default)]
struct FaultState {
    damage: Damage,
    /// For each direction, when the last packet came and whether a burst took it.
    last_packet: [Option<(Moment, bool)>; 2],
}

/// Both directions between two addresses. Each pair of values starts with the asker's.
#[derive(Clone)]
pub struct Path {
    pub net: usize,
    pub hosts: [usize; 2],
    pub addresses: [IpAddr; 2],
    pub routes: [Option<Route>; 2],
}

#[derive(Clone, Copy)]
pub enum Leg {
    There,
    Back,
}

#[derive(Clone, Copy)]
pub struct Packet {
    /// Packets of one flow all take the same LAG members.
    pub flow: u64,
    pub size: u16,
    /// The packet's loss can show in an agent's reply. Control traffic and searches just repeat
    /// until they get through.
    pub is_test: bool,
}

impl Packet {
    pub fn test(flow: u64, size: u16) -> Self {
        Self { flow, size, is_test: true }
    }

    pub fn repeated(flow: u64) -> Self {
        Self { flow, size: 0, is_test: false }
    }
}

impl Traffic {
    pub fn new(world: Arc<World>) -> Self {
        Self { states: world.faults.iter().map(|_| Mutex::default()).collect(), world }
    }

    pub fn damage(&self, fault: usize) -> Damage {
        self.state(fault).damage.clone()
    }

    /// When the answer to a packet that leaves `now` is back, if ever.
    pub fn round_trip(
        &self,
        path: &Path,
        packet: Packet,
        now: Moment,
        rng: &mut Rng,
    ) -> Option<Moment> {
        let arrived = self.send(path, Leg::There, packet, now, rng)?;
        self.send(path, Leg::Back, packet, arrived, rng)
    }

    /// When a packet that leaves `now` arrives, if ever.
    pub fn send(
        &self,
        path: &Path,
        leg: Leg,
        packet: Packet,
        now: Moment,
        rng: &mut Rng,
    ) -> Option<Moment> {
        let route = path.routes[leg as usize]
            .as_ref()
            .filter(|route| route.admits(packet.flow, packet.size))?;
        for &(fault, is_leaving) in &route.hazards {
            if self.destroys(fault, is_leaving, path, now, rng) {
                if packet.is_test {
                    let ([a, b], damage) = (path.hosts, &mut self.state(fault).damage);
                    damage.packets += 1;
                    damage.pairs.insert([a.min(b), a.max(b)]);
                }
                return None;
            }
        }
        (rng.f64() >= BACKGROUND_LOSS).then_some(now + Moment::from(route.delay_us))
    }

    fn destroys(
        &self,
        number: usize,
        is_leaving: bool,
        path: &Path,
        now: Moment,
        rng: &mut Rng,
    ) -> bool {
        let fault = &self.world.faults[number];
        let loss = f64::from(fault.loss_per_mille()[usize::from(is_leaving)]) / 1000.0;
        match fault.what {
            What::Unsteady { timing, .. } => {
                timing.is_on(now) && (fault.at_worst().severs() || rng.f64() < loss)
            }
            What::AddressChange { .. } => {
                let end = usize::from(fault.host() == Some(path.hosts[1]));
                !self.world.is_assigned(path.addresses[end], now)
            }
            // Gilbert-Elliott, with a good state that loses nothing and a bad one that loses all.
            What::BurstyLoss { burst, .. } => {
                let recovery = 1.0 / f64::from(burst);
                let last = &mut self.state(number).last_packet[usize::from(is_leaving)];
                let chance = match last.filter(|(then, _)| (now - then).abs() < BURST_MEMORY) {
                    None => loss,
                    Some((_, true)) => 1.0 - recovery,
                    Some((_, false)) => recovery * loss / (1.0 - loss),
                };
                last.insert((now, rng.f64() < chance)).1
            }
            _ => rng.f64() < loss,
        }
    }

    fn state(&self, fault: usize) -> MutexGuard<'_, FaultState> {
        self.states[fault].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl World {
    /// The path of IP packets, if `host` has a route. The source defaults to its address at `now`.
    pub fn path(
        &self,
        host: usize,
        source: Option<IpAddr>,
        target: IpAddr,
        now: Moment,
    ) -> Option<Path> {
        let (peer, net) =
            self.owner(target).filter(|(peer, net)| self.has_route(*net, host, *peer))?;
        let addresses = [source.unwrap_or_else(|| self.address_at(host, net, now)), target];
        let routes = [self.route(net, host, peer), self.route(net, peer, host)];
        Some(Path { net, hosts: [host, peer], addresses, routes })
    }

    /// The path of frames that no router forwards.
    pub fn link_path(&self, host: usize, target: IpAddr, now: Moment) -> Option<Path> {
        let (peer, net) = self.owner(target)?;
        let addresses = [self.address_at(host, net, now), target];
        let routes = [self.link_route(net, host, peer), self.link_route(net, peer, host)];
        Some(Path { net, hosts: [host, peer], addresses, routes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::{Cluster, Fault, Place};

    #[test]
    fn bursty_loss_has_its_rate_and_its_burst_length() {
        let what = What::BurstyLoss { per_mille: 100, burst: 8 };
        let faults = vec![Fault { what, place: Place::Host(0), net: Some(0) }];
        let world = Arc::new(World { cluster: Cluster::plain(2, 1), faults });
        let path = world.path(0, None, world.cluster.address(1, 0), 0).unwrap();
        let (traffic, mut rng) = (Traffic::new(world), Rng::with_seed(1));
        let mut send = |now| traffic.send(&path, Leg::There, Packet::test(0, 0), now, &mut rng);
        let lost: Vec<bool> = (0..100_000).map(|now| send(now).is_none()).collect();
        let bursts = lost.windows(2).filter(|two| !two[0] && two[1]).count();
        assert!((9000..11_000).contains(&traffic.damage(0).packets));
        assert!((1100..1400).contains(&bursts), "{bursts}");
    }
}
