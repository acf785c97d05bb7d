//! `node-down` and `agent-down`: hosts whose agents took no part.

use std::collections::BTreeSet;

use super::{are_few, grouped};
use crate::diagnose::scene::names;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::networks::Layout;
use crate::record::{Contact, Host, HostId, Record};
use crate::words::{self, agree};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum State<'a> {
    /// Enough witnesses found nothing there.
    Down,
    AgentStopped,
    ControlFiltered,
    /// Nobody was able to look.
    Unknown,
    Refused(&'a str),
    Busy,
    Lost(&'a str),
    NotLaunched(&'a str),
}

pub fn find(case: &Case, _: &Causes) -> Vec<Cause> {
    let record = case.record;
    let states = record.nodes().filter_map(|(id, host)| Some((state(case, host)?, id)));
    let mut causes = Vec::new();
    for (state, hosts) in grouped(states) {
        if state == State::Down {
            causes.extend(down(case, &hosts));
        } else {
            causes.push(Cause::of_hosts(agent_down(record, &state, &hosts), hosts));
        }
    }
    causes
}

fn state<'a>(case: &Case, host: &'a Host) -> Option<State<'a>> {
    Some(match &host.contact {
        Contact::Reached | Contact::SameHost(_) => return None,
        Contact::Refused(why) => State::Refused(why),
        Contact::Busy => State::Busy,
        Contact::Lost(why) => State::Lost(why),
        Contact::NotLaunched(why) => State::NotLaunched(why),
        // The rule for names speaks for these.
        Contact::Silent if host.address().is_none() || host.answered_by.is_some() => return None,
        Contact::Silent if host.testimony.iter().any(|it| it.agent_answered) => {
            State::ControlFiltered
        }
        Contact::Silent if host.testimony.iter().any(|it| it.host_answered) => State::AgentStopped,
        Contact::Silent => {
            // The coordinator, which got no answer either, is a witness too unless it is the same machine.
            let is_elsewhere = |witness: &HostId| {
                case.record.hosts[*witness]
                    .agent
                    .as_ref()
                    .is_some_and(|it| it.greeting.hostname != case.record.coordinator)
            };
            let witnesses = credible_witnesses(case, host);
            if witnesses.len() >= 2 || witnesses.iter().any(is_elsewhere) {
                State::Down
            } else {
                State::Unknown
            }
        }
    })
}

/// The witnesses whose own link to the silent host's network works.
fn credible_witnesses(case: &Case, host: &Host) -> Vec<HostId> {
    let holds =
        |subnet: &ipnet::IpNet| host.address().is_some_and(|address| subnet.contains(&address));
    let home: Vec<_> =
        case.views.iter().filter(|view| view.network.subnets.iter().any(holds)).collect();
    let views = if home.is_empty() { case.views.iter().collect() } else { home };
    let is_sound = |witness: &HostId| {
        let is_direct =
            case.record.hosts[*witness].agent.as_ref().is_some_and(|agent| agent.via.is_none());
        if case.record.agents().nth(1).is_none() {
            is_direct
        } else {
            views.iter().any(|view| view.works(*witness))
        }
    };
    host.testimony.iter().map(|testimony| testimony.witness).filter(is_sound).collect()
}

