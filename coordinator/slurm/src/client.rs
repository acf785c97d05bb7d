//! Slurm's commands, run without a shell and never past a time limit.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use netcheck_core::model::Host;
use netcheck_proto::hostlist;

use super::version::Version;

/// Where to look for Slurm's commands, as a prolog has no PATH.
const USUAL_FOLDERS: [&str; 4] =
    ["/usr/bin", "/usr/local/bin", "/opt/slurm/bin", "/cm/shared/apps/slurm/current/bin"];
/// Variables by which a user narrows or reshapes the commands' output, or turns a job into a step.
const OVERRIDES: [&str; 9] = [
    "SACCT_",
    "SCANCEL_",
    "SINFO_",
    "SQUEUE_",
    "SCONTROL_",
    "SDIAG_",
    "SLURM_CLUSTERS",
    "SLURM_JOB_ID",
    "SLURM_JOBID",
];

#[derive(Clone, Debug)]
pub struct Client {
    bin: Option<PathBuf>,
    conf: Option<PathBuf>,
    /// The deadline for all of this client's commands together.
    until: Instant,
}

/// A node as slurmctld knows it now.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeState {
    pub host: Host,
    /// As sinfo's long form spells it, with its suffix: `idle`, `drained*`, `mixed@`.
    pub state: String,
    pub reason: Option<String>,
    pub reason_since: Option<SystemTime>,
    pub partitions: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobState {
    pub nodes: Vec<String>,
    /// What the job asked for with `--switches`.
    pub switches: Option<usize>,
    /// A failed PrologSlurmctld requeues the job instead of killing it.
    pub can_requeue: bool,
}

impl NodeState {
    /// Down, not responding, powered off, or powering down or up.
    pub fn is_absent(&self) -> bool {
        let state = &self.state;
        state.contains(['*', '~', '#', '%', '^'])
            || ["down", "future", "power", "unk", "reboot_issued"]
                .iter()
                .any(|word| state.starts_with(word))
    }

    /// Slurm has the node as not responding, and nobody has switched it off or taken it out.
    pub fn is_unresponsive(&self) -> bool {
        self.state.contains('*')
            && !self.is_asleep()
            && self.reason.as_deref().is_none_or(|it| it == "Not responding")
    }

    /// Slurm itself has the node off or booting, so its silence is no fault.
    pub fn is_asleep(&self) -> bool {
        self.state.contains(['~', '#', '%', '^'])
            || ["future", "power", "reboot_issued"].iter().any(|word| self.state.starts_with(word))
    }

    /// The reason as it was given. Since 23.02, Slurm adds to it when the node stops responding.
    pub fn own_reason(&self) -> Option<&str> {
        Some(self.reason.as_ref()?.trim_end_matches(" : Not responding"))
    }

    pub fn is_out_of_service(&self) -> bool {
        self.reason.is_some()
            || ["down", "drain", "fail"].iter().any(|word| self.state.starts_with(word))
    }

    /// A reboot is pending, which resuming the node would cancel.
    pub fn awaits_reboot(&self) -> bool {
        self.state.contains(['@', '^']) || self.state.starts_with("reboot")
    }
}

impl Client {
    pub fn new(bin: Option<PathBuf>, conf: Option<PathBuf>, timeout: Duration) -> Self {
        Self { bin, conf, until: Instant::now() + timeout }
    }

    /// The same commands, with a new time limit.
    pub fn within(&self, timeout: Duration) -> Self {
        Self { until: Instant::now() + timeout, ..self.clone() }
    }

    pub fn version(&self) -> Result<Version> {
        self.run("sinfo", &["--version"])?.parse()
    }

    /// Tests the right to drain on a made-up node. Slurm checks rights first, so nothing changes.
    pub fn may_drain(&self) -> Result<()> {
        match self.drain(&["netcheck-self-test".into()], "netcheck: self-test") {
            Err(error) if error.to_string().contains("Invalid node name") => Ok(()),
            other => other,
        }
    }

