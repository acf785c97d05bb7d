//! The figures of each network.

use ipnet::IpNet;
use serde::Serialize;

use crate::diagnose::Case;
use crate::diagnose::view::View;
use crate::record::{Purpose, Sample, quantile};

#[derive(Clone, Debug, Serialize)]
pub struct NetworkSummary {
    pub id: String,
    /// What sentences call it.
    pub label: String,
    pub interface: String,
    pub subnets: Vec<IpNet>,
    pub nodes: usize,
    pub pairs_probed: usize,
    pub pairs_total: usize,
    /// The first probes of the pairs that reach each other, so that neither a dead node nor a retest skews the loss.
    pub probes_sent: usize,
    pub probes_lost: usize,
    pub loss_percent: f64,
    pub rtt_median_us: Option<u32>,
    pub rtt_p99_us: Option<u32>,
    /// Time in the answering hosts, which is not part of the round trip.
    pub host_delay_median_us: Option<u32>,
}

pub fn summarise(case: &Case, pairs_probed: &[usize]) -> Vec<NetworkSummary> {
    case.views.iter().zip(pairs_probed).map(|(view, probed)| summary(view, *probed)).collect()
}

fn summary(view: &View, pairs_probed: usize) -> NetworkSummary {
    let is_first = |sample: &&Sample| sample.net == view.net && sample.purpose == Purpose::Sweep;
    let swept: Vec<_> = view.record.samples.iter().filter(is_first).collect();
    let is_answered = |sample: &Sample| {
        view.pair(sample.from, sample.to)
            .is_some_and(|pair| pair.directions[usize::from(sample.from > sample.to)].answered)
    };
    let counted = swept.iter().filter(|sample| !sample.void && is_answered(sample));
    let (probes_sent, probes_lost) = counted
        .fold((0, 0), |(sent, lost), sample| (sent + sample.sent(), lost + sample.lost.len()));
    let mut rtts: Vec<u32> =
        swept.iter().flat_map(|sample| sample.rtt_us.iter().copied()).collect();
    let mut dwells: Vec<u32> = swept
        .iter()
        .filter(|sample| !sample.rtt_us.is_empty())
        .map(|sample| sample.dwell_us.median_us)
        .collect();
    let nodes = view.network.ends.len();
    NetworkSummary {
        id: view.network.id.clone(),
        label: view.label.clone(),
        interface: view.network.interface.clone(),
        subnets: view.network.subnets.clone(),
        nodes,
        pairs_probed,
        pairs_total: nodes * nodes.saturating_sub(1),
        probes_sent,
        probes_lost,
        loss_percent: 100.0 * probes_lost as f64 / probes_sent.max(1) as f64,
        rtt_median_us: quantile(&mut rtts, 0.5),
        rtt_p99_us: quantile(&mut rtts, 0.99),
        host_delay_median_us: quantile(&mut dwells, 0.5),
    }
}
