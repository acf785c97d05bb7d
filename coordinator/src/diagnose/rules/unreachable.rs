//! `unreachable`: nothing gets through an interface, a switch, a group, a pair or one direction.

use crate::diagnose::locate::{Blame, Culprit};
use crate::diagnose::scene::names;
use crate::diagnose::view::{Symptom, View};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::HostId;
use crate::words;

/// Silence that follows a node, a switch or a group.
pub fn find_shared(case: &Case, causes: &Causes) -> Vec<Cause> {
    let blames = causes.follow(case, Symptom::Silence).into_iter();
    blames
        .filter(|(_, blame)| !matches!(blame.culprit, Culprit::Pairs(_)))
        .map(|(view, blame)| cause(view, blame))
        .collect()
}

/// The silent pairs that are left once every other cause has had its say.
pub fn find_pairs(case: &Case, causes: &Causes) -> Vec<Cause> {
    causes
        .follow(case, Symptom::Silence)
        .into_iter()
        .map(|(view, blame)| cause(view, blame))
        .collect()
}

fn cause(view: &View, blame: Blame) -> Cause {
    let arrives = |from: HostId, to: HostId| {
        view.pair(from, to).is_some_and(|pair| pair.directions[usize::from(from > to)].arrived)
    };
    let (record, network) = (view.record, &view.label);
    let mut advice = format!("Check {}", blame.suspect(view));
    let summary = match (&blame.culprit, &blame.pairs[..]) {
        (Culprit::Node { host, .. }, pairs) => {
            let (name, interface) = (record.name(*host), view.interface_of(*host));
            let peers = view.pairs.keys().filter(|(a, b)| a == host || b == host).count();
            let mut others = pairs.iter().map(|(a, b)| if a == host { *b } else { *a });
            advice =
                link_advice(view, *host).unwrap_or(format!("{interface} has a carrier. {advice}"));
            if others.clone().any(|peer| arrives(peer, *host)) {
                format!(
                    "Nothing that {name} sends on {interface} arrives, though it hears its peers"
                )
            } else if others.any(|peer| arrives(*host, peer)) {
                format!("Nothing reaches {name} on {interface}, though its peers hear it")
            } else if peers == 1 {
                format!("{name} cannot reach its peer on {interface}")
            } else {
                format!("{name} reaches none of its {peers} peers on {interface}")
            }
        }
        (Culprit::Pairs(_), pairs) => {
            advice = match record.agents().count() {
                2 => "Two nodes cannot show which end is at fault: check again with a third".into(),
                _ => "Both ends reach other nodes, so look for a firewall \
                    rule, an ACL or a route that names them"
                    .into(),
            };
            match *pairs {
                [(a, b)] if arrives(a, b) != arrives(b, a) => {
                    let (from, to) = if arrives(a, b) { (b, a) } else { (a, b) };
                    format!(
                        "Nothing from {} reaches {} on {network}, though the other direction works",
                        record.name(from),
                        record.name(to)
                    )
                }
                _ => format!("Nothing gets through {} on {network}", blame.traffic(view)),
            }
        }
        (culprit, _) => {
            let hosts = culprit.hosts(view);
            let dark: Vec<_> = hosts
                .iter()
                .copied()
                .filter(|host| view.end(*host).is_some_and(|end| !end.live))
                .collect();
            if 2 * dark.len() > hosts.len() {
                advice = format!(
                    "{} {} no carrier. {advice}, starting with its power",
                    names(record, dark.iter().copied()),
                    words::agree(dark.len(), "has", "have")
                );
            }
            format!("Nothing gets through {} on {network}", blame.traffic(view))
        }
    };
    Cause::of_blame(
        Finding::new(Kind::Unreachable, Severity::Fail, summary, advice),
        view,
        Symptom::Silence,
        blame,
    )
}

/// What the node itself says is wrong with its link.
fn link_advice(view: &View, host: HostId) -> Option<String> {
    let interface = view.interface(host)?;
    let name = &interface.name;
    match (interface.up, interface.carrier) {
        (false, _) => Some(format!(
            "{name} is switched off: bring it up with `ip link set \
             {name} up`, and find out why it was down"
        )),
        (true, false) => Some(format!("{name} has no carrier: check its cable and switch port")),
        (true, true) => None,
    }
}
