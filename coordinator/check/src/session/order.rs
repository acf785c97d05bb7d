//! Batches of UDP probes, as any probe can ask for them.

use std::time::Duration;

use netcheck_core::infer::evidence::Fabric;
use netcheck_core::infer::pair::DEEP_REPEATS;
use netcheck_core::model::thresholds::CONTROL_PROBES;
use netcheck_core::model::{HostId, NetId, Purpose};
use netcheck_proto::limits::FLOWS;

/// A batch of probes to be sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub purpose: Purpose,
    pub count: u16,
    pub first_flow: u8,
    pub size: u16,
    pub gap_ms: u8,
    /// How long to wait if no echo comes at all.
    pub wait: Duration,
}

#[derive(Debug, Default)]
pub struct Round {
    pub orders: Vec<Order>,
    /// Pings, from the first host to the second.
    pub pings: Vec<(NetId, HostId, HostId)>,
}

impl From<Vec<Order>> for Round {
    fn from(orders: Vec<Order>) -> Self {
        Self { orders, pings: Vec::new() }
    }
}

impl Round {
    pub fn is_empty(&self) -> bool {
        self.orders.is_empty() && self.pings.is_empty()
    }
}

/// The usual batch for a purpose.
pub fn order(fabric: &Fabric, from: HostId, to: HostId, purpose: Purpose) -> Order {
    let flows = u16::from(FLOWS);
    let (count, gap_ms) = match purpose {
        Purpose::Sweep | Purpose::FullSize => (1, 0),
        Purpose::Reach | Purpose::SizeSearch => (4, 0),
        Purpose::EveryFlow => (flows, 0),
        Purpose::Deep => (flows * DEEP_REPEATS, 0),
        Purpose::Timing | Purpose::HostTimingBrief => (5, 5),
        // Use all flows where small probes are lost too, as 16 could all be dead or unlucky.
        Purpose::FullSizeAgain if fabric.pair(from, to).is_some_and(|it| it.stray_losses > 0) => {
            (flows, 0)
        }
        Purpose::FullSizeAgain | Purpose::Control => (CONTROL_PROBES, 0),
        Purpose::HostTiming => (25, 10),
    };
    let mtu = |host| fabric.end(host).map_or(0, |end| end.mtu.min(u16::MAX.into()) as u16);
    let is_narrow = fabric.pair(from, to).is_some_and(|it| it.sizes.smallest_lost().is_some());
    let size = if matches!(purpose, Purpose::FullSize | Purpose::FullSizeAgain)
        || purpose == Purpose::Deep && fabric.loses_full_size && !is_narrow
    {
        mtu(from).min(mtu(to))
    } else {
        0
    };
    Order {
        net: fabric.net,
        from,
        to,
        purpose,
        count,
        first_flow: 0,
        size,
        gap_ms,
        wait: short_wait(fabric),
    }
}

/// A retest in the direction that gets echoes, as a filtered port would look like total loss.
pub fn close_look(fabric: &Fabric, a: HostId, b: HostId, purpose: Purpose) -> Order {
    let merit = |from: HostId, to: HostId| {
        let dir = fabric.pair(from, to).map(|pair| &pair.directions[usize::from(from > to)]);
        (dir.is_some_and(|dir| dir.answered), fabric.responds(to), fabric.record.hosts[to].in_job)
    };
    let (from, to) = if merit(b, a) > merit(a, b) { (b, a) } else { (a, b) };
    order(fabric, from, to, purpose)
}

/// Long enough for any pair that is known to work on this network.
pub fn short_wait(fabric: &Fabric) -> Duration {
    Duration::from_millis(60) + 2 * Duration::from_micros(fabric.slowest_rtt_us.into())
}
