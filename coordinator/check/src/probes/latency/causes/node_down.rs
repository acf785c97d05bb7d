//! `node-down`: a host that answers on no network, and a whole rack of them.

use std::collections::BTreeSet;

use netcheck_core::faults::NodeDown;
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::model::{HostId, Kind, Severity, grouped};

use crate::probes::agents::read::{down, went_silent};

/// Turns the blames on silent hosts into causes. Every silent host ends up in some cause.
pub fn take(evidence: &Evidence, blames: &mut Vec<(&Fabric, Blame)>) -> Vec<Observed> {
    let record = evidence.record;
    let machines = grouped(down(evidence).map(|(id, host)| (host.address(), id)));
    let mut rest: BTreeSet<HostId> = machines.values().flatten().copied().collect();
    let silent = rest.clone();
    let is_gone = |host: &HostId| {
        let mut own =
            evidence.fabrics.iter().filter(|fabric| fabric.end(*host).is_some()).peekable();
        own.peek().is_some() && own.all(|fabric| went_silent(fabric, *host))
    };
    let mut causes = Vec::<Observed>::new();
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
        let mut cause = Observed::of_blame(what, kind, Severity::Fail, fabric, blame.clone());
        cause.nets.retain(|_| kind == Kind::Unreachable && evidence.fabrics.len() == 1);
        let all_names = |host: &HostId| {
            machines.get(&record.hosts[*host].address()).cloned().unwrap_or(vec![*host])
        };
        cause.hosts =
            hosts.iter().flat_map(all_names).collect::<BTreeSet<_>>().into_iter().collect();
        rest.retain(|host| !cause.hosts.contains(host));

        if !causes.iter().any(|known| known.hosts == cause.hosts) {
            causes.push(cause.claiming(evidence.fabrics.keys()));
        }
        false
    });
    // The remaining hosts had too few pings to be localised.
    for hosts in machines.into_values().filter(|hosts| rest.contains(&hosts[0])) {
        let cause = Observed::of_hosts(NodeDown::Host, Kind::NodeDown, Severity::Fail, hosts);
        causes.push(cause.claiming(evidence.fabrics.keys()));
    }
    causes
}
