//! `config-drift`: a bond, or a host with routed uplinks, has lost a link and runs on the others.

use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::DeadMember;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{Agent, HostId, Kind, NetId, Severity, grouped};
use netcheck_proto::inventory::{Interface, InterfaceKind};

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let mut dead = Vec::new();
    for class in &evidence.classes.groups {
        let agents = class
            .hosts
            .iter()
            .filter_map(|host| Some((*host, evidence.record.hosts[*host].agent.as_ref()?)));
        let mut wholes = BTreeMap::<&str, Vec<_>>::new();
        for (host, agent) in agents {
            for whole in agent.inventory.interfaces.iter().filter(|it| it.is_live()) {
                let members = members(agent, whole);
                if !members.is_empty() {
                    wholes.entry(&whole.name).or_default().push((host, agent, whole, members));
                }
            }
        }
        for same in wholes.into_values() {
            // Compare with the class, as a dead link may not be listed:
            // a routing daemon withdraws it, and a bond forgets a card that is gone.
            let live = same.iter().flat_map(|(host, .., members)| {
                members.iter().filter(|it| it.is_live()).map(|it| (&it.name, *host))
            });
            let mut usual = grouped(live);
            usual.retain(|_, hosts| {
                class.are_exceptions(same.len().saturating_sub(hosts.len()), same.len())
            });
            for (host, agent, whole, members) in &same {
                let mut lost: BTreeSet<&String> =
                    members.iter().filter(|it| !it.is_live()).map(|it| &it.name).collect();
                let gone = usual.keys().filter(|name| {
                    members.len() < usual.len() && members.iter().all(|it| it.name != ***name)
                });
                lost.extend(gone);
                let rides_on_it = |fabric: &&Fabric| {
                    fabric.interface(*host).is_some_and(|it| agent.port_of(it).index == whole.index)
                };
                let net = evidence.fabrics.iter().find(rides_on_it).map(|fabric| fabric.net);
                let is_bond = whole.kind == InterfaceKind::Bond;
                let fault = |member: &String| DeadMember {
                    whole: whole.name.clone(),
                    is_bond,
                    member: member.clone(),
                };
                dead.extend(lost.into_iter().map(|member| ((fault(member), net), *host)));
            }
        }
    }
    let cause = |((fault, net), mut hosts): ((DeadMember, Option<NetId>), Vec<HostId>)| {
        hosts.sort_unstable();
        Observed::of_hosts(fault, Kind::ConfigDrift, Severity::Warn, hosts).on(net)
    };
    grouped(dead).into_iter().map(cause).collect()
}

fn members<'a>(agent: &'a Agent, whole: &'a Interface) -> Vec<&'a Interface> {
    if whole.kind == InterfaceKind::Bond {
        return agent.members_of(whole).collect();
    }
    whole.uplinks.iter().filter_map(|index| agent.inventory.interface(*index)).collect()
}
