//! `tcp-blocked`: a firewall passes the probes but stops the ports that srun and MPI listen on.

use std::collections::BTreeSet;

use super::are_few;
use crate::diagnose::locate::{Blame, Culprit, Side};
use crate::diagnose::scene::names;
use crate::diagnose::view::{Symptom, View};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::HostId;
use crate::words;

type Located<'a> = (&'a View<'a>, Blame);

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    let is_a_hosts = |(_, blame): &Located| {
        matches!(blame.culprit, Culprit::Node { .. } | Culprit::Group(_) | Culprit::Network)
    };
    let (on_hosts, between): (Vec<_>, Vec<_>) =
        causes.follow(case, Symptom::SrunPort).into_iter().partition(is_a_hosts);
    let ports = match case.record.policy.slurm.srun_ports {
        Some((first, last)) => format!("SrunPortRange ({first}-{last})"),
        None => "the ephemeral ports of srun and MPI".into(),
    };
    let mut found: Vec<_> = host_firewalls(case, &on_hosts, &ports).into_iter().collect();
    found.extend(between.into_iter().map(|(view, blame)| {
        let summary = format!(
            "TCP connections {} to {ports} are blocked on {}",
            blame.traffic(view),
            view.label
        );
        let advice = format!("Look for a firewall rule or an ACL at {}", blame.suspect(view));
        Cause::of_blame(
            Finding::new(Kind::TcpBlocked, Severity::Warn, summary, advice),
            view,
            Symptom::SrunPort,
            blame,
        )
    }));
    found
}

/// One firewall covers all of a host's networks, and one image all of its hosts, so this is one finding.
fn host_firewalls(case: &Case, blames: &[Located], ports: &str) -> Option<Cause> {
    let hosts: BTreeSet<HostId> =
        blames.iter().flat_map(|(view, blame)| blame.culprit.hosts(view)).collect();
    let nets: BTreeSet<_> = blames.iter().map(|(view, _)| view.net).collect();
    hosts.first()?;
    let is_certain = |host: &HostId| {
        blames
            .iter()
            .any(|(_, blame)| blame.culprit == Culprit::Node { host: *host, certain: true })
    };
    // Where many nodes block them the site means to, and may have opened ports that netcheck does not know.
    let is_odd = are_few(hosts.len(), case.record.agents().count());
    let direction = if blames.iter().all(|(_, blame)| blame.side == Side::Outbound) {
        "outgoing"
    } else {
        "incoming"
    };
    let summary = format!(
        "A firewall on {} blocks {direction} TCP connections to {ports} on {}",
        names(case.record, hosts.iter().copied()),
        words::list(nets.iter().map(|net| &case.views[*net].label))
    );
    let advice = "Trust the cluster's networks in that firewall (`nft list \
        ruleset`, `firewall-cmd --list-all`), or set and open \
        SrunPortRange and MPI's ports";
    let finding = Finding::new(
        Kind::TcpBlocked,
        if is_odd { Severity::Fail } else { Severity::Warn },
        summary,
        advice,
    );
    let drain = hosts.iter().all(is_certain);
    let mut cause = Cause::of_hosts(finding, hosts).draining(drain);
    cause.nets.extend(nets.first().filter(|_| nets.len() == 1));
    cause.claims = blames.iter().map(|(view, blame)| (view.net, blame.culprit.clone())).collect();
    Some(cause)
}
