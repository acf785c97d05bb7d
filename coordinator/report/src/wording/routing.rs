//! Words for faults of netmasks, routes and neighbour entries.

use std::collections::BTreeMap;

use netcheck_core::faults::{NoRoute, SplitControl, WrongNeighbour, WrongNetmask};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::words;
use netcheck_core::words::{agree, names};

use super::describe::{Describe, Wording};

impl Describe for WrongNetmask {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, hosts, Self { own, usual, is_cut }) =
            (cause.fabric(evidence), &cause.hosts, self);
        let summary = format!(
            "{} {} the netmask /{own} on {} where the other nodes have /{usual}{}",
            names(fabric.record, hosts),
            agree(hosts.len(), "has", "have"),
            fabric.label,
            if *is_cut { ", and so no route to peers outside it" } else { "" }
        );
        let advice = format!(
            "Correct the prefix to /{usual} in the configuration of {}",
            fabric.interface_of(hosts[0])
        );
        Wording::new(summary, advice).with("prefix", own).with("usual_prefix", usual)
    }
}

impl Describe for NoRoute {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "{} {} no route to {} through {}",
            names(evidence.record, &cause.hosts),
            agree(cause.hosts.len(), "has", "have"),
            self.0,
            cause.fabric(evidence).interface_of(cause.hosts[0])
        );
        let advice = "Compare `ip route` there with a working node, and restore the missing route";
        Wording::new(summary, advice).with("no_route_to", self.0)
    }
}

impl Describe for SplitControl {
    fn describe(&self, _: &Cause, evidence: &Evidence) -> Wording {
        let (record, by_network) = (evidence.record, &self.0);
        let parts = by_network.iter().map(|(net, hosts)| {
            format!("{} over {}", names(record, hosts), evidence.fabrics[*net].label)
        });
        let summary =
            format!("Slurm's traffic is split between networks: it reaches {}", words::list(parts));
        let advice = "Point every NodeAddr at one network: nodes forward messages for each other, \
                      so trouble on either now hits all";
        let listed = by_network.iter().map(|(net, hosts)| {
            (
                &record.networks[*net].id,
                hosts.iter().map(|host| record.name(*host)).collect::<Vec<_>>(),
            )
        });
        Wording::new(summary, advice).with("slurm_networks", listed.collect::<BTreeMap<_, _>>())
    }
}

impl Describe for WrongNeighbour {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, fabric, Self { first, address, true_mac, peers }) =
            (evidence.record, cause.fabric(evidence), self);
        let summary = format!(
            "On {}, a {} neighbour entry sends {} traffic for {} to {} instead of {}{}",
            names(record, &cause.hosts),
            self.sort(),
            fabric.label,
            record.name(first.peer),
            first.mac,
            true_mac,
            if peers.len() > 1 {
                format!("; in all, entries for {} are wrong", names(record, peers))
            } else {
                String::new()
            }
        );
        let advice = match first.permanent {
            true => format!(
                "Run `ip neigh del {} dev {}`, and correct /etc/ethers or whatever sets it",
                address,
                fabric.interface_of(first.host)
            ),
            false => "Unless that adapter was just replaced, look for a second host with its \
                      address"
                .into(),
        };
        Wording::new(summary, advice).with("mac", &first.mac).with("true_mac", true_mac)
    }
}
