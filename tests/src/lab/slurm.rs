//! The machine's real munged, slurmctld and slurmd, with all their files under the lab's `/run`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::thread;
use std::time::{Duration, Instant};

use super::hosts::in_parallel;
use super::{CTL, Lab, Outcome, PKI, Process, TOPOLOGY, netcheck_bin, wait_until};

const STATE: &str = "/run/lab/slurm-state";
const LOGS: &str = "/run/lab/log";

/// With the shortest `cred_expire`, a requeued job waits 6 s instead of two minutes.
const SETTINGS: &str = "\
ClusterName=lab
SlurmUser=root
AuthInfo=cred_expire=5
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=1
SlurmdParameters=config_overrides
TopologyPlugin=topology/tree
SchedulerParameters=nohold_on_prolog_fail,sched_interval=1,batch_sched_delay=0
PartitionName=all Nodes=ALL Default=YES
";

/// Daemons insist on setting their groups, which a user namespace forbids.
const KEEP_GROUPS: &str = "int setgroups() { return 0; } int initgroups() { return 0; }";

impl Lab {
    /// Starts Slurm, and waits until every node is idle. Jobs prefer the first nodes.
    ///
    /// The partition `all` is the default, and each rack is a partition too. `extra_conf` ends
    /// slurm.conf, so its settings win.
    pub fn start_slurm(&self, extra_conf: &str) -> Slurm<'_> {
        self.write("/run/lab/slurm/slurm.conf", &(self.slurm_conf() + extra_conf + "\n"));
        self.write("/run/lab/slurm/topology.conf", &self.read(TOPOLOGY));
        // The lab's hosts have no cgroup mounts, and only these plugins work without them.
        let is_recent = self.sh(CTL, "slurmd -V").split_whitespace().last() >= Some("24.05");
        self.write(
            "/run/lab/slurm/cgroup.conf",
            if is_recent { "CgroupPlugin=disabled\n" } else { "CgroupPlugin=cgroup/v1\n" },
        );
        self.start_munge();

        let preload = self.keep_groups(STATE);
        let controller = self.spawn(CTL, &["env", &preload, "slurmctld", "-D"]);
        wait_until("slurmctld listens", || {
            assert!(controller.is_running(), "slurmctld ended:\n{}", controller.log());
            !self.sh(CTL, "ss -Hltn sport = :6817").is_empty()
        });
        let nodes = self.nodes();
        in_parallel(&nodes, |node| drop(self.spawn(node, &["env", &preload, "slurmd", "-D"])));
        let slurm = Slurm { lab: self, controller };
        slurm.wait_until_idle(&nodes);
        slurm
    }

    /// Puts netcheck and each host's identity where a site has them, on the lab's hosts only.
    /// Returns the path of the shipped prolog wrapper.
    pub fn install_netcheck(&self) -> &'static str {
        self.write(
            "/run/lab/bin/netcheck-prolog",
            include_str!("../../../packaging/netcheck-prolog"),
        );
        self.write(
            "/run/lab/bin/netcheck-health",
            include_str!("../../../packaging/netcheck-health"),
        );
        self.run(CTL, &["cp", &netcheck_bin(), "/run/lab/bin/netcheck"]).exits(0);
        self.sh(CTL, "chmod 755 /run/lab/bin/*");
        in_parallel(&self.hosts(), |&host| {
            let identity = match host {
                CTL => format!("{PKI} /etc/netcheck/pki"),
                node => format!("{PKI}/nodes/{node} /etc/netcheck/node"),
            };
            let script = format!(
                "ln -s {identity}
                 [ ! -e /usr/bin/netcheck ] || mount --bind /run/lab/bin/netcheck /usr/bin/netcheck
                 mount --bind /run/lab/bin /usr/local/bin"
            );
            self.sh(host, &script);
        });
        "/usr/local/bin/netcheck-prolog"
    }

    /// The slurm.conf that describes this lab.
    pub fn slurm_conf(&self) -> String {
        let mut text = format!(
            "{SETTINGS}SlurmctldHost={CTL}\nStateSaveLocation={STATE}\nSlurmdSpoolDir={STATE}/%n\n\
             SlurmctldPidFile={STATE}/slurmctld.pid\nSlurmdPidFile={STATE}/%n.pid\n\
             SlurmctldLogFile={LOGS}/slurmctld\nSlurmdLogFile={LOGS}/slurmd.%n\n"
        );
        for (node, weight) in self.layout.nodes().zip(1..) {
            writeln!(text, "NodeName={node} CPUs=1 Weight={weight}").unwrap();
        }
        for rack in &self.layout.racks {
            writeln!(text, "PartitionName={} Nodes={}", rack.name, rack.nodes.join(",")).unwrap();
        }
        text
    }

    /// The `LD_PRELOAD=` setting that a daemon needs here. Any library is built in `folder`.
    pub(super) fn keep_groups(&self, folder: &str) -> String {
        if self.sh(CTL, "cat /proc/self/setgroups").trim() != "deny" {
            return "LD_PRELOAD=".into();
        }
        self.sh(CTL, &format!("echo '{KEEP_GROUPS}' | cc -shared -xc -o {folder}/groups.so -"));
        format!("LD_PRELOAD={folder}/groups.so")
    }

    /// One munged serves all hosts, as they share `/run`.
    fn start_munge(&self) {
        let key = format!("{STATE}/munge.key");
        let prepare = format!("umask 077; head -c 128 /dev/urandom >{key}");
        self.sh(CTL, &format!("mkdir -m 755 /run/munge {STATE}; {prepare}"));
        let command =
            format!("munged --foreground --force --key-file={key} --seed-file={key}.seed");
        let munged = self.spawn(CTL, &command.split(' ').collect::<Vec<_>>());
        wait_until("munged answers", || {
            assert!(munged.is_running(), "munged ended:\n{}", munged.log());
            self.run(CTL, &["munge", "--no-input"]).status == Some(0)
        });
    }
}

