//! Notes on what a check skipped or did differently.

use netcheck_core::model::{HostId, Record, WitnessPing};
use netcheck_core::words;

use crate::job::{Job, Probe};

/// Adds the notes that are known once the agents have been reached.
pub fn at_start(job: &Job, record: &mut Record) {
    note_missing_privileges(record);
    note_stalled_sysfs(record);
    note_unheard_launches(job, record);

    note_unknown_ties(record);
    note_missing_controller(job, record);
}

fn note_missing_privileges(record: &mut Record) {
    let lacking: Vec<_> = record
        .agents()
        .filter(|(_, agent)| !agent.greeting.raw_sockets)
        .map(|(host, _)| record.name(host))
        .collect();
    if !lacking.is_empty() {
        let note = format!(
            "Without CAP_NET_RAW, {} sent no ARP frames: duplicate addresses may go unseen, and \
             probes were paced by the kernel's ARP.",
            words::nodes(lacking)
        );
        record.note(note);
    }
}

pub fn note_stalled_sysfs(record: &mut Record) {
    let stalled = record.agents().filter(|(_, agent)| agent.inventory.sysfs_stalled);
    let names: Vec<_> = stalled.map(|(host, _)| record.name(host)).collect();
    if !names.is_empty() {
        let note = format!(
            "sysfs did not answer in time on {}, so RDMA ports and speeds went unchecked there; \
             `dmesg` may show a driver that hangs.",
            words::nodes(names)
        );
        record.note(note);
    }
}

pub fn at_end(record: &mut Record) {
    let crowded = record.crowded();
    if !crowded.is_empty() {
        let note = format!(
            "{} answered late while serving several checks at once, so that delay was not judged.",
            words::nodes(crowded.into_iter().map(|host| record.name(host)))
        );
        record.note(note);
    }
}

/// Notes launched agents that stay silent, for which the usual advice to start the agent is wrong.
fn note_unheard_launches(job: &Job, record: &mut Record) {
    let is_silent = |id: &HostId| record.hosts[*id].is_unknown();
    let silent: Vec<_> = job.control_ports.keys().copied().filter(is_silent).collect();
    for &host in &silent {
        // The launch proves that the host is up, so it counts as its own witness.
        record.hosts[host].peer_pings.push(WitnessPing {
            witness: host,
            host_answered: true,
            agent_answered: false,
            link_asked: None,
            slurmd_tried: false,
            port_closed: false,
            at_ms: 0,
        });
    }
    if !silent.is_empty() {
        let note = format!(
            "The launch on {} worked, so suspect a firewall: this run used ports {} and {}, and \
             each run draws its own from Slurm's SrunPortRange, else from 20000-32000.",
            words::nodes(silent.into_iter().map(|host| record.name(host))),
            job.control_port,
            job.probe_port
        );
        record.note(note);
    }
}

fn note_missing_controller(job: &Job, record: &mut Record) {
    let missing = record
        .controller
        .filter(|host| !record.is_present(*host) && job.runs(Probe::MessageTimeout));
    if let Some(name) =
        missing.filter(|_| !record.networks.is_empty()).map(|host| record.name(host))
    {
        record.note(format!(
            "No agent answered on the controller {name}, so a node stood in for it."
        ));
    }
}

fn note_unknown_ties(record: &mut Record) {
    let ties: std::collections::BTreeSet<_> =
        record.switches.iter().filter_map(|switch| switch.network.clone()).collect();
    for tie in ties {
        let is_a_rail =
            record.agents().any(|(host, _)| record.rdma_ports(host).any(|it| it.label() == tie));
        if !record.networks.is_empty()
            && !is_a_rail
            && !record.networks.iter().any(|it| it.id == tie || it.interface == tie)
        {
            record
                .note(format!("A topology is tied to {tie}, which is no network of these nodes."));
        }
    }
}
