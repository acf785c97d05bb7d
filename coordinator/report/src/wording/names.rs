//! Words for faults of name resolution.

use std::net::IpAddr;

use netcheck_core::faults::{
    ControllerName, NameAtCoordinator, NamesDisagree, OwnName, PeerName, ResolverHangs,
};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::words;
use netcheck_core::words::{agree, names};

use super::describe::{Describe, Wording};

impl Describe for NameAtCoordinator {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, hosts) = (evidence.record, &cause.hosts);
        let who = words::nodes(hosts.iter().map(|host| &record.hosts[*host].dial));
        let misdirected = |address: &IpAddr, but: String| {
            let others = if hosts.len() > 1 {
                format!("; likewise {}", names(record, &hosts[1..]))
            } else {
                String::new()
            };
            Wording::new(
                format!("{} resolves to {address}, {but}{others}", record.hosts[hosts[0]].dial),
                "Correct /etc/hosts, DNS or NodeAddr in slurm.conf: Slurm would talk to the wrong \
                 place",
            )
        };
        match self {
            Self::Hangs => Wording::new(
                format!("The resolver gave no answer in time for {who}"),
                "Check the name servers in /etc/resolv.conf on this host",
            ),
            Self::Unknown => Wording::new(
                format!("{who} {} not resolve on this host", agree(hosts.len(), "does", "do")),
                "Check the spelling, then /etc/hosts, DNS or NodeAddr in slurm.conf",
            ),
            Self::OtherNode(address, other) => {
                misdirected(address, format!("where {other} answers"))
            }
            Self::OtherAddress(address, actual) => {
                misdirected(address, format!("but the node has {actual}"))
            }
        }
    }
}

impl Describe for ResolverHangs {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        Wording::new(
            format!("On {}, looking up a node's name hangs", names(evidence.record, &cause.hosts)),
            "Check the name servers in /etc/resolv.conf there, or list the nodes in /etc/hosts",
        )
    }
}

impl Describe for OwnName {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let fault = match self {
            Self::Unknown => "does not resolve",
            Self::Loopback => "resolves to a loopback address",
            Self::Foreign => "resolves to an address that the node does not have",
        };
        Wording::new(
            format!("On {} the node's own name {fault}", names(evidence.record, &cause.hosts)),
            "Give the name its cluster address in that node's /etc/hosts: MPI and srun tell peers \
             whatever it resolves to",
        )
    }
}

impl Describe for NamesDisagree {
    fn describe(&self, _: &Cause, evidence: &Evidence) -> Wording {
        let (record, Self { example, agreed, viewers, subjects }) = (evidence.record, self);
        let given = example.addresses.first().map_or("nothing".into(), IpAddr::to_string);
        let mut summary = format!(
            "On {}, {} resolves to {given} instead of {agreed}",
            record.name(example.by),
            record.hosts[example.of].dial
        );
        if viewers.len() > 1 || subjects.len() > 1 {
            summary += &format!(
                "; wrong answers came from {}, for the names of {}",
                names(record, viewers),
                names(record, subjects)
            );
        }
        Wording::new(
            summary,
            "Make /etc/hosts and DNS agree on every node: slurmd forwards messages by these names",
        )
    }
}

impl Describe for ControllerName {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, controller) =
            (names(evidence.record, &cause.hosts), &evidence.record.hosts[self.controller].dial);
        let (place, name, count) = match self.by_controller {
            true => (format!("the controller {controller}"), nodes, cause.hosts.len()),
            false => (nodes, format!("the controller's name {controller}"), 1),
        };
        let outcome = match self.address {
            None => format!("{} not resolve", agree(count, "does", "do")),
            Some(address) if count == 1 => {
                format!("resolves to {address}, which is not that host's")
            }
            Some(_) => "do not resolve to those hosts".into(),
        };
        Wording::new(
            format!("On {place}, {name} {outcome}"),
            "Correct /etc/hosts or DNS there: jobs can neither start nor end without that name",
        )
    }
}

impl Describe for PeerName {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let record = evidence.record;
        let (Self::Unknown(first) | Self::OnOtherNetwork(first)) = self;
        let (node, name) = (record.name(first.of), &first.name);
        let others = if cause.hosts.len() > 1 {
            format!(
                "; likewise {}",
                names(record, cause.hosts.iter().filter(|it| **it != first.of))
            )
        } else {
            String::new()
        };
        match self {
            Self::Unknown(_) => Wording::new(
                format!(
                    "{node} goes by the name {name}, which does not lead {} to it{others}",
                    record.name(first.by)
                ),
                "Put that name in DNS or in every /etc/hosts: MPICH and torchrun hand it to the \
                 peers",
            ),
            Self::OnOtherNetwork(_) => Wording::new(
                format!(
                    "Slurm's name for {node}, {name}, leads to another network than the other \
                     nodes' names do{others}"
                ),
                "Correct NodeHostname in slurm.conf, or that name's address",
            ),
        }
    }
}
