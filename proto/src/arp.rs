//! The ARP budget of one switch port. It reads no clock: times count from any fixed moment.
//!
//! ARP inspection shuts a port that sends over 15 frames in a second. Most of the frames are the
//! kernel's, and some come seconds after the packet that caused them, so they are booked ahead.
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const FRAMES_PER_SECOND: u32 = 12;
/// A second, and the time from booking a frame to sending it.
pub const WINDOW: Duration = Duration::from_millis(1150);
/// The kernel probes an entry this long after a packet has used it unconfirmed.
const PROBE_DELAY_SECONDS: u64 = 5;

/// What may be booked under an agent's `arp_per_second`, leaving `spare` frames to others.
pub fn limit(per_second: u32, spare: u32) -> u32 {
    let whole = if per_second == 0 { FRAMES_PER_SECOND } else { per_second };
    whole - spare.min(whole / 4)
}

/// Whether an agent with this budget sends a named burst, and its controls, to `targets` peers.
pub fn allows_burst(per_second: u32, targets: usize) -> bool {
    per_second == FRAMES_PER_SECOND || 2 * targets <= per_second as usize
}

/// What a host's neighbour cache holds for a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryState {
    Absent,
    Stale,
    /// Reachable, static, or being confirmed already.
    Fresh,
}

/// Something that makes a port send ARP frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArpCost {
    /// Requests that netcheck makes itself, or the replies to them.
    Frames(u16),
    /// Traffic that makes one end resolve the other. The other end confirms what it learnt later.
    Resolve,
    /// Traffic over this many stale entries: each is probed, and each probe answered.
    Confirm(u8),
    /// Traffic to a host that may not answer, which the kernel asks for three times.
    Search,
    /// A connection from a host of which nothing is known.
    Dial,
}

impl ArpCost {
    /// What traffic between two hosts costs each of them; `None` if nothing.
    pub fn between(ends: [EntryState; 2]) -> Option<Self> {
        let stale = ends.iter().filter(|it| **it == EntryState::Stale).count() as u8;
        if ends.contains(&EntryState::Absent) {
            Some(Self::Resolve)
        } else {
            (stale > 0).then_some(Self::Confirm(stale))
        }
    }

    /// The frames, by their delay in seconds.
    fn frames(self) -> Vec<(u64, u32)> {
        match self {
            Self::Frames(count) => vec![(0, count.into())],
            Self::Resolve => vec![(0, 1), (PROBE_DELAY_SECONDS, 1)],
            Self::Confirm(count) => vec![(PROBE_DELAY_SECONDS, count.into())],
            Self::Search => vec![(0, 1), (1, 1), (2, 1)],
            Self::Dial => vec![(0, 1), (PROBE_DELAY_SECONDS, 2)],
        }
    }

    /// For how long more traffic to the same peer, from any run, costs nothing more.
    fn covers(self) -> Duration {
        Duration::from_secs(match self {
            Self::Frames(_) => 0,
            Self::Search => 3,
            _ => 1,
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct ArpBudget {
    /// Frames sent and to be sent, in order of time.
    booked: Vec<(Duration, u32)>,
    /// The peers that are paid for, and until when.
    paid: Vec<(IpAddr, Duration)>,
}

impl ArpBudget {
    /// Whether no second would hold more than `limit` frames.
    pub fn fits(&self, now: Duration, peer: IpAddr, cost: ArpCost, limit: u32) -> bool {
        let fits = |(delay, count): (u64, u32)| {
            // Two requests of one search fall into a window.
            let own = if cost == ArpCost::Search { 2 * count } else { count };
            self.peak_around(now + Duration::from_secs(delay)).saturating_add(own)
                <= limit.max(own - count + 1)
        };
        self.is_paid(now, peer, cost) || cost.frames().into_iter().all(fits)
    }

    pub fn try_book(&mut self, now: Duration, peer: IpAddr, cost: ArpCost, limit: u32) -> bool {
        let has_room = self.fits(now, peer, cost, limit);
        if has_room {
            self.book(now, peer, cost);
        }
        has_room
    }

    /// Books frames that will be sent whether or not they fit.
    pub fn book(&mut self, now: Duration, peer: IpAddr, cost: ArpCost) {
        self.booked.retain(|(at, _)| *at + WINDOW > now);
        self.paid.retain(|(_, until)| *until > now);
        if !self.is_paid(now, peer, cost) {
            self.booked.extend(
                cost.frames()
                    .into_iter()
                    .map(|(delay, count)| (now + Duration::from_secs(delay), count)),
            );
            self.booked.sort_unstable();
            self.paid.push((peer, now + cost.covers()));
        }
    }

    fn is_paid(&self, now: Duration, peer: IpAddr, cost: ArpCost) -> bool {
        !cost.covers().is_zero()
            && self.paid.iter().any(|(known, until)| *known == peer && *until > now)
    }

    /// The most frames in any window that holds `moment`.
    fn peak_around(&self, moment: Duration) -> u32 {
        let earlier = self
            .booked
            .iter()
            .map(|(at, _)| *at)
            .filter(|at| *at <= moment && *at + WINDOW > moment);
        let frames_from = |start: Duration| {
            self.booked
                .iter()
                .filter(|(at, _)| (start..start + WINDOW).contains(at))
                .map(|(_, count)| count)
                .sum()
        };
        earlier.chain([moment]).map(frames_from).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peer(number: u8) -> IpAddr {
        [10, 0, 0, number].into()
    }

    #[test]
    fn the_probes_of_stale_entries_count_five_seconds_later() {
        let mut budget = ArpBudget::default();
        let mut book = |seconds, number, cost| {
            budget.try_book(Duration::from_secs(seconds), peer(number), cost, 12)
        };
        assert_eq!((0..20).filter(|it| book(0, *it, ArpCost::Confirm(2))).count(), 6);
        assert!(book(0, 0, ArpCost::Confirm(2)), "another run shares the same peer");
        assert!(book(0, 99, ArpCost::Frames(12)));
        assert!(!book(5, 99, ArpCost::Frames(1)));
        assert!(book(7, 99, ArpCost::Frames(12)));
    }

    #[test]
    fn no_second_holds_more_than_the_limit() {
        let costs = [
            ArpCost::Frames(2),
            ArpCost::Resolve,
            ArpCost::Confirm(2),
            ArpCost::Search,
            ArpCost::Dial,
        ];
        for seed in 0..50 {
            let (mut rng, mut budget, mut now, mut sent) =
                (fastrand::Rng::with_seed(seed), ArpBudget::default(), Duration::ZERO, Vec::new());
            for number in 0..250 {
                now += Duration::from_millis(rng.u64(..120));
                let cost = costs[rng.usize(..costs.len())];
                if budget.try_book(now, peer(number), cost, 12) {
                    sent.extend(
                        cost.frames()
                            .into_iter()
                            .map(|(delay, count)| (now + Duration::from_secs(delay), count)),
                    );
                }
            }
            let from = |start: Duration| {
                sent.iter()
                    .filter(|(at, _)| (start..start + WINDOW).contains(at))
                    .map(|(_, count)| count)
                    .sum::<u32>()
            };
            assert_eq!(sent.iter().map(|(at, _)| from(*at)).max(), Some(12), "seed {seed}");
        }
    }
}
