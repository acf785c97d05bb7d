//! Links that dropped and were back before a check could blame them.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::diagnose::{Finding, Kind, Place, Severity};
use crate::record::{HostId, NetId, Purpose, Record, quantile};
use crate::report::Report;
use crate::words;

/// More at once than this are the coordinator's or the fabric's trouble, and the first speak for the rest.
pub const MOST: usize = 64;
/// An answer this late, while the others came ten times sooner, waited for a link or a host.
const STALL_US: u32 = 700_000;

type Link = (NetId, HostId);

/// What the last check showed.
#[derive(Default)]
pub struct Dropouts {
    /// By host and interface index.
    carrier_changes: HashMap<(HostId, u32), u32>,
    /// Where it had findings; `None` before the first check.
    places: Option<HashSet<Place>>,
    /// Its findings that wait for this check, each as it reads if it was only a dropout.
    doubts: Vec<(Place, Finding)>,
}

impl Dropouts {
    /// The report's findings above `info`, then the dropouts.
    ///
    /// A link that drops or returns in the middle of a check looks like a firewall, a small MTU or
    /// a dead agent. A real one is still there at the next check, so such a finding waits for that.
    pub fn findings(&mut self, report: &Report) -> Vec<Finding> {
        let mut findings = report.findings.clone();
        findings.retain(|finding| finding.severity > Severity::Info);
        let places: HashSet<_> = findings.iter().map(Finding::place).collect();
        let mut passed = std::mem::take(&mut self.doubts);
        passed.retain(|(place, _)| !places.contains(place));
        if let Some(before) = self.places.replace(places) {
            findings.retain(|finding| {
                let doubt = as_dropout(finding, report)
                    .filter(|_| !before.contains(&finding.place()))
                    .map(|dropout| self.doubts.push((finding.place(), dropout)));
                doubt.is_none()
            });
        }
        findings.extend(self.find(report));
        findings.extend(passed.into_iter().map(|(_, dropout)| dropout).take(MOST));
        findings
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubts.is_empty()
    }

    fn find(&mut self, report: &Report) -> Vec<Finding> {
        let record = &report.record;
        let mut signs = BTreeMap::new();
        signs.extend(stalled(record).map(|link| (link, "stopped answering for a moment")));
        let silent = silent_at_first(record);
        signs.extend(silent.map(|link| (link, "was cut off for a moment")));
        let dropped = self.carrier_dropped(report).into_iter();
        signs.extend(dropped.map(|link| (link, "lost its carrier for a moment")));
        let is_named = |name: &String| {
            report.findings.iter().any(|finding| {
                finding.severity > Severity::Info
                    && finding.nodes.contains(name)
                    && matches!(finding.kind, Kind::SlowHost | Kind::Latency | Kind::AgentDown)
            })
        };
        let finding = |((net, host), sign): ((NetId, HostId), &str)| {
            let (name, id) = (&record.hosts[host].name, &record.networks[net].id);
            let finding = Finding::new(
                Kind::Unreachable,
                Severity::Warn,
                format!("{name} {sign} on {}", report.label_of(id)),
                format!(
                    "If it recurs, see the logs of {name} and of its \
                     switch port, and replace the cable"
                ),
            );
            (!is_named(name)).then(|| Finding {
                network: Some(id.clone()),
                nodes: vec![name.clone()],
                ..finding.with("dropout", words::time(record.started))
            })
        };
        signs.into_iter().filter_map(finding).take(MOST).collect()
    }

    /// The kernel counts what happens between checks, so no drop is too short for this.
    fn carrier_dropped(&mut self, report: &Report) -> Vec<Link> {
        let (record, before) = (&report.record, std::mem::take(&mut self.carrier_changes));
        let is_blamed = |host: HostId| {
            report.findings.iter().any(|finding| {
                matches!(finding.kind, Kind::Unreachable | Kind::NodeDown)
                    && finding.nodes.contains(&record.hosts[host].name)
            })
        };
        let mut links = Vec::new();
        for (net, network) in record.networks.iter().enumerate() {
            for end in &network.ends {
                let Some(interface) = record.hosts[end.host]
                    .agent
                    .as_ref()
                    .and_then(|agent| agent.inventory.interface(end.index))
                else {
                    continue;
                };
                self.carrier_changes.insert((end.host, end.index), interface.carrier_changes);
                let changes = before
                    .get(&(end.host, end.index))
                    .map_or(0, |before| interface.carrier_changes.saturating_sub(*before));
                // One that was down as the check began may have been back before its end.
                let dropped = if interface.carrier {
                    changes >= 2
                } else {
                    changes >= 1 && !is_blamed(end.host)
                };
                links.extend(dropped.then_some((net, end.host)));
            }
        }
        links
    }
}

/// What a finding comes to if the next check does not show it, where a dropout can cause it.
fn as_dropout(finding: &Finding, report: &Report) -> Option<Finding> {
    let left_midway =
        |node: &String| report.record.agents().any(|(host, _)| report.record.name(host) == node);
    let what = match (finding.kind, &finding.nodes[..]) {
        (Kind::AgentDown, [node]) if left_midway(node) => node,
        (Kind::ProbeBlocked | Kind::TcpBlocked | Kind::Mtu | Kind::MessageTimeout, [node]) => node,
        (Kind::ProbeBlocked | Kind::TcpBlocked | Kind::Mtu, []) => "Traffic",
        _ => return None,
    };
    let network = finding.network.as_ref().or(report.slurm_network.current.as_ref())?;
    let dropout = Finding::new(
        Kind::Unreachable,
        Severity::Warn,
        format!("{what} stalled for a moment on {}", report.label_of(network)),
        format!("If it recurs, look for a link that drops. One check saw: {}", finding.summary),
    );
    Some(Finding {
        network: Some(network.clone()),
        nodes: finding.nodes.clone(),
        ..dropout.with("dropout", words::time(report.started))
    })
}

/// Nodes with which nearly every first train was lost whole, while most others' were not.
fn silent_at_first(record: &Record) -> impl Iterator<Item = Link> {
    let mut trains = BTreeMap::<(NetId, HostId), (usize, usize)>::new();
    for sample in
        record.samples.iter().filter(|sample| sample.purpose == Purpose::Sweep && !sample.void)
    {
        for host in [sample.from, sample.to] {
            let (all, silent) = trains.entry((sample.net, host)).or_default();
            (*all, *silent) = (*all + 1, *silent + usize::from(sample.rtt_us.is_empty()));
        }
    }
    let answered_later = |(net, host): (NetId, HostId)| {
        record.samples.iter().any(|it| {
            it.net == net && it.to == host && it.purpose == Purpose::Reach && !it.rtt_us.is_empty()
        })
    };
    let silent =
        trains.into_iter().filter(|(_, (all, silent))| *silent >= 2 && 10 * silent >= 9 * all);
    silent.map(|(link, _)| link).take(MOST).filter(move |link| answered_later(*link))
}

/// Nodes whose control connection had to wait. Only the network that their names lead to can cause that.
fn stalled(record: &Record) -> impl Iterator<Item = Link> {
    let mut delays: Vec<u32> = record.agents().map(|(_, agent)| agent.slowest_call_us).collect();
    let limit = quantile(&mut delays, 0.5).unwrap_or(0).saturating_mul(10).max(STALL_US);
    let late = record
        .agents()
        .filter(move |(_, agent)| agent.slowest_call_us > limit && agent.via.is_none());
    late.filter_map(|(host, agent)| {
        Some((
            record.networks.iter().position(|network| {
                network.end(host).is_some_and(|end| end.address.addr() == agent.address)
            })?,
            host,
        ))
    })
}
