//! Links that dropped between two checks, or that only the control connection saw drop.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use netcheck_core::model::statistics::quantile;
use netcheck_core::model::{HostId, Kind, NetId, Record, Severity};
use netcheck_core::words;

use crate::{Finding, Report};

/// The most dropouts reported at once. More point to the coordinator or the fabric.
pub const MOST: usize = 64;
/// An answer this late, while the others came ten times sooner, waited for a link or a host.
const STALL_US: u32 = 700_000;

/// systemd brings an agent back within this time.
const RESTART: Duration = Duration::from_secs(10);

type Link = (NetId, HostId);

/// What the last check showed.
#[derive(Default)]
pub struct Dropouts {
    /// By node and interface index.
    carrier_changes: HashMap<(String, u32), u32>,
    /// Each node's agent instance, and since when each node without an agent has lacked one.
    instances: HashMap<String, u64>,
    missed: HashMap<String, SystemTime>,
}

impl Dropouts {
    /// The report's findings above `info`, then the dropouts.
    /// An agent that is only being restarted is no fault.
    pub fn findings(&mut self, report: &Report, is_first: bool) -> Vec<Finding> {
        let (now, before) = (report.started, std::mem::take(&mut self.missed));
        let down =
            report.findings.iter().filter(|it| it.kind == Kind::AgentDown).flat_map(|it| &it.nodes);
        self.missed = down
            .map(|node| {
                (
                    node.clone(),
                    before.get(node).copied().unwrap_or(if is_first {
                        SystemTime::UNIX_EPOCH
                    } else {
                        now
                    }),
                )
            })
            .collect();
        let is_restarting = |node: &String| {
            self.missed
                .get(node)
                .is_some_and(|since| now.duration_since(*since).unwrap_or_default() < RESTART)
        };
        let is_restart = |it: &Finding| {
            it.severity == Severity::Warn
                && !it.nodes.is_empty()
                && it.nodes.iter().all(is_restarting)
        };
        let grave: Vec<Finding> = report
            .findings
            .iter()
            .filter(|it| it.severity > Severity::Info && !is_restart(it))
            .cloned()
            .collect();

        grave
            .into_iter()
            .chain(self.find(report).into_iter().filter(|it| !is_silenced(report, it)))
            .collect()
    }

    /// The mesh has reported this cut, so its carrier drops are no news.
    pub fn forget(&mut self, cut: &Finding) {
        self.carrier_changes.retain(|(node, _), _| !cut.nodes.contains(node));
    }

    fn find(&mut self, report: &Report) -> Vec<Finding> {
        let record = &report.record;
        let mut signs = BTreeMap::new();
        let before = std::mem::replace(
            &mut self.instances,
            record
                .agents()
                .map(|(host, agent)| (record.name(host).into(), agent.greeting.instance))
                .collect(),
        );
        let is_same_agent = |(_, host): &Link| {
            before.get(record.name(*host)) == self.instances.get(record.name(*host))
        };
        signs.extend(
            stalled(record)
                .filter(is_same_agent)
                .map(|link| (link, "stopped answering for a moment")),
        );
        let dropped = self.carrier_dropped(report).into_iter();
        signs.extend(dropped.map(|link| (link, "lost its carrier for a moment")));
        let is_named = |name: &String| {
            report.findings.iter().any(|finding| {
                finding.severity > Severity::Info
                    && finding.nodes.contains(name)
                    && matches!(
                        finding.kind,
                        Kind::SlowHost | Kind::Latency | Kind::AgentDown | Kind::Flapping
                    )
            })
        };
        let finding = |((net, host), sign): ((NetId, HostId), &str)| {
            let (name, id) = (&record.hosts[host].name, &record.networks[net].id);
            let finding = Finding::new(
                Kind::Unreachable,
                Severity::Warn,
                format!("{name} {sign} on {}", report.label_of(id)),
                format!(
                    "If it recurs, see the logs of {name} and of its switch port, and replace the \
                     cable"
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

    /// Reads the kernel's carrier counts, which catch even the shortest drop between checks.
    fn carrier_dropped(&mut self, report: &Report) -> Vec<Link> {
        let (record, before) = (&report.record, std::mem::take(&mut self.carrier_changes));
        let is_blamed = |host: HostId| {
            report.findings.iter().any(|finding| {
                matches!(finding.kind, Kind::Unreachable | Kind::NodeDown)
                    && finding.nodes.contains(&record.hosts[host].name)
            })
        };
        let mut links = Vec::new();
        for (net, network) in record.networks.iter_enumerated() {
            for end in &network.ends {
                let Some(interface) = record.hosts[end.host]
                    .agent
                    .as_ref()
                    .and_then(|agent| agent.latest_inventory().interface(end.index))
                else {
                    continue;
                };
                let key = (record.name(end.host).to_owned(), end.index);
                let changes = before
                    .get(&key)
                    .map_or(0, |before| interface.carrier_changes.saturating_sub(*before));
                self.carrier_changes.insert(key, interface.carrier_changes);
                // A link that was down as the check began may have been back before its end.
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

/// Nodes whose control connection had to wait.
/// Only the network that their names lead to can cause that.
fn stalled(record: &Record) -> impl Iterator<Item = Link> {
    let mut delays: Vec<u32> = record.agents().map(|(_, agent)| agent.slowest_call_us).collect();
    let limit = quantile(&mut delays, 0.5).unwrap_or(0).saturating_mul(10).max(STALL_US);
    let late = record
        .agents()
        .filter(move |(_, agent)| agent.slowest_call_us > limit && agent.via.is_none());
    late.filter_map(|(host, agent)| {
        Some((
            record.networks.position(|network| {
                network.end(host).is_some_and(|end| end.address.addr() == agent.address)
            })?,
            host,
        ))
    })
}

pub fn is_silenced(report: &Report, it: &Finding) -> bool {
    report.record.policy.silences.iter().any(|silence| {
        matches!(silence.kind, Kind::Unreachable | Kind::Flapping)
            && silence.holds_at(report.started)
            && silence
                .nodes
                .as_ref()
                .is_none_or(|nodes| it.nodes.iter().all(|node| nodes.contains(node)))
            && silence.network.as_ref().is_none_or(|name| {
                report.networks.iter().any(|own| {
                    Some(&own.id) == it.network.as_ref()
                        && [&own.id, &own.interface].contains(&name)
                })
            })
    })
}
