//! Slurm's files as recent releases write them.

use netcheck_tests::lab::{CTL, Lab, Outcome, Report, netcheck_bin};

const NODES: &str = "NodeName=g[1-2] Features=gpu\nNodeName=c[1-2]\n";
const TREE: &str = "TopologyPlugin=topology/tree\n";

fn run(conf: &str, topology: &str, args: &str) -> Outcome {
    let lab = Lab::builder().racks(1, 1).without_agents().start();
    lab.write("/run/lab/slurm/slurm.conf", &format!("{NODES}{conf}\n"));
    lab.write("/run/lab/slurm/topology.conf", topology);
    lab.run(CTL, &[netcheck_bin().as_str()].into_iter().chain(args.split(' ')).collect::<Vec<_>>())
}

fn review(conf: &str, topology: &str) -> Report {
    Report::new(&run(conf, topology, "topology --format json"))
}

#[test]
fn features_and_nodes_that_place_themselves_are_under_their_switches() {
    let topology =
        "SwitchName=a Nodes=feature{gpu}\nSwitchName=b Nodes=c[1-2]\nSwitchName=top Switches=a,b\n";
    let report = review(
        &format!("{TREE}NodeName=d1 Topology=default:b\nNodeName=d2 Topology=default:top:new"),
        topology,
    );
    assert_eq!(report.passes().json["summary"], "One tree joins all 6 nodes");
    let plan = run("PartitionName=p Nodes=feature{gpu}", "", "--partition p --dry-run");
    assert!(plan.exits(0).stdout.contains("g[1-2]"), "{plan}");
}

#[test]
fn islands_and_unplaced_nodes_are_no_fault_where_the_topology_is_optional() {
    let islands = "SwitchName=a Nodes=g[1-2]\nSwitchName=b Nodes=c1\n";
    review(TREE, islands).verdict("warn");
    review(&format!("{TREE}TopologyParam=TopoOptional"), islands).passes();
}

#[test]
fn a_file_that_slurm_does_not_use_is_said_to_be_unused() {
    review("", "SwitchName=a Switches=missing\n").passes().says("no TopologyPlugin");
}

#[test]
fn a_missing_include_is_named_where_nodes_are_missed() {
    run("Include gone.conf", "", "--partition p --dry-run").exits(3).complains("gone.conf");
}

#[test]
fn the_inventory_leaves_out_machines_that_may_not_exist() {
    let conf =
        "NodeName=cloud1 State=CLOUD\nNodeName=later1 State=FUTURE\nNodeName=off1 State=DOWN";
    let listed = run(conf, "SwitchName=a Nodes=g1,cloud1\n", "topology --inventory").stdout;
    assert_eq!(
        ["cloud1", "later1", "off1"].map(|name| listed.contains(name)),
        [false, false, true]
    );
}

#[test]
fn a_controller_is_saturated_by_the_pool_of_its_release() {
    let review = |flags: &str| {
        run(
            "",
            "Server thread count: 50\n",
            &format!("controller --sdiag /run/lab/slurm/topology.conf {flags}"),
        )
    };
    review("--slurm-version 23.11").exits(0);
    assert!(review("--slurm-version 24.11").exits(2).stdout.contains("50 of its 64 threads"));
}
