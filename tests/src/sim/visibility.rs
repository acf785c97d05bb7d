//! How much of a fault a check could have seen, by the simulator's counts and never by the report.

use std::collections::BTreeSet;

use super::agent::Agents;
use super::faults::{Fault, Harm, Place, What};
use super::timing::Moment;
use super::traffic::Damage;
use super::world::World;

/// Loss that must be found, both directions together. The warning line is 1%, and the lower end of
/// an estimate must pass it.
const CLEAR_LOSS_PER_MILLE: u32 = 20;
/// Bursty loss must be found if a retest of this many round trips can expect this many bursts.
const ROUND_TRIPS: u32 = 240;
const CLEAR_BURSTS: u32 = 4;
/// An unsteady fault must be placed if it destroyed this many test packets, on this many pairs.
const CLEAR_PACKETS: usize = 8;
const CLEAR_PAIRS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// The fault must be named.
    Clear,
    /// The fault may go unreported, but a finding about it must be exact.
    Faint,
    /// The fault may go unreported, or be narrowed down only to a pair or to candidates.
    Glimpsed,
}

impl Visibility {
    /// The visibility of the world's fault `number`, in a check that has just ended.
    pub fn of(number: usize, agents: &Agents) -> Self {
        let (world, fault) = (&agents.world, &agents.world.faults[number]);
        let Some(timing) = fault.timing() else {
            return if fault.is_faint() { Self::Faint } else { Self::Clear };
        };
        let inventories =
            fault.hosts(&world.cluster).map(|host| agents.ledger(host).first_inventory);
        let first: Moment = inventories.flatten().min().unwrap_or(agents.now());
        // A port that was dead when its host was first asked, or that kept the host silent, gets
        // few probes. It must be named however few were lost.
        let is_known_dead = timing.is_on(first)
            && match fault.what {
                What::Unsteady { harm: Harm::Unplugged, .. } => true,
                What::Unsteady { harm: Harm::BlackHole, .. } => {
                    timing.changes(first) == timing.changes(agents.now())
                }
                _ => false,
            };
        let is_placed = world.is_placed_by(fault, &agents.traffic.damage(number));
        if is_known_dead || is_placed { Self::Clear } else { Self::Glimpsed }
    }
}

impl Fault {
    /// Steady loss that a default check need not find.
    pub fn is_faint(&self) -> bool {
        let per_mille: u32 = self.loss_per_mille().iter().sum();
        match self.what {
            What::SlightLoss { .. } => per_mille < CLEAR_LOSS_PER_MILLE,
            What::BurstyLoss { burst, .. } => {
                per_mille < CLEAR_LOSS_PER_MILLE
                    || ROUND_TRIPS * per_mille < CLEAR_BURSTS * burst * 1000
            }
            _ => false,
        }
    }
}

impl World {
    /// Whether enough packets were lost to place the fault: no smaller part is on all their paths.
    fn is_placed_by(&self, fault: &Fault, damage: &Damage) -> bool {
        let (cluster, hosts) = (&self.cluster, fault.hosts(&self.cluster));
        let (inside, outside): (BTreeSet<usize>, BTreeSet<usize>) =
            damage.pairs.iter().flatten().partition(|host| hosts.contains(host));
        let needed_inside = match fault.place {
            Place::Uplink(leaf) if cluster.is_listed_truly(leaf) => hosts.len().min(2),
            // Without a true topology, only its own losses show that a host is behind the fault.
            _ => hosts.len(),
        };
        let all_pairs = hosts.len() * (cluster.nets[fault.net.unwrap_or(0)].hosts - hosts.len());
        damage.packets >= CLEAR_PACKETS
            && damage.pairs.len() >= CLEAR_PAIRS.min(all_pairs)
            && inside.len() >= needed_inside
            && outside.len() >= 2
    }
}
