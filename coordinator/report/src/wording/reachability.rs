//! Words for faults of hosts and paths that are silent.

use netcheck_check::probes::agents::read::credible_pings;
use netcheck_core::faults::{NodeDown, Unreachable};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::part::Part;
use netcheck_core::model::thresholds::CANDIDATE_MARGIN;
use netcheck_core::model::{HostId, RouteAnswer, pair_key};
use netcheck_core::words;
use netcheck_core::words::names;
use netcheck_proto::inventory::LinkRole;

use super::describe::{Describe, Wording};
use super::places::DescribeBlame;

impl Describe for NodeDown {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let record = evidence.record;
        let host = &record.hosts[cause.hosts[0]];
        match self {
            Self::Host => {
                let witnesses = credible_pings(evidence, host);
                let summary = format!(
                    "{} answers on no network: {} got nothing from {}, and no agent answers to \
                     its name",
                    host.name,
                    words::count(witnesses.len(), "peer"),
                    host.address().map(|address| address.to_string()).unwrap_or_default(),
                );
                let may_be_uplink = cause.candidates().any(|rival| {
                    matches!(rival.part(), Some(Part::Uplink(_) | Part::HiddenUplink(_)))
                });
                let then = match (host.may_be_firewalled(), may_be_uplink) {
                    (true, _) => "its firewall and cables: no peer could try ARP",
                    (false, true) => {
                        "its cables and its leaf's uplink: no peer is known to share that leaf"
                    }
                    (false, false) => "its cables",
                };
                Wording::new(summary, format!("Check its power and its console, then {then}")).with(
                    "witnesses",
                    witnesses.iter().map(|ping| record.name(ping.witness)).collect::<Vec<_>>(),
                )
            }
            Self::Midway => Wording::new(
                format!(
                    "{} went silent during the check, and now answers on no network",
                    host.name
                ),
                "Check its power and its console, then its cables",
            ),
            Self::Several => Wording::new(
                format!("{} answer on no network", names(record, &cause.hosts)),
                "Several at once suggests a switch or a power feed: check what they share, and \
                 the coordinator's own link",
            ),
            Self::Rack => {
                let switch = &cause.switches[0];
                Wording::new(
                    format!(
                        "None of the {} checked nodes of {switch} answers on any network",
                        cause.hosts.len()
                    ),
                    format!("Check the power and the uplinks of {switch} and its rack"),
                )
            }
        }
    }
}

