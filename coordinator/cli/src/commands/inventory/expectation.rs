//! Writes a `[[group]]` for the config from a node that is known to be good.

use anyhow::{Context, Result, ensure};
use netcheck_core::model::{ExpectedInterface, ExpectedPorts, Group, HostId, Record};
use netcheck_proto::inventory::RdmaPort;
use serde::Serialize;

#[derive(Serialize)]
struct Config {
    group: [Group; 1],
}

/// The record must hold that node alone.
pub fn emit(record: &Record, name: &str) -> Result<String> {
    let (host, agent) = record
        .agents()
        .next()
        .with_context(|| format!("no agent answered on {}", record.name(HostId(0))))?;
    let node = record.name(host);
    ensure!(!agent.inventory.sysfs_stalled, "sysfs did not answer in time on {node}; try again");
    let mut rdma = Vec::<ExpectedPorts>::new();
    for port in record.active_rdma_ports(host) {
        let own = expected_of(port);
        let is_alike = |it: &&mut ExpectedPorts| {
            ExpectedPorts { count: 1, devices: own.devices.clone(), ..(**it).clone() } == own
        };
        match rdma.iter_mut().find(is_alike) {
            Some(alike) => {
                alike.count += 1;
                alike.devices.extend(own.devices);
            }
            None => rdma.push(own),
        }
    }
    // Names are needed only to tell apart ports of one link layer.
    let layers: Vec<_> = rdma.iter().map(|it| it.link_layer).collect();
    for alone in rdma
        .iter_mut()
        .filter(|it| layers.iter().filter(|layer| **layer == it.link_layer).count() == 1)
    {
        alone.devices.clear();
    }
    let in_use = agent.inventory.interfaces.iter().filter(|it| {
        it.is_live()
            && record
                .networks
                .iter()
                .any(|network| network.end(host).is_some_and(|end| end.index == it.index))
    });
    let interface = in_use.map(|it| ExpectedInterface {
        name: it.name.clone(),
        count: None,
        mtu: Some(it.mtu),
        speed_gbit: it.speed_mbit.map(thousandth),
    });
    let product = record.product_of(host).map(String::from);
    let (nodes, hint) = match product {
        Some(_) => {
            (None, "It takes in every node of this product; `nodes` can list the group instead.")
        }
        None => (Some(node.to_owned()), "List the group's other nodes in `nodes`."),
    };
    let group = [Group { name: name.into(), nodes, product, rdma, interface: interface.collect() }];
    Ok(format!(
        "# What {} has. {hint}\n{}",
        netcheck_core::words::printable(node),
        toml::to_string(&Config { group })?
    ))
}

fn expected_of(rdma: &RdmaPort) -> ExpectedPorts {
    let pcie = rdma.adapter.pcie;
    ExpectedPorts {
        count: 1,
        link_layer: rdma.link_layer,
        devices: vec![rdma.label()],
        rate_gbit: Some(thousandth(rdma.rate_mbit)),
        pcie_lanes: pcie.map(|it| it.lanes),
        pcie_speed: pcie.map(|it| it.megatransfers).filter(|it| *it > 0).map(thousandth),
        firmware: Some(rdma.adapter.firmware.clone()).filter(|it| !it.is_empty()),
    }
}

fn thousandth(number: u32) -> f64 {
    f64::from(number) / 1000.0
}
