//! What the network team needs of a finding:
//! addresses, ports, counters, and a standard command that shows the fault.

use std::net::IpAddr;

use netcheck_core::faults::Fault;
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Cabling, HostId, Kind, RdmaAddress, Record, SwitchPort};
use netcheck_core::words;
use serde::{Deserialize, Serialize};

/// The most hosts that are described for one finding.
const CULPRITS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub node: String,
    pub interface: Option<String>,
    pub address: Option<IpAddr>,
    pub mac: Option<String>,
    pub guid: Option<String>,
    /// The counters that are not zero, since they were last reset.
    pub errors: Vec<(String, u64)>,
    pub cables: Vec<SwitchPort>,
    /// What an InfiniBand switch says of its end of the cable.
    #[serde(default)]
    pub switch_end: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// The node to run it on.
    pub on: String,
    pub line: String,
}

impl Culprit {
    /// "n1 ib0: 10.2.0.1, MAC 02:..., no errors counted, cabled to leaf1 port 3"
    pub fn describe(&self) -> String {
        let errors = match &self.errors[..] {
            [] => self.interface.as_ref().map(|_| "no errors counted".into()),
            errors => {
                Some(words::list(errors.iter().map(|(name, count)| format!("{count} {name}"))))
            }
        };
        let cables =
            self.cables.iter().map(|it| Some(format!("cabled to {} port {}", it.switch, it.port)));
        let parts = [
            self.address.map(|it| it.to_string()),
            self.mac.as_ref().map(|it| format!("MAC {it}")),
            self.guid.as_ref().map(|it| format!("GUID {it}")),
            errors,
        ];
        let name = [Some(&self.node), self.interface.as_ref()]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        format!(
            "{name}: {}",
            parts.into_iter().chain(cables).flatten().collect::<Vec<_>>().join(", ")
        )
    }
}

/// The nodes that a fault of the wire lies in, or the ends of its pairs.
pub fn culprits(evidence: &Evidence, cabling: &Cabling, cause: &Cause) -> Vec<Culprit> {
    use Kind::*;
    if !matches!(
        cause.kind,
        NodeDown
            | Unreachable
            | DuplicateAddress
            | BadPath
            | Loss
            | Mtu
            | RdmaPort
            | RdmaPath
            | Bandwidth
            | Latency
            | ConfigDrift
            | Flapping
    ) || !cause.switches.is_empty()
    {
        return Vec::new();
    }
    let ends = cause.lone_pairs().first().into_iter().flat_map(|(a, b)| [*a, *b]);
    let fabric = cause.nets.first().map(|net| evidence.fabric(*net));
    cause
        .hosts
        .iter()
        .copied()
        .chain(ends)
        .take(CULPRITS)
        .flat_map(|host| match &cause.fault {
            Fault::BadRdmaPorts(it) if fabric.is_none() => it
                .labels
                .iter()
                .filter_map(|label| rdma_culprit(evidence.record, host, label))
                .collect(),
            _ => Vec::from_iter(culprit(evidence, cabling, fabric, host)),
        })
        .take(CULPRITS)
        .collect()
}

fn rdma_culprit(record: &Record, host: HostId, label: &str) -> Option<Culprit> {
    let (port, cable) = (
        record.all_rdma_ports(host).find(|it| it.label() == label)?,
        record.infiniband_cable(host, label),
    );
    Some(Culprit {
        node: record.name(host).into(),
        interface: Some(label.into()),
        address: None,
        mac: None,
        guid: Some(port.guid.clone()).filter(|guid| !guid.is_empty()),
        errors: port
            .errors
            .iter()
            .chain(&port.hw_counters)
            .filter(|(_, count)| *count > 0)
            .cloned()
            .collect(),
        cables: cable.iter().map(|it| it.far.clone()).collect(),
        switch_end: cable.map(|it| it.switch_end.clone()).unwrap_or_default(),
    })
}

fn culprit(
    evidence: &Evidence,
    cabling: &Cabling,
    fabric: Option<&Fabric>,
    host: HostId,
) -> Option<Culprit> {
    let (record, node) = (evidence.record, evidence.record.name(host).into());
    let (Some(agent), Some(end)) = (&record.hosts[host].agent, fabric.and_then(|it| it.end(host)))
    else {
        let address =
            Some(record.hosts[host].address().filter(|_| record.hosts[host].is_unknown())?);
        return Some(Culprit {
            node,
            interface: None,
            address,
            mac: None,
            guid: None,
            errors: Vec::new(),
            cables: record.hosts[host].last_cables.clone(),
            switch_end: Vec::new(),
        });
    };
    let nics =
        agent.inventory.interface(end.index).map(|it| agent.physical_ports(it)).unwrap_or_default();
    let rdma = record.all_rdma_ports(host).find(|it| {
        it.label() == end.interface || nics.iter().any(|nic| it.interfaces.contains(&nic.name))
    });
    let rdma = rdma.and_then(|it| rdma_culprit(record, host, &it.label()));
    let (guid, errors, cables, switch_end) =
        rdma.map(|it| (it.guid, it.errors, it.cables, it.switch_end)).unwrap_or_default();
    Some(Culprit {
        node,
        interface: Some(end.interface.clone()),
        address: Some(end.address.addr()).filter(|_| !nics.is_empty()),
        mac: end.mac.ethernet().map(|_| end.mac.to_string()),
        guid,
        errors: nics
            .iter()
            .flat_map(|it| &it.errors)
            .filter(|(_, count)| *count > 0)
            .cloned()
            .chain(errors)
            .collect(),
        cables: [cabling.switch_ports(end), cables].concat(),
        switch_end,
    })
}

