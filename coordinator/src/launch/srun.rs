//! Launches agents as one job step, so that Slurm does the fan-out.

use std::collections::HashSet;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::session::{Kit, Outcomes, Session, script};
use crate::model::Host;
use crate::slurm::Site;
use crate::slurm::client::NodeState;

/// How long a job of netcheck's own may wait for its nodes.
const QUEUE_SECONDS: u32 = 10;
/// Inherited from an allocation, these would shape the step like the user's own.
const STEP_SHAPES: [&str; 10] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPUS",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_CPU_BIND",
    "SLURM_STD",
    "SRUN_",
];

pub fn launch(
    hosts: &[&Host],
    job: Option<&str>,
    site: &Site,
    kit: &Arc<Kit>,
    until: Instant,
) -> Result<(Outcomes, Vec<Session>)> {
    let slurm = site
        .client(Duration::from_secs(3).min(until.saturating_duration_since(Instant::now()) / 4));
    let (program, mut outcomes) = (slurm.program("srun")?, Outcomes::new());
    let (nodes, others): (Vec<&Host>, Vec<&Host>) = hosts.iter().partition(|host| host.in_job);
    outcomes.extend(
        others.iter().map(|host| (host.name.clone(), Err("srun reaches only nodes".into()))),
    );
    let mut nodes: Vec<&str> = nodes.iter().map(|host| host.name.as_str()).collect();
    let place = match job.map(str::to_owned).or_else(|| std::env::var("SLURM_JOB_ID").ok()) {
        Some(id) => vec![format!("--jobid={id}"), "--overlap".into()],
        None => own_job(&slurm.nodes().unwrap_or_default(), &mut nodes, &mut outcomes),
    };

    // One node that srun cannot reach aborts the whole step, so the rest get another.
    let mut sessions = Vec::new();
    while !nodes.is_empty() && sessions.len() < 2 && Instant::now() < until {
        let mut command = Command::new(&program);
        for (key, _) in std::env::vars_os().filter(|(key, _)| {
            STEP_SHAPES.iter().any(|prefix| key.to_string_lossy().starts_with(prefix))
        }) {
            command.env_remove(key);
        }
        command.envs(site.path.as_ref().map(|path| ("SLURM_CONF", path))).args(&place);
        command.args([
            format!("--nodelist={}", nodes.join(",")),
            format!("--nodes={}", nodes.len()),
            format!("--ntasks={}", nodes.len()),
        ]);
        command.args([
            "--ntasks-per-node=1",
            "--job-name=netcheck",
            "--mpi=none",
            "--cpu-bind=none",
            "--kill-on-bad-exit=0",
            "--wait=0",
            "--chdir=/",
            "--input=all",
            "--label",
        ]);
        command.args(["/bin/sh", "-c", &script()]);
        let (mut session, found) = Session::start(command, &nodes, kit, until)?;
        let before = nodes.len();
        nodes.retain(|node| {
            !session
                .remarks
                .iter()
                .any(|remark| remark.contains(&format!("failed on node {node}:")))
        });
        let is_settled = nodes.len() == before || found.values().any(Result::is_ok);
        if !is_settled {
            session.hang_up();
        }
        outcomes.extend(found);
        sessions.push(session);
        if is_settled {
            break;
        }
    }
    Ok((outcomes, sessions))
}

/// The options for a job of netcheck's own. Nodes that Slurm would never give it are taken out of `nodes`.
fn own_job(cluster: &[NodeState], nodes: &mut Vec<&str>, outcomes: &mut Outcomes) -> Vec<String> {
    let wanted: HashSet<&str> = nodes.iter().copied().collect();
    let wanted = cluster.iter().filter(|node| wanted.contains(node.host.name.as_str()));
    let (unfit, fit): (Vec<_>, Vec<_>) =
        wanted.partition(|node| node.is_absent() || node.is_out_of_service());
    outcomes.extend(unfit.iter().map(|node| {
        (
            node.host.name.clone(),
            Err(format!("Slurm has it as {}; --launch ssh does not ask Slurm", node.state)),
        )
    }));
    // One unknown name would have Slurm refuse the whole job. An empty list means that Slurm gave no answer.
    let known: HashSet<&str> = cluster.iter().map(|node| node.host.name.as_str()).collect();
    let unknown = nodes.iter().filter(|node| !known.is_empty() && !known.contains(**node));
    outcomes.extend(unknown.map(|node| (node.to_string(), Err("Slurm has no such node".into()))));
    nodes.retain(|node| !outcomes.contains_key(*node));
    let common = fit
        .first()
        .into_iter()
        .flat_map(|node| &node.partitions)
        .filter(|name| fit.iter().all(|node| node.partitions.contains(name)));
    let partitions = common.map(String::as_str).collect::<Vec<_>>().join(",");
    let partition = (!partitions.is_empty() && std::env::var_os("SLURM_PARTITION").is_none())
        .then(|| format!("--partition={partitions}"));
    partition
        .into_iter()
        .chain([format!("--immediate={QUEUE_SECONDS}"), "--oversubscribe".into()])
        .collect()
}