impl Describe for Unreachable {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let arrives = |from: HostId, to: HostId| {
            fabric
                .pair(from, to)
                .and_then(|pair| pair.outage())
                .is_some_and(|it| it.arrived[usize::from(from > to)])
        };
        let (record, network) = (fabric.record, &fabric.label);
        let mut advice = format!("Check {}", blame.suspect(fabric));
        let summary = match (&blame.part, &blame.pairs[..]) {
            (Part::Port(host), pairs) => {
                let (name, interface) = (record.name(*host), fabric.interface_of(*host));
                let peers = fabric
                    .pairs_at(*host)
                    .filter(|(ends, _)| fabric.pairs.contains_key(ends))
                    .count();
                let mut others = pairs.iter().map(|(a, b)| if a == host { *b } else { *a });
                if fabric.record.is_present(*host) {
                    advice = link_advice(fabric, *host)
                        .unwrap_or(format!("{interface} has a carrier. {advice}"));
                }
                if others.clone().any(|peer| arrives(peer, *host)) {
                    format!(
                        "Nothing that {name} sends on {interface} arrives, though it hears its \
                         peers"
                    )
                } else if others.any(|peer| arrives(*host, peer)) {
                    format!("Nothing reaches {name} on {interface}, though its peers hear it")
                } else if blame.passing_pairs > 0 {
                    format!(
                        "{name} reaches only {} of its {peers} peers on {interface}",
                        blame.passing_pairs
                    )
                } else if peers == 1 {
                    format!("{name} cannot reach its peer on {interface}")
                } else {
                    format!("{name} reaches none of its {peers} peers on {interface}")
                }
            }
            (Part::Pairs(_), pairs) => {
                advice = match blame.rivals.iter().any(|it| it.margin < CANDIDATE_MARGIN) {
                    true => "Two nodes cannot show which end is at fault: check again with a third"
                        .into(),
                    false => "Both ends reach other nodes, so look for a firewall rule, an ACL or \
                              a route that names them"
                        .into(),
                };
                match *pairs {
                    [(a, b)] if arrives(a, b) != arrives(b, a) => {
                        let (from, to) = if arrives(a, b) { (b, a) } else { (a, b) };
                        format!(
                            "Nothing from {} reaches {} on {network}, though the other direction \
                             works",
                            record.name(from),
                            record.name(to)
                        )
                    }
                    _ => format!("Nothing gets through {} on {network}", blame.traffic(fabric)),
                }
            }
            (Part::Network, _) if !fabric.network.hosts().any(|host| fabric.is_link_down(host)) => {
                let is_from_above =
                    |(a, b): (HostId, HostId)| !record.hosts[a].in_job || !record.hosts[b].in_job;
                if fabric
                    .all_pairs()
                    .any(|(ends, pair)| is_from_above(ends) && pair.has_round_trip())
                    || evidence.slurm_net == Some(fabric.net)
                        && record.agents().all(|(_, it)| it.via.is_none())
                {
                    advice = "They can be reached from outside, so look for what keeps nodes \
                              apart: port isolation, a private VLAN, or a firewall rule on every \
                              node"
                        .into();
                } else {
                    advice = format!(
                        "If these interfaces are spare and join nothing, list them in \
                         `ignore_interfaces`. Otherwise check {}",
                        blame.suspect(fabric)
                    );
                }
                format!("No two nodes reach each other on {network}")
            }
            (part, _) => {
                let hosts = part.hosts(fabric);
                let link_down: Vec<_> =
                    hosts.iter().copied().filter(|host| fabric.is_link_down(*host)).collect();
                if 2 * link_down.len() > hosts.len() {
                    advice = format!(
                        "{} {} no carrier. {advice}, starting with its power",
                        names(record, &link_down),
                        words::agree(link_down.len(), "has", "have")
                    );
                }
                format!("Nothing gets through {} on {network}", blame.traffic(fabric))
            }
        };
        let routed = record
            .routes
            .iter()
            .filter(|it| it.net == fabric.net && blame.pairs.contains(&pair_key(it.host, it.peer)));
        match routed.filter_map(|it| misrouting(fabric, it)).next() {
            Some((reason, advice)) => {
                Wording::new(format!("{summary}: {reason}"), advice).with("routing", reason)
            }
            None => Wording::new(summary, advice),
        }
    }
}

/// What the node itself says is wrong with its link.
fn link_advice(fabric: &Fabric, host: HostId) -> Option<String> {
    let interface = fabric.latest_interface(host)?;
    let name = &interface.name;
    match (interface.up, interface.carrier) {
        (false, _) => Some(format!(
            "{name} is switched off: bring it up with `ip link set {name} up`, and find out why \
             it was down"
        )),
        (true, false) => Some(format!("{name} has no carrier: check its cable and switch port")),
        (true, true) => None,
    }
}

/// What the node's own kernel does to the traffic, and what to do about that.
fn misrouting(fabric: &Fabric, answer: &RouteAnswer) -> Option<(String, String)> {
    let (own, peer) = (fabric.end(answer.host)?, fabric.end(answer.peer)?.address.addr());
    let (routing, agent) = (answer.routing?, fabric.record.hosts[answer.host].agent.as_ref()?);
    let (name, interface, address) =
        (fabric.record.name(answer.host), &own.interface, own.address.addr());
    if fabric.interface(answer.host)?.role == LinkRole::Loopback {
        return None;
    }
    let exit = routing
        .exit
        .map(|index| agent.inventory.interface(index).map_or("another interface", |it| &it.name));
    let show = format!("`ip route get {peer} from {address}`");
    Some(match exit {
        None => (
            format!("{name} has no route there, or one that discards the traffic"),
            format!("See {show} and `ip rule` on {name}, and correct the route"),
        ),
        Some(exit) if exit == interface => return None,
        Some(exit) if own.pinned && !routing.accepts_reply => (
            format!(
                "rp_filter on {name} drops what comes in on {interface}, because the return path \
                 leaves by {exit}"
            ),
            format!(
                "Restore the rule that routes traffic from {address} out of {interface} (`ip \
                 rule`), or set rp_filter=2 there"
            ),
        ),
        Some(_) if own.pinned => return None,
        Some(exit) => (
            format!("a route on {name} takes that traffic out of {exit}"),
            format!("See {show} on {name}, and remove that route or rule"),
        ),
    })
}
