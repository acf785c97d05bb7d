//! `job-setup`: interfaces that Open MPI or NCCL would choose by default, and that would hang the job.
use std::collections::{BTreeMap, BTreeSet};

use netcheck_core::faults::{BadChoice, Trap};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::{Agent, Environment, HostId, Kind, Network, Record, Severity, Why};
use netcheck_proto::inventory::{Interface, LinkRole};

const INCLUDE: &str = "OMPI_MCA_btl_tcp_if_include";
const EXCLUDE: &str = "OMPI_MCA_btl_tcp_if_exclude";
const NCCL: &str = "NCCL_SOCKET_IFNAME";
/// A host that runs many containers has as many bridges.
const NAMES: usize = 16;

pub fn find(evidence: &Evidence, _: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    if record.services.is_empty() {
        return Vec::new();
    }
    let mut traps = BTreeMap::<Trap, (BTreeSet<HostId>, BTreeSet<&str>)>::new();
    let mut nccl_goes_astray = false;
    for (host, agent) in record.agents().filter(|(host, _)| !record.hosts[*host].borrowed) {
        for interface in usable(agent) {
            let Some(trap) = trap(record, host, interface) else { continue };
            let is_nccls = trap == Trap::LeadsNowhere
                && record.job_setting(host, NCCL).is_none()
                && nccls_choice(agent).is_some_and(|it| it.index == interface.index);
            nccl_goes_astray |= is_nccls;
            if is_nccls || open_mpi_uses(record, host, interface) {
                let (hosts, names) = traps.entry(trap).or_default();
                hosts.insert(host);
                names.insert(&interface.name);
            }
        }
    }
    // Open MPI pairs interfaces off by their subnets, so a stray one needs another on the peer.
    let has_peers = record.own_nodes().nth(1).is_some();
    traps.retain(|trap, (hosts, _)| {
        has_peers && (*trap == Trap::SecondAddress || hosts.len() > 1 || nccl_goes_astray)
    });
    let cure = cure(
        evidence,
        &traps.values().flat_map(|(_, names)| names.iter().copied()).collect(),
        nccl_goes_astray,
    );
    // Where RDMA works, MPI does not use TCP. NCCL's bootstrap still does.
    let has_rdma = record.rdma.batches.iter().any(|it| it.echoed > 0);
    let severity = if has_rdma && !nccl_goes_astray { Severity::Info } else { Severity::Warn };
    let cause = |(trap, (hosts, names)): (Trap, (BTreeSet<HostId>, BTreeSet<&str>))| {
        let interfaces = names.into_iter().take(NAMES).map(Into::into).collect();
        // One node's odd interface may well lead to nodes outside the job.
        let severity =
            if trap == Trap::LeadsNowhere && hosts.len() == 1 { Severity::Info } else { severity };
        Observed::of_hosts(
            BadChoice { interfaces, trap, cure: cure.clone() },
            Kind::JobSetup,
            severity,
            hosts,
        )
    };
    traps.into_iter().map(cause).collect()
}

/// The interfaces that the libraries look at, in the kernel's order.
fn usable(agent: &Agent) -> Vec<&Interface> {
    let has_address = |it: &&Interface| {
        it.up && it.name != "lo" && it.addresses.iter().any(|own| own.addr().is_ipv4())
    };
    let mut interfaces: Vec<_> = agent.inventory.interfaces.iter().filter(has_address).collect();
    interfaces.sort_by_key(|it| it.index);
    interfaces
}

fn trap(record: &Record, host: HostId, interface: &Interface) -> Option<Trap> {
    let Some(left_out) = record
        .left_out
        .iter()
        .find(|it| it.interface == interface.name && it.hosts.binary_search(&host).is_ok())
    else {
        let addresses = interface.addresses.iter().filter(|own| own.addr().is_ipv4()).count();
        return (addresses > 1 && interface.role != LinkRole::Loopback)
            .then_some(Trap::SecondAddress);
    };
    let has_routes = interface.routes.iter().any(|route| {
        route.addr().is_ipv4() && !interface.addresses.iter().any(|own| own.trunc() == *route)
    });
    match left_out.why {
        Why::Private | Why::Repeated | Why::Internal | Why::Bmc => Some(Trap::LeadsNowhere),
        Why::Unshared => (!has_routes).then_some(Trap::LeadsNowhere),
        Why::Ignored | Why::Tunnel => None,
    }
}

fn open_mpi_uses(record: &Record, host: HostId, interface: &Interface) -> bool {
    let is_it = |item: &str| {
        item == interface.name
            || item
                .parse::<ipnet::IpNet>()
                .is_ok_and(|net| interface.addresses.iter().any(|own| net.contains(&own.addr())))
    };
    let lists =
        |name| record.job_setting(host, name).map(|list| list.split(',').map(str::trim).any(is_it));
    let has_tcp = record
        .job_setting(host, "OMPI_MCA_btl")
        .is_none_or(|list| list.contains("tcp") != list.starts_with('^'));
    has_tcp && lists(INCLUDE).unwrap_or_else(|| lists(EXCLUDE) != Some(true))
}

fn nccls_choice(agent: &Agent) -> Option<&Interface> {
    let interfaces = usable(agent);
    let is_passed_over =
        |it: &Interface| ["docker", "lo", "virbr"].iter().any(|prefix| it.name.starts_with(prefix));
    interfaces
        .iter()
        .find(|it| it.name.starts_with("ib"))
        .or(interfaces.iter().find(|it| !is_passed_over(it)))
        .copied()
}

/// Empty if no network would be left for the job.
fn cure(evidence: &Evidence, bad: &BTreeSet<&str>, names_nccls: bool) -> Environment {
    let (record, mut cure) = (evidence.record, Environment::new());
    let is_whole = |it: &&Network| {
        !it.is_ipv6()
            && it.ends.len() == record.agents().count()
            && it.ends.iter().all(|end| !bad.contains(end.interface.as_str()))
    };
    let Some(best) = record
        .networks
        .iter()
        .filter(is_whole)
        .max_by_key(|it| (it.interface.starts_with("ib"), it.ends[0].mtu))
    else {
        return cure;
    };
    let good = best
        .ends
        .iter()
        .map(|end| end.interface.as_str())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect::<Vec<_>>()
        .join(",");
    let first = best.ends[0].host;
    // Open MPI refuses to have both lists.
    if record.job_setting(first, INCLUDE).is_some() || bad.len() > NAMES {
        cure.insert(INCLUDE.into(), good.clone());
    } else {
        let names: Vec<&str> = bad.iter().copied().collect();
        cure.insert(
            EXCLUDE.into(),
            format!("{},{}", record.job_setting(first, EXCLUDE).unwrap_or("lo"), names.join(",")),
        );
        cure.insert("OMPI_MCA_oob_tcp_if_exclude".into(), names.join(","));
    }
    cure.extend(names_nccls.then(|| (NCCL.into(), format!("={good}"))));
    cure
}
