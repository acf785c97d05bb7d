//! Words for faults of ARP and broadcasts.

use netcheck_core::faults::{
    ArpFlux, DuplicateAddress, NoArpReply, NoBroadcast, Reach, ShutPort, StormControl,
};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::part::Side;
use netcheck_core::model::{Burst, Record, Severity};
use netcheck_core::words;
use netcheck_core::words::names;
use netcheck_proto::inventory::Mac;

use super::describe::{Describe, Wording};
use crate::wording::places::DescribeBlame;

impl Describe for DuplicateAddress {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, network) = (evidence.record, &cause.fabric(evidence).label);
        let nodes = names(record, &cause.hosts);
        match self {
            Self::HeldTwice(address) => Wording::new(
                format!("{nodes} have the same address, {address}, on {network}"),
                "Give each its own address; /etc/hosts or the provisioning system tells whose it \
                 is",
            )
            .with("address", address),
            Self::Squatter(address, mac) => Wording::new(
                format!(
                    "The address of {nodes} on {network}, {address}, is also claimed by {}",
                    owner(record, mac)
                ),
                format!(
                    "Find {mac} in the switches' MAC tables, and give that host another address"
                ),
            )
            .with("address", address)
            .with("mac", mac),
            Self::Proxy(mac) => Wording::new(
                format!(
                    "On {network}, {} answers ARP for {} besides their owners",
                    owner(record, mac),
                    words::count(cause.hosts.len(), "node")
                ),
                "Turn proxy ARP off there, or correct its netmask: whoever answers last gets the \
                 traffic",
            )
            .with("mac", mac),
        }
    }
}

fn owner(record: &Record, mac: &Mac) -> String {
    let owner = record.hosts.iter().find_map(|host| Some((host, host.interface_with(mac)?)));
    owner.map_or(format!("a host with the MAC {mac}"), |(host, interface)| {
        format!("{} of {}", interface.name, host.name)
    })
}

impl Describe for NoBroadcast {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "{} carries no broadcast, as is usual in a cloud, and its nodes find each other \
             without",
            cause.fabric(evidence).label
        );
        Wording::new(
            summary,
            "Nothing, if something answers ARP on the nodes' behalf; otherwise see the switches' \
             broadcast filter",
        )
    }
}

impl Describe for StormControl {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, Self { launch, peers, .. }) = (evidence.record, self);
        let direction = if self.side == Side::Inbound { "to" } else { "from" };
        let place = match self.reach {
            Reach::Everywhere => "every node tried".into(),
            Reach::Leaf => format!("the nodes of {}", words::list(&cause.switches)),
            Reach::Port | Reach::Unknown => names(record, &cause.hosts),
        };
        let meaning = match cause.severity {
            Severity::Fail => format!("Slurm's launch needs {launch} at once"),
            Severity::Warn => format!(
                "Slurm's launch needs {launch} at once and fits, but MPI's wire-up needs {peers}"
            ),
            Severity::Info => format!(
                "that is enough for Slurm's launch ({launch} at once) and MPI's wire-up ({peers})"
            ),
        };
        let observed = match (self.limit, &self.worst) {
            (Some(limit), _) => format!(
                " above about {} a second, after a burst of {}",
                words::thousands(limit.per_second as usize),
                limit.allowance
            ),
            (None, Some(burst)) if burst.arp => format!(
                ": only {} of {} ARP requests sent at once were answered",
                answered(burst),
                burst.targets.len()
            ),
            (None, Some(burst)) => format!(
                ": only {} of {} sent at once arrived",
                answered(burst),
                burst.targets.len()
            ),
            (None, None) => String::new(),
        };
        let summary = format!(
            "Storm control on {} drops broadcasts {direction} {place}{observed}; {meaning}",
            cause.fabric(evidence).label
        );
        let advice = match (cause.severity, self.limit) {
            (Severity::Info, Some(limit)) => format!(
                "Raise the limit before running jobs of more than about {} nodes from cold caches",
                self.passes.max(limit.allowance as usize) + 1
            ),
            (_, Some(_)) => {
                "Raise the switches' broadcast limit, or give the nodes static ARP entries".into()
            }
            (_, None) => "Raise the switches' broadcast limit, or give the nodes static ARP \
                          entries; `--probes storm` measures the limit"
                .into(),
        };
        let mut wording = Wording::new(summary, advice)
            .with("scope", self.reach)
            .with("senders", self.senders.iter().map(|host| record.name(*host)).collect::<Vec<_>>())
            .with("launch_needs", launch)
            .with("wire_up_needs", peers);
        if let Some(burst) = &self.worst {
            wording = wording.with("burst", burst.targets.len()).with("answered", answered(burst));
        }
        match self.limit {
            Some(limit) => {
                wording.with("limit_pps", limit.per_second).with("burst_allowance", limit.allowance)
            }
            None => wording,
        }
    }
}

fn answered(burst: &Burst) -> usize {
    burst.targets.len().saturating_sub(burst.missed.len())
}

impl Describe for ArpFlux {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "On {}, {} answers for the address of {}, so traffic may come in by the wrong port",
            names(evidence.record, &cause.hosts),
            self.answered_by,
            cause.fabric(evidence).interface_of(cause.hosts[0])
        );
        let advice = "Set net.ipv4.conf.all.arp_ignore=1 and arp_announce=2 there, and route by \
                      source address; or put the interfaces in different VLANs";
        Wording::new(summary, advice).with("answered_by", &self.answered_by)
    }
}

impl Describe for ShutPort {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "The switch shut the port of {} on {} after a burst of broadcasts",
            names(evidence.record, &cause.hosts),
            cause.fabric(evidence).label
        );
        Wording::new(
            summary,
            "Enable the port again, and have storm control drop broadcasts and not shut ports: a \
             job's launch sends as many. netcheck sends no more bursts there until `--probes \
             arp-burst`",
        )
        .with("port_was_shut", true)
    }
}

impl Describe for NoArpReply {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let (requests, causes) = if fabric.network.is_ipv6() {
            ("Neighbour solicitations", "a filter on ICMPv6, or MLD snooping,")
        } else {
            ("ARP requests", "arp_ignore, NOARP, an ARP filter or ARP inspection")
        };
        Wording::new(
            format!(
                "{requests} {} get no reply on {}, though the link works, so new connections fail",
                blame.traffic(fabric),
                fabric.label
            ),
            format!("Look for {causes} at {}", blame.suspect(fabric)),
        )
    }
}
