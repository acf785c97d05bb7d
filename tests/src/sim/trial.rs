//! One check of one simulated cluster, and its description.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use netcheck_check::job::Job;
use netcheck_check::{Options, check, witnesses};
use netcheck_core::model::Severity;
use netcheck_proto::hostlist::fold;
use netcheck_report::Report;
use tokio::time::Instant;

use super::traffic::Damage;
use super::visibility::Visibility;
use super::{Agents, Judgement, SimFleet, Sizes, World};

pub struct Trial {
    pub seed: u64,
    pub world: Arc<World>,
    pub report: Report,
    pub judgement: Judgement,
    /// This field and `damages` have an entry for each fault.
    visibilities: Vec<Visibility>,
    damages: Vec<Damage>,
}

impl Trial {
    /// Draws a cluster and its faults from `seed`, checks it in simulated time, and
    /// judges the report.
    pub fn run(seed: u64, sizes: Sizes) -> Self {
        Self::of(World::draw(seed, sizes), seed)
    }

    /// Like [`Self::run`], for a given cluster and faults.
    pub fn of(world: World, seed: u64) -> Self {
        let world = Arc::new(world);
        let mut job = world.cluster.job_on(|host| world.cluster.is_in_job(host));
        // A fault there shows on Slurm's ports. A prolog tries those without listening as srun does.
        if world.faults_of(world.cluster.head()).next().is_some() {
            job.prolog_grade = true;
            for host in &mut job.hosts {
                (host.slurmd_port, host.slurmctld_ports) =
                    if host.in_job { (Some(6818), None) } else { (None, Some((6817, 6817))) };
            }
        }
        if world.faults.iter().any(|fault| matches!(fault.what, super::What::Throttled { .. })) {
            job.probes.push(netcheck_check::job::Probe::Bandwidth);
            job.deadline *= 100;
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .expect("a runtime without IO needs nothing from the system");
        let _paused_clock = runtime.enter();
        let agents = Rc::new(Agents::new(world.clone(), seed));
        let (fleet, attendance) = (SimFleet::new(agents.clone()), Options::default());
        let look = |job: &Job| runtime.block_on(check(&fleet, job, Instant::now(), &attendance));
        let mut record = look(&job);
        let suspects = if world.cluster.job_hosts.is_empty() {
            Vec::new()
        } else {
            witnesses::suspects(&record, None)
        };
        if !suspects.is_empty()
            && let Some(wide) = witnesses::widen(&job, &suspects, &world.cluster.job(), |_| true)
        {
            record = witnesses::merge(record, look(&wide));
        }
        let seen = |fault| (Visibility::of(fault, &agents), agents.traffic.damage(fault));
        let (visibilities, damages): (Vec<_>, _) = (0..world.faults.len()).map(seen).unzip();
        let report = Report::new(record);
        let judgement = Judgement::new(&world, &visibilities, &report);
        Self { seed, world, report, judgement, visibilities, damages }
    }

    fn describe_faults(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, fault) in self.world.faults.iter().enumerate() {
            let outcome = match &self.judgement {
                it if it.missed.contains(fault) => "missed",
                it if it.excused.contains(fault) => "excused",
                _ => "found",
            };
            write!(f, "\n  {outcome} {}", fault.describe(&self.world.cluster))?;
            if fault.timing().is_some() || fault.loss_per_mille() != [0, 0] {
                let (seen, Damage { packets, pairs }) =
                    (self.visibilities[number], &self.damages[number]);
                write!(f, "; {seen:?}, {packets} packets of {} pairs", pairs.len())?;
            }
        }
        Ok(())
    }

    fn describe_findings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, finding) in self.report.findings.iter().enumerate() {
            let outcome = match &self.judgement {
                _ if finding.severity == Severity::Info => "-",
                it if it.misplaced.contains(&index) => "misplaced",
                it if it.extra.contains(&index) => "extra",
                _ => "right",
            };
            let network = finding.network.as_deref().unwrap_or("-");
            let place = place(&finding.nodes, &finding.switches);
            write!(f, "\n  {outcome} {} {} {network} {place}: ", finding.severity, finding.kind)?;
            f.write_str(&finding.summary)?;
            for it in &finding.candidates {
                write!(f, " | {:?} {}", it.part, self::place(&it.nodes, &it.switches))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, world, report, judgement, .. } = self;
        write!(
            f,
            "seed {seed}: {}; {} in {} ms",
            world.cluster, report.verdict, report.elapsed_ms
        )?;
        self.describe_faults(f)?;
        self.describe_findings(f)?;
        if let Some(rule) = judgement.undecidable {
            write!(f, "\n  undecidable: {rule}")?;
        }
        if judgement.is_false_alarm {
            write!(f, "\n  false alarm: {}", report.summary)?;
        }
        if judgement.due_drain == Some(false) {
            write!(f, "\n  not drained")?;
        }
        if !judgement.wrongly_drained.is_empty() {
            write!(f, "\n  WRONGLY DRAINED {}", fold(&judgement.wrongly_drained))?;
        }
        Ok(())
    }
}

fn place(nodes: &[String], switches: &[String]) -> String {
    format!("({}; {})", fold(nodes), switches.join(","))
}
