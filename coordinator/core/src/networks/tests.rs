use netcheck_proto::inventory::Interface;

use super::*;
use crate::model::NetId;
use crate::model::testing::{interface, record_of};

/// The id and size of each network, among `nodes` hosts with the interfaces that `of` gives each.
fn found(
    nodes: usize,
    naming: &Naming,
    of: impl Fn(usize) -> Vec<Interface>,
) -> Vec<(String, usize)> {
    find(&record_of(nodes, of), naming)
        .into_iter()
        .map(|network| (network.id, network.ends.len()))
        .collect()
}

fn expect(networks: &[(&str, usize)]) -> Vec<(String, usize)> {
    networks.iter().map(|(id, size)| (id.to_string(), *size)).collect()
}

#[test]
fn each_shared_subnet_is_a_network_and_private_ones_are_not() {
    let networks = found(4, &Naming::default(), |n| {
        vec![
            interface(
                "eth0",
                &[&format!("10.1.0.{n}/16"), &format!("10.1.9.{n}/16"), &format!("fd00::{n}/64")],
            ),
            interface("docker0", &[&format!("172.17.0.{n}/16")]),
            interface("usb0", &["192.168.7.2/24"]),
        ]
    });
    assert_eq!(networks, expect(&[("10.1.0.0/16", 4), ("fd00::/64", 4)]));
}

#[test]
fn a_wrong_netmask_does_not_make_another_network() {
    for odd in [8, 28] {
        let networks = found(4, &Naming::default(), |n| {
            vec![interface("ib0", &[&format!("10.2.0.{n}/{}", if n == 2 { odd } else { 16 })])]
        });
        assert_eq!(networks, expect(&[("10.2.0.0/16", 4)]));
    }
}

#[test]
fn nested_subnets_on_purpose_stay_apart() {
    let networks = found(4, &Naming::default(), |n| {
        let fast = (n <= 2).then(|| interface("ib0", &[&format!("10.2.0.{n}/16")]));
        [interface("eth0", &[&format!("10.1.0.{n}/8")])].into_iter().chain(fast).collect()
    });
    assert_eq!(networks, expect(&[("10.0.0.0/8", 4), ("10.2.0.0/16", 2)]));
}

#[test]
fn racks_are_one_network_only_with_routes_between_them() {
    for (route, expected) in [
        ("10.2.0.0/16", expect(&[("ib0", 4)])),
        ("10.9.0.0/16", expect(&[("10.2.0.0/24", 2), ("10.2.1.0/24", 2)])),
    ] {
        let networks = found(4, &Naming::default(), |n| {
            let mut own = interface("ib0", &[&format!("10.2.{}.{n}/24", n % 2)]);
            own.routes.push(route.parse().unwrap());
            vec![own]
        });
        assert_eq!(networks, expected);
    }
}

#[test]
fn interfaces_that_share_a_subnet_are_rails_matched_by_name() {
    let rails = |n| {
        (0..3)
            .map(|rail| interface(&format!("ib{rail}"), &[&format!("10.2.{rail}.{n}/16")]))
            .collect()
    };
    assert_eq!(found(4, &Naming::default(), rails), expect(&[("ib0", 4), ("ib1", 4), ("ib2", 4)]));
    assert!(
        find(&record_of(4, rails), &Naming::default())[NetId(0)].ends.iter().all(|end| end.pinned)
    );
}

#[test]
fn the_user_can_name_and_ignore() {
    let named =
        vec![Named { name: "fabric".into(), interfaces: vec!["ib*".into()], ..Default::default() }];
    let networks = found(2, &Naming { ignored: vec!["eth?".into()], named }, |n| {
        vec![
            interface("eth0", &[&format!("10.1.0.{n}/16")]),
            interface(&format!("ib{n}"), &[&format!("10.{n}1.0.1/16")]),
        ]
    });
    assert_eq!(networks, expect(&[("fabric", 2)]));
}

#[test]
fn a_renamed_interface_in_a_rack_of_two_does_not_split_the_network() {
    for odd in ["enp1", "ibp1"] {
        let networks = found(6, &Naming::default(), |n| {
            let address = format!("10.2.{}.{n}/24", (n - 1) / 2);
            let own = interface(if n == 1 { odd } else { "ib0" }, &[&address]);
            vec![Interface { routes: vec!["10.2.0.0/16".parse().unwrap()], ..own }]
        });
        assert_eq!(networks, expect(&[("ib0", 6)]), "{odd}");
    }
}

#[test]
fn nodes_with_one_interface_meet_the_first_rail_of_nodes_with_several() {
    let networks = found(6, &Naming::default(), |n| {
        let names: &[&str] = if n <= 4 { &["ib0"] } else { &["ibp64s0", "ibp24s0"] };
        names
            .iter()
            .zip(0..)
            .map(|(name, rail)| interface(name, &[&format!("10.2.{rail}.{n}/16")]))
            .collect()
    });
    assert_eq!(networks, expect(&[("ib0", 6), ("ibp24s0", 2)]));
}

#[test]
fn racks_with_other_names_are_joined_by_their_routes_and_never_by_a_guess() {
    let racks = |route: fn(usize) -> String| {
        found(4, &Naming::default(), |n| {
            let rail = |rail: usize| {
                let own = interface(
                    &format!("{}{rail}", ["a", "b"][n % 2]),
                    &[&format!("10.{rail}.{}.{n}/24", n % 2)],
                );
                Interface { routes: vec![route(rail).parse().unwrap()], ..own }
            };
            vec![interface("eth0", &[&format!("192.0.2.{n}/24")]), rail(1), rail(2)]
        })
    };
    assert_eq!(
        racks(|rail| format!("10.{rail}.0.0/16")),
        expect(&[("a1", 4), ("a2", 4), ("192.0.2.0/24", 4)])
    );
    assert_eq!(racks(|_| "10.0.0.0/8".into()).len(), 5);
    assert_eq!(racks(|_| "0.0.0.0/0".into()).len(), 5);
}

#[test]
fn a_tunnel_is_a_network_only_where_it_carries_slurm() {
    let tunnel = |n| Interface {
        role: netcheck_proto::inventory::LinkRole::Tunnel,
        kind: netcheck_proto::inventory::InterfaceKind::Other,
        ..interface("site", &[&format!("10.9.0.{n}/24")])
    };
    let wired = |n| interface("eth0", &[&format!("10.1.0.{n}/24")]);
    assert_eq!(
        found(3, &Naming::default(), |n| vec![wired(n), tunnel(n)]),
        expect(&[("10.1.0.0/24", 3)])
    );
    assert_eq!(found(3, &Naming::default(), |n| vec![tunnel(n), wired(n)]).len(), 2);
}
