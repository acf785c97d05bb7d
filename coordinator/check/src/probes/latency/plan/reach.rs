//! Retests silent pairs, and pairs whose last echo may be older than a fault.

use std::collections::HashMap;
use std::time::Duration;

use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::{Causes, claims};
use netcheck_core::infer::evidence::Fabric;
use netcheck_core::infer::pair::Pair;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::infer::witnesses::Suspicion;
use netcheck_core::model::thresholds::CONTROLLED_SILENCES;
use netcheck_core::model::{HostId, Kind, Purpose};

use crate::session::order::{Order, Round, close_look, order, short_wait};

const PINGS_PER_HOST: usize = 3;
/// Tries for a pair whose ARP may only be throttled.
const RESOLUTION_TRIES: u8 = 3;
/// Tries for a pair behind a flapping link.
const CONTROLLED_TRIES: u8 = 8;
const LONE_PAIRS_PER_ROUND: usize = 128;
/// The most blames that are tested against their rivals in one round.
const BLAMES: usize = 16;

struct Planner<'a> {
    fabric: &'a Fabric<'a>,
    causes: &'a Causes,
    round: &'a mut Round,
    /// Fresh flows, in case the earlier ones all took a dead path.
    first_flow: u8,
    /// The full wait for a path that may only be slow, and this round's wait, which is shorter once
    /// a full wait has passed.
    timeout: Duration,
    first_wait: Duration,
    pings: HashMap<HostId, usize>,
    lone_pairs: usize,
}

pub fn plan(fabric: &Fabric, causes: &Causes, number: usize, timeout: Duration, round: &mut Round) {
    let timeout = timeout.max(3 * Duration::from_micros(fabric.slowest_rtt_us.into()));
    let waits = fabric
        .pairs
        .values()
        .flat_map(|pair| &pair.directions)
        .map(|dir| u128::from(dir.waited_ms));
    let has_waited = 3 * waits.max().unwrap_or(0) >= 2 * timeout.as_millis();
    let mut planner = Planner {
        fabric,
        causes,
        round,
        first_flow: 4 * (number as u8 % 8 + 1),
        timeout,
        first_wait: if has_waited { (timeout / 8).max(short_wait(fabric)) } else { timeout },
        pings: HashMap::new(),
        lone_pairs: 0,
    };
    fabric.all_pairs().for_each(|(ends, pair)| planner.retest(ends, pair));
    let blames: Vec<&Blame> =
        causes.blames(fabric.net, &[Symptom::NoEcho]).map(|(_, blame)| blame).collect();
    planner.renew_old_echoes(&blames);
    let suspicion =
        Suspicion::new(fabric, blames.iter().flat_map(|blame| &blame.pairs).map(|ends| (*ends, 1)));
    let deciders =
        blames.iter().map(|blame| suspicion.deciders(blame, |_, a, b| fabric.pair(a, b).is_none()));
    for ends in deciders.filter(|pairs| !pairs.is_empty()).take(BLAMES).flatten() {
        planner.both_directions(ends, (timeout / 8).max(short_wait(fabric)));
    }
}

