//! `slow-host`: packets arrive on time and then wait for the processor.

use std::collections::BTreeMap;

use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::thresholds::COINCIDENCES;
use crate::model::{Kind, Purpose, Severity};
use crate::probes::phrases::names;
use crate::words::{Wording, duration};

/// The figures of the slowest.
#[derive(Debug)]
struct SlowHost {
    delay_us: u32,
    rtt_us: u32,
}

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Cause> {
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
                Cause::of_hosts(fault, Kind::SlowHost, Severity::Warn, hosts)
                    .claiming(0..evidence.fabrics.len()),
            )
        });
    causes.collect()
}

impl Fault for SlowHost {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "Packets wait {}{} inside {} before they are handled; the network takes only {}",
            if cause.hosts.len() > 1 { "up to " } else { "" },
            duration(self.delay_us.into()),
            names(evidence.record, &cause.hosts),
            duration(self.rtt_us.into())
        );
        let advice = "It is the host and not the network: look at its load, memory pressure and \
                      CPU throttling";
        Wording::new(summary, advice)
            .with("host_delay_us", self.delay_us)
            .with("rtt_us", self.rtt_us)
    }
}
