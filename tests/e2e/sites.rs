//! Networks as sites build them: overlays, clouds, static neighbours, and hosts that are routed to.

use netcheck_tests::lab::{AgentOptions, BROADCASTS, ETH, IB, Lab, finding};

use crate::A;

fn small_lab() -> Lab {
    Lab::builder().racks(2, 3).start()
}

#[test]
fn an_overlay_and_a_link_inside_the_host_are_left_out_unless_named() {
    let lab = small_lab();
    for (number, node) in (1..).zip(&lab.nodes()[1..]) {
        lab.sh(
            node,
            &format!(
                "ip link add pods up type vxlan id 1 dstport 4789; ip address add \
                 192.0.2.{number}/24 dev pods
             ip link add svc up type veth peer name svc1; ip link set svc1 up; ip address add \
                 203.0.113.{number}/24 dev svc"
            ),
        );
    }
    let excluded = "environment.OMPI_MCA_btl_tcp_if_exclude = 'lo,svc'";
    lab.configure(excluded);
    lab.check().passes().covers(&[ETH, IB], 6).says("pods, a tunnel or an overlay, on");

    lab.configure(&format!("{excluded}\n[[network]]\nname = 'overlay'\ninterfaces = ['pods']"));
    let report = lab.check();
    assert!(
        report.verdict("fail").raised().iter().all(|it| it["network"] == "overlay"),
        "{report}"
    );
}

#[test]
fn a_cloud_that_carries_no_broadcast_passes() {
    let lab = Lab::builder().racks(2, 3).agents(AgentOptions::default().without_raw()).start();
    lab.drop_frames(&format!("{BROADCASTS} ether type ip"));
    lab.check().passes().says("carries no broadcast");
}

#[test]
fn a_dead_node_behind_proxy_arp_is_named_from_warm_caches_and_cold() {
    // The switch routes instead, and answers every ARP request itself.
    let lab = Lab::builder().racks(2, 4).networks(&[ETH]).start();
    let mut script = String::from(
        "cd /proc/sys/net/ipv4; echo 1 >ip_forward; ip link set lo up; ip address add \
         198.18.255.254/32 dev lo\n",
    );
    for host in lab.hosts() {
        let (port, address) = (lab.port(host, ETH), lab.address(host, ETH));
        script += &format!(
            "ip link set {port} nomaster; ip route add {address} dev {port}
             echo 1 >conf/{port}/proxy_arp; echo 0 >neigh/{port}/proxy_delay\n"
        );
    }
    lab.switch_sh(&script);
    lab.check().passes();
    lab.firewall(A, &["drop"]);
    for _ in ["warm", "cold"] {
        lab.check().findings(&[finding("node-down").nodes(&[A])]).drain(&[A]);
        lab.flush_neighbours();
    }
}

#[test]
fn arp_that_is_answered_late_is_no_storm_control() {
    let lab = Lab::builder().racks(1, 8).networks(&[ETH]).start();
    let ports: Vec<String> = lab.nodes().into_iter().map(|node| lab.port(node, ETH)).collect();
    // The leaf keeps the nodes' broadcast requests to itself, and answers each up to 0.6 s later.
    lab.switch_sh(&format!(
        "leaf=$(basename $(readlink /sys/class/net/{}/master)); ip address add 198.18.255.254/16 \
         dev $leaf
         nft 'add chain bridge lab onward {{ type filter hook forward priority 0; }}'
         nft 'add rule bridge lab onward iifname {{ {} }} {BROADCASTS} ether type arp drop'
         cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 1 >conf/$leaf/proxy_arp_pvlan; echo 60 \
         >neigh/$leaf/proxy_delay",
        ports[0],
        ports.join(", ")
    ));
    lab.check().passes();
    let report = lab.netcheck().args(&["--probes", "arp-burst"]).report();
    assert!(report.passes().notes().iter().any(|note| note.contains("answered late")), "{report}");
}

