//! Runs a check on real agents.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use netcheck_check::fleet::{Fleet, QuicFleet};
use netcheck_check::job::Job;
use netcheck_check::runtime::block_on_agents;
use netcheck_check::{Options, check, witnesses};
use netcheck_core::model::{Record, Verdict};
use netcheck_proto::identity::Identity;
use netcheck_report::Report;
use netcheck_report::status::note_expiries;
use netcheck_slurm::Site;
use netcheck_slurm::job::revised;
use tokio::time::Instant;

use crate::commands::job_options::JobOptions;
use crate::config::Config;

/// Where witnesses come from, if a failure needs more than the job has.
pub struct Cluster<'a> {
    pub options: &'a JobOptions,
    pub config: &'a Config,
    /// The node that checks itself, and needs witnesses only for its own failure.
    pub own: Option<&'a str>,
}

/// With less time than this, silence is no evidence.
pub const SHORTEST_CHECK: Duration = Duration::from_millis(500);
/// How long Slurm gets to say which witnesses are switched off.
const SLURM_WAIT: Duration = Duration::from_millis(300);

/// Checks a job over connections of its own.
pub fn measure(
    identity: Identity,
    job: &Job,
    site: &Site,
    cluster: Option<Cluster>,
    started: Instant,
    progress: &dyn Fn(&str),
) -> Result<Report> {
    let (identity, options) = (std::rc::Rc::new(identity), Options { progress });
    let look = |job: &Job, started| {
        block_on_agents(job.hosts.len(), async {
            let fleet = QuicFleet::new(identity.clone(), job.hosts.len())?;
            let mut record = checked(&fleet, job, site, started, &options).await;
            note_expiries(&mut record, fleet.holder());
            fleet.close().await;
            Ok(record)
        })
    };
    let mut report = Report::new(look(job, started)?);
    let wide = cluster
        .filter(|_| report.verdict == Verdict::Fail)
        .and_then(|it| it.widen(job, &report.record, site, started));
    let deadline = job.deadline.saturating_sub(started.elapsed());
    if let Some(wide) = wide.filter(|_| deadline >= SHORTEST_CHECK)
        && let Ok(record) = look(&Job { deadline, ..wide }, Instant::now())
    {
        report = Report::new(witnesses::merge(report.record, record));
    }
    progress("");
    Ok(report)
}

impl Cluster<'_> {
    fn widen(&self, job: &Job, record: &Record, site: &Site, started: Instant) -> Option<Job> {
        let suspects = witnesses::suspects(record, self.own);
        suspects.first()?;
        let mut names = self.options.cluster(self.config, site).ok()?;
        let own: HashSet<&String> = job.hosts.iter().map(|host| &host.name).collect();
        names.iter().find(|name| !own.contains(name))?;
        let listed: HashSet<String> = names.iter().cloned().collect();
        names.extend(
            job.nodes().map(|host| host.name.clone()).filter(|name| !listed.contains(name)),
        );
        let hosts = names.iter().map(|name| site.host(name)).collect();
        let cluster = self.options.job_of(hosts, self.config, site, Vec::new()).ok()?;
        let states = site.path.as_ref().and_then(|_| site.client(SLURM_WAIT).nodes().ok());
        let awake = |job: &Job| {
            states.as_ref().and_then(|states| revised(job, states)).unwrap_or_else(|| job.clone())
        };
        let mut pacer = crate::pacer::Pacer::new(
            job,
            record,
            job.deadline.saturating_sub(started.elapsed()) / 2,
        );
        let wide = witnesses::widen(&awake(job), &suspects, &awake(&cluster), |host| {
            pacer.may_dial(host)
        })?;
        Some(Job { asks_slurm: job.asks_slurm && states.is_none(), ..wide })
    }
}

/// Slurm is asked only if a node is silent. Where it knows better than slurm.conf, the check starts
/// again.
async fn checked(
    fleet: &QuicFleet,
    job: &Job,
    site: &Site,
    started: Instant,
    options: &Options<'_>,
) -> Record {
    if !job.asks_slurm {
        return check(fleet, job, started, options).await;
    }
    let was_asked = Cell::new(false);
    let mut asking = Box::pin(async {
        fleet.silence().await;
        was_asked.set(true);
        let slurm =
            site.client(job.reply_timeout().min(job.deadline.saturating_sub(started.elapsed())));
        tokio::task::spawn_blocking(move || slurm.nodes()).await?
    });
    let mut first = Box::pin(check(fleet, job, started, options));
    let (answer, done) = tokio::select! {
     biased;
     answer = &mut asking => (answer, None),
     record = &mut first => match (asking.as_mut().now_or_never(), was_asked.get()) {
      (_, false) => return record,
      (Some(answer), _) => (answer, Some(record)),
      (None, _) => (asking.await, Some(record)),
     },
    };
    if let Some(revised) = answer.as_ref().ok().and_then(|cluster| revised(job, cluster)) {
        drop(first);
        let deadline = job.deadline.saturating_sub(started.elapsed());
        let mut record = check(fleet, &Job { deadline, ..revised }, Instant::now(), options).await;
        record.elapsed_ms = started.elapsed().as_millis() as u64;
        return record;
    }
    let mut record = match done {
        Some(record) => record,
        None => first.await,
    };
    if let Err(error) = answer
        && record.nodes().any(|(_, host)| host.is_unknown())
    {
        record.note(format!(
            "Slurm could not say whether the silent nodes are powered off or have moved: \
             {error:#}."
        ));
    }
    record
}
