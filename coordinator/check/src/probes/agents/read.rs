//! What the pings say of a host whose agent is silent.

use netcheck_core::faults::AgentState;
use netcheck_core::infer::blame::{Observation, Span};
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Contact, Host, HostId, PairPing, Record, WitnessPing, pair_key};

pub fn state(evidence: &Evidence, host: &Host) -> Option<AgentState> {
    Some(match &host.contact {
        Contact::Reached | Contact::SameHost(_) => return None,
        Contact::Refused(why) => AgentState::Refused(why.clone()),
        Contact::OtherVersion { agent, coordinator } => {
            AgentState::OtherVersion { agent: agent.clone(), coordinator: coordinator.clone() }
        }
        Contact::Busy => AgentState::Busy,
        Contact::Lost(why) => AgentState::Lost(why.clone()),
        Contact::NotLaunched(why) => AgentState::NotLaunched(why.clone()),
        // The `name-resolution` rule reports these hosts.
        Contact::Silent if host.address().is_none() || host.answered_by.is_some() => return None,
        Contact::Silent if host.peer_pings.iter().any(|it| it.agent_answered) => {
            AgentState::ControlFiltered
        }
        Contact::Silent if host.peer_pings.iter().any(|it| it.host_answered) => {
            AgentState::AgentStopped
        }
        Contact::Silent => {
            // The coordinator got no answer either, so it is a second witness, unless it runs on
            // the first witness's machine.
            let pings = credible_pings(evidence, host);
            let has_two = pings.len() >= 2
                || pings.iter().any(|it| !runs_the_check(evidence.record, it.witness));
            if has_two { AgentState::Down } else { AgentState::Unknown }
        }
    })
}

fn runs_the_check(record: &Record, host: HostId) -> bool {
    record.hosts[host].agent.as_ref().is_some_and(|it| it.greeting.hostname == record.coordinator)
}

/// The network that a silent host was pinged on.
pub fn home<'a>(evidence: &'a Evidence, host: &Host) -> Option<&'a Fabric<'a>> {
    let address = host.address()?;
    let own = evidence
        .fabrics
        .iter()
        .find(|it| it.network.subnets.iter().any(|subnet| subnet.contains(&address)));
    own.or_else(|| evidence.fabrics.get(evidence.slurm_net.unwrap_or_default()))
}

/// The pings from witnesses whose own link to the silent host's network works.
pub fn credible_pings<'a>(evidence: &Evidence, host: &'a Host) -> Vec<&'a WitnessPing> {
    let (record, Some(home)) = (evidence.record, home(evidence, host)) else { return Vec::new() };
    let is_alone = record.agents().nth(1).is_none();
    let is_sound = |ping: &&WitnessPing| match is_alone {
        true => record.hosts[ping.witness].agent.as_ref().is_some_and(|agent| agent.via.is_none()),
        false => home.works(ping.witness),
    };
    host.peer_pings.iter().filter(is_sound).collect()
}

/// The nodes that answer nobody, whose agents were never reached.
pub fn down<'a>(evidence: &'a Evidence) -> impl Iterator<Item = (HostId, &'a Host)> {
    evidence.record.nodes().filter(|(_, host)| state(evidence, host) == Some(AgentState::Down))
}

/// The pings sent to a host since its agent dropped out; `None` if it has not.
pub fn pings_since_lost<'a>(fabric: &Fabric<'a>, host: HostId) -> Option<Vec<&'a PairPing>> {
    let lost_ms = fabric.record.hosts[host]
        .agent
        .as_ref()?
        .lost_ms
        .filter(|_| !fabric.record.is_present(host))?;
    let pings = fabric.record.pings.iter();
    Some(pings.filter(|it| (it.net, it.to) == (fabric.net, host) && it.at_ms > lost_ms).collect())
}

/// The host's agent dropped out, and the host has answered no ping on this network since.
pub fn went_silent(fabric: &Fabric, host: HostId) -> bool {
    pings_since_lost(fabric, host)
        .is_some_and(|pings| !pings.is_empty() && pings.iter().all(|it| !it.answered))
}

/// Adds what is known of silent hosts to the pairs' own observations of [`Symptom::NoEcho`].
pub fn add_observations(evidence: &Evidence, fabric: &Fabric, observations: &mut Vec<Observation>) {
    let (record, coordinator) = (evidence.record, evidence.record.leader());
    for host in fabric.network.hosts().filter(|host| went_silent(fabric, *host)) {
        observations.retain(|it| it.from != host && it.to != host);
        let is_its_network = record.slurm_net_of(host) == Some(fabric.net);
        observations.extend(
            is_its_network.then(|| Observation::of((host, coordinator), true, Span::NEVER)),
        );
        let pings = pings_since_lost(fabric, host).unwrap_or_default().into_iter();
        observations.extend(
            pings.map(|it| Observation::of(pair_key(it.from, host), true, Span::of([it.at_ms]))),
        );
    }

    let mut addresses = std::collections::HashSet::new();
    let is_here = |host: &Host| home(evidence, host).is_some_and(|home| home.net == fabric.net);
    // Slurm nodes that share an address are one machine.
    for (id, host) in
        down(evidence).filter(|(_, host)| is_here(host) && addresses.insert(host.address()))
    {
        observations.push(Observation::of((id, coordinator), true, Span::NEVER));
        for ping in credible_pings(evidence, host) {
            observations.push(Observation::of(
                pair_key(ping.witness, id),
                true,
                Span::of([0, ping.at_ms]),
            ));
            // A witness without a working peer counts as sound, because the coordinator reached it.
            let is_alone = !fabric.works(ping.witness);
            observations
                .extend(is_alone.then(|| {
                    Observation::of((ping.witness, ping.witness), false, Span::default())
                }));
        }
    }
    // A coordinator outside the job shows which side of a cut has lost its uplink.
    if evidence.slurm_net == Some(fabric.net)
        && !record.nodes().any(|(host, _)| runs_the_check(record, host))
    {
        let cut = observations.iter().filter(|it| it.is_bad()).flat_map(|it| [it.from, it.to]);
        let is_relayed =
            |host: &HostId| record.hosts.get(*host).and_then(|it| it.agent.as_ref()?.via).is_some();
        let is_untried = |host: &HostId| {
            let pair = record
                .controller
                .and_then(|controller| Some((controller, fabric.pair(controller, *host)?)));
            pair.is_none_or(|(controller, pair)| {
                fabric.shows(Symptom::NoEcho, (controller, *host), pair).is_none()
            })
        };
        let relayed: std::collections::BTreeSet<HostId> =
            cut.filter(is_relayed).filter(is_untried).collect();
        observations.extend(
            relayed.into_iter().map(|host| Observation::of((host, coordinator), true, Span::NEVER)),
        );
    }
}
