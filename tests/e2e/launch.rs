//! Checks with nothing installed, through a real sshd and a real Slurm.

use std::fs;
use std::time::{Duration, Instant};

use netcheck_tests::lab::{CTL, ETH, IB, Lab, Process, Report, finding, netcheck_bin, wait_until};

const ALL: &str = "r[1-2]n[1-2]";
/// A copy that only the controller has.
const UNSHARED: &str = "/tmp/netcheck";
/// A copy that all hosts have, as on a shared file system.
const SHARED: &str = "/run/lab/netcheck";
const SCRATCH: &str = "/tmp /var/tmp /dev/shm";

/// Four nodes with empty scratch folders of their own, and no netcheck in their PATH.
fn bare_lab() -> Lab {
    let lab = Lab::builder().racks(2, 2).without_agents().start();
    lab.run(CTL, &["cp", &netcheck_bin(), SHARED]).exits(0);
    let script = format!(
        "for folder in {SCRATCH}; do mount -t tmpfs lab $folder; done
         for file in /usr/bin/netcheck /usr/local/bin/netcheck; do
             [ ! -e $file ] || mount --bind /bin/false $file
         done"
    );
    lab.hosts().iter().for_each(|host| drop(lab.sh(host, &script)));
    lab.run(CTL, &["cp", SHARED, UNSHARED]).exits(0);
    lab
}

/// Leaves `node` no folder to run a copy from.
fn forbid_execution(lab: &Lab, node: &str) {
    lab.sh(
        node,
        &format!("for folder in {SCRATCH}; do mount -o remount,bind,noexec $folder; done"),
    );
    lab.sh(node, "mount -t tmpfs -o noexec lab /run/lab/home");
}

#[track_caller]
fn check(lab: &Lab, command: &str) -> Report {
    let words: Vec<_> = command.split(' ').chain(["--format", "json"]).collect();
    Report::new(&lab.run(CTL, &words))
}

/// One of the files under `/proc/PID`, of every process in the lab.
fn of_processes(lab: &Lab, file: &str) -> Vec<String> {
    let entries = fs::read_dir(lab.path("/proc/")).unwrap().flatten();
    let files = entries.filter_map(|entry| fs::read(entry.path().join(file)).ok());
    files.map(|bytes| String::from_utf8_lossy(&bytes).replace('\0', " ")).collect()
}

/// Starts a check, and stops its coordinator alone once the agents on `nodes` listen.
fn suspended<'a>(lab: &'a Lab, command: &str, nodes: &[&str]) -> Process<'a> {
    let coordinator = lab.spawn(CTL, &command.split(' ').collect::<Vec<_>>());
    wait_until("the agents listen", || {
        assert!(coordinator.is_running(), "{}", coordinator.log());
        nodes.iter().all(|node| !lab.sh(node, "ss -Hlun").is_empty())
    });
    lab.sh(CTL, &format!("kill -STOP {}", coordinator.pid()));
    coordinator
}

/// Kills the coordinator but not its children, after a look at what other users could see.
fn inspect_and_kill(lab: &Lab, coordinator: &Process) {
    for text in [of_processes(lab, "cmdline"), of_processes(lab, "environ")].concat() {
        assert!(!text.contains("PRIVATE KEY"), "{text}");
    }
    assert_no_files(lab);
    lab.sh(CTL, &format!("kill -KILL {}", coordinator.pid()));
    assert_nothing_left(lab);
}

fn assert_no_files(lab: &Lab) {
    for node in lab.nodes() {
        assert_eq!(lab.sh(node, &format!("find -H {SCRATCH} /run/lab/home -type f")), "", "{node}");
    }
}

fn assert_nothing_left(lab: &Lab) {
    wait_until("no launcher and no launched agent is left", || {
        of_processes(lab, "cmdline").iter().all(|line| !line.contains("--launched"))
    });
    assert_no_files(lab);
}

#[test]
fn ssh_checks_bare_nodes_and_leaves_nothing() {
    let lab = bare_lab();
    lab.start_sshd();
    let command = format!("{UNSHARED} --launch ssh --nodes {ALL}");
    lab.sh("r1n1", "mount -o remount,bind,noexec /tmp");
    check(&lab, &command).passes().covers(&[ETH, IB], 4);
    assert_nothing_left(&lab);

    lab.unplug("r1n2", IB);
    check(&lab, &command).findings(&[finding("unreachable").on(IB).nodes(&["r1n2"])]);
    lab.replug("r1n2", IB);

    lab.firewall("r2n2", &["udp dport 20000-32000 drop"]);
    let report = check(&lab, &command);
    report.findings(&[finding("agent-down").nodes(&["r2n2"])]);
    assert!(report.notes().iter().any(|note| note.contains("suspect a firewall")), "{report}");

    // Waiting for this node keeps the launch going.
    lab.firewall("r2n2", &["tcp dport 22 drop"]);
    inspect_and_kill(&lab, &suspended(&lab, &command, &["r1n1", "r1n2", "r2n1"]));
}

