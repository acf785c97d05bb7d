//! RDMA hosts as vendors and clouds build them, on the stand-in libibverbs.

use netcheck_tests::lab::{CTL, ETH, Lab, finding, netcheck_bin, wait_until};

const ODD: &str = "r1n2";

/// Six nodes with two rails in one fabric.
fn rails(product: &str) -> Lab {
    let lab =
        Lab::builder().racks(2, 3).networks(&[ETH]).without_agents().start().with_made_up_verbs();
    lab.set_product(&lab.nodes(), product);
    for (place, node) in lab.nodes().into_iter().enumerate() {
        for rail in 0..2 {
            let device = format!("mlx5_{rail}");
            lab.set_infiniband(node, &device, "compute", 10 + 2 * place + rail, 9);
            lab.set_port_file(
                node,
                &device,
                "device/uevent",
                &format!("PCI_SLOT_NAME=0000:{rail}8:00.0"),
            );
        }
    }
    lab
}

#[track_caller]
fn passes_on_both_rails(lab: &Lab) -> String {
    let report = lab.check();
    let probed = report.passes().json["networks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["rdma_pairs_probed"] == 30);
    assert_eq!(probed.count(), 2, "{report}");
    report.notes().concat()
}

#[test]
fn a_rail_in_the_wrong_fabric_and_a_split_fabric_fail() {
    let lab = rails("DGX");
    passes_on_both_rails(&lab);
    lab.set_infiniband(ODD, "mlx5_1", "storage", 40, 7);
    lab.check()
        .verdict("fail")
        .findings(&[finding("rdma-path").nodes(&[ODD])])
        .says("LID 7 for r1n2");
    lab.rack("leaf1")
        .into_iter()
        .zip(40..)
        .for_each(|(node, lid)| lab.set_infiniband(node, "mlx5_1", "storage", lid, 7));
    lab.check().verdict("fail").drain(&[]).says("LID 7 for r1n[1-3]");
}

#[test]
fn ports_that_need_a_global_route_header_are_probed_also_from_those_that_do_not() {
    let lab = rails("KVM");
    lab.rack("leaf1").into_iter().for_each(|node| lab.set_port_file(node, "mlx5_0", "grh", "yes"));
    passes_on_both_rails(&lab);
}

#[test]
fn an_nvlink_bridge_is_left_out_and_its_counters_are_not_read() {
    let lab = rails("B200");
    for node in lab.nodes() {
        for port in 0..4 {
            let device = format!("mlx5_2{port}");
            lab.set_infiniband(node, &device, node, 1 + port % 2, 1);
            lab.sh(
                node,
                &format!(
                    "cd {}/class/infiniband/{device}/ports/1; mkdir counters; mkfifo \
                     counters/link_downed",
                    lab.sysfs(node)
                ),
            );
        }
    }
    assert!(passes_on_both_rails(&lab).contains("only into the chassis"));
}

#[test]
fn a_slow_roce_ports_retries_are_given_as_evidence() {
    let lab = rails("DGX");
    for node in lab.nodes() {
        lab.set_port_file(node, "mlx5_0", "ports/1/link_layer", "Ethernet");
    }
    lab.set_port_file(ODD, "mlx5_0", "ports/1/hw_counters/local_ack_timeout_err", "31");
    lab.set_port_file(ODD, "mlx5_0", "ports/1/rate", "25 Gb/sec (1X EDR)");
    let report = lab.check();
    assert!(report.json["findings"].to_string().contains("local_ack_timeout_err"), "{report}");
}

#[test]
fn shifted_names_are_matched_by_slot_and_a_stuck_counter_is_mentioned() {
    let lab = rails("DGX");
    lab.sh(
        ODD,
        &format!("cd {}/class/infiniband; mv mlx5_1 mlx5_2; mv mlx5_0 mlx5_1", lab.sysfs(ODD)),
    );
    lab.set_adapter(
        ODD,
        "mlx5_0",
        &[("ports/1/state", "1: DOWN"), ("ports/1/phys_state", "2: Polling")],
    );
    passes_on_both_rails(&lab);
    lab.set_port_file("r2n1", "mlx5_0", "ports/1/counters/link_downed", "255");
    lab.check().passes().says("link_downed at the maximum");
}

#[test]
fn a_guest_without_adapters_is_not_drained_and_efa_is_named_as_unprobed() {
    let lab = rails("OpenStack Nova");
    lab.sh(ODD, &format!("rm -r {}/class/infiniband", lab.sysfs(ODD)));
    lab.check().drain(&[]);
    lab.nodes()
        .into_iter()
        .for_each(|node| lab.set_adapter(node, "efa_0", &[("ports/1/link_layer", "Unknown")]));
    assert!(lab.check().notes().concat().contains("EFA's data path"));
}

#[test]
fn many_virtual_functions_come_after_the_physical_ports_and_the_coverage_is_stated() {
    let lab = rails("DGX");
    for (place, node) in lab.nodes().into_iter().enumerate() {
        for function in 0..70 {
            let device = format!("a{function}");
            lab.set_infiniband(node, &device, "compute", 100 + 70 * place + function, 9);
            lab.set_port_file(node, &device, "device/physfn", "");
        }
    }
    let report = lab.check();
    assert!(report.notes().concat().contains("16 of 72 RDMA ports"), "{report}");
    assert!(report.json["networks"].as_array().unwrap().iter().any(|it| it["id"] == "mlx5_1:1"));
}

/// A real OpenSM and the real infiniband-diags, on ibsim.
#[test]
fn a_sweep_is_kept_and_names_the_switch_port_of_a_dead_link_with_its_counters() {
    let lab = rails("DGX");
    let mut fabric = String::from(
        "Hca 1 \"manager\"\n[1] \"spine\"[8]\n\nSwitch 8 \"spine\"\n[1] \"ib1\"[8]\n[2] \
         \"ib2\"[8]\n[8] \"manager\"[1]\n",
    );
    for leaf in 1..=2 {
        fabric += &format!("\nSwitch 8 \"ib{leaf}\"\n[8] \"spine\"[{leaf}]\n");
        (1..=3).for_each(|port| fabric += &format!("[{port}] \"r{leaf}n{port} mlx5_0\"[1]\n"));
        (1..=3).for_each(|port| {
            fabric += &format!("\nHca 1 \"r{leaf}n{port} mlx5_0\"\n[1] \"ib{leaf}\"[{port}]\n")
        });
    }
    lab.write("/run/lab/ib/fabric", &fabric);
    let simulated = "SIM_HOST=manager LD_PRELOAD=$(echo /usr/lib/*/umad2sim/libumad2sim.so) \
                     OSM_CACHE_DIR=. OSM_TMP_DIR=.";
    for tool in ["ibnetdiscover", "perfquery", "smpquery", "opensm"] {
        lab.write(
            &format!("/run/lab/ib/{tool}"),
            &format!("#!/bin/sh\ncd /run/lab/ib\n{simulated} exec /usr/sbin/{tool} \"$@\"\n"),
        );
    }
    lab.sh(CTL, "cd /run/lab/ib; chmod +x *; touch console");
    let simulator = lab
        .spawn(CTL, &["sh", "-c", "cd /run/lab/ib; tail -f console | stdbuf -oL ibsim -s fabric"]);
    wait_until("ibsim is ready", || simulator.log().contains("ready"));
    let manager = lab.spawn(CTL, &["/run/lab/ib/opensm", "-f", "stdout", "-d", "2"]);
    wait_until("the subnet is up", || manager.log().contains("SUBNET UP"));
    for line in lab
        .sh(CTL, "/run/lab/ib/ibnetdiscover")
        .lines()
        .filter(|it| it.contains("](") && it.contains("mlx5_0"))
    {
        let (guid, node) = (
            line.split(['(', ')']).nth(1).unwrap(),
            line.rsplit('"').nth(1).unwrap().split(' ').next().unwrap(),
        );
        let guid = u64::from_str_radix(guid, 16).unwrap();
        lab.set_port_file(
            node,
            "mlx5_0",
            "ports/1/gids/0",
            &format!("fe80:0000:0000:0000:0000:0000:{:04x}:{:04x}", guid >> 16, guid & 0xffff),
        );
    }
    lab.configure("history.dir = '/run/lab/history'");
    let flags = lab.netcheck().without_topology().argv()[1..].join(" ");
    let netcheck = |command: &str| {
        lab.run(
            CTL,
            &["sh", "-c", &format!("PATH=/run/lab/ib:$PATH {} {command} {flags}", netcheck_bin())],
        )
    };
    assert_eq!(
        netcheck("cabling --emit mlx5_0").exits(0).stdout,
        "SwitchName=ib1 Nodes=r1n[1-3]\nSwitchName=ib2 Nodes=r2n[1-3]\nSwitchName=spine \
         Switches=ib1,ib2\n"
    );

    lab.sh(
        CTL,
        "printf '%s\\n' 'PerformanceSet \"ib1\"[2] PortCounters.SymbolErrorCounter=77' 'Unlink \
         \"ib1\"[2]' >>/run/lab/ib/console",
    );
    wait_until("the port is down", || {
        lab.sh(CTL, "/run/lab/ib/ibnetdiscover").matches("mlx5_0").count() == 10
    });
    lab.set_port_file(ODD, "mlx5_0", "ports/1/state", "1: DOWN");
    lab.set_port_file(ODD, "mlx5_0", "ports/1/phys_state", "2: Polling");
    netcheck("cabling");
    netcheck_tests::lab::Report::new(&netcheck("--format json"))
        .verdict("fail")
        .drain(&[ODD])
        .says("ib1 port 2")
        .says("SymbolErrorCounter 77");
}

#[test]
fn virtual_functions_that_only_one_host_lacks_are_no_missing_adapters() {
    let lab = rails("DGX");
    for (place, node) in lab.nodes().into_iter().enumerate().filter(|(_, node)| *node != ODD) {
        lab.set_infiniband(node, "mlx5_9", "compute", 100 + place, 9);
        lab.set_port_file(node, "mlx5_9", "device/physfn", "");
    }
    lab.check().passes();
}

#[test]
fn limited_members_of_a_partition_are_told_that_they_cannot_meet() {
    let lab = rails("DGX");
    for node in lab.nodes() {
        ["mlx5_0", "mlx5_1"]
            .iter()
            .for_each(|it| lab.set_port_file(node, it, "ports/1/pkeys/0", "0x7fff"));
    }
    lab.check().drain(&[]).says("a full member of no partition");
}

#[test]
fn slingshot_is_named_as_unprobed_and_a_port_without_a_carrier_is_found() {
    let lab = Lab::builder()
        .racks(2, 3)
        .networks(&[ETH])
        .without_agents()
        .start()
        .with_made_up_hardware();
    lab.set_product(&lab.nodes(), "EX235a");
    let carrier =
        |node, text| lab.write_sysfs(node, "class/cxi/cxi0/device/net/hsn0/carrier", text);
    lab.nodes().into_iter().for_each(|node| carrier(node, "1"));
    assert!(lab.check().passes().notes().concat().contains("Slingshot's data path"));
    carrier(ODD, "0");
    lab.check().verdict("fail").findings(&[finding("rdma-port").nodes(&[ODD])]).says("cxi0");
}
