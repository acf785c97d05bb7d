//! The list of probes. To add one, give it a folder and list it here.

use netcheck_core::infer::causes::{Causes, Diagnosis};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::Record;

use super::agents::Agents;
use super::bandwidth::Bandwidth;
use super::broadcasts::{Broadcasts, Storm};
use super::inventory::Inventories;
use super::latency::Latency;
use super::latency::port_load::PortLoads;
use super::messages::Messages;
use super::names::Names;
use super::probe::Probe;
use super::rdma::Rdma;
use super::services::Services;
use super::slurm_ports::SlurmPorts;
use crate::probes::latency::flows::Flows;

/// Each phase starts after the previous phase's retests, and avoids the paths found broken.
pub const PHASES: [&[&dyn Probe]; 3] = [
    &[&Agents, &Latency],
    &[&Broadcasts, &Messages, &Names, &SlurmPorts, &Services, &Rdma, &Storm, &Inventories],
    &[&Flows, &PortLoads, &Bandwidth],
];

pub fn all() -> impl Iterator<Item = &'static dyn Probe> {
    PHASES.into_iter().flatten().copied()
}

pub fn diagnose(record: &Record) -> Diagnosis<'_> {
    let evidence = Evidence::new(record);
    let rules = all().flat_map(|probe| probe.rules()).copied().collect();
    Diagnosis { causes: Causes::find(&evidence, rules), evidence }
}
