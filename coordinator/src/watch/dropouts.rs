//! Links that dropped and were back before a check could blame them.

use std::collections::{BTreeMap, HashMap};

use crate::diagnose::{Finding, Kind, Severity};
use crate::record::{HostId, NetId, Purpose, Record, quantile};
use crate::report::Report;
use crate::words;

/// More at once than this are the coordinator's or the fabric's trouble, and the first speak for the rest.
pub const MOST: usize = 64;
/// An answer this late, while the others came ten times sooner, waited for a link or a host.
const STALL_US: u32 = 700_000;

/// Each interface's count of carrier changes at the last check, by host and index.
#[derive(Default)]
pub struct Dropouts(HashMap<(HostId, u32), u32>);

impl Dropouts {
    pub fn find(&mut self, report: &Report) -> Vec<Finding> {
        let record = &report.record;
        let mut signs = BTreeMap::new();
        signs.extend(stalled(record).map(|link| (link, "stopped answering for a moment")));
        signs.extend(silent_at_first(record).map(|link| (link, "was cut off for a moment")));
        signs.extend(
            self.carrier_came_back(record)
                .into_iter()
                .map(|link| (link, "lost its carrier and got it back")),
        );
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
                    "If it recurs, see the logs of {name} and of its switch port, and replace the cable"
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
    fn carrier_came_back(&mut self, record: &Record) -> Vec<(NetId, HostId)> {
        let before = std::mem::take(&mut self.0);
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
                self.0.insert((end.host, end.index), interface.carrier_changes);
                let changes = before
                    .get(&(end.host, end.index))
                    .map_or(0, |before| interface.carrier_changes.saturating_sub(*before));
                links.extend((changes >= 2 && end.live).then_some((net, end.host)));
            }
        }
        links
    }
}

/// Nodes with which nearly every first train was lost whole, while most others' were not.
fn silent_at_first(record: &Record) -> impl Iterator<Item = (NetId, HostId)> {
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
fn stalled(record: &Record) -> impl Iterator<Item = (NetId, HostId)> {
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