/// A running Slurm, which ends with its lab.
pub struct Slurm<'a> {
    lab: &'a Lab,
    controller: Process<'a>,
}

impl Slurm<'_> {
    /// slurmctld.
    pub fn controller(&self) -> &Process<'_> {
        &self.controller
    }

    /// Runs a command line that must succeed on the controller, and returns its trimmed output.
    #[track_caller]
    pub fn ask(&self, command: &str) -> String {
        self.lab.sh(CTL, command).trim().to_owned()
    }

    /// Sends a node's slurmd the signal with this name.
    #[track_caller]
    pub fn signal_slurmd(&self, node: &str, name: &str) {
        self.lab.sh(node, &format!("kill -s {name} $(cat {STATE}/{node}.pid)"));
    }

    /// Runs srun on `host` to its end.
    pub fn srun(&self, host: &str, args: &[&str]) -> Outcome {
        self.lab.run(host, &[&["srun"], args].concat())
    }

    /// Submits a batch job, and returns its id.
    #[track_caller]
    pub fn sbatch(&self, args: &[&str], script: &str) -> String {
        let output = format!("--output={STATE}/job-%j.out");
        let argv = [&["sbatch", "--parsable", &output, "--wrap", script], args].concat();
        self.lab.run(CTL, &argv).exits(0).stdout.trim().to_owned()
    }

    /// Waits until a job, with all its components, is in a state such as `RUNNING` or `COMPLETED`.
    #[track_caller]
    pub fn wait_for(&self, job: &str, state: &str) {
        self.wait(&format!("job {job} is {state}"), || {
            self.job_field(job, "State").split('\n').all(|it| it.trim() == state)
        });
    }

    /// One of the fields of `squeue --Format`.
    #[track_caller]
    pub fn job_field(&self, job: &str, field: &str) -> String {
        self.ask(&format!("squeue --noheader --states=all --jobs={job} --Format={field}:200"))
    }

    /// What a batch job printed.
    pub fn output(&self, job: &str) -> String {
        self.lab.read(&format!("{STATE}/job-{job}.out"))
    }

    /// How often a slurmd was told to start a job's script, however briefly it then ran.
    pub fn launches(&self, job: &str) -> usize {
        let logs = self.ask(&format!("cat {LOGS}/slurmd.*"));
        logs.matches(&format!("Launching batch job {job} ")).count()
    }

    /// The nodes that are drained or draining, each with its reason.
    pub fn drained(&self) -> BTreeMap<String, String> {
        let rows = self.ask("sinfo --noheader --Node --states=drain --format='%N %E'");
        let pairs = rows.lines().filter_map(|row| row.split_once(' '));
        pairs.map(|(node, reason)| (node.to_owned(), reason.to_owned())).collect()
    }

    /// Sets a state such as `DRAIN` or `DOWN`, as an admin would.
    #[track_caller]
    pub fn take_out(&self, node: &str, state: &str, reason: &str) {
        self.ask(&format!("scontrol update NodeName={node} State={state} Reason='{reason}'"));
    }

    #[track_caller]
    pub fn wait_until_idle(&self, nodes: &[&str]) {
        let query = format!("sinfo --noheader --Node --nodes={} --format=%T", nodes.join(","));
        self.wait("the nodes are idle", || self.ask(&query).lines().all(|state| state == "idle"));
    }

    /// Asks seldom, as every question is an RPC. The limit only turns a hang into a failure.
    #[track_caller]
    fn wait(&self, what: &str, ready: impl Fn() -> bool) {
        let start = Instant::now();
        while !ready() {
            assert!(
                start.elapsed() < Duration::from_secs(90),
                "gave up waiting until {what}\n{}",
                self.ask(&format!("squeue --states=all; sinfo; tail -n 30 {LOGS}/slurm*"))
            );
            thread::sleep(Duration::from_millis(100));
        }
    }
}
