//! `clock-skew`: a clock so far from the controller's that munge rejects its credentials.

use netcheck_core::faults::ClockSkew;
use netcheck_core::infer::blame::Span;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::quantile;
use netcheck_core::model::{HostId, Kind, Record, Severity};

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    let ttl_ms = record.policy.thresholds.munge_ttl.as_millis() as u64;
    let offsets: Vec<(HostId, i64)> =
        record.agents().map(|(host, agent)| (host, agent.clock_offset_ms)).collect();
    let Some(median) = median(&offsets) else { return Vec::new() };
    let agreeing =
        offsets.iter().filter(|(_, offset)| offset.abs_diff(median) < ttl_ms / 2).count();
    let (clocks, reference, is_against_controller) = match controller(record) {
        // When the nodes agree with each other, it is the controller that is off.
        Some((host, own))
            if own.abs_diff(median) >= ttl_ms / 2
                && agreeing >= 2
                && 2 * agreeing > offsets.len() =>
        {
            let others = offsets.iter().copied().filter(|(other, _)| *other != host);
            (others.chain([(host, own)]).collect(), median, false)
        }
        Some((_, own)) => (offsets.clone(), own, true),
        None => (offsets.clone(), median, false),
    };

    // A node that is ahead of the controller finds a fresh credential expired.
    let slurm_limit_ms = |&(host, offset): &(HostId, i64)| {
        let is_ahead = (offset > reference) != (record.controller == Some(host));
        let limits = record
            .policy
            .slurm
            .credential_life
            .filter(|_| is_ahead)
            .into_iter()
            .chain(record.policy.slurm.token_life);
        limits
            .map(|it| it.as_millis() as u64)
            .min()
            .filter(|limit| (*limit..ttl_ms).contains(&offset.abs_diff(reference)))
    };
    let severity_of = |clock: &(HostId, i64)| match clock.1.abs_diff(reference) {
        skew if skew >= ttl_ms || slurm_limit_ms(clock).is_some() => Severity::Fail,
        skew if skew >= ttl_ms / 2 => Severity::Warn,
        _ => Severity::Info,
    };
    let cause = |severity: Severity| {
        let skewed = clocks.iter().filter(|clock| severity_of(clock) == severity);
        let clock @ (_, worst) =
            skewed.clone().max_by_key(|(_, offset)| offset.abs_diff(reference))?;
        let hosts: Vec<HostId> = skewed.map(|(host, _)| *host).collect();
        let fault = ClockSkew {
            ahead_ms: worst.saturating_sub(reference),
            is_against_controller,
            slurm_limit_ms: slurm_limit_ms(clock),
        };
        let read_ms = hosts
            .iter()
            .map(|host| record.hosts[*host].agent.as_ref()?.clock_read_ms)
            .min()
            .flatten();
        let seen = Span::of([record.connected_ms].into_iter().chain(read_ms));

        Some(Observed::of_hosts(fault, Kind::ClockSkew, severity, hosts).during(seen))
    };
    [Severity::Fail, Severity::Warn].into_iter().filter_map(cause).collect()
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