/// Quotes a name from a node as one shell word, whatever it holds.
fn word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub fn command(evidence: &Evidence, cause: &Cause) -> Option<Command> {
    let (on, line) = match cause.blames.first() {
        Some(blame) => blame
            .pairs
            .iter()
            .flat_map(|(a, b)| [(*a, *b), (*b, *a)])
            .filter(|(from, _)| cause.hosts != [*from] || blame.symptom.is_directed())
            .find_map(|path| Some((path.0, on_pair(evidence.fabric(blame.net), blame, path)?)))?,
        None if cause.kind == Kind::Bandwidth => {
            let slowest = evidence
                .record
                .transfers
                .iter()
                .filter(|it| {
                    cause.nets.contains(&it.net)
                        && (cause.hosts.contains(&it.from) != cause.hosts.contains(&it.to))
                })
                .min_by(|a, b| a.mbit.total_cmp(&b.mbit))?;
            let fabric = evidence.fabric(slowest.net);
            let line = match slowest.over {
                netcheck_core::model::Transport::Rdma => {
                    perftest(fabric, (slowest.from, slowest.to))?
                }
                netcheck_core::model::Transport::Tcp => format!(
                    "iperf3 -P 4 -c {}  # after `iperf3 -s` there",
                    fabric.end(slowest.to)?.address.addr()
                ),
            };
            (slowest.from, line)
        }
        None if cause.kind == Kind::RdmaPort => (*cause.hosts.first()?, "ibstat".into()),
        None if matches!(cause.kind, Kind::Flapping | Kind::Unreachable | Kind::ConfigDrift) => {
            let host = *cause.hosts.first()?;
            (
                host,
                format!(
                    "ip -s -s -d address show dev {}",
                    word(&evidence.fabric(*cause.nets.first()?).end(host)?.interface)
                ),
            )
        }
        None => return None,
    };
    Some(Command { on: evidence.record.name(on).into(), line })
}

fn on_pair(fabric: &Fabric, blame: &Blame, (from, to): (HostId, HostId)) -> Option<String> {
    let (own, far) = (
        fabric.end(from)?,
        fabric.end(to).map(|end| end.address.addr()).or(fabric.record.hosts[to].address())?,
    );
    let source = if own.pinned { word(&own.interface) } else { own.address.addr().to_string() };
    let ping = |options: &str| Some(format!("ping {options} -I {source} {far}"));
    match blame.symptom {
        Symptom::NoEcho | Symptom::Slow => ping("-c 5"),
        Symptom::Loss | Symptom::Dropout => ping("-q -c 1000 -i 0.01"),
        Symptom::Oversize => ping(&format!(
            "-c 3 -M do -s {}",
            own.mtu.min(fabric.end(to)?.mtu).saturating_sub(if far.is_ipv6() { 48 } else { 28 })
        )),
        // Each of mtr's connections takes another source port, and so another path.
        Symptom::DeadFlows => Some(format!(
            "mtr -n -r -c 50 --tcp -P {} -a {} {far}",
            fabric.record.hosts[to].agent.as_ref()?.greeting.probe_port,
            own.address.addr()
        )),
        Symptom::RdmaSilence | Symptom::RdmaLoss | Symptom::RdmaWrite => {
            perftest(fabric, (from, to))
        }
        _ => None,
    }
}

fn perftest(fabric: &Fabric, (from, to): (HostId, HostId)) -> Option<String> {
    let line = |host| {
        let end = fabric.record.rail(fabric.net)?.end(host)?;
        let address = match end.address {
            RdmaAddress::Roce { gid_index, .. } => format!("-x {gid_index}"),
            RdmaAddress::Iwarp { .. } => "-R".into(),
            RdmaAddress::Infiniband { partition_index, .. } => {
                format!("--pkey_index={partition_index}")
            }
        };
        Some(format!("ib_write_bw -d {} -i {} {address}", word(&end.device), end.port))
    };
    Some(format!(
        "{} {}  # after `{}` there",
        line(from)?,
        word(&fabric.record.hosts[to].dial),
        line(to)?
    ))
}
