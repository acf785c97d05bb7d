use netcheck_core::model::Purpose::{Deep, Reach};
use netcheck_core::model::testing::Path::{Clear, Cut, Lossy};
use netcheck_core::model::testing::{Check, Pairs, everyone, interface, port};
use netcheck_core::model::{HostId, Kind, Record, Verdict};
use netcheck_proto::inventory::{Interface, RdmaPort};

use crate::tests::{found, report};

fn silent_n5() -> Check {
    Check::three_racks().cut(port(5)).rechecked(5, Kind::Unreachable)
}

#[test]
fn a_short_carrier_drop_is_flapping_and_drains_nothing() {
    let check = Check::three_racks()
        .sweep(port(5).are(Cut))
        .silent_at(&[100], port(5))
        .read_again(450, 5, |it| it.carrier_changes += 2)
        .rechecked(5, Kind::Unreachable);
    assert_eq!(found(&check), ["warn flapping n5"]);
    assert_eq!(found(&check.batches(500, Reach, port(5).alone(Clear))), ["warn flapping n5"]);
}

#[test]
fn a_carrier_that_stays_down_drains() {
    let check = silent_n5().read_again(1200, 5, |it| (it.carrier, it.carrier_changes) = (false, 1));
    assert_eq!(found(&check), ["fail unreachable n5 (drain)"]);
}

#[test]
fn a_link_that_bounces_before_it_stays_down_still_fails() {
    let check = silent_n5().read_again(1200, 5, |it| (it.carrier, it.carrier_changes) = (false, 3));
    assert_eq!(report(&check).verdict, Verdict::Fail, "{:?}", found(&check));
}

#[test]
fn silence_after_a_change_of_address_drains_nothing() {
    let check =
        silent_n5().read_again(1200, 5, |it| it.addresses = vec!["10.0.0.55/24".parse().unwrap()]);
    assert_eq!(found(&check), ["warn config-drift n5"]);
}

#[test]
fn silence_with_an_unchanged_inventory_drains() {
    assert_eq!(found(&silent_n5().read_again(1200, 5, |_| {})), ["fail unreachable n5 (drain)"]);
}

#[test]
fn a_carrier_drop_does_not_hide_loss_that_goes_on_after_it() {
    let check = Check::three_racks()
        .sweep(everyone().are(Clear))
        .batches(100, Deep, port(5).are(Lossy(20)))
        .read_again(200, 5, |it| it.carrier_changes += 2)
        .batches(1200, Deep, port(5).alone(Lossy(20)));
    assert_eq!(report(&check).verdict, Verdict::Fail, "{:?}", found(&check));
}

#[test]
fn an_address_that_is_gone_fails_and_drains_nothing() {
    let check = silent_n5().read_again(1200, 5, |it| it.addresses.clear());
    assert_eq!(found(&check), ["fail config-drift n5"]);
}

/// Healthy nodes of one product, each with an RDMA port for each of the rates that `rates` gives
/// it. 0 is a port that is down.
fn with_rdma(nodes: usize, product: Option<&str>, rates: impl Fn(usize) -> Vec<u32>) -> Check {
    let mut check = Check::of(nodes).sweep(everyone().are(Clear));
    for node in 1..=nodes {
        let port = |(gigabits, number): (u32, usize)| RdmaPort {
            device: format!("mlx5_{number}"),
            state: if gigabits > 0 { "ACTIVE" } else { "DOWN" }.into(),
            rate_mbit: 1000 * gigabits,
            ..Default::default()
        };
        check.agent(node).inventory.rdma_ports =
            rates(node).into_iter().zip(0..).map(port).collect();
        check.agent(node).inventory.product = product.map(Into::into);
    }
    check
}

#[test]
fn on_the_same_hardware_any_share_of_slower_ports_is_named() {
    for slow in 1..=10 {
        let check =
            with_rdma(12, Some("XE9680"), |node| vec![if node <= slow { 100 } else { 200 }]);
        assert_eq!(report(&check).findings[0].nodes.len(), slow);
    }
}

#[test]
fn on_unknown_hardware_a_third_with_slower_ports_is_another_model() {
    for product in [None, Some("To Be Filled By O.E.M.")] {
        assert_eq!(
            found(&with_rdma(12, product, |node| vec![if node <= 4 { 100 } else { 200 }])),
            [""; 0]
        );
    }
}

