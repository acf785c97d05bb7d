//! Each node's hardware, firmware and switch ports, for whoever accepts a rack.

use std::collections::BTreeSet;

use maud::{Markup, html};
use netcheck_core::model::{Agent, Cabling, HostId, Record};
use netcheck_core::words;

/// Beyond this the page would be slow to open. `netcheck inventory` has all.
const ROWS: usize = 512;

pub fn section(record: &Record) -> Markup {
    let cabling = Cabling::of(record);
    let cells = |host: HostId, agent: &Agent| {
        let inventory = &agent.inventory;
        let adapters = record
            .active_rdma_ports(host)
            .map(|it| format!("{} at {}", it.label(), words::speed(it.rate_mbit)));
        let firmware: BTreeSet<&String> = record
            .rdma_ports(host)
            .map(|it| &it.adapter.firmware)
            .filter(|it| !it.is_empty())
            .collect();
        let infiniband = record
            .rdma_ports(host)
            .filter_map(|it| Some(record.infiniband_cable(host, &it.label())?.far.clone()));
        let cables = inventory
            .interfaces
            .iter()
            .filter_map(|it| cabling.switch_port(host, it))
            .chain(infiniband);
        [
            record.name(host).into(),
            inventory.product.clone().unwrap_or_default(),
            words::list(adapters),
            words::list(firmware),
            words::list(
                cables.map(|it| format!("{} to {} port {}", it.interface, it.switch, it.port)),
            ),
            agent.greeting.version.clone(),
        ]
    };
    html! {
        h2 { "Nodes" }
        table {
            tr {
                @for name in ["Node", "Hardware", "RDMA ports", "Firmware", "Cables", "Agent"] {
                    th { (name) }
                }
            }
            @for (host, agent) in record.agents().take(ROWS) {
                tr { @for cell in cells(host, agent) { td { (cell) } } }
            }
        }
        @if record.agents().count() > ROWS {
            p.faint { "These are the first " (ROWS) "; `netcheck inventory` lists all." }
        }
    }
}
