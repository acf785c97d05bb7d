//! Words for faults of Slurm's ports.

use std::collections::BTreeSet;

use netcheck_core::faults::SlurmPortBlocked;
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::part::{Part, Side};
use netcheck_core::model::Service;
use netcheck_core::words;
use netcheck_core::words::names;

use super::describe::{Describe, Wording};

impl Describe for SlurmPortBlocked {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (record, service) = (evidence.record, self.paths[0].to.name());
        let ports: BTreeSet<u16> = self.paths.iter().map(|path| path.port).collect();
        let ports = match (self.paths[0].to, record.policy.slurm.srun_ports) {
            (Service::Srun, Some((first, last))) => format!("TCP {first}-{last}"),
            (Service::Srun, None) => "the ephemeral TCP ports".into(),
            _ => format!("TCP {}", words::list(ports.iter().map(u16::to_string))),
        };
        let senders =
            names(record, &self.paths.iter().map(|path| path.from).collect::<BTreeSet<_>>());
        let targets = match self.paths[0].to {
            Service::Srun => format!("{}, where this check runs", record.coordinator),
            _ => names(
                record,
                &self.paths.iter().filter_map(|path| path.to.host()).collect::<BTreeSet<_>>(),
            ),
        };
        let is_inbound = match cause.blames.first() {
            Some(blame) => blame.side != Side::Outbound && !matches!(blame.part, Part::Pairs(_)),
            None => self.is_total,
        };
        let summary = match is_inbound && self.is_total {
            true => {
                format!("No node that was tried can connect to {service} ({ports}) on {targets}")
            }
            false => format!("{senders} cannot connect to {service} ({ports}) on {targets}"),
        };
        let advice = match (self.paths[0].to, is_inbound) {
            (Service::Srun, true) => format!(
                "srun would hang here: open {ports} to the nodes, if jobs are started from this \
                 host"
            ),
            (Service::Slurmctld(host), true) if !record.is_present(host) => {
                format!("See that {targets} is up, and open {ports} to the nodes in its firewall")
            }
            (_, true) => format!(
                "Open {ports} in the firewall of {targets}, to the controllers and to all nodes"
            ),
            (_, false) => format!("Allow {ports} out of {senders}, and from there into {targets}"),
        };
        Wording::new(summary, advice).with("service", service).with("ports", ports)
    }
}
