//! Labs that need more of the kernel than every machine has. `make kernel` runs them under QEMU.

use netcheck_tests::lab::{ETH, IB, Lab, finding};

const ODD: &str = "r1n2";

/// An emulated processor makes every host slow, which is not what these tests are about.
fn lab() -> Lab {
    let lab = Lab::builder().racks(2, 3).start();
    lab.configure(
        "deadline = '50s'
         [thresholds]
         slow_host = '5s'
         latency_floor = '2s'
         latency_ceiling = '2s'",
    );
    lab
}

fn on_every_node(lab: &Lab, script: impl Fn(usize, &str) -> String) {
    for (number, node) in (1..).zip(lab.nodes()) {
        lab.sh(node, &script(number, node));
    }
    lab.settle();
}

#[test]
fn a_bond_passes_and_a_lost_member_is_a_warning() {
    let (lab, spare) = (lab(), IB.via("spare"));
    lab.nodes().into_iter().for_each(|node| lab.add_nic(node, spare, lab.spare_address(None, IB)));
    on_every_node(&lab, |_, node| {
        format!(
            "ip link add bond0 mtu {} type bond mode active-backup miimon 50
             for member in ib0 spare; do ip address flush $member; ip link set $member down; ip link set $member master bond0; done
             ip link set bond0 addrgenmode none up; ip address add {}/16 dev bond0",
            IB.mtu,
            lab.address(node, IB)
        )
    });
    lab.check().passes().covers(&[ETH, IB], 6);

    lab.unplug(ODD, spare);
    let member = finding("config-drift").on(IB).nodes(&[ODD]);
    lab.check().verdict("warn").findings(&[member]).says("without its member spare");
}

#[test]
fn a_cable_with_three_vlans_is_one_finding() {
    let lab = lab();
    on_every_node(&lab, |number, _| {
        let vlan = |id| {
            format!(
                "ip link add v{id} link ib0 type vlan id {id}; ip link set v{id} addrgenmode none up; ip address add 10.{id}.0.{number}/24 dev v{id}\n"
            )
        };
        [7, 8, 9].map(vlan).concat()
    });
    let report = lab.check();
    assert_eq!(report.passes().json["networks"].as_array().map(Vec::len), Some(5), "{report}");

    lab.unplug(ODD, IB);
    lab.check().findings(&[finding("unreachable").nodes(&[ODD])]).drain(&[ODD]);
}

#[test]
fn a_rail_in_a_vrf_is_probed_there() {
    let lab = lab();
    on_every_node(&lab, |_, _| {
        "ip link add fabric up type vrf table 7; ip link set ib0 master fabric".into()
    });
    lab.check().passes().covers(&[ETH, IB], 6);

    lab.black_hole(ODD, IB);
    lab.check().findings(&[finding("unreachable").on(IB).nodes(&[ODD])]).drain(&[ODD]);
}

#[test]
fn loss_in_bursts_is_placed_on_its_port() {
    let lab = lab();
    lab.switch_sh(&format!(
        "tc qdisc add dev {} root netem loss gemodel 5% 25%",
        lab.port(ODD, IB)
    ));
    lab.check().verdict("fail").findings(&[finding("loss").on(IB).nodes(&[ODD])]);
}

#[test]
fn tunnels_of_every_kind_are_left_out() {
    let lab = lab();
    on_every_node(&lab, |number, node| {
        format!(
            "ip link add t1 type ipip local {}; ip link add t2 type wireguard; ip tuntap add t3 mode tun
             ip tuntap add t4 mode tap; ip link add t5 type dummy
             for n in 1 2 3 4 5; do ip link set t$n up; ip address add 10.$n.0.{number}/24 dev t$n; done",
lab.address(node, ETH)
        )
    });
    lab.check().passes().covers(&[ETH, IB], 6).says("t2, a tunnel or an overlay");
}