#[test]
fn slurms_features_tell_models_apart() {
    let mut check = with_rdma(9, None, |node| {
        vec![
            200;
            if node == 1 {
                7
            } else if node <= 4 {
                8
            } else {
                1
            }
        ]
    });
    check.record.hosts[..HostId(4)]
        .iter_mut()
        .for_each(|host| host.features = vec!["gpu:8".into()]);
    let check = check.racks(&[9]).read_again(1200, 1, |_| {}).rechecked(1, Kind::RdmaPort);
    assert_eq!(found(&check), ["fail rdma-port n1 (drain)"]);
}

#[test]
fn a_port_that_awaits_its_subnet_manager_is_spared_while_its_agent_is_new() {
    let after = |running_ms| {
        let mut check = with_rdma(9, Some("XE9680"), |_| vec![200]);
        (1..=9).for_each(|node| check.agent(node).greeting.running_ms = Some(running_ms));
        let port = &mut check.agent(1).inventory.rdma_ports[0];
        (port.state, port.physical_state) = ("INIT".into(), "LinkUp".into());
        found(&check.racks(&[9]).read_again(1200, 1, |_| {}).rechecked(1, Kind::RdmaPort))
    };
    assert_eq!(after(2000), ["fail rdma-port n1"]);
    assert_eq!(after(120_000), ["fail rdma-port n1 (drain)"]);
}

#[test]
fn one_node_of_a_class_is_no_standard() {
    assert_eq!(
        report(&with_rdma(2, Some("DGX"), |node| vec![200; 6 + node])).verdict,
        Verdict::Pass
    );
}

#[test]
fn a_port_that_is_down_on_most_nodes_of_its_class_is_no_spare() {
    let verdict = |down| {
        report(&with_rdma(12, Some("DGX"), |node| vec![200, if node <= down { 0 } else { 200 }]))
            .verdict
    };
    assert_eq!(
        [1, 6, 8, 12].map(verdict),
        [Verdict::Fail, Verdict::Fail, Verdict::Warn, Verdict::Pass]
    );
}

#[test]
fn a_netmask_that_leaves_out_only_the_controller_fails() {
    let address = |n| match n {
        2 => "10.0.0.2/25".into(),
        7 => "10.0.0.200/24".into(),
        _ => format!("10.0.0.{n}/24"),
    };
    let check = Check::with(7, |n| vec![interface("eth0", &[&address(n)])]).with_controller();
    let check = check.sweep((|a, b| a != 7 && b != 7).alone(Clear));
    assert_eq!(found(&check), ["fail config-drift n2"]);
}

/// The findings where each node has the fast interface that `of` names, with that many addresses.
fn on_routed_hosts(of: impl Fn(usize) -> (&'static str, usize)) -> Vec<String> {
    let check = Check::with(12, |n| {
        let (name, count) = of(n);
        let addresses = (0..count).map(|block| format!("10.1.{block}.{n}/32").parse().unwrap());
        let routes = vec!["10.1.0.0/16".parse().unwrap()];
        let fast = Interface { addresses: addresses.collect(), routes, ..interface(name, &[]) };
        vec![interface("eth0", &[&format!("10.0.0.{n}/24")]), fast]
    });
    let mut check = check.racks(&[4, 4, 4]).sweep(everyone().are(Clear));
    let Record { samples, networks, .. } = &mut check.record;
    samples.retain(|it| networks[it.net].end(it.from).and(networks[it.net].end(it.to)).is_some());
    found(&check.read_again(1200, 5, |_| {}).rechecked(5, Kind::ConfigDrift))
}

#[test]
fn a_renamed_interface_that_fits_two_networks_equally_is_not_missing() {
    let name = |n| match n {
        5 => "enp1",
        9 => "enp2",
        _ => "eth1",
    };
    assert_eq!(on_routed_hosts(|n| (name(n), 1)), ["warn config-drift n5 n9"]);
}

#[test]
fn a_renamed_interface_that_lacks_a_second_address_is_not_missing() {
    let found = on_routed_hosts(|n| if n == 5 { ("enp1", 1) } else { ("eth1", 2) });
    assert_eq!(found, ["warn config-drift n5"; 2]);
}
