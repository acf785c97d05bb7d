//! `latency`: delay in the network, blamed on the node or switch that it follows.

use netcheck_core::faults::HighLatency;
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::quantile;
use netcheck_core::model::{Kind, Severity};

use crate::probes::latency::read::follow;

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let mut rtts: Vec<u32> =
            blame.pairs.iter().filter_map(|(a, b)| fabric.pair(*a, *b)?.rtt_us).collect();
        let fault = HighLatency { rtt_us: quantile(&mut rtts, 0.5).unwrap_or(0) };
        Observed::of_blame(fault, Kind::Latency, Severity::Warn, fabric, blame)
    };
    follow(evidence, causes, Symptom::Slow).into_iter().map(cause).collect()
}