fn down(case: &Case, hosts: &[HostId]) -> Vec<Cause> {
    let record = case.record;
    let layout = Layout::of(record, None);
    let nodes = record.nodes().count();
    let mut rest: BTreeSet<HostId> = hosts.iter().copied().collect();
    let mut causes = Vec::new();
    for switch in layout.switches.iter().rev().filter(|switch| switch.members.len() >= 2) {
        if switch.members.iter().all(|host| rest.contains(host)) {
            rest.retain(|host| switch.members.binary_search(host).is_err());
            let summary = format!(
                "None of the {} checked nodes of {} answers on any network",
                switch.members.len(),
                switch.name
            );
            let advice = format!("Check the power and the uplinks of {} and its rack", switch.name);
            let finding = Finding {
                switches: vec![switch.name.clone()],
                ..Finding::new(Kind::Unreachable, Severity::Fail, summary, advice)
            };
            let home = case.views.iter().find(|_| case.views.len() == 1).map(|view| view.net);
            causes.push(Cause {
                nets: home.into_iter().collect(),
                ..Cause::of_hosts(finding, switch.members.clone())
            });
        }
    }
    let has_live_mate = |host: HostId| {
        credible_witnesses(case, &record.hosts[host]).iter().any(|it| layout.are_mates(host, *it))
    };
    // The coordinator hears nothing from a stopped agent either, and one peer may just be blocked.
    let is_witnessed = |names: &[HostId]| {
        let host = &record.hosts[names[0]];
        credible_witnesses(case, host).len() >= 2 && !may_be_firewalled(host)
    };
    // Slurm nodes that share an address are one machine.
    let machines =
        grouped(rest.iter().map(|host| (record.hosts[*host].address(), *host))).into_values();
    let (proven, doubtful): (Vec<_>, Vec<_>) = machines.partition(|names| has_live_mate(names[0]));
    let is_mass_outage = doubtful.len() > 1 && !are_few(doubtful.concat().len(), nodes);
    // Without a topology, the nodes next to a machine in the job's order are its likeliest rack-mates.
    let has_silent_neighbour = |names: &Vec<HostId>| {
        let mut around = names.iter().flat_map(|host| [host.wrapping_sub(1), host + 1]);
        layout.leaf(names[0]).is_none()
            && around.any(|other| rest.contains(&other) && !names.contains(&other))
    };
    let (together, alone): (Vec<_>, Vec<_>) =
        doubtful.into_iter().partition(|names| is_mass_outage || has_silent_neighbour(names));
    if !together.is_empty() {
        let hosts = together.concat();
        let summary = format!("{} answer on no network", names(record, hosts.iter().copied()));
        let advice = "Several at once suggests a switch or a power feed: check what \
            they share, and the coordinator's own link";
        causes.push(Cause::of_hosts(
            Finding::new(Kind::NodeDown, Severity::Fail, summary, advice),
            hosts,
        ));
    }
    for names in alone {
        // A dead uplink looks the same, unless the host is silent on a second network too.
        let shares_a_leaf =
            layout.leaf(names[0]).is_some_and(|leaf| layout.switches[leaf].size > names.len());
        let certain = !shares_a_leaf || case.views.len() > 1;
        let finding = node_down(case, names[0]);
        let drain = certain && is_witnessed(&names);
        let finding = if certain { finding } else { finding.with("needs_leaf_witness", true) };
        causes.push(Cause::of_hosts(finding, names).draining(drain));
    }
    causes.extend(proven.into_iter().map(|names| {
        Cause::of_hosts(node_down(case, names[0]), names.clone()).draining(is_witnessed(&names))
    }));
    causes
}

/// Its neighbours could not try ARP, the one thing that a firewall lets through.
fn may_be_firewalled(host: &Host) -> bool {
    host.testimony.iter().filter_map(|testimony| testimony.link_asked).max() == Some(false)
}

fn node_down(case: &Case, id: HostId) -> Finding {
    let (record, host) = (case.record, &case.record.hosts[id]);
    let witnesses = credible_witnesses(case, host);
    let address = host.address().map(|address| address.to_string()).unwrap_or_default();
    let summary = format!(
        "{} answers on no network: {} got nothing from {address}, and no agent answers to its name",
        host.name,
        words::count(witnesses.len(), "peer")
    );
    let advice = match may_be_firewalled(host) {
        true => {
            "Check its power and its console, then its firewall and cables: no peer could try ARP"
        }
        false => "Check its power and its console, then its cables",
    };
    Finding::new(Kind::NodeDown, Severity::Fail, summary, advice).with(
        "witnesses",
        witnesses.into_iter().map(|witness| record.name(witness)).collect::<Vec<_>>(),
    )
}

fn agent_down(record: &Record, state: &State, hosts: &[HostId]) -> Finding {
    let who = names(record, hosts.iter().copied());
    let agents = agree(hosts.len(), "agent", "agents");
    let (summary, advice) = match state {
        State::AgentStopped => (
            format!(
                "{who} {} on the network, but no agent does",
                agree(hosts.len(), "answers", "answer")
            ),
            "Start it with `systemctl start netcheck-agent`, or open its UDP ports in the firewall",
        ),
        State::ControlFiltered => (
            format!("The {agents} on {who} can be heard, but no control connection gets through"),
            "Open the control port (UDP 7817 by default) in the firewall there",
        ),
        State::Refused(why) => (
            format!("The {agents} on {who} would not take part: {why}"),
            "Compare the identities on both sides with `netcheck status`, and see the agent's log",
        ),
        State::Busy => (
            format!("The {agents} on {who} had no room for another run"),
            "Try again when fewer checks are running",
        ),
        State::Lost(why) => (
            format!("The {agents} on {who} dropped out during the check: {why}"),
            "Check again; if it recurs, see the agent's log and the host's load",
        ),
        State::NotLaunched(why) => (
            format!("No agent could be started on {who}: {why}"),
            "Try `ssh -oBatchMode=yes NODE true` or `srun -w NODE true` by \
             hand, fix what stops it, and check again",
        ),
        State::Unknown | State::Down => (
            format!("No agent answered on {who}, and too few others did to tell why"),
            "Check this host's own network first, then that the agents are running",
        ),
    };
    Finding::new(Kind::AgentDown, Severity::Warn, summary, advice)
}
