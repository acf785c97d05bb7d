//! `probe-blocked`: the host answers, but netcheck's own port is filtered. That is our failure, not the node's.

use std::collections::BTreeSet;

use crate::diagnose::locate::{Blame, Culprit};
use crate::diagnose::scene::names;
use crate::diagnose::view::{Symptom, View};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::HostId;
use crate::words;

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    let follow = |(protocol, symptom)| {
        causes.follow(case, symptom).into_iter().map(move |(view, blame)| (protocol, view, blame))
    };
    let blames: Vec<_> = [("UDP", Symptom::Filtered), ("TCP", Symptom::ProbePort)]
        .into_iter()
        .flat_map(follow)
        .collect();
    let pairs = blames.iter().flat_map(|(_, _, blame)| blame.pairs.iter().copied());
    let (senders, targets): (BTreeSet<HostId>, BTreeSet<HostId>) = pairs.unzip();
    // Where one node alone complains, and of several peers, it is the odd one.
    let hosts = if senders.len() == 1 && targets.len() > 1 {
        senders
    } else {
        blames.iter().flat_map(|(_, view, blame)| filtering_hosts(view, blame)).collect()
    };
    let Some(first) = hosts.first() else { return Vec::new() };
    let port = case.record.hosts[*first]
        .agent
        .as_ref()
        .map_or(netcheck_proto::PROBE_PORT, |agent| agent.greeting.probe_port);
    let protocols: BTreeSet<_> = blames.iter().map(|(protocol, ..)| *protocol).collect();
    let nets: BTreeSet<_> = blames.iter().map(|(_, view, _)| view.net).collect();
    let summary = format!(
        "{} {} peers on {}, but netcheck's own port ({} {port}) is filtered",
        names(case.record, hosts.iter().copied()),
        words::agree(hosts.len(), "answers its", "answer their"),
        words::list(nets.iter().map(|net| &case.views[*net].label)),
        words::list(protocols),
    );
    let advice = format!(
        "Open UDP and TCP {port} between the nodes; until then loss \
         and latency there go partly unchecked"
    );
    let mut cause =
        Cause::of_hosts(Finding::new(Kind::ProbeBlocked, Severity::Warn, summary, advice), hosts);
    cause.nets.extend(nets.first().filter(|_| nets.len() == 1));
    cause.claims = blames.into_iter().map(|(_, view, blame)| (view.net, blame.culprit)).collect();
    vec![cause]
}

fn filtering_hosts(view: &View, blame: &Blame) -> Vec<HostId> {
    match blame.culprit {
        Culprit::Pairs(_) => blame.pairs.iter().map(|(_, to)| *to).collect(),
        _ => blame.culprit.hosts(view),
    }
}
