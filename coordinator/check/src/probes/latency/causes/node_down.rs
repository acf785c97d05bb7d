//! `node-down`: a host that answers on no network, and a whole rack of them.

use std::collections::BTreeSet;

use ipnet::IpNet;
use netcheck_core::faults::NodeDown;
use netcheck_core::infer::blame::{Blame, Explanation, Rival};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::part::Part;
use netcheck_core::model::thresholds::{UNANIMOUS_NODES, UPLINK_COST};
use netcheck_core::model::{Host, HostId, Kind, Severity, grouped};

use crate::probes::agents::read::{credible_pings, down, went_silent};

/// Turns the blames on silent hosts into causes. Every silent host ends up in some cause.
pub fn take(evidence: &Evidence, blames: &mut Vec<(&Fabric, Blame)>) -> Vec<Cause> {
    let record = evidence.record;
    let machines = grouped(down(evidence).map(|(id, host)| (host.address(), id)));
    let mut rest: BTreeSet<HostId> = machines.values().flatten().copied().collect();
    let silent = rest.clone();
    let is_gone = |host: &HostId| {
        let mut own =
            evidence.fabrics.iter().filter(|fabric| fabric.end(*host).is_some()).peekable();
        own.peek().is_some() && own.all(|fabric| went_silent(fabric, *host))
    };
    let mut causes = Vec::<Cause>::new();
    blames.retain(|(fabric, blame)| {
        let hosts = blame.part.hosts(fabric);
        rest.retain(|host| !hosts.contains(host));
        let (what, kind) = match blame.part {
            Part::Port(host) if is_gone(&host) => (NodeDown::Midway, Kind::NodeDown),
            _ if !hosts.iter().all(|host| silent.contains(host)) => return true,
            Part::Port(_) => (NodeDown::Host, Kind::NodeDown),
            Part::Uplink(_) | Part::Switch(_) => (NodeDown::Rack, Kind::Unreachable),
            _ => (NodeDown::Several, Kind::NodeDown),
        };
        let mut cause = Cause::of_blame(what, kind, Severity::Fail, fabric, blame.clone());
        cause.nets.retain(|_| kind == Kind::Unreachable && evidence.fabrics.len() == 1);
        let all_names = |host: &HostId| {
            machines.get(&record.hosts[*host].address()).cloned().unwrap_or(vec![*host])
        };
        cause.hosts =
            hosts.iter().flat_map(all_names).collect::<BTreeSet<_>>().into_iter().collect();
        rest.retain(|host| !cause.hosts.contains(host));
        if let Part::Port(host) = blame.part {
            cause = weigh(evidence, fabric, cause, &record.hosts[host]);
        }
        if !causes.iter().any(|known| known.hosts == cause.hosts) {
            causes.push(cause.claiming(evidence.fabrics.keys()));
        }
        false
    });
    // The remaining hosts had too few pings to be localised.
    for hosts in machines.into_values().filter(|hosts| rest.contains(&hosts[0])) {
        let cause = Cause::of_hosts(NodeDown::Host, Kind::NodeDown, Severity::Fail, hosts);
        causes.push(
            cause
                .against([Rival::open(Explanation::Coincidence)])
                .claiming(evidence.fabrics.keys()),
        );
    }
    causes
}

/// Adds what the localiser cannot know to the rivals of one silent host.
fn weigh(evidence: &Evidence, home: &Fabric, mut cause: Cause, host: &Host) -> Cause {
    if host.agent.is_some() {
        return cause;
    }
    let pings = credible_pings(evidence, host);
    // If the host's link address cannot be asked for, a broadcast may not get through either.
    let carries_broadcasts = pings.iter().all(|ping| ping.link_asked != Some(false));
    if carries_broadcasts
        && pings.iter().any(|ping| was_sought_on_a_second_cable(evidence, home, ping.witness))
    {
        for rival in &mut cause.rivals {
            if rival
                .part()
                .is_some_and(|part| part.hosts(home).iter().all(|it| cause.hosts.contains(it)))
            {
                rival.margin += UPLINK_COST;
            }
        }
    }
    // One witness cannot rule out a stopped agent, which the coordinator would not hear either.
    let stopped = (pings.len() < 2).then_some(Explanation::StoppedAgent);
    let firewall = may_be_firewalled(host).then_some(Explanation::HostFirewall);
    cause.against(stopped.into_iter().chain(firewall).map(Rival::open))
}

/// Peers search for a silent host by broadcast on all their networks.
/// If that would have reached it over another cable, a dead uplink cannot explain its silence.
fn was_sought_on_a_second_cable(evidence: &Evidence, home: &Fabric, witness: HostId) -> bool {
    evidence.fabrics.iter().any(|other| {
        let members = other.network.ends.len();
        let is_everyones =
            members == evidence.record.agents().count() && members >= UNANIMOUS_NODES;
        // On a routed network the host may have its own subnet, which no broadcast reaches.
        let is_on_link = |route: &IpNet| {
            other.network.subnets.first().is_some_and(|subnet| subnet.contains(route))
        };
        let is_flat = other.interface(witness).is_some_and(|it| {
            it.routes
                .iter()
                .filter(|route| {
                    route.addr().is_ipv6() == other.network.is_ipv6() && route.prefix_len() < 64
                })
                .all(is_on_link)
        });
        is_everyones
            && is_flat
            && other.works(witness)
            && other.cable(witness) != home.cable(witness)
    })
}

/// A firewall is possible if peers could try neither ARP nor slurmd's port, which every working
/// node's firewall allows.
pub fn may_be_firewalled(host: &Host) -> bool {
    host.peer_pings.iter().filter_map(|ping| ping.link_asked).max() == Some(false)
        && !host.peer_pings.iter().any(|ping| ping.slurmd_tried)
}
