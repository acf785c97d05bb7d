//! Launches agents as one job step, so that Slurm does the fan-out.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use netcheck_check::job::Job;
use netcheck_core::model::Host;
use netcheck_slurm::Site;

use super::own_jobs;
use super::session::{Kit, Outcomes, Session, script};

/// The most partitions that a job is tried in.
const PARTITIONS: usize = 4;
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
    job: &Job,
    reservation: Option<&str>,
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
    let nodes: Vec<&str> = nodes.iter().map(|host| host.name.as_str()).collect();
    let places = match job.slurm_job.clone().or_else(|| std::env::var("SLURM_JOB_ID").ok()) {
        Some(id) => vec![(nodes, vec![vec![format!("--jobid={id}"), "--overlap".into()]])],
        None => {
            let (cluster, offers) =
                (slurm.nodes().unwrap_or_default(), slurm.offers().unwrap_or_default());
            let named = reservation.map(|name| format!("--reservation={name}"));
            let jobs = own_jobs::plan(
                &cluster,
                &offers,
                nodes,
                job.deadline + job.lifetime,
                &mut outcomes,
            )
            .into_iter();
            jobs.map(|(nodes, options)| {
                (
                    nodes,
                    options
                        .into_iter()
                        .map(|own| own.into_iter().chain(named.clone()).collect())
                        .collect(),
                )
            })
            .collect()
        }
    };
    let started = std::thread::scope(|scope| {
        let program = &program;
        let steps: Vec<_> = places
            .into_iter()
            .map(|(nodes, place)| {
                scope.spawn(move || {
                    let mut tried = (Outcomes::new(), Vec::new());
                    for options in place.iter().take(PARTITIONS) {
                        if tried.0.values().all(Result::is_err) && Instant::now() < until {
                            tried = step(program, nodes.clone(), options, site, kit, until)?;
                        }
                    }
                    Ok(tried)
                })
            })
            .collect();
        steps
            .into_iter()
            .map(|step| step.join().map_err(|_| anyhow!("a launch failed"))?)
            .collect::<Result<Vec<_>>>()
    })?;
    let (found, sessions): (Vec<_>, Vec<_>) = started.into_iter().unzip();
    outcomes.extend(found.into_iter().flatten());
    Ok((outcomes, sessions.into_iter().flatten().collect()))
}

fn step(
    program: &Path,
    mut nodes: Vec<&str>,
    place: &[String],
    site: &Site,
    kit: &Arc<Kit>,
    until: Instant,
) -> Result<(Outcomes, Vec<Session>)> {
    let mut outcomes = Outcomes::new();
    // One node that srun cannot reach aborts the whole step, so the rest get another.
    let mut sessions = Vec::new();
    while !nodes.is_empty() && sessions.len() < 2 && Instant::now() < until {
        let mut command = Command::new(program);
        for (key, _) in std::env::vars_os().filter(|(key, _)| {
            STEP_SHAPES.iter().any(|prefix| key.to_string_lossy().starts_with(prefix))
        }) {
            command.env_remove(key);
        }
        command.envs(site.path.as_ref().map(|path| ("SLURM_CONF", path))).args(place);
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
