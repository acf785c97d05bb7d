//! Records for unit tests.

use std::time::SystemTime;

use netcheck_proto::calls::Greeting;
use netcheck_proto::inventory::{Interface, Inventory, Mac};

use crate::model::{Agent, Contact, Host, Policy, Record, Resolution};

pub fn interface(name: &str, addresses: &[&str]) -> Interface {
    let addresses: Vec<ipnet::IpNet> =
        addresses.iter().map(|address| address.parse().unwrap()).collect();
    let routes = addresses.iter().map(ipnet::IpNet::trunc).collect();
    Interface {
        name: name.into(),
        addresses,
        routes,
        mtu: 1500,
        up: true,
        carrier: true,
        ..Default::default()
    }
}

/// Nodes n1, n2 and so on, with the interfaces that `of` gives each number, and their networks.
pub fn record_of(nodes: usize, of: impl Fn(usize) -> Vec<Interface>) -> Record {
    let host = |number: usize| {
        let mut interfaces = of(number);
        for (interface, index) in interfaces.iter_mut().zip(1..) {
            (interface.index, interface.mac) =
                (index, Mac(vec![2, 0, 0, 0, index as u8, number as u8]));
        }
        let (name, address) = (format!("n{number}"), interfaces[0].addresses[0].addr());
        let agent = Agent {
            greeting: Greeting { name: name.clone(), ..Default::default() },
            inventory: Inventory { interfaces, ..Default::default() },
            address,
            via: None,
            identity_expires: SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1 << 32),
            clock_offset_ms: 0,
            listener_port: None,
            slowest_call_us: 0,
            rdma_after: Vec::new(),
            later: None,
            clock_read_ms: None,
            lost_ms: None,
        };
        Host {
            resolution: Resolution::Address(address),
            contact: Contact::Reached,
            agent: Some(agent),
            ..Host::node(&name)
        }
    };
    let mut record = Record::new((1..=nodes).map(host).collect(), Policy::default());
    record.networks = crate::networks::find(&record, &Default::default());
    record
}
