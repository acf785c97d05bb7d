//! Lets pairs use the kernel's path, as far as the ARP budgets of both their ports allow.
//!
//! The agents keep the real budgets, across all runs. A copy here lets both ends of a pair pick
//! the same moment.
use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use netcheck_core::model::{HostId, NetId, Purpose, Record, pair_key};
use netcheck_proto::arp::{self, ArpBudget, ArpCost};
use netcheck_proto::calls::{BookArp, Echoes};
use tokio::time::{Instant, sleep};

use super::order::Order;
use super::{Hop, Session};

/// The frames a second that optional pairs leave to later steps and other runs.
const SPARE: u32 = 2;
/// How often a step that waits for the budget asks for it.
pub const BUDGET_RETRY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// Worth waiting for the budget, for up to half of the time left.
    Must,
    /// May take what is left of the budget.
    Should,
    May,
}

#[derive(Default)]
pub struct Bookings {
    /// By host and physical port.
    budgets: HashMap<(HostId, u32), ArpBudget>,
    booked: HashSet<(NetId, (HostId, HostId))>,
}

pub(super) fn key((net, a, b): Hop) -> (NetId, (HostId, HostId)) {
    (net, pair_key(a, b))
}

/// One port's part in the ARP between two hosts.
struct Share {
    host: HostId,
    interface: u32,
    port: u32,
    peer: IpAddr,
    limit: u32,
    is_exempt: bool,
}

fn share(
    record: &Record,
    slurm_net: Option<NetId>,
    (net, host, peer): Hop,
    spare: u32,
) -> Option<Share> {
    let (network, agent) = (&record.networks[net], record.hosts[host].agent.as_ref()?);
    let interface = agent.inventory.interface(network.end(host)?.index)?;
    Some(Share {
        host,
        interface: interface.index,
        port: agent.port_of(interface).index,
        peer: network.end(peer)?.address.addr(),
        limit: arp::limit(agent.greeting.arp_per_second, spare),
        is_exempt: !record.hosts[host].in_job && slurm_net == Some(net),
    })
}

impl Session<'_> {
    /// Whether traffic may take the kernel's path between two hosts.
    pub fn is_booked(&self, hop: Hop) -> bool {
        self.bookings.booked.contains(&key(hop))
            || self.neighbours.cost(&self.record, hop).is_none()
    }

    /// Books the ARP of these pairs: the most needed first, and otherwise in order.
    pub async fn book_paths(&mut self, wanted: &[(Hop, Need)]) {
        self.read_entries(
            wanted.iter().flat_map(|((net, a, b), _)| [(*net, *a, *b), (*net, *b, *a)]),
        )
        .await;
        let (mut due, mut seen) = (wanted.to_vec(), HashSet::new());
        due.sort_by_key(|(_, need)| *need);
        due.retain(|(hop, _)| seen.insert(key(*hop)));
        let until = Instant::now() + self.agents.time_left() / 2;
        loop {
            due.retain(|(hop @ (_, a, b), _)| {
                !self.is_booked(*hop) && self.record.is_present(*a) && self.record.is_present(*b)
            });
            let costed = due.iter().filter_map(|(hop, need)| {
                Some((*hop, self.neighbours.cost(&self.record, *hop)?, *need))
            });
            let wave = self.book(costed.collect()).await;
            self.bookings.booked.extend(wave.iter().copied().map(key));
            if due.iter().all(|(hop, need)| *need != Need::Must || self.is_booked(*hop))
                || Instant::now() + BUDGET_RETRY >= until
            {
                return;
            }
            // The frames must go in the second that they were booked for.
            self.try_paths(&wave, false, Duration::ZERO).await;
            sleep(BUDGET_RETRY).await;
        }
    }

    /// Books what fits at both ends, and returns that. An agent books its own requests as it sends them.
    pub async fn book(&mut self, wanted: Vec<(Hop, ArpCost, Need)>) -> Vec<Hop> {
        if wanted.is_empty() {
            return Vec::new();
        }
        let (record, now) = (&self.record, self.agents.moment(0).elapsed());
        let (slurm_net, mut chosen, mut calls) =
            (record.slurm_net(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (hop @ (net, a, b), cost, need) in wanted {
            let spare = if need == Need::May { SPARE } else { 0 };
            let [Some(own), Some(other)] =
                [hop, (net, b, a)].map(|hop| share(record, slurm_net, hop, spare))
            else {
                continue;
            };
            let budgets = &mut self.bookings.budgets;
            let mut fits = |it: &Share| {
                it.is_exempt
                    || budgets
                        .entry((it.host, it.port))
                        .or_insert_with(|| after_dial(record, it))
                        .fits(now, it.peer, cost, it.limit)
            };
            if !(fits(&own) && fits(&other)) {
                continue;
            }
            for it in [own, other] {
                budgets
                    .entry((it.host, it.port))
                    .and_modify(|budget| budget.book(now, it.peer, cost));
                if it.host == b || !matches!(cost, ArpCost::Frames(_)) {
                    calls
                        .entry((it.host, it.is_exempt))
                        .or_default()
                        .push((chosen.len(), (it.interface, it.peer, cost, spare)));
                }
            }
            chosen.push((hop, if matches!(cost, ArpCost::Frames(_)) { 1 } else { 2 }));
        }
        let (places, calls): (Vec<Vec<usize>>, Vec<_>) = calls
            .into_iter()
            .map(|((host, is_exempt), own)| {
                let (places, wanted) = own.into_iter().unzip();
                (places, (host, BookArp { wanted, is_exempt }))
            })
            .unzip();
        for answer in self.ask("the booking of ARP", &calls, Duration::ZERO).await {
            places[answer.place]
                .iter()
                .zip(answer.reply)
                .filter(|(_, fits)| *fits)
                .for_each(|(place, _)| chosen[*place].1 -= 1);
        }
        chosen.into_iter().filter(|(_, missing)| *missing == 0).map(|(hop, _)| hop).collect()
    }

    /// Sends a few probes on each hop by the kernel's path or `directly`, and records nothing.
    pub async fn try_paths(
        &mut self,
        hops: &[Hop],
        directly: bool,
        wait: Duration,
    ) -> HashMap<Hop, Echoes> {
        let wait = wait.min(self.agents.time_left() / 2);
        let order = |&(net, from, to): &Hop| Order {
            net,
            from,
            to,
            purpose: Purpose::Control,
            count: 3,
            first_flow: 0,
            size: 0,
            gap_ms: 0,
            wait,
        };
        let (orders, first_id): (Vec<Order>, _) =
            (hops.iter().map(order).collect(), self.batches.ids(hops.len() as u32));
        let (calls, expected) = super::batches::probe_calls(
            &self.record,
            directly.then_some(&self.neighbours),
            &orders,
            first_id,
        );
        let answers = self.ask("the latency probe", &calls, expected).await;
        let hop = |echoes: &Echoes| hops.get(echoes.id.checked_sub(first_id)? as usize).copied();
        answers
            .into_iter()
            .flat_map(|it| it.reply)
            .filter_map(|echoes| Some((hop(&echoes)?, echoes)))
            .collect()
    }
}

/// A port's budget once the coordinator has connected.
fn after_dial(record: &Record, share: &Share) -> ArpBudget {
    let mut budget = ArpBudget::default();
    if let Some(agent) = &record.hosts[share.host].agent
        && agent
            .inventory
            .holder_of(agent.address)
            .is_some_and(|it| agent.port_of(it).index == share.port)
    {
        budget.book(
            Duration::from_millis(record.connected_ms.into()),
            agent.address,
            ArpCost::Dial,
        );
    }
    budget
}
