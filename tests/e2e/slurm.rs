//! netcheck under the real slurmctld, slurmd and munged.

mod commands;
mod daemons;
mod hooks;
mod self_test;
mod steering;

use netcheck_tests::lab::{CTL, Lab, Outcome, Report, Slurm};

const ENFORCE: &str = "[prolog]\nenforce = true\ndeadline = '8s'\n";
const HISTORY: &str = "/var/lib/netcheck/history";

/// Runs a batch job, which prints its nodes and how often it was requeued, and returns its id.
#[track_caller]
fn complete(slurm: &Slurm, args: &[&str]) -> String {
    let job = slurm.sbatch(args, r#"echo "$SLURM_JOB_NODELIST" "${SLURM_RESTART_COUNT:-0}""#);
    slurm.wait_for(&job, "COMPLETED");
    job
}

fn drained(slurm: &Slurm) -> String {
    slurm.drained().into_keys().collect::<Vec<_>>().join(",")
}

/// As an admin types it on the controller: every file is found where a site has it.
fn netcheck(lab: &Lab, args: &str) -> Outcome {
    lab.run(
        CTL,
        &["/usr/local/bin/netcheck"].into_iter().chain(args.split(' ')).collect::<Vec<_>>(),
    )
}

#[track_caller]
fn report(lab: &Lab, args: &str) -> Report {
    Report::new(&netcheck(lab, &format!("{args} --format json")))
}

#[track_caller]
fn prints(outcome: &Outcome, text: &str) {
    assert!(outcome.stdout.contains(text), "expected {text:?}\n{outcome}");
}

#[track_caller]
fn notes(report: &Report, text: &str) {
    assert!(report.notes().iter().any(|note| note.contains(text)), "no note {text:?}\n{report}");
}
