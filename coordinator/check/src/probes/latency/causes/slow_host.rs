//! `slow-host`: packets arrive on time and then wait for the processor.

use std::collections::BTreeMap;

use netcheck_core::faults::SlowHost;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::thresholds::COINCIDENCES;
use netcheck_core::model::{Kind, Purpose, Severity};

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let threshold = record.policy.thresholds.slow_host.as_micros();
    let crowded = record.crowded();
    let timed = record
        .samples
        .iter()
        .filter(|sample| sample.purpose == Purpose::HostTiming && sample.rtt_us.len() >= 5);
    let slow = timed.filter(|sample| {
        u128::from(sample.dwell_us.median_us) > threshold
            && record.is_present(sample.to)
            && !crowded.contains(&sample.to)
    });
    let slow: Vec<_> =
        slow.map(|sample| (sample.to, sample)).collect::<BTreeMap<_, _>>().into_values().collect();
    let causes =
        slow.chunks(if slow.len() > COINCIDENCES { slow.len() } else { 1 }).filter_map(|samples| {
            let worst = samples.iter().max_by_key(|sample| sample.dwell_us.median_us)?;
            let fault = SlowHost { delay_us: worst.dwell_us.median_us, rtt_us: worst.median_us()? };
            let hosts = samples.iter().map(|sample| sample.to);
            Some(
                Observed::of_hosts(fault, Kind::SlowHost, Severity::Warn, hosts)
                    .claiming(evidence.fabrics.keys()),
            )
        });
    causes.collect()
}
