//! Decides what to send: few packets for healthy pairs, many for suspects. Nothing here does IO.

pub mod bursts;
mod confirm;
mod host_delay;
pub mod messages;
mod path_mtu;
mod reach;
pub mod storm;
pub mod sweep;
mod witnesses;

use std::time::Duration;

use netcheck_proto::limits::FLOWS;

use crate::diagnose::evidence::DEEP_REPEATS;
use crate::diagnose::view::View;
use crate::diagnose::{Case, Causes};
use crate::record::{HostId, NetId, Purpose};

/// A pair whose trains keep proving nothing is given up on.
const VOID_TRAINS: u8 = 6;

/// A train of probes to be sent.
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
    pub knocks: Vec<(NetId, HostId, HostId)>,
}

impl Round {
    pub fn is_empty(&self) -> bool {
        self.orders.is_empty() && self.knocks.is_empty()
    }
}

/// The retests that the evidence so far calls for. `number` counts from 0.
pub fn retests(case: &Case, number: usize, patience: Duration) -> Round {
    let causes = Causes::find(case);
    let mut round = Round::default();
    for view in &case.views {
        reach::plan(view, &causes, number, patience, &mut round);
        confirm::TESTS.iter().for_each(|test| test.plan(view, &causes, number, &mut round));
        path_mtu::plan(view, &causes, &mut round);
    }
    host_delay::plan(case, &mut round);
    round.orders.retain(|order| {
        let is_hopeless = case.views[order.net]
            .pair(order.from, order.to)
            .is_some_and(|pair| pair.void_trains >= VOID_TRAINS);
        case.record.is_present(order.from) && case.record.is_present(order.to) && !is_hopeless
    });
    round.orders.sort_by_key(|order| (order.net, order.from, order.to, order.purpose, order.size));
    round.orders.dedup_by_key(|order| (order.net, order.from, order.to, order.purpose, order.size));
    round.knocks.retain(|(_, from, _)| case.record.is_present(*from));
    round
}

/// The usual train for a purpose.
fn order(view: &View, from: HostId, to: HostId, purpose: Purpose) -> Order {
    let flows = u16::from(FLOWS);
    let (count, gap_ms) = match purpose {
        Purpose::Sweep | Purpose::FullSize => (1, 0),
        Purpose::Reach | Purpose::SizeSearch => (4, 0),
        Purpose::EveryFlow => (flows, 0),
        Purpose::Deep => (flows * DEEP_REPEATS, 0),
        Purpose::Timing | Purpose::HostGlance => (5, 5),
        // Where small probes go missing too, 16 flows can all be dead or unlucky.
        Purpose::FullSizeAgain if view.pair(from, to).is_some_and(|it| it.stray_losses > 0) => {
            (flows, 0)
        }
        Purpose::FullSizeAgain => (16, 0),
        Purpose::HostTiming => (25, 10),
    };
    let mtu = |host| view.end(host).map_or(0, |end| end.mtu.min(u16::MAX.into()) as u16);
    let size = if matches!(purpose, Purpose::FullSize | Purpose::FullSizeAgain) {
        mtu(from).min(mtu(to))
    } else {
        0
    };
    Order {
        net: view.net,
        from,
        to,
        purpose,
        count,
        first_flow: 0,
        size,
        gap_ms,
        wait: short_wait(view),
    }
}

/// A close look at a pair, whichever way gets an echo: a filtered port would pass for total loss.
fn close_look(view: &View, a: HostId, b: HostId, purpose: Purpose) -> Order {
    let merit = |from: HostId, to: HostId| {
        let way = view.pair(from, to).map(|pair| &pair.directions[usize::from(from > to)]);
        (way.is_some_and(|way| way.answered), view.responds(to))
    };
    let (from, to) = if merit(b, a) > merit(a, b) { (b, a) } else { (a, b) };
    order(view, from, to, purpose)
}

/// Long enough for any pair that is known to work on this network.
pub fn short_wait(view: &View) -> Duration {
    Duration::from_millis(60) + 2 * Duration::from_micros(view.slowest_rtt_us.into())
}
