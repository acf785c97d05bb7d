//! Slurm's files, through dry runs, `topology` and `controller --sdiag`. Nothing is sent, so
//! there is no lab.

use std::path::PathBuf;
use std::process::{self, Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use netcheck_tests::lab::netcheck_bin;
use serde_json::{Value, json};

const TREE: &str =
    "SwitchName=l1 Nodes=n[1-2]\nSwitchName=l2 Nodes=n[3-4]\nSwitchName=s1 Switches=l[1-2]\n";
const YAML: &str = "- topology: racks\n  block:\n    block_sizes: [2]\n    blocks:\n    - {block: \
                    b1, nodes: 'n[1-2]'}\n    - {block: b2, nodes: 'n[3-4]'}\n- topology: main\n  \
                    cluster_default: true\n  tree:\n    switches:\n    - switch: only\n      \
                    nodes: n[1-4]\n";

#[test]
fn nodes_and_addresses_come_from_slurm_conf_and_its_includes() {
    let site = Site::new();
    site.write(
        "slurm.conf",
        "ClusterName = Lab\r\n \
         SlurmctldHost=head(10.0.0.9)\nSlurmctldPort=6817-6820\nNewKey=1\nINCLUDE \
         %c.conf\ninclude gone.conf",
    );
    site.write(
        "lab.conf",
        "NodeName=DEFAULT CPUs=2\nnodename=a[1-2]\t\\\n NodeAddr=10.0.0.1[4-5] Port=1701[0-1] # \
         two\nNodeName=b NodeHostname=host-b\nNodeName=c",
    );
    let plan = site.json("--dry-run --all", 0);
    assert_eq!(
        plan["addresses"],
        json!({"a1": "10.0.0.14", "a2": "10.0.0.15", "b": "host-b", "c": "c"})
    );
    assert_eq!(plan["controller"], "head");
    assert!(plan["notes"].to_string().contains("slurm.conf:6: cannot read"), "{plan}");
}

#[test]
fn a_partition_takes_lists_sets_defaults_and_all() {
    let site = Site::new();
    site.write(
        "slurm.conf",
        "ControlMachine=old\nNodeName=n[1-2]\nNodeName=DEFAULT Features=gpu,big\nNodeName=DEFAULT \
         CPUs=4\nNodeName=g1\nNodeSet=gpus Feature=gpu\nPartitionname=mixed \
         Nodes=n2,gpus\nPartitionName=DEFAULT Nodes=all\nPartitionName=whole",
    );
    assert_eq!(site.json("--dry-run -p mixed", 0)["nodes"], json!(["n2", "g1"]));
    let plan = site.json("--dry-run -p whole", 0);
    assert_eq!((&plan["nodes"], &plan["controller"]), (&json!(["n1", "n2", "g1"]), &json!("old")));
    site.refuses("--dry-run -p other", "mixed and whole");
}

#[test]
fn a_bad_slurm_conf_is_named_by_line_and_stops_only_what_needs_it() {
    let site = Site::new();
    site.write("tree.conf", TREE);
    site.write("sdiag", &sdiag(3, ""));
    for (text, cause) in [
        ("\nNodeName=n[1-3] NodeAddr=a[1-2]", "slurm.conf:2: NodeAddr lists 2"),
        ("NodeName=n1\nNodeName=n1", "slurm.conf:2: the node n1 is defined twice"),
        ("MessageTimeout=soon", "slurm.conf:1: MessageTimeout"),
        ("Include slurm.conf", "includes itself"),
    ] {
        site.write("slurm.conf", text);
        site.refuses("--dry-run --all", cause);
        site.refuses("topology", cause);
        site.refuses("controller --sdiag sdiag --slurm-conf slurm.conf", cause);
        for args in ["--dry-run -w n1", "topology --topology tree.conf", "controller --sdiag sdiag"]
        {
            assert!(site.json(args, 0)["notes"].to_string().contains(cause), "{args}");
        }
    }
}

#[test]
fn absurd_files_are_refused() {
    let site = Site::new();
    let lines = |line: &str| {
        (0..5000).map(|n| line.replace('@', &n.to_string()) + "\n").collect::<String>()
    };
    for (text, cause) in [
        (lines("NodeName=n@x[1-60000]"), ":5: there are over 262144 nodes"),
        (lines("NodeName=n@ NodeAddr=a[1-60000]"), "over 786432 names"),
        ("A=1\n".repeat(400_000), "over 300000 lines"),
    ] {
        site.write("slurm.conf", &text);
        site.refuses("--dry-run --all", cause);
    }
    site.write("slurm.conf", "NodeName=n1");
    site.refuses("topology --topology slurm.conf", "belongs in slurm.conf");
    site.write("topology.conf", &lines("SwitchName=s@ Nodes=n@x[1-60000]"));
    site.refuses("topology", "over 786432 names");
}

#[test]
fn large_files_take_no_quadratic_time() {
    let site = Site::new();
    let lines = |line: &str| {
        (0..60_000).map(|n| line.replace('@', &n.to_string()) + "\n").collect::<String>()
    };
    site.write(
        "slurm.conf",
        &(lines("NodeName=DEFAULT CPUs=1\nNodeName=n@") + "\nTopologyPlugin=topology/tree"),
    );
    site.write(
        "topology.conf",
        &(lines("SwitchName=s@ Nodes=n@") + "SwitchName=top Switches=s[0-59999]"),
    );
    assert!(site.run("topology -w n[0-59999]").status.success());
}

#[test]
fn each_fault_of_a_topology_is_found() {
    let site = Site::new();
    site.write("slurm.conf", "TopologyPlugin=topology/tree");
    for (line, status, words) in [
        ("SwitchName=far Nodes=n5", 1, "far is an island"),
        ("SwitchName=l1 Nodes=n1", 2, "l1 is defined more than once"),
        ("SwitchName=t Switches=s1,l9", 2, "l9 is named under another switch"),
        ("SwitchName=t Switches=s1,t", 2, "t is below itself"),
        ("SwitchName=t Switches=s1 Nodes=n5", 2, "t lists both"),
        ("SwitchName=l3 Nodes=n1", 0, "n1 is under more than one leaf"),
    ] {
        site.write("topology.conf", &format!("{TREE}{line}"));
        assert!(site.json("topology", status)["findings"].to_string().contains(words), "{line}");
    }
    site.write("topology.conf", TREE);
    site.write("slurm.conf", "TopologyPlugin=topology/tree\nNodeName=n[2-5]");
    let findings = &site.json("topology", 1)["findings"];
    assert_eq!([&findings[0]["nodes"], &findings[1]["nodes"]], [&json!(["n5"]), &json!(["n1"])]);
}

#[test]
fn the_output_of_scontrol_reads_as_a_topology() {
    let site = Site::new();
    site.write("slurm.conf", "TopologyPlugin=topology/tree");
    site.write(
        "topology.conf",
        "SwitchName=l Level=0 LinkSpeed=1 Nodes=n[1-2]\nSwitchName=s Level=1 LinkSpeed=1 \
         Nodes=n[1-2] Switches=l",
    );
    assert_eq!(site.json("topology", 0)["summary"], "One tree joins all 2 nodes");
}

#[test]
fn a_torus_is_read_and_is_no_switch() {
    let site = Site::new();
    site.write("slurm.conf", "TopologyPlugin=topology/torus3d");
    site.write("topology.conf", "TorusName=t Nodes=n[1-4]");
    assert!(site.json("topology", 0)["summary"].as_str().unwrap().starts_with("4 nodes in 1 "));
}

#[test]
fn a_placement_is_held_to_its_switches() {
    let site = Site::new();
    site.write(
        "slurm.conf",
        "TopologyPlugin=topology/tree\nSchedulerParameters=max_switch_wait=77",
    );
    site.write("topology.conf", TREE);
    assert_eq!(
        site.json("topology -w n[1-2] --switches 1", 0)["placement"]["leaves"],
        json!(["l1"])
    );
    let finding = &site.json("topology -w n[2-3] --switches 1", 1)["findings"][0];
    assert_eq!(
        (&finding["kind"], &finding["switches"]),
        (&json!("placement"), &json!(["l1", "l2"]))
    );
    assert!(finding["advice"].to_string().contains("max_switch_wait (77 s)"));
}

#[test]
fn topology_yaml_replaces_topology_conf() {
    let site = Site::new();
    site.write("topology.conf", TREE);
    site.write("topology.yaml", YAML);
    assert_eq!(site.json("topology", 0)["switches"][0]["name"], "only");
    assert_eq!(site.json("topology --name racks", 0)["summary"], "4 nodes in 2 blocks");
    site.refuses("topology --name other", "racks and main");
    site.write("topology.yaml", "- topology: t\n  tree:\n\tswitches:");
    site.refuses("topology", "line 3");
}

#[test]
fn an_idle_controller_passes_and_a_backlog_fails() {
    let site = Site::new();
    site.write("slurm.conf", "SchedulerParameters=defer,max_rpc_cnt=900");
    for (threads, status) in [(3, 0), (64, 1), (200, 2)] {
        site.write("sdiag", &sdiag(threads, ""));
        let review = site.json("controller --sdiag sdiag", status);
        let line = review["scheduler_parameters"].as_str();
        assert_eq!(
            line.map(|line| line.starts_with("SchedulerParameters=defer,max_rpc_cnt=150,")),
            (status > 0).then_some(true)
        );
    }
}

#[test]
fn polling_is_traced_to_its_sender_even_in_coloured_text() {
    let site = Site::new();
    let tables = "Remote Procedure Call statistics by message \
                  type\n\x1b[1mREQUEST_JOB_INFO\x1b[0m ( 2003) count:80000 ave_time:9 \
                  total_time:720000\nREQUEST_SUBMIT_BATCH_JOB( 4003) count:20000 ave_time:9 \
                  total_time:180000\nRemote Procedure Call statistics by user\nann ( 1000) \
                  count:90000 ave_time:9 total_time:810000\nroot ( 0) count:10000 ave_time:9 \
                  total_time:90000";
    site.write("sdiag", &sdiag(3, tables));
    let evidence = &site.json("controller --sdiag sdiag", 1)["findings"][0]["evidence"];
    assert_eq!((&evidence["poll_percent"], &evidence["top_user"]), (&json!(80.0), &json!("ann")));
}

#[test]
fn an_rpc_that_takes_most_of_message_timeout_is_a_bottleneck() {
    let site = Site::new();
    for (count, seconds, status) in [(100, 1, 0), (1, 9, 0), (100, 9, 1), (100, 11, 2)] {
        let row = format!(
            "REQUEST_SUBMIT_BATCH_JOB ( 4003) count:{count} ave_time:{seconds}000000 \
             total_time:{}000000",
            count * seconds
        );
        site.write(
            "sdiag",
            &sdiag(3, &format!("Remote Procedure Call statistics by message type\n{row}")),
        );
        let review = site.json("controller --sdiag sdiag", status);
        assert_eq!(review["findings"][0]["kind"] == "rpc-load", status > 0, "{review}");
    }
}

#[test]
fn long_and_shallow_backfill_cycles_warn() {
    let site = Site::new();
    for (figures, change) in [
        ("Mean cycle: 20000000", "bf_resolution=600"),
        (
            "Depth Mean: 500\nDepth Mean (try depth): 500\nQueue length mean: 1500",
            "bf_max_job_test=1500",
        ),
    ] {
        site.write("sdiag", &sdiag(3, &format!("Backfilling stats\nTotal cycles: 9\n{figures}")));
        let review = site.json("controller --sdiag sdiag", 1);
        assert_eq!(review["findings"][0]["kind"], "backfill");
        assert!(review["scheduler_parameters"].to_string().contains(change), "{review}");
    }
}

#[test]
fn what_is_not_one_sdiag_sample_is_refused() {
    let site = Site::new();
    for (text, cause) in [
        ("{\"statistics\": {}}".into(), "server_thread_count"),
        (sdiag(3, "").repeat(2), "a second sample"),
        ("Server thread count: many".into(), "line 1: expected a number"),
    ] {
        site.write("sdiag", &text);
        site.refuses("controller --sdiag sdiag", cause);
    }
}

/// An hour's statistics.
fn sdiag(threads: u32, rest: &str) -> String {
    format!(
        "sdiag output at one (4600)\nData since noon (1000)\nServer thread count: {threads}\nJobs \
         running: 5\n{rest}"
    )
}

/// A folder whose slurm.conf stands in for the machine's.
struct Site(PathBuf);

impl Site {
    fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let site = Self(env::temp_dir().join(format!("netcheck-site-{}-{number}", process::id())));
        fs::create_dir(&site.0).unwrap();
        site.write("netcheck.toml", "");
        site.write("slurm.conf", "");
        site
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.join(name), text).unwrap();
    }

    #[track_caller]
    fn json(&self, args: &str, status: i32) -> Value {
        let output = self.run(&format!("{args} --format json"));
        assert_eq!(output.status.code(), Some(status), "{args}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    fn refuses(&self, args: &str, cause: &str) {
        let output = self.run(args);
        assert_eq!(output.status.code(), Some(3), "{args}: {output:?}");
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(cause),
            "{args}: no {cause:?} in {output:?}"
        );
    }

    fn run(&self, args: &str) -> Output {
        // A busy machine stretches the wall clock, so endless work is cut off by processor time.
        Command::new("timeout")
            .args(["120", "prlimit", "--cpu=20"])
            .arg(netcheck_bin())
            .args(args.split(' '))
            .current_dir(&self.0)
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("NETCHECK_CONFIG", "netcheck.toml"), ("SLURM_CONF", "slurm.conf")])
            .output()
            .unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
