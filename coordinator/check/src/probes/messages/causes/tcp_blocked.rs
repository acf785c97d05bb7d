//! `tcp-blocked`: a firewall passes the probes but stops the ports that srun and jobs listen on.
//! Where the whole site has it and a setting gets round it, that is `job-setup`.

use std::collections::BTreeSet;

use netcheck_core::faults::{ClosedJobPorts, Fault, HostFirewall, PathFirewall};
use netcheck_core::infer::blame::{Blame, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::thresholds::are_few;
use netcheck_core::model::{Environment, HostId, Kind, Port, Severity};

use crate::probes::messages::plan::PORT_SETTING;
use crate::probes::messages::read::{follow, is_blocked, latest};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let is_a_hosts = |(fabric, blame): &(&Fabric, Blame)| {
        let holds_all = blame.part.hosts(fabric).len() == fabric.network.ends.len()
            && !matches!(blame.part, Part::Uplink(_));
        holds_all || blame.part.switch().is_none() && !matches!(blame.part, Part::Pairs(_))
    };
    let (on_hosts, between): (Vec<_>, Vec<_>) =
        follow(evidence, causes, Symptom::SrunPort).into_iter().partition(is_a_hosts);
    let firewalls = host_firewalls(evidence, on_hosts);
    // Where other faults leave few pairs to test, a host's firewall can look like a fault of pairs.
    let is_theirs =
        |(_, to): &(HostId, HostId)| firewalls.as_ref().is_some_and(|it| it.hosts.contains(to));
    let between = between.into_iter().filter(|(_, blame)| !blame.pairs.iter().all(is_theirs));
    // Under storm control, the ARP requests of a few connections are lost by chance.
    let is_throttled = |fabric: &Fabric| {
        causes.0.iter().any(|it| {
            it.kind == Kind::StormControl
                && it.severity > Severity::Info
                && it.nets.contains(&fabric.net)
        })
    };
    let between: Vec<_> = between
        .filter(|(fabric, blame)| !matches!(blame.part, Part::Pairs(_)) || !is_throttled(fabric))
        .map(|(fabric, blame)| {
            let ports = blocked_ports(fabric, &blame);
            let severity = if ports.iter().all(|it| it.is_torchruns()) {
                Severity::Warn
            } else {
                Severity::Fail
            };
            Observed::of_blame(PathFirewall(ports), Kind::TcpBlocked, severity, fabric, blame)
        })
        .collect();
    firewalls.into_iter().chain(between).collect()
}

/// One cause for all hosts: a firewall covers all of a host's networks, and hosts share an image.
fn host_firewalls(evidence: &Evidence, blames: Vec<(&Fabric, Blame)>) -> Option<Observed> {
    let hosts: BTreeSet<HostId> =
        blames.iter().flat_map(|(fabric, blame)| blame.part.hosts(fabric)).collect();
    let ports: BTreeSet<Port> =
        blames.iter().flat_map(|(fabric, blame)| blocked_ports(fabric, blame)).collect();
    let blames: Vec<Blame> = blames.into_iter().map(|(_, blame)| blame).collect();
    // The fault has lasted only as long as it has on every host.
    let best_case = |host: &HostId| {
        blames
            .iter()
            .filter(|it| it.part == Part::Port(*host))
            .max_by(|a, b| a.margin().total_cmp(&b.margin()))
    };
    let cases: Vec<Option<&Blame>> = hosts.iter().map(best_case).collect();
    let seen = cases
        .iter()
        .map(|case| case.map_or(Span::default(), |it| it.seen))
        .min_by_key(|span| span.length_ms())?;
    let (record, is_rare) =
        (evidence.record, are_few(hosts.len(), evidence.record.agents().count()));
    let (open_range, only_torchruns) = (
        record.policy.slurm.srun_ports.filter(|_| !ports.contains(&Port::Srun)),
        ports.iter().all(|it| it.is_torchruns()),
    );
    if open_range.is_some()
        && hosts.iter().all(|host| record.job_setting(*host, PORT_SETTING).is_some())
    {
        return None;
    }
    let has_rdma = record.rdma.batches.iter().any(|it| it.echoed > 0);
    // Without slurm.conf, a site that closes the ports may have opened a range that is not known here.
    let knows_slurm = record.nodes().any(|(_, host)| host.slurmd_port.is_some());
    let (fault, kind, severity): (Fault, _, _) = match open_range {
        _ if only_torchruns => (
            HostFirewall(ports).into(),
            Kind::TcpBlocked,
            if is_rare { Severity::Warn } else { Severity::Info },
        ),
        Some(range) if !is_rare => {
            let is_harmless = has_rdma && !ports.contains(&Port::Ephemeral);
            (
                ClosedJobPorts { ports, cure: ports_within(range) }.into(),
                Kind::JobSetup,
                if is_harmless { Severity::Info } else { Severity::Warn },
            )
        }
        _ => (
            HostFirewall(ports).into(),
            Kind::TcpBlocked,
            if is_rare || knows_slurm { Severity::Fail } else { Severity::Warn },
        ),
    };
    let nets: BTreeSet<_> = blames.iter().map(|blame| blame.net).collect();
    let cause = Observed::of_hosts(fault, kind, severity, hosts).on(nets).during(seen);
    Some(Observed {
        claims: blames.iter().map(|blame| (blame.net, blame.part.clone())).collect(),
        blames,
        ..cause
    })
}

fn blocked_ports(fabric: &Fabric, blame: &Blame) -> BTreeSet<Port> {
    let own = latest(fabric)
        .into_values()
        .filter(|it| blame.pairs.binary_search(&(it.from, it.to)).is_ok());
    own.filter(|it| Port::OF_JOBS.contains(&it.port) && is_blocked(fabric, it))
        .map(|it| it.port)
        .collect()
}

/// Moves Open MPI's and MPICH's listeners into a range.
fn ports_within((first, last): (u16, u16)) -> Environment {
    // mpirun listens on every port that its daemons may use, and aborts past 1,024 descriptors.
    let for_daemons = format!("{}-{last}", last.saturating_sub(31).max(first));
    let settings = [
        (PORT_SETTING, first.to_string()),
        ("OMPI_MCA_btl_tcp_port_range_v4", last.saturating_sub(first).to_string()),
        ("OMPI_MCA_oob_tcp_dynamic_ipv4_ports", for_daemons.clone()),
        ("PRTE_MCA_oob_tcp_dynamic_ipv4_ports", for_daemons.clone()),
        ("MPICH_PORT_RANGE", format!("{first}:{last}")),
    ];
    settings.map(|(name, value)| (name.into(), value)).into()
}
