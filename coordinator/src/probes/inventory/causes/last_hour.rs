//! `flapping`: a link that works now, but that its agent has seen drop or count errors in the last hour.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use netcheck_proto::inventory::PortEvents;

use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::Evidence;
use crate::model::thresholds::{DROPS_AN_HOUR, ERRORS_AN_HOUR, SYMBOL_ERRORS_AN_HOUR};
use crate::model::{Agent, HostId, Kind, NetId, Severity};
use crate::probes::phrases::names;
use crate::words::{self, Wording};

/// The worst of its hosts'.
#[derive(Debug)]
struct Unsteady(PortEvents);

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let mut by_port = BTreeMap::<_, (Vec<HostId>, &PortEvents)>::new();
    for (host, agent) in evidence.record.agents() {
        let mut port_events: Vec<_> =
            agent.inventory.last_hour.iter().filter(|it| it.count >= too_many(it)).collect();
        // A link that drops also counts errors, on its interface and on its RDMA port.
        port_events.sort_by_key(|it| it.counter.is_some());
        let mut cables = BTreeSet::new();
        for it in port_events {
            let Some(net) = network_of(evidence, host, agent, &it.port) else { continue };
            let says_more = |cause: &Cause| {
                matches!(
                    cause.kind,
                    Kind::Flapping | Kind::Unreachable | Kind::RdmaPort | Kind::Loss
                ) && cause.severity > Severity::Info
                    && net.is_none_or(|net| cause.nets.contains(&net))
                    && cause.hosts.contains(&host)
            };
            if cables.insert(net.ok_or(&it.port)) && !causes.0.iter().any(says_more) {
                let (hosts, worst) =
                    by_port.entry((&it.port, &it.counter, net)).or_insert((Vec::new(), it));
                hosts.push(host);
                *worst = std::cmp::max_by_key(*worst, it, |it| it.count);
            }
        }
    }
    let cause =
        |((_, _, net), (hosts, worst)): ((_, _, Option<NetId>), (Vec<HostId>, &PortEvents))| {
            Cause::of_hosts(Unsteady(worst.clone()), Kind::Flapping, Severity::Warn, hosts).on(net)
        };
    by_port.into_iter().map(cause).collect()
}

fn too_many(port_events: &PortEvents) -> u64 {
    match port_events.counter.as_deref() {
        None | Some("link_downed") => DROPS_AN_HOUR,
        Some("symbol_error") => SYMBOL_ERRORS_AN_HOUR,
        Some(_) => ERRORS_AN_HOUR,
    }
}

/// `None` for a port that carries nothing, and `Some(None)` for an RDMA port on no IP network.
fn network_of(
    evidence: &Evidence,
    host: HostId,
    agent: &Agent,
    port: &str,
) -> Option<Option<NetId>> {
    let rdma = evidence.record.active_rdma_ports(host).find(|it| it.label() == port);
    let is_it = |name: &String| name == port || rdma.is_some_and(|it| it.interfaces.contains(name));
    let carrying = evidence.fabrics.iter().find(|fabric| {
        let Some(cable) = fabric.interface(host).map(|it| agent.port_of(it)) else { return false };
        let uplinks = cable.uplinks.iter().filter_map(|index| agent.inventory.interface(*index));
        [cable].into_iter().chain(agent.members_of(cable)).chain(uplinks).any(|it| is_it(&it.name))
    });
    carrying.map(|fabric| Some(fabric.net)).or(rdma.map(|_| None))
}

/// "dropped 26 times in the last hour, last at 03:12 UTC"
pub fn in_words(evidence: &Evidence, it: &PortEvents) -> String {
    let (count, started) = (it.count as usize, evidence.record.started);
    let time = words::time(
        started.checked_sub(Duration::from_secs(it.seconds_ago.into())).unwrap_or(started),
    );
    match &it.counter {
        None => format!(
            "dropped {} in the last hour, last at {} UTC",
            words::count(count, "time"),
            &time[11..16]
        ),
        Some(name) => format!(
            "counted {} of {name} in the last hour, last seen at {} UTC",
            words::thousands(count),
            &time[11..16]
        ),
    }
}

impl Fault for Unsteady {
    fn subject(&self) -> &str {
        &self.0.port
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let PortEvents { port, counter, count, seconds_ago } = &self.0;
        let at_worst = if cause.hosts.len() > 1 { ", at worst," } else { "" };
        let summary = format!(
            "{port} on {}{at_worst} {}",
            names(evidence.record, &cause.hosts),
            in_words(evidence, &self.0)
        );
        let advice = "It works now: check its cable and its switch port's log. This clears an \
                      hour after the last, or when the agent restarts";
        let wording = Wording::new(summary, advice).with("seconds_ago", seconds_ago);
        match counter {
            None => wording.with("drops", count),
            Some(name) => wording.with("drops", 0).with("counter", name).with("errors", count),
        }
    }
}
