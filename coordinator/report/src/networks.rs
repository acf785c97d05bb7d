//! The figures of each network.

use ipnet::IpNet;
use netcheck_check::probes::broadcasts::read::{limit_of, senders};
use netcheck_check::probes::messages::read as messages;
use netcheck_check::probes::{bandwidth, rdma};
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::statistics::quantile;
use netcheck_core::model::thresholds::MISSED_LOSS;
use netcheck_core::model::{ByHost, ByNet, Port, Purpose, Sample, Transport};
use netcheck_proto::calls::{Exchanged, Outcome};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct NetworkSummary {
    pub id: String,
    /// The network's name in report sentences.
    pub label: String,
    pub interface: String,
    pub subnets: Vec<IpNet>,
    pub nodes: usize,
    pub pairs_probed: usize,
    pub pairs_total: usize,
    /// Counts only the sweep of connected pairs, so that no dead node or retest skews the loss.
    pub probes_sent: usize,
    pub probes_lost: usize,
    pub loss_percent: f64,
    /// The slightest steady loss on any one port that 19 checks in 20 would have seen.
    pub visible_loss_percent: Option<f64>,
    pub rtt_median_us: Option<u32>,
    pub rtt_p99_us: Option<u32>,
    /// Time in the answering hosts, which is not part of the round trip.
    pub host_delay_median_us: Option<u32>,
    pub timeouts: Option<Timeouts>,
    pub broadcasts: Option<Broadcasts>,
    /// Ordered pairs, and the median of their least round trips.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rdma_pairs_probed: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rdma_rtt_median_us: Option<u32>,
    /// The median node's rate, in its slower direction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth_mbit: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth_over: Option<Transport>,
}