    pub fn reservation(&self, name: &str) -> Result<Vec<String>> {
        let text = self.run("scontrol", &["--oneliner", "show", "reservation"])?;
        let field = |line: &'_ str, key: &str| {
            line.split(' ').find_map(|word| word.strip_prefix(key).map(str::to_owned))
        };
        let own =
            text.lines().find(|line| field(line, "ReservationName=").as_deref() == Some(name));
        let nodes =
            field(own.with_context(|| format!("Slurm has no reservation {name:?}"))?, "Nodes=")
                .filter(|nodes| nodes != "(null)");
        hostlist::expand(&nodes.with_context(|| format!("the reservation {name:?} has no nodes"))?)
            .context("in scontrol's answer")
    }

    /// Every node that is in a partition, in Slurm's order.
    pub fn nodes(&self) -> Result<Vec<NodeState>> {
        // The reason goes last, as it may hold anything.
        let mut nodes =
            parse_nodes(&self.run(
                "sinfo",
                &["--noheader", "--all", "--Node", "--format=%N|%n|%o|%R|%T|%H|%E"],
            )?);
        // The state of a node under maintenance has no suffix for its power.
        if nodes.iter().any(|it| it.state.starts_with("maint")) {
            let off = self
                .run(
                    "sinfo",
                    &[
                        "--noheader",
                        "--all",
                        "--Node",
                        "--states=POWERED_DOWN,POWERING_DOWN,POWERING_UP",
                        "--format=%N",
                    ],
                )
                .unwrap_or_default();
            let off: std::collections::HashSet<&str> = off.lines().map(str::trim).collect();
            nodes
                .iter_mut()
                .filter(|it| !it.is_asleep() && off.contains(it.host.name.as_str()))
                .for_each(|it| it.state.push('~'));
        }
        Ok(nodes)
    }

    pub fn job(&self, id: &str) -> Result<JobState> {
        let format = "--Format=BatchFlag:8,Requeue:8,ReqSwitch:16,NodeList:0";
        let text = self.run(
            "squeue",
            &["--noheader", "--all", "--states=all", &format!("--jobs={id}"), format],
        )?;
        ensure!(!text.trim().is_empty(), "slurmctld has no job {id}");
        let mut job = JobState::default();
        for line in text.lines() {
            let [batch, requeue, switches, nodes @ ..] =
                &line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                continue;
            };
            job.can_requeue = *batch != "0" && *requeue != "0";
            job.switches = switches.parse().ok().filter(|switches| *switches > 0);
            job.nodes.extend(hostlist::expand(&nodes.join(",")).context("in squeue's answer")?);
        }
        Ok(job)
    }

    pub fn drain(&self, nodes: &[String], reason: &str) -> Result<()> {
        self.update(nodes, &["State=DRAIN", &format!("Reason={reason}")])
    }

    pub fn resume(&self, nodes: &[String]) -> Result<()> {
        self.update(nodes, &["State=RESUME"])
    }

    /// Runs a job that does nothing, on one node, if one is free soon.
    pub fn run_empty_job(&self, name: &str, node: Option<&str>) -> Result<()> {
        let (name, node) =
            (format!("--job-name={name}"), node.map(|it| format!("--nodelist={it}")));
        let mut args = vec!["--nodes=1", "--time=1", "--immediate=10", "--chdir=/", &name];
        args.extend(node.as_deref().into_iter().chain(["true"]));
        self.run("srun", &args).map(drop)
    }

    pub fn sdiag(&self) -> Result<String> {
        self.run("sdiag", &[])
    }

    fn update(&self, nodes: &[String], settings: &[&str]) -> Result<()> {
        // The list is not folded: before 23.11, Slurm rejects text after a bracket.
        self.run(
            "scontrol",
            &[&["update", &format!("NodeName={}", nodes.join(","))], settings].concat(),
        )
        .map(drop)
    }

    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let searched = std::env::split_paths(&path)
            .filter(|folder| folder.is_absolute())
            .chain(USUAL_FOLDERS.map(PathBuf::from));
        let folders: Vec<PathBuf> =
            self.bin.clone().map_or_else(|| searched.collect(), |bin| vec![bin]);
        let found =
            folders.into_iter().map(|folder| folder.join(name)).find(|program| program.is_file());
        found.with_context(|| format!("cannot find {name}: set `bin` under [slurm] in the config"))
    }

    pub(crate) fn run(&self, name: &str, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new(self.program(name)?);
        for (key, _) in std::env::vars_os().filter(|(key, _)| {
            OVERRIDES.iter().any(|prefix| key.to_string_lossy().starts_with(prefix))
        }) {
            command.env_remove(key);
        }
        command
            .args(arguments)
            .env("SLURM_TIME_FORMAT", "%s")
            .envs(self.conf.as_ref().map(|path| ("SLURM_CONF", path)));
        command.stdin(Stdio::null()).kill_on_drop(true);
        let output = netcheck_check::runtime::block_on(async {
            let output = tokio::time::timeout_at(self.until.into(), command.output()).await;
            output
                .map_err(|_| anyhow!("{name} got no answer from slurmctld in time"))?
                .with_context(|| format!("cannot run {name}"))
        })?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{name} failed: {}",
            complaint.lines().last().unwrap_or("it gave no reason")
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// sinfo repeats a node for each of its partitions.
fn parse_nodes(text: &str) -> Vec<NodeState> {
    let (mut nodes, mut places) = (Vec::<NodeState>::new(), std::collections::HashMap::new());
    for line in text.lines() {
        let [name, hostname, address, partition, state, since, reason] =
            line.splitn(7, '|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let given = |value: &str| {
            Some(value.to_owned()).filter(|value| !["", "none", "(null)"].contains(&value.as_str()))
        };
        let place = *places.entry(name).or_insert_with(|| {
            let state = state.to_ascii_lowercase();
            // Without accounting, Slurm 24.11 leaves the old reason on a node
            // that has been resumed.
            let serves = ["idle", "alloc", "mix", "comp", "plan", "reserved"]
                .iter()
                .any(|word| state.starts_with(word));
            nodes.push(NodeState {
                host: Host::slurm_node(name, given(hostname), given(address)),
                state,
                reason: given(reason).filter(|_| !serves),
                reason_since: since.parse().ok().and_then(|seconds| {
                    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
                }),
                partitions: Vec::new(),
            });
            nodes.len() - 1
        });
        nodes[place].partitions.extend(given(partition));
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_in_two_partitions_is_one_node_with_its_whole_reason() {
        let nodes = parse_nodes(
            "n1|h1|10.0.0.1|a|drained*|60|NHC: a|b\nn1|h1|10.0.0.1|b|drained*|60|NHC: \
             a|b\nn2|n2|n2|a|mixed@|Unknown|none\nnoise\n",
        );
        let [first, second] = &nodes[..] else { panic!("{nodes:?}") };
        assert_eq!(
            (first.host.dial.as_str(), first.reason.as_deref()),
            ("10.0.0.1", Some("NHC: a|b"))
        );
        assert_eq!(first.partitions, ["a", "b"]);
        assert!(first.is_absent() && first.is_out_of_service());
        assert!(!second.is_absent() && !second.is_out_of_service() && second.awaits_reboot());
    }

    #[test]
    fn a_resumed_node_is_in_service_whatever_reason_it_still_shows() {
        let nodes = parse_nodes("a|a|a|p|idle|1|netcheck: loss\nb|b|b|p|drained|1|netcheck: loss");
        assert_eq!(
            nodes.iter().map(NodeState::is_out_of_service).collect::<Vec<_>>(),
            [false, true]
        );
    }

    #[test]
    fn what_slurm_adds_to_a_reason_is_not_part_of_it() {
        let nodes = parse_nodes("a|a|a|p|drained*|1|netcheck: loss: b : Not responding");
        assert_eq!(nodes[0].own_reason(), Some("netcheck: loss: b"));
    }
}