#[test]
fn static_neighbours_need_no_broadcast_but_a_node_without_them_does() {
    let lab = small_lab();
    let mac = |host| lab.sh(host, "cat /sys/class/net/eth0/address");
    let entry = |host| {
        format!(
            "ip neigh replace {} dev eth0 lladdr {} nud permanent\n",
            lab.address(host, ETH),
            mac(host).trim()
        )
    };
    let entries: String = lab.hosts().into_iter().map(entry).collect();
    lab.hosts().into_iter().for_each(|host| drop(lab.sh(host, &entries)));
    lab.storm_control(&lab.nodes(), ETH, 1, 1);
    lab.check().passes().says("static neighbours");

    lab.sh(A, "ip neigh flush dev eth0 nud permanent");
    lab.check().findings(&[finding("storm-control").on(ETH).nodes(&[A])]).drain(&[]);
}

#[test]
fn arp_flux_is_a_warning_and_no_firewall() {
    let lab = Lab::builder().racks(2, 3).networks(&[ETH]).start();
    for node in lab.nodes() {
        lab.add_nic(node, ETH.via("fast0"), lab.spare_address(None, ETH));
        // Of two equal routes the first is taken, and it is not the same one everywhere.
        if node != A {
            let route = format!(
                "{} dev eth0 proto kernel scope link src {}",
                ETH.subnet,
                lab.address(node, ETH)
            );
            lab.sh(node, &format!("ip route delete {route}; ip route append {route}"));
        }
    }
    lab.check().verdict("warn").only_kinds(&["wrong-interface"]);
}

#[test]
fn hosts_with_their_address_on_the_loopback_are_checked_over_their_uplinks() {
    let lab = small_lab();
    lab.switch_sh(
        "echo 1 >/proc/sys/net/ipv4/ip_forward; ip link set lo up; ip address add 192.0.2.1/32 \
         dev lo",
    );
    for host in lab.hosts() {
        let (own, ports) = (lab.address(host, ETH), [ETH, IB].map(|net| lab.port(host, net)));
        let [first, second] = &ports;
        lab.switch_sh(&format!(
            "for port in {first} {second}; do
                 ip link set $port nomaster mtu 1500; echo 1 \
             >/proc/sys/net/ipv4/conf/$port/ignore_routes_with_linkdown
             done
             ip route add {own} nexthop dev {first} nexthop dev {second}"
        ));
        lab.sh(
            host,
            &format!(
                "ip address flush eth0; ip address flush ib0; ip link set ib0 mtu 1500; ip \
                 address add {own}/32 dev lo
             echo 1 >/proc/sys/net/ipv4/conf/all/ignore_routes_with_linkdown
             ip route add default nexthop via 192.0.2.1 dev eth0 onlink nexthop via 192.0.2.1 dev \
                 ib0 onlink"
            ),
        );
    }
    let report = lab.check();
    assert_eq!(report.passes().json["networks"][0]["pairs_probed"], 6 * 5, "{report}");

    lab.unplug(A, IB);
    lab.check()
        .verdict("warn")
        .findings(&[finding("config-drift").nodes(&[A])])
        .says("the uplink ib0");
}

#[test]
fn a_routed_rack_with_another_name_for_its_interface_is_on_the_same_network() {
    let lab = Lab::builder().racks(5, 2).routed().start();
    for node in lab.rack("leaf2") {
        lab.sh(
            node,
            "route=$(ip route show dev ib0 | grep via); ip link set ib0 down; ip link set ib0 \
             name ibp3s0 up; ip route add $route dev ibp3s0",
        );
    }
    lab.settle();
    lab.check().passes().covers(&[ETH, IB], 10);
}

#[test]
fn an_agent_behind_a_path_too_lossy_to_reach_it_is_not_down() {
    let lab = Lab::builder().racks(2, 3).networks(&[ETH]).start();
    // With the control port shut, no handshake can get through by luck.
    lab.firewall(A, &["udp dport 7817 drop"]);
    lab.check().findings(&[finding("agent-down").nodes(&[A])]);
    lab.firewall(A, &["udp dport 7817 drop", "udp dport 7818 numgen inc mod 2 0 drop"]);
    lab.check().verdict("fail").findings(&[finding("loss").on(ETH).nodes(&[A])]).drain(&[]);
}