/// The slowest rehearsed RPC, against Slurm's limits.
#[derive(Clone, Debug, Serialize)]
pub struct Timeouts {
    pub exchanges: usize,
    pub slowest_connect_us: u32,
    pub slowest_exchange_us: u32,
    pub tcp_timeout_percent: f64,
    pub message_timeout_percent: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Broadcasts {
    /// The frames of all bursts and ramps.
    pub frames_sent: usize,
    /// The burst that fared worst.
    pub burst: usize,
    pub burst_answered: usize,
    pub limit_pps: Option<u32>,
    /// The highest rate that was ramped to, if no limit was found.
    pub no_limit_up_to_pps: Option<u32>,
}

pub fn summarise(evidence: &Evidence, pairs_probed: &ByNet<usize>) -> Vec<NetworkSummary> {
    evidence
        .all_fabrics()
        .map(|fabric| summary(evidence, fabric, pairs_probed.get(fabric.net).copied()))
        .collect()
}

/// A network without IP has no `pairs_probed` but those of RDMA.
fn summary(evidence: &Evidence, fabric: &Fabric, pairs_probed: Option<usize>) -> NetworkSummary {
    let rdma = rdma::read::pairs(fabric.record, fabric.net);
    let rdma_pairs_probed = fabric
        .record
        .rail(fabric.net)
        .map(|_| 2 * rdma.values().filter(|pair| pair.is_decided()).count());
    let is_first = |sample: &&Sample| {
        sample.net == fabric.net
            && (sample.purpose == Purpose::Sweep
                || sample.purpose == Purpose::FullSize
                    && sample.sent() > 1
                    && !sample.rtt_us.is_empty())
    };
    let swept: Vec<_> = fabric.record.samples.iter().filter(is_first).collect();
    let is_answered = |sample: &Sample| {
        fabric
            .pair(sample.from, sample.to)
            .is_some_and(|pair| pair.directions[usize::from(sample.from > sample.to)].answered)
    };
    let counted = swept.iter().filter(|sample| !sample.void && is_answered(sample));
    let (probes_sent, probes_lost) = counted
        .fold((0, 0), |(sent, lost), sample| (sent + sample.sent(), lost + sample.lost.len()));
    let mut rtts: Vec<u32> = swept
        .iter()
        .filter(|sample| sample.size == 0)
        .flat_map(|sample| sample.rtt_us.iter().copied())
        .collect();
    let mut dwells: Vec<u32> = swept
        .iter()
        .filter(|sample| !sample.rtt_us.is_empty())
        .map(|sample| sample.dwell_us.median_us)
        .collect();
    let nodes = fabric.network.ends.len();
    NetworkSummary {
        id: fabric.network.id.clone(),
        label: fabric.label.clone(),
        interface: fabric.network.interface.clone(),
        subnets: fabric.network.subnets.clone(),
        nodes,
        pairs_probed: pairs_probed.or(rdma_pairs_probed).unwrap_or(0),
        rdma_pairs_probed,
        rdma_rtt_median_us: quantile(
            &mut rdma.values().filter_map(|pair| pair.rtt_us()).collect::<Vec<_>>(),
            0.5,
        ),
        bandwidth_mbit: bandwidth::read::median_mbit(&bandwidth::read::nodes(evidence, fabric)),
        bandwidth_over: fabric
            .record
            .transfers
            .iter()
            .find(|it| it.net == fabric.net)
            .map(|it| it.over),
        pairs_total: nodes * nodes.saturating_sub(1),
        probes_sent,
        probes_lost,
        loss_percent: 100.0 * probes_lost as f64 / probes_sent.max(1) as f64,
        visible_loss_percent: visible_loss_percent(fabric, &swept),
        rtt_median_us: quantile(&mut rtts, 0.5),
        rtt_p99_us: quantile(&mut rtts, 0.99),
        host_delay_median_us: quantile(&mut dwells, 0.5),
        timeouts: timeouts(fabric),
        broadcasts: broadcasts(fabric),
    }
}

/// The least loss that the sweep would see.
/// One lost probe triggers a retest, so the port with the fewest probes decides.
fn visible_loss_percent(fabric: &Fabric, swept: &[&Sample]) -> Option<f64> {
    let mut probes = ByHost::from(vec![0; fabric.record.hosts.len()]);
    for sample in swept.iter().filter(|sample| !sample.void && !sample.rtt_us.is_empty()) {
        [sample.from, sample.to].into_iter().for_each(|host| probes[host] += sample.sent());
    }
    let fewest = probes.into_iter().filter(|probes| *probes > 0).min()?;
    Some((1000.0 * (1.0 - MISSED_LOSS.powf(1.0 / fewest as f64))).ceil() / 10.0)
}

fn timeouts(fabric: &Fabric) -> Option<Timeouts> {
    // A filtered port is not a slow one.
    let results: Vec<_> = messages::latest(fabric)
        .into_values()
        .filter(|it| it.port != Port::Stream && !messages::is_blocked(fabric, it))
        .map(|it| it.result)
        .collect();
    let slowest = Exchanged {
        outcome: Outcome::Done,
        connect_us: results.iter().map(|result| result.connect_us).max()?,
        total_us: results.iter().map(|result| result.total_us).max()?,
    };
    let (connect, whole) = messages::timeout_shares(fabric.record, &slowest);
    Some(Timeouts {
        exchanges: results.len(),
        slowest_connect_us: slowest.connect_us,
        slowest_exchange_us: slowest.total_us,
        tcp_timeout_percent: 100.0 * connect,
        message_timeout_percent: 100.0 * whole,
    })
}

fn broadcasts(fabric: &Fabric) -> Option<Broadcasts> {
    let bursts = fabric.record.bursts.iter().filter(|burst| burst.net == fabric.net);
    let ramps = fabric.record.ramps.iter().filter(|ramp| ramp.net == fabric.net);
    let steps = ramps.clone().flat_map(|ramp| &ramp.steps);
    let frames_sent = bursts
        .clone()
        .map(|burst| burst.targets.len())
        .chain(steps.clone().map(|step| step.sent as usize))
        .sum();
    let firsts = senders(bursts)
        .into_values()
        .map(|bursts| (bursts[0].missed.len(), bursts[0].targets.len()));
    let (missed, burst) = firsts.max().unwrap_or_default();
    let limit_pps = ramps.filter_map(limit_of).map(|limit| limit.per_second).min();
    let no_limit_up_to_pps = steps.map(|step| step.rate()).max().filter(|_| limit_pps.is_none());
    (frames_sent > 0).then_some(Broadcasts {
        frames_sent,
        burst,
        burst_answered: burst.saturating_sub(missed),
        limit_pps,
        no_limit_up_to_pps,
    })
}
