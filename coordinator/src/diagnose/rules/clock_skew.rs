//! `clock-skew`: a clock so far from the controller's that munge rejects its credentials.

use super::are_few;
use crate::diagnose::scene::names;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::{HostId, Record, quantile};
use crate::words::duration;

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let record = case.record;
    let ttl_ms = record.policy.thresholds.munge_ttl.as_millis() as u64;
    let offsets: Vec<(HostId, i64)> =
        record.agents().map(|(host, agent)| (host, agent.clock_offset_ms)).collect();
    let Some(median) = median(&offsets) else { return Vec::new() };
    let agreeing =
        offsets.iter().filter(|(_, offset)| offset.abs_diff(median) < ttl_ms / 2).count();
    let (clocks, reference, whose) = match controller(record) {
        // When the nodes agree with each other, it is the controller that is off.
        Some((host, own))
            if own.abs_diff(median) >= ttl_ms / 2
                && agreeing >= 2
                && 2 * agreeing > offsets.len() =>
        {
            let others = offsets.iter().copied().filter(|(other, _)| *other != host);
            (others.chain([(host, own)]).collect(), median, "the other nodes'")
        }
        Some((_, own)) => (offsets.clone(), own, "the controller's"),
        None => (offsets.clone(), median, "the other nodes'"),
    };
    let witnesses =
        clocks.iter().filter(|(_, offset)| offset.abs_diff(reference) < ttl_ms / 2).count();

    let cause = |(severity, range): (Severity, std::ops::Range<u64>)| {
        let skewed =
            clocks.iter().filter(|(_, offset)| range.contains(&offset.abs_diff(reference)));
        let (_, worst) = skewed.clone().max_by_key(|(_, offset)| offset.abs_diff(reference))?;
        let hosts: Vec<HostId> = skewed.map(|(host, _)| *host).collect();
        let summary = format!(
            "The clock of {} is {}{} {} {whose}; munge {} credentials at {}",
            names(record, hosts.iter().copied()),
            if hosts.len() > 1 { "up to " } else { "" },
            duration(worst.abs_diff(reference).saturating_mul(1000)),
            if *worst > reference { "ahead of" } else { "behind" },
            if severity == Severity::Fail { "rejects" } else { "will reject" },
            duration(ttl_ms.saturating_mul(1000)),
        );
        let advice = "See why it does not follow NTP (`chronyc tracking`), \
            then step it with `chronyc makestep`";
        let finding = Finding::new(Kind::ClockSkew, severity, summary, advice)
            .with("skew_ms", worst.saturating_sub(reference));
        let drain = witnesses >= 2 && are_few(hosts.len(), offsets.len());
        Some(Cause::of_hosts(finding, hosts).draining(drain))
    };
    [(Severity::Fail, ttl_ms..u64::MAX), (Severity::Warn, ttl_ms / 2..ttl_ms)]
        .into_iter()
        .filter_map(cause)
        .collect()
}

/// The coordinator's own clock, at offset 0, breaks a tie.
fn median(offsets: &[(HostId, i64)]) -> Option<i64> {
    let mut votes: Vec<i64> = offsets.iter().map(|(_, offset)| *offset).collect();
    votes.extend((!votes.is_empty() && votes.len().is_multiple_of(2)).then_some(0));
    quantile(&mut votes, 0.5)
}

/// Without an agent there, the controller's clock is still known if the check runs on it.
fn controller(record: &Record) -> Option<(HostId, i64)> {
    let id = record.controller?;
    let host = &record.hosts[id];
    let is_here = record.coordinator.split('.').next() == host.name.split('.').next();
    Some((id, host.agent.as_ref().map(|agent| agent.clock_offset_ms).or(is_here.then_some(0))?))
}