#[test]
fn ssh_says_why_a_node_was_not_launched_and_keeps_the_deadline() {
    let lab = bare_lab();
    lab.start_sshd();
    lab.firewall("r2n2", &["tcp dport 22 reject with tcp reset"]);
    forbid_execution(&lab, "r2n1");
    check(&lab, &format!("{UNSHARED} --launch ssh --nodes {ALL},nosuch"))
        .says("No agent could be started on r2n2: ssh: connect to host r2n2 port 22")
        .says("Connection refused")
        .says("r2n1: found no folder where a program can be written and run")
        .says("Could not resolve hostname")
        .covers(&[ETH, IB], 2)
        .drain(&[]);

    // A login that hangs, as on a dead home file system. Where the binary is shared, r2n1
    // needs no folder.
    lab.firewall("r2n2", &[]);
    lab.write("/run/lab/home/.ssh/rc", "[ $(hostname) != r2n2 ] || sleep 1000\n");
    let start = Instant::now();
    check(&lab, &format!("{SHARED} --launch ssh --nodes {ALL} --deadline 6s"))
        .findings(&[finding("agent-down").nodes(&["r2n2"])])
        .says("no agent came up in time")
        .covers(&[ETH, IB], 3);
    // Far above the deadline, and below the wait of a launch that ignored it.
    assert!(start.elapsed() < Duration::from_secs(20));
}

#[test]
fn ssh_needs_no_privilege_and_works_beside_resident_agents() {
    let lab = Lab::builder().racks(2, 2).start();
    lab.start_sshd();
    // A user namespace has no other user, but root without capabilities is as powerless
    // on the network.
    let has_users = lab.sh(CTL, "cat /proc/self/setgroups").trim() == "allow";
    let user = if has_users { "--reuid=65534 --regid=65534 --clear-groups" } else { "" };
    let key = lab.read("/run/lab/ssh/user_key.pub");
    let shell = format!("setpriv {user} --inh-caps=-all --bounding-set=-all sh -c");
    lab.write(
        "/run/lab/ssh/user_key.pub",
        &format!(r#"command="{shell} \"$SSH_ORIGINAL_COMMAND\"" {key}"#),
    );
    lab.run(CTL, &["install", &netcheck_bin(), SHARED]).exits(0);

    let report = check(&lab, &format!("{SHARED} --launch ssh --nodes {ALL}"));
    report.passes().covers(&[ETH, IB], 4);
    assert!(report.notes().iter().any(|note| note.contains("Without CAP_NET_RAW")), "{report}");
    lab.check().passes();
}

#[test]
fn srun_checks_in_its_own_job_in_an_allocation_and_in_a_running_job() {
    let lab = bare_lab();
    let slurm = lab.start_slurm("");
    let own_job = format!("{UNSHARED} --launch srun --nodes {ALL}");
    lab.sh("r1n1", "mount -o remount,bind,noexec /tmp");
    check(&lab, &own_job).passes().covers(&[ETH, IB], 4);
    assert_nothing_left(&lab);
    slurm.wait_until_idle(&lab.nodes());

    // In an allocation, a user with no identity need not ask.
    for flags in [" --launch srun", ""] {
        let report = check(&lab, &format!("salloc --quiet --nodes=4 {SHARED}{flags}"));
        report.passes().covers(&[ETH, IB], 4);
    }

    let job = slurm.sbatch(&["--nodes=4"], "srun sleep 1000");
    slurm.wait_for(&job, "RUNNING");
    lab.unplug("r1n2", IB);
    check(&lab, &format!("{UNSHARED} --launch srun --job {job}")).findings(&[finding(
        "unreachable",
    )
    .on(IB)
    .nodes(&["r1n2"])]);
    lab.replug("r1n2", IB);
    assert_nothing_left(&lab);
    assert_eq!(slurm.job_field(&job, "State"), "RUNNING");
    slurm.ask(&format!("scancel {job}"));
    slurm.wait_until_idle(&lab.nodes());

    // The storm keeps the check going.
    inspect_and_kill(&lab, &suspended(&lab, &format!("{own_job} --probes storm"), &lab.nodes()));
    slurm.wait_until_idle(&lab.nodes());
}

#[test]
fn a_rack_is_listed_and_its_cabling_read_with_nothing_installed() {
    let lab = bare_lab();
    let slurm = lab.start_slurm("");
    for command in ["inventory", "cabling"] {
        slurm.wait_until_idle(&lab.nodes());
        let said = lab
            .run(CTL, &[SHARED, command, "--launch", "srun", "--nodes", ALL, "--format", "json"]);
        assert!(said.stdout.contains("ib0") && !said.stdout.contains("agent-down"), "{said}");
    }
    assert_nothing_left(&lab);
}

#[test]
fn srun_says_why_a_node_was_not_launched_and_checks_the_others() {
    let lab = bare_lab();
    let slurm = lab.start_slurm("MessageTimeout=4");
    let command = format!("{UNSHARED} --launch srun --nodes {ALL}");
    slurm.take_out("r2n2", "DRAIN", "a bad fan");
    check(&lab, &format!("{command},nosuch"))
        .says("r2n2: Slurm has it as")
        .says("nosuch: Slurm has no such node")
        .covers(&[ETH, IB], 3);
    slurm.ask("scontrol update NodeName=r2n2 State=RESUME");
    slurm.wait_until_idle(&lab.nodes());

    let job = slurm.sbatch(&["--nodes=4"], "sleep 1000");
    slurm.wait_for(&job, "RUNNING");
    check(&lab, &format!("{command} --deadline 3s")).verdict("incomplete").says("a job fills it");
    wait_until("netcheck's job is gone", || {
        slurm.ask("squeue --noheader --name=netcheck").is_empty()
    });

    // The others still get their copy when one node can take none.
    forbid_execution(&lab, "r2n1");
    lab.firewall("r2n2", &["tcp dport 6818 reject with tcp reset"]);
    check(&lab, &format!("{UNSHARED} --launch srun --job {job}"))
        .says("r2n1: found no folder")
        .says("r2n2: srun: error: Task launch")
        .covers(&[ETH, IB], 2);
    assert_nothing_left(&lab);
}