impl Planner<'_> {
    fn retest(&mut self, (a, b): (HostId, HostId), pair: &Pair) {
        let (fabric, outage) = (self.fabric, pair.outage());
        let is_nodes = fabric.pairs.contains_key(&(a, b));
        let dirs = pair.directions.iter().zip([(a, b), (b, a)]);
        let mut unanswered = dirs.filter(|(dir, _)| {
            is_nodes && !dir.answered && (dir.sent > 0 || !pair.has_round_trip())
        });
        let retests = unanswered.clone().map(|(dir, _)| dir.retests).min();
        if outage.map_or(retests == Some(0), |it| it.retested != [true; 2]) {
            // Wait long only if the path may be slow: it has a carrier, and its delay is unknown.
            let may_be_slow = is_nodes
                && !pair.has_round_trip()
                && !fabric.is_link_down(a)
                && !fabric.is_link_down(b);
            self.both_directions(
                (a, b),
                if may_be_slow { self.first_wait } else { short_wait(fabric) },
            );
            unanswered.filter(|(dir, _)| dir.retests == 0).for_each(|(_, ends)| self.ping(ends));
        } else if retests == Some(1) && fabric.is_connected((a, b), pair) {
            // Only our port seems filtered. Retest, as the other traffic may have
            // passed at another time.
            let (count, gap_ms) = if pair.has_round_trip() { (4, 0) } else { (16, 50) };
            let orders = [(a, b), (b, a)].map(|ends| Order {
                count,
                gap_ms,
                ..self.order(ends, short_wait(fabric))
            });
            self.round.orders.extend(orders);
        } else if let Some((from, to)) = self.control_for((a, b), pair) {
            self.lone_pairs += 1;
            self.both_directions((a, b), short_wait(fabric));
            self.round.orders.push(close_look(fabric, from, to, Purpose::Control));
        } else if (outage.is_some() || retests.is_some()) && is_nodes && self.is_lone(a, b) {
            if retests.is_some_and(|tries| tries < RESOLUTION_TRIES)
                && self.is_throttled((a, b), pair)
            {
                self.both_directions((a, b), self.timeout);
            } else if !pair.was_tested(Purpose::EveryFlow) && self.lone_pairs < LONE_PAIRS_PER_ROUND
            {
                self.lone_pairs += 1;
                self.round.orders.extend(
                    [(a, b), (b, a)].map(|(from, to)| order(fabric, from, to, Purpose::EveryFlow)),
                );
                let unpinged = unanswered.find(|(dir, _)| dir.ping.is_none());
                self.round.pings.extend(unpinged.map(|(_, (from, to))| (fabric.net, from, to)));
            }
        }
    }

    fn order(&self, (from, to): (HostId, HostId), wait: Duration) -> Order {
        Order { wait, first_flow: self.first_flow, ..order(self.fabric, from, to, Purpose::Reach) }
    }

    fn both_directions(&mut self, (a, b): (HostId, HostId), wait: Duration) {
        let orders = [(a, b), (b, a)].map(|ends| self.order(ends, wait));
        self.round.orders.extend(orders);
    }

    /// Has a few peers ping a host that echoes nothing, to see whether it answers other traffic.
    fn ping(&mut self, (from, to): (HostId, HostId)) {
        let (fabric, tried) = (self.fabric, self.pings.entry(to).or_default());
        let is_worth_it = fabric.works(from) || *tried < 1 || !fabric.works(to);
        if !fabric.responds(to)
            && !fabric.is_link_down(from)
            && !fabric.is_link_down(to)
            && is_worth_it
            && *tried < PINGS_PER_HOST
        {
            *tried += 1;
            self.round.pings.push((fabric.net, from, to));
        }
    }

    /// Picks a control pair. A pair that never answered may be cut, or may only have met dropouts;
    /// other traffic through the same part at the same moment tells which.
    fn control_for(&self, (a, b): (HostId, HostId), pair: &Pair) -> Option<(HostId, HostId)> {
        let fabric = self.fabric;
        let is_due = pair.is_silent()
            && pair.directions[0].retests < CONTROLLED_TRIES
            && self.lone_pairs < LONE_PAIRS_PER_ROUND;
        let mut causes = is_due.then(|| self.causes.on_path(fabric, a, b))?;
        let dropout = causes.next().filter(|cause| cause.kind == Kind::Flapping)?;
        let part = claims(dropout, fabric).find(|part| part.covers(&fabric.layout, a, b))?;
        let is_open = fabric.controlled_silences((a, b), part) < CONTROLLED_SILENCES;
        fabric.working_beside((a, b), part).next().filter(|_| is_open).map(|(ends, _)| ends)
    }

    /// Whether no cause wider than single pairs explains this pair's silence.
    fn is_lone(&self, a: HostId, b: HostId) -> bool {
        !self.causes.on_path(self.fabric, a, b).any(|cause| {
            cause.claims.iter().any(|(_, part)| !matches!(part, Part::Pairs(_)))
                && !cause.kind.lets_some_through()
        })
    }

    /// Both ends work with others, yet one never learnt the other's address.
    fn is_throttled(&self, (a, b): (HostId, HostId), pair: &Pair) -> bool {
        self.fabric.works(a)
            && self.fabric.works(b)
            && pair.directions.iter().any(|dir| !dir.resolved && !dir.no_route)
    }

    /// Retests working pairs whose last echo is older than a cut, and so proves nothing now.
    fn renew_old_echoes(&mut self, blames: &[&Blame]) {
        let fabric = self.fabric;
        let mut since_ms = HashMap::<HostId, u32>::new();
        for blame in blames.iter().filter(|it| {
            it.passing_pairs > 0 || matches!(it.part, Part::Pairs(_) | Part::HiddenUplink(_))
        }) {
            for &(a, b) in &blame.pairs {
                let Some(outage) = fabric.pair(a, b).and_then(Pair::outage) else { continue };
                let is_pair = matches!(blame.part, Part::Pairs(_));
                for host in [a, b]
                    .into_iter()
                    .filter(|host| is_pair || blame.part.holds(&fabric.layout, *host))
                {
                    since_ms
                        .entry(host)
                        .and_modify(|it| *it = outage.since_ms.max(*it))
                        .or_insert(outage.since_ms);
                }
            }
        }
        for host in fabric.network.hosts().filter(|host| fabric.is_link_down(*host)) {
            let read_ms = fabric.record.hosts[host]
                .agent
                .as_ref()
                .and_then(|agent| Some(agent.later.as_ref()?.at_ms));
            since_ms.extend(read_ms.map(|at_ms| (host, at_ms)));
        }
        if since_ms.is_empty() {
            return;
        }
        for (&(a, b), pair) in
            fabric.pairs.iter().filter(|(_, pair)| pair.has_round_trip() && pair.outage().is_none())
        {
            if pair.last_echo_ms <= since_ms.get(&a).max(since_ms.get(&b)).copied() {
                self.round.orders.push(close_look(fabric, a, b, Purpose::Reach));
            }
        }
    }
}
