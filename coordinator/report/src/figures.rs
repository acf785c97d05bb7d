//! Round trip, loss and timeout headroom at each node and each switch, from the
//! first look at every pair.

use std::collections::BTreeMap;

use netcheck_check::probes::bandwidth;
use netcheck_check::probes::messages::read::{is_blocked, latest, timeout_share};
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::statistics::quantile;
use netcheck_core::model::{HostId, Purpose};

#[derive(Clone, Debug, Default)]
pub struct Figures {
    rtts_us: Vec<u32>,
    pub sent: usize,
    pub lost: usize,
    /// The slowest rehearsed RPC, as a share of its timeout.
    pub timeout_share: Option<f64>,
    /// The rate in the slower direction; for a network, that of the median node.
    pub bandwidth_mbit: Option<f64>,
}

/// The figures of one network.
pub struct Places<'a> {
    pub whole: Figures,
    pub nodes: BTreeMap<HostId, Figures>,
    /// For the traffic between a switch's nodes and the rest.
    pub switches: BTreeMap<&'a str, Figures>,
}

impl Figures {
    /// The median of its pairs' medians.
    pub fn rtt_us(&self) -> Option<u32> {
        quantile(&mut self.rtts_us.clone(), 0.5)
    }

    pub fn loss(&self) -> Option<f64> {
        (self.sent > 0).then(|| self.lost as f64 / self.sent as f64)
    }
}

impl<'a> Places<'a> {
    pub fn of(evidence: &Evidence, fabric: &Fabric<'a>) -> Self {
        let mut places =
            Self { whole: Figures::default(), nodes: BTreeMap::new(), switches: BTreeMap::new() };
        let swept = fabric.record.samples.iter().filter(|sample| {
            sample.net == fabric.net && sample.purpose == Purpose::Sweep && !sample.void
        });
        for sample in swept {
            // A pair that is cut off has a finding, and would only blur the figures.
            let Some(pair) = fabric
                .pair(sample.from, sample.to)
                .filter(|pair| pair.directions[usize::from(sample.from > sample.to)].answered)
            else {
                continue;
            };
            places.each(fabric, (sample.from, sample.to), |figures| {
                figures.rtts_us.extend(pair.rtt_us);
                (figures.sent, figures.lost) =
                    (figures.sent + sample.sent(), figures.lost + sample.lost.len());
            });
        }
        for message in latest(fabric).into_values().filter(|message| !is_blocked(fabric, message)) {
            let share = timeout_share(fabric.record, &message.result);
            places.each(fabric, (message.from, message.to), |figures| {
                figures.timeout_share = Some(figures.timeout_share.unwrap_or(0.0).max(share))
            });
        }
        let (nodes, uplinks) =
            (bandwidth::read::nodes(evidence, fabric), bandwidth::read::uplinks(evidence, fabric));
        places.whole.bandwidth_mbit = bandwidth::read::median_mbit(&nodes);
        let lower = |figures: &mut Figures, mbit: f64| {
            figures.bandwidth_mbit =
                Some(figures.bandwidth_mbit.map_or(mbit, |other| other.min(mbit)))
        };
        nodes.iter().for_each(|rate| lower(places.nodes.entry(rate.unit).or_default(), rate.mbit));
        uplinks.iter().for_each(|rate| {
            lower(
                places.switches.entry(&fabric.layout.switches[rate.unit].name).or_default(),
                rate.mbit,
            )
        });
        places
    }

    /// Applies `add` to every place that traffic between two hosts passes.
    fn each(
        &mut self,
        fabric: &Fabric<'a>,
        (a, b): (HostId, HostId),
        mut add: impl FnMut(&mut Figures),
    ) {
        add(&mut self.whole);
        for (host, other) in
            [(a, b), (b, a)].into_iter().filter(|(host, _)| fabric.record.hosts[*host].in_job)
        {
            add(self.nodes.entry(host).or_default());
            for switch in fabric.layout.chain(host).iter().take(fabric.layout.distance(host, other))
            {
                add(self.switches.entry(&fabric.layout.switches[*switch].name).or_default());
            }
        }
    }
}
