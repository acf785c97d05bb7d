//! Reads what a port has carried. Nothing is sent.

use netcheck_proto::calls::{Counters, ReadCounters, Refusal};
use netcheck_proto::inventory::RdmaPort;

use super::guards::failed;
use crate::agent::Agent;
use crate::host::{netlink, sysfs};
use crate::run::Run;

pub async fn read(
    agent: &Agent,
    run: &Run,
    ReadCounters(indexes): &ReadCounters,
) -> Result<Counters, Refusal> {
    crate::caps::at_most(indexes.len(), 64, "interfaces")?;
    let names = indexes.iter().filter_map(|index| Some(&run.inventory.interface(*index)?.name));
    let shares_a_cable =
        |port: &&RdmaPort| names.clone().any(|name| port.interfaces.contains(name));
    let ports = run.inventory.rdma_ports.iter().filter(shares_a_cable).cloned().collect();
    let [received, sent, errors] = netlink::counters(indexes).map_err(failed)?;
    let rdma = sysfs::rdma_counters(agent.settings.sysfs.clone(), ports).await?;
    Ok(Counters { bytes: [received, sent, rdma[0], rdma[1]], errors: errors + rdma[2] })
}
