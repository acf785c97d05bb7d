//! The best rate of each node and each uplink, compared with its hardware class.

use std::collections::BTreeMap;

use netcheck_core::faults::Rate;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::thresholds::AGREEING_NODES;
use netcheck_core::model::{HostId, Load, SwitchId, Transfer};

/// Only nodes of one model, whose links claim one speed, are compared.
pub type PeerGroup = (Option<usize>, Option<u32>);

/// What went from one unit to another in one round.
#[derive(Clone, Copy, Debug)]
struct Flow {
    mbit: f64,
    /// The number of nodes at each end, and one of their transfers.
    width: usize,
    sample: Transfer,
}

pub fn peer_group(evidence: &Evidence, fabric: &Fabric, host: HostId) -> PeerGroup {
    let port = || {
        let label = evidence.record.rail(fabric.net)?.end(host)?.label();
        Some(evidence.record.rdma_ports(host).find(|it| it.label() == label)?.rate_mbit)
    };
    (
        evidence.classes.place(host),
        fabric.interface(host).and_then(|it| it.speed_mbit).or_else(port),
    )
}

pub fn nodes(evidence: &Evidence, fabric: &Fabric) -> Vec<Rate<HostId>> {
    rates(
        flows(fabric, Load::Nodes, Some),
        |host| peer_group(evidence, fabric, host),
        |_| f64::INFINITY,
    )
}

pub fn uplinks(evidence: &Evidence, fabric: &Fabric) -> Vec<Rate<SwitchId>> {
    let mut usual = BTreeMap::<PeerGroup, f64>::new();
    for rate in nodes(evidence, fabric).into_iter().filter(|rate| !rate.is_slow()) {
        let least = usual.entry(peer_group(evidence, fabric, rate.unit)).or_insert(f64::INFINITY);
        *least = least.min(rate.mbit);
    }
    let of_leaf = |leaf: SwitchId| {
        commonest(
            fabric.layout.switches[leaf]
                .members
                .iter()
                .map(|host| peer_group(evidence, fabric, *host)),
        )
        .unwrap_or_default()
        .0
    };
    // What the nodes could send: a few cannot fill an uplink, least of all towards slower nodes.
    let offered = |flow: &Flow| {
        let each = [flow.sample.from, flow.sample.to]
            .map(|host| usual.get(&peer_group(evidence, fabric, host)).copied().unwrap_or(0.0));
        flow.width as f64 * each[0].min(each[1])
    };
    rates(flows(fabric, Load::Uplinks, |host| fabric.layout.leaf(host)), of_leaf, offered)
}

/// The median node's rate, in its slower direction.
pub fn median_mbit(rates: &[Rate<HostId>]) -> Option<f64> {
    let mut slower: Vec<f64> = rates
        .chunk_by(|a, b| a.unit == b.unit)
        .map(|own| own.iter().map(|it| it.mbit).fold(f64::INFINITY, f64::min))
        .collect();
    slower.sort_by(f64::total_cmp);
    slower.get(slower.len() / 2).copied()
}

/// Flows by unit and by whether they are inbound.
type Flows<U> = BTreeMap<(U, bool), Vec<Flow>>;

fn flows<U: Copy + Ord>(
    fabric: &Fabric,
    load: Load,
    unit: impl Fn(HostId) -> Option<U>,
) -> Flows<U> {
    let mut rounds = BTreeMap::<_, Flow>::new();
    for &sample in
        fabric.record.transfers.iter().filter(|it| it.net == fabric.net && it.load == load)
    {
        if let Some(ends) = unit(sample.from).zip(unit(sample.to)) {
            let flow =
                rounds.entry((ends, sample.at_ms)).or_insert(Flow { mbit: 0.0, width: 0, sample });
            (flow.mbit, flow.width) = (flow.mbit + sample.mbit, flow.width + 1);
        }
    }
    let mut flows = Flows::new();
    for (((from, to), _), flow) in rounds {
        [(from, false), (to, true)]
            .into_iter()
            .for_each(|side| flows.entry(side).or_default().push(flow));
    }
    flows
}

/// Each unit is judged by its best rate, as a slow peer can only lower it. The standard is the
/// upper quartile of the first rounds, when all ran at once, and never a rate only one pair
/// reached.
fn rates<U: Copy + Ord>(
    flows: Flows<U>,
    peer_group: impl Fn(U) -> PeerGroup,
    offered: impl Fn(&Flow) -> f64,
) -> Vec<Rate<U>> {
    let best = |flows: &mut dyn Iterator<Item = &Flow>| {
        flows.max_by(|a, b| a.mbit.total_cmp(&b.mbit)).copied()
    };
    let mut firsts = BTreeMap::<PeerGroup, Vec<f64>>::new();
    for ((unit, _), own) in &flows {
        firsts
            .entry(peer_group(*unit))
            .or_default()
            .extend(best(&mut own.iter().filter(|it| !it.sample.retest)).map(|it| it.mbit));
    }
    firsts.retain(|_, all| all.len() > 2 * AGREEING_NODES);
    firsts.values_mut().for_each(|all| all.sort_by(|a, b| b.total_cmp(a)));
    let rate = |(&(unit, is_inbound), own): (&(U, bool), &Vec<Flow>)| {
        let best = best(&mut own.iter())?;
        let standard = firsts.get(&peer_group(unit)).map(|all| all[(all.len() / 4).max(2)]);
        let expected = standard.map(|it| it.min(offered(&best))).filter(|it| *it > 0.0);
        Some(Rate {
            unit,
            is_inbound,
            mbit: best.mbit,
            expected,
            best: best.sample,
            was_retested: own.iter().any(|it| it.sample.retest),
        })
    };
    flows.iter().filter_map(rate).collect()
}
