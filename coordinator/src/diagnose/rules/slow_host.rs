//! `slow-host`: packets arrive on time and then wait for the processor.

use std::collections::BTreeMap;

use crate::diagnose::scene::names;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::Purpose;
use crate::words::duration;

/// More slow hosts than this are one finding.
const LISTED: usize = 4;

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let record = case.record;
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
        slow.chunks(if slow.len() > LISTED { slow.len() } else { 1 }).filter_map(|samples| {
            let worst = samples.iter().max_by_key(|sample| sample.dwell_us.median_us)?;
            let (delay_us, rtt_us) = (worst.dwell_us.median_us, worst.median_us()?);
            let hosts = samples.iter().map(|sample| sample.to);
            let summary = format!(
                "Packets wait {}{} inside {} before they are handled; the network takes only {}",
                if samples.len() > 1 { "up to " } else { "" },
                duration(delay_us.into()),
                names(record, hosts.clone()),
                duration(rtt_us.into())
            );
            let advice = "It is the host and not the network: look at its load, \
                memory pressure and CPU throttling";
            let finding = Finding::new(Kind::SlowHost, Severity::Warn, summary, advice)
                .with("host_delay_us", delay_us)
                .with("rtt_us", rtt_us);
            Some(Cause::of_hosts(finding, hosts).claiming(0..case.views.len()))
        });
    causes.collect()
}
