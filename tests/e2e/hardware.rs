//! Nodes are judged against their hardware class, and against what the config says they must have.

use netcheck_tests::lab::{CTL, IB, Lab, Outcome, PKI, finding, netcheck_bin};
use serde_json::{Value, json};

const CPU: [&str; 4] = ["r1n1", "r1n2", "r1n3", "r1n4"];
const GPU: [&str; 3] = ["r2n1", "r2n2", "r2n3"];
const ODD: &str = GPU[1];
const DOWN: [(&str, &str); 2] =
    [("ports/1/state", "1: DOWN"), ("ports/1/phys_state", "2: Polling")];

/// CPU nodes have an InfiniBand port and a RoCE one. GPU nodes have four, of which the
/// second has no cable.
fn mixed() -> Lab {
    let lab = Lab::builder()
        .named_racks(&[("leaf1", &CPU), ("leaf2", &GPU)])
        .without_agents()
        .start()
        .with_made_up_hardware();
    lab.set_product(&CPU, "C6525");
    lab.set_product(&GPU, "DGX");
    for node in CPU {
        lab.set_adapter(node, "mlx5_0", &[]);
        lab.set_adapter(node, "mlx5_1", &[("ports/1/link_layer", "Ethernet")]);
    }
    for node in GPU {
        (0..4).for_each(|it| {
            lab.set_adapter(node, &format!("mlx5_{it}"), if it == 1 { &DOWN } else { &[] })
        });
    }
    lab
}

fn inventory(lab: &Lab, args: &[&str]) -> Outcome {
    let (binary, pki) = (netcheck_bin(), format!("{PKI}/operator"));
    lab.run(CTL, &[&[binary.as_str(), "inventory", "--pki", &pki], args].concat())
}

#[test]
fn mixed_models_pass_and_an_adapter_is_judged_against_its_class() {
    let lab = mixed();
    lab.check().passes().says("unused RDMA port mlx5_1:1 on r2n[1-3]");

    let odd = [finding("rdma-port").nodes(&[ODD])];
    for (file, text, words) in [
        ("device/current_link_width", "8", "x8 at 16 GT/s, against x16"),
        ("device/current_link_speed", "8.0 GT/s PCIe", "x16 at 8 GT/s"),
        ("fw_ver", "20.31.1014", "firmware 20.31.1014, against 20.39.1002 on the other DGX nodes"),
    ] {
        lab.set_adapter(ODD, "mlx5_2", &[(file, text)]);
        lab.check().verdict("warn").findings(&odd).drain(&[]).says(words);
    }
    std::fs::remove_dir_all(lab.path(&format!("{}/class/infiniband/mlx5_2", lab.sysfs(ODD))))
        .unwrap();
    lab.check().verdict("fail").findings(&odd).drain(&[ODD]).says("mlx5_2 is missing");
}

#[test]
fn ports_that_wait_for_a_subnet_manager_fail_beside_an_ethernet_port() {
    let lab = mixed();
    CPU.iter().for_each(|node| lab.set_adapter(node, "mlx5_0", &[("ports/1/state", "2: INIT")]));
    lab.check()
        .verdict("fail")
        .findings(&[finding("rdma-port").nodes(&CPU)])
        .drain(&[])
        .says("subnet manager");
    lab.configure("ignore_rdma_ports = ['mlx5_0']");
    lab.check().passes();
}

#[test]
fn another_order_of_cards_passes_and_an_unused_roce_driver_drains_nothing() {
    let lab = mixed();
    lab.set_adapter(CPU[0], "mlx5_0", &[("ports/1/link_layer", "Ethernet")]);
    lab.set_adapter(CPU[0], "mlx5_1", &[]);
    lab.check().passes();
    std::fs::remove_dir_all(lab.path(&format!("{}/class/infiniband/mlx5_1", lab.sysfs(CPU[1]))))
        .unwrap();
    lab.check().verdict("warn").drain(&[]);
}

#[test]
fn a_network_that_one_model_lacks_is_missed_only_on_the_other() {
    let lab = mixed();
    CPU.iter().for_each(|node| drop(lab.sh(node, "ip link delete ib0")));
    lab.check().passes().says("the lack of ib0 on r1n[1-4]");
    lab.sh(ODD, "ip link delete ib0");
    lab.check().findings(&[finding("config-drift").on(IB).nodes(&[ODD])]).drain(&[ODD]);

    lab.configure(&format!("[[group]]\nname = 'spare'\nnodes = '{ODD}'"));
    lab.check().passes();
}

#[test]
fn a_group_written_from_a_good_node_faults_a_rack_that_is_wrong_throughout() {
    let lab = mixed();
    let emitted = inventory(&lab, &["--nodes", ODD, "--emit", "gpu"]);
    lab.configure(&emitted.exits(0).stdout);
    lab.check().passes();

    let rack = || lab.netcheck().nodes("r2n[1-3]").report();
    for node in GPU {
        lab.set_adapter(node, "mlx5_3", &[("device/current_link_width", "8")]);
        lab.sh(node, "ip link set ib0 mtu 2044");
    }
    let unmet = [finding("rdma-port").nodes(&GPU), finding("mtu").nodes(&GPU)];
    rack().verdict("warn").findings(&unmet).says("x8, where the group gpu must have x16");
    GPU.iter().for_each(|node| lab.set_adapter(node, "mlx5_3", &DOWN));
    rack().verdict("fail").findings(&unmet).drain(&[]).says("2 active InfiniBand ports");

    lab.configure("");
    rack().passes();
    inventory(&lab, &["--nodes", "r2n[1-2]", "--emit", "gpu"]).exits(3).complains("one node");
}

#[test]
fn the_inventory_shows_classes_ports_networks_and_what_is_left_out() {
    let lab = mixed();
    lab.sh(
        ODD,
        "ip link add over up type vxlan id 1 dstport 4789; ip address add 192.0.2.1/24 dev over",
    );
    let nodes = lab.nodes().join(",");
    let shown = inventory(&lab, &["--nodes", &nodes]);
    for words in [
        "2 groups",
        "DGX",
        "r2n[1-3]",
        "a tunnel or an overlay",
        "x16 at 16 GT/s",
        "0c42:a103:0001:0002",
        "RoCE",
    ] {
        assert!(shown.exits(0).stdout.contains(words), "no {words:?} in:\n{}", shown.stdout);
    }
    let shown: Value =
        serde_json::from_str(&inventory(&lab, &["--nodes", &nodes, "--format", "json"]).stdout)
            .unwrap();
    assert_eq!(shown["groups"][1]["nodes"], json!(GPU));
    assert_eq!(shown["networks"][1]["id"], IB.subnet);
    assert_eq!(shown["left_out"], json!([{"interface": "over", "why": "tunnel", "nodes": [ODD]}]));
    assert_eq!(shown["ports"].as_array().unwrap().len(), 7 * 2 + 4 * 2 + 3 * 4);
}

#[test]
fn a_sysfs_read_that_hangs_costs_only_that_nodes_hardware() {
    let lab = mixed();
    let rate = format!("{}/class/infiniband/mlx5_0/ports/1/rate", lab.sysfs(ODD));
    lab.sh(ODD, &format!("rm {rate}; mkfifo {rate}"));
    // More checks than the agent has threads for such reads.
    for _ in 0..3 {
        let report = lab.check();
        let notes = report.passes().notes();
        assert!(notes.iter().any(|note| note.contains(&format!("in time on {ODD}"))), "{report}");
    }
}
